"""Writing a stream of images to --out: one picture, an .npz, or a folder of PNGs."""

import itertools
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from gsgan_keras import files
from gsgan_keras.errors import UserError
from gsgan_keras.images import picture
from gsgan_keras.reporting import pictures

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".gif")


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in PICTURE_SUFFIXES


def file_stem(text: str) -> str:
    """`text` as part of a file name on any system."""
    return re.sub(r"[^\w.+-]+", "_", text).strip("._-").encode()[:100].decode(errors="ignore") or "_"


def write_picture(path: Path, image: Image.Image, **options: object) -> None:
    with files.atomic(path) as scratch:
        image.save(scratch, **options)  # type: ignore[arg-type]


def write_images(
    path: Path,
    batches: Iterable[np.ndarray],
    shape: Sequence[int],
    stems: Iterable[str],
    columns: int | None = None,
    **arrays: np.ndarray | None,
) -> None:
    """Writes `shape[0]` images, holding only a batch at a time unless they make one picture.

    `stems` name the files of a folder, and `arrays` go into an .npz beside `images`.
    """
    if is_picture(path):
        pictures.refuse_huge_grid(shape[0], shape[1:])
        write_picture(path, pictures.grid(np.concatenate(list(batches)), columns))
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
        for image, stem in zip(itertools.chain.from_iterable(batches), _distinct(stems), strict=True):
            picture(image).save(path / f"{stem}.png")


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
