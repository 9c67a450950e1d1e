"""`fit`, `generate`, `translate` and saving, as a script uses them."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import gsgan_keras as gs
from gsgan_keras.labels import Domains
from gsgan_keras.models.gan.latents import draw_latents
from gsgan_keras.training.feeds import make_feed, turns
from tests.support import (
    assert_close,
    assert_identical,
    random_images,
    record_steps,
    small_gan,
    small_networks,
    small_stargan,
    state,
)

IMAGES, LABELS = random_images(10), np.arange(10) % 3
quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)


class Batches(keras.utils.PyDataset):
    def __len__(self):
        return 3

    def __getitem__(self, index):
        return IMAGES[4 * index : 4 * index + 4], LABELS[4 * index : 4 * index + 4]


def trained(*data, **options):
    gan = small_gan()
    gan.fit(*data, epochs=2, verbose=0, **options)
    assert gan.step == 4
    return state(gan)


def test_every_kind_of_input_trains_alike():
    expected = trained(IMAGES, LABELS, batch_size=4, shuffle=False)
    dataset = tf.data.Dataset.from_tensor_slices({"image": IMAGES, "label": LABELS})
    assert_identical(trained(dataset.batch(4)), expected)
    assert_identical(trained(dataset.filter(lambda _: True).batch(4)), expected)
    assert_identical(trained(dataset.repeat().batch(4), steps_per_epoch=2), expected)
    assert_identical(trained(Batches()), expected)
    assert_identical(trained(IMAGES, np.eye(3)[LABELS], batch_size=4, shuffle=False), expected)
    for name, value in trained(IMAGES / 127.5 - 1, LABELS[:, None], batch_size=4, shuffle=False).items():
        assert_close(value, expected[name], 1e-3, name)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((IMAGES / 60 - 2, LABELS), "from -2 to 2.25. Give uint8"),
        ((IMAGES / 510 + 0.5, LABELS), "clearly span"),
        ((IMAGES * np.nan, LABELS), "from nan"),
        (
            ([(IMAGES / 255, LABELS), (IMAGES / 127.5 - 1, LABELS)],),
            r"first batch was taken to span \[0, 1\]",
        ),
        ((tf.data.Dataset.from_tensors((IMAGES, LABELS)).repeat(),), "steps_per_epoch"),
        ((IMAGES[:, :4], LABELS), "image_size"),
        ((IMAGES[:0], LABELS[:0]), "no images"),
        ((IMAGES, LABELS + 1), "Label 3 is out of range"),
        ((IMAGES, LABELS[:5]), "10 images but 5 labels"),
        ((IMAGES,), "no labels"),
    ],
)
def test_bad_data_is_refused_before_any_update(data, message):
    gan = small_gan()
    with pytest.raises(gs.UserError, match=message):
        gan.fit(*data)
    assert gan.step == 0


def test_networks_that_do_not_belong_together_are_refused():
    with pytest.raises(gs.UserError, match="3 classes"):
        gs.GAN(small_networks(3)[0], small_networks(4)[1])


def numbers(source, batch_size, start, stop):
    feed = make_feed(
        *source, lambda images, labels: (np.asarray(images), labels), batch_size, 64, shuffle=True
    )
    return np.concatenate([feed.batch(number, (7,))[1] for number in range(start, stop)]).tolist()


@quick
@given(st.integers(1, 30), st.integers(1, 12), st.integers(0, 29), st.booleans())
def test_feeds_give_every_image_once_a_pass_from_wherever_they_start(count, batch_size, start, stream):
    images, labels = np.zeros((count, 1, 1, 1), "uint8"), np.arange(count)
    source = (
        ([(images[i : i + 4], labels[i : i + 4]) for i in range(0, count, 4)], None)
        if stream
        else (images, labels)
    )
    whole = numbers(source, batch_size, 0, 30)
    for first in range(0, len(whole) - count + 1, count):
        assert sorted(whole[first : first + count]) == list(range(count))
    assert numbers(source, batch_size, start, 30) == whole[start * batch_size :]


def test_arrays_are_shuffled_over_the_whole_set_and_anew_on_each_pass():
    seen = numbers((np.zeros((1000, 1, 1, 1), "uint8"), np.arange(1000)), 50, 0, 40)
    assert np.ptp(seen[:50]) > 800
    assert seen[:1000] != seen[1000:]


@quick
@given(st.integers(1, 6), st.integers(1, 6))
def test_datasets_take_equal_turns_with_consecutive_batches(n_critic, datasets):
    steps = [turns(step, n_critic, datasets) for step in range(2 * datasets)]
    for dataset in range(datasets):
        assert [number for step in steps for each, number in step if each == dataset] == list(
            range(2 * n_critic)
        )
    assert [step[-1][0] for step in steps] == list(range(datasets)) * 2


def test_images_are_mirrored_only_when_asked():
    gan, originals = small_gan(), {image.tobytes() for image in IMAGES}
    steps = record_steps(gan)
    for mirror in (False, True):
        gan.fit(IMAGES, LABELS, batch_size=16, steps_per_epoch=1, mirror=mirror, verbose=0)
        seen = steps[-1]["critic"][0]["real"]
        flipped = [image for image in seen if image.tobytes() not in originals]
        assert (0 < len(flipped) < 16) if mirror else not flipped
        assert all(image[:, ::-1].tobytes() in originals for image in flipped)


@pytest.mark.parametrize("model", ["gan", "stargan"])
def test_a_saved_model_goes_on_exactly(model, tmp_path):
    if model == "gan":
        options = {
            "average_decay": 0.9,
            "augment": gs.DiffAugment(),
            "regularizers": [gs.LeCam(), gs.Consistency()],
        }
        first, data = (
            small_gan(seed=5, compile={"loss": "non_saturating", "steps": 9}, **options),
            (IMAGES, LABELS),
        )
    else:
        first, data = small_stargan(), (random_images(10, 32), np.eye(3)[LABELS])
    first.fit(*data, batch_size=4, verbose=0)
    first.save(tmp_path / "model.keras")
    second = keras.saving.load_model(tmp_path / "model.keras")
    for each in (first, second):
        each.fit(*data, batch_size=4, verbose=0)
    assert second.step == 4
    assert_identical(state(second), state(first))


def test_subclassed_networks_and_a_discriminator_with_batch_norm():
    class Generator(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense = keras.layers.Dense(8 * 8 * 3, activation="tanh")

        def call(self, latent):
            return keras.ops.reshape(self.dense(latent), (-1, 8, 8, 3))

    norm = keras.layers.BatchNormalization(center=False)
    gan = gs.GAN(
        Generator(),
        keras.Sequential([norm, keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(1)]),
        1,
        latent_dim=4,
    )
    gan.compile()
    logs = gan.train_on_batch(np.full((4, 8, 8, 3), 255, "uint8"), return_dict=True)
    # Normalized on its own, a batch of white images is all zeros. Mixed with fakes, it would not be.
    assert logs["d_real"] == pytest.approx(0, abs=1e-4)
    assert gan.generate(2).shape == (2, 8, 8, 3)


def test_an_image_depends_on_its_seed_number_and_class_alone():
    gs.set_precision("auto")
    gan = gs.GAN(gs.build_generator(32, 3, width=8), gs.build_discriminator(32, 3, width=2))
    many = gan.generate(40, seed=1)
    assert (many.dtype, many.shape) == (np.uint8, (40, 32, 32, 3))
    np.testing.assert_array_equal(gan.generate(1, seed=1), many[:1])
    np.testing.assert_array_equal(np.concatenate(list(gan.stream(40, seed=1, batch_size=7))), many)
    np.testing.assert_array_equal(gan.generate(5, labels=1, seed=1)[4], many[4])
    assert (gan.generate(1, seed=2) != many[:1]).any()
    floats = np.asarray(gan.generator([draw_latents(range(40), 128, 1), np.arange(40) % 3]))
    assert np.abs((floats + 1) * 127.5 - many).mean() < 0.5
    with pytest.raises(gs.UserError, match="out of range"):
        gan.generate(1, labels=3)


def test_truncation_gives_a_truncated_normal():
    from scipy import stats

    latents = draw_latents(range(100), 128, 0, truncation=0.7).ravel()
    assert stats.kstest(latents, stats.truncnorm(-0.7, 0.7).cdf).pvalue > 0.01


def test_edits_keep_unnamed_attributes_and_respect_groups_and_the_mask():
    domains = Domains([gs.LabelSet("attributes", 4, [[0, 1]]), gs.LabelSet("classes", 2)])
    logits = np.array([[2.0, 1, 1, -1, 0, 0], [-1, -1, -1, 1, 0, 0]])
    assert domains.edited(logits, [1], []).tolist() == [[0, 1, 1, 0, 0, 0, 1, 0], [0, 1, 0, 1, 0, 0, 1, 0]]
    assert domains.edited(logits, [3], [2]).tolist() == [[1, 0, 0, 1, 0, 0, 1, 0], [0, 0, 0, 1, 0, 0, 1, 0]]
    assert domains.edited(logits, [5], []).tolist() == [[0, 0, 0, 0, 0, 1, 0, 1]] * 2
    for on, off, message in [
        ([0, 1], [], "exclude"),
        ([2], [2], "exclude"),
        ([2, 4], [], "one dataset"),
        ([], [4], "turned off"),
    ]:
        with pytest.raises(gs.UserError, match=message):
            domains.edited(logits, on, off)


def test_translate_takes_numbers_or_vectors():
    star, images = small_stargan(), random_images(3, 32)
    expected = star.translate(images, np.eye(3)[[2, 2, 0]])
    assert (expected.dtype, expected.shape) == (np.uint8, images.shape)
    np.testing.assert_array_equal(star.translate(images, [2, 2, 0]), expected)
    np.testing.assert_array_equal(star.translate(images[:2], 2), expected[:2])
    assert (star.translate(images, 1) != expected).any()
    with pytest.raises(gs.UserError, match="out of range"):
        star.translate(images, 3)
