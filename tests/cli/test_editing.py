"""The default StarGAN from the command line, on users' own photos."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

import gsgan_keras as gs
from gsgan_keras.runs.resolving import resolve
from tests.support import ROOT, random_images, small_editor

pytestmark = pytest.mark.xdist_group("editing")


@pytest.fixture(scope="module")
def editor_file(tmp_path_factory):
    return gs.export_model(small_editor(), tmp_path_factory.mktemp("editor") / "editor.keras").path


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (
            {},
            {
                "generator": "editor",
                "discriminator": "pretrained",
                "minutes": 20,
                "steps": None,
                "n_critic": 1,
            },
        ),
        (
            {"steps": 9, "discriminator": "paper"},
            {"generator": "editor", "minutes": None, "evaluate_every": 0},
        ),
        (
            {"generator": "paper"},
            {"discriminator": "paper", "steps": 40_000, "n_critic": 5, "loss": "wgan_gp"},
        ),
        ({"residual_blocks": 3}, {"generator": "paper", "width": None}),
    ],
)
def test_the_editor_and_its_plan_are_the_default(given, expected, tmp_path):
    resolved = resolve({"data": "builtin:fashion", "model": "stargan", "run_dir": tmp_path, **given})
    planned = vars(resolved.settings) | resolved.settings.plan(
        resolved.settled, False, *resolved.settings.load()
    )
    assert {name: planned[name] for name in expected} == expected


def test_photos_come_back_upright_at_their_own_sizes(gsgan, editor_file, tmp_path):
    wide, exif = random_images(1, 150)[0, :90], Image.Exif()
    exif[0x0112] = 6
    (tmp_path / "photos").mkdir()
    Image.fromarray(np.rot90(wide)).save(tmp_path / "photos/wide.png", exif=exif)
    Image.fromarray(wide[:40, :20, 0]).save(tmp_path / "photos/grey.png")
    model, translate = (
        gs.load_run(editor_file).model,
        ("translate", f"--run_dir={editor_file}", "--overwrite"),
    )
    to = "--to=-hat" if model.targets_for([wide])[0, 2] else "--to=hat"
    gsgan(*translate, "--input=photos", to, "--out=out")
    edited = np.asarray(Image.open(tmp_path / "out/wide.png"))
    assert (edited != wide).any(axis=(0, 2)).nonzero()[0][[0, -1]].tolist() == pytest.approx([30, 119], abs=2)
    assert Image.open(tmp_path / "out/grey.png").size == (20, 40)
    gsgan(*translate, "--input=photos/wide.png", to, "--out=one.png")
    np.testing.assert_array_equal(Image.open(tmp_path / "one.png"), edited)
    gsgan(*translate, "--input=photos/wide.png", "--box=0,0,40,40", "--strength=2", "--out=boxed")
    changed = sum(np.asarray(Image.open(path)) != wide for path in (tmp_path / "boxed").glob("*.png"))
    assert changed[:40, :40].any() and not changed[40:].any() and not changed[:, 40:].any()
    gsgan(*translate, "--input=photos", to, "--out=small.npz")
    assert np.load(tmp_path / "small.npz")["images"].shape == (2, 32, 32, 3)
    assert "photo of 20x40" in gsgan(*translate, "--input=photos", "--box=0,0,40,40", fails=True)
    assert "four numbers" in gsgan(*translate, "--input=photos", "--box=face", fails=True)


def test_a_stored_editor_opens_resumes_and_is_scored_on_held_out_images(gsgan, feature_net, tmp_path):
    """These files stand for users' runs. Never write them again."""
    shutil.copytree(ROOT / "tests/fixtures/format2", tmp_path, dirs_exist_ok=True)
    saved = np.load("data.npz")
    for source in ("editor", "editor.keras"):
        found = gs.load_run(source).model.translate(saved["images"][:4], 1)
        assert np.abs(found.astype(int) - np.load("edited.npy")).max() <= 1
    assert "Resuming at step 2" in gsgan("train", "--run_dir=editor", "--steps=3")
    np.savez(
        "split.npz",
        x_train=saved["images"],
        y_train=saved["labels"],
        x_val=saved["images"][:6],
        y_val=[0, 1] * 3,
    )
    out = gsgan(
        "evaluate", "--run_dir=editor", "--real=split.npz", f"--feature_net={feature_net}", "--out=out.json"
    )
    assert all(f"\n{name} " in out for name in ("hits", "psnr", "fid", "unedited_fid"))
    protocol = json.loads((tmp_path / "out.json").read_text())["protocol"]
    assert (protocol["inputs"], protocol["fake_count"]) == ("held-out split", 6)
