"""Image files: a folder, an archive, a folder of archives, or a single image."""

import collections
import hashlib
import itertools
from collections.abc import Iterator, Sequence

from gsgan_keras.data.sources import layout, papers
from gsgan_keras.data.sources.base import EVERY_FILE, Opener, Request, Source, Table
from gsgan_keras.data.sources.layout import folder_of, parts
from gsgan_keras.data.sources.tree import Entry, Tree
from gsgan_keras.errors import UserError
from gsgan_keras.labels import Labels
from gsgan_keras.names import abridge, counted

_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet", "dataset.json")


def _without_copies(tree: Tree, notes: list[str]) -> list[Entry]:
    """A zip may lie beside what was unpacked from it, and a copy of a folder inside that folder."""
    pairs = itertools.pairwise(tree.images)
    copies = {id(b): b.name for a, b in pairs if a.name == b.name and a.read() == b.read()}
    images = [entry for entry in tree.images if id(entry) not in copies]
    for outer, inner in layout.nested(tree.root.name, [entry.name for entry in images]):
        outside = {each.name: each for each in images if not each.name.startswith(inner)}
        twins = [(a, outside.get(outer + a.name[len(inner) :])) for a in images if a.name not in outside]
        some = twins[:: len(twins) // 8 + 1] if all(b for _, b in twins) else []
        if some and all(b and a.read() == b.read() for a, b in some):
            images = [entry for entry in images if entry.name in outside]
            notes.append(f"Left out {inner}, a copy of {counted(len(twins), 'image')} beside it.")
    if left_out := [*tree.unpacked, *copies.values()]:
        notes.append(f"Left out second copies: {abridge(left_out)}.")
    return images


def source(tree: Tree, request: Request) -> Source | None:
    """Images in the order of their paths, which is the same for a folder and for a zip of it."""
    if not tree.images:
        return None
    images = _without_copies(tree, request.notes)
    counts = collections.Counter(folder_of(entry.name) for entry in images)
    if below := layout.choose_folders(request, counts):  # Each folder in use, with its path below the split.
        images = [entry for entry in images if folder_of(entry.name) in below]
    elif request.split not in ("all", EVERY_FILE) and (table := papers.celeba(tree, papers.CELEBA_PARTITION)):
        images = papers.celeba_split(table, images, request)
    else:
        layout.pick_split(request, ["train"])
    below, names = below or {folder: parts(folder) for folder in counts}, [entry.name for entry in images]
    if ignored := [each.name for each in tree.others if each.file_name not in papers.FILE_NAMES + _METADATA]:
        request.notes.append(f"Not images: {abridge(ignored)}.")

    def items(positions: Sequence[int]) -> Iterator[Opener]:
        return (images[position].open for position in positions)

    def tables(asked: bool) -> list[Table]:
        if table := papers.celeba(tree, papers.CELEBA_ATTRIBUTES):
            return [table]
        found = [each for each in tree.tables(_METADATA) if any(f.startswith(each.folder) for f in below)]
        sheets = [
            each.file_name for each in tree.others if asked and each.file_name.endswith((".csv", ".tsv"))
        ]
        return found or [each._replace(folder="") for each in tree.tables(sheets * (len(sheets) == 1))]

    def labels(attributes: Sequence[str]) -> Labels:
        paths = layout.without_shards(below, counts, names, request.notes)
        depth = layout.class_depth(paths.values())
        class_of = {folder: rest[depth] if rest[depth:] else None for folder, rest in paths.items()}
        listed = papers.rafd_expressions(names) if len(set(class_of.values())) == 1 else {}
        for table in tree.tables([papers.TINY_IMAGENET_ANNOTATIONS]):  # Its val/images/ is not a class.
            listed |= papers.tiny_imagenet_classes(table)
            class_of = {folder: None if name == "images" else name for folder, name in class_of.items()}
        classes = [listed.get(name) or class_of[folder_of(name)] for name in names]
        if not (found := set(filter(None, classes))):
            return Labels()
        if strays := [name for name, each in zip(names, classes, strict=True) if not each]:
            raise UserError(
                f"{request.title} has class folders ({abridge(sorted(found), limit=3)}), but no class for "
                f"{abridge(strays)}. Move each image into a class folder, or out of the data."
            )
        # Empty folders beside the class folders count for now, so that they can be reported.
        parents = {parts(f)[: len(parts(f)) - len(rest) + depth] for f, rest in paths.items() if rest[depth:]}
        held = {folder_of(each.name) for each in tree.images}
        filled = {parts(folder)[:end] for folder in held for end in range(folder.count("/") + 1)}
        empty = {each[-1] for each in set(map(parts, tree.folders)) - filled if each[:-1] in parents}
        numbers = {name: number for number, name in enumerate(sorted(found | empty))}
        return Labels.of("classes", list(numbers), [numbers[each] for each in classes if each])

    identity = str(tree.root.resolve()), layout.role_of(request.split or "train") or request.split
    version = hashlib.sha256("".join(f"{each.name}\0{each.version}\0" for each in images).encode())
    return Source(request, identity, version.hexdigest(), names, items, labels, tables)
