"""Image files: a folder, a zip, a folder of zips, or a single image."""

import hashlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from gsgan_keras.data.sources import layout, papers
from gsgan_keras.data.sources.base import EVERY_FILE, Item, Source, refuse_split, spread
from gsgan_keras.data.sources.layout import Folder
from gsgan_keras.data.sources.tree import Entry, Tree
from gsgan_keras.errors import UserError
from gsgan_keras.labels import Labels
from gsgan_keras.names import abridge, counted


def _parts(folder: str) -> Folder:
    return tuple(folder.split("/")[:-1])


def _folder_of(name: str) -> str:
    return name[: name.rfind("/") + 1]


class FolderSource(Source):
    """Images in the order of their paths, which is the same for a folder and for a zip of it."""

    def __init__(self, path: Path, split: str | None) -> None:
        super().__init__(str(path))
        self._path = path
        self._tree = tree = self.enter_context(Tree(path, papers.FILE_NAMES))
        if not tree.images_in:
            other = f" It holds {abridge(tree.ignored)}." if tree.ignored and path.is_dir() else ""
            raise UserError(
                f"Found no images in {path}.{other} Give a folder or zip of images, an image or an .npz; "
                "unpack other archives first."
            )
        images_in = {_parts(folder): count for folder, count in tree.images_in.items()}
        below = layout.choose_folders(self.title, images_in, split, self.notes)
        # Each folder in use, with its path below the split level.
        self._below = {
            "".join(f"{part}/" for part in folder): rest
            for folder, rest in (below or {folder: folder for folder in images_in}).items()
        }
        partition = None if below else self._celeba_partition(split)
        if not below and partition is None:
            refuse_split(self.title, split)

        self._entries: list[Entry] = []
        copies = []
        for entry in tree.images if partition is None else itertools.compress(tree.images, partition):
            last = self._entries[-1] if self._entries else None
            if last and entry.name == last.name and entry.read() == last.read():
                copies.append(entry.name)  # A zip lies beside what was unpacked from it.
            elif _folder_of(entry.name) in self._below:
                self._entries.append(entry)
        self.names = [entry.name for entry in self._entries]
        self.identity = (str(path.resolve()), (layout.role_of(split or "train") or split))
        self.version = hashlib.sha256(
            "".join(f"{e.name}\0{e.version}\0" for e in self._entries).encode()
        ).hexdigest()
        if copies:
            self.notes.append(f"Left out second copies of {abridge(copies)}.")
        if tree.unpacked:
            self.notes.append(f"Left out {abridge(tree.unpacked)}, in favour of the folder of the same name.")
        if tree.ignored:
            self.notes.append(f"Ignored {counted(len(tree.ignored), 'other file')}: {abridge(tree.ignored)}.")

    def items(self) -> Iterator[Item]:
        return (Item(entry.name, entry.open) for entry in self._entries)

    def sample(self, count: int) -> Iterator[Item]:
        return (Item(self.names[each], self._entries[each].open) for each in spread(len(self.names), count))

    def _companion(self, file_names: Sequence[str], first_image: str) -> tuple[str, bytes] | None:
        """The name and contents of one of CelebA's tables, inside the source or near it."""
        for file_name in file_names:
            if entry := self._tree.extras.get(file_name):
                return f"{entry.name} in {self.title}", entry.read()
        # A table nearby may belong to another dataset in the same parent folder.
        if len(self._tree.images_in) == 1 and papers.is_celeba_name(first_image):
            for path in papers.nearby(self._path, file_names):
                return str(path), path.read_bytes()
        return None

    def _celeba_partition(self, split: str | None) -> np.ndarray | None:
        """Whether each image, in sorted order, is in the chosen split."""
        table = self._companion(papers.CELEBA_PARTITION, self._tree.images[0].name)
        if not table or (split or "").lower() in ("all", EVERY_FILE):
            return None
        return papers.celeba_partition(*table, (entry.name for entry in self._tree.images), split, self.notes)

    def attribute_table(self) -> tuple[str, bytes] | None:
        return self._companion(papers.CELEBA_ATTRIBUTES, self.names[0])

    def labels(self, attributes: Sequence[str]) -> Labels:
        depth = layout.class_depth(self._below.values())
        class_of = {folder: rest[depth] if rest[depth:] else None for folder, rest in self._below.items()}
        listed = {}
        if annotations := self._tree.extras.get(papers.TINY_IMAGENET_ANNOTATIONS):
            listed = papers.tiny_imagenet_classes(annotations.name, annotations.read())
            # There, val/images/ and test/images/ are not classes.
            class_of = {folder: None if name == "images" else name for folder, name in class_of.items()}

        numbers: dict[str | None, int] = {None: -1}
        values = np.fromiter(
            (
                numbers.setdefault(listed.get(name) or class_of[_folder_of(name)], len(numbers) - 1)
                for name in self.names
            ),
            np.int32,
            len(self.names),
        )
        found = [name for name in numbers if name is not None]
        if not found:
            return Labels()
        if (strays := np.flatnonzero(values < 0)).size:
            raise UserError(
                f"{self.title} has class folders ({abridge(sorted(found), limit=3)}), but no class for "
                f"{abridge([self.names[position] for position in strays[:5]], strays.size)}. "
                "Move each image into a class folder, or out of the data."
            )
        names = sorted({*found, *self._empty_classes(depth)})
        order = {name: number for number, name in enumerate(names)}
        return Labels.of("classes", names, np.array([order[name] for name in found], np.int32)[values])

    def _empty_classes(self, depth: int) -> set[str]:
        """The names of the folders beside the class folders, so that empty ones can be reported."""
        parents = {
            _parts(folder)[: len(_parts(folder)) - len(rest) + depth]
            for folder, rest in self._below.items()
            if len(rest) > depth
        }
        filled = {_parts(f)[:end] for f in self._tree.images_in for end in range(len(_parts(f)) + 1)}
        siblings = (parts for parts in map(_parts, self._tree.folders) if parts and parts[:-1] in parents)
        return {parts[-1] for parts in siblings if parts not in filled}
