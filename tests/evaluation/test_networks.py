import functools
import http.server
import shutil
import sys
import threading
from pathlib import Path

import keras
import numpy as np
import pytest
from safetensors.numpy import save_file

from gsgan_keras import files
from gsgan_keras.errors import UserError
from gsgan_keras.evaluation import NETWORKS, Evaluator, evaluate, load_feature_net

IMAGES = np.random.RandomState(0).randint(0, 256, (5, 8, 8, 3), dtype="uint8")


def save_inception_stand_in(folder, classes=1008):
    """A SavedModel with the signature of TF-GAN's module. Its outputs are the first pixels of its input."""
    tf = pytest.importorskip("tensorflow")

    @tf.function(input_signature=[tf.TensorSpec((None, None, None, 3), tf.float32)], autograph=False)
    def call(images):
        flat = tf.reshape(tf.ensure_shape(images, (None, 299, 299, 3)), (-1, 299 * 299 * 3))
        return {"pool_3": flat[:, None, None, :2048], "logits": flat[:, :classes] * module.scale}

    module = tf.Module()
    module.scale, module.__call__ = tf.Variable(2.0), call
    tf.saved_model.save(module, str(folder))
    return folder


@pytest.fixture(scope="module")
def module_folder(tmp_path_factory):
    return save_inception_stand_in(tmp_path_factory.mktemp("hub") / "module")


@pytest.fixture
def hub(module_folder, tmp_path, monkeypatch):
    """Points the default network at a loopback server, and gives the archive that it serves."""
    archive = Path(shutil.make_archive(str(tmp_path / "module"), "gztar", module_folder))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/module.tar.gz?tf-hub-format=compressed"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setitem(NETWORKS, "inception", NETWORKS["inception"]._replace(location=url))
        yield archive
        server.shutdown()


def test_the_2015_module_gets_signed_images_resized_as_in_tensorflow_1(module_folder):
    ((features, logits),) = load_feature_net(f"inception:{module_folder}", "bfloat16").stream([IMAGES])
    top_row = np.interp(np.arange(299) * 8 / 299, np.arange(8), IMAGES[0, 0, :, 0] / 127.5 - 1)
    assert (features.shape, logits.shape) == ((5, 2048), (5, 1008))
    np.testing.assert_allclose(features[0, : 299 * 3 : 3], top_row, atol=1e-5)
    np.testing.assert_allclose(logits, 2 * features[:, :1008])


def test_a_module_is_downloaded_once_and_is_the_same_as_a_local_copy(hub, module_folder):
    grey = IMAGES[..., :1]
    scores = evaluate(grey, 255 - grey, metrics=["is", "kid"])
    assert scores["protocol"].items() >= {"network": "inception", "precision": "float32"}.items()
    for local in (hub, str(module_folder), module_folder / "saved_model.pb"):
        assert load_feature_net(local).weights == scores["protocol"]["weights"]
    hub.unlink()
    assert load_feature_net().weights == scores["protocol"]["weights"]


@pytest.mark.parametrize(
    "damage",
    [
        Path.unlink,
        lambda path: path.write_text("<html>Sign in to this network</html>"),
        lambda path: path.write_bytes(path.read_bytes()[:-6]),
    ],
)
def test_a_failed_download_gives_the_ways_forward_and_is_not_cached(hub, damage):
    intact = hub.read_bytes()
    damage(hub)
    ways = r"`feature_net='inception:PATH'`.*inception-torchvision.*`evaluate_every=0`"
    with pytest.raises(UserError, match=ways) as error:
        Evaluator(IMAGES)
    assert "\n" not in str(error.value)
    assert not any(path.is_dir() for path in files.cache_dir("networks").iterdir())
    hub.write_bytes(intact)
    assert load_feature_net().network == "inception"


def test_another_saved_model_does_not_pass_for_the_2015_graph(tmp_path):
    with pytest.raises(UserError, match=r"\[2048, 1001\]"):
        load_feature_net(save_inception_stand_in(tmp_path / "other", classes=1001))


@pytest.mark.parametrize(
    ("net", "message"),
    [
        ("inception-torchvison", "Did you mean 'inception-torchvision'"),
        ("inception-torchvision:{}/missing", "no such file or folder"),
        ("{}", "is not a feature network"),
        ("{}/other.safetensors", "it has no 'fc.weight'"),
    ],
)
def test_a_wrong_name_or_path_is_a_user_error(tmp_path, net, message):
    save_file({"x": np.zeros(1)}, tmp_path / "other.safetensors")
    with pytest.raises(UserError, match=message):
        load_feature_net(net.format(tmp_path))


def test_a_missing_extra_is_named_before_anything_is_downloaded(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "keras_hub", None)
    with pytest.raises(UserError, match=r"pip install 'gsgan-keras\[dinov2\]'"):
        load_feature_net(f"dinov2:{tmp_path}")


def test_a_keras_model_gets_signed_images_and_its_feature_maps_are_averaged():
    net = load_feature_net(keras.Sequential([keras.Input((None, None, 3)), keras.layers.Identity()]))
    np.testing.assert_allclose(net.features(IMAGES), IMAGES.mean(axis=(1, 2)) / 127.5 - 1, atol=1e-6)
    assert not net.has_logits and net.resize == "none"


def test_a_keras_model_with_a_uint8_input_gets_bytes():
    model = keras.Sequential([keras.Input((8, 8, 3), dtype="uint8"), keras.layers.Flatten()])
    np.testing.assert_array_equal(load_feature_net(model).features(IMAGES), IMAGES.reshape(5, -1))


def test_a_subclassed_model_works():
    class Corner(keras.Model):
        def call(self, images):
            return images[:, 0, 0]

    scores = evaluate(IMAGES, IMAGES, feature_net=Corner())
    assert scores["fid"] == pytest.approx(0, abs=1e-9) and "is" in scores["protocol"]["omitted"]


def test_a_keras_file_is_the_same_network_as_its_model(make_model, net, tmp_path):
    make_model().save(tmp_path / "mine.keras")
    assert load_feature_net(str(tmp_path / "mine.keras")).protocol((8, 8, 3)) == net.protocol((8, 8, 3))


def test_a_keras_file_that_holds_code_is_refused(tmp_path):
    keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Lambda(lambda x: x)]).save(tmp_path / "code.keras")
    with pytest.raises(UserError, match="Load it in Python"):
        load_feature_net(tmp_path / "code.keras")


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        (lambda: [keras.layers.Dense(2)], "no weights yet"),
        (lambda: [keras.Input((9,)), keras.layers.Dense(2)], r"takes \(None, 9\)"),
        (lambda: [keras.Input((8, 8, 1)), keras.layers.Flatten()], "takes grey images"),
        (lambda: [keras.Input((8, 8, 3)), keras.layers.Rescaling(float("inf"))], "not finite"),
    ],
)
def test_an_unfit_keras_model_is_refused_at_once(layers, message):
    with pytest.raises(UserError, match=message):
        Evaluator(IMAGES, feature_net=keras.Sequential(layers()))
