"""What every kind of source provides."""

import abc
import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, NamedTuple

from PIL import Image

from gsgan_keras.errors import UserError
from gsgan_keras.labels import Labels

EVERY_FILE = "*"  # As a split: all of them, and the images outside them too.


class Item(NamedTuple):
    """One image. `open`, which any thread may call, gives its file or an `L` or `RGB` picture."""

    name: str
    open: Callable[[], IO[bytes] | Image.Image]


class Source(ExitStack, abc.ABC):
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
        self.title = title
        self.notes: list[str] = []

    @abc.abstractmethod
    def items(self) -> Iterator[Item]:
        """Every image, in the order of `names`."""

    def sample(self, count: int) -> Iterator[Item]:
        """Some images that stand for the rest."""
        return itertools.islice(self.items(), count)

    def attribute_table(self) -> tuple[str, bytes] | None:
        """The name and contents of a table that comes with the images and takes the place of `labels`."""
        return None

    def labels(self, attributes: Sequence[str]) -> Labels:
        """Every image's label. `attributes` are those that the user asked for, if any."""
        return Labels()


def spread(total: int, count: int) -> list[int]:
    """Up to `count` positions from all over a sorted source, the same ones every time."""
    return sorted(random.Random(0).sample(range(total), min(total, count)))


def stamp(path: Path) -> str:
    """Changes when the file does, even if a copy kept its size and date."""
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def refuse_split(title: str, split: str | None) -> None:
    """For a source that has no splits."""
    if split and split.lower() not in ("train", "all", EVERY_FILE):
        raise UserError(f"{title} has no split {split!r}: it is one set of images. Leave out `split`.")
