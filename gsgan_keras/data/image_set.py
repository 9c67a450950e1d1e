"""A decoded dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gsgan_keras.data.preprocessing import Preprocessing
from gsgan_keras.labels import Labels, LabelSet
from gsgan_keras.names import abridge, counted


@dataclass(frozen=True, eq=False)
class ImageSet:
    """Square images of one size, with their labels. `load` makes one.

    Args:
        images: read-only uint8 `(N, S, S, C)`, mapped from the cache unless there are only a few.
        labels: int32 `(N,)` for classes, uint8 `(N, K)` of 0 and 1 for attributes, or `None`.
        label_space: the names of the classes or attributes.
        preprocessing: what was applied, with every field resolved.
        fingerprint: a hash of the pixels and labels. Moving or zipping the files leaves it as it is.
        names: each image's path within the source, or its number where it has none.
        notes: what was chosen or left out, a sentence each.
    """

    images: np.ndarray = field(repr=False)
    labels: np.ndarray | None = field(repr=False)
    label_space: LabelSet
    preprocessing: Preprocessing
    fingerprint: str
    names: Sequence[str] = field(repr=False)
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.images)

    def counts(self) -> dict[str, int]:
        """How many images have each class or attribute."""
        counts = Labels(self.label_space, self.labels).counts()
        return dict(zip(self.label_space.names, counts.tolist(), strict=True))

    def describe(self) -> str:
        """A few lines of plain text: the images, the labels and their counts, and what was left out."""
        count, size, _, channels = self.images.shape
        lines = [f"{counted(count, 'image')}, {size}x{size}, {'grey' if channels == 1 else 'colour'}"]
        if counts := self.counts():
            noun, limit = ("class", 12) if self.label_space.kind == "classes" else ("attribute", 40)
            listed = abridge([f"{name} ({number:,})" for name, number in counts.items()], limit=limit)
            if len(counts) > limit:
                rarest, most = min(counts, key=counts.__getitem__), max(counts.values())
                even = counts[rarest] == most
                listed += f"; {most:,} each" if even else f"; from {counts[rarest]:,} ({rarest}) to {most:,}"
            lines.append(f"{counted(len(counts), noun)}: {listed}")
        return "\n".join([*lines, *self.notes])
