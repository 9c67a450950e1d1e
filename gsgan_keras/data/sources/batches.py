"""CIFAR's batches, binary or pickled, and MNIST's idx files, among the files of a folder or an archive."""

import functools
import gzip
import io
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from gsgan_keras import pickles
from gsgan_keras.data.sources import layout
from gsgan_keras.data.sources.base import Opener, Source, short_hash
from gsgan_keras.data.sources.tree import Entry, Tree
from gsgan_keras.errors import UserError
from gsgan_keras.labels import Labels, texts
from gsgan_keras.names import numbered

_CIFAR = re.compile(r"(data_batch_\d|test_batch|train|test)(\.bin)?")
_IDX = re.compile(r".*(train|t10k|test)-images[-.]idx3-ubyte")


def _unpickled(entry: Entry) -> dict[str, Any]:
    saved = pickles.load(io.BytesIO(entry.read()))
    return dict(zip(texts(saved), saved.values(), strict=True))


def _cifar(entry: Entry) -> tuple[np.ndarray, Any]:
    if entry.file_name.endswith(".bin"):  # CIFAR-100 has a coarse label before the fine one.
        rows = np.frombuffer(entry.read(), np.uint8).reshape(-1, 3073 + ("batch" not in entry.file_name))
        pixels, labels = rows[:, -3072:], rows[:, -3073]
    else:
        saved = _unpickled(entry)
        contents = next(each for each in saved["data"].state if isinstance(each, bytes | bytearray))
        pixels, labels = np.frombuffer(contents, np.uint8), saved.get("fine_labels") or saved["labels"]
    return np.moveaxis(pixels.reshape(len(labels), 3, 32, 32), 1, 3), labels


def _idx(entry: Entry) -> np.ndarray:
    contents = gzip.decompress(entry.read()) if entry.read(2) == b"\x1f\x8b" else entry.read()
    shape = np.frombuffer(contents, ">i4", contents[3], 4)
    return np.frombuffer(contents, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def _files(tree: Tree) -> dict[str, Entry]:
    return {entry.file_name.removesuffix(".gz"): entry for entry in reversed(tree.others)}


def recognizes(tree: Tree) -> bool:
    return not tree.images and any(_CIFAR.fullmatch(name) or _IDX.fullmatch(name) for name in _files(tree))


class BatchSource(Source):
    def __init__(self, tree: Tree, split: str | None) -> None:
        super().__init__(str(tree.root))
        found, self._images, self._labels = _files(tree), list[np.ndarray](), list[int]()
        names = sorted(name for name in found if _CIFAR.fullmatch(name) or _IDX.fullmatch(name))
        if len({entry.name.rpartition("/")[0] for entry in tree.others if entry.file_name in names}) > 1:
            raise UserError(f"{self.title} holds several datasets. Give the folder or the archive of one.")
        roles = {name: "test" if re.search("test|t10k", name) else "train" for name in names}
        chosen = layout.pick_split(self.title, set(roles.values()), split, self.notes)
        used = [name for name in names if roles[name] in chosen]
        self.identity = (str(tree.root.resolve()), *used)
        self.version = short_hash([found[name].version for name in used])
        try:
            for name in used:
                if _IDX.fullmatch(name):
                    beside = found.get(name.replace("images", "labels").replace("idx3", "idx1"))
                    images, labels = _idx(found[name]), _idx(beside) if beside else []
                else:
                    images, labels = _cifar(found[name])
                self._images += list(images)
                self._labels += map(int, labels)
            self._classes: Sequence[str] = ()
            if listed := found.get("batches.meta.txt") or found.get("fine_label_names.txt"):
                self._classes = listed.read().decode().split()
            elif meta := found.get("batches.meta") or found.get("meta"):
                self._classes = texts(
                    (saved := _unpickled(meta)).get("fine_label_names") or saved["label_names"]
                )
        except Exception as error:  # A damaged pickle may raise anything.
            raise UserError(f"Can't read {name} in {self.title} ({error}). Download it again.") from None
        self.names = numbered(len(self._images))

    def item(self, position: int) -> Opener:
        return functools.partial(self._images.__getitem__, position)

    def labels(self, attributes: Sequence[str]) -> Labels:
        return Labels.read(self._labels, len(self.names), self._classes) if self._labels else Labels()
