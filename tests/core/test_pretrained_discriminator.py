"""The frozen network, the step that shares its fakes, and adaptive augmentation."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import gsgan_keras as gs
from gsgan_keras.models.heads import FeatureDiscriminator
from gsgan_keras.pretrained import resnet18
from tests.oracles import inputs
from tests.support import (
    ROOT,
    assert_close,
    assert_identical,
    on_two_replicas,
    random_images,
    record_steps,
    small_gan,
    state,
)

IMAGES, LABELS = random_images(8, 32), np.arange(8) % 3


@pytest.mark.parametrize("name", ["grey", "colour", "odd"])
def test_the_frozen_network_agrees_with_pytorch(name):
    images = inputs.resnet_images()[name] / np.float32(127.5) - 1
    layer, recorded = resnet18.FrozenResNet(stages=4), np.load(ROOT / "tests/oracles/resnet18.npz")
    for level, (found, shape) in enumerate(
        zip(layer(images), layer.compute_output_shape(images.shape), strict=True)
    ):
        assert tuple(found.shape) == shape
        assert_close(np.asarray(found)[..., ::8], recorded[f"{name}/{level}"], 1e-5)


@pytest.mark.parametrize(("size", "classes", "channels"), [(32, 0, 1), (64, 3, 3), (128, 0, 3), (256, 2, 1)])
def test_every_size_has_four_heads_and_the_pixels_with_equal_weight(size, classes, channels):
    discriminator = gs.build_pretrained_discriminator(size, classes, channels, width=4)
    assert discriminator.outputs[0].shape == (None, 5 * 16)
    assert len(discriminator.inputs) == 1 + bool(classes)
    assert discriminator.count_params() < 200_000  # ResNet-18's millions are no part of it.


def test_a_step_with_shared_fakes_matches_the_plain_equations():
    """The discriminator moves first, and the generator's loss is that of the moved one, on the same fakes."""
    generator = keras.Sequential(
        [keras.Input((4,)), layers.Dense(12, "tanh", False), layers.Reshape((2, 2, 3))]
    )
    image, features = keras.Input((2, 2, 3)), keras.Input((2, 2, 3))
    heads = keras.Model(
        [image, features], layers.Dense(1, use_bias=False)(layers.Flatten()(image + features))
    )
    backbone = layers.Lambda(lambda x: [x * x], output_shape=lambda shape: [shape])
    gan = gs.GAN(generator, FeatureDiscriminator(backbone, heads), 1, shared_fakes=True)
    gan.compile(keras.optimizers.SGD(0.1), keras.optimizers.SGD(0.5))
    (g, d), steps, real = (
        (tf.constant(each.weights[0].numpy()) for each in (generator, heads)),
        record_steps(gan),
        IMAGES[:, :2, :2],
    )
    logs = gan.train_on_batch(real, return_dict=True)

    def logits(x, d):
        return tf.reshape(x + x * x, (8, 12)) @ d

    with tf.GradientTape(persistent=True) as tape:
        tape.watch([g, d])
        fake = tf.tanh(steps[0]["generator"]["latent"] @ g)
        d_loss = tf.reduce_mean(
            tf.nn.relu(1 - logits(real / np.float32(127.5) - 1, d)) + tf.nn.relu(1 + logits(fake, d))
        )
    moved = d - 0.5 * tape.gradient(d_loss, d)
    with tape:
        g_loss = -tf.reduce_mean(logits(fake, moved))
    assert (logs["d_loss"], logs["g_loss"]) == pytest.approx((float(d_loss), float(g_loss)), rel=1e-4)
    assert_close(heads.weights[0].numpy() - d, moved - d, 1e-4)
    assert_close(generator.weights[0].numpy() - g, -0.1 * tape.gradient(g_loss, g), 1e-4)


def pretrained_gan():
    keras.utils.set_random_seed(0)
    networks = gs.build_generator(32, 3, "sngan", width=4), gs.build_pretrained_discriminator(32, 3, width=4)
    gan = gs.GAN(
        *networks,
        1,
        shared_fakes=True,
        pairing=gs.Pairing(),
        augment=gs.AdaptiveAugment(target=-1, ramp_images=20),
        seed=0,
    )
    gan.compile(keras.optimizers.SGD(1e-2), keras.optimizers.SGD(1e-2))
    return gan


def fit(gan, steps=1):
    gan.fit(IMAGES, LABELS, batch_size=8, steps_per_epoch=steps, verbose=0)
    return state(gan)


@pytest.mark.slow
def test_a_saved_model_goes_on_exactly_and_draws_without_the_frozen_weights(tmp_path, monkeypatch):
    gan = pretrained_gan()
    start, trained = state(gan), fit(gan)
    assert trained["augment/adaptive_augment/probability"] == pytest.approx(0.4)
    moved = {name for name in start if (start[name] != trained[name]).any()}
    assert {name for name in start if name.endswith("/kernel")} - moved == {
        f"discriminator/{name}/kernel"
        for name in ("mix0", "mix1", "mix2", "mix3", "merge0", "merge1", "merge2")
    }
    gan.save(tmp_path / "gan.keras")
    with monkeypatch.context() as patch:
        patch.setattr(resnet18, "_weights", None)
        loaded = keras.saving.load_model(tmp_path / "gan.keras")
        np.testing.assert_array_equal(loaded.generate(2, seed=0), gan.generate(2, seed=0))
    assert_identical(fit(loaded), fit(gan))


@pytest.mark.slow
def test_two_replicas_equal_one():
    with on_two_replicas():
        shared = pretrained_gan()
    start, expected, found = state(shared), fit(pretrained_gan()), fit(shared)
    for name in (name for name in start if name.endswith(("kernel", "probability"))):
        assert_close(found[name] - start[name], expected[name] - start[name], 2e-2, name)


def test_the_probability_follows_the_real_logits_within_its_limits():
    augment, seen = gs.AdaptiveAugment(target=0.4, ramp_images=10), []
    for signs in ([1, 1, -1, -1], *[[1, 1, 1, -1]] * 3, [1, -1, -1, -1]):
        augment.observe(np.float32(signs) * 7)
        seen.append(float(augment.probability))
    assert seen == pytest.approx([0, 0.4, 0.8, 0.85, 0.45])


@pytest.mark.parametrize("name", ["flip", "translation", "colour", "cutout"])
def test_a_transform_reaches_only_the_chosen_images(name):
    floats, augment = IMAGES / np.float32(127.5) - 1, gs.AdaptiveAugment([name])
    augment.probability.assign(0.5)
    uniform = augment.draw(np.random.default_rng(0), 8)
    always = np.asarray(gs.DiffAugment([name])(floats, uniform[..., :3]))
    chosen = uniform[:, 0, 3] < 0.5
    assert 0 < chosen.sum() < 8 and (always != floats).any()
    np.testing.assert_allclose(
        augment(floats, uniform), np.where(chosen[:, None, None, None], always, floats), atol=1e-6
    )
    if name == "flip":
        flipped = uniform[:, 0, 0, None, None, None] < 0.5
        np.testing.assert_allclose(always, np.where(flipped, floats[:, :, ::-1], floats), atol=1e-6)


def test_shared_fakes_need_one_update_each():
    with pytest.raises(gs.UserError, match="n_critic=1"):
        small_gan(2, shared_fakes=True)
