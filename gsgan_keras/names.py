"""Names of files and classes: comparing them and listing them."""

import unicodedata
from collections.abc import Sequence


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


def numbered(count: int) -> list[str]:
    """Names for images that have none. They sort in the order of their numbers."""
    digits = max(6, len(str(count)))
    return [f"{index:0{digits}}" for index in range(count)]
