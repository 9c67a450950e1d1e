"""Names of files and classes: comparing them, listing them, and keeping millions of them."""

import mmap
import sys
import tempfile
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, Any


def normalize(name: str) -> str:
    """One spelling for names that look the same. macOS stores "é" as two code points."""
    if name.isascii():
        return name
    # Bytes that are not UTF-8 become visible escapes, so the name can be printed and saved.
    text = name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return unicodedata.normalize("NFC", text)


def abridge(items: Sequence[str], total: int | None = None, limit: int = 5) -> str:
    """The first few of `items` on one line, and how many more of `total` there are."""
    shown = [item if item.isprintable() else repr(item) for item in items[:limit]]
    more = (len(items) if total is None else total) - len(shown)
    return ", ".join(shown) + (f" and {more:,} more" if more else "")


def counted(count: int, noun: str) -> str:
    """For example "1 image" or "2,000 classes"."""
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


class Tally:
    """Counts names and remembers only the first few."""

    def __init__(self) -> None:
        self.count = 0
        self._first: list[str] = []

    def add(self, name: str) -> None:
        self.count += 1
        if len(self._first) < 5:
            self._first.append(name)

    def __str__(self) -> str:
        return abridge(self._first, self.count)


class LazyNames(Sequence[str]):
    """`count` names, each made by `name_of` when it is asked for."""

    def __init__(self, count: int, name_of: Callable[[int], str]) -> None:
        self._positions = range(count)
        self._name_of = name_of

    def __len__(self) -> int:
        return len(self._positions)

    def __iter__(self) -> Iterator[str]:
        return map(self._name_of, self._positions)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self._name_of(position) for position in self._positions[index]]
        return self._name_of(self._positions[index])


def numbered(count: int) -> LazyNames:
    """Names for images that have none. They sort in the order of their numbers."""
    digits = max(6, len(str(count)))
    return LazyNames(count, lambda index: f"{index:0{digits}}")


def _map(file: IO[bytes]) -> mmap.mmap:
    file.flush()
    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def mapped(names: Iterable[str]) -> LazyNames:
    """`names`, kept in temporary mapped files."""
    with tempfile.TemporaryFile() as text_file, tempfile.TemporaryFile() as offsets_file:
        end = text_file.write(b"\0")  # An empty file can't be mapped.
        offsets_file.write(end.to_bytes(8, sys.byteorder))
        for name in names:
            end += text_file.write(name.encode())
            offsets_file.write(end.to_bytes(8, sys.byteorder))
        text, offsets = _map(text_file), memoryview(_map(offsets_file)).cast("q")
    return LazyNames(len(offsets) - 1, lambda index: text[offsets[index] : offsets[index + 1]].decode())
