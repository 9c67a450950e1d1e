"""What a Keras user tries first: stock callbacks, regularizers, datasets, names and `export`."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops
from PIL import Image

import gsgan_keras as gs
from gsgan_keras.layers.structure import is_per_image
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

IMAGES, LABELS = random_images(12), np.arange(12) % 3
NAMES = ["cat", "dog", "eel"]


def fit(model, *callbacks, epochs=3, **options):
    """Epochs of two steps."""
    options = {"batch_size": 4, "steps_per_epoch": 2, "verbose": 0, **options}
    return model.fit(IMAGES, LABELS, epochs=epochs, callbacks=list(callbacks), **options).history


def crash_at(step):
    class Crash(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            if self.model.step == step:
                raise MemoryError

    return Crash()


def mean_colours(size=8):
    return keras.Sequential([keras.Input((size, size, 3)), layers.GlobalAveragePooling2D()])


@pytest.mark.parametrize("images", [IMAGES / 255, IMAGES.astype("float32"), IMAGES / 127.5 - 1])
@pytest.mark.parametrize("streamed", [False, True])
def test_the_range_of_float_images_is_settled_from_the_data(images, streamed):
    gan = small_gan(1)
    steps = record_steps(gan)
    data = ([(images, LABELS)],) if streamed else (images, LABELS)
    gan.fit(*data, batch_size=12, shuffle=False, verbose=0)
    np.testing.assert_allclose(steps[0]["critic"][0]["real"], IMAGES / 127.5 - 1, atol=1e-6)


def test_a_model_learns_its_names_from_a_folder(tmp_path):
    for index, image in enumerate(IMAGES):
        (tmp_path / NAMES[index % 3]).mkdir(exist_ok=True)
        Image.fromarray(image).save(tmp_path / NAMES[index % 3] / f"{index}.png")
    from_keras = keras.utils.image_dataset_from_directory(tmp_path, image_size=(8, 8), batch_size=4)
    for data in (gs.load_data(tmp_path, gs.Preprocessing(8)), from_keras):
        gan = small_gan()
        gan.fit(data, batch_size=4, verbose=0)
        gan.save(tmp_path / "gan.keras")
        saved = keras.saving.load_model(tmp_path / "gan.keras")
        np.testing.assert_array_equal(saved.generate(2, ["eel", "dog"], 0), gan.generate(2, [2, 1], 0))
    with pytest.raises(gs.UserError, match="Did you mean 'dog'"):
        gan.generate(1, "dogs")
    with pytest.raises(gs.UserError, match="labels are dog, cat, eel, but the data's are cat, dog, eel"):
        small_gan(names=["dog", "cat", "eel"]).fit(from_keras)


def test_targets_by_name_and_the_present_ones():
    star = small_stargan(
        [gs.LabelSet("attributes", names=["Blond", "Brown", "Male"], exclusive=[["Blond", "Brown"]])]
    )
    images = random_images(20, 32)
    logits, present = star.classify(images), star.targets_for(images)
    np.testing.assert_array_equal(present[:, 2], logits[:, 2] > 0)
    np.testing.assert_array_equal(present[:, 0], (logits[:, 0] > 0) & (logits[:, 0] > logits[:, 1]))
    blond = star.targets_for(images, on=["Blond"])
    np.testing.assert_array_equal(blond, np.c_[np.ones(20), np.zeros(20), present[:, 2]])
    np.testing.assert_array_equal(star.translate(images, "Blond"), star.translate(images, blond))


def test_one_hot_labels_are_classes_in_training_and_in_scores(tmp_path):
    gan, asked = small_gan(), []
    stream = gan.stream
    gan.stream = lambda count, labels, seed: asked.append(labels) or stream(count, labels, seed)
    fit(
        gan,
        gs.callbacks.Evaluate(
            tmp_path, IMAGES, labels=np.eye(3)[LABELS], feature_net=mean_colours(), count=12
        ),
        epochs=1,
    )
    assert np.bincount(asked[0]).tolist() == [4, 4, 4]
    stars = small_stargan(), small_stargan()
    for star, labels in zip(stars, (LABELS, np.eye(3)[LABELS]), strict=True):
        star.train_on_batch(random_images(12, 32), labels)
    assert_identical(*map(state, stars))


def test_attributes_of_minus_one_and_one_score_as_those_of_zero_and_one():
    images, attributes = random_images(24, 32), np.random.default_rng(0).integers(0, 2, (24, 3))
    star = small_stargan([gs.LabelSet("attributes", 3)])
    options = {"feature_net": mean_colours(32), "classifier_steps": 2}
    assert (
        star.scorer(images, 2 * attributes - 1, **options)() == star.scorer(images, attributes, **options)()
    )


def test_real_and_fake_share_a_batch_only_where_that_changes_nothing():
    image = keras.Input((8, 8, 3))
    spread = layers.Lambda(lambda x: ops.mean(ops.std(x, axis=0)) + 0 * x[:, :1, 0, 0])(image)
    head = layers.Dense(1, kernel_initializer="ones")
    generator = keras.Sequential([keras.Input((4,)), layers.Dense(192, "tanh"), layers.Reshape((8, 8, 3))])
    gan = gs.GAN(generator, keras.Model(image, head(spread)), 1)
    gan.compile()
    logs = gan.train_on_batch(np.full((4, 8, 8, 3), 255, "uint8"), return_dict=True)
    assert logs["d_real"] == pytest.approx(0, abs=1e-6) and logs["d_fake"] > 0.05
    assert not is_per_image(keras.Model(image, head(ops.mean(spread, axis=0, keepdims=True))))
    assert is_per_image(gs.build_discriminator(32, 3, width=2))
    assert is_per_image(gs.build_stargan_discriminator(32, width=2))


@pytest.mark.parametrize("wrapped", [False, True])
def test_activity_regularizers_count_with_a_penalty_and_under_spectral_normalization(wrapped):
    def bias_after_a_step(strength):
        keras.utils.set_random_seed(0)
        dense = layers.Dense(1, activity_regularizer=lambda y: strength * ops.sum(y))
        parts = [
            keras.Input((8, 8, 3)),
            layers.Flatten(),
            gs.SpectralNormalization(dense) if wrapped else dense,
        ]
        generator = keras.Sequential([keras.Input((4,)), layers.Dense(192), layers.Reshape((8, 8, 3))])
        gan = gs.GAN(generator, keras.Sequential(parts), 1, seed=0)
        gan.compile("sgd", keras.optimizers.SGD(0.1), "wgan_gp")
        gan.train_on_batch(IMAGES)
        return dense.bias.numpy().item()

    # The term is strength x the mean output, whose gradient for the bias is the strength.
    assert bias_after_a_step(2.0) - bias_after_a_step(0.0) == pytest.approx(-0.2, abs=1e-5)


def test_an_optimizers_own_average_is_left_in_the_weights():
    gan, seen = (
        small_gan(compile={"g_optimizer": keras.optimizers.SGD(0.1, use_ema=True, ema_momentum=0.5)}),
        [],
    )
    kernel = gan.generator.weights[0]
    fit(gan, keras.callbacks.LambdaCallback(on_train_batch_end=lambda *_, **__: seen.append(kernel.numpy())))
    expected = seen[0]
    for value in seen[1:]:
        expected = (expected + value) / 2
    assert_close(kernel.numpy() - seen[-1], expected - seen[-1], 1e-3)


def test_rate_callbacks_move_both_rates_in_proportion_and_a_resume_allows_for_that(tmp_path):
    gan = small_gan(1)
    callbacks = [
        keras.callbacks.TerminateOnNaN(),
        keras.callbacks.LearningRateScheduler(lambda epoch: epoch / 1000),
        gs.callbacks.Checkpoint(tmp_path),
    ]
    history = fit(gan, *callbacks)
    assert history["loss"] == pytest.approx(np.add(history["d_loss"], history["g_loss"]))
    assert [float(each.learning_rate) for each in (gan.g_optimizer, gan.d_optimizer)] == pytest.approx(
        [2e-3, 8e-3]
    )
    fit(gan, *callbacks, epochs=1)
    assert gan.step == 8


@pytest.mark.parametrize(
    "keeper", [keras.callbacks.BackupAndRestore, lambda path: gs.callbacks.Checkpoint(path, 1)]
)
def test_the_same_object_goes_on_after_a_crash_without_repeating_epochs(keeper, tmp_path):
    whole, gan = small_gan(), small_gan()
    fit(whole)
    with pytest.raises(MemoryError):
        fit(gan, keeper(str(tmp_path)), crash_at(3))
    assert len(fit(gan, keeper(str(tmp_path)))["loss"]) == 2
    assert_identical(state(gan), state(whole))


@pytest.mark.parametrize("order", [1, -1])
def test_the_run_folder_opens_the_weights_that_early_stopping_restored(order, tmp_path):
    worsen = keras.callbacks.LambdaCallback(on_epoch_end=lambda epoch, logs: logs.update(loss=epoch))
    stop = keras.callbacks.EarlyStopping("loss", patience=2, restore_best_weights=True)
    gan = small_gan()
    fit(gan, worsen, *[stop, gs.callbacks.Checkpoint(tmp_path, every=1)][::order], epochs=9)
    opened = gs.load_run(tmp_path).model
    assert opened.step == gan.step == 2
    np.testing.assert_array_equal(opened.generate(3, seed=0), gan.generate(3, seed=0))


def test_a_checkpoint_keeps_a_subclasss_own_weights(tmp_path):
    class Counting(gs.GAN):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.updates = self.add_weight(name="updates", shape=(), initializer="zeros", trainable=False)

        def critic_loss(self, batch, fake):
            self.updates.assign(self.updates + 1)
            return super().critic_loss(batch, fake)

    for epochs in (1, 2):
        gan = Counting(*small_networks(), 3)
        gan.compile()
        fit(gan, gs.callbacks.Checkpoint(tmp_path), epochs=epochs)
    assert float(gan.updates) == 12


@pytest.mark.parametrize(
    ("options", "mirror", "message"),
    [
        (lambda: {"augment": gs.DiffAugment(["cutout"])}, False, "augment.transforms was"),
        (lambda: {"regularizers": [gs.LeCam(0.1)]}, False, "LeCam.strength was 0.3 and is now 0.1"),
        (dict, True, "mirror was False"),
    ],
)
def test_a_resume_refuses_another_recipe(options, mirror, message, tmp_path):
    def build(**changes):
        return small_gan(**{"augment": gs.DiffAugment(), "regularizers": [gs.LeCam()], **changes})

    fit(build(), gs.callbacks.Checkpoint(tmp_path), epochs=1)
    with pytest.raises(gs.UserError, match=message):
        fit(build(**options()), gs.callbacks.Checkpoint(tmp_path), mirror=mirror)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_export_writes_the_sampler(precision, tmp_path):
    gs.set_precision(precision)
    gan = gs.GAN(
        gs.build_generator(32, 3, width=4), gs.build_discriminator(32, 3, width=2), average_decay=0.9
    )
    gan.export(str(tmp_path), verbose=False)
    latents, labels = np.random.default_rng(0).standard_normal((3, 128), np.float32), np.int32([0, 2, 1])
    loaded = tf.saved_model.load(str(tmp_path))
    served = loaded.serve([latents, labels])
    errors = np.abs((served + 1) * 127.5 - gan.render(latents, labels))
    assert (errors.max() if precision == "float32" else errors.mean()) < 1
