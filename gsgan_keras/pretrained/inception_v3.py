"""InceptionV3 (Szegedy et al. 2016) in torchvision's form or that of 2015, arranged for inference alone.

It computes the same function as the PyTorch network, with less work:

- Batch norm is folded into each kernel and bias, which leaves convolution, bias and ReLU: one fused op.
- The weights are constants and not variables, so the backend lays each kernel out once, not per batch.
- A 1x1 convolution commutes with average pooling, so pooling runs on its few output channels.
"""

from collections.abc import Mapping

import numpy as np
from keras import ops
from safetensors.numpy import load_file

from gsgan_keras import backend
from gsgan_keras.backend import Tensor
from gsgan_keras.images import to_float
from gsgan_keras.pretrained.base import (
    FeatureNet,
    constant,
    fold_batch_norm,
    hash_files,
    resize_bilinear,
    to_rgb,
)
from gsgan_keras.pretrained.download import from_hugging_face

BATCH_NORM_EPSILON = 1e-3
LAYOUT = "channels_last"


def load(location: str, precision: str) -> FeatureNet:
    """From a Hugging Face repository, a folder with its model.safetensors, or that file."""
    path = from_hugging_face(location)
    if path.is_dir():
        path /= "model.safetensors"
    network = InceptionV3(load_file(path), precision)
    run = backend.inference_function(
        lambda images: network(resize_bilinear(to_rgb(to_float(images)), (299, 299))), []
    )
    return FeatureNet(
        run,
        network="inception-torchvision",
        weights=hash_files([path]),
        resize="bilinear to 299x299",
        precision=precision,
        has_logits=True,
    )


class InceptionV3:
    """Maps float32 images in [-1, 1], (batch, 299, 299, 3), to 2,048 features and 1,000 logits.

    Args:
        weights: The state dict of timm's `inception_v3`, as arrays.
        dtype: What the convolutions compute in. The outputs are always float32.
        as_in_2015: Whether averages leave out the padding, the last block pools by the maximum, and the
            1,008 logits lack their bias, as in the network behind published scores.
    """

    def __init__(self, weights: Mapping[str, np.ndarray], dtype: str, as_in_2015: bool = False) -> None:
        self.dtype, self.as_in_2015 = dtype, as_in_2015
        self.classifier = np.ascontiguousarray(weights["fc.weight"].T), weights["fc.bias"] * (not as_in_2015)
        names = [key.removesuffix(".conv.weight") for key in weights if key.endswith(".conv.weight")]
        self.folded = {
            name: fold_batch_norm(weights, f"{name}.conv", f"{name}.bn", BATCH_NORM_EPSILON) for name in names
        }

    def __call__(self, images: Tensor) -> tuple[Tensor, Tensor]:
        # The second layer takes small differences of large, smooth values. In bfloat16 it alone would
        # triple the features' error, for a small saving, so the cast comes after it.
        x = self._conv(images, "Conv2d_1a_3x3", padding="valid", strides=2)
        x = ops.cast(self._conv(x, "Conv2d_2a_3x3", padding="valid"), self.dtype)
        x = _max_pool(self._conv(x, "Conv2d_2b_3x3"))
        x = self._conv(x, "Conv2d_3b_1x1")
        x = _max_pool(self._conv(x, "Conv2d_4a_3x3", padding="valid"))
        for block in ("Mixed_5b", "Mixed_5c", "Mixed_5d"):
            x = self._mix(x, block, {"branch5x5": 2, "branch3x3dbl": 3})
        x = self._reduce(x, "Mixed_6a", {"branch3x3": 1, "branch3x3dbl": 3})
        for block in ("Mixed_6b", "Mixed_6c", "Mixed_6d", "Mixed_6e"):
            x = self._mix(x, block, {"branch7x7": 3, "branch7x7dbl": 5})
        x = self._reduce(x, "Mixed_7a", {"branch3x3": 2, "branch7x7x3": 4})
        for block in ("Mixed_7b", "Mixed_7c"):
            x = self._mix(x, block, {"branch3x3": 2, "branch3x3dbl": 3}, fork=True)
        features = ops.mean(ops.cast(x, "float32"), axis=(1, 2))
        kernel, bias = self.classifier
        return features, ops.matmul(features, kernel) + bias

    def _mix(self, x: Tensor, block: str, depths: dict[str, int], fork: bool = False) -> Tensor:
        """A block that keeps the resolution. With `fork`, a branch ends in two parallel convolutions."""
        outputs = [self._conv(x, f"{block}.branch1x1")]
        for branch, depth in depths.items():
            y, last = self._all_but_last(x, f"{block}.{branch}", depth)
            outputs += [self._conv(y, last + end) for end in (("a", "b") if fork else ("",))]
        outputs.append(self._pooled_conv(x, f"{block}.branch_pool"))
        return ops.concatenate(outputs, axis=-1)

    def _reduce(self, x: Tensor, block: str, depths: dict[str, int]) -> Tensor:
        """A block that halves the resolution."""
        outputs = [
            self._conv(*self._all_but_last(x, f"{block}.{branch}", depth), padding="valid", strides=2)
            for branch, depth in depths.items()
        ]
        return ops.concatenate([*outputs, _max_pool(x)], axis=-1)

    def _all_but_last(self, x: Tensor, branch: str, depth: int) -> tuple[Tensor, str]:
        """Runs a branch up to its last convolution, and names that one."""
        for index in range(1, depth):
            x = self._conv(x, f"{branch}_{index}")
        return x, f"{branch}_{depth}" if depth > 1 else branch

    def _conv(self, x: Tensor, name: str, padding: str = "same", strides: int = 1) -> Tensor:
        kernel, bias = (constant(value, like=x) for value in self.folded[name])
        return ops.relu(ops.add(ops.conv(x, kernel, strides, padding, LAYOUT), bias))

    def _pooled_conv(self, x: Tensor, name: str) -> Tensor:
        if self.as_in_2015 and name.startswith("Mixed_7c"):
            return self._conv(ops.max_pool(x, 3, 1, "same", LAYOUT), name)
        kernel, bias = (constant(value, like=x) for value in self.folded[name])
        x, padding = ops.conv(x, kernel, 1, "same", LAYOUT), "same"
        if not self.as_in_2015:  # PyTorch's average counts the zero padding, and "same" pooling doesn't.
            x, padding = ops.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))), "valid"
        return ops.relu(ops.add(ops.average_pool(x, 3, 1, padding, LAYOUT), bias))


def _max_pool(x: Tensor) -> Tensor:
    return ops.max_pool(x, 3, 2, "valid", LAYOUT)
