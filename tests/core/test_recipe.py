"""The weight average, augmentation and regularizers."""

import keras
import numpy as np
import pytest

import gsgan_keras as gs
from tests.support import assert_close, random_images, record_steps, small_gan

IMAGES, LABELS = random_images(10), np.arange(10) % 3
FLOATS = random_images(6, 16).astype("float32") / 127.5 - 1


def test_the_average_follows_the_weights_with_statistics_of_its_own_and_is_what_is_sampled():
    gan = small_gan(1, average_decay=0.3, compile={"g_learning_rate": 0.05})
    expected = [weight.numpy() for weight in gan.generator.trainable_weights]
    moving_mean, steps = np.zeros(4), record_steps(gan)
    for step in range(6):
        gan.train_on_batch(IMAGES, LABELS)
        decay = min(0.3, (1 + step) / (10 + step))
        expected = [
            decay * old + (1 - decay) * new.numpy()
            for old, new in zip(expected, gan.generator.trainable_weights, strict=True)
        ]
        features = steps[-1]["generator"]["latent"] @ expected[0] + expected[1]
        moving_mean = 0.9 * moving_mean + 0.1 * features.reshape(-1, 4).mean(0)
    for weight, value in zip(gan.average_generator.trainable_weights, expected, strict=True):
        assert_close(weight.numpy(), value, 1e-5)
    assert_close(gan.average_generator.non_trainable_weights[0].numpy(), moving_mean, 1e-4)
    latents = np.ones((1, 6), "float32")
    assert (
        np.abs(gan.render(latents, 0) / 127.5 - 1 - gan.average_generator([latents, np.array([0])])).max()
        < 0.005
    )


def augmented(name):
    layer = gs.DiffAugment([name])
    uniform = layer.draw(np.random.default_rng(0), len(FLOATS))
    return zip(np.asarray(layer(FLOATS, uniform)), FLOATS, uniform[:, 0], strict=True)


def test_colour():
    for found, image, (brightness, saturation, contrast) in augmented("colour"):
        x = image + brightness - 0.5
        x = (x - x.mean(-1, keepdims=True)) * 2 * saturation + x.mean(-1, keepdims=True)
        assert_close(found, (x - x.mean()) * (contrast + 0.5) + x.mean(), 1e-5)


def test_translation():
    for found, image, uniform in augmented("translation"):
        top, left = (uniform[:2] * 5).astype(int)
        np.testing.assert_array_equal(
            found, np.pad(image, ((2, 2), (2, 2), (0, 0)))[top : top + 16, left : left + 16]
        )


def test_cutout():
    for found, image, uniform in augmented("cutout"):
        (row, column), expected = (uniform[:2] * 17).astype(int), image.copy()
        expected[max(row - 4, 0) : row + 4, max(column - 4, 0) : column + 4] = 0
        np.testing.assert_array_equal(found, expected)


def test_the_default_augmentation_neither_mirrors_nor_cuts_holes():
    ramp = np.broadcast_to(np.linspace(-1, 1, 16, dtype="float32")[:, None], (64, 16, 16, 1))
    assert (np.diff(np.asarray(gs.DiffAugment()(ramp))[:, 2:-2, 2:-2], axis=2) > 0).all()


def test_real_and_fake_both_pass_through_the_augmentation():
    gan = small_gan(1, augment=keras.layers.Rescaling(0.0))
    before = [weight.numpy() for weight in gan.generator.trainable_weights]
    logs = gan.train_on_batch(IMAGES, LABELS, return_dict=True)
    assert logs["d_real"] == pytest.approx(logs["d_fake"], abs=1e-6)
    assert all(
        (old == new.numpy()).all() for old, new in zip(before, gan.generator.trainable_weights, strict=True)
    )


@pytest.mark.tensorflow
def test_a_keras_cv_layer_augments_and_passes_gradients():
    keras_cv = pytest.importorskip("keras_cv")
    plain, gan = small_gan(1), small_gan(1, augment=keras_cv.layers.RandomCutout(0.5, 0.5, seed=0))
    before = gan.generator.trainable_weights[0].numpy()
    assert gan.train_on_batch(IMAGES, LABELS) != plain.train_on_batch(IMAGES, LABELS)
    assert (gan.generator.trainable_weights[0].numpy() != before).any()


def test_an_augmentation_that_blocks_gradients_is_refused():
    gan = small_gan(1, augment=keras.layers.Lambda(keras.ops.stop_gradient))
    with pytest.raises(gs.UserError, match="differentiable"):
        gan.train_on_batch(IMAGES, LABELS)


def test_lecam():
    lecam, real, fake = gs.LeCam(decay=0.5), np.float32([3, -2]), np.float32([-4, 1])
    for _ in range(2):
        found = lecam.penalty(gs.CriticPass(None, None, None, real, fake), None)
    real_anchor, fake_anchor = 0.75 * real.mean(), 0.75 * fake.mean()
    assert float(found) == pytest.approx((3 - fake_anchor) ** 2 / 2 + (real_anchor + 4) ** 2 / 2)


def test_consistency():
    consistency = gs.Consistency()
    up_two_rows = np.tile(np.float32([0.9, 0.5, 0]), (len(FLOATS), 1, 1))
    seen = gs.CriticPass(lambda x: x[:, 3, 3, 0], FLOATS, None, FLOATS[:, 3, 3, 0], None)
    expected = np.mean((FLOATS[:, 5, 3, 0] - FLOATS[:, 3, 3, 0]) ** 2)
    assert float(consistency.penalty(seen, up_two_rows)) == pytest.approx(expected)


def test_rates_settle_as_one_over_the_step_down_to_a_tenth():
    schedule = gs.LinearDecay(2.0, 0, 0, updates_per_step=2, settle_steps=100)
    rates = [float(schedule(2 * step)) for step in (0, 99, 199, 399, 50_000)]
    assert rates == pytest.approx([2, 2, 1, 0.5, 0.2])
