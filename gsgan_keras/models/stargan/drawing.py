"""How much of an edit is drawn anew, and is not a recolouring of the photo."""

import itertools

import numpy as np
from keras import ops

from gsgan_keras.backend import Tensor

_RIDGE = 1e-4


def drawn(images: Tensor, added: Tensor) -> Tensor:
    """For each image, the mean absolute part of `added` that no cubic map of its colours explains."""
    _, height, width, channels = images.shape
    pixels, added = (ops.reshape(x, (-1, height * width, channels)) for x in (images, added))
    lightness = ops.mean(pixels, axis=2)
    hues = [pixels[..., each] - pixels[..., each + 1] for each in range(channels - 1)]
    factors = itertools.combinations_with_replacement([ops.ones_like(lightness), lightness, *hues], 3)
    terms = ops.stack([a * b * c for a, b, c in factors], axis=2)
    averaging = ops.transpose(terms, (0, 2, 1)) / (height * width)
    gram = ops.matmul(averaging, terms) + _RIDGE * np.eye(terms.shape[2], dtype=np.float32)
    recoloured = ops.matmul(terms, ops.matmul(ops.inv(gram), ops.matmul(averaging, added)))
    return ops.mean(ops.abs(added - recoloured), axis=(1, 2))
