"""Convolutions with a change of resolution, each in its cheapest exact form.

Tensors are (batch, height, width, channels), and kernels (height, width, in, out) in full precision.
"""

import numpy as np
from keras import ops

from gsgan_keras import backend
from gsgan_keras.backend import Tensor
from gsgan_keras.layers import winograd
from gsgan_keras.layers.windows import gather_windows

# A 3-tap filter next to a 2-tap box is one 4-tap filter.
_WITH_BOX = np.eye(4, 3) + np.eye(4, 3, -1)


def _convolve(x: Tensor, kernel: Tensor, strides: int = 1) -> Tensor:
    return ops.conv(x, ops.cast(kernel, x.dtype), strides, "same", "channels_last")


def _mix_taps(kernel: Tensor, rows: np.ndarray, columns: np.ndarray) -> Tensor:
    """The kernel whose taps are these linear combinations of `kernel`'s, down and across."""
    mixing = ops.convert_to_tensor(np.kron(rows, columns), kernel.dtype)
    mixed = ops.matmul(mixing, ops.reshape(kernel, (mixing.shape[1], -1)))
    return ops.reshape(mixed, (len(rows), len(columns), *kernel.shape[2:]))


def upsample(x: Tensor, factor: int = 2) -> Tensor:
    """Nearest-neighbour upsampling. Unlike a resize, it has a gradient under XLA."""
    if factor == 1:
        return x
    _, height, width, channels = ops.shape(x)
    if not backend.prefers_broadcasts():  # Phones are fast at concatenation, and have no broadcast.
        wide = ops.reshape(ops.concatenate([x] * factor, -1), (-1, height, 1, width * factor * channels))
        return ops.reshape(
            ops.concatenate([wide] * factor, 2), (-1, height * factor, width * factor, channels)
        )
    rows = ops.reshape(x, (-1, 1, width, 1, channels))
    rows = ops.broadcast_to(rows, (ops.shape(rows)[0], factor, width, factor, channels))
    return ops.reshape(rows, (-1, height * factor, width * factor, channels))


def _convolve_to_few_channels(x: Tensor, kernel: Tensor) -> Tensor:
    """Computes 2x2 output pixels at a time, since one to three channels leave vector units idle."""
    size, channels = kernel.shape[0], kernel.shape[-1]
    shifts = [np.eye(size + 1, size, -shift) for shift in (0, 1)]
    block_kernel = ops.concatenate(
        [_mix_taps(kernel, down, across) for down in shifts for across in shifts], -1
    )
    _, height, width, _ = x.shape
    blocks = ops.reshape(_convolve(x, block_kernel, 2), (-1, width // 2, 2, 2 * channels))
    return ops.reshape(ops.transpose(blocks, (0, 2, 1, 3)), (-1, height, width, channels))


def convolve_halving(x: Tensor, kernel: Tensor) -> Tensor:
    """A zero-padded 4x4 convolution of stride 2."""
    batch, height, width, _ = x.shape
    filters = kernel.shape[-1]
    known = backend.on_cpu_kernels() and batch and height and width and height % 2 == width % 2 == 0
    if known and batch * height * width // 4 <= filters:
        # With more filters than output pixels, the CPU's convolution spends its time repacking the kernel.
        y = ops.matmul(gather_windows(x, 4, 2), ops.reshape(ops.cast(kernel, x.dtype), (-1, filters)))
        return ops.reshape(y, (batch, height // 2, width // 2, filters))
    return _convolve(x, kernel, 2)


def convolve(x: Tensor, kernel: Tensor, resample: str | None = None) -> Tensor:
    """A zero-padded convolution, after a nearest-neighbour "up" or before an average-pooling "down".

    Resampling is by 2, and takes a 1x1 or 3x3 kernel.
    """
    size = kernel.shape[0]
    if size == 1:  # It commutes with resampling, so it runs at the lower resolution.
        if resample == "down":
            x = ops.average_pool(x, 2, 2, data_format="channels_last")
        return upsample(_convolve(x, kernel), 2 if resample == "up" else 1)
    if backend.on_cpu_kernels() and winograd.is_faster(x, kernel, resample):
        return winograd.convolve(x, kernel, resample)
    if resample == "down":
        return convolve_halving(x, _mix_taps(kernel, _WITH_BOX / 2, _WITH_BOX / 2))
    if resample == "up":
        flipped = ops.swapaxes(_mix_taps(kernel, _WITH_BOX[::-1], _WITH_BOX[::-1]), 2, 3)
        return ops.conv_transpose(x, ops.cast(flipped, x.dtype), 2, "same", data_format="channels_last")
    if kernel.shape[-1] <= 4 and all(side and side % 2 == 0 for side in x.shape[1:3]):
        return _convolve_to_few_channels(x, kernel)
    return _convolve(x, kernel)
