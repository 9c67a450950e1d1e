"""What every kind of source provides."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import IO, NamedTuple

import numpy as np

from gsgan_keras.labels import Labels

EVERY_FILE = "*"  # As a split: all of them, and the images outside them too.
Opener = Callable[[], IO[bytes] | np.ndarray]  # Gives an image's file or its pixels, on any thread.


class Table(NamedTuple):
    title: str
    contents: bytes
    folder: str = ""  # Of the source, from which its rows' paths start.


@dataclass
class Request:
    title: str  # The source, as the user named it.
    split: str | None
    stack: ExitStack  # Closes what the source opens.
    notes: list[str] = field(default_factory=list)  # What was chosen or left out, a sentence each.


class Source(NamedTuple):
    """Images in a fixed order. Opening a source lists them and decodes none."""

    request: Request
    identity: tuple[str | None, ...]  # Which data this is. The cache keeps one version for each identity.
    version: str  # Changes whenever the images may have.
    names: Sequence[str]
    items: Callable[
        [Sequence[int]], Iterable[Opener]
    ]  # At these positions, or as many from a stream's start.
    labels: Callable[[Sequence[str]], Labels]  # Given any attributes that the user asked for.
    tables: Callable[[bool], list[Table]] = lambda asked: []  # If columns are `asked` for, any table will do.
    labels_are_slow: bool = False  # Whether to cache them. `version` must then cover them too.
