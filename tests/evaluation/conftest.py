import json
import runpy
from pathlib import Path
from types import SimpleNamespace

import keras
import numpy as np
import pytest

from gsgan_keras.evaluation import NETWORKS, load_feature_net

ORACLES = Path(__file__).parents[1] / "oracles"


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """An empty cache for each test, and a default network that points nowhere outside."""
    monkeypatch.setenv("GSGAN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setitem(
        NETWORKS, "inception", NETWORKS["inception"]._replace(location=str(tmp_path / "none"))
    )


@pytest.fixture(scope="session")
def inputs():
    return SimpleNamespace(**runpy.run_path(str(ORACLES / "inputs.py")))


@pytest.fixture(scope="session")
def tfgan():
    return json.loads((ORACLES / "tfgan.json").read_text())


@pytest.fixture(scope="session")
def pytorch():
    with np.load(ORACLES / "pytorch.npz") as archive:
        return dict(archive)


@pytest.fixture(scope="session")
def fashion(inputs):
    with np.load(inputs.FASHION) as archive:
        return archive["images"].reshape(-1, 28, 28, 1), archive["labels"]


@pytest.fixture(scope="session")
def make_model():
    """A tiny network with 24 features and 5 logits."""

    def make(seed=1, activation="relu"):
        def dense(units, **options):
            initializer = keras.initializers.HeNormal(seed)
            return keras.layers.Dense(units, kernel_initializer=initializer, dtype="float32", **options)

        images = keras.Input((14, 14, 3))
        features = dense(24, activation=activation)(keras.layers.Flatten(dtype="float32")(images))
        return keras.Model(images, {"features": features, "logits": dense(5)(features)})

    return make


@pytest.fixture(scope="session")
def net(make_model):
    return load_feature_net(make_model())


@pytest.fixture
def images_seen(net, monkeypatch):
    """The number of images in each batch that `net` is given, leaving out its own two-image probe."""
    seen, stream = [], net.stream

    def counted(batches):
        for batch in batches:
            seen.extend([len(batch)] * (len(batch) > 2))
            yield batch

    monkeypatch.setattr(net, "stream", lambda batches: stream(counted(batches)))
    return seen
