"""What comes with CelebA, RaFD and tiny-ImageNet."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from gsgan_keras.data.sources import layout
from gsgan_keras.data.sources.base import Table
from gsgan_keras.errors import UserError
from gsgan_keras.text import decoded

# The authors' files, then Kaggle's.
CELEBA_ATTRIBUTES = ("list_attr_celeba.txt", "list_attr_celeba.csv")
CELEBA_PARTITION = ("list_eval_partition.txt", "list_eval_partition.csv")
CELEBA_NAME = re.compile(r"(?:.*/)?(?!0{6})(\d{6})\.(?:jpg|png)", re.IGNORECASE)
TINY_IMAGENET_ANNOTATIONS = "val_annotations.txt"
FILE_NAMES = (*CELEBA_ATTRIBUTES, *CELEBA_PARTITION, TINY_IMAGENET_ANNOTATIONS)
_RAFD_NAME = re.compile(r"(?:.*/)?Rafd\d{3}_\d+_[a-z]+_[a-z]+_([a-z]+)_[a-z]+\.\w+", re.IGNORECASE)


def nearby(source: Path, file_names: Sequence[str]) -> Iterator[Path]:
    """Beside the source, or a level up: the authors ship `Img/img_align_celeba/`, `Anno/` and `Eval/`."""
    for parent in source.absolute().parents[:2]:
        for folder in (parent, parent / "Anno", parent / "Eval"):
            yield from (folder / name for name in file_names if (folder / name).is_file())


def celeba_partition(table: Table, names: Iterable[str], split: str | None, notes: list[str]) -> list[bool]:
    """Whether each of `names` is in the chosen split."""
    rows = re.finditer(r'(\d{6})\.\w+"?[ \t,;]+"?([012])\b', decoded(*table[:2]))
    split_of, splits = {row[1]: ("train", "val", "test")[int(row[2])] for row in rows}, []
    for name in names:
        if not (number := CELEBA_NAME.fullmatch(name)) or number[1] not in split_of:
            raise UserError(
                f"{table.title} gives no split for {name}. Remove the image, or pass `split='all'`."
            )
        splits.append(split_of[number[1]])
    return list(map(layout.pick_split(table.title, set(splits), split, notes).__contains__, splits))


def rafd_expressions(names: Sequence[str]) -> dict[str, str]:
    """The expression in each name, if all are like Rafd090_01_Caucasian_female_angry_frontal.jpg."""
    is_rafd = all(map(_RAFD_NAME.fullmatch, names))
    return {name: _RAFD_NAME.sub(r"\1", name).lower() for name in names} if is_rafd else {}


def tiny_imagenet_classes(table: Table) -> dict[str, str]:
    """The class of each validation image, by its path."""
    rows = map(str.split, decoded(*table[:2]).splitlines())
    return {f"{table.folder}images/{row[0]}": row[1] for row in rows if len(row) >= 2}
