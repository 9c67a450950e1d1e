"""Latents that are made from real images, and the loss that ties each fake to its image."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import gsgan_keras as gs
from gsgan_keras.models.gan.pairing import describe
from gsgan_keras.models.heads import FeatureDiscriminator
from tests.support import assert_close, random_images, record_steps

SHAPES = [(None, 8, 8, 1), (None, 4, 4, 2), (None, 2, 2, 3)]


def maps(count, seed=0):
    """Images and features that vary most along three hidden factors."""
    rng = np.random.default_rng(seed)
    factors = rng.standard_normal((count, 3)) * [3, 2, 1.3]
    found = [(factors @ rng.standard_normal((3, np.prod(s[1:])))).reshape(count, *s[1:]) for s in SHAPES]
    return [
        np.float32(scale * (x + rng.normal(5, 0.3, x.shape)))
        for x, scale in zip(found, (1, 30, 0.1), strict=True)
    ]


def adapted(shown, labels=None, latent_dim=3, directions=None):
    pairing = gs.Pairing(correlation=1.0)
    pairing.make_weights(SHAPES, latent_dim, 0 if labels is None else 2)
    if directions is not None:
        pairing.directions.assign(directions)
    pairing.adapt([np.asarray(each) for each in describe(shown)], labels)
    count = len(shown[0])
    noise = np.full((count, latent_dim), 7, np.float32)
    return pairing, np.asarray(pairing.latents(shown, labels, noise, np.ones(count, np.float32)))


def test_codes_are_the_whitened_principal_components_with_each_map_weighing_the_same():
    shown = maps(400)
    flat = [x.reshape(400, -1) - x.reshape(400, -1).mean(axis=0) for x in shown]
    components = np.linalg.svd(np.hstack([x / np.linalg.norm(x) for x in flat]), full_matrices=False)[0]
    np.testing.assert_allclose(np.abs(adapted(shown)[1]), np.abs(components[:, :3]) * 20, atol=0.01)


def test_each_class_has_codes_about_zero():
    labels = np.arange(400, dtype=np.int32) % 2
    shown = [x + 10 * x.std() * np.float32(labels)[:, None, None, None] for x in maps(400)]
    codes = adapted(shown, labels)[1]
    np.testing.assert_allclose([codes[labels == each].mean(axis=0) for each in (0, 1)], 0, atol=0.1)
    np.testing.assert_allclose(codes.T @ codes / 400, np.eye(3), atol=0.01)


@pytest.mark.parametrize(("count", "coded"), [(1, 0), (17, 2), (400, 5)])
def test_few_images_get_few_components_and_noise_for_the_rest(count, coded):
    codes = adapted(maps(count), latent_dim=5)[1]
    assert np.isfinite(codes).all() and (codes == 7).all(axis=0).tolist() == [False] * coded + [True] * (
        5 - coded
    )


def test_inherited_directions_keep_their_meaning():
    shown = maps(400)
    first, before = adapted(shown)
    after = adapted([x[:200] for x in shown], directions=first.directions.numpy()[:, ::-1] * -3)[1]
    assert np.diag(np.corrcoef(after.T, -before[:200, ::-1].T)[:3, 3:]).min() > 0.98


def paired_gan(**options):
    generator = keras.Sequential(
        [keras.Input((2,)), layers.Dense(12, "tanh", False), layers.Reshape((2, 2, 3))]
    )
    inputs = [keras.Input((2, 2, 3)) for _ in range(3)]
    heads = keras.Model(
        inputs, layers.Dense(1, use_bias=False)(layers.Flatten()(inputs[0] + inputs[1] + inputs[2]))
    )
    backbone = layers.Lambda(lambda x: [x * x, x**3], output_shape=lambda shape: [shape, shape])
    gan = gs.GAN(
        generator,
        FeatureDiscriminator(backbone, heads),
        1,
        shared_fakes=True,
        pairing=gs.Pairing(0.5, 0.8),
        seed=0,
        **options,
    )
    gan.compile(keras.optimizers.SGD(0.1), keras.optimizers.SGD(0.0))
    return gan


def test_a_step_matches_the_plain_equations_and_leaves_augmented_images_and_a_share_unpaired():
    gan, real = paired_gan(augment=gs.DiffAugment(["flip"])), random_images(16, 32)[:, :2, :2]
    g, d = (tf.constant(each.trainable_weights[0].numpy()) for each in gan.networks)
    steps = record_steps(gan)
    gan.step_count.assign(800)
    gan.train_on_batch(real)
    batch, real = steps[0]["generator"], real.reshape(16, 12) / np.float32(127.5) - 1
    flipped = np.asarray(batch["augment_real"])[:, 0, :1] < 0.5
    free = flipped | (np.asarray(batch["pair"])[:, None] >= 0.6)
    assert 0 < flipped.sum() < free.sum() < 16
    powers = np.hstack([real, real**2, real**3])
    codes = (powers - powers.mean(axis=0)) @ gan.pairing.directions.numpy()
    latent = np.where(free, batch["latent"], 0.8 * codes + 0.6 * np.asarray(batch["latent"]))
    with tf.GradientTape() as tape:
        tape.watch(g)
        fake = tf.tanh(latent @ g)
        fake = tf.where(flipped, tf.reshape(tf.reshape(fake, (16, 2, 2, 3))[:, :, ::-1], (16, 12)), fake)
        distance = 10 * tf.abs(fake - real)
        distance += sum(2 * (fake**n - real**n) ** 2 / (real**n).var(axis=0).mean() for n in (2, 3))
        loss = 0.5 * tf.reduce_mean(distance * np.float32(~free)) - tf.reduce_mean(
            (fake + fake**2 + fake**3) @ d
        )
    assert_close(gan.generator.weights[0].numpy() - g, -0.1 * tape.gradient(loss, g), 1e-4)


def test_what_pairing_needs_is_named():
    with pytest.raises(gs.UserError, match="pretrained discriminator"):
        gs.GAN(
            gs.build_generator(width=4),
            gs.build_discriminator(width=4),
            1,
            shared_fakes=True,
            pairing=gs.Pairing(),
        )
    with pytest.raises(gs.UserError, match="can't begin on a stream"):
        paired_gan().fit([random_images(4, 32)[:, :2, :2]], verbose=0)


def test_a_whole_latent_reaches_the_first_layer_and_every_norm_which_starts_by_ignoring_it():
    generator = gs.build_generator(64, width=2, latent_dim=3, whole_latent=True)
    kernels = [w.numpy() for w in generator.weights if "latent_s" in w.path and w.name == "kernel"]
    assert len(kernels) == 16 and all(len(each) == 3 and not each.any() for each in kernels)
    assert generator.get_layer("stem").kernel.shape[0] == 3
