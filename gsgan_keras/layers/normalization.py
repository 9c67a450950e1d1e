"""Batch, conditional batch and instance normalization.

Each comes down to one multiply-add per element: the statistics, scale and shift are combined first,
in full precision, on tensors that have no spatial extent.
"""

from typing import Any

import keras
from keras import ops

from gsgan_keras import backend
from gsgan_keras.backend import Tensor
from gsgan_keras.layers.base import Layer, Shape, serializable
from gsgan_keras.layers.spectral_normalization import normalized_if


def _spatial_axes(x: Tensor) -> tuple[int, ...]:
    return tuple(range(1, len(x.shape) - 1))


def _spread(per_image: Tensor, x: Tensor) -> Tensor:
    """Reshapes (batch or 1, channels) to broadcast against `x`."""
    return ops.reshape(per_image, (-1, *(1 for _ in _spatial_axes(x)), x.shape[-1]))


@backend.fused
def _image_moments(x: Tensor, centre: Tensor) -> tuple[Tensor, Tensor]:
    """Each image's first and second moments about `centre`, per channel."""
    offset = ops.cast(x, centre.dtype) - _spread(centre, x)
    return ops.mean(offset, _spatial_axes(x)), ops.mean(ops.square(offset), _spatial_axes(x))


@backend.fused
def _affine(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return ops.cast(ops.cast(x, scale.dtype) * _spread(scale, x) + _spread(shift, x), x.dtype)


@backend.fused
def _affine_relu(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return ops.relu(_affine(x, scale, shift))


def _moments(x: Tensor, dtype: str, over_batch: bool) -> tuple[Tensor, Tensor]:
    """Mean and biased variance, (1 or batch, channels), in one pass over `x`."""
    # E[x²] - E[x]² cancels badly when the mean dwarfs the spread, so measure from a pixel of each image.
    middle = tuple(size // 2 if size else 0 for size in x.shape[1:-1])
    centre = ops.stop_gradient(ops.cast(x[(slice(None), *middle)], dtype))
    offset, square = _image_moments(x, centre)
    mean, variance = centre + offset, square - ops.square(offset)
    if over_batch:
        overall = backend.replica_mean(ops.mean(mean, 0, keepdims=True))
        variance = backend.replica_mean(ops.mean(variance + ops.square(mean - overall), 0, keepdims=True))
        mean = overall
    return mean, ops.relu(variance)


class _Normalization(Layer):
    def __init__(self, epsilon: float = 1e-5, relu: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.epsilon = epsilon
        self.relu = relu

    def _add_scale_and_shift(self, channels: int | None) -> None:
        self.gamma = self.weight("gamma", (channels,), "ones")
        self.beta = self.weight("beta", (channels,), "zeros")

    def _apply(self, x: Tensor, mean: Tensor, variance: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
        scale = ops.multiply(gamma, ops.rsqrt(ops.add(variance, self.epsilon)))
        return (_affine_relu if self.relu else _affine)(
            x, scale, ops.subtract(beta, ops.multiply(mean, scale))
        )

    def compute_output_shape(self, input_shape: Any) -> Shape:
        return input_shape


@serializable
class InstanceNorm(_Normalization):
    """Normalizes each channel of each image, then scales and shifts it.

    Args:
        epsilon: Added to the variance.
        relu: Whether a ReLU follows, in the same pass.
    """

    per_image = True

    def build(self, input_shape: Shape) -> None:
        self._add_scale_and_shift(input_shape[-1])

    def call(self, x: Tensor) -> Tensor:
        return self._apply(
            x, *_moments(x, self.variable_dtype, over_batch=False), self.gamma.value, self.beta.value
        )


@serializable
class BatchNorm(_Normalization):
    """Batch normalization over the last axis, with statistics taken over all replicas.

    Args:
        momentum: The share of the moving statistics that each training call keeps.
        epsilon: Added to the variance.
        relu: Whether a ReLU follows, in the same pass.
    """

    def __init__(
        self, momentum: float = 0.9, epsilon: float = 1e-5, relu: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(epsilon, relu, **kwargs)
        self.momentum = momentum

    def build(self, input_shape: Shape) -> None:
        self._add_scale_and_shift(input_shape[-1])
        self._add_statistics(input_shape[-1])

    def _add_statistics(self, channels: int | None) -> None:
        self.moving_mean = self.weight("moving_mean", (channels,), "zeros", trainable=False)
        self.moving_variance = self.weight("moving_variance", (channels,), "ones", trainable=False)

    def _statistics(self, x: Tensor, training: bool) -> tuple[Tensor, Tensor]:
        if not (training and self.trainable):
            return self.moving_mean.value, self.moving_variance.value
        statistics = _moments(x, self.variable_dtype, over_batch=True)
        for moving, batch in zip((self.moving_mean, self.moving_variance), statistics, strict=True):
            moving.assign(moving * self.momentum + ops.stop_gradient(batch[0]) * (1 - self.momentum))
        return statistics

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        return self._apply(x, *self._statistics(x, training), self.gamma.value, self.beta.value)


@serializable
class ConditionalBatchNorm(BatchNorm):
    """Batch normalization whose scale and shift come from the class, a latent vector, or both.

    The scale is `1 + table[label] + dense(latent)`, and the shift has a table and a dense layer of its
    own. Call it on `[x, labels]`, `[x, latent]` or `[x, labels, latent]`.

    Args:
        num_classes: The number of classes. With 0, the layer takes no labels.
        spectral_norm: Whether the dense layers are spectrally normalized.
        momentum: The share of the moving statistics that each training call keeps.
        epsilon: Added to the variance.
        relu: Whether a ReLU follows, in the same pass.
        kernel_initializer: The name of the dense layers' initializer.

    Example:
        >>> x = gs.ConditionalBatchNorm(num_classes=10)([x, labels, latent])
    """

    def __init__(
        self,
        num_classes: int = 0,
        spectral_norm: bool = False,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        relu: bool = False,
        kernel_initializer: str = "glorot_uniform",
        **kwargs: Any,
    ) -> None:
        super().__init__(momentum, epsilon, relu, **kwargs)
        self.kernel_initializer = kernel_initializer
        self.num_classes = num_classes
        self.spectral_norm = spectral_norm

    def build(self, input_shape: Any) -> None:
        counts = (2, 3) if self.num_classes else (2,)
        if not isinstance(input_shape[0], list | tuple) or len(input_shape) not in counts:
            raise ValueError(
                "ConditionalBatchNorm takes [x, latent] or, with num_classes, [x, labels] or [x, labels, latent]."
            )
        channels = input_shape[0][-1]
        self._add_statistics(channels)
        self.scales: list[keras.Layer] = []
        self.shifts: list[keras.Layer] = []
        for index, shape in enumerate(input_shape[1:]):
            for name, sources in (("scale", self.scales), ("shift", self.shifts)):
                if self.num_classes and index == 0:
                    source = keras.layers.Embedding(
                        self.num_classes, channels, "zeros", name=f"class_{name}", dtype=self.variable_dtype
                    )
                else:
                    source = keras.layers.Dense(
                        channels,
                        kernel_initializer=self.kernel_initializer,
                        name=f"latent_{name}",
                        dtype=self.variable_dtype,
                    )
                    source = normalized_if(self.spectral_norm, source)
                source.build(shape)
                sources.append(source)

    def call(self, inputs: Any, training: bool = False) -> Tensor:
        x, *conditions = inputs

        def total(sources: list[keras.Layer], start: float) -> Tensor:
            terms = (source(c, training=training) for source, c in zip(sources, conditions, strict=True))
            return sum((ops.reshape(term, (-1, x.shape[-1])) for term in terms), start)

        return self._apply(
            x, *self._statistics(x, training), total(self.scales, 1.0), total(self.shifts, 0.0)
        )

    def compute_output_shape(self, input_shape: Any) -> Shape:
        return input_shape[0]
