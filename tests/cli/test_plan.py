"""Training with no flags: the plan, its minutes, the best state and the verdict."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import gsgan_keras as gs
from gsgan_keras.pretrained import resnet18
from gsgan_keras.runs import checkpoints, history
from gsgan_keras.runs.folder import RunFolder
from gsgan_keras.runs.resolving import resolve
from tests.cli.conftest import unoptimized
from tests.support import assert_identical, random_images

pytestmark = pytest.mark.xdist_group("plan")
SMALL = {"width": 8, "d_width": 2, "batch_size": 4, "shortcut": "sngan", "evaluate_count": 20}
FLAGS = [f"--{name}={value}" for name, value in SMALL.items()]


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plan")
    np.savez(folder / "data.npz", images=random_images(24, 32, 1))
    with unoptimized():  # As the tests' own runs are, or the two would round differently.
        return gs.train(folder / "data.npz", run_dir=folder / "run", minutes=0.001, **SMALL)


@pytest.fixture
def run(first, tmp_path):
    return RunFolder(shutil.copytree(first.path, tmp_path / "run"))


@pytest.mark.parametrize(
    ("given", "accelerator", "expected"),
    [
        ({}, False, {"minutes": 20, "steps": None, "width": 16, "batch_size": 16, "shared_fakes": True}),
        ({"minutes": 5}, True, {"minutes": 5, "width": 32, "batch_size": 32}),
        (
            {"steps": 9, "width": 3, "n_critic": 2},
            False,
            {"minutes": None, "steps": 9, "width": 3, "shared_fakes": False, "pairing": 0},
        ),
        (
            {"discriminator": "paper"},
            False,
            {"minutes": None, "steps": 50_000, "width": None, "prefer_best": False},
        ),
    ],
)
def test_the_plan_fills_in_what_is_left_open(given, accelerator, expected, tmp_path):
    np.savez(tmp_path / "data.npz", images=random_images(3, 200))
    resolved = resolve({"data": tmp_path / "data.npz", "run_dir": tmp_path / "run", **given})
    (data,) = resolved.settings.load()
    planned = vars(resolved.settings) | resolved.settings.plan(resolved.settled, accelerator, data)
    assert data.images.shape[1] == (128 if "discriminator" in given else 64)
    assert {name: planned[name] for name in expected} == expected


@pytest.mark.slow
def test_more_minutes_go_on_and_end_as_so_many_steps_would(first, run, gsgan):
    assert first.model.step == 1
    assert "has had its 0.001 minutes" in gsgan("train", "--run_dir=run")
    spent = history.read(run, "time")[-1]["seconds"]
    out = gsgan("train", "--run_dir=run", f"--minutes={(spent + 0.5) / 60}")
    assert "Plan: " in out and "GB of memory" in out and "Resuming at step 1." in out
    ours = checkpoints.read_newest(run)[0]
    gsgan(
        "train",
        f"--data={first.path.parent / 'data.npz'}",
        *FLAGS,
        f"--steps={ours['step']}",
        "--run_dir=whole",
    )
    assert_identical(ours, checkpoints.read_newest(RunFolder("whole"))[0])
    assert sum(resnet18.SHA256 in name for name in ours) == 1 and run.saved_steps()[0].stat().st_size < 2e6
    page = run.report.read_text()
    assert all(text in page for text in ('class="verdict', "Real images", "Does it copy?"))


def test_commands_take_the_best_state_and_need_no_frozen_weights(run, gsgan, monkeypatch):
    later = checkpoints.read(run.checkpoint(1)) | {"step": np.int32(7)}
    np.savez(run.checkpoint(7), **later)
    monkeypatch.setattr(resnet18, "_weights", None)
    assert "from step 1." in gsgan("sample", "--run_dir=run")
    assert "from step 7." in gsgan("sample", "--run_dir=run", "--checkpoint=last", "--overwrite")
    gsgan("export", "--run_dir=run", "--out=1")
    assert json.loads(Path("1/assets.extra/metadata.json").read_text())["step"] == 1


def test_a_few_real_images_get_a_thousand_samples(first, run, gsgan, feature_net):
    real = f"--real={first.path.parent / 'data.npz'}"
    assert "fake_count 1000;" in gsgan("evaluate", "--run_dir=run", real, f"--feature_net={feature_net}")


@pytest.mark.slow
def test_a_run_grows_to_the_next_size(first, gsgan):
    data = f"--data={first.path.parent / 'data.npz'}"
    gsgan(
        "train",
        data,
        f"--init_from={first.path}",
        "--image_size=64",
        "--steps=1",
        "--g_learning_rate=0",
        "--batch_size=2",
        "--evaluate_every=0",
        "--run_dir=big",
    )
    small, big = (checkpoints.read_newest(RunFolder(path))[0] for path in (first.path, "big"))
    for name in (name for name in small if name.startswith("generator/") and name.endswith("kernel")):
        np.testing.assert_array_equal(big[name], small[name])
    assert np.corrcoef(*(each["pairing/pairing/directions"].ravel() for each in (small, big)))[0, 1] > 0.5
    assert gs.load_run("big").model.generate(1).shape == (1, 64, 64, 1)


def test_offline_one_line_says_what_to_do_and_a_local_copy_serves(run, gsgan, monkeypatch):
    weights = load_file(resnet18._download())
    save_file(weights | {"conv1.weight": weights["conv1.weight"] * 2}, "other.safetensors")
    shutil.copy(resnet18._download(), "model.safetensors")

    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    monkeypatch.setattr(resnet18, "_loaded", {})
    resume = ("train", "--run_dir=run")
    assert "pass its path as --pretrained_weights" in gsgan(*resume, fails=True)
    assert "not ResNet-18's" in gsgan(*resume, "--pretrained_weights=run/run.json", fails=True)
    assert "another model: discriminator/backbone/sha256-" in gsgan(
        *resume, "--pretrained_weights=other.safetensors", fails=True
    )
    assert "has had its" in gsgan(*resume, "--pretrained_weights=.")
