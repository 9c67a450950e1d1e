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
from gsgan_keras.data.sources.base import Opener, Source, refuse_split, stamp
from gsgan_keras.errors import UserError, look_up
from gsgan_keras.labels import Labels, texts
from gsgan_keras.names import abridge, numbered

BUILTIN = {"fashion": Path(__file__).parents[1] / "builtin" / "fashion.npz"}
_CHANNELS = (1, 3, 4)


def recognizes(path: Path) -> bool:
    return path.suffix.lower() in (".npz", ".npy") and path.is_file()


def open_builtin(name: str, split: str | None) -> Source:
    return ArraySource(look_up("built-in dataset", name, BUILTIN), split, title=f"builtin:{name}")


class ArraySource(Source):
    """Reads the images through a map of the file, or of a copy, so that they need not fit in memory."""

    def __init__(self, path: Path, split: str | None, title: str | None = None) -> None:
        super().__init__(title or str(path))
        self._path, self._keys = path, list[str]()
        if path.suffix.lower() == ".npz":
            with self._opened(None) as file:
                self._keys = [name.removesuffix(".npy") for name in zipfile.ZipFile(file).namelist()]
        splits = {
            key[2:]: key for key in self._keys if key[:2].lower() == "x_" and "images" not in self._keys
        }
        if splits:  # Keras's x_train and y_train.
            self._chosen = [
                splits[each] for each in sorted(layout.pick_split(self.title, splits, split, self.notes))
            ]
        elif len(self._keys) > 1 and "images" not in self._keys:
            raise UserError(
                f"{self.title} has no array named 'images' (it has: {abridge(self._keys)}). "
                "Save it with np.savez(path, images=..., labels=...)."
            )
        else:
            refuse_split(self.title, split)
            self._chosen = ["images"] if "images" in self._keys else self._keys or [""]
        self.identity, self.version = (str(path.resolve()), *self._chosen), stamp(path)
        self._ends = np.cumsum([self._header(key)[0][0] for key in self._chosen])
        self.names = numbered(self._ends[-1])

    @contextlib.contextmanager
    def _opened(self, key: str | None) -> Iterator[IO[bytes]]:
        try:
            with self._path.open("rb") as file:
                yield zipfile.ZipFile(file).open(f"{key}.npy") if key else file  # noqa: SIM115
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError) as error:
            raise UserError(
                f"{self.title} is not a whole {self._path.suffix} of numbers or strings ({error}). Save it again."
            ) from None

    def _header(self, key: str) -> tuple[tuple[int, ...], bool, np.dtype, int]:
        with self._opened(key) as file:
            old = np.lib.format.read_magic(file) == (1, 0)
            read = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
            (shape, fortran_order, dtype), start = read(file), file.tell()
        fits = (
            shape[2] not in _CHANNELS
            if len(shape) == 3
            else len(shape) == 4 and {*shape[1::2]} & {*_CHANNELS}
        )
        if dtype.kind not in "buif" or not fits or not 0 < math.prod(shape) <= shape[0] * 4 * MAX_PIXELS:
            raise UserError(
                f"The images in {self.title} are {dtype} of shape {shape}. Save numbers as (count, height, width) "
                "or (count, height, width, channels), with at least one image and 1, 3 or 4 channels."
            )
        return shape, fortran_order, dtype, start

    @functools.cached_property
    def _arrays(self) -> list[np.ndarray]:
        arrays = []
        for key in self._chosen:
            shape, fortran_order, dtype, start = self._header(key)
            # /tmp may be in memory, so a large copy goes where the cache is.
            if folder := files.cache_dir("images") if math.prod(shape) > 2**24 else None:
                folder.mkdir(parents=True, exist_ok=True)
            with self._opened(key) as file, tempfile.TemporaryFile(dir=folder) as copy:
                if key:
                    shutil.copyfileobj(file, copy)
                    copy.flush()
                order = "F" if fortran_order else "C"
                images = np.asarray(np.memmap(copy if key else file, dtype, "r", start, shape, order))  # type: ignore[call-overload]
            arrays.append(images if len(shape) == 3 or shape[3] in _CHANNELS else np.moveaxis(images, 1, 3))
        return arrays

    def item(self, position: int) -> Opener:
        part = int(self._ends.searchsorted(position, "right"))
        return functools.partial(self._arrays[part].__getitem__, position - self._ends[part])

    def _read(self, key: str) -> np.ndarray:
        with self._opened(key) as file:
            return np.lib.format.read_array(file, allow_pickle=False)

    def labels(self, attributes: Sequence[str]) -> Labels:
        by_lower = {key.lower(): key for key in self._keys}
        keys = [by_lower.get("labels" if key == "images" else f"y{key[1:].lower()}") for key in self._chosen]
        if not all(keys):
            return Labels()
        values = np.concatenate([np.atleast_1d(self._read(key)) for key in keys if key])
        names = texts(self._read("class_names").flat) if "class_names" in self._keys else ()
        try:
            return Labels.read(values, len(self.names), names, attributes=bool(attributes))
        except UserError as error:
            raise UserError(f"Can't use the {keys[0]!r} in {self.title}. {error}") from None
