"""Weightless layers that keep the networks' saved configs free of raw operations."""

from typing import Any

from keras import ops

from gsgan_keras import backend
from gsgan_keras.backend import Tensor
from gsgan_keras.layers.base import Layer, Shape, serializable
from gsgan_keras.layers.convolution import upsample_like


@serializable
class Slice(Layer):
    """Columns `start` to `stop` of a batch of vectors."""

    per_image = True

    def __init__(self, start: int, stop: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.start = start
        self.stop = stop

    def call(self, x: Tensor) -> Tensor:
        return x[:, self.start : self.stop]

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], self.stop - self.start)


@serializable
class GlobalSum(Layer):
    """The sum over height and width."""

    per_image = True

    def call(self, x: Tensor) -> Tensor:
        return ops.sum(x, axis=(1, 2))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], input_shape[-1])


@serializable
class LeakyReLU(Layer):
    """A leaky ReLU that costs a gradient penalty no pass for its second derivative, which is zero."""

    per_image = True

    def __init__(self, slope: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.slope = slope

    def call(self, x: Tensor) -> Tensor:
        return backend.leaky_relu(x, self.slope)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


@serializable
class UpsampledSum(Layer):
    """The sum of `[fine, coarse]`, at the resolution of the first."""

    per_image = True

    def call(self, inputs: Any) -> Tensor:
        return inputs[0] + upsample_like(inputs[1], inputs[0])

    def compute_output_shape(self, input_shape: Any) -> Shape:
        return input_shape[0]


@serializable
class Projection(Layer):
    """Takes `[logits, features, embedding]`, and adds to each logit how well its features fit the class."""

    per_image = True

    def call(self, inputs: Any) -> Tensor:
        logits, features, embedding = inputs
        return (
            logits
            + ops.sum(features * embedding[:, None, None], -1, keepdims=True) / features.shape[-1] ** 0.5
        )

    def compute_output_shape(self, input_shape: Any) -> Shape:
        return input_shape[0]
