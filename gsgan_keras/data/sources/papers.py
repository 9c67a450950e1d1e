"""The tables that come with CelebA and tiny-ImageNet."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from gsgan_keras.data import tables
from gsgan_keras.data.sources import layout
from gsgan_keras.errors import UserError

# The authors' files, then Kaggle's.
CELEBA_ATTRIBUTES = ("list_attr_celeba.txt", "list_attr_celeba.csv")
CELEBA_PARTITION = ("list_eval_partition.txt", "list_eval_partition.csv")
TINY_IMAGENET_ANNOTATIONS = "val_annotations.txt"
FILE_NAMES = frozenset({*CELEBA_ATTRIBUTES, *CELEBA_PARTITION, TINY_IMAGENET_ANNOTATIONS})

_CELEBA_NAME = re.compile(r"(?:.*/)?(?!0{6})(\d{6})\.(?:jpg|png)", re.IGNORECASE)
_CELEBA_SPLITS = ("train", "val", "test")
_PARTITION_ROW = re.compile(r'"?(\d{6})\.\w+"?[\s,;]+"?([012])\b')


def is_celeba_name(name: str) -> bool:
    return bool(_CELEBA_NAME.fullmatch(name))


def nearby(source: Path, file_names: Sequence[str]) -> Iterator[Path]:
    """Beside the source, or a level up: the authors ship `Img/img_align_celeba/`, `Anno/` and `Eval/`."""
    for parent in source.absolute().parents[:2]:
        for folder in (parent, parent / "Anno", parent / "Eval"):
            yield from (folder / name for name in file_names if (folder / name).is_file())


def celeba_partition(
    title: str, contents: bytes, names: Iterable[str], split: str | None, notes: list[str]
) -> np.ndarray:
    """Whether each of `names` is in the chosen split."""
    split_of = np.full(10**6, -1, np.int8)
    for line in tables.lines(title, contents):
        if row := _PARTITION_ROW.match(line.strip()):
            split_of[int(row[1])] = int(row[2])

    def look_up(name: str) -> int:
        number = _CELEBA_NAME.fullmatch(name)
        if not number or split_of[int(number[1])] < 0:
            raise UserError(f"{title} gives no split for {name}. Remove the image, or pass `split='all'`.")
        return split_of[int(number[1])]

    splits = np.fromiter(map(look_up, names), np.int8)
    chosen = layout.pick_split(title, [_CELEBA_SPLITS[number] for number in np.unique(splits)], split, notes)
    return np.isin(splits, [_CELEBA_SPLITS.index(name) for name in chosen])


def tiny_imagenet_classes(name: str, contents: bytes) -> dict[str, str]:
    """The class of each validation image, by its path. `name` is the path of the annotations."""
    folder = name[: -len(TINY_IMAGENET_ANNOTATIONS)]
    rows = (line.split() for line in tables.lines(name, contents))
    return {f"{folder}images/{row[0]}": row[1] for row in rows if len(row) >= 2}
