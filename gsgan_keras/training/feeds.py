"""Feeds turn the data given to `fit` into an endless, numbered series of full batches.

A batch runs over from the end of one pass into the next, so none is short and no image is left out.
Batch number n depends on the data, the seed and n alone, which is what makes resuming exact.
"""

import hashlib
import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from gsgan_keras.errors import UserError
from gsgan_keras.images import SIGNED, Span, as_uint8, scaled, span_of

Labelled = tuple[np.ndarray, Any]
# Checks images and labels against the networks, and returns them in standard form.
Check = Callable[[Any, Any], Labelled]

_EXAMPLES = 64


@dataclass(frozen=True)
class Rows:
    """Chosen images, read only when sliced, so that each worker reads just its own share of a batch."""

    images: np.ndarray
    indices: np.ndarray
    span: Span = SIGNED
    mirrored: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, rows: slice) -> np.ndarray:
        images = self.images[self.indices[rows]]
        if self.mirrored is not None:
            images[self.mirrored[rows]] = images[self.mirrored[rows], :, ::-1]
        return scaled(images, self.span)


def _pick(labels: Any, rows: Any) -> Any:
    return None if labels is None else labels[rows]


class ArrayFeed:
    """Arrays or mapped files, reshuffled as a whole on every pass.

    Attributes:
        shares: If set, a pass draws the images at random, in these proportions.
    """

    shares: np.ndarray | None = None

    def __init__(self, images: Any, labels: Any, check: Check, batch_size: int, shuffle: bool) -> None:
        self._images, self.labels = check(images, labels)
        self._shuffle = shuffle
        self._pass: tuple[Any, np.ndarray] = (None, np.empty(0))
        self.batch_size = batch_size
        self.size: int | None = len(self._images)
        self._span = span_of(self._images)
        self._some = self._images[np.linspace(0, self.size - 1, min(self.size, _EXAMPLES)).astype(int)]
        self.examples = as_uint8(self._some, self._span)
        self.all_images = self._images if self._images.dtype == np.uint8 else None

    def count(self) -> int:
        return len(self._images)

    def some(self, most: int) -> tuple[Rows, Any]:
        """Up to `most` images, evenly spread, and their labels."""
        indices = np.linspace(0, self.count() - 1, min(self.count(), most)).astype(int)
        return Rows(self._images, indices, self._span), _pick(self.labels, indices)

    def summary(self) -> str:
        """Tells this data from other data, at a cost that doesn't grow with the images."""
        digest = hashlib.sha256(self._some.tobytes())
        digest.update(b"unit" if self._span == (0, 1) else b"")  # Release 0.1.0 read these as [-1, 1].
        digest.update(b"" if self.labels is None else self.labels.tobytes())
        return f"{self.size} images ({digest.hexdigest()[:8]})"

    def _order(self, seed: tuple[int, ...], number: int) -> np.ndarray:
        if self._pass[0] != (seed, number):
            order = np.arange(len(self._images), dtype=np.uint32)
            rng = np.random.default_rng([*seed, number])
            if self.shares is not None:
                order = rng.choice(order, len(order), p=self.shares / self.shares.sum())
            elif self._shuffle:
                rng.shuffle(order)
            self._pass = (seed, number), order
        return self._pass[1]

    def batch(self, number: int, seed: tuple[int, ...]) -> tuple[Rows, Any]:
        passes, offsets = np.divmod(number * self.batch_size + np.arange(self.batch_size), len(self._images))
        indices = np.concatenate([self._order(seed, int(p))[offsets[passes == p]] for p in np.unique(passes)])
        return Rows(self._images, indices, self._span), _pick(self.labels, indices)


