"""The standard FID network, against pytorch-fid and torch-fidelity on random weights."""

import collections
import functools
import hashlib
import http.server
import json
import os
import pickle
import threading

import numpy as np
import pytest

from gsgan_keras import files
from gsgan_keras.errors import UserError
from gsgan_keras.evaluation import NETWORKS, Evaluator, evaluate, load_feature_net
from gsgan_keras.pretrained import download, inception_2015, is_program
from gsgan_keras.pretrained.pytorch_files import read_state_dict
from tests.oracles import inputs
from tests.support import ROOT, assert_close, finish, side_python, start

ORACLES = ROOT / "tests/oracles"
NAMES = ["inception", "inception-pytorch-fid"]


@pytest.mark.parametrize("form", ["zip", "legacy"])
def test_both_of_pytorchs_formats_are_read(form):
    found, grid = read_state_dict(ORACLES / f"views-{form}.pth"), np.arange(24).reshape(2, 3, 4)
    expected = {"whole": grid, "view": grid[1, 1:].T, "count": 7, "parameter": [1, 1]}
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_array_equal(found[name], value)


def test_a_file_of_weights_runs_none_of_its_code(tmp_path):
    class Program:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "weights.pth").write_bytes(pickle.dumps(collections.OrderedDict(a=Program())))
    with pytest.raises(UserError, match="it would run"):
        load_feature_net(tmp_path / "weights.pth")
    assert not (tmp_path / "ran").exists() and not is_program(f"inception:{tmp_path}/weights.pth")


@pytest.mark.parametrize("name", NAMES)
def test_features_and_logits_agree_with_those_recorded(name, monkeypatch):
    recorded = np.load(ORACLES / "inception_2015.npz")
    weights = inputs.random_inception(json.loads(recorded["shapes"].item()))
    monkeypatch.setattr(inception_2015, "read_state_dict", lambda path: weights)
    net = load_feature_net(f"{name}:{ORACLES}/views-zip.pth")
    net.batch_size = 1
    ((features, logits),) = net.stream([inputs.inception_images()[:1]])
    assert (net.network, net.precision) == (name, "float32")
    assert_close(features, recorded[f"{name}/features"], 1e-4)
    if name == "inception":
        assert_close(logits, recorded["inception/logits"], 1e-4)


@pytest.mark.slow
def test_scores_agree_with_both_packages_from_both_formats(tmp_path):
    finish(start(ORACLES / "record_inception_2015.py", tmp_path, python=side_python("peers")))
    recorded, images = np.load(tmp_path / "recorded.npz"), inputs.inception_images()
    for name in NAMES:
        for form in ("zip", "legacy"):
            net = load_feature_net(f"{name}:{tmp_path}/inception-{form}.pth")
            ((features, logits),) = net.stream([images])
            found = evaluate(*np.split(images, 2), feature_net=net) | {"features": features, "logits": logits}
            for key in (key for key in recorded if key.startswith(f"{name}/")):
                assert_close(found[key.partition("/")[2]], recorded[key], 1e-4, key)


@pytest.fixture
def release(tmp_path, monkeypatch):
    """Points the default network at a loopback server, and gives the file that it serves."""
    (path := tmp_path / "weights.pth").write_bytes(b"the published file")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/weights.pth"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setitem(NETWORKS, "inception", NETWORKS["inception"]._replace(location=url))
        yield path, url
        server.shutdown()


def test_a_download_is_kept_only_if_it_has_the_right_hash(release):
    path, url = release
    ways = r"SHA-256.*`feature_net='inception:PATH'`.*inception-torchvision.*`evaluate_every=0`"
    with pytest.raises(UserError, match=ways):
        Evaluator(inputs.inception_images())
    assert not list(files.cache_dir("networks").glob("*.pth"))
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    kept = download.from_url(url, digest)
    path.unlink()
    assert download.from_url(url, digest) == kept and kept.read_bytes() == b"the published file"
