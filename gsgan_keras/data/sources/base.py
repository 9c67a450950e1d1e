"""What every kind of source provides."""

import hashlib
import os
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from gsgan_keras.errors import UserError
from gsgan_keras.labels import Labels

EVERY_FILE = "*"  # As a split: all of them, and the images outside them too.
Opener = Callable[[], IO[bytes] | np.ndarray]  # Gives an image's file or its pixels, on any thread.


class Table(NamedTuple):
    title: str
    contents: bytes
    folder: str = ""  # Of the source, from which its rows' paths start.


class Source(ExitStack):
    """Images in a fixed order. Opening a source lists them and decodes none.

    Attributes:
        title: the source as the user named it.
        identity: which data this is. The cache keeps one version for each identity.
        version: changes whenever the images may have.
        names: one for each image. They outlive the source.
        notes: what was chosen or left out, a sentence each.
        labels_are_slow: whether to cache the labels. `version` must then cover them too.
    """

    labels_are_slow = False
    identity: tuple[str | None, ...]
    version: str
    names: Sequence[str]

    def __init__(self, title: str) -> None:
        super().__init__()
        self.title, self.notes = title, list[str]()

    def item(self, position: int) -> Opener:
        """A source that can only be read in order defines `items` and `sample` instead."""
        raise NotImplementedError

    def items(self) -> Iterator[Opener]:
        return map(self.item, range(len(self.names)))

    def sample(self, count: int) -> Iterator[Opener]:
        """Some images from all over the source, the same ones every time."""
        return map(
            self.item, sorted(random.Random(0).sample(range(len(self.names)), min(len(self.names), count)))
        )

    def tables(self, asked: bool) -> list[Table]:
        """The tables that come with the images. If the user `asked` for columns, one of any name will do."""
        return []

    def labels(self, attributes: Sequence[str]) -> Labels:
        """Every image's label. `attributes` are those that the user asked for, if any."""
        return Labels()


def stamp(file: Path | os.stat_result) -> str:
    """Changes when the file does, even if a copy kept its size and date."""
    status = file.stat() if isinstance(file, Path) else file
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def short_hash(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def refuse_split(title: str, split: str | None) -> None:
    """For a source that has no splits."""
    if split and split.lower() not in ("train", "all", EVERY_FILE):
        raise UserError(f"{title} has no split {split!r}: it is one set of images. Leave out `split`.")
