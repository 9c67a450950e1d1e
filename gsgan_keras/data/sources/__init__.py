"""The kinds of source. A new one is a `Source` and a line in one of these tables."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from gsgan_keras.data.sources import arrays, batches, folders, lsun, tfds
from gsgan_keras.data.sources.base import Source
from gsgan_keras.data.sources.tree import Tree
from gsgan_keras.errors import UserError
from gsgan_keras.names import abridge

Reader = Callable[[Any, str | None], Source]

BY_PREFIX: dict[str, Reader] = {"builtin": arrays.open_builtin, "tfds": tfds.TfdsSource}
# The first that recognizes a path, or else the tree of files there, reads it.
BY_PATH: dict[Callable, Reader] = {arrays.recognizes: arrays.ArraySource, lsun.databases: lsun.LsunSource}
BY_TREE: dict[Callable, Reader] = {
    batches.recognizes: batches.BatchSource,
    folders.recognizes: folders.FolderSource,
}
_KINDS = "Give a folder, a zip, a tar, an .npz, an image, tfds:NAME or builtin:fashion."


@contextlib.contextmanager
def open_source(source: str | Path, split: str | None) -> Iterator[Source]:
    """Lists the images of `source`, or of one split of it."""
    try:
        with contextlib.ExitStack() as stack:
            yield stack.enter_context(_recognized(source, split, stack))
    except OSError as error:
        raise UserError(f"Can't read {error.filename or source}: {error.strerror or error}.") from error


def _recognized(source: str | Path, split: str | None, stack: contextlib.ExitStack) -> Source:
    (prefix, colon, name), path = str(source).partition(":"), Path(source).expanduser()
    if colon and prefix in BY_PREFIX:
        return BY_PREFIX[prefix](name, split)
    if not (str(source) and path.exists()):
        raise UserError(
            f"{f'{source} does not exist' if source else 'The name of the data is empty'}. {_KINDS}"
        )
    for recognizes, reader in BY_PATH.items():
        if recognizes(path):
            return reader(path, split)
    for packed in (False, True):  # A tar beside images is most often what they were unpacked from.
        tree = Tree(path, packed, stack)
        for recognizes, reader in BY_TREE.items():
            if recognizes(tree):
                return reader(tree, split)
    held = abridge([each.name for each in tree.others if path.is_dir()])
    raise UserError(f"Found no images in {path}.{held and f' It holds {held}.'} {_KINDS}")
