"""An `.npz` of `images`, and optionally `labels` and `class_names`."""

import contextlib
import functools
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from gsgan_keras import files
from gsgan_keras.data.decoding import MAX_PIXELS, flatten
from gsgan_keras.data.sources.base import Item, Source, refuse_split, spread, stamp
from gsgan_keras.errors import UserError, look_up
from gsgan_keras.images import Span, as_uint8, picture, span_of
from gsgan_keras.labels import Labels, texts
from gsgan_keras.names import abridge, numbered

BUILTIN = {"fashion": Path(__file__).parents[1] / "builtin" / "fashion.npz"}
_CHANNELS = (1, 3, 4)


def recognizes(path: Path) -> bool:
    return path.suffix.lower() == ".npz" and path.is_file()


def open_builtin(name: str, split: str | None) -> Source:
    return ArraySource(look_up("built-in dataset", name, BUILTIN), split, title=f"builtin:{name}")


class ArraySource(Source):
    """Reads the images through a mapped copy, so that they need not fit in memory."""

    def __init__(self, path: Path, split: str | None, title: str | None = None) -> None:
        super().__init__(title or str(path))
        refuse_split(self.title, split)
        self.identity, self.version = (str(path.resolve()),), stamp(path)
        self._path = path
        with self._archive() as archive:
            self._keys = [name.removesuffix(".npy") for name in archive.namelist()]
            if "images" not in self._keys:
                raise UserError(
                    f"{self.title} has no array named 'images' (it has: {abridge(self._keys)}). "
                    "Save it with np.savez(path, images=..., labels=...)."
                )
            with archive.open("images.npy") as file:
                old = np.lib.format.read_magic(file) == (1, 0)
                read = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
                self._shape, self._fortran_order, self._dtype = read(file)
        self._axes = self._check_images()
        self.names = numbered(self._shape[0])

    @contextlib.contextmanager
    def _archive(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self._path) as archive:
                yield archive
        except UserError:
            raise
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError) as error:
            raise UserError(f"{self.title} is not a whole .npz ({error}). Save or copy it again.") from None

    def _check_images(self) -> tuple[int, ...]:
        """The order of axes that puts the channels last."""
        shape = self._shape
        if self._dtype.kind not in "buif":
            raise UserError(
                f"'images' in {self.title} holds {self._dtype}, not numbers. Save one uint8 array; "
                "images of mixed sizes belong in a folder."
            )
        if len(shape) == 3 and shape[2] not in _CHANNELS:
            axes: tuple[int, ...] = (0, 1, 2)
        elif len(shape) == 4 and (shape[3] in _CHANNELS or shape[1] in _CHANNELS):
            axes = (0, 1, 2, 3) if shape[3] in _CHANNELS else (0, 2, 3, 1)
        else:
            axes = ()
        if not axes or 0 in shape:
            raise UserError(
                f"'images' in {self.title} has the shape {shape}. It must be (count, height, width) or "
                "(count, height, width, channels), with at least one image and 1, 3 or 4 channels."
            )
        if shape[axes[1]] * shape[axes[2]] > MAX_PIXELS:
            raise UserError(f"The images in {self.title} are over the limit of {MAX_PIXELS:,} pixels each.")
        return axes

    @functools.cached_property
    def _images(self) -> np.ndarray:
        # /tmp may be in memory, so a large copy goes where the cache is.
        folder = files.cache_dir("images") if np.prod(self._shape, dtype=float) > 2**24 else None
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
        with self._archive() as archive, tempfile.TemporaryFile(dir=folder) as copy:
            with archive.open("images.npy") as file:
                shutil.copyfileobj(file, copy)
            copy.flush()
            header = copy.tell() - int(np.prod(self._shape)) * self._dtype.itemsize
            if header <= 0:
                raise EOFError("'images' is cut short")
            order = "F" if self._fortran_order else "C"
            images = np.memmap(copy, self._dtype, "r", header, self._shape, order)  # type: ignore[call-overload]
        return np.asarray(images).transpose(self._axes)

    @functools.cached_property
    def _range(self) -> Span:
        return span_of(self._images, f"The 'images' in {self.title}", darkest=1)

    def _item(self, position: int) -> Item:
        pixels, span = self._images[position], self._range
        return Item(self.names[position], lambda: flatten(picture(as_uint8(pixels, span))))

    def items(self) -> Iterator[Item]:
        return map(self._item, range(len(self.names)))

    def sample(self, count: int) -> Iterator[Item]:
        return map(self._item, spread(len(self.names), count))

    def _read(self, key: str) -> np.ndarray:
        with self._archive() as archive, archive.open(f"{key}.npy") as file:
            try:
                return np.lib.format.read_array(file, allow_pickle=False)
            except ValueError as error:
                raise UserError(
                    f"Can't read {key!r} in {self.title} ({error}). Save an array of numbers or strings."
                ) from None

    def labels(self, attributes: Sequence[str]) -> Labels:
        if "labels" not in self._keys:
            return Labels()
        values = self._read("labels")
        names = texts(self._read("class_names").flat) if "class_names" in self._keys else ()
        try:
            return Labels.read(values, len(self.names), names, attributes=bool(attributes))
        except UserError as error:
            raise UserError(f"Can't use the 'labels' in {self.title}. {error}") from None
