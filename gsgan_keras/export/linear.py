"""Dense layers and convolutions with constant weights, and the forms in which an export computes them."""

import dataclasses
from collections.abc import Callable
from typing import Literal

import numpy as np
import tensorflow as tf

from gsgan_keras.layers import winograd

# Below these, Winograd's transforms and its larger weights cost more than it saves.
_WINOGRAD_CHANNELS = 128
_WINOGRAD_TILES = 16
_TILE = 4


@dataclasses.dataclass(frozen=True, eq=False)
class Linear:
    """A layer that is linear in its input.

    Args:
        kind: "dense", "convolution", or "up" for a 4x4 transposed convolution of stride 2.
        kernel: (height, width, in, out), with 1x1 for "dense". That of "up" is flipped.
        bias: (out,).
    """

    kind: Literal["dense", "convolution", "up"]
    kernel: np.ndarray
    bias: np.ndarray
    strides: tuple[int, ...] = (1, 1)
    padding: str = "SAME"

    @property
    def is_pointwise(self) -> bool:
        """Whether it never reads padding, so that a shift of its input is a shift of its output."""
        return self.kernel.shape[:2] == (1, 1)

    def then(self, scale: np.ndarray, shift: np.ndarray) -> "Linear":
        """This layer, followed by a scale and a shift per channel."""
        return dataclasses.replace(self, kernel=self.kernel * scale, bias=self.bias * scale + shift)

    def after(self, scale: np.ndarray, shift: np.ndarray) -> "Linear":
        """This pointwise layer, preceded by a scale and a shift per channel."""
        kernel, bias = self.kernel * scale[:, None], self.bias + shift @ self.kernel[0, 0]
        return dataclasses.replace(self, kernel=kernel, bias=bias)


ConvolutionForm = Callable[[Linear, tf.Tensor], tf.Tensor]


def biased(y: tf.Tensor, bias: np.ndarray) -> tf.Tensor:
    return tf.nn.bias_add(y, bias) if bias.any() else y


def direct(layer: Linear, x: tf.Tensor) -> tf.Tensor:
    """Computes `layer` as one matrix product or one ordinary convolution."""
    if layer.kind == "dense":
        return biased(tf.matmul(x, layer.kernel[0, 0]), layer.bias)
    if layer.kind == "convolution":
        return biased(tf.nn.conv2d(x, layer.kernel, layer.strides, layer.padding), layer.bias)
    # With an open batch size, a transposed convolution's output shape is computed, and XNNPACK refuses that.
    # Each 2x2 window of the input decides the 2x2 output pixels at its centre.
    channels, filters = layer.kernel.shape[2:]
    phases = layer.kernel.reshape(2, 2, 2, 2, channels, filters)[:, ::-1, :, ::-1]
    kernel = phases.transpose(0, 2, 4, 1, 3, 5).reshape(2, 2, channels, 4 * filters)
    windows = Linear("convolution", kernel, np.tile(layer.bias, 4), padding="VALID")
    y = direct(windows, tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]))
    return tf.nn.depth_to_space(y, 2)[:, 1:-1, 1:-1]


def fastest(layer: Linear, x: tf.Tensor) -> tf.Tensor:
    """Computes `layer` by Winograd's minimal filtering where that is faster on a CPU, or else directly."""
    up = layer.kind == "up"
    stride = _TILE // 2 if up else _TILE
    if layer.kind == "dense" or min(layer.kernel.shape[2:]) < _WINOGRAD_CHANNELS:
        return direct(layer, x)
    _, height, width, _ = x.shape
    tiled = height and width and height % stride == width % stride == 0
    kernel = _three_by_three(layer) if tiled and height * width >= _WINOGRAD_TILES * stride**2 else None
    if kernel is None:
        return direct(layer, x)
    return biased(_winograd(x, kernel, "up" if up else None, stride), layer.bias)


def _three_by_three(layer: Linear) -> np.ndarray | None:
    """The kernel of `layer` as a zero-padded 3x3 convolution (after upsampling, if it is "up"), or `None`."""
    if layer.kind != "up":
        fits = layer.kernel.shape[:2] == (3, 3) and (layer.strides, layer.padding) == ((1, 1), "SAME")
        return layer.kernel if fits else None
    box = np.eye(4, 3) + np.eye(4, 3, -1)
    kernel = _mixed(np.linalg.pinv(box), layer.kernel)
    exact = np.abs(_mixed(box, kernel) - layer.kernel).max() <= 1e-6 * np.abs(layer.kernel).max()
    return kernel if exact else None


def _mixed(matrix: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """`matrix` applied to the kernel's taps, down and across."""
    mixed = np.kron(matrix, matrix) @ kernel.reshape(matrix.shape[1] ** 2, -1)
    return mixed.reshape(len(matrix), len(matrix), *kernel.shape[2:])


def _left_multiplied(matrix: np.ndarray, x: tf.Tensor) -> tf.Tensor:
    """XNNPACK takes a product only if both sides have the same rank."""
    return tf.matmul(matrix.astype(np.float32).reshape((1,) * (x.shape.rank - 2) + matrix.shape), x)


def _winograd(x: tf.Tensor, kernel: np.ndarray, resample: str | None, stride: int) -> tf.Tensor:
    """Unlike `layers.winograd`, this leaves the batch size open, and uses only what XNNPACK can run."""
    of_inputs, of_kernel, of_outputs = winograd.transforms(resample)
    _, height, width, channels = x.shape
    points, filters, rows, columns = len(of_kernel), kernel.shape[-1], height // stride, width // stride

    def transformed(x: tf.Tensor, tiles: int, inner: int) -> tf.Tensor:
        """Along one axis. A tile is a block of `stride` pixels, and the first two of the next block."""
        blocks = tf.reshape(x, (-1, tiles + 1, stride, inner))
        return _left_multiplied(of_inputs, tf.concat([blocks[:, :-1], blocks[:, 1:, :2]], 2))

    x = tf.pad(x, [[0, 0], [1, stride - 1], [1, stride - 1], [0, 0]])
    x = transformed(transformed(x, rows, (width + stride) * channels), columns, channels)
    x = tf.transpose(tf.reshape(x, (-1, points, columns, points, channels)), (1, 3, 0, 2, 4))
    kernels = _mixed(of_kernel, kernel).astype(np.float32).reshape(points**2, channels, filters)
    y = tf.matmul(tf.reshape(x, (points**2, -1, channels)), kernels)
    y = _left_multiplied(np.kron(of_outputs, of_outputs), tf.reshape(y, (1, points**2, -1)))
    y = tf.transpose(tf.reshape(y, (_TILE, _TILE, -1, columns, filters)), (2, 0, 3, 1, 4))
    return tf.reshape(y, (-1, rows * _TILE, columns * _TILE, filters))
