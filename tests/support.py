"""Small models, data and comparisons that many tests share."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import gsgan_keras as gs
from gsgan_keras import backend
from gsgan_keras.training.feeds import Rows

ROOT = Path(__file__).parent.parent
ON_JAX = keras.backend.backend() == "jax"
TINY_GAN = ["--data=builtin:fashion", "--conditional", "--discriminator=paper", "--width=4", "--batch_size=4"]
TINY_STARGAN = [
    "--data=builtin:fashion",
    "--model=stargan",
    "--generator=paper",
    "--width=2",
    "--residual_blocks=1",
    "--batch_size=4",
]


@functools.cache  # Two strategies in one process would give their collectives the same keys.
def two_replicas():
    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])


def on_two_replicas():
    return gs.automatic_replicas() if ON_JAX else two_replicas().scope()


def random_images(count, size=8, channels=3, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, size, size, channels), dtype=np.uint8)


def small_networks(classes=3, size=8):
    """A user's own networks, with Keras's automatic names. They compile in a second."""
    latent, image, label = keras.Input((6,)), keras.Input((size, size, 3)), keras.Input((), dtype="int32")
    x = layers.Reshape((size, size, 4))(layers.Dense(size * size * 4)(latent))
    x = gs.ConditionalBatchNorm(classes, relu=True)([x, label])
    generator = keras.Model([latent, label], layers.Conv2D(3, 3, padding="same", activation="tanh")(x))
    x = layers.Flatten()(gs.SpectralNormalization(layers.Conv2D(4, 3, activation="tanh"))(image))
    x = layers.Concatenate()([x, layers.Embedding(classes, 2)(label)])
    return generator, keras.Model([image, label], layers.Dense(1, use_bias=False)(x))


def small_gan(n_critic=2, seed=0, compile=None, **options):
    keras.utils.set_random_seed(seed or 0)
    gan = gs.GAN(*small_networks(), n_critic, seed=seed, **options)
    gan.compile(**(compile or {}))
    return gan


def small_stargan(label_sets=None, vector=3, count=3, compile=None, shortcut="identity", **options):
    keras.utils.set_random_seed(0)
    star = gs.StarGAN(
        gs.build_stargan_generator(32, vector, shortcut, width=2, residual_blocks=1),
        gs.build_stargan_discriminator(32, count, width=2),
        **{"n_critic": 2, "label_sets": label_sets, "seed": 0, **options},
    )
    star.compile(**(compile or {}))
    return star


JOINT_LABELS = [
    gs.LabelSet("attributes", 3, [[0, 1]], ["dark", "fair", "hat"]),
    gs.LabelSet("classes", names=["day", "night"]),
]


def small_editor(label_sets=JOINT_LABELS, **options):
    """It has never been trained, but it makes changes that show."""
    keras.utils.set_random_seed(0)
    generator, count = gs.build_editor(32, label_sets, width=2), sum(each.size for each in label_sets)
    paint = generator.get_layer("painter").get_layer("paint")
    paint.set_weights([paint.kernel * 30, np.float32([0.1, -0.1, 0.05, 0.1])])
    return gs.Editor(generator, gs.build_stargan_discriminator(32, count, width=2), seed=0, **options)


def perturb(model, scale=0.2):
    """Moves biases, scales and tables off their first values, at which many mistakes would not show."""
    rng = np.random.default_rng(1)
    for weight in model.trainable_weights:
        if weight.name != "kernel":
            weight.assign(weight.numpy() + scale * rng.standard_normal(weight.shape))
    return model


def gradients(function, arrays=(), variables=()):
    """On either backend: `function(*arrays)`, and the gradients of the sum of its sines for arrays and variables."""
    inputs = [keras.Variable(array) for array in arrays]

    def loss():
        outputs = function(*(each.value for each in inputs))
        return sum(keras.ops.sum(keras.ops.sin(each)) for each in keras.tree.flatten(outputs)), outputs

    sources = [*inputs, *(each for each in variables if each.trainable)]
    run = backend.Replicas().compile_steps(
        lambda _: backend.gradients(loss, sources), [*inputs, *variables], False
    )
    found, outputs = run([{"unused": np.zeros(1)}])
    return outputs, *map(np.asarray, found)


def record_steps(model):
    """A list that fills with each step's batches and random numbers, as the model draws them."""
    steps, draw = [], model.draw_step

    def recording(*arguments):
        drawn = draw(*arguments)
        steps.append(keras.tree.map_structure(lambda x: x[:] if isinstance(x, Rows) else x, drawn))
        return drawn

    model.draw_step = recording
    return steps


def state(model):
    return {name: variable.numpy() for name, variable in model.state().items()}


def assert_identical(ours, theirs):
    assert not ours.keys() ^ theirs.keys(), ours.keys() ^ theirs.keys()
    for name in ours:
        np.testing.assert_array_equal(ours[name], theirs[name], err_msg=name)


def assert_close(ours, theirs, tolerance, name=""):
    """Relative to the size of the whole array, since single entries may be near zero."""
    ours, theirs = np.asarray(ours, np.float64), np.asarray(theirs, np.float64)
    assert ours.shape == theirs.shape, name
    error, size = np.linalg.norm(ours - theirs), np.linalg.norm(theirs)
    assert error <= tolerance * size + 1e-6, f"{name}: off by {error:.3g} in {size:.3g}"


def side_python(name):
    path = ROOT / ".envs" / name / "bin" / "python"
    if not path.exists():
        pytest.skip(f"needs `make .envs/{name}/.ready`")
    return str(path)


def start(*arguments, python=sys.executable, cwd=ROOT, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "TF_CPP_MIN_LOG_LEVEL"}
    return subprocess.Popen(
        [python, *map(str, arguments)],
        cwd=cwd,
        env={**inherited, "PYTHONPATH": str(ROOT), **environment},
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )


def finish(process):
    """Waits for a process that must succeed, and returns its output and its errors."""
    try:
        out, errors = process.communicate(timeout=400)
    finally:
        process.kill()
    assert process.returncode == 0, errors[-3000:]
    return out, errors
