"""TFDS's own builders, on examples that are prepared here. Nothing is downloaded."""

import io
import socket
import time

import numpy as np
import pytest
from PIL import Image

from gsgan_keras.data import Preprocessing, load
from tests.data import messy

tfds = pytest.importorskip("tensorflow_datasets")


@pytest.fixture(autouse=True)
def private(monkeypatch):
    # A stand-in in the user's own folder would be what their next run of the paper's config trains on.
    assert "gsgan-tfds-" in tfds.builder("cifar100").data_dir
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def prepare(builder, splits):
    builder._split_generators = lambda manager: {split: enumerate(rows) for split, rows in splits.items()}
    builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
    assert tfds.builder(builder.name).is_prepared()


def test_cifar100_has_its_fine_labels(refusal):
    images = np.random.default_rng(0).integers(0, 256, (100, 32, 32, 3), np.uint8)
    rows = [{"id": "", "image": image, "label": n, "coarse_label": n % 20} for n, image in enumerate(images)]
    builder = tfds.builder("cifar100")
    builder.info.features["label"].names = [f"fine{number}" for number in range(100)]
    prepare(builder, {"train": rows, "test": rows[:3]})

    data = load("tfds:cifar100")
    assert data.label_space.names[:2] == ("fine0", "fine1") and sorted(data.labels) == list(range(100))
    np.testing.assert_array_equal(data.images, images[data.labels])
    assert load("tfds:cifar100").fingerprint == data.fingerprint
    assert len(load("tfds:cifar100", split="test")) == 3
    assert len(load("tfds:cifar100", split="train[:10%]", labels=False)) == 10
    both = load("tfds:cifar100", split="all")
    np.testing.assert_array_equal(both.images, images[both.labels])
    assert "test, train, all" in refusal(load, "tfds:cifar100", split="val")


def test_celeb_a_has_its_attributes():
    features = tfds.builder("celeb_a").info.features

    def face(shade):
        row = {key: dict.fromkeys(features[key].keys(), 0) for key in ("landmarks", "identity")}
        attributes = {name: name == ("Male" if shade else "Young") for name in features["attributes"].keys()}  # noqa: SIM118
        image = io.BytesIO(messy.encode(Image.new("RGB", (178, 218), (shade, 0, 0)), "JPEG"))
        return row | {"attributes": attributes, "image": image}

    prepare(tfds.builder("celeb_a"), {"train": [face(0), face(200), face(200)], "validation": [face(0)]})
    data = load("tfds:celeb_a", Preprocessing(crop_size=178), attributes=["Young", "Male"])
    assert data.images.shape == (3, 128, 128, 3)
    assert data.labels.tolist() == [[0, 1] if image[0, 0, 0] > 100 else [1, 0] for image in data.images]
    assert load("tfds:celeb_a", split="val").labels.shape == (1, 40)


def test_an_unreachable_server_ends_quickly(refusal):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/images.zip"

        class Unreachable(tfds.core.GeneratorBasedBuilder):
            VERSION = tfds.core.Version("1.0.0")
            url_infos = {url: tfds.download.checksums.UrlInfo(1, "0" * 64, "images.zip")}  # noqa: RUF012

            def _info(self):
                features = tfds.features.FeaturesDict({"image": tfds.features.Image()})
                return tfds.core.DatasetInfo(builder=self, features=features)

            def _split_generators(self, manager):
                return {"train": self._generate_examples(manager.download(url))}

            def _generate_examples(self, path):
                yield 0, {"image": path}

        start = time.monotonic()
        message = refusal(load, "tfds:unreachable")
    assert time.monotonic() - start < 15
    assert f"{url} can't be reached" in message and "`data` at a local copy" in message


def test_a_failure_while_preparing_is_one_line(refusal):
    class OverQuota(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            features = tfds.features.FeaturesDict({"image": tfds.features.Image()})
            return tfds.core.DatasetInfo(builder=self, features=features)

        def _split_generators(self, manager):
            raise ValueError("Wrong checksum.\nMany lines of advice")

        def _generate_examples(self):
            yield from ()

    message = refusal(load, "tfds:over_quota")
    assert "Wrong checksum" in message and "`data` at a local copy" in message


@pytest.mark.parametrize(("name", "cause"), [("celeb_a", "checksum"), ("lsun/tower", "tensorflow-io")])
def test_downloads_that_would_fail_at_their_end_are_not_begun(name, cause, refusal, monkeypatch):
    monkeypatch.setattr(tfds.core.DatasetBuilder, "is_prepared", lambda self: False)
    monkeypatch.setattr(
        tfds.core.DatasetBuilder, "download_and_prepare", lambda self: pytest.fail("downloaded")
    )
    assert cause in refusal(load, f"tfds:{name}")


def test_a_misspelt_name(refusal):
    assert "Did you mean 'cifar100'" in refusal(load, "tfds:cifar1000")
