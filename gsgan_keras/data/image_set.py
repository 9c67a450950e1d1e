"""A decoded dataset."""

import collections
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gsgan_keras.data.pixels import Decoded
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
        decoded: what the originals were like, and what was done to them.
        fingerprint: a hash of the pixels and labels. Moving or zipping the files leaves it as it is.
        names: each image's path within the source, or its number where it has none.
        notes: what was chosen or left out, a sentence each.
    """

    images: np.ndarray = field(repr=False)
    labels: np.ndarray | None = field(repr=False)
    label_space: LabelSet
    decoded: Decoded
    fingerprint: str
    names: Sequence[str] = field(repr=False)
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.images)

    @property
    def preprocessing(self) -> Preprocessing:
        return self.decoded.preprocessing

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
        folders = collections.Counter(name.rpartition("/")[0] or "." for name in self.names)
        if len(folders) > 1 and not (self.label_space.kind == "classes" and len(folders) == len(counts)):
            listed = abridge([f"{name} ({number:,})" for name, number in folders.items()], limit=12)
            lines.append(f"From {counted(len(folders), 'folder')}: {listed}")
        for kind, (black, white) in self.decoded.look.scales.items():
            lines.append(
                f"Pixels that are {kind} share one scale: {black:g} is black and {white:g} is white."
            )
        if self.decoded.look.background != "white":
            lines.append("Transparent parts are drawn on black, since the pictures are white.")
        if (dropped := 1 - self.decoded.squareness) > 0.3:
            share = "half" if 0.45 < dropped < 0.55 else f"{dropped:.0%}"
            lines.append(
                f"The square crop drops {share} of a typical picture. Cut or pad them, if that matters."
            )
        low, high = np.percentile(self.images[:: -(-count // 64)], (0.1, 99.9))
        if high - low < 24:
            lines.append(
                f"The images are nearly flat: almost all grey levels are from {low:.0f} to {high:.0f}."
            )
        return "\n".join([*lines, *self.notes])
