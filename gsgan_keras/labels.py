"""What labels mean, and the one place where they are read.

An image has one of a set of classes, or any number of a set of attributes. In standard form, classes are
int32 numbers (count,), and attributes are uint8 rows of 0 and 1 (count, attributes).
"""

import collections
import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gsgan_keras.errors import UserError, unknown_name
from gsgan_keras.names import abridge, normalize

Label = str | int  # A name or a number.

_NOUNS = {"none": "label", "classes": "class", "attributes": "attribute"}


def texts(values: Any) -> list[str]:
    """Names of any type, in one spelling."""
    return [normalize(v.decode(errors="replace") if isinstance(v, bytes) else str(v)) for v in values]


@dataclass(frozen=True)
class LabelSet:
    """The labels of one dataset.

    Args:
        kind: "classes", of which each image has one; "attributes", of which it has any number; or "none".
        size: How many there are. It may be left out if they have `names`.
        exclusive: Groups of attributes that exclude each other, by name or by number within this set.
        names: In the order of the class numbers or attribute columns. By default, their numbers.

    Example:
        >>> gs.LabelSet("classes", names=["cat", "dog"]).index("dog")
        1
    """

    kind: str = "none"
    size: int = 0
    exclusive: Sequence[Sequence[Any]] = ()
    names: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.kind not in _NOUNS:
            raise unknown_name("label kind", self.kind, _NOUNS)
        names = tuple(map(str, self.names if len(self.names) else range(self.size)))
        if self.size not in (0, len(names)):
            raise UserError(f"There are {self.size} classes or attributes, but {len(names)} names.")
        if twice := [name for name, uses in collections.Counter(names).items() if uses > 1]:
            raise UserError(f"The labels' names have {abridge(twice)} twice. Give each a name of its own.")
        vars(self).update(names=names, size=len(names))
        groups = tuple(tuple(dict.fromkeys(map(self.index, group))) for group in self.exclusive)
        vars(self).update(exclusive=groups)

    @property
    def is_named(self) -> bool:
        return self.names != tuple(map(str, range(self.size)))

    @functools.cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(texts(self.names))}

    def index(self, label: Label) -> int:
        """The class number or attribute column of a name, or of a number, which is checked."""
        if not self.size:
            raise UserError(f"There is no label {label!r}: there are no classes or attributes.")
        if isinstance(label, str):
            if normalize(label) not in self._numbers:
                raise unknown_name(_NOUNS[self.kind], label, self.names)
            return self._numbers[normalize(label)]
        if not (0 <= label < self.size and label == int(label)):
            raise UserError(
                f"Label {label} is out of range: they are whole numbers from 0 to {self.size - 1}."
            )
        return int(label)

    def rivals(self, label: int) -> list[int]:
        """The labels that can't be on together with `label`, and itself; empty if it is independent."""
        if self.kind == "classes":
            return list(range(self.size))
        return sorted({rival for group in self.exclusive if label in group for rival in group})

    def parse(self, values: Any) -> np.ndarray:
        """The standard form of class numbers, class names, one-hot rows, or rows of 0/1 or -1/1."""
        values = np.asarray(values)
        if self.kind == "classes" and (values.ndim < 2 or values.shape[1:] == (1,)):
            distinct, places = np.unique(values.reshape(-1), return_inverse=True)
            labels = distinct.tolist() if values.dtype.kind in "biuf" else texts(distinct)
            return np.array([self.index(label) for label in labels], np.int32)[places]
        if values.shape[1:] != (self.size,):
            raise UserError(f"The labels have shape {values.shape}, but there are {self.size} {self.kind}.")
        if not any(np.isin(values, (no, 1)).all() for no in (0, -1)):
            raise UserError("Rows of labels may hold only 0 and 1, or -1 and 1.")
        present = values > 0
        if self.kind == "attributes":
            return present.astype(np.uint8)
        if (present.sum(axis=1) != 1).any():
            raise UserError("A row of labels has several classes, or none. Are they attributes?")
        return present.argmax(axis=1).astype(np.int32)

    def most_likely(self, logits: np.ndarray) -> np.ndarray:
        """The 0/1 rows that logits (count, size) stand for: one class, or at most one of each group."""
        if self.kind == "classes":
            return logits.argmax(axis=1)[:, None] == np.arange(self.size)
        best = [logits[:, self.rivals(label) or [label]].max(axis=1) for label in range(self.size)]
        return (logits > 0) & (logits >= np.stack(best, axis=1))

    def to_json(self) -> dict[str, Any]:
        """The arguments that make it again. Datasets' fingerprints depend on this form."""
        groups = [[self.names[label] for label in group] for group in self.exclusive]
        return {"kind": self.kind, "names": list(self.names), "exclusive": groups}


