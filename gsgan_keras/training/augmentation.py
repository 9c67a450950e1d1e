"""Differentiable augmentation (Zhao et al., 2020), for real and fake images alike."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from gsgan_keras.backend import Tensor
from gsgan_keras.errors import look_up
from gsgan_keras.layers.base import Layer, Shape, serializable

_NUMBERS_PER_TRANSFORM = 3


def _colour(images: Tensor, uniform: Tensor) -> Tensor:
    """Brightness ±0.5, saturation x 0 to 2, contrast x 0.5 to 1.5."""
    brightness, saturation, contrast = (uniform[:, i, None, None, None] for i in range(3))
    images = images + (brightness - 0.5)
    grey = ops.mean(images, axis=-1, keepdims=True)
    images = grey + (images - grey) * (2 * saturation)
    mean = ops.mean(grey, axis=(1, 2), keepdims=True)
    return mean + (images - mean) * (contrast + 0.5)


def _whole_number(uniform: Tensor, count: int) -> Tensor:
    return ops.floor(uniform * count)[:, None]


def _translation(images: Tensor, uniform: Tensor) -> Tensor:
    """A shift by up to an eighth of each side. Mid-grey fills the gap."""
    for axis, equation in enumerate(("bij,bjwc->biwc", "bij,bhjc->bhic")):
        side = images.shape[axis + 1]
        reach, positions = round(side / 8), ops.arange(side, dtype="float32")
        source = positions + _whole_number(uniform[:, axis], 2 * reach + 1) - reach
        images = ops.einsum(
            equation, ops.cast(ops.equal(source[:, :, None], positions), images.dtype), images
        )
    return images


def _cutout(images: Tensor, uniform: Tensor) -> Tensor:
    """A mid-grey square of half the side, centred anywhere."""
    inside = []
    for axis, side in enumerate(images.shape[1:3]):
        offset = ops.arange(side, dtype="float32") - _whole_number(uniform[:, axis], side + 1) + side // 4
        inside.append(ops.cast(ops.logical_and(offset >= 0, offset < side // 2), images.dtype))
    return images * (1 - inside[0][:, :, None, None] * inside[1][:, None, :, None])


TRANSFORMS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "colour": _colour,
    "color": _colour,
    "translation": _translation,
    "cutout": _cutout,
}


@serializable
class DiffAugment(Layer):
    """Random transforms that gradients pass through, drawn anew for each image.

    Args:
        transforms: Any of "colour", "translation" and "cutout". Cutout is not a default, because a
            generator can learn to draw its holes.

    Example:
        >>> gan = gs.GAN(generator, discriminator, augment=gs.DiffAugment())
    """

    def __init__(self, transforms: Sequence[str] = ("colour", "translation"), **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        for name in transforms:
            look_up("augmentation", name, TRANSFORMS)
        self.transforms = tuple(transforms)
        self.seed_generator = keras.random.SeedGenerator(0)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """The `uniform` argument of a call on `count` images."""
        return rng.random((count, len(self.transforms), _NUMBERS_PER_TRANSFORM), np.float32)

    def call(self, images: Tensor, uniform: Tensor = None) -> Tensor:
        if uniform is None:
            shape = (ops.shape(images)[0], len(self.transforms), _NUMBERS_PER_TRANSFORM)
            uniform = keras.random.uniform(shape, seed=self.seed_generator, dtype="float32")
        for index, name in enumerate(self.transforms):
            images = TRANSFORMS[name](images, uniform[:, index])
        return images

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape
