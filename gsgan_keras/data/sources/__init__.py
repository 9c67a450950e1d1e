"""The kinds of source. A new one is a `Source` and a line in one of the two tables."""

from collections.abc import Callable
from pathlib import Path

from gsgan_keras.data.sources import arrays, folders, lsun, tfds
from gsgan_keras.data.sources.base import Source
from gsgan_keras.errors import UserError

BY_PREFIX: dict[str, Callable[[str, str | None], Source]] = {
    "builtin": arrays.open_builtin,
    "tfds": tfds.TfdsSource,
}
# The first that recognizes a path reads it.
BY_PATH: list[tuple[Callable[[Path], bool], Callable[[Path, str | None], Source]]] = [
    (arrays.recognizes, arrays.ArraySource),
    (lsun.recognizes, lsun.LsunSource),
    (Path.exists, folders.FolderSource),
]


def open_source(source: str | Path, split: str | None) -> Source:
    """Lists the images of `source`, or of one split of it."""
    if not str(source):
        raise UserError("The name of the data is empty. Give a folder, a zip, an .npz or an image.")
    prefix, colon, name = str(source).partition(":")
    if colon and prefix in BY_PREFIX:
        return BY_PREFIX[prefix](name, split)
    path = Path(source).expanduser()
    for recognizes, reader in BY_PATH:
        if recognizes(path):
            return reader(path, split)
    raise UserError(
        f"{source} does not exist. Give a folder, a zip, an .npz, an image, tfds:NAME or builtin:fashion."
    )
