"""Decode once: `images/SOURCE/ENTRY/` in the cache folder holds `pixels.u8` and `manifest.json`.

An entry serves every request that resolves to the same pixels. Slow labels are beside them, in `labels.npz`.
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
from gsgan_keras.data.preprocessing import Preprocessing
from gsgan_keras.data.sources.base import Source
from gsgan_keras.errors import UserError
from gsgan_keras.labels import Labels, LabelSet

FORMAT = [2, READS_HEIC]  # Raise it when the same file would decode to other pixels.
UNCACHED_IMAGES = 16  # So few are decoded at once, and would only litter the cache.
Found = tuple[np.ndarray, pixels.Decoded]


def _write(entry: Path, source: Source, wanted: Preprocessing, sizes: Sequence[int]) -> None:
    decoded = dataclasses.asdict(pixels.write(source, wanted, sizes, entry / "pixels.u8"))
    (entry / "manifest.json").write_text(json.dumps({"version": [FORMAT, source.version], **decoded}))


def _open(entry: Path, source: Source) -> Found | None:
    """`None` for an entry that is stale, damaged or unfinished."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        if (saved := json.loads((entry / "manifest.json").read_bytes())).pop("version") == [
            FORMAT,
            source.version,
        ]:
            size, channels = (saved["preprocessing"][key] for key in ("image_size", "channels"))
            saved |= {"preprocessing": Preprocessing(**saved["preprocessing"]), "look": Look(*saved["look"])}
            shape = (len(source.names) - len(saved["bad"]), size, size, channels)
            return np.memmap(entry / "pixels.u8", np.uint8, "r", shape=shape), pixels.Decoded(**saved)
    return None


def _find(folder: Path, source: Source, wanted: Preprocessing, sizes: Sequence[int]) -> Found | None:
    for images, decoded in filter(None, (_open(entry, source) for entry in folder.glob("*/"))):
        resolved = wanted.resolve(decoded.typical_side, decoded.grey, sizes)
        if resolved == dataclasses.replace(decoded.preprocessing, crop_size=resolved.crop_size):
            return images, dataclasses.replace(decoded, preprocessing=resolved)
    return None


def fetch(source: Source, wanted: Preprocessing, sizes: Sequence[int]) -> Found:
    """The source's pixels, from the cache if they are there and up to date."""
    if len(source.names) <= UNCACHED_IMAGES:
        with tempfile.TemporaryDirectory() as name:
            decoded = pixels.write(source, wanted, sizes, path := Path(name, "pixels.u8"))
            side, channels = decoded.preprocessing.image_size or 0, decoded.preprocessing.channels or 0
            return np.frombuffer(path.read_bytes(), np.uint8).reshape(-1, side, side, channels), decoded
    folder = files.cache_dir("images") / files.short_hash(source.identity)
    try:
        while not (found := _find(folder, source, wanted, sizes)):
            with files.locked(folder):
                if not _find(folder, source, wanted, sizes):  # Or another worker built it meanwhile.
                    for stale in (each for each in folder.glob("*/") if not _open(each, source)):
                        shutil.rmtree(stale, ignore_errors=True)
                    with files.atomic(
                        folder / files.short_hash((FORMAT, source.version, wanted, *sizes))
                    ) as entry:
                        entry.mkdir()
                        _write(entry, source, wanted, sizes)
        return found
    except OSError as error:
        raise UserError(
            f"Can't cache {source.request.title} in {folder.parent}: {error.strerror or error}. "
            "Set GSGAN_CACHE to a writable folder with enough room."
        ) from error


def fetch_labels(source: Source, choices: object, read: Callable[[], Labels]) -> Labels:
    """`read()`, or what it gave, and added to the notes, for the same images and `choices`."""
    path = files.cache_dir("images") / files.short_hash(source.identity) / "labels.npz"
    key, notes = files.short_hash((FORMAT, source.version, choices)), source.request.notes
    with (
        contextlib.suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile),
        np.load(path) as saved,
    ):
        if (about := json.loads(saved["about"].item()))["key"] == key:
            notes += about["notes"]
            return Labels(LabelSet(**about["space"]), saved["values"])
    earlier, labels = len(notes), read()
    if labels.values is not None and len(source.names) > UNCACHED_IMAGES:
        about = {"key": key, "space": labels.space.to_json(), "notes": notes[earlier:]}
        with contextlib.suppress(OSError), files.atomic(path) as scratch:
            np.savez(scratch, about=json.dumps(about), values=labels.values)
    return labels
