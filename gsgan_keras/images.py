"""The one check of an array of images, and its two forms: uint8 outside networks, and [-1, 1] inside."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from PIL import Image

from gsgan_keras.errors import UserError

Span = tuple[float, float]  # The values of black and white.
SIGNED: Span = (-1, 1)


def checked(images: Any, shape: Sequence[int | None] | None = None, what: str = "images") -> np.ndarray:
    """`images` as an array (count, height, width, channels). Nothing is copied.

    They must fit a network's input `shape`. Without one, they must be uint8, in grey or in colour.
    """
    images = np.asarray(images)
    if shape is None:
        if (
            images.dtype != np.uint8
            or images.ndim != 4
            or images.shape[3] not in (1, 3)
            or 0 in images.shape[1:]
        ):
            raise UserError(
                f"The {what} are {images.dtype} with shape {images.shape}. "
                "Give uint8, from 0 to 255, with shape (count, height, width, 1 or 3)."
            )
        return images
    images = images[..., None] if images.ndim == 3 and shape[-1] == 1 else images
    if images.ndim != 4 or any(
        want not in (None, got) for want, got in zip(shape, images.shape[1:], strict=True)
    ):
        raise UserError(
            f"The networks take batches of {tuple(shape)} images, but the data has shape {images.shape}. "
            "Resize and batch the images, or build the networks with a matching `image_size` and `channels`."
        )
    if len(images) == 0:
        raise UserError("There are no images in the data.")
    return images


def span_of(images: np.ndarray, settled: Span | None = None) -> Span:
    """Black and white, judged on the whole array. If earlier batches `settled` them, it must fit those.

    Floats with nothing below 0.25 could be light images in [-1, 1] as well as ones in [0, 1].
    """
    if images.dtype == np.uint8:
        return 0, 255
    low, high, kind = float(images.min()), float(images.max()), images.dtype.kind
    spans: list[Span] = [(0, 1 if kind == "b" else 255), (0, 65535)]
    del spans[1 + (images.dtype == np.uint16) :]
    if kind == "f":
        spans = [(0, 1)] * (low <= 0.25 or low == 1) + [SIGNED] * (low < 0) + [(0, 255)] * (high > 16)
    for black, white in [settled] if settled else spans:
        slack = (white - black) / 100 if kind == "f" else 0  # Rounding and resampling overshoot.
        if black - slack <= low and high <= white + slack:
            return black, white
    earlier = f", but the first batch was taken to span {list(settled)}" if settled else ""
    raise UserError(
        f"The images are {images.dtype} from {low:g} to {high:g}{earlier}. Give uint8, or floats that clearly span "
        "[0, 1], [-1, 1] or [0, 255]."
    )


def scaled(images: np.ndarray, span: Span | None = None) -> np.ndarray:
    """uint8 images as they are, and any others as float32 in [-1, 1]."""
    if images.dtype == np.uint8:
        return images
    black, white = span or span_of(images)
    images = images.astype(np.float32, copy=False)
    return images if (black, white) == SIGNED else (images - black) * (2 / (white - black)) - 1


def as_uint8(images: np.ndarray, span: Span | None = None) -> np.ndarray:
    if images.dtype == np.uint8:
        return images
    black, white = span or span_of(images)
    levels = (images.astype(np.result_type(images.dtype, np.float32)) - black) * (255 / (white - black))
    return np.rint(levels.clip(0, 255)).astype(np.uint8)


def picture(image: np.ndarray) -> Image.Image:
    return Image.fromarray(image[..., 0] if image.shape[2:] == (1,) else image)


def thumbnails(images: np.ndarray, side: int = 16) -> np.ndarray:
    """Float means of blocks of pixels. Between thumbnails, noise and a shift of a pixel count for little."""
    count, height, width, channels = images.shape
    cell = max(1, min(height, width) // side)
    cut = images[:, : height - height % cell, : width - width % cell]
    return cut.reshape(count, -1, cell, width // cell, cell, channels).mean((2, 4), dtype=np.float32)


def to_float(images: Any) -> Any:
    """A tensor of uint8 images, or of floats in [-1, 1], as float32 in [-1, 1]."""
    import keras  # Reading data needs no backend.

    floats = keras.ops.cast(images, "float32")
    return floats / 127.5 - 1 if keras.backend.standardize_dtype(images.dtype) == "uint8" else floats


def to_uint8(images: Any) -> Any:
    """The nearest grey levels of a tensor in [-1, 1]."""
    from keras import ops

    return ops.cast(ops.clip(ops.cast(images, "float32") * 127.5 + 128, 0, 255), "uint8")


def rebatch(batches: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """The same uint8 images in batches of `size`, of which only the last may be short."""
    left = None
    for batch in map(checked, batches):
        if left is not None and len(left):
            batch = np.concatenate([left, batch])
        whole = len(batch) - len(batch) % size
        yield from (batch[start : start + size] for start in range(0, whole, size))
        left = batch[whole:].copy()  # The source may fill the same buffer again.
    if left is not None and len(left):
        yield left