class StreamFeed:
    """A `tf.data.Dataset`, a `PyDataset` or any other iterable of batches, in its own order."""

    all_images = None

    def __init__(self, source: Any, check: Check, batch_size: int | None) -> None:
        self._source, self._check = source, check
        self._images_per_pass: int | None = None
        self._span: Span | None = None
        self._batches = self._endless()
        self._held = next(self._batches)
        self.examples = as_uint8(self._held[0], SIGNED)
        self._position = 0
        self.batch_size = batch_size or len(self._held[0])
        try:
            self.size: int | None = len(source) * len(self._held[0])
        except TypeError:  # Endless, or of unknown length.
            self.size = None

    def count(self) -> int:
        """The images in one pass, which takes a pass if the source doesn't know its length."""
        if self.size is None:
            endless = getattr(self._source, "cardinality", lambda: 0)() == -1
            if endless or isinstance(self._source, Iterator | keras.utils.PyDataset):
                raise UserError("This data has no length. Pass `steps_per_epoch` to fit.")
            self.size = sum(len(images) for images, _ in self._one_pass())
        return self.size

    def summary(self) -> str:
        return "a stream of batches"

    def _one_pass(self) -> Iterator[Labelled]:
        for element in self._source:
            if isinstance(element, Mapping):  # As TensorFlow Datasets yields them.
                element = element.get("image"), element.get("label")
            images, labels, _ = keras.utils.unpack_x_y_sample_weight(element)
            images, labels = self._check(images, labels)
            self._span = span_of(images, settled=self._span)
            yield scaled(images, self._span), labels

    def _endless(self) -> Iterator[Labelled]:
        for number in itertools.count():
            seen = 0
            getattr(self._source, "on_epoch_begin", lambda: None)()
            for images, labels in self._one_pass():
                seen += len(images)
                yield images, labels
            if not seen:
                raise UserError(
                    "The data ran out. Pass something that can be read again, such as a list or a dataset."
                    if number
                    else "There are no images in the data."
                )
            self._images_per_pass = seen
            getattr(self._source, "on_epoch_end", lambda: None)()

    def _take(self, count: int) -> Labelled:
        parts = [self._held]
        while sum(len(images) for images, _ in parts) < count:
            parts.append(next(self._batches))
        parts = [part for part in parts if len(part[0])]
        images, labels = (
            column[0] if len(column) == 1 or column[0] is None else np.concatenate(column)
            for column in zip(*parts, strict=True)
        )
        self._held = images[count:], _pick(labels, slice(count, None))
        self._position += count
        return images[:count], _pick(labels, slice(count))

    def batch(self, number: int, seed: tuple[int, ...]) -> tuple[Rows, Any]:
        # After a resume, wind a finite source forward: whole passes are skipped once their length is known.
        while self.size and (behind := number * self.batch_size - self._position) > 0:
            if self._images_per_pass and behind >= self._images_per_pass:
                self._position += behind - behind % self._images_per_pass
            else:
                self._take(min(behind, self.batch_size))
        images, labels = self._take(self.batch_size)
        return Rows(images, np.arange(self.batch_size)), labels


Feed = ArrayFeed | StreamFeed


def make_feed(
    x: Any, y: Any, check: Check, batch_size: int | None, default_batch_size: int, shuffle: bool
) -> Feed:
    if batch_size is not None and batch_size < 1:
        raise UserError(f"`batch_size` must be at least 1, not {batch_size}.")
    if hasattr(x, "shape") or y is not None:
        return ArrayFeed(x, y, check, batch_size or default_batch_size, shuffle)
    return StreamFeed(x, check, batch_size)


def turns(step: int, n_critic: int, datasets: int) -> list[tuple[int, int]]:
    """For each critic update of a step, the dataset that it reads and the number of the batch.

    Datasets take turns, in such a way that they also take turns at a step's last update, whose batch
    StarGAN's generator learns from. Over `datasets` steps, each gives `n_critic` batches.
    """
    cycle, phase = divmod(step, datasets)
    order = [
        (each + update + 1 - n_critic) % datasets for each in range(phase + 1) for update in range(n_critic)
    ]
    first = phase * n_critic
    return [(d, cycle * n_critic + order[:i].count(d)) for i, d in enumerate(order[first:], first)]
