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
from PIL import Image

from gsgan_keras import files
from gsgan_keras.data.decoding import MAX_PIXELS, flatten
from gsgan_keras.data.labels import Labels
from gsgan_keras.data.names import abridge, normalize, numbered
from gsgan_keras.data.sources.base import Item, Source, refuse_split, spread, stamp
from gsgan_keras.errors import UserError, look_up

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
                self._shape, fortran_order, self._dtype = read(file)
        self._fortran_order = fortran_order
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
        with self._archive() as archive, tempfile.TemporaryFile(dir=_made(folder)) as copy:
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
    def _range(self) -> tuple[float, float]:
        """The values of black and white, judged on the whole array."""
        kind = self._dtype.kind
        if self._dtype == np.uint8:
            return 0, 255
        low, high = float(self._images.min()), float(self._images.max())
        usual = {"f": [(0, 1), (-1, 1), (0, 255)], "b": [(0, 1)]}.get(kind, [(0, 255)])
        for black, white in [*usual, (0, 65535)] if self._dtype == np.uint16 else usual:
            slack = (white - black) / 100 if kind == "f" else 0  # Rounding and resampling overshoot.
            if black - slack <= low and high <= white + slack and (white != 255 or kind != "f" or high > 16):
                return black, white
        raise UserError(
            f"'images' in {self.title} holds {self._dtype} from {low:g} to {high:g}. Save uint8, or floats "
            "that span [0, 1], [-1, 1] or [0, 255]."
        )

    def _item(self, position: int) -> Item:
        pixels, (black, white) = self._images[position], self._range
        return Item(self.names[position], functools.partial(_picture, pixels, black, white))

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
        values, where = self._read("labels"), f"'labels' in {self.title}"
        if values.ndim not in (1, 2) or len(values) != len(self.names) or not values.size:
            raise UserError(f"{where} has the shape {values.shape}, for {len(self.names):,} images.")
        names = _texts(self._read("class_names")) if "class_names" in self._keys else None
        if names and len(set(names)) < len(names):
            raise UserError(f"'class_names' in {self.title} has a name twice. Give each class its own.")
        if values.ndim == 2 and values.shape[1] > 1:
            return _from_matrix(values, names, where, as_attributes=bool(attributes))
        return _from_column(values.reshape(-1), names, where)


def _made(folder: Path | None) -> Path | None:
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def _picture(pixels: np.ndarray, black: float, white: float) -> Image.Image:
    if pixels.dtype != np.uint8:
        scaled = (pixels.astype(np.float32) - black) * (255 / (white - black))
        pixels = np.rint(scaled.clip(0, 255)).astype(np.uint8)
    return flatten(Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels))


def _texts(values: np.ndarray) -> list[str]:
    texts = (one.decode(errors="replace") if isinstance(one, bytes) else str(one) for one in values.flat)
    return [normalize(text) for text in texts]


def _from_matrix(values: np.ndarray, names: list[str] | None, where: str, as_attributes: bool) -> Labels:
    """One-hot rows are classes; other rows of yes and no are attributes."""
    if values.dtype.kind not in "buif" or not any(np.isin(values, (no, 1)).all() for no in (0, -1)):
        raise UserError(f"{where} has several columns, so it may hold only 0 and 1, or -1 and 1.")
    names = names or [str(column) for column in range(values.shape[1])]
    if len(names) != values.shape[1]:
        raise UserError(f"{where} has {values.shape[1]} columns, but 'class_names' has {len(names)} names.")
    present = values > 0
    if not as_attributes and (present.sum(axis=1) == 1).all():
        return Labels.of_classes(names, present.argmax(axis=1))
    return Labels.of_attributes(names, present)


def _from_column(values: np.ndarray, names: list[str] | None, where: str) -> Labels:
    distinct, positions = np.unique(values, return_inverse=True)
    if values.dtype.kind in "SU":
        texts = _texts(distinct)
        numbers = {name: number for number, name in enumerate(names or sorted(set(texts)))}
        if unknown := [text for text in texts if text not in numbers]:
            raise UserError(f"{where} has {abridge(unknown)}, which 'class_names' lacks.")
        return Labels.of_classes(list(numbers), np.array([numbers[text] for text in texts])[positions])
    for value in distinct.tolist():
        if values.dtype.kind not in "buif" or not (value >= 0 and float(value).is_integer()):
            raise UserError(
                f"{where} has the value {value}. Class numbers are whole and start at 0: renumber them, "
                "and remove images that have no class."
            )
    if not names:  # Each class is named by its number, so gaps in the numbers do no harm.
        return Labels.of_classes([str(int(value)) for value in distinct], positions)
    if distinct[-1] >= len(names):
        raise UserError(
            f"{where} has the value {int(distinct[-1])}, but 'class_names' has {len(names)} names. "
            f"Number the classes from 0 to {len(names) - 1}."
        )
    return Labels.of_classes(names, values)
