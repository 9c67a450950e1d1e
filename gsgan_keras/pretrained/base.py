"""What every feature network has in common: fixed batches in, features out, and a description."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from keras import ops

from gsgan_keras import backend
from gsgan_keras.backend import Tensor
from gsgan_keras.errors import UserError
from gsgan_keras.images import rebatch

# On a CPU, larger batches are no faster: their activations fall out of the cache.
CPU_BATCH_SIZE = 8
ACCELERATOR_BATCH_SIZE = 128


def default_batch_size() -> int:
    return ACCELERATOR_BATCH_SIZE if backend.has_accelerator() else CPU_BATCH_SIZE


@dataclass
class FeatureNet:
    """A network that describes images. `load_feature_net` makes one.

    Attributes:
        run: From a batch of uint8 images to its features, and its class logits or None.
        network: The name that scores carry.
        weights: A hash of the weights.
        resize: How images reach the network's size.
        precision: What the network computes in.
        has_logits: Whether it classifies, as the Inception score needs.
        batch_size: `run` only ever sees batches of this size, so it is compiled once.
    """

    run: Callable[[np.ndarray], tuple[Tensor, Tensor | None]]
    network: str
    weights: str
    resize: str
    precision: str
    has_logits: bool
    batch_size: int = field(default_factory=default_batch_size)

    def protocol(self, image_shape: tuple[int, ...]) -> dict[str, Any]:
        """All that decides the features of images of this (height, width, channels)."""
        return {
            "network": self.network,
            "weights": self.weights,
            "resize": self.resize,
            "precision": self.precision,
            "image_size": list(image_shape[:2]),
        }

    def stream(self, batches: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
        """Yields float32 features and logits, a few rows at a time, for uint8 batches of any sizes."""
        for batch in rebatch(batches, self.batch_size):
            padding = [(0, self.batch_size - len(batch)), (0, 0), (0, 0), (0, 0)]
            outputs = self.run(np.pad(batch, padding, mode="edge"))
            features, logits = (None if x is None else ops.convert_to_numpy(x)[: len(batch)] for x in outputs)
            assert features is not None
            if not np.isfinite(features).all() or not (logits is None or np.isfinite(logits).all()):
                raise UserError(
                    f"The feature network {self.network} gave values that are not finite in "
                    f"{self.precision}. Check its weights, or use `precision='float32'`."
                )
            yield features, logits

    def features(self, images: np.ndarray) -> np.ndarray:
        """The features, (count, dimensions), of uint8 images, (count, height, width, 1 or 3)."""
        return np.concatenate([features for features, _ in self.stream([images])])


def to_rgb(images: Tensor) -> Tensor:
    return ops.tile(images, (1, 1, 1, 3)) if images.shape[-1] == 1 else images


def resize_bilinear(images: Tensor, size: tuple[int, int]) -> Tensor:
    """With half-pixel centres and no antialiasing, as pytorch-fid resizes."""
    return ops.image.resize(images, size, "bilinear", antialias=False, data_format="channels_last")


def fold_batch_norm(
    weights: Mapping[str, np.ndarray], conv: str, norm: str, epsilon: float
) -> tuple[np.ndarray, np.ndarray]:
    """The kernel, as (height, width, in, out), and the bias of PyTorch's convolution followed by batch norm."""
    scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + epsilon)
    kernel = weights[f"{conv}.weight"].transpose(2, 3, 1, 0) * scale
    return kernel, weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * scale


def constant(value: np.ndarray, like: Tensor) -> Tensor:
    return ops.convert_to_tensor(value.astype(ops.dtype(like), order="C"))


def hash_files(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in sorted(paths):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]
