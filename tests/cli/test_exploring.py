"""Picking, varying, filming and projecting, on the model that the repository ships."""

import shutil
import sys
import types
import zipfile

import imageio_ffmpeg
import keras
import numpy as np
import pytest
from PIL import Image

import gsgan_keras as gs
from tests.support import ROOT, random_images, small_gan

pytestmark = pytest.mark.xdist_group("exploring")
SHIPPED = ROOT / "saved_models/flowers.keras"


@pytest.fixture(scope="module")
def flowers():
    return gs.load_run(SHIPPED)


@pytest.fixture
def sample(gsgan, flowers, monkeypatch):
    monkeypatch.setattr("gsgan_keras.runs.run.load_run", lambda *_: flowers)  # Once is enough.
    return lambda *flags, **options: gsgan("sample", f"--run_dir={SHIPPED}", "--overwrite", *flags, **options)


def test_the_shipped_model_is_small_and_its_flowers_have_their_colours(flowers):
    assert SHIPPED.stat().st_size < 5e6 and flowers.preprocessing.image_size == 64
    sunflowers, roses = (
        flowers.model.generate(16, name, seed=0)[:, 16:48, 16:48].mean((0, 1, 2))
        for name in ("sunflowers", "roses")
    )
    assert sunflowers[1] > sunflowers[2] + 30 and roses[0] > roses[1] + 30
    assert flowers._repr_png_().startswith(b"\x89PNG")


def test_picks_variations_and_saved_latents(sample, flowers):
    images = flowers.model.generate(8, seed=3)
    sample("--seed=3", "--pick=7,2", "--out=picked.npz")
    np.testing.assert_array_equal(np.load("picked.npz")["images"], images[[7, 2]])
    sample("--latents=picked.npz", "--pick=1", "--out=one.png")
    np.testing.assert_array_equal(Image.open("one.png"), images[2])
    distances = []
    for variation in (0.1, 0.5):
        sample("--latents=picked.npz", f"--variation={variation}", "--count=4", "--out=near.npz")
        rows = np.load("near.npz")["images"].reshape(2, 4, -1).astype(int)
        np.testing.assert_array_equal(rows[:, 0], images[[7, 2]].reshape(2, -1))
        distances.append(np.abs(rows[:, 1:] - rows[:, :1]).mean())
    assert 0 < 1.5 * distances[0] < distances[1]
    assert "from 0 to 1," in sample("--latents=picked.npz", "--pick=2", fails=True)
    assert "has no latents" in sample("--latents=one.png", fails=True)
    np.savez("other.npz", latents=np.zeros((2, 5)))
    assert "rows of 64" in sample("--latents=other.npz", fails=True)


def test_a_loop_passes_through_its_picks_and_has_no_jump(sample, flowers):
    gan = flowers.model
    frames = gan.loop(gan.pick([2, 7, 3]), [2, 2, 3], frames=12).astype(int)
    np.testing.assert_array_equal(frames[::12], gan.generate(8, seed=0)[[2, 7, 3]])
    steps = np.abs(frames - np.roll(frames, 1, axis=0)).mean(axis=(1, 2, 3))
    assert steps[0] < 1.5 * steps[1:].max()
    for name in ("loop.gif", "loop.mp4"):
        sample("--pick=2,7", "--interpolate=latent", "--frames=3", f"--out={name}")
    assert (Image.open("loop.gif").size, Image.open("loop.gif").n_frames) == ((256, 256), 6)
    about, *film = imageio_ffmpeg.read_frames("loop.mp4")
    first = np.frombuffer(film[0], np.uint8).reshape(64, 4, 64, 4, 3).mean((1, 3))
    assert (about["size"], len(film)) == ((256, 256), 6) and np.abs(first - frames[0]).mean() < 8


def test_gates_are_those_of_equation_3(sample, flowers):
    f_i, f_c = (keras.random.normal(shape, seed=0) for shape in ((2, 2, 2, 3), (2, 4, 4, 5)))
    layer = gs.GatedShortcut(return_gate=True)
    output, gate = layer([f_i, f_c])
    both = np.concatenate([f_c, np.repeat(np.repeat(f_i, 2, 1), 2, 2)], -1) / np.sqrt(1 + 1e-5)
    np.testing.assert_allclose(gate, 1 / (1 + np.exp(-both @ layer.gate.kernel.numpy()[0, 0])), atol=1e-5)
    np.testing.assert_allclose(layer.gate_of([f_i, f_c]), gate)
    maps = flowers.model.gates(flowers.model.pick([0, 1]))
    assert output.shape == f_c.shape and [each.shape for each in maps] == [(2, n, n) for n in (8, 16, 32, 64)]
    assert all(0 < each.min() < each.max() < 1 for each in maps)
    sample("--gates", "--pick=0,1")
    assert Image.open("samples.png").width > 2 * Image.open("samples.png").height


