"""Writing a stream of images to --out: one picture, an .npz, or a folder of PNGs."""

import contextlib
import hashlib
import io
import itertools
import json
import math
import re
import shutil
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from gsgan_keras import files
from gsgan_keras.errors import UserError
from gsgan_keras.images import picture
from gsgan_keras.reporting import pictures

_LONGEST_SIDES = {".png": 2**31 - 1, ".jpg": 65_500, ".jpeg": 65_500, ".webp": 16_383, ".gif": 65_535}
_WRITTEN = ".gsgan-written.jsonl"  # In a folder of PNGs: the name and hash of each that is ours.


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in _LONGEST_SIDES


def file_stem(text: str) -> str:
    """`text` as part of a file name on any system."""
    return re.sub(r"[^\w.+-]+", "_", text).strip("._-").encode()[:100].decode(errors="ignore") or "_"


def _saving(image: Image.Image) -> dict[str, Any]:
    """A large PNG would take seconds to shrink by a tenth. A JPEG keeps its colours' resolution."""
    return {"compress_level": 1 if image.width * image.height > 10**6 else 6, "quality": 95, "subsampling": 0}


def write_picture(path: Path, image: Image.Image, **options: Any) -> None:
    if max(image.size) > (longest := _LONGEST_SIDES[path.suffix.lower()]):
        raise UserError(
            f"This picture is {image.width:,}x{image.height:,}, and a {path.suffix} file ends at {longest:,} "
            "pixels a side. Make --out a .png."
        )
    with files.atomic(path) as scratch:
        image.save(scratch, **_saving(image) | options)


def check(path: Path, shape: Sequence[int]) -> None:
    """Refuses images that don't fit in one picture, or in an .npz on its disk."""
    if is_picture(path):
        pictures.refuse_huge_grid(shape[0], shape[1:])
    elif path.suffix.lower() == ".npz":
        free = shutil.disk_usage(next(each for each in path.absolute().parents if each.exists())).free
        if math.prod(shape) > free:
            raise UserError(
                f"{path} needs {math.prod(shape) / 1e9:,.1f} GB, and its disk lacks that. Lower --count."
            )


def write_images(
    path: Path,
    batches: Iterable[np.ndarray],
    shape: Sequence[int],
    stems: Iterable[str],
    columns: int | None = None,
    captions: Sequence[str] = (),
    **arrays: np.ndarray | None,
) -> None:
    """Writes `shape[0]` images, holding only a batch at a time unless they make one picture.

    `stems` name the files of a folder, `captions` the images of a grid, and `arrays` go into an .npz beside `images`.
    """
    check(path, shape)
    if is_picture(path):
        images = np.concatenate(list(batches))
        alone = len(images) == 1
        write_picture(
            path,
            pictures.captioned(images, captions, columns)
            if captions and not alone
            else pictures.grid(images, columns),
        )
    elif path.suffix.lower() == ".npz":
        with files.atomic(path) as scratch:
            np.savez(scratch.with_suffix(".npz"), **{name: a for name, a in arrays.items() if a is not None})  # type: ignore[arg-type]
            scratch.with_suffix(".npz").replace(scratch)
            with (
                zipfile.ZipFile(scratch, "a") as archive,
                archive.open("images.npy", "w", force_zip64=True) as member,
            ):
                np.lib.format.write_array_header_1_0(
                    member, {"descr": "|u1", "fortran_order": False, "shape": tuple(shape)}
                )
                for batch in batches:
                    member.write(batch.tobytes())
    elif path.is_file() or (re.fullmatch(r"\.[A-Za-z]{3,4}", path.suffix) and not path.is_dir()):
        raise UserError(f"Can't write images as {path}. Make --out a .png, an .npz or a folder.")
    else:
        path.mkdir(parents=True, exist_ok=True)
        _remove_ours(path)
        with (path / _WRITTEN).open("x", encoding="ascii") as written:
            for image, stem in zip(itertools.chain.from_iterable(batches), _distinct(stems), strict=True):
                (shown := picture(image)).save(png := io.BytesIO(), "PNG", **_saving(shown))
                (file := path / f"{stem}.png").unlink(missing_ok=True)  # It may be a link.
                print(json.dumps([file.name, _digest(png.getvalue())]), file=written, flush=True)
                file.write_bytes(png.getvalue())


def _digest(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()[:16]


def _remove_ours(folder: Path) -> None:
    """Removes the pictures that an earlier command wrote here, unless they have been renamed or edited."""
    record = folder / _WRITTEN
    for line in record.read_bytes().splitlines() if record.is_file() else ():
        with contextlib.suppress(ValueError, TypeError, OSError):
            name, digest = json.loads(line)
            if _digest((file := folder / Path(name).name).read_bytes()) == digest:
                file.unlink()
    record.unlink(missing_ok=True)


def _distinct(stems: Iterable[str]) -> Iterator[str]:
    """Numbers repeated names, also those that differ only in case, which some file systems ignore."""
    used: set[str] = set()
    for position, stem in enumerate(stems):
        while stem.casefold() in used:
            stem = f"{stem}-{position}"
        used.add(stem.casefold())
        yield stem


def split_names(text: str, known: Sequence[str]) -> list[str]:
    """A comma-separated list, in which a known name may have commas of its own."""
    parts, names = text.split(","), []
    while parts:
        length = next(
            (n for n in range(len(parts), 1, -1) if ",".join(parts[:n]).strip().lstrip("-") in known), 1
        )
        names.append(",".join(parts[:length]).strip())
        del parts[:length]
    return names
