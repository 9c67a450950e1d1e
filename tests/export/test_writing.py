"""Where exports go, what is refused, and the command."""

import json
import shutil

import keras
import pytest
import tensorflow as tf
from keras import layers

import gsgan_keras as gs
from gsgan_keras.cli.main import main
from gsgan_keras.export import export_model
from gsgan_keras.export.destination import Destination
from tests import support
from tests.export import checks


@pytest.fixture
def draft(tmp_path_factory):
    folder = tmp_path_factory.mktemp("draft")
    (folder / "saved_model.pb").write_text("new")
    return folder


def listing(folder):
    return sorted(each.name for each in folder.iterdir())


def gan_ending_in(*last):
    generator = keras.Sequential([keras.Input((40,)), layers.Dense(48), *last, layers.Reshape((4, 4, 3))])
    return gs.GAN(generator, keras.Sequential([keras.Input((4, 4, 3)), layers.Flatten(), layers.Dense(1)]))


def test_the_next_version_is_taken_when_the_export_is_ready(tmp_path, draft):
    for name in ("2", "00009", "notes"):
        (tmp_path / name).mkdir()
    first, second = (Destination(tmp_path, "saved_model", "none", overwrite=True) for _ in range(2))
    assert (first.place(draft).name, second.place(draft).name) == ("10", "11")
    assert listing(tmp_path) == ["00009", "10", "11", "2", "notes"]


def test_a_named_version_is_replaced_only_on_request_and_only_whole(tmp_path, draft, monkeypatch):
    old = shutil.copytree(draft, tmp_path / "1") / "saved_model.pb"
    old.write_text("old")
    with pytest.raises(gs.UserError, match="`overwrite=True`"):
        Destination(old.parent, "saved_model", "none", overwrite=False)

    def full_disk(path):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr("gsgan_keras.files._flush", full_disk)
        Destination(old.parent, "saved_model", "none", overwrite=True).place(draft)
    assert (old.read_text(), listing(tmp_path)) == ("old", ["1"])
    Destination(old.parent, "saved_model", "none", overwrite=True).place(draft)
    assert (old.read_text(), listing(tmp_path)) == ("new", ["1"])


@pytest.mark.parametrize(
    ("out", "options", "message"),
    [
        ("a", {"format": "coreml"}, "saved_model, tflite"),
        ("a", {"format": "tflite", "quantize": "int4"}, "Did you mean 'int8'"),
        ("a.onnx", {"quantize": "int8"}, "`format='tflite'`"),
        ("a.tflite", {"format": "saved_model"}, "`format='tflite'`"),
        ("2024/photo", {"format": "tflite"}, "`overwrite=True`"),
        ("2024/photo", {"overwrite": True}, "is a file"),
        ("2024", {"overwrite": True}, "not a SavedModel"),
        ("a", {"names": ["cat"]}, "1 names"),
    ],
)
def test_mistakes_are_explained_and_lose_nothing(tmp_path, out, options, message):
    (tmp_path / "2024").mkdir()
    (tmp_path / "2024/photo").write_text("mine")
    with pytest.raises(gs.UserError, match=message):
        export_model(gan_ending_in(), tmp_path / out, **options)
    assert (listing(tmp_path), (tmp_path / "2024/photo").read_text()) == (["2024"], "mine")


@pytest.mark.parametrize(
    ("last", "options", "message"),
    [
        (lambda x: x + tf.random.normal(tf.shape(x)), {}, "grey levels, so nothing was written"),
        (tf.tanh, {"format": "tflite", "quantize": "int8", "min_psnr": 70}, "short of 70 dB"),
        (tf.math.bessel_i0e, {"format": "tflite"}, "no built-in form of BesselI0e"),
    ],
)
def test_a_failed_export_leaves_nothing_behind(tmp_path, last, options, message):
    with pytest.raises(gs.UserError, match=message):
        export_model(gan_ending_in(layers.Lambda(last)), tmp_path / "new/model", **options)
    assert listing(tmp_path) == []


def test_the_command_needs_the_run_folder_alone(tmp_path, monkeypatch, capsys):
    gan = support.small_gan()
    checkpoint = gs.callbacks.Checkpoint(tmp_path / "pets", names=["cat", "dog", "eel"])
    gan.fit(support.random_images(8), [0, 1, 2, 0] * 2, batch_size=4, callbacks=[checkpoint], verbose=0)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KERAS_BACKEND", "tensorflow")
    assert main(["export", "--run_dir=pets"]) == main(["export", "--run_dir=pets", "--quantize=float16"]) == 0
    assert listing(tmp_path / "saved_models") == ["pets", "pets-float16.tflite"]
    printed = capsys.readouterr().out
    assert all(printed.count(word) == 2 for word in ("Wrote", "size", "latency", "error"))

    version = tmp_path / "saved_models/pets/1"
    assert json.loads((version / "assets.extra/metadata.json").read_text())["names"] == ["cat", "dog", "eel"]
    inputs, expected = checks.live(gan)
    assert checks.largest_error(checks.Served(version)("serving_default", **inputs)["image"], expected) <= 1
    for file in (tmp_path / "saved_models").rglob("*"):
        for local in (tmp_path.parent, support.ROOT) if file.is_file() else ():
            assert bytes(local) not in file.read_bytes()


def test_the_shipped_model_is_small_and_draws_its_classes():
    version = support.ROOT / "saved_models/fashion/1"
    assert sum(each.stat().st_size for each in version.rglob("*")) < 3e6
    names = json.loads((version / "assets.extra/metadata.json").read_text())["names"]
    real = gs.load_data("builtin:fashion")
    means = [real.images[real.labels == label].mean(0) for label in range(10)]
    served = checks.Served(version)
    for name in ("Trouser", "Sneaker", "Bag"):
        mean = served.pictures(seed=range(16), label=[names.index(name)] * 16).mean(0)
        assert (
            real.label_space.names[min(range(10), key=lambda label: ((means[label] - mean) ** 2).sum())]
            == name
        )
