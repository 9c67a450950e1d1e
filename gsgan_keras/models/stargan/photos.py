"""Photos of any size: the square that a model sees, and its change laid back on the whole photo."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from gsgan_keras.data import Preprocessing
from gsgan_keras.data.decoding import flatten
from gsgan_keras.errors import UserError
from gsgan_keras.images import as_uint8, picture

Box = Sequence[float]  # Left, top, right and bottom, in pixels of the upright photo.

_FLAT = 8.0**2  # A variance in grey levels, below which a neighbourhood has no edge to follow.
_STRIP = 32  # Rows at a time, which stay in the cache.


def _square_around(box: Box, width: int, height: int) -> tuple[int, int, int]:
    if len(box) != 4 or not (0 <= box[0] <= box[2] - 1 < width and 0 <= box[1] <= box[3] - 1 < height):
        raise UserError(
            f"`box` is LEFT,TOP,RIGHT,BOTTOM in pixels, and {','.join(f'{each:g}' for each in box)} is no box "
            f"inside a photo of {width}x{height}."
        )
    side = min(round(max(box[2] - box[0], box[3] - box[1])), width, height)
    left = min(max(round((box[0] + box[2] - side) / 2), 0), width - side)
    return left, min(max(round((box[1] + box[3] - side) / 2), 0), height - side), side


def _local_mean(x: np.ndarray) -> np.ndarray:
    padded = np.pad(x, ((0, 0), (1, 1), (1, 1)), "edge")
    return np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2)).mean(axis=(3, 4))


class Photo:
    """A photo, and the square of it that a model sees.

    Args:
        image: A Pillow image, or an array (height, width) or (height, width, channels).
        preprocessing: The model's.
        box: Where the subject is, in place of the centre crop. It is widened to a square.

    Attributes:
        small: The square as the model takes it.
    """

    def __init__(self, image: Any, preprocessing: Preprocessing, box: Box | None = None) -> None:
        if isinstance(image, Image.Image):
            image = flatten(ImageOps.exif_transpose(image))
        elif (pixels := np.asarray(image)).ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,), (4,)):
            raise UserError(f"An image has the shape {pixels.shape}. Give a batch or a list of images.")
        else:
            image = flatten(picture(as_uint8(pixels)))
        self._image = image
        self._square = preprocessing.square(*image.size) if box is None else _square_around(box, *image.size)
        self.small = np.atleast_3d(np.asarray(preprocessing.apply(image, self._square)))

    def _fade(self, start: int, length: int) -> np.ndarray:
        """Along one axis: 0 at an edge of the square that has more of the photo beyond it, and 1 further in."""
        size = len(self.small)
        rising = np.minimum(np.arange(size, dtype=np.float32) / (size / 16), 1)
        return rising ** (start > 0) * rising[::-1] ** (start + self._square[2] < length)

    def changed(self, change: np.ndarray) -> np.ndarray:
        """The whole uint8 photo with `change`, in grey levels at the model's size, laid on its square.

        Around each pixel, the change is fitted as a multiple of the brightness (He et al., 2013). The
        photo's finer detail gets the same multiple, so the change ends where the photo has an edge.
        """
        (left, top, side), (width, height) = self._square, self._image.size
        result = np.atleast_3d(np.array(self._image.convert("RGB") if change.shape[2] == 3 else self._image))
        change = np.moveaxis(change, 2, 0).astype(np.float32)
        guide = self.small.mean(axis=2, dtype=np.float32)[None]
        mean = _local_mean(guide)
        covariance = _local_mean(guide * change) - mean * _local_mean(change)
        slope = np.clip(covariance / (_local_mean(guide**2) - mean**2 + _FLAT), -1, 1) * change.any(axis=0)
        fade = self._fade(top, height)[:, None] * self._fade(left, width)
        identity = Image.fromarray(np.eye(len(self.small), dtype=np.float32))
        enlarge = np.asarray(identity.resize((len(self.small), side), Image.Resampling.BICUBIC))
        wide = np.concatenate([change * fade, slope * fade, guide]) @ enlarge.T
        for start in range(0, side, _STRIP):
            fields = enlarge[start : start + _STRIP] @ wide
            strip = result[top + start : top + start + fields.shape[1], left : left + side]
            pixels = np.moveaxis(strip, 2, 0).astype(np.float32, order="C")
            pixels += fields[: len(change)] + fields[len(change) : -1] * (pixels.mean(axis=0) - fields[-1])
            strip[...] = np.moveaxis(np.clip(pixels + 0.5, 0, 255).astype(np.uint8), 0, 2)
        return result
