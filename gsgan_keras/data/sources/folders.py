"""Image files: a folder, an archive, a folder of archives, or a single image."""

import collections
import hashlib
import itertools
from collections.abc import Sequence

from gsgan_keras.data.sources import layout, papers
from gsgan_keras.data.sources.base import EVERY_FILE, Opener, Source, Table, refuse_split
from gsgan_keras.data.sources.layout import folder_of, parts
from gsgan_keras.data.sources.tree import Entry, Tree
from gsgan_keras.errors import UserError
from gsgan_keras.labels import Labels
from gsgan_keras.names import abridge, counted

_METADATA = (
    "metadata.csv",
    "metadata.jsonl",
    "metadata.parquet",
    "dataset.json",
)  # Hugging Face's, StyleGAN's.
_COMPARED = 8


def recognizes(tree: Tree) -> bool:
    return bool(tree.images)


class FolderSource(Source):
    """Images in the order of their paths, which is the same for a folder and for a zip of it."""

    def __init__(self, tree: Tree, split: str | None) -> None:
        super().__init__(str(tree.root))
        self._tree, images = tree, self._without_copies(tree)
        self._counts = collections.Counter(folder_of(entry.name) for entry in images)
        below = layout.choose_folders(self.title, self._counts, split, self.notes)
        self._below = below or {folder: parts(folder) for folder in self._counts}  # Paths below the split.
        if below:
            images = [entry for entry in images if folder_of(entry.name) in below]
        elif (table := self._companion(papers.CELEBA_PARTITION)) and split not in ("all", EVERY_FILE):
            chosen = papers.celeba_partition(table, (entry.name for entry in images), split, self.notes)
            images = list(itertools.compress(images, chosen))
        else:
            refuse_split(self.title, split)
        self._entries, self.names = images, [entry.name for entry in images]
        self.identity = (str(tree.root.resolve()), (layout.role_of(split or "train") or split))
        self.version = hashlib.sha256(
            "".join(f"{e.name}\0{e.version}\0" for e in images).encode()
        ).hexdigest()
        if tree.unpacked:
            self.notes.append(f"Left out {abridge(tree.unpacked)}, in favour of the folder of the same name.")
        if ignored := [
            each.name for each in tree.others if each.file_name not in papers.FILE_NAMES + _METADATA
        ]:
            self.notes.append(f"Ignored {counted(len(ignored), 'other file')}: {abridge(ignored)}.")

    def _without_copies(self, tree: Tree) -> list[Entry]:
        """A zip may lie beside what was unpacked from it, and a copy of a folder inside that folder."""
        pairs = itertools.pairwise(tree.images)
        copies = {id(b): b.name for a, b in pairs if a.name == b.name and a.read() == b.read()}
        images = [entry for entry in tree.images if id(entry) not in copies]
        for outer, inner in layout.nested(tree.root.name, [entry.name for entry in images]):
            outside = {each.name: each for each in images if not each.name.startswith(inner)}
            twins = [(a, outside.get(outer + a.name[len(inner) :])) for a in images if a.name not in outside]
            some = twins[:: len(twins) // _COMPARED + 1] if all(b for _, b in twins) else []
            if some and all(b and a.read() == b.read() for a, b in some):
                images = [entry for entry in images if entry.name in outside]
                self.notes.append(f"Left out {inner}, a copy of {counted(len(twins), 'image')} beside it.")
        if copies:
            self.notes.append(f"Left out second copies of {abridge(list(copies.values()))}.")
        return images

    def item(self, position: int) -> Opener:
        return self._entries[position].open

    def _inside(self, file_names: Sequence[str]) -> list[Table]:
        found = (each for each in self._tree.others if each.file_name in file_names)
        return [Table(f"{each.name} in {self.title}", each.read(), folder_of(each.name)) for each in found]

    def _companion(self, file_names: Sequence[str]) -> Table | None:
        """One of CelebA's tables. One near the source may be another dataset's, unless the images look like it."""
        alike = len(self._counts) == 1 and papers.CELEBA_NAME.fullmatch(self._tree.images[0].name)
        near = (
            Table(str(each), each.read_bytes())
            for each in papers.nearby(self._tree.root, file_names)
            if alike
        )
        return next(
            (each._replace(folder="") for each in itertools.chain(self._inside(file_names), near)), None
        )

    def tables(self, asked: bool) -> list[Table]:
        if table := self._companion(papers.CELEBA_ATTRIBUTES):
            return [table]
        found = [
            each for each in self._inside(_METADATA) if any(f.startswith(each.folder) for f in self._below)
        ]
        sheets = [each.file_name for each in self._tree.others if each.file_name.endswith((".csv", ".tsv"))]
        return found or [
            each._replace(folder="") for each in self._inside(sheets * (asked and len(sheets) == 1))
        ]

    def labels(self, attributes: Sequence[str]) -> Labels:
        below = layout.without_shards(self._below, self._counts, self.names, self.notes)
        depth = layout.class_depth(below.values())
        class_of = {folder: rest[depth] if rest[depth:] else None for folder, rest in below.items()}
        listed = papers.rafd_expressions(self.names) if len(set(class_of.values())) == 1 else {}
        for table in self._inside([papers.TINY_IMAGENET_ANNOTATIONS]):  # Its val/images/ is not a class.
            listed |= papers.tiny_imagenet_classes(table)
            class_of = {folder: None if name == "images" else name for folder, name in class_of.items()}
        classes = [listed.get(name) or class_of[folder_of(name)] for name in self.names]
        if not (found := set(filter(None, classes))):
            return Labels()
        if strays := [name for name, each in zip(self.names, classes, strict=True) if not each]:
            raise UserError(
                f"{self.title} has class folders ({abridge(sorted(found), limit=3)}), but no class for "
                f"{abridge(strays)}. Move each image into a class folder, or out of the data."
            )
        # Empty folders beside the class folders count for now, so that they can be reported.
        parents = {parts(f)[: len(parts(f)) - len(rest) + depth] for f, rest in below.items() if rest[depth:]}
        filled = {parts(folder)[:end] for folder in self._counts for end in range(folder.count("/") + 1)}
        empty = {each[-1] for each in set(map(parts, self._tree.folders)) - filled if each[:-1] in parents}
        numbers = {name: number for number, name in enumerate(sorted(found | empty))}
        return Labels.of("classes", list(numbers), [numbers[each] for each in classes if each])
