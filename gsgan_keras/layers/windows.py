"""Cutting images into overlapping windows, so that a convolution can be a matrix product."""

import numpy as np
from keras import ops

from gsgan_keras.backend import Tensor


def gather_windows(x: Tensor, span: int, stride: int, by_place: bool = False) -> Tensor:
    """The span x span windows of `x`, zero-padded by one pixel, whose whole shape must be known.

    Returns (windows, span² channels) or, with `by_place`, (span², windows x channels).
    """
    batch, height, width, channels = x.shape
    image, row, column, down, across = np.ix_(
        *map(range, (batch, height // stride, width // stride, span, span))
    )
    pixels = ((image * (height + 2) + row * stride + down) * (width + 2) + column * stride + across).reshape(
        -1, span**2
    )
    pixels = pixels.T if by_place else pixels
    padded = ops.reshape(ops.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))), (-1, channels))
    return ops.reshape(ops.take(padded, pixels.ravel().astype("int32"), axis=0), (len(pixels), -1))
