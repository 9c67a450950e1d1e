"""One side of a comparison: the features of some images, or only their statistics."""

import hashlib
import itertools
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import numpy as np

from gsgan_keras.errors import UserError
from gsgan_keras.evaluation import cache
from gsgan_keras.evaluation.images import Subset
from gsgan_keras.evaluation.metrics import Gaussian, neighbour_radii
from gsgan_keras.evaluation.protocol import Protocol
from gsgan_keras.evaluation.statistics_file import read_statistics
from gsgan_keras.pretrained.base import FeatureNet

Progress: TypeAlias = Callable[
    [str, int, int], None
]  # Of what is being read, how many so far, and of how many.


@dataclass
class FeatureSet:
    """What the metrics need of a set of images, each part computed when it is first asked for.

    Attributes:
        label: Names the set in messages.
        protocol: The network's protocol, with the set's "count", and more if cached. Empty if not known.
        features: (count, dimensions), or None where there are only statistics.
        logits: (count, classes), or None.
        entry: Where to cache the slow parts, if anywhere.
    """

    label: str
    protocol: Protocol
    features: np.ndarray | None = None
    logits: np.ndarray | None = None
    entry: cache.Entry | None = None

    @classmethod
    def from_file(cls, path: str | Path) -> "FeatureSet":
        gaussian, protocol = read_statistics(path)
        result = cls(str(path), protocol)
        result.gaussian = gaussian
        return result

    @classmethod
    def from_batches(cls, label: str, net: FeatureNet, batches: Iterable[np.ndarray]) -> "FeatureSet":
        """Streams images through the network. Its outputs go to temporary files, so memory stays flat."""
        stream = iter(batches)
        first = next(stream, None)
        count, widths = 0, [0, 0]
        with tempfile.TemporaryFile() as features, tempfile.TemporaryFile() as logits:
            for outputs in net.stream(() if first is None else itertools.chain([first], stream)):
                count += len(outputs[0])
                for index, (file, output) in enumerate(zip((features, logits), outputs, strict=True)):
                    if output is not None:
                        file.write(output.astype("float32").tobytes())
                        widths[index] = output.shape[1]
            require_two(count, label)
            features.flush()
            logits.flush()
            mapped = [
                np.memmap(file, "float32", "r", shape=(count, width)) if width else None
                for file, width in zip((features, logits), widths, strict=True)
            ]
        assert first is not None
        return cls(label, net.protocol(first.shape[1:]) | {"count": count}, mapped[0], mapped[1])

    @classmethod
    def from_cache(
        cls, label: str, net: FeatureNet, images: Subset, progress: Progress | None
    ) -> "FeatureSet":
        """Runs the network only if these pixels have not been through it under this protocol before."""
        protocol = net.protocol(images.image_shape)
        protocol |= {"channels": images.image_shape[-1], "count": len(images), "images": images.content_hash}
        entry = cache.Entry(protocol)

        def extract() -> np.ndarray:
            features = cls.from_batches(label, net, report(images, label, len(images), progress)).features
            assert features is not None
            return features

        return cls(label, protocol, entry.remember("features", extract), entry=entry)

    @cached_property
    def gaussian(self) -> Gaussian:
        features = self.features
        assert features is not None
        if (
            self.entry is None or len(features) < features.shape[1]
        ):  # Few rows are quicker to fit than to read.
            return Gaussian.fit(features)

        def moments() -> np.ndarray:
            fitted = Gaussian.fit(features)
            return np.vstack([fitted.mean, fitted.covariance])

        stored = self.entry.remember("moments", moments)
        return Gaussian(stored[0], stored[1:])

    @cached_property
    def radii(self) -> np.ndarray:
        features = self.features
        assert features is not None and self.entry is not None
        return self.entry.remember("radii", lambda: neighbour_radii(features))

    @property
    def identity(self) -> str:
        """A hash of the images or, where that was not recorded, of their statistics."""
        return self.protocol.get("images") or hashlib.sha256(self.gaussian.mean.tobytes()).hexdigest()[:24]


def require_two(count: int, label: str) -> None:
    if count < 2:
        raise UserError(f"Scoring needs at least 2 {label}, and got {count}. Give more, or raise `count`.")


def report(
    batches: Iterable[np.ndarray], label: str, total: int, progress: Progress | None
) -> Iterator[np.ndarray]:
    """Passes `batches` on, and tells `progress` after each."""
    done = 0
    for batch in batches:
        yield batch
        done += len(batch)
        if progress:
            progress(label, done, total)
