import keras
import numpy as np
import pytest
import tensorflow as tf

import gsgan_keras as gs
from tests import oracle
from tests.support import ON_JAX, assert_close, gradients, perturb

LABELS = np.array([2, 0, 1, 2], "int32")


def parameters(model):
    return sum(int(np.prod(weight.shape)) for weight in model.trainable_weights)


def test_parameter_counts():
    assert parameters(gs.build_generator()) == 4_770_563 == pytest.approx(4.66e6, rel=0.03)
    assert parameters(gs.build_discriminator()) == 1_053_825
    assert parameters(gs.build_stargan_generator(128, 8)) == 8_439_936
    assert parameters(gs.build_stargan_discriminator(128, 8)) == 44_786_624


@pytest.mark.parametrize(("shortcut", "width"), [("sngan", 268), ("identity", 278)])
def test_the_baselines_of_table_5_match_the_papers_count(shortcut, width):
    assert parameters(gs.build_generator(shortcut=shortcut, width=width)) == pytest.approx(4.66e6, rel=0.003)


def shapes(model, ending):
    return [tuple(layer.output.shape[2:]) for layer in model.layers if layer.name.endswith(ending)]


def test_tables_1_and_2():
    assert shapes(gs.build_generator(32), ("grid", "shortcut")) == [(4, 256), (8, 256), (16, 256), (32, 256)]
    assert shapes(gs.build_discriminator(32), "sum") == [(16, 128), (8, 128), (8, 128), (8, 128)]
    generator = [(4, 512), (8, 512), (16, 512), (32, 256), (64, 128), (128, 64)]
    assert shapes(gs.build_generator(128), ("grid", "shortcut")) == generator
    assert shapes(gs.build_discriminator(128), "sum") == [
        (64, 64),
        (32, 128),
        (16, 256),
        (8, 512),
        (4, 512),
        (4, 512),
    ]


def assert_matches(model, inputs, plain, tolerance=1e-3):
    """Outputs, the gradient of every weight, and the state that a training call leaves."""
    weights = oracle.Weights(perturb(model))
    expected = []

    def loss(outputs):
        return sum(tf.reduce_sum(tf.sin(3 * each)) for each in tf.nest.flatten(outputs))

    _, plain_gradients = oracle.gradients(weights, lambda: loss(expected.append(plain(weights)) or expected))
    outputs, *found_gradients = gradients(
        lambda: [3 * each for each in keras.tree.flatten(model(inputs, training=True))], (), model.variables
    )
    for found, wanted in zip(tf.nest.flatten(outputs), tf.nest.flatten(expected), strict=True):
        assert_close(found, 3 * wanted, 2e-5)
    scale = max(np.linalg.norm(gradient) for gradient in plain_gradients.values())
    for weight, gradient in zip(model.trainable_weights, found_gradients, strict=True):
        wanted = plain_gradients[oracle.name_of(weight)]
        error = np.linalg.norm(gradient - wanted)
        assert error <= tolerance * np.linalg.norm(wanted) + 1e-5 * scale, weight.path
    for weight in model.non_trainable_weights:
        assert_close(weight.numpy(), weights[oracle.name_of(weight)], 1e-4, weight.path)


@pytest.mark.parametrize(
    ("size", "classes", "shortcut", "spectral_norm"),
    [
        (32, 3, "gated", False),
        (32, 0, "gated", False),
        (128, 3, "gated", True),
        (64, 3, "identity", True),
        (32, 3, "sngan", False),
        (32, 0, "sngan", False),
        (64, 0, "egs", False),
        (32, 0, "sog", False),
        (32, 0, "egs_conv", False),
        (32, 0, "sog_conv", False),
    ],
)
def test_generators_match_the_equations(size, classes, shortcut, spectral_norm):
    model = gs.build_generator(size, classes, shortcut, width=4, spectral_norm=spectral_norm)
    latent, label = np.random.default_rng(0).standard_normal((4, 128), "float32"), LABELS if classes else None
    inputs = [latent, label] if classes else latent
    # Among the million ReLUs of 128 px, rounding moves a few across zero. So do another backend's kernels.
    tolerance = 1e-2 if size == 128 or ON_JAX else 1e-3
    assert_matches(model, inputs, lambda w: oracle.generator(w, latent, label, shortcut), tolerance)


@pytest.mark.parametrize(("size", "classes", "channels"), [(32, 3, 3), (128, 0, 3), (256, 3, 1)])
def test_discriminators_match_the_equations(size, classes, channels):
    model = gs.build_discriminator(size, classes, channels, width=6 if size == 32 else 2)
    image = np.random.default_rng(0).uniform(-1, 1, (4, size, size, channels)).astype("float32")
    label = LABELS if classes else None
    assert_matches(
        model, [image, label] if classes else image, lambda w: oracle.discriminator(w, image, label)
    )


@pytest.mark.parametrize("shortcut", ["identity", "gated"])
def test_stargans_generator_matches_the_equations(shortcut):
    model = gs.build_stargan_generator(32, 5, shortcut, width=4, residual_blocks=2)
    image = np.random.default_rng(0).uniform(-1, 1, (3, 32, 32, 3)).astype("float32")
    target = np.random.default_rng(1).integers(0, 2, (3, 5)).astype("float32")
    assert_matches(model, [image, target], lambda w: oracle.stargan_generator(w, image, target, shortcut))


@pytest.mark.parametrize("size", [32, 256])
def test_stargans_discriminator_matches_the_equations(size):
    image = np.random.default_rng(0).uniform(-1, 1, (2, size, size, 3)).astype("float32")
    assert_matches(
        gs.build_stargan_discriminator(size, 5, width=2),
        image,
        lambda w: oracle.stargan_discriminator(w, image),
    )


def test_a_shortcut_of_the_users_own():
    def concatenating(filters):
        def join(features):
            both = keras.layers.Concatenate()([keras.layers.UpSampling2D()(features[0]), features[1]])
            return keras.layers.Conv2D(filters, 1)(both)

        return join

    model = gs.build_generator(256, shortcut=concatenating, width=1, channels=1)
    assert sum(isinstance(layer, keras.layers.Conv2D) for layer in model.layers) == 6
    assert model(np.zeros((1, 128), "float32")).shape == (1, 256, 256, 1)


def test_an_impossible_size_or_shortcut_lists_the_possible_ones():
    with pytest.raises(gs.UserError, match="32, 64, 128, 256"):
        gs.build_generator(48)
    with pytest.raises(gs.UserError, match="gated, identity, sngan"):
        gs.build_generator(shortcut="grb")
