"""Choosing the images that are scored."""

import hashlib
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from gsgan_keras.evaluation import cache

READ_BATCH_SIZE = 256


def shuffled(count: int, seed: int = 0) -> np.ndarray:
    """A fixed permutation. RandomState, unlike Generator, gives the same one in every NumPy version."""
    return np.random.RandomState(seed).permutation(count)


class Subset:
    """Some rows of an array of images, read a batch at a time, since it may be a huge memory map.

    Args:
        images: uint8, (count, height, width, channels).
        rows: Which to take. They are read in the array's order.
        fingerprint: A hash of the whole array's content, if the caller has one.
    """

    def __init__(self, images: np.ndarray, rows: np.ndarray, fingerprint: str | None = None) -> None:
        self.images, self.rows, self.fingerprint = images, np.sort(rows), fingerprint
        self.image_shape = images.shape[1:]

    @classmethod
    def of(cls, images: np.ndarray, count: int, fingerprint: str | None = None) -> "Subset":
        """At most `count` images, chosen at random, as the array may be sorted by class."""
        return cls(images, shuffled(len(images))[:count], fingerprint)

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[np.ndarray]:
        for start in range(0, len(self), READ_BATCH_SIZE):
            yield self.images[self.rows[start : start + READ_BATCH_SIZE]]

    @cached_property
    def content_hash(self) -> str:
        """A hash of the chosen pixels. A fingerprint only looks it up, so it is the same without one."""
        if self.fingerprint is None:
            return self._digest().tobytes().hex()
        entry = cache.Entry(
            self.fingerprint, self.images.shape, hashlib.sha256(self.rows.tobytes()).hexdigest()
        )
        return entry.remember("content", self._digest).tobytes().hex()

    def _digest(self) -> np.ndarray:
        digest = hashlib.sha256(str(self.image_shape).encode())
        for batch in self:
            digest.update(batch.tobytes())
        return np.frombuffer(digest.digest()[:12], "uint8")
