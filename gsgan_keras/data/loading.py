"""`load`: a source's name to an `ImageSet`."""

import functools
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gsgan_keras.data import cache, tables
from gsgan_keras.data.image_set import ImageSet
from gsgan_keras.data.pixels import list_bad
from gsgan_keras.data.preprocessing import Preprocessing
from gsgan_keras.data.sources import Source, open_source
from gsgan_keras.errors import UserError
from gsgan_keras.labels import Labels
from gsgan_keras.names import abridge, counted


def load(
    source: str | Path,
    preprocessing: Preprocessing = Preprocessing(),  # noqa: B008 (it is frozen)
    *,
    labels: bool = True,
    attribute_file: str | None = None,
    attributes: Sequence[str] = (),
    exclusive: Sequence[Sequence[str]] = (),
    split: str | None = None,
    skip_bad_images: bool = False,
    sizes: Sequence[int] = (32, 64, 128),
) -> ImageSet:
    """Reads images and their labels. The pixels are decoded once and then mapped from a cache.

    Args:
        source: `tfds:NAME`, `builtin:fashion`, a folder, a zip, an `.npz`, an LSUN database or an image.
        preprocessing: the crop, size and channels. What it leaves open is chosen by the data.
        labels: `False` reads no labels, so that faults in them are no obstacle.
        attribute_file: a CSV, or CelebA's list, with a row of yes/no attributes per image.
        attributes: the attributes to keep, in this order. All, by default.
        exclusive: groups of attributes that exclude each other.
        split: `"train"` (the default), `"val"`, `"test"` or `"all"`, for a source that has splits.
        skip_bad_images: leave out files that can't be decoded, instead of refusing the source.
        sizes: the image sizes to choose from: the largest that needs no enlarging, or else the
            smallest. With none, the typical shorter side is kept.

    Raises:
        UserError: the source, an image or a label is unusable.

    Example:
        >>> fashion = load("builtin:fashion")
        >>> fashion.images.shape, fashion.label_space.names[1]
        ((6000, 32, 32, 1), 'Trouser')
    """
    try:
        with open_source(source, split) as opened:
            # Labels come first: a mistake in them should not cost the time to decode.
            found = _read_labels(opened, attribute_file, attributes, exclusive) if labels else Labels()
            images, decoded = cache.fetch(opened, preprocessing, sizes)
    except OSError as error:
        raise UserError(f"Can't read {error.filename or source}: {error.strerror or error}.") from error

    names, notes = opened.names, opened.notes
    if decoded.bad:
        how_many = counted(len(decoded.bad), "image")
        if not skip_bad_images:
            raise UserError(
                f"Can't read {how_many} in {opened.title}: {list_bad(opened, decoded.bad)}. "
                "Mend or remove them, or pass `skip_bad_images=True`."
            )
        notes.append(f"Skipped {how_many}: {list_bad(opened, decoded.bad, limit=100)}.")
        left_out = {position for position, _ in decoded.bad}
        names = [name for position, name in enumerate(names) if position not in left_out]
        found = found.without_images(list(left_out))

    used = found.without_empty_classes()
    if empty := sorted(set(found.space.names) - set(used.space.names)):
        notes.append(f"Left out {counted(len(empty), 'class')} with no images: {abridge(empty)}.")
    fingerprint = _fingerprint(decoded.digest, images.shape, used)
    return ImageSet(images, used.values, used.space, decoded.preprocessing, fingerprint, names, tuple(notes))


def _read_labels(
    source: Source, attribute_file: str | None, attributes: Sequence[str], exclusive: Sequence[Sequence[str]]
) -> Labels:
    table: tuple[str, bytes] | None
    if attribute_file:
        table = str(attribute_file), Path(attribute_file).expanduser().read_bytes()
    elif table := source.attribute_table():
        source.notes.append(f"Attributes are from {table[0]}.")
    if table:
        request = (table[0], hashlib.sha256(table[1]).hexdigest(), *attributes)
        # A table that comes with the source covers its other splits too, which is not worth a note.
        notes = source.notes if attribute_file else []
        read = functools.partial(tables.read_attributes, *table, source.names, attributes, notes)
        found = cache.fetch_labels(source, request, read)
    elif source.labels_are_slow:
        found = cache.fetch_labels(source, [*attributes], lambda: source.labels(attributes))
    else:
        found = source.labels(attributes)
    if found.space.kind == "attributes":
        return found.select(attributes, exclusive)
    if attributes or exclusive:
        raise UserError(
            f"{source.title} has no attributes for {'`attributes`' if attributes else '`exclusive`'} to "
            "name. Give a table of them with `attribute_file`."
        )
    return found


def _fingerprint(pixels_digest: str, shape: tuple[int, ...], labels: Labels) -> str:
    digest = hashlib.sha256(json.dumps([pixels_digest, shape]).encode())
    # A lone class says nothing: it is often just the folder that a zip wraps its files in.
    if labels.values is not None and (labels.space.kind == "attributes" or len(labels.space.names) > 1):
        digest.update(json.dumps(labels.space.to_json()).encode())
        digest.update(np.ascontiguousarray(labels.values).data)
    return digest.hexdigest()[:32]
