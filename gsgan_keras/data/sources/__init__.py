"""The kinds of source. A new one is a function and a line in one of these tables."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from gsgan_keras.data.sources import arrays, batches, folders, lsun, tfds
from gsgan_keras.data.sources.base import Request, Source
from gsgan_keras.data.sources.tree import Tree
from gsgan_keras.errors import UserError
from gsgan_keras.names import abridge

BY_PREFIX = {"builtin": arrays.builtin, "tfds": tfds.source}
# Each gives None for a path, or for the tree of files there, that is not of its kind.
BY_PATH = (arrays.source, lsun.source)
BY_TREE = (folders.source, batches.source)
_KINDS = "Give a folder, a zip, a tar, an .npz, an image, tfds:NAME or builtin:fashion."


@contextlib.contextmanager
def open_source(source: str | Path, split: str | None) -> Iterator[Source]:
    """Lists the images of `source`, or of one split of it."""
    try:
        with contextlib.ExitStack() as stack:
            yield next(filter(None, _readings(Request(str(source), split, stack))))
    except OSError as error:
        raise UserError(f"Can't read {error.filename or source}: {error.strerror or error}.") from error


def _readings(request: Request) -> Iterator[Source | None]:
    (prefix, colon, name), path = request.title.partition(":"), Path(request.title).expanduser()
    if colon and prefix in BY_PREFIX:
        yield BY_PREFIX[prefix](name, request)
    if not (request.title and path.exists()):
        raise UserError(f"{request.title or 'Data with an empty name'} does not exist. {_KINDS}")
    yield from (read(path, request) for read in BY_PATH)
    for packed in (False, True):  # A tar beside images is most often what they were unpacked from.
        tree = Tree(path, packed, request.stack)
        yield from (read(tree, request) for read in BY_TREE)
    held = abridge([each.name for each in tree.others if path.is_dir()])
    raise UserError(f"Found no images in {path}.{held and f' It holds {held}.'} {_KINDS}")
