"""Writing files so that a crash or a full disk never leaves half of one."""

import contextlib
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from gsgan_keras.errors import UserError

PARTIAL_PREFIX = ".partial-"


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a scratch path to write a file or folder to, then moves it to `path` in one step.

    The scratch path has the same name as `path`, inside a hidden sibling folder. If the block
    raises, `path` is untouched. An existing file is replaced; an existing folder must be empty.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=PARTIAL_PREFIX, dir=path.parent))
    try:
        yield scratch / path.name
        for written in scratch.rglob("*"):
            _flush(written)
        (scratch / path.name).replace(path)
        _flush(path.parent)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _flush(path: Path) -> None:
    if os.name == "nt" and path.is_dir():  # Windows can't open a folder.
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def refuse_existing(path: Path, overwrite: bool) -> None:
    """Refuses an output path that already holds something, unless `overwrite`."""
    occupied = any(path.iterdir()) if path.is_dir() else path.exists()
    if occupied and not overwrite:
        raise UserError(f"{path} already exists. Choose another path, or pass `overwrite=True`.")


def locked(folder: Path) -> contextlib.AbstractContextManager[object]:
    """Makes a folder, and holds it while other processes that ask for it wait."""
    from filelock import FileLock

    folder.mkdir(parents=True, exist_ok=True)
    return FileLock(folder / "lock")


def stamp(file: Path | os.stat_result) -> str:
    """Changes when the file does, even if a copy kept its size and date."""
    status = file.stat() if isinstance(file, Path) else file
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def short_hash(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def cache_dir(kind: str) -> Path:
    """The folder for one kind of data that can be rebuilt, under $GSGAN_CACHE or ~/.cache/gsgan."""
    return Path(os.environ.get("GSGAN_CACHE") or Path.home() / ".cache" / "gsgan") / kind
