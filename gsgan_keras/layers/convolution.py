"""Convolution layers."""

from typing import Any

import keras
import numpy as np
from keras import ops

from gsgan_keras import backend
from gsgan_keras.backend import Tensor
from gsgan_keras.layers.base import Layer, Shape, fan_in_uniform, serializable
from gsgan_keras.layers.resampling import convolve, convolve_halving, upsample


@serializable
class Convolution(Layer):
    """A zero-padded 2D convolution, optionally with a change of resolution folded into it.

    Args:
        filters: The number of output channels.
        kernel_size: An odd number; 1 or 3 with `resample`.
        resample: "up" for nearest-neighbour upsampling before, "down" for 2x2 average pooling after.
        use_bias: Whether a bias is added.
        kernel_initializer: A Keras initializer.
    """

    per_image = True

    def __init__(
        self,
        filters: int,
        kernel_size: int = 3,
        resample: str | None = None,
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if resample not in (None, "up", "down") or kernel_size % 2 == 0 or (resample and kernel_size > 3):
            raise ValueError(f"Convolution has no form with {kernel_size=} and {resample=}.")
        self.filters = filters
        self.kernel_size = kernel_size
        self.resample = resample
        self.use_bias = use_bias
        self.kernel_initializer = keras.initializers.get(kernel_initializer)

    def build(self, input_shape: Any) -> None:
        self._add_weights(input_shape[-1])

    def _add_weights(self, channels: int) -> None:
        shape = (self.kernel_size, self.kernel_size, channels, self.filters)
        self.kernel = self.weight("kernel", shape, self.kernel_initializer)
        self.bias = self.weight("bias", (self.filters,), "zeros") if self.use_bias else None

    def _biased(self, y: Tensor) -> Tensor:
        return y if self.bias is None else ops.add(y, ops.cast(self.bias, y.dtype))

    def call(self, x: Tensor) -> Tensor:
        y = convolve(x, ops.convert_to_tensor(self.kernel), self.resample)
        if backend.on_cpu_kernels() and None not in tuple(y.shape):
            # Apart from the convolution: TensorFlow would try to fuse a residual sum that is read twice, and fail.
            return ops.reshape(self._biased(ops.reshape(y, (-1, self.filters))), y.shape)
        return self._biased(y)

    def compute_output_shape(self, input_shape: Any) -> Shape:
        factor = {None: 1, "up": 2, "down": 0.5}[self.resample]
        return (input_shape[0], *(side and int(side * factor) for side in input_shape[1:3]), self.filters)

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        if "kernel_initializer" in config:
            config["kernel_initializer"] = keras.initializers.serialize(self.kernel_initializer)
        return config


@serializable
class HalvingConvolution(Convolution):
    """A zero-padded 4x4 convolution of stride 2."""

    def __init__(self, filters: int, use_bias: bool = True, **kwargs: Any) -> None:
        super().__init__(filters, 1, "down", use_bias, fan_in_uniform(), **kwargs)
        self.kernel_size = 4

    def call(self, x: Tensor) -> Tensor:
        return self._biased(convolve_halving(x, ops.convert_to_tensor(self.kernel)))


@serializable
class PairConvolution(Convolution):
    """A 1x1 convolution of two features' concatenation, which is never formed.

    Call it on `[fine, coarse]`. It returns their two shares of the result, each at its feature's
    resolution, the second with the bias: the convolution is `first + upsample(second)`.
    """

    def __init__(self, filters: int, **kwargs: Any) -> None:
        super().__init__(filters, 1, **kwargs)

    def build(self, input_shape: Any) -> None:
        self._add_weights(input_shape[0][-1] + input_shape[1][-1])

    def call(self, inputs: Any) -> tuple[Tensor, Tensor]:
        fine, coarse = inputs
        first, second = ops.split(ops.convert_to_tensor(self.kernel), [fine.shape[-1]], axis=2)
        return convolve(fine, first), self._biased(convolve(coarse, second))

    def compute_output_shape(self, input_shape: Any) -> Any:
        return tuple((*shape[:-1], self.filters) for shape in input_shape)


@serializable
class LabelConvolution(Convolution):
    """A zero-padded convolution of an image with its label appended as constant planes.

    Call it on `[image, label]`. The planes are never formed: a constant plane's response depends only on
    which taps fall inside the image, so it is a small matrix product.
    """

    def __init__(self, filters: int, kernel_size: int = 7, **kwargs: Any) -> None:
        super().__init__(filters, kernel_size, use_bias=False, kernel_initializer=fan_in_uniform(), **kwargs)

    def build(self, input_shape: Any) -> None:
        self._add_weights(input_shape[0][-1] + input_shape[1][-1])

    def _taps_inside(self, side: int) -> np.ndarray:
        """(side, kernel_size): 1 where the tap at that output position reads the image, not padding."""
        read = np.arange(side)[:, None] + np.arange(self.kernel_size) - self.kernel_size // 2
        return (read >= 0) & (read < side)

    def call(self, inputs: Any) -> Tensor:
        image, label = inputs
        _, height, width, channels = image.shape
        size, dtype = self.kernel_size, self.variable_dtype
        image_kernel, label_kernel = ops.split(ops.convert_to_tensor(self.kernel), [channels], axis=2)
        down, across = (ops.convert_to_tensor(self._taps_inside(side), dtype) for side in (height, width))
        # The label goes first. Otherwise an export would store a whole response for each domain.
        by_label = ops.reshape(ops.transpose(label_kernel, (2, 0, 1, 3)), (label.shape[-1], -1))
        taps = ops.reshape(ops.matmul(ops.cast(label, dtype), by_label), (-1, size, self.filters))
        rows = ops.reshape(ops.matmul(across[None], taps), (-1, size, width * self.filters))
        response = ops.matmul(ops.cast(down[None], label.dtype), ops.cast(rows, label.dtype))
        return convolve(image, image_kernel) + ops.reshape(response, (-1, height, width, self.filters))

    def compute_output_shape(self, input_shape: Any) -> Shape:
        return (*input_shape[0][:-1], self.filters)


def upsample_like(coarse: Tensor, fine: Tensor) -> Tensor:
    """`coarse`, at the resolution of `fine`."""
    factor = ops.shape(fine)[1] // ops.shape(coarse)[1]
    if None in tuple(coarse.shape[1:]) + tuple(fine.shape[1:]):
        return ops.repeat(ops.repeat(coarse, factor, axis=1), factor, axis=2)
    return upsample(coarse, factor)
