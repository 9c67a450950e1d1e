"""Run folders, through the public callbacks in a script's `fit`."""

import errno
import json
import os
import shutil
import signal
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import gsgan_keras as gs
from gsgan_keras.runs import history
from gsgan_keras.runs.folder import RunFolder
from tests.support import assert_identical, random_images, small_gan, small_networks, small_stargan, state

IMAGES, LABELS = random_images(10), np.arange(10) % 3


def at_step(step, action):
    class AtStep(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            if self.model.step == step:
                action(self.model)

    return AtStep()


def crash(model):
    raise MemoryError


def train(folder, *callbacks, model=None, data=(IMAGES, LABELS), epochs=3, batch_size=4, **options):
    """Six steps of two critic updates."""
    model = model or small_gan()
    checkpoint = gs.callbacks.Checkpoint(folder, **{"every": 1, **options})
    model.fit(*data, batch_size=batch_size, epochs=epochs, verbose=0, callbacks=[*callbacks, checkpoint])
    return model


def kept(folder):
    return sorted(path.name for path in (folder / "checkpoints").iterdir())


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    keras.config.set_dtype_policy("float32")
    folder = tmp_path_factory.mktemp("finished")
    return folder, state(train(folder, names=["a", "b", "c"]))


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "run")


def full_recipe(seed):
    return small_gan(seed=seed, average_decay=0.9, augment=gs.DiffAugment(), regularizers=[gs.LeCam()])


@pytest.mark.parametrize(
    ("build", "data"),
    [
        (full_recipe, (IMAGES, LABELS)),
        (lambda seed: small_gan(seed=seed), (tf.data.Dataset.from_tensor_slices((IMAGES, LABELS)).batch(4),)),
        (lambda seed: small_stargan(seed=seed), (random_images(10, 32), LABELS)),
    ],
    ids=["recipe", "tf_data", "stargan"],
)
def test_the_same_fit_again_ends_bit_for_bit_as_if_never_interrupted(build, data, tmp_path):
    expected = state(train(tmp_path / "whole", model=build(1), data=data, keep=9))
    shutil.copytree(tmp_path / "whole", tmp_path / "cut")
    for step in (4, 5, 6):
        RunFolder(tmp_path / "cut").checkpoint(step).unlink()
    # Another seed, as an unseeded script would have: the checkpoint brings back the first.
    assert_identical(state(train(tmp_path / "cut", model=build(2), data=data)), expected)


def test_the_last_few_are_kept_and_a_finished_run_is_left_alone(folder, finished):
    assert kept(folder) == [f"step-0000000{step}.npz" for step in (4, 5, 6)]
    assert_identical(state(train(folder)), finished[1])
    assert train(folder, epochs=4).step == 8


def test_checkpoints_by_time(tmp_path):
    with pytest.raises(MemoryError):
        train(tmp_path, at_step(3, crash), every=0, minutes=1e-9)
    assert kept(tmp_path) == ["step-00000001.npz", "step-00000002.npz"]


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b[:3000] + b"rot" + b[3003:]]
)
def test_a_damaged_checkpoint_is_named_and_the_one_before_it_used(damage, folder, finished, capsys):
    newest = RunFolder(folder).checkpoint(6)
    newest.write_bytes(damage(newest.read_bytes()))
    assert gs.load_run(folder).model.step == 5
    assert_identical(state(train(folder)), finished[1])
    assert "step-00000006.npz is damaged. Using step-00000005.npz" in capsys.readouterr().err


@pytest.mark.parametrize("lose", [lambda path: path.unlink(), lambda path: path.write_bytes(b"junk")])
def test_with_no_good_checkpoint_nothing_falls_back_on_random_weights(lose, folder):
    for path in RunFolder(folder).saved_steps():
        lose(path)
    for attempt in (gs.load_run, train):
        with pytest.raises(gs.UserError, match=r"no checkpoint|is damaged"):
            attempt(folder)


def test_a_checkpoint_that_holds_a_pickle_is_not_unpickled(folder, tmp_path):
    class Payload:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    np.savez(RunFolder(folder).checkpoint(7), step=np.array([Payload()]))
    assert gs.load_run(folder).model.step == 6
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("number", "exit"),
    [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit), (signal.SIGHUP, SystemExit)],
)
def test_a_signal_saves_and_exits(number, exit, tmp_path, request):
    before, handler = signal.signal(number, signal.default_int_handler), signal.default_int_handler
    request.addfinalizer(
        lambda: signal.signal(number, before)
    )  # The tests may have been started ignoring it.
    with pytest.raises(exit):
        train(
            tmp_path,
            at_step(3, lambda _: os.kill(os.getpid(), number)),
            gs.callbacks.Samples(tmp_path),
            every=0,
        )
    assert RunFolder(tmp_path).sheet(3).exists()
    assert kept(tmp_path) == ["step-00000003.npz"]
    assert signal.getsignal(number) is handler


