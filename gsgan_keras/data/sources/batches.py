"""CIFAR's batches, binary or pickled, and MNIST's idx files, among the files of a folder or an archive."""

import functools
import gzip
import io
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gsgan_keras import pickles
from gsgan_keras.data.sources import layout
from gsgan_keras.data.sources.base import Opener, Request, Source
from gsgan_keras.data.sources.tree import Entry, Tree
from gsgan_keras.errors import UserError
from gsgan_keras.labels import Labels, texts
from gsgan_keras.names import numbered

_BATCH = re.compile(r"(data_batch_\d|test_batch|train|test)(\.bin)?|.*(train|t10k|test)-images[-.]idx3-ubyte")


def _unpickled(entry: Entry) -> dict[str, Any]:
    saved = pickles.load(io.BytesIO(entry.read()))
    return dict(zip(texts(saved), saved.values(), strict=True))


def _idx(entry: Entry) -> np.ndarray:
    contents = gzip.decompress(entry.read()) if entry.read(2) == b"\x1f\x8b" else entry.read()
    shape = np.frombuffer(contents, ">i4", contents[3], 4)
    return np.frombuffer(contents, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def _batch(found: dict[str, Entry], name: str) -> tuple[np.ndarray, Any]:
    if name.endswith("ubyte"):
        beside = found.get(name.replace("images", "labels").replace("idx3", "idx1"))
        return _idx(found[name]), _idx(beside) if beside else []
    if name.endswith(".bin"):  # CIFAR-100 has a coarse label before the fine one.
        rows = np.frombuffer(found[name].read(), np.uint8).reshape(-1, 3073 + ("batch" not in name))
        pixels, labels = rows[:, -3072:], rows[:, -3073]
    else:
        saved = _unpickled(found[name])
        contents = next(each for each in saved["data"].state if isinstance(each, bytes | bytearray))
        pixels, labels = np.frombuffer(contents, np.uint8), saved.get("fine_labels") or saved["labels"]
    return np.moveaxis(pixels.reshape(len(labels), 3, 32, 32), 1, 3), labels


def source(tree: Tree, request: Request) -> Source | None:
    found = {entry.file_name.removesuffix(".gz"): entry for entry in reversed(tree.others)}
    roles = {
        name: "test" if re.search("test|t10k", name) else "train" for name in filter(_BATCH.fullmatch, found)
    }
    if not roles:
        return None
    if len({layout.folder_of(each.name) for each in tree.others if each.file_name in roles}) > 1:
        raise UserError(f"{request.title} holds several datasets. Give the folder or the archive of one.")
    chosen = layout.pick_split(request, set(roles.values()))
    used, classes = sorted(name for name, role in roles.items() if role in chosen), list[str]()
    try:
        batches = [_batch(found, name) for name in used]
        if listed := found.get("batches.meta.txt") or found.get("fine_label_names.txt"):
            classes = listed.read().decode().split()
        elif meta := found.get("batches.meta") or found.get("meta"):
            classes = texts((saved := _unpickled(meta)).get("fine_label_names") or saved["label_names"])
    except Exception as error:  # A damaged pickle may raise anything.
        raise UserError(f"Can't read the batches in {request.title} ({error}). Download it again.") from None
    images, values = ([each for batch in part for each in batch] for part in zip(*batches, strict=True))

    def items(positions: Sequence[int]) -> Iterator[Opener]:
        return (functools.partial(images.__getitem__, position) for position in positions)

    def labels(attributes: Sequence[str]) -> Labels:
        return Labels.read(values, len(images), classes) if values else Labels()

    version = " ".join(found[name].version for name in used)
    return Source(request, (str(tree.root.resolve()), *used), version, numbered(len(images)), items, labels)