@dataclass(frozen=True)
class Labels:
    """Every image's label, in standard form."""

    space: LabelSet = field(default_factory=LabelSet)
    values: np.ndarray | None = None

    @classmethod
    def of(cls, kind: str, names: Sequence[str], values: Any) -> "Labels":
        """From values that are in standard form but for their type."""
        return cls(
            LabelSet(kind, names=names), np.asarray(values, np.int32 if kind == "classes" else np.uint8)
        )

    @classmethod
    def read(cls, values: Any, count: int, names: Sequence[str] = (), attributes: bool = False) -> "Labels":
        """The labels of `count` images, whose kind their form tells: one-hot rows are classes."""
        values = np.asarray(values)
        if values.ndim not in (1, 2) or len(values) != count or not values.size:
            raise UserError(f"The labels have shape {values.shape}, for {count:,} images. Give one for each.")
        if values.ndim == 2 and (values.shape[1] > 1 or attributes or len(names) == 1):
            rows = LabelSet("attributes", len(names) or values.shape[1], names=names)
            values = rows.parse(values)
            if attributes or rows.size == 1 or (values.sum(axis=1) != 1).any():
                return cls(rows, values)
            names = rows.names
        elif not names and values.dtype.kind in "biuf":  # Each is named by its number, so gaps do no harm.
            distinct, values = np.unique(values.reshape(-1), return_inverse=True)
            if wrong := [each for each in distinct.tolist() if not (each >= 0 and float(each).is_integer())]:
                raise UserError(
                    f"The labels have the value {wrong[0]}. Class numbers are whole and start at 0."
                )
            names = [str(int(each)) for each in distinct]
        space = LabelSet("classes", names=names or sorted(set(texts(np.unique(values)))))
        return cls(space, space.parse(values))

    def counts(self) -> np.ndarray:
        """How many images have each class or attribute."""
        if self.values is None:
            return np.zeros(0, np.int64)
        if self.space.kind == "classes":
            return np.bincount(self.values, minlength=self.space.size)
        return self.values.sum(axis=0, dtype=np.int64)

    def members(self, label: int) -> np.ndarray:
        """Whether each image has this class or attribute."""
        assert self.values is not None
        return self.values == label if self.values.ndim == 1 else self.values[:, label] == 1

    def balance(self) -> np.ndarray:
        """Probabilities under which each class, or each value of each attribute, is drawn equally often."""
        assert self.values is not None
        weights = np.zeros(len(self.values))
        for column in self.values.reshape(len(self.values), -1).T:
            weights += 1 / np.bincount(column)[column]
        return weights / weights.sum()

    def without_images(self, positions: Sequence[int]) -> "Labels":
        return self if self.values is None else Labels(self.space, np.delete(self.values, positions, axis=0))

    def without_empty_classes(self) -> "Labels":
        """Renumbers the classes that have images. A generator would draw noise for the others."""
        used = self.counts() > 0
        if self.space.kind != "classes" or used.all():
            return self
        names = list(itertools.compress(self.space.names, used))
        return Labels.of("classes", names, (np.cumsum(used) - 1)[self.values])

    def select(self, attributes: Sequence[str], exclusive: Sequence[Sequence[str]]) -> "Labels":
        """Keeps `attributes` (all, if there are none) in that order, and declares the groups."""
        assert self.values is not None
        columns = list(dict.fromkeys(map(self.space.index, attributes))) or range(self.space.size)
        try:
            kept = LabelSet("attributes", 0, exclusive, [self.space.names[column] for column in columns])
        except UserError as error:
            raise UserError(f"`exclusive` may only name attributes that are in use. {error}") from None
        if any(len(group) < 2 for group in kept.exclusive):
            raise UserError("Each `exclusive` group needs at least two attributes.")
        return Labels(kept, self.values.take(columns, axis=1) if attributes else self.values)


