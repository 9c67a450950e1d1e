import contextlib

import keras
import pytest
import tensorflow as tf

from gsgan_keras.cli.main import main
from tests.support import TINY_GAN, TINY_STARGAN


@contextlib.contextmanager
def unoptimized():
    """Optimizing a graph takes far longer than its few steps here. Tests in processes of their own have it on."""
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    try:
        yield
    finally:
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": False})


@pytest.fixture(autouse=True)
def quick_graphs():
    with unoptimized():
        yield


@pytest.fixture
def gsgan(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, in an empty folder. With `fails`, returns its one line of error."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=False):
        status = main([str(each) for each in arguments])
        out, errors = capsys.readouterr()
        run.errors = errors
        assert status == fails, errors
        if fails:
            assert errors.startswith("gsgan: ") and errors.count("\n") == 1, errors
        return errors if fails else out

    return run


@pytest.fixture(scope="session")
def feature_net(tmp_path_factory):
    path = tmp_path_factory.mktemp("features") / "pooled.keras"
    layers = [keras.Input((32, 32, 3)), keras.layers.AveragePooling2D(16), keras.layers.Flatten()]
    keras.Sequential(layers).save(path)
    return path


def trained(tmp_path_factory, *flags):
    folder = tmp_path_factory.mktemp("run")
    with unoptimized():
        assert main(["train", *flags, "--steps=2", f"--run_dir={folder}"]) == 0
    keras.config.set_dtype_policy("float32")
    return folder


@pytest.fixture(scope="session")
def gan_run(tmp_path_factory, feature_net):
    scoring = ["--evaluate_every=1", "--evaluate_count=20", f"--feature_net={feature_net}", "--metrics=fid"]
    return trained(tmp_path_factory, *TINY_GAN, "--g_spectral_norm", *scoring)


@pytest.fixture(scope="session")
def stargan_run(tmp_path_factory):
    return trained(tmp_path_factory, *TINY_STARGAN, "--n_critic=1")
