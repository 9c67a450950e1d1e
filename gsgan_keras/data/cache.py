"""Decode once: `images/SOURCE/ENTRY/` in the cache folder holds `pixels.u8` and `manifest.json`.

An entry serves every request that resolves to the same pixels, with labels or without. Labels that
are slow to read are kept beside the entries, in `labels.npz`.
"""

import contextlib
import dataclasses
import json
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from gsgan_keras import files
from gsgan_keras.data import pixels
from gsgan_keras.data.decoding import READS_HEIC, Look
from gsgan_keras.data.pixels import Decoded
from gsgan_keras.data.preprocessing import Preprocessing
from gsgan_keras.data.sources.base import Source, short_hash
from gsgan_keras.errors import UserError
from gsgan_keras.labels import Labels, LabelSet

FORMAT = 2 + READS_HEIC / 2  # Raise it when the same file would decode to other pixels.
UNCACHED_IMAGES = 16  # So few are decoded at once, and would only litter the cache.
_PIXELS, _MANIFEST = "pixels.u8", "manifest.json"


def fetch(source: Source, wanted: Preprocessing, sizes: Sequence[int]) -> tuple[np.ndarray, Decoded]:
    """The source's pixels, from the cache if they are there and up to date."""
    if len(source.names) <= UNCACHED_IMAGES:
        with tempfile.TemporaryDirectory() as scratch:
            decoded = pixels.write(source, wanted, sizes, Path(scratch, _PIXELS))
            images = np.frombuffer(Path(scratch, _PIXELS).read_bytes(), np.uint8)
            return images.reshape(_shape(source, decoded)), decoded
    folder = _folder(source)
    try:
        return _find(folder, source, wanted, sizes) or _build(folder, source, wanted, sizes)
    except OSError as error:
        raise UserError(
            f"Can't cache {source.title} in {folder.parent}: {error.strerror or error}. "
            "Set GSGAN_CACHE to a writable folder with enough room."
        ) from error


def fetch_labels(source: Source, request: object, read: Callable[[], Labels]) -> Labels:
    """`read()`, or what it gave, and added to the source's notes, for the same images and `request`."""
    if len(source.names) <= UNCACHED_IMAGES:
        return read()
    path, key = _folder(source) / "labels.npz", short_hash((FORMAT, source.version, request))
    with (
        contextlib.suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile),
        np.load(path) as saved,
    ):
        if (about := json.loads(saved["about"].item()))["key"] == key:
            labels = Labels(LabelSet(**about["space"]), saved["values"])
            source.notes.extend(about["notes"])
            return labels
    earlier_notes = len(source.notes)
    labels = read()
    if labels.values is not None:
        about = {"key": key, "space": labels.space.to_json(), "notes": source.notes[earlier_notes:]}
        with contextlib.suppress(OSError), files.atomic(path) as scratch:
            np.savez(scratch, about=json.dumps(about), values=labels.values)
    return labels


def _folder(source: Source) -> Path:
    return files.cache_dir("images") / short_hash(source.identity)


def _shape(source: Source, decoded: Decoded) -> tuple[int, ...]:
    size, channels = decoded.preprocessing.image_size, decoded.preprocessing.channels
    assert size and channels
    return (len(source.names) - len(decoded.bad), size, size, channels)


def _open(entry: Path, source: Source) -> tuple[np.ndarray, Decoded] | None:
    """`None` for an entry that is stale, damaged or unfinished."""
    try:
        saved = json.loads((entry / _MANIFEST).read_bytes())
        if saved.pop("version") != [FORMAT, source.version]:
            return None
        saved |= {"preprocessing": Preprocessing(**saved["preprocessing"]), "look": Look(*saved["look"])}
        decoded = Decoded(**saved)
        return np.memmap(entry / _PIXELS, np.uint8, "r", shape=_shape(source, decoded)), decoded
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _find(
    folder: Path, source: Source, wanted: Preprocessing, sizes: Sequence[int]
) -> tuple[np.ndarray, Decoded] | None:
    for entry in folder.glob("*/"):
        if opened := _open(entry, source):
            images, decoded = opened
            resolved = wanted.resolve(decoded.typical_side, decoded.grey, sizes)
            if resolved == dataclasses.replace(decoded.preprocessing, crop_size=resolved.crop_size):
                return images, dataclasses.replace(decoded, preprocessing=resolved)
    return None


def _build(
    folder: Path, source: Source, wanted: Preprocessing, sizes: Sequence[int]
) -> tuple[np.ndarray, Decoded]:
    from filelock import FileLock

    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if found := _find(folder, source, wanted, sizes):  # Another worker built it while this one waited.
            return found
        for entry in folder.glob("*/"):
            if not _open(entry, source):
                shutil.rmtree(entry, ignore_errors=True)
        entry = folder / short_hash((FORMAT, source.version, wanted, tuple(sizes)))
        with files.atomic(entry) as scratch:
            scratch.mkdir()
            decoded = pixels.write(source, wanted, sizes, scratch / _PIXELS)
            manifest = {"version": [FORMAT, source.version], **dataclasses.asdict(decoded)}
            (scratch / _MANIFEST).write_text(json.dumps(manifest))
        return np.memmap(entry / _PIXELS, np.uint8, "r", shape=_shape(source, decoded)), decoded
