"""The two forms of an image: uint8 outside the networks, and float32 in [-1, 1] inside."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from gsgan_keras.backend import Tensor
from gsgan_keras.errors import UserError


def to_float(images: Tensor) -> Tensor:
    if keras.backend.standardize_dtype(images.dtype) == "uint8":
        return ops.cast(images, "float32") / 127.5 - 1
    return ops.cast(images, "float32")


def to_uint8(images: Tensor) -> Tensor:
    """The nearest grey level."""
    return ops.cast(ops.clip(ops.cast(images, "float32") * 127.5 + 128, 0, 255), "uint8")


def as_uint8(images: np.ndarray) -> np.ndarray:
    """An array in either form, as uint8."""
    return images if images.dtype == np.uint8 else np.asarray(to_uint8(images))


def checked_images(images: Any, shape: Sequence[int | None]) -> np.ndarray:
    """`images` as an array (count, *shape) of uint8, or of floats in [-1, 1]. A mapped file stays mapped."""
    images = np.asarray(images)
    if images.ndim == 3 and shape[-1] == 1:
        images = images[..., None]
    if images.ndim != 4 or any(
        want not in (None, got) for want, got in zip(shape, images.shape[1:], strict=True)
    ):
        raise UserError(
            f"The networks take batches of {tuple(shape)} images, but the data has shape {images.shape}. "
            "Resize and batch the images, or build the networks with a matching image_size and channels."
        )
    if len(images) == 0:
        raise UserError("There are no images in the data.")
    if images.dtype != np.uint8:
        low, high = float(images.min()), float(images.max())
        if images.dtype.kind in "iub" or not -1.001 <= low <= high <= 1.001:
            raise UserError(
                f"Images must be uint8, or floats in [-1, 1], but these are {images.dtype} from {low:g} to "
                f"{high:g}. For 0-255 values, pass images.astype('uint8')."
            )
    return images


def checked_classes(labels: Any, num_classes: int) -> np.ndarray:
    """Class numbers (count,), (count, 1) or one-hot rows, as int32 (count,)."""
    labels = np.asarray(labels)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.shape[1:] == (num_classes,) and np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all():
        labels = labels.argmax(axis=1)
    if labels.ndim != 1 or labels.dtype.kind not in "iufb":
        raise UserError(
            f"Labels must be one class number per image, not {labels.dtype} of shape {labels.shape}."
        )
    wrong = labels[~np.isin(labels, np.arange(num_classes))]
    if wrong.size:
        raise UserError(
            f"Label {wrong[0]} is out of range: the networks were built for classes 0 to {num_classes - 1}."
        )
    return labels.astype(np.int32)
