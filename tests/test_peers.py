"""The PyTorch networks and steps that the benchmark times compute what ours do."""

import json

import keras
import numpy as np
import pytest

from benchmarks import ours
from benchmarks.workloads import WORKLOADS
from tests.oracle import name_of
from tests.support import assert_close, finish, perturb, random_images, record_steps, side_python, start


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cifar", "ttur", "stargan", "default"])
def test_a_peers_step_moves_the_weights_as_ours_does(name, tmp_path):
    python, work = side_python("peers"), WORKLOADS[name]._replace(width=4, batch=4)
    work = work._replace(image_size=min(work.image_size, 64), n_critic=1 if name == "default" else 2)
    model = perturb(ours.build(work), 0.05)
    model.compile(keras.optimizers.SGD(1e-3), keras.optimizers.SGD(1e-3))

    def weights():
        nets = {"g": model.generator, "d": model.discriminator}
        # PyTorch keeps the unbiased variance, which only inference reads.
        return {
            f"{k}/{name_of(w)}": w.numpy()
            for k, net in nets.items()
            for w in net.weights
            if w.name != "moving_variance" and len(w.shape)
        }

    before, steps = weights(), record_steps(model)
    model.train_on_batch(random_images(8, work.image_size), np.arange(8))
    batches = [*steps[0]["critic"], steps[0]["generator"]]
    np.savez(
        tmp_path / "in.npz",
        **before,
        **{f"{i}/{k}": v for i, batch in enumerate(batches) for k, v in batch.items()},
    )
    finish(
        start(
            "-m",
            "benchmarks.peers.replay",
            tmp_path / "in.npz",
            tmp_path / "out.npz",
            json.dumps(work._asdict()),
            python=python,
        )
    )
    theirs = np.load(tmp_path / "out.npz")
    moves = {path: (value - before[path], theirs[path] - before[path]) for path, value in weights().items()}
    # The few numbers of a bias or a scale feel each ReLU that rounding flips, so they are taken together.
    small = [moves.pop(path) for path in list(moves) if before[path].ndim == 1]
    moves["biases and scales"] = tuple(np.concatenate(each) for each in zip(*small, strict=True))
    for path, (found, expected) in moves.items():
        assert_close(found, expected, 0.02, path)
