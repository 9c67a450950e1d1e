"""What comes with CelebA, RaFD and tiny-ImageNet."""

import re
from collections.abc import Sequence

from gsgan_keras.data.sources import layout
from gsgan_keras.data.sources.base import Request, Table
from gsgan_keras.data.sources.tree import Entry, Tree
from gsgan_keras.errors import UserError
from gsgan_keras.text import decoded

# The authors' files, then Kaggle's.
CELEBA_ATTRIBUTES = ("list_attr_celeba.txt", "list_attr_celeba.csv")
CELEBA_PARTITION = ("list_eval_partition.txt", "list_eval_partition.csv")
CELEBA_NAME = re.compile(r"(?:.*/)?(?!0{6})(\d{6})\.(?:jpg|png)", re.IGNORECASE)
TINY_IMAGENET_ANNOTATIONS = "val_annotations.txt"
FILE_NAMES = (*CELEBA_ATTRIBUTES, *CELEBA_PARTITION, TINY_IMAGENET_ANNOTATIONS)
_RAFD_NAME = re.compile(r"(?:.*/)?Rafd\d{3}_\d+_[a-z]+_[a-z]+_([a-z]+)_[a-z]+\.\w+", re.IGNORECASE)


def celeba(tree: Tree, file_names: Sequence[str]) -> Table | None:
    """One of CelebA's tables. The authors ship `Anno/` and `Eval/` beside `Img/img_align_celeba/`."""
    first, last = tree.images[0].name, tree.images[-1].name
    alike = CELEBA_NAME.fullmatch(first) and layout.folder_of(first) == layout.folder_of(last)
    parents = tree.root.absolute().parents[:2] if alike else ()  # Or a table nearby is another dataset's.
    near = (up / folder / name for up in parents for folder in ("", "Anno", "Eval") for name in file_names)
    found = tree.tables(file_names) or (
        Table(str(path), path.read_bytes()) for path in near if path.is_file()
    )
    return next((each._replace(folder="") for each in found), None)


def celeba_split(table: Table, images: Sequence[Entry], request: Request) -> list[Entry]:
    rows = re.finditer(r'(\d{6})\.\w+"?[ \t,;]+"?([012])\b', decoded(*table[:2]))
    split_of = {row[1]: ("train", "val", "test")[int(row[2])] for row in rows}
    splits = [split_of.get(CELEBA_NAME.sub(r"\1", each.name), "") for each in images]
    if "" in splits:
        name = images[splits.index("")].name
        raise UserError(f"{table.title} gives no split for {name}. Remove the image, or pass `split='all'`.")
    chosen = layout.pick_split(request, set(splits))
    return [each for each, split in zip(images, splits, strict=True) if split in chosen]


def rafd_expressions(names: Sequence[str]) -> dict[str, str]:
    """The expression in each name, if all are like Rafd090_01_Caucasian_female_angry_frontal.jpg."""
    is_rafd = all(map(_RAFD_NAME.fullmatch, names))
    return {name: _RAFD_NAME.sub(r"\1", name).lower() for name in names} if is_rafd else {}


def tiny_imagenet_classes(table: Table) -> dict[str, str]:
    """The class of each validation image, by its path."""
    rows = map(str.split, decoded(*table[:2]).splitlines())
    return {f"{table.folder}images/{row[0]}": row[1] for row in rows if len(row) >= 2}