def test_a_full_disk_loses_no_checkpoint(folder, monkeypatch):
    def full(file, array, **_):
        file.write(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = {path.name: path.read_bytes() for path in (folder / "checkpoints").iterdir()}
    monkeypatch.setattr(np.lib.format, "write_array", full)
    with pytest.raises(gs.UserError, match=r"No space left.*make room"):
        train(folder, epochs=4, keep=1)
    assert {path.name: path.read_bytes() for path in (folder / "checkpoints").iterdir()} == before


@pytest.mark.parametrize("every", [1, 0], ids=["weight", "loss"])
def test_divergence_stops_the_run_and_replaces_nothing(every, folder):
    def poison(model):
        model.discriminator.weights[-1].assign(model.discriminator.weights[-1] * np.nan)

    before = kept(folder)
    with pytest.raises(gs.UserError, match=r"not finite.*lower learning rates"):
        train(folder, at_step(7, poison), epochs=5, every=every, keep=1)
    assert kept(folder) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda: {"model": small_gan(augment=gs.DiffAugment())},
            "augment was unset and is now 'DiffAugment'",
        ),
        (
            lambda: {"model": small_gan(compile={"g_optimizer": keras.optimizers.Adam(2e-4)})},
            "beta_1 was 0.0",
        ),
        (lambda: {"batch_size": 2}, "batch_size was 4 and is now 2"),
        (lambda: {"data": (255 - IMAGES, LABELS)}, "data was"),
        (lambda: {"model": small_gan(n_critic=3)}, "n_critic was 2 and is now 3"),
        (lambda: {"model": small_gan(compile={"d_learning_rate": 1e-3})}, "d_learning_rate was 0.0002"),
        (
            lambda: {"model": small_gan(regularizers=[gs.LeCam()])},
            r"regularizers was \[\] and is now \['LeCam",
        ),
    ],
)
def test_contradictions_are_refused_by_name(change, message, folder):
    manifest = (folder / "run.json").read_bytes()
    with pytest.raises(gs.UserError, match=message):
        train(folder, epochs=9, **change())
    assert (folder / "run.json").read_bytes() == manifest


def test_a_live_folder_and_a_folder_of_other_files_are_refused(folder, tmp_path):
    with RunFolder(folder).claimed(), pytest.raises(gs.UserError, match="Another process"):
        train(folder)
    (tmp_path / "mine" / "samples").mkdir(parents=True)
    with pytest.raises(gs.UserError, match="not a run"):
        train(tmp_path / "mine")


def test_a_later_format_and_a_damaged_manifest_are_named(folder):
    manifest = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps({**manifest, "format": 3}))
    with pytest.raises(gs.UserError, match="later release"):
        gs.load_run(folder)
    (folder / "run.json").write_text("{")
    with pytest.raises(gs.UserError, match=r"run\.json is damaged"):
        gs.load_run(folder)


def test_a_scripts_run_opens_from_its_folder_alone(folder):
    run = gs.load_run(folder, checkpoint=5)
    assert (run.model.step, run.label("c"), run.preprocessing.image_size) == (5, 2, 8)
    np.testing.assert_array_equal(
        gs.load_run(folder).model.generate(3, seed=0), train(folder).generate(3, seed=0)
    )


def test_history_forgets_what_a_resume_went_back_over_and_survives_a_cut_line(tmp_path):
    folder = RunFolder(tmp_path)
    for step in (1, 2, 3):
        history.append(folder, "losses", step, d_loss=float(step))
    with folder.history.open("a") as file:
        file.write('{"kind": "los')
    history.append(folder, "start", 1)
    history.append(folder, "losses", 2, d_loss=9.0)
    assert [(each["step"], each["d_loss"]) for each in history.read(folder, "losses")] == [(1, 1.0), (2, 9.0)]


@pytest.mark.parametrize(
    ("milestones", "expected"), [(True, [1000, 2300, 4000, 8000, 10_000]), (False, [10_000])]
)
def test_checkpoints_at_doubling_steps_outlive_the_newer_ones(milestones, expected, tmp_path):
    checkpoint, model = gs.callbacks.Checkpoint(tmp_path, keep=1, milestones=milestones), small_gan()
    checkpoint.set_model(model)
    for step in (400, 1000, 1500, 2300, 3000, 4000, 5000, 7999, 8000, 9000, 10_000):
        checkpoint.act(step)
    assert kept(tmp_path) == [f"step-{step:08d}.npz" for step in expected]


def test_a_closed_pipe_saves(tmp_path):
    def closed(model):
        raise BrokenPipeError(errno.EPIPE, "Broken pipe")

    with pytest.raises(BrokenPipeError):
        train(tmp_path, at_step(3, closed), every=0)
    assert kept(tmp_path) == ["step-00000003.npz"]


def test_a_checkpoint_that_another_program_holds_open_does_not_end_training(folder, monkeypatch):
    replace = Path.replace

    def refuse(path, *target):  # As Windows does.
        if target and not (target[0].exists() and target[0].suffix == ".npz"):
            return replace(path, *target)
        raise PermissionError(errno.EACCES, "In use", str(path), None, *map(str, target))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", refuse)
        patch.setattr(Path, "unlink", refuse)
        assert train(folder, epochs=4, keep=1).step == 8
    train(folder, epochs=5, keep=1)
    assert kept(folder) == [f"step-{step:08d}.npz" for step in (6, 8, 10)]


@pytest.mark.parametrize("kind", ["gan", "stargan"])
def test_fine_tuning_matches_labels_by_name(kind, tmp_path):
    def build(names, seed):
        label_set = gs.LabelSet("classes", names=names)
        star = kind == "stargan" and small_stargan([label_set], len(names), len(names))
        model = star or gs.GAN(*small_networks(len(names)), 2, names=names)
        for weight in model.trainable_weights:
            weight.assign(np.random.default_rng(seed).normal(0, 0.1, weight.shape))
        model.compile()
        return model

    size = 32 if kind == "stargan" else 8
    source = train(
        tmp_path, model=build(["cat", "dog", "eel"], 0), data=(random_images(10, size), LABELS), epochs=1
    )
    tuned, images = build(["ant", "cat", "dog", "eel"], 1), random_images(2, size)
    gs.init_from(tuned, tmp_path)
    for name in source.names:
        found = [
            each.translate(images, name) if kind == "stargan" else each.generate(2, name, 0)
            for each in (source, tuned)
        ]
        assert np.abs(found[0].astype(int) - found[1]).max() <= 1
    if kind == "stargan":
        np.testing.assert_allclose(tuned.classify(images)[:, 1:], source.classify(images), atol=1e-5)
