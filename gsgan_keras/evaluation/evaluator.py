"""Scoring generated images against a fixed real set."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from gsgan_keras.errors import UserError
from gsgan_keras.evaluation import scores
from gsgan_keras.evaluation.feature_set import FeatureSet, Progress, report, require_two
from gsgan_keras.evaluation.images import Subset
from gsgan_keras.evaluation.protocol import PUBLISHED_COUNT
from gsgan_keras.evaluation.statistics_file import write_statistics
from gsgan_keras.images import checked
from gsgan_keras.pretrained import FeatureNetLike, load_feature_net

Fake: TypeAlias = np.ndarray | Iterable[np.ndarray] | str | Path
REAL, GENERATED = "real images", "generated images"


class Evaluator:
    """Scores any number of generated sets against one real set.

    The network is loaded and the options are checked at once. The real images go through the network
    when they are first needed, unless the cache has their features.

    Args:
        real: uint8 images, (count, height, width, 1 or 3), or the path of an .npz of `mu` and `sigma`.
        feature_net: As for `load_feature_net`.
        metrics: Names from "fid", "is", "kid", "precision" and "recall". All five means all that the
            inputs allow: the others are listed in the protocol's "omitted".
        count: The most images to use from each side. A larger array gives a fixed random subset, and a
            longer stream its first images.
        precision: What the network computes in. "auto" follows a statistics file that records one.
        fingerprint: A hash of the content of `real`, which saves reading it when its features are cached.
        progress: Called with "real images" or "generated images", the number done and the most to expect.

    Example:
        >>> evaluator = Evaluator(images, feature_net="inception-torchvision", count=10_000)
        >>> evaluator.score(gan.generate(10_000, seed=0))["fid"]
    """

    def __init__(
        self,
        real: np.ndarray | Subset | str | Path,
        *,
        feature_net: FeatureNetLike = "inception",
        metrics: str | Iterable[str] | None = scores.ALL_METRICS,
        count: int = PUBLISHED_COUNT,
        precision: str = "auto",
        fingerprint: str | None = None,
        progress: Progress | None = None,
    ) -> None:
        self.metrics, self.count, self.progress = scores.parse_metrics(metrics), count, progress
        require_two(count, "images a side")
        self._images: Subset | None = None
        if isinstance(real, str | Path):
            self._real = FeatureSet.from_file(real)
            precision = self._real.protocol.get("precision", precision) if precision == "auto" else precision
        elif isinstance(real, Subset):
            self._images = real
        else:
            self._images = Subset.of(checked(real, what=REAL), count, fingerprint)
        if self._images is not None:
            require_two(len(self._images), REAL)
        self.feature_net = load_feature_net(feature_net, precision)
        self._check_metrics(fake_is_images=True)
        if self._images is not None:
            self._check_shape(self._images.image_shape)
        elif self._real.protocol:
            self._check_shape((*self._real.protocol["image_size"], self._real.protocol["channels"]))

    def score(self, fake: Fake) -> dict[str, Any]:
        """One float for each metric, and the "protocol", ready for JSON.

        Args:
            fake: uint8 images, a stream of batches of them, or the path of a statistics file.
        """
        if isinstance(fake, str | Path):
            generated = FeatureSet.from_file(fake)
            self._check_metrics(fake_is_images=False)
            if self._images is not None:  # Before the real images cost any time.
                ours = self.feature_net.protocol(self._images.image_shape)
                scores.require_same_features(REAL, ours, generated.label, generated.protocol)
        else:
            total = self.count
            if hasattr(fake, "shape"):
                fake = Subset.of(checked(fake, what=GENERATED), self.count)
                total = len(fake)
            batches = report(self._checked(fake), GENERATED, total, self.progress)
            generated = FeatureSet.from_batches(GENERATED, self.feature_net, batches)
        return scores.compare(self._real, generated, self.metrics)

    def save_statistics(self, path: str | Path) -> None:
        """Writes the real set's `mu` and `sigma`, with their protocol, as an .npz that pytorch-fid reads."""
        write_statistics(path, self._real.gaussian, self._real.protocol)

    @cached_property
    def _real(self) -> FeatureSet:
        assert self._images is not None
        return FeatureSet.from_cache(REAL, self.feature_net, self._images, self.progress)

    def _checked(self, batches: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """The first `count` images. The stream is not asked for more, so it may be endless."""
        left, shape = self.count, None
        for batch in batches:
            batch = checked(batch, what=GENERATED)
            if shape is None:
                self._check_shape(shape := batch.shape[1:])
            elif batch.shape[1:] != shape:
                raise UserError(f"The {GENERATED} change shape from {shape} to {batch.shape[1:]}. Use one.")
            yield batch[:left]
            if (left := left - len(batch)) <= 0:
                return

    def _check_shape(self, shape: tuple[int, ...]) -> None:
        """Refuses, before any long work, images of a shape that can't be scored against the real set."""
        ours = self.feature_net.protocol(shape)
        if self._images is not None:
            theirs = {"image_size": self._images.image_shape[:2]}
            scores.require_same_features(REAL, theirs, GENERATED, ours)
        else:
            scores.require_same_features(self._real.label, self._real.protocol, GENERATED, ours)
            width = self.feature_net.features(np.zeros((1, *shape), "uint8")).shape[1]
            scores.require_same_width(self._real, f"the network {self.feature_net.network}", width)

    def _check_metrics(self, fake_is_images: bool) -> None:
        scores.possible_metrics(
            self.metrics,
            features=fake_is_images and self._images is not None,
            logits=fake_is_images and self.feature_net.has_logits,
        )


def evaluate(real: np.ndarray | str | Path, fake: Fake, **options: Any) -> dict[str, Any]:
    """Scores `fake` against `real`. Two statistics files need no network, so none is loaded for them.

    Args:
        real: uint8 images, or the path of a statistics file.
        fake: The same, or a stream of batches.
        options: Those of `Evaluator`.

    Example:
        >>> evaluate(images, samples, feature_net="dinov2", metrics=["fid", "kid"])
    """
    if isinstance(real, str | Path) and isinstance(fake, str | Path):
        names = scores.parse_metrics(options.get("metrics"))
        return scores.compare(FeatureSet.from_file(real), FeatureSet.from_file(fake), names)
    return Evaluator(real, **options).score(fake)
