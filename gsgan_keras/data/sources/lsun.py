"""LSUN as it is distributed: `CATEGORY_SPLIT_lmdb/data.mdb`, whose values are image files."""

import functools
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from gsgan_keras.data.sources import layout
from gsgan_keras.data.sources.base import Opener, Request, Source
from gsgan_keras.errors import UserError
from gsgan_keras.files import stamp
from gsgan_keras.labels import Labels
from gsgan_keras.names import numbered

_ENDING = re.compile(r"_?(train|val|test)_lmdb$|$")


def source(path: Path, request: Request) -> Source | None:
    """One database, or a folder of them, whose categories are then the classes."""
    own = path if path.name == "data.mdb" else path / "data.mdb"
    if not (found := [own.resolve()] if own.is_file() else sorted(path.resolve().glob("*_lmdb/data.mdb"))):
        return None
    try:
        import lmdb
    except ImportError:
        raise UserError(f"{path} is an LMDB. To read it: pip install 'gsgan-keras[lsun]'") from None
    splits = {file: _ENDING.findall(file.parent.name)[0] or "train" for file in found}
    chosen = layout.pick_split(request, set(splits.values()))
    found, databases = [file for file in found if splits[file] in chosen], []
    try:
        for file in found:  # Without a lock file, so that a read-only copy opens.
            databases.append(
                request.stack.enter_context(lmdb.open(str(file.parent), readonly=True, lock=False))
            )
            # LMDB maps the file, so reading past the end of a cut one would kill the process.
            if file.stat().st_size < (databases[-1].info()["last_pgno"] + 1) * databases[-1].stat()["psize"]:
                raise lmdb.Error("it is cut short")
    except lmdb.Error as error:
        raise UserError(f"{file} is not a whole LMDB ({error}). Download it again.") from None
    counts = [each.stat()["entries"] for each in databases]
    categories = [_ENDING.sub("", file.parent.name) for file in found]

    def items(positions: Sequence[int]) -> Iterator[Opener]:
        values = (value for each in databases for value in each.begin().cursor().iternext(keys=False))
        try:
            yield from (
                functools.partial(io.BytesIO, each) for each in itertools.islice(values, len(positions))
            )
        except lmdb.Error as error:
            raise UserError(f"{path} is damaged ({error}). Download it again.") from None

    def labels(attributes: Sequence[str]) -> Labels:
        names, numbers = np.unique(categories, return_inverse=True)
        return Labels.of("classes", names.tolist(), numbers.repeat(counts)) if len(names) > 1 else Labels()

    return Source(
        request, tuple(map(str, found)), " ".join(map(stamp, found)), numbered(sum(counts)), items, labels
    )
