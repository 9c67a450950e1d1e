"""What labels mean: classes, of which an image has one, or attributes, of which it has any number."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from gsgan_keras.data.names import normalize
from gsgan_keras.errors import UserError, unknown_name


@dataclass(frozen=True)
class LabelSpace:
    """The names of a dataset's classes or attributes.

    Args:
        kind: `"classes"` for one class number per image, `"attributes"` for a row of 0 and 1.
        names: in the order of the class numbers or attribute columns.
        exclusive: groups of attributes that exclude each other, such as hair colours.

    Example:
        >>> LabelSpace("classes", ("cat", "dog")).index("dog")
        1
    """

    kind: Literal["none", "classes", "attributes"]
    names: tuple[str, ...] = ()
    exclusive: tuple[tuple[str, ...], ...] = ()

    def index(self, name: str) -> int:
        """The class number or attribute column of `name`, or an error that lists the names."""
        if not self.names:
            raise UserError(f"There is no label {name!r}: the data has no classes or attributes.")
        known = [normalize(known) for known in self.names]
        if normalize(name) not in known:
            raise unknown_name("attribute" if self.kind == "attributes" else "class", name, self.names)
        return known.index(normalize(name))

    def to_json(self) -> dict[str, Any]:
        return {"kind": self.kind, "names": list(self.names), "exclusive": list(map(list, self.exclusive))}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "LabelSpace":
        return cls(saved["kind"], tuple(saved["names"]), tuple(map(tuple, saved["exclusive"])))


@dataclass(frozen=True)
class Labels:
    """Every image's label: int32 `(N,)` for classes, uint8 `(N, K)` for attributes."""

    space: LabelSpace = LabelSpace("none")
    values: np.ndarray | None = None

    @classmethod
    def of_classes(cls, names: Sequence[str], values: Any) -> "Labels":
        return cls(LabelSpace("classes", tuple(names)), np.asarray(values, np.int32))

    @classmethod
    def of_attributes(cls, names: Sequence[str], values: Any) -> "Labels":
        return cls(LabelSpace("attributes", tuple(names)), np.asarray(values, np.uint8))

    def counts(self) -> np.ndarray:
        """How many images have each class or attribute."""
        if self.values is None:
            return np.zeros(0, np.int64)
        if self.space.kind == "classes":
            counts = np.zeros(len(self.space.names), np.int64)
            np.add.at(counts, self.values, 1)  # bincount would first copy the labels to int64.
            return counts
        return self.values.sum(axis=0, dtype=np.int64)

    def without_images(self, positions: Sequence[int]) -> "Labels":
        if self.values is None or not positions:
            return self
        return Labels(self.space, np.delete(self.values, positions, axis=0))

    def without_empty_classes(self) -> "Labels":
        """Renumbers the classes that have images. A generator would draw noise for the others."""
        used = self.counts() > 0
        if self.space.kind != "classes" or used.all():
            return self
        names = [name for name, keep in zip(self.space.names, used, strict=True) if keep]
        return Labels.of_classes(names, (np.cumsum(used) - 1)[self.values])

    def select(self, attributes: Sequence[str], exclusive: Sequence[Sequence[str]]) -> "Labels":
        """Keeps `attributes` (all, if there are none) in that order, and declares the groups."""
        assert self.values is not None
        columns = list(dict.fromkeys(map(self.space.index, attributes))) or range(len(self.space.names))
        kept = LabelSpace("attributes", tuple(self.space.names[column] for column in columns))
        try:
            groups = [dict.fromkeys(kept.names[kept.index(name)] for name in group) for group in exclusive]
        except UserError as error:
            raise UserError(f"--exclusive may only name attributes that are in use. {error}") from None
        if any(len(group) < 2 for group in groups):
            raise UserError("Each --exclusive group needs at least two attributes.")
        values = self.values.take(columns, axis=1) if attributes else self.values
        return Labels(LabelSpace("attributes", kept.names, tuple(map(tuple, groups))), values)