class Domains:
    """All of a model's labels: each dataset's, end to end. A domain's number is its place among them.

    A target vector has an entry for each domain and then, if there are several datasets, a one-hot mask.
    A name that two datasets share gets the dataset's number: "young@2".
    """

    def __init__(self, label_sets: Sequence[LabelSet]) -> None:
        self.label_sets = tuple(label_sets)
        ends = list(itertools.accumulate(each.size for each in label_sets))
        self.columns = [slice(end - each.size, end) for each, end in zip(label_sets, ends, strict=True)]
        self.count = ends[-1]
        self.masked = len(label_sets) > 1
        self.vector_size = self.count + self.masked * len(label_sets)
        self.is_named = any(each.is_named for each in label_sets)
        uses = collections.Counter(name for each in label_sets for name in each.names)
        self.names = [
            name if uses[name] == 1 else f"{name}@{number}"
            for number, each in enumerate(label_sets, 1)
            for name in each.names
        ]
        self.names = self.names if self.is_named else texts(range(self.count))
        self.index = LabelSet("none" if self.masked else label_sets[0].kind, names=self.names).index

    def renamed(self, names: Sequence[Any]) -> "Domains":
        if len(names) != self.count:
            raise UserError(
                f"The model has {self.count} classes or domains, but there are {len(names)} names."
            )
        pairs = zip(self.label_sets, self.columns, strict=True)
        return Domains([LabelSet(each.kind, 0, each.exclusive, names[columns]) for each, columns in pairs])

    def locate(self, domain: Label) -> tuple[int, int]:
        """A domain's dataset, and its number within that."""
        number = self.index(domain)
        return next((i, number - each.start) for i, each in enumerate(self.columns) if number < each.stop)

    def encode(self, labels: np.ndarray, dataset: int) -> np.ndarray:
        """Target vectors for one dataset's class numbers or label rows. Other datasets' labels are zero."""
        vectors = np.zeros((len(labels), self.vector_size), np.float32)
        size = self.label_sets[dataset].size
        vectors[:, self.columns[dataset]] = labels if labels.ndim == 2 else labels[:, None] == np.arange(size)
        if self.masked:
            vectors[:, self.count + dataset] = 1
        return vectors

    def edited(self, logits: np.ndarray, on: Sequence[Label], off: Sequence[Label]) -> np.ndarray:
        """Target vectors that switch these domains, and keep the other labels that `logits` show."""
        places = [self.locate(domain) for domain in (*on, *off)]
        dataset, *others = {dataset for dataset, _ in places} or {0}
        if others:
            raise UserError("Name only domains of one dataset: the mask vector selects a single dataset.")
        label_set = self.label_sets[dataset]
        chosen, dropped = ({label for _, label in part} for part in (places[: len(on)], places[len(on) :]))
        if dropped and label_set.kind == "classes":
            raise UserError(
                "These domains exclude each other, so one can't be turned off. Name the one to go to."
            )
        if chosen & dropped or any(len(chosen.intersection(label_set.rivals(each))) > 1 for each in chosen):
            raise UserError("The domains that were named exclude each other. Name only one of them.")
        labels = label_set.most_likely(logits[:, self.columns[dataset]])
        labels[:, [*dropped, *(rival for label in chosen for rival in label_set.rivals(label))]] = False
        labels[:, list(chosen)] = True
        return self.encode(labels, dataset)
