"""NumPy's files: an `.npy` of images, or an `.npz` of images with their labels."""

import contextlib
import functools
import math
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np

from gsgan_keras import files
from gsgan_keras.data.decoding import MAX_PIXELS
from gsgan_keras.data.sources import layout
from gsgan_keras.data.sources.base import Opener, Request, Source
from gsgan_keras.errors import UserError, look_up
from gsgan_keras.labels import Labels, texts
from gsgan_keras.names import abridge, numbered

BUILTIN = {"fashion": Path(__file__).parents[1] / "builtin" / "fashion.npz"}
_CHANNELS = {1, 3, 4}


@contextlib.contextmanager
def _opened(path: Path, key: str = "") -> Iterator[IO[bytes]]:
    try:
        with path.open("rb") as file:
            yield zipfile.ZipFile(file).open(f"{key}.npy") if key else file  # noqa: SIM115
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError) as error:
        raise UserError(f"{path} is not a whole {path.suffix} of numbers or strings ({error}).") from None


def _header(path: Path, key: str) -> tuple[np.dtype, int, tuple[int, ...], str]:
    with _opened(path, key) as file:
        version = np.lib.format.read_magic(file)[0]
        shape, by_columns, dtype = getattr(np.lib.format, f"read_array_header_{min(version, 2)}_0")(file)
        start = file.tell()
    fits = shape[2] not in _CHANNELS if len(shape) == 3 else len(shape) == 4 and {*shape[1::2]} & _CHANNELS
    if dtype.kind not in "buif" or not fits or not 0 < math.prod(shape) <= shape[0] * 4 * MAX_PIXELS:
        raise UserError(
            f"The images in {path} are {dtype} of shape {shape}. Save numbers as (count, height, width) or "
            "(count, height, width, channels), with at least one image and 1, 3 or 4 channels."
        )
    return dtype, start, shape, "F" if by_columns else "C"


def _mapped(path: Path, key: str) -> np.ndarray:
    """The images, through a map of the file or of a copy, so that they need not fit in memory."""
    dtype, start, shape, order = _header(path, key)
    if folder := files.cache_dir("images") if math.prod(shape) > 2**24 else None:  # /tmp may be in memory.
        folder.mkdir(parents=True, exist_ok=True)
    with _opened(path, key) as file, tempfile.TemporaryFile(dir=folder, buffering=0) as copy:
        if key:
            shutil.copyfileobj(file, copy)
        images = np.asarray(np.memmap(copy if key else file, dtype, "r", start, shape, order))  # type: ignore[call-overload]
    return images if len(shape) == 3 or shape[3] in _CHANNELS else np.moveaxis(images, 1, 3)


def builtin(name: str, request: Request) -> Source | None:
    return source(look_up("built-in dataset", name, BUILTIN), request)


def source(path: Path, request: Request) -> Source | None:
    if path.suffix.lower() not in (".npz", ".npy") or not path.is_file():
        return None
    with _opened(path) as file:
        keys = [each[:-4] for each in zipfile.ZipFile(file).namelist()] if path.suffix[-1] in "zZ" else [""]
    splits = {key[2:]: key for key in keys if key[:2].lower() == "x_"}  # Keras's x_train and y_train.
    if "images" in keys or (len(keys) == 1 and not splits):
        splits = {"train": "images" if "images" in keys else keys[0]}
    if not splits:
        raise UserError(f"{path} has no array named 'images' (it has: {abridge(keys)}). Give them that name.")
    chosen = [splits[each] for each in sorted(layout.pick_split(request, splits))]
    ends, mapped = np.cumsum([_header(path, key)[2][0] for key in chosen]), functools.cache(_mapped)

    def items(positions: Sequence[int]) -> Iterator[Opener]:
        for position, part in zip(positions, ends.searchsorted(positions, "right"), strict=True):
            yield functools.partial(mapped(path, chosen[part]).__getitem__, position - ends[part])

    def read(key: str) -> np.ndarray:
        with _opened(path, key) as file:
            return np.atleast_1d(np.lib.format.read_array(file, allow_pickle=False))

    def labels(attributes: Sequence[str]) -> Labels:
        wanted = ["labels" if key == "images" else f"y{key[1:].lower()}" for key in chosen]
        if not (found := [read(key) for name in wanted for key in keys if key.lower() == name]):
            return Labels()
        names = texts(read("class_names").flat) if "class_names" in keys else ()
        try:
            return Labels.read(np.concatenate(found), ends[-1], names, attributes=bool(attributes))
        except UserError as error:
            raise UserError(f"Can't use the {wanted[0]!r} in {path}. {error}") from None

    return Source(
        request, (str(path.resolve()), *chosen), files.stamp(path), numbered(ends[-1]), items, labels
    )
