"""The one exception for mistakes that the user can mend."""

import difflib
from collections.abc import Iterable, Mapping
from typing import TypeVar

from gsgan_keras.names import abridge

T = TypeVar("T")


class UserError(ValueError):
    """Bad input. The message is one line that names the file or flag, and the remedy."""


def unknown_name(what: str, name: str, known: Iterable[str]) -> UserError:
    """The error for a name that is not among `known`, of which it lists the first few dozen."""
    names = list(known)
    close = difflib.get_close_matches(name, names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return UserError(f"Unknown {what} {name!r}.{hint} Choose from: {abridge(names, limit=40)}.")


def look_up(what: str, name: str, table: Mapping[str, T]) -> T:
    """`table[name]`, or an error that lists the table's names."""
    if name not in table:
        raise unknown_name(what, name, table)
    return table[name]
