"""TensorFlow Datasets, by name."""

import contextlib
import functools
import importlib.util
import io
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gsgan_keras import files
from gsgan_keras.data.sources import layout
from gsgan_keras.data.sources.base import Opener, Source, stamp
from gsgan_keras.errors import UserError, unknown_name
from gsgan_keras.labels import Labels
from gsgan_keras.names import abridge, numbered

_REMEDY = "Point `data` at a local copy instead: a folder, a zip or an .npz of the images."
_CONNECT_SECONDS = 10


class TfdsSource(Source):
    """A dataset's `image`, with its `attributes` or `label`. It is downloaded on first use."""

    labels_are_slow = True

    def __init__(self, name: str, split: str | None) -> None:
        super().__init__(f"tfds:{name}")
        try:
            importlib.import_module("gsgan_keras.backend").tensorflow()
            import tensorflow_datasets as tfds
        except ImportError as error:
            raise UserError(f"{self.title} needs {error.name}, which is not installed. {_REMEDY}") from None
        self._tfds = tfds
        with self._explained("open"):
            try:
                self._builder = builder = tfds.builder(name)
            except tfds.core.DatasetNotFoundError:
                known = tfds.list_builders(with_community_datasets=False)
                mistake = str(unknown_name("dataset", name, known)).partition(" Choose from")[0]
                raise UserError(f"{mistake} The names are at tensorflow.org/datasets/catalog.") from None
            features = builder.info.features
            self._features = (
                dict(features.items()) if isinstance(features, tfds.features.FeaturesDict) else {}
            )
        self._image_key = self._find("image", tfds.features.Image)
        if not self._image_key:
            raise UserError(
                f"{self.title} has no single image feature. It has: {abridge([*self._features])}."
            )
        with self._explained("download"):
            self._prepare()
        with self._explained("read"):
            splits = builder.info.splits
            if not (split and "[" in split):  # A slice, such as train[:10%], is TFDS's to parse.
                split = "+".join(
                    sorted(layout.pick_split(self.title, [*map(str, splits)], split, self.notes))
                )
            self._split = split
            self.names = numbered(splits[split].num_examples)
        if not self.names:
            raise UserError(f"Found no images in the split {split} of {self.title}.")
        self.identity = (builder.data_dir, split)
        description = Path(builder.data_dir, "dataset_info.json")
        self.version = stamp(description) if description.exists() else ""  # It may be in a bucket.

    @contextlib.contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except UserError:
            raise
        except Exception as error:  # Each dataset's code fails in its own way, and at length.
            reason = " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__
            raise UserError(f"Can't {verb} {self.title}: {reason}. {_REMEDY}") from error

    def _find(self, usual_key: str, kind: type) -> str | None:
        """The feature of this kind: the only one, or the one with the usual name."""
        keys = [key for key, feature in self._features.items() if isinstance(feature, kind)]
        return usual_key if usual_key in keys else keys[0] if len(keys) == 1 else None

    def _prepare(self) -> None:
        from filelock import FileLock

        if self._builder.is_prepared():
            return
        self._check_server()
        folder = files.cache_dir("images")
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "tfds.lock"), contextlib.redirect_stdout(io.StringIO()):
            # Made anew, because another worker may have prepared the data while this one waited.
            self._builder = self._tfds.builder(self.title.removeprefix("tfds:"))
            self._builder.download_and_prepare()

    def _check_server(self) -> None:
        """Asks the dataset's server once. TFDS itself retries for over three minutes, with no timeout."""
        import requests

        url = next((url for url in self._builder.url_infos or () if url.startswith("http")), None)
        placed_by_hand = any(Path(self._builder.data_dir_root, "downloads", "manual").glob("*"))
        if self._builder.name == "lsun" and not importlib.util.find_spec("tensorflow_io"):
            raise UserError(
                f"{self.title} needs tensorflow-io. Point `data` at LSUN's own *_lmdb folder instead."
            )
        if self._builder.name == "celeb_a" and not placed_by_hand:
            raise UserError(
                f"The download of {self.title} usually fails its checksum. Get CelebA from its authors or from Kaggle, "
                "and point `data` at that folder or zip."
            )
        if not url or placed_by_hand:
            return
        try:
            with requests.get(url, stream=True, timeout=_CONNECT_SECONDS) as response:
                fault = f"answers with error {response.status_code}" if response.status_code >= 500 else None
        except requests.RequestException:
            fault = "can't be reached"
        if fault:
            raise UserError(f"Can't download {self.title}: {url} {fault}. {_REMEDY}")

    def _read(self, key: str, **decoders: Any) -> Any:
        """One feature of every example, in a fixed order."""
        return self._builder.as_dataset(
            split=self._split,
            shuffle_files=False,
            decoders=self._tfds.decode.PartialDecoding({key: True}, decoders=decoders or None),
            read_config=self._tfds.ReadConfig(try_autocache=False),  # That would hold it all in memory.
        )

    def sample(self, count: int) -> Iterator[Opener]:
        return itertools.islice(self.items(), count)

    def items(self) -> Iterator[Opener]:
        key = str(self._image_key)
        with self._explained("read"):
            for batch in self._read(key, **{key: self._tfds.decode.SkipDecoding()}).batch(32):
                for encoded in batch[key].numpy():
                    yield functools.partial(io.BytesIO, encoded)

    def _column(self, key: str) -> Iterator[Any]:
        with self._explained("read"):
            yield from (batch[key] for batch in self._read(key).batch(1024).as_numpy_iterator())

    def labels(self, attributes: Sequence[str]) -> Labels:
        kinds = self._tfds.features
        if isinstance(table := self._features.get("attributes"), kinds.FeaturesDict):
            names = sorted(name for name, one in table.items() if one.np_dtype == np.bool_ and not one.shape)
            if names:
                rows = [np.stack([batch[name] for name in names], 1) for batch in self._column("attributes")]
                return Labels.of("attributes", names, np.concatenate(rows))
        if not (key := self._find("label", kinds.ClassLabel)):
            return Labels()
        values = np.concatenate(list(self._column(key)))
        if (values < 0).all():  # A test split whose answers are withheld.
            return Labels()
        if unlabelled := int((values < 0).sum()):
            raise UserError(f"{self.title} has {unlabelled:,} images with no class. Choose another `split`.")
        return Labels.of("classes", self._features[key].names, values)