def test_projection_finds_a_samples_latent_and_class(gsgan, tmp_path):
    gan = small_gan()
    for table in (each for each in gan.generator.weights if each.name == "embeddings"):
        table.assign(np.random.default_rng(0).standard_normal(table.shape) / 2)
    gs.export_model(gan, tmp_path / "gan.keras")
    np.savez("own.npz", images=(images := gan.generate(3, seed=1)))
    out = gsgan("project", "--run_dir=gan.keras", "--input=own.npz", "--steps=100", "--out=found.npz")
    found = np.load("found.npz")
    assert found["labels"].tolist() == [0, 1, 2] and "grey levels" in out
    assert np.abs(found["images"].astype(int) - images).mean() < 2
    np.testing.assert_array_equal(gan.render(found["latents"], found["labels"]), found["images"])


def test_a_keras_export_holds_the_sampler_and_nothing_else(gsgan, tmp_path):
    shutil.copytree(ROOT / "tests/fixtures/format2", tmp_path, dirs_exist_ok=True)
    gsgan("export", "--run_dir=gan", "--out=new.keras")
    for name in ("gan.keras", "new.keras"):  # The first stands for users' files. Never write it again.
        run = gs.load_run(name)
        assert np.abs(run.model.generate(4, seed=0).astype(int) - np.load("expected.npz")["best"]).max() <= 1
        assert (run.names, run.preprocessing.image_size, run.model.discriminator) == (["0", "1"], 32, None)
    contents = b"".join(map((archive := zipfile.ZipFile("new.keras")).read, archive.namelist()))
    assert not any(each in contents for each in (b"Adam", b"data.npz", bytes(tmp_path), b"average_generator"))
    with pytest.raises(gs.UserError, match="run folder"):
        run.model.compile()
    assert "--checkpoint" in gsgan("sample", "--run_dir=new.keras", "--checkpoint=1", fails=True)


def test_files_from_model_save_open_unless_they_hold_code(gsgan, tmp_path):
    gan = small_gan(average_decay=0.5, names=[*"abc"])
    gan.save("saved.keras")
    gsgan("sample", "--run_dir=saved.keras", "--label=b", "--count=2", "--out=out.npz")
    np.testing.assert_array_equal(np.load("out.npz")["images"], gan.generate(2, 1, 0))
    keras.Sequential([keras.Input((2,)), keras.layers.Lambda(lambda x: x)]).save("code.keras")
    assert "Can't rebuild" in gsgan("sample", "--run_dir=code.keras", fails=True)
    (tmp_path / "cut.keras").write_bytes((tmp_path / "saved.keras").read_bytes()[:999])
    assert "not a whole" in gsgan("sample", "--run_dir=cut.keras", fails=True)


def test_a_notebook_shows_one_sheet_that_follows_the_run(tmp_path, monkeypatch):
    shown, ipython = [], types.ModuleType("IPython")
    handle = types.SimpleNamespace(update=lambda png: shown.append(("update", png)))
    ipython.get_ipython = lambda: types.SimpleNamespace(kernel=None)
    ipython.display = types.SimpleNamespace(
        Image=lambda png, alt: png, display=lambda png, display_id: shown.append(("new", png)) or handle
    )
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    callbacks = [gs.callbacks.Samples(tmp_path, every=1)]
    small_gan().fit(random_images(4), [0, 1, 2, 0], 4, steps_per_epoch=2, callbacks=callbacks, verbose=0)
    sheets = [path.read_bytes() for path in sorted(tmp_path.glob("samples/step-*.png"))]
    assert shown == list(zip(["new", "update"], sheets, strict=True))


def test_configs_by_name_and_the_version(gsgan):
    assert gsgan("--version").startswith("gsgan-keras 0.")
    assert "--width" in gsgan("train", "--flagfile=baselines/cifar100_cgan_biggan", "--width=0", fails=True)
    assert "cifar100_cgan, " in gsgan("train", "--flagfile=cifar", fails=True)
