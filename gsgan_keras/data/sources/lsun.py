"""LSUN as it is distributed: `CATEGORY_SPLIT_lmdb/data.mdb`, whose values are image files."""

import functools
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gsgan_keras.data.sources import layout
from gsgan_keras.data.sources.base import Opener, Source, refuse_split, stamp
from gsgan_keras.errors import UserError
from gsgan_keras.labels import Labels
from gsgan_keras.names import normalize, numbered

_DATA_FILE = "data.mdb"
_FOLDER_NAME = re.compile(r"(?:(.+)_)?(train|val|test)_lmdb")


def databases(path: Path) -> list[Path]:
    if path.name == _DATA_FILE and path.is_file():
        return [path.parent]
    if (path / _DATA_FILE).is_file():
        return [path]
    return sorted(file.parent for file in path.glob(f"*_lmdb/{_DATA_FILE}"))


class LsunSource(Source):
    """One database, or a folder of them, whose categories are then the classes."""

    def __init__(self, path: Path, split: str | None) -> None:
        super().__init__(str(path))
        try:
            import lmdb
        except ImportError:
            raise UserError(f"{path} is an LMDB. To read it: pip install 'gsgan-keras[lsun]'") from None
        self._error = lmdb.Error
        parsed = {folder: _FOLDER_NAME.fullmatch(folder.resolve().name) for folder in databases(path)}
        if all(parsed.values()):
            splits = {folder: name[2] for folder, name in parsed.items() if name}
            chosen = layout.pick_split(self.title, set(splits.values()), split, self.notes)
            parsed = {folder: name for folder, name in parsed.items() if splits[folder] in chosen}
        else:
            refuse_split(self.title, split)
        self._categories = [normalize((name and name[1]) or folder.name) for folder, name in parsed.items()]
        self._environments: list[Any] = []
        for folder in parsed:
            try:
                # Without a lock file, so that a read-only copy opens.
                environment = self.enter_context(lmdb.open(str(folder), readonly=True, lock=False))
                pages = environment.info()["last_pgno"] + 1
                # LMDB maps the file, so reading past the end of a cut one would kill the process.
                if (folder / _DATA_FILE).stat().st_size < pages * environment.stat()["psize"]:
                    raise lmdb.Error("it is cut short")
            except lmdb.Error as error:
                self.close()
                raise UserError(f"{folder} is not a whole LMDB ({error}). Download it again.") from None
            self._environments.append(environment)
        self._counts = [environment.stat()["entries"] for environment in self._environments]
        if not sum(self._counts):
            self.close()
            raise UserError(f"Found no images in {path}: the database is empty.")
        self.names = numbered(sum(self._counts))
        self.identity = tuple(str(folder.resolve()) for folder in parsed)
        self.version = " ".join(stamp(folder / _DATA_FILE) for folder in parsed)

    def sample(self, count: int) -> Iterator[Opener]:
        return itertools.islice(self.items(), count)

    def items(self) -> Iterator[Opener]:
        try:
            for environment in self._environments:
                with environment.begin() as transaction:
                    for value in transaction.cursor().iternext(keys=False):
                        yield functools.partial(io.BytesIO, value)
        except self._error as error:
            raise UserError(f"{self.title} is damaged ({error}). Download it again.") from None

    def labels(self, attributes: Sequence[str]) -> Labels:
        names = sorted(set(self._categories))
        if len(names) == 1:
            return Labels()
        numbers = np.array([names.index(category) for category in self._categories], np.int32)
        return Labels.of("classes", names, numbers.repeat(self._counts))
