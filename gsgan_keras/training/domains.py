"""StarGAN's target vector: each dataset's labels end to end and, with several datasets, a one-hot mask."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gsgan_keras.errors import UserError, look_up
from gsgan_keras.training.images import checked_classes
from gsgan_keras.training.losses import attribute_loss, class_loss

LABEL_LOSSES = {"classes": class_loss, "attributes": attribute_loss}


@dataclass(frozen=True)
class LabelSet:
    """The labels of one dataset.

    Args:
        kind: "classes", of which each image has one, or "attributes", of which it has any number.
        size: How many there are.
        exclusive: Groups of attributes, by number within this set, that exclude each other.
    """

    kind: str
    size: int
    exclusive: Sequence[Sequence[int]] = ()

    def __post_init__(self) -> None:
        look_up("label kind", self.kind, LABEL_LOSSES)

    def rivals(self, label: int) -> list[int]:
        """The labels that can't be on together with `label`, and itself; empty if it is independent."""
        if self.kind == "classes":
            return list(range(self.size))
        return sorted({rival for group in self.exclusive if label in group for rival in group})

    def checked(self, labels: Any) -> np.ndarray:
        """`labels` in standard form: int32 (count,) for classes, and bool (count, size) for attributes."""
        if self.kind == "classes":
            return checked_classes(labels, self.size)
        labels = np.asarray(labels)
        if labels.shape[1:] != (self.size,) or not np.isin(labels, (-1, 0, 1)).all():
            raise UserError(
                f"Attributes must be 0/1 or -1/1, in shape (images, {self.size}). Got {labels.shape}."
            )
        return labels > 0

    def most_likely(self, logits: np.ndarray) -> np.ndarray:
        """The 0/1 attributes that logits (count, size) stand for, with at most one of each group."""
        best = [logits[:, self.rivals(label) or [label]].max(axis=1) for label in range(self.size)]
        return (logits > 0) & (logits >= np.stack(best, axis=1))


class Domains:
    """The layout of the target vector. A domain's number is its place in that vector."""

    def __init__(self, label_sets: Sequence[LabelSet]) -> None:
        self.label_sets = tuple(label_sets)
        ends = np.cumsum([label_set.size for label_set in label_sets]).tolist()
        self.columns = [slice(end - each.size, end) for each, end in zip(label_sets, ends, strict=True)]
        self.count: int = ends[-1]
        self.masked = len(label_sets) > 1
        self.vector_size = self.count + self.masked * len(label_sets)

    def locate(self, domain: int) -> tuple[int, int]:
        """A domain's dataset, and its number within that."""
        for dataset, columns in enumerate(self.columns):
            if columns.start <= domain < columns.stop:
                return dataset, domain - columns.start
        raise UserError(f"Domain {domain} is out of range: there are domains 0 to {self.count - 1}.")

    def encode(self, labels: np.ndarray, dataset: int) -> np.ndarray:
        """Target vectors for one dataset's class numbers or label rows. Other datasets' labels are zero."""
        vectors = np.zeros((len(labels), self.vector_size), np.float32)
        size = self.label_sets[dataset].size
        vectors[:, self.columns[dataset]] = labels if labels.ndim == 2 else labels[:, None] == np.arange(size)
        if self.masked:
            vectors[:, self.count + dataset] = 1
        return vectors

    def edited(self, logits: np.ndarray, on: Sequence[int], off: Sequence[int]) -> np.ndarray:
        """Target vectors that switch these domains, and keep the other attributes that `logits` show."""
        places = [self.locate(domain) for domain in (*on, *off)]
        if len({dataset for dataset, _ in places}) != 1:
            raise UserError(
                "Name one or more domains of one dataset: the mask vector selects a single dataset."
            )
        dataset = places[0][0]
        label_set, chosen = self.label_sets[dataset], {label for _, label in places[: len(on)]}
        if off and label_set.kind == "classes":
            raise UserError(
                "These domains exclude each other, so one can't be turned off. Name the one to go to."
            )
        if set(on) & set(off) or any(
            len(chosen.intersection(label_set.rivals(label))) > 1 for label in chosen
        ):
            raise UserError("The domains that were named exclude each other. Name only one of them.")
        labels = label_set.most_likely(logits[:, self.columns[dataset]])
        for _, label in places:
            labels[:, label_set.rivals(label) if label in chosen else []] = False
        for _, label in places:
            labels[:, label] = label in chosen
        return self.encode(labels, dataset)
