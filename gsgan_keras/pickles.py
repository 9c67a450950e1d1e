"""Reading a pickle's data without running its code."""

import collections
import functools
import pickle
from typing import IO, Any


class Inert:
    """Stands in for what a pickle would have built. It only keeps its maker's name and what that was given."""

    def __init__(self, name: str, *state: Any) -> None:
        self.name, self.state = name, state

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return collections.OrderedDict
        if (module, name) == ("_codecs", "encode"):  # How Python 3 writes bytes for Python 2.
            return lambda text, _: text.encode("latin-1")
        if module.partition(".")[0] not in ("numpy", "torch"):
            raise ValueError(f"it would run {module}.{name}")
        return functools.partial(Inert, name)

    def persistent_load(self, identity: Any) -> Any:
        return identity


def load(file: IO[bytes], encoding: str = "bytes") -> Any:
    """The next pickle in `file`, with an `Inert` for each of NumPy's or PyTorch's objects. Others are refused."""
    return _Unpickler(file, encoding=encoding).load()
