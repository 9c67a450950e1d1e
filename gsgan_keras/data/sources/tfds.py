"""TensorFlow Datasets, by name: a dataset's `image`, with its `attributes` or `label`."""

import contextlib
import functools
import importlib.util
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gsgan_keras import files
from gsgan_keras.data.sources import layout
from gsgan_keras.data.sources.base import Opener, Request, Source
from gsgan_keras.errors import UserError, unknown_name
from gsgan_keras.labels import Labels
from gsgan_keras.names import abridge, numbered

_REMEDY = "Point `data` at a local copy instead: the dataset's own download, a folder, a zip or an .npz."


@contextlib.contextmanager
def _explained(doing: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # Each dataset's code fails in its own way, and at length.
        reason = " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__
        raise UserError(f"Can't {doing}: {reason}. {_REMEDY}") from error


def _check_download(builder: Any) -> None:
    """Asks the dataset's server once. TFDS itself retries for over three minutes, with no timeout."""
    import requests

    if builder.name == "lsun" and not importlib.util.find_spec("tensorflow_io"):
        raise ValueError("it needs tensorflow-io")
    if not any(Path(builder.data_dir_root, "downloads", "manual").glob("*")):
        if builder.name == "celeb_a":
            raise ValueError("it usually fails its checksum")
        for url in [url for url in builder.url_infos or () if url.startswith("http")][:1]:
            with (
                contextlib.suppress(requests.RequestException),
                requests.get(url, stream=True, timeout=10) as got,
            ):
                if got.status_code < 500:
                    return
            raise ValueError(f"{url} can't be reached")


def source(name: str, request: Request) -> Source:
    with _explained(f"open {request.title}"):
        importlib.import_module("gsgan_keras.backend").tensorflow()
        import tensorflow_datasets as tfds

        try:
            builder, kinds = tfds.builder(name), tfds.features
        except tfds.core.DatasetNotFoundError:
            mistake = str(unknown_name("dataset", name, tfds.list_builders(with_community_datasets=False)))
            raise UserError(
                f"{mistake.partition(' Choose')[0]} See tensorflow.org/datasets/catalog."
            ) from None
        features = dict(builder.info.features.items())

    def find(usual: str, kind: type) -> str:
        keys = [key for key, feature in features.items() if isinstance(feature, kind)]
        return usual if usual in keys else keys[0] if len(keys) == 1 else ""

    if not (image := find("image", kinds.Image)):
        raise UserError(f"{request.title} has no single image feature. It has: {abridge([*features])}.")
    if not builder.is_prepared():
        with _explained(f"download {request.title}"), contextlib.redirect_stdout(io.StringIO()):
            _check_download(builder)
            with files.locked(files.cache_dir("tfds")):  # Another worker may prepare it while this one waits.
                (builder := tfds.builder(name)).download_and_prepare()
    with _explained(f"read {request.title}"):
        if "[" not in (split := request.split or ""):  # A slice, such as train[:10%], is TFDS's to parse.
            split = "+".join(sorted(layout.pick_split(request, [*map(str, builder.info.splits)])))
        count = builder.info.splits[split].num_examples

    def column(key: str, length: int = count, **decoders: Any) -> Iterator[Any]:
        options = {
            "split": split,
            "read_config": tfds.ReadConfig(try_autocache=False),
        }  # Or it holds them all.
        with _explained(f"read {request.title}"):
            rows = builder.as_dataset(
                decoders=tfds.decode.PartialDecoding({key: True}, decoders or None), **options
            )
            yield from (each[key] for each in rows.take(length).batch(256).as_numpy_iterator())

    def items(positions: Sequence[int]) -> Iterator[Opener]:
        batches = column(image, len(positions), **{image: tfds.decode.SkipDecoding()})
        return (functools.partial(io.BytesIO, encoded) for batch in batches for encoded in batch)

    def labels(attributes: Sequence[str]) -> Labels:
        table = features["attributes"] if find("attributes", kinds.FeaturesDict) == "attributes" else {}
        if names := sorted(
            key for key, each in table.items() if each.np_dtype == np.bool_ and not each.shape
        ):
            rows = [np.stack([batch[name] for name in names], 1) for batch in column("attributes")]
            return Labels.of("attributes", names, np.concatenate(rows))
        key = find("label", kinds.ClassLabel)
        if not key or ((values := np.concatenate(list(column(key)))) < 0).all():  # Answers may be withheld.
            return Labels()
        if unlabelled := int((values < 0).sum()):
            raise UserError(
                f"{request.title} has {unlabelled:,} images with no class. Choose another `split`."
            )
        return Labels.of("classes", features[key].names, values)

    version = "".join(map(files.stamp, Path(builder.data_dir).glob("dataset_info.json")))  # None in a bucket.
    return Source(
        request, (builder.data_dir, split), version, numbered(count), items, labels, labels_are_slow=True
    )
