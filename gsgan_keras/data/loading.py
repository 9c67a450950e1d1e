"""`load`: a source's name to an `ImageSet`."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from gsgan_keras.data import cache, columns, pixels, tables
from gsgan_keras.data.decoding import MAX_PIXELS, flatten
from gsgan_keras.data.image_set import ImageSet
from gsgan_keras.data.preprocessing import Preprocessing
from gsgan_keras.data.sources import open_source
from gsgan_keras.data.sources.base import Source, Table
from gsgan_keras.errors import UserError
from gsgan_keras.labels import Labels
from gsgan_keras.names import abridge, counted


def load(
    source: str | Path,
    preprocessing: Preprocessing = Preprocessing(),  # noqa: B008 (it is frozen)
    *,
    labels: bool | str = True,
    attribute_file: str | None = None,
    label_column: str | None = None,
    encoding: str | None = None,
    attributes: Sequence[str] = (),
    exclusive: Sequence[Sequence[str]] = (),
    split: str | None = None,
    skip_bad_images: bool = False,
    sizes: Sequence[int] = (32, 64, 128),
) -> ImageSet:
    """Reads images and their labels. The pixels are decoded once and then mapped from a cache.

    Args:
        source: `tfds:NAME`, `builtin:fashion`, a folder, an archive, an array file or an image.
        preprocessing: the crop, size and channels. What it leaves open is chosen by the data.
        labels: `False` reads no labels, so that faults in them are no obstacle. "classes" looks for those.
        attribute_file: a table with a row of labels for each image.
        label_column: its column of classes or tags.
        encoding: its encoding, if that is not UTF-8.
        attributes: the attributes to keep, in this order. All, by default.
        exclusive: groups of attributes that exclude each other.
        split: `"train"` (the default), `"val"`, `"test"` or `"all"`, for a source that has splits.
        skip_bad_images: leave out files that can't be decoded, instead of refusing the source.
        sizes: the image sizes to choose from: the largest that needs no enlarging, or else the
            smallest. With none, the typical shorter side is kept.

    Example:
        >>> fashion = load("builtin:fashion")
        >>> fashion.images.shape, fashion.label_space.names[1]
        ((6000, 32, 32, 1), 'Trouser')
    """
    with open_source(source, split) as opened:
        # Labels come first: a mistake in them should not cost the time to decode.
        wanted = columns.Wanted(attributes, label_column, labels == "classes", bool(attribute_file))
        found = _read_labels(opened, attribute_file, encoding, wanted) if labels else Labels()
        if found.space.kind == "attributes":
            found = found.select(attributes, exclusive)
        elif labels and (attributes or exclusive):
            raise UserError(f"{source} has no attributes. Give a table of them with `attribute_file`.")
        images, decoded = cache.fetch(opened, preprocessing, sizes)
    names, notes = opened.names, opened.request.notes
    if decoded.bad:
        how_many = counted(len(decoded.bad), "image")
        if not skip_bad_images:
            raise UserError(
                f"Can't read {how_many} in {source}: {pixels.list_bad(opened, decoded.bad)}. "
                "Mend or remove them, or pass `skip_bad_images=True`."
            )
        notes.append(f"Skipped {how_many}: {pixels.list_bad(opened, decoded.bad, limit=100)}.")
        left_out = {position for position, _ in decoded.bad}
        names = [name for position, name in enumerate(names) if position not in left_out]
        found = found.without_images(list(left_out))

    used = found.without_empty_classes()
    if empty := sorted(set(found.space.names) - set(used.space.names)):
        notes.append(f"Left out {counted(len(empty), 'class')} with no images: {abridge(empty)}.")
    fingerprint = _fingerprint(decoded.digest, images.shape, used)
    return ImageSet(images, used.values, used.space, decoded, fingerprint, names, tuple(notes))


def typical_side(source: str | Path, split: str | None = None) -> int:
    """The median shorter side of a sample of the source's images."""
    with open_source(source, split) as opened:
        return pixels.survey(opened).typical_side


def originals(source: str | Path, split: str | None, loaded: ImageSet) -> Iterator[Image.Image]:
    """The images that `load` made `loaded` of, whole and at their own sizes."""
    with open_source(source, split) as opened:
        found = pixels.attempts(opened, MAX_PIXELS, lambda image, _: flatten(image, loaded.decoded.look))
        yield from (each for each in found if not isinstance(each, str))


def _read_labels(source: Source, path: str | None, encoding: str | None, wanted: columns.Wanted) -> Labels:
    asked = bool(wanted.attributes or wanted.column)
    found = [Table(str(path), Path(path).expanduser().read_bytes())] if path else source.tables(asked)
    if wanted.column and not found:
        raise UserError(f"{source.request.title} has no table for `label_column`. Pass `attribute_file`.")

    def read() -> Labels:
        labels = found and columns.labels(*tables.read(found, source.names, encoding), source, wanted)
        return labels if labels and labels.values is not None else source.labels(wanted.attributes)

    choices = [(each.title, hashlib.sha256(each.contents).digest()) for each in found], encoding, wanted
    return cache.fetch_labels(source, choices, read) if found or source.labels_are_slow else read()


def _fingerprint(pixels_digest: str, shape: tuple[int, ...], labels: Labels) -> str:
    digest = hashlib.sha256(json.dumps([pixels_digest, shape]).encode())
    # A lone class says nothing: it is often just the folder that a zip wraps its files in.
    if labels.values is not None and (labels.space.kind == "attributes" or len(labels.space.names) > 1):
        digest.update(json.dumps(labels.space.to_json()).encode())
        digest.update(np.ascontiguousarray(labels.values).data)
    return digest.hexdigest()[:32]
