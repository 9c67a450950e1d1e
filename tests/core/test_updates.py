"""Whole training steps, against the plain equations and across replicas and compilers."""

import collections
import contextlib
import functools

import keras
import numpy as np
import pytest
import tensorflow as tf

import gsgan_keras as gs
from gsgan_keras.backend import on_tensorflow
from gsgan_keras.training.losses import gradient_penalty
from tests import oracle
from tests.support import (
    ON_JAX,
    assert_close,
    gradients,
    on_two_replicas,
    perturb,
    random_images,
    record_steps,
    small_gan,
    small_stargan,
    state,
    two_replicas,
)

IMAGES, LABELS = random_images(24, 32), np.arange(24) % 3
ATTRIBUTES = np.random.default_rng(0).integers(0, 2, (24, 2))
JOINT = {"label_sets": [gs.LabelSet("attributes", 2), gs.LabelSet("classes", 3)], "vector": 7, "count": 5}


def scaled(images):
    return images.astype("float32") / 127.5 - 1


def sgd(rate):
    """Unlike Adam, it shows a gradient's size, and doesn't turn rounding into whole steps."""
    return {"g_optimizer": keras.optimizers.SGD(rate), "d_optimizer": keras.optimizers.SGD(rate)}


def assert_moved_alike(model, start, plain, tolerance):
    moves = [
        (w.numpy() - start[oracle.name_of(w)], plain[oracle.name_of(w)] - start[oracle.name_of(w)])
        for w in model.weights
    ]
    for weight, (ours, expected) in zip(model.weights, moves, strict=True):
        assert_close(ours, expected, tolerance, weight.path)
    assert all(
        np.any(ours)
        for weight, (ours, _) in zip(model.weights, moves, strict=True)
        if weight.name == "kernel"
    )


@pytest.mark.parametrize(
    ("n_critic", "rates"), [(5, (2e-4, 2e-4)), (1, (1e-4, 4e-4))], ids=["five_updates", "ttur"]
)
def test_three_iterations_match_the_plain_equations(n_critic, rates):
    generator = perturb(gs.build_generator(32, 3, width=6, spectral_norm=n_critic == 1))
    discriminator = perturb(gs.build_discriminator(32, 3, width=6), 0.02)
    gan = gs.GAN(generator, discriminator, n_critic, seed=0)
    gan.compile(steps=3, decay_steps=2)
    g, d, g_start, d_start = (oracle.Weights(network) for network in (generator, discriminator) * 2)
    steps = record_steps(gan)
    history = gan.fit(IMAGES, LABELS, batch_size=4, steps_per_epoch=1, epochs=3, verbose=0).history

    def critic_loss(batch, fake):
        logits = oracle.discriminator(
            d, tf.concat([scaled(batch["real"]), fake], 0), np.tile(batch["label"], 2)
        )
        return tf.reduce_mean(tf.nn.relu(1 - logits[:4])) + tf.reduce_mean(tf.nn.relu(1 + logits[4:]))

    def generator_loss(latent, label):
        return -tf.reduce_mean(oracle.discriminator(d, oracle.generator(g, latent, label), label))

    g_adam, d_adam = oracle.Adam(g, 0, 0.9), oracle.Adam(d, 0, 0.9)
    for index, (step, decay) in enumerate(zip(steps, (1, 1, 0.5), strict=True)):
        assert len(step["critic"]) == n_critic
        assert len(step["generator"]["latent"]) == (8 if n_critic == 5 else 4)
        d_losses = [
            d_adam.minimize(
                functools.partial(critic_loss, b, oracle.generator(g, b["latent"], b["label"])),
                rates[1] * decay,
            )
            for b in step["critic"]
        ]
        g_loss = g_adam.minimize(functools.partial(generator_loss, **step["generator"]), rates[0] * decay)
        assert history["d_loss"][index] == pytest.approx(np.mean(d_losses), rel=1e-3)
        assert history["g_loss"][index] == pytest.approx(g_loss, rel=1e-3)
    for network, start, plain in ((generator, g_start, g), (discriminator, d_start, d)):
        assert_moved_alike(network, start, plain, 0.02)


@pytest.mark.parametrize("kind", ["classes", "attributes", "joint"])
def test_stargans_terms_and_gradients_match_the_plain_equations(kind):
    options = {"classes": {"identity_weight": 3}, "attributes": {"vector": 2, "count": 2}, "joint": JOINT}[
        kind
    ]
    star = small_stargan(**options, n_critic=1, compile=sgd(0.02))
    for weight in star.discriminator.weights:  # So that the critic's gradient is far from zero.
        weight.assign(3 * weight.numpy())
    data = {
        "classes": (IMAGES, LABELS),
        "attributes": (IMAGES, ATTRIBUTES),
        "joint": ([IMAGES] * 2, [ATTRIBUTES, LABELS]),
    }
    g, d, g_start, d_start = (
        oracle.Weights(net) for net in (perturb(star.generator), star.discriminator) * 2
    )
    steps = record_steps(star)
    history = star.fit(*data[kind], batch_size=4, steps_per_epoch=1, epochs=2, verbose=0).history

    def check(index, real, source, target, epsilon):
        real, terms = scaled(real), {}
        columns = (slice(0, 2), slice(2, 5))[index] if kind == "joint" else slice(None)
        if kind == "joint":
            np.testing.assert_array_equal(source[:, 5:], [np.eye(2)[index]] * 4)
            assert source[:, :5].sum() == source[:, columns].sum()
        assert sorted(map(tuple, target)) == sorted(map(tuple, source))

        def classification(logits, labels):
            if kind == "attributes" or (kind, index) == ("joint", 0):
                return (
                    tf.reduce_sum(
                        tf.nn.sigmoid_cross_entropy_with_logits(labels[:, columns], logits[:, columns])
                    )
                    / 4
                )
            return tf.reduce_mean(
                tf.nn.softmax_cross_entropy_with_logits(labels[:, columns], logits[:, columns])
            )

        def critic_loss():
            fake = oracle.stargan_generator(g, real, target)
            scores, logits = oracle.stargan_discriminator(d, real)
            terms["d_real"], terms["d_fake"] = (
                tf.reduce_mean(scores),
                tf.reduce_mean(oracle.stargan_discriminator(d, fake)[0]),
            )
            terms["d_class"] = classification(logits, source)
            terms["penalty"] = oracle.penalty(
                lambda x: oracle.stargan_discriminator(d, x)[0], real, fake, epsilon
            )
            return terms["d_fake"] - terms["d_real"] + terms["d_class"] + 10 * terms["penalty"]

        def generator_loss():
            fake = oracle.stargan_generator(g, real, target)
            scores, logits = oracle.stargan_discriminator(d, fake)
            terms["g_class"] = classification(logits, target)
            terms["reconstruction"] = tf.reduce_mean(tf.abs(real - oracle.stargan_generator(g, fake, source)))
            if kind == "classes":
                terms["identity"] = tf.reduce_mean(tf.abs(real - oracle.stargan_generator(g, real, source)))
            extra = 3 * terms.get("identity", 0)
            return -tf.reduce_mean(scores) + terms["g_class"] + 10 * terms["reconstruction"] + extra

        for name, weights, loss in (("d_loss", d, critic_loss), ("g_loss", g, generator_loss)):
            terms[name], found = oracle.gradients(weights, loss)
            for weight, gradient in found.items():
                weights[weight].assign_sub(0.02 * gradient)
        for name, value in terms.items():
            assert history[name][index] == pytest.approx(float(value), rel=1e-3, abs=1e-5), name

    for index, step in enumerate(steps):
        check(index, **step["critic"][0])
    assert_moved_alike(star.generator, g_start, g, 1e-2 if ON_JAX else 5e-3)  # Its kernels flip a few ReLUs.
    assert_moved_alike(star.discriminator, d_start, d, 5e-3)


def test_a_critic_with_no_gradient_gives_a_finite_penalty_and_finite_gradients():
    images = scaled(IMAGES[:2])

    def penalty(weight):
        return gradient_penalty(
            lambda x: weight * keras.ops.sum(x, (1, 2, 3)), images, -images, np.float32([0.2, 0.7])
        )

    value, gradient = gradients(penalty, [np.float32(0)])
    assert (float(value), float(gradient)) == (pytest.approx(1, abs=1e-5), 0)


def resnet_gan(**compile):
    keras.utils.set_random_seed(0)
    networks = gs.build_generator(32, 3, width=4), gs.build_discriminator(32, 3, width=4)
    gan = gs.GAN(
        *networks, 2, average_decay=0.9, augment=gs.DiffAugment(), regularizers=[gs.LeCam(0.01)], seed=0
    )
    gan.compile(**sgd(1e-3), **compile)
    return gan, IMAGES, LABELS


def joint_stargan(**compile):
    return small_stargan(**JOINT, compile={**sgd(1e-2), **compile}), [IMAGES] * 2, [ATTRIBUTES, LABELS]


def own_gan(**compile):
    regularizers = [gs.Consistency()]
    return (
        small_gan(regularizers=regularizers, compile={"loss": "wgan_gp", **sgd(1e-3), **compile}),
        IMAGES[:, :8, :8],
        LABELS,
    )


def moves(build, replicas=1, **compile):
    """How far two steps move each variable. `fit` is called outside the replicas' scope."""
    with on_two_replicas() if replicas > 1 else contextlib.nullcontext():
        model, images, labels = build(**compile)
    start = state(model)
    model.fit(images, labels, batch_size=4, steps_per_epoch=2, verbose=0)
    for value in (weight.value for weight in model.trainable_weights if replicas > 1):
        copies = [each.data for each in value.addressable_shards] if ON_JAX else value.values
        np.testing.assert_array_equal(*map(np.asarray, copies))
    return {name: value - start[name] for name, value in state(model).items()}


on_one_replica = functools.cache(moves)


def assert_same_moves(found, expected):
    assert found["step"] == 2
    for name, move in expected.items():
        assert_close(found[name], move, 5e-3, name)


@pytest.mark.parametrize(
    ("build", "compile"),
    [
        pytest.param(resnet_gan, {}, marks=pytest.mark.slow),
        (joint_stargan, {}),
        (own_gan, {"steps_per_execution": 2}),
        pytest.param(own_gan, {"jit_compile": True}, marks=pytest.mark.tensorflow),
    ],
)
def test_two_replicas_equal_one(build, compile):
    assert_same_moves(moves(build, 2, **compile), on_one_replica(build))


def test_a_run_resumes_on_another_number_of_replicas(tmp_path):
    for replicas, steps in ((2, 1), (1, 2)):
        with on_two_replicas() if replicas > 1 else contextlib.nullcontext():
            gan, images, labels = own_gan()
        start, callbacks = state(gan), [gs.callbacks.Checkpoint(tmp_path)]
        gan.fit(images, labels, batch_size=4, steps_per_epoch=steps, verbose=0, callbacks=callbacks)
        assert (gan.replicas.count, len(gan.generate(3))) == (replicas, 3)
    assert_same_moves(
        {name: value - start[name] for name, value in state(gan).items()}, on_one_replica(own_gan)
    )


@pytest.mark.tensorflow
def test_xla_compiles_the_same_operations_on_every_replica_and_no_optimizer():
    with on_two_replicas():
        gan, images, labels = own_gan(jit_compile=True)
    gan.make_train_function()
    inputs = gan._prepare(gan._make_feeds(images, labels, 4, False), False, 0)
    for update, batch in (
        (gan._critic_update, inputs["critic"][0]),
        (gan._generator_update, inputs["generator"]),
    ):
        operations = update.get_concrete_function(batch).graph.get_operations()
        compiled = collections.defaultdict(set)
        for each in (each for each in operations if each.type in ("Conv2D", "AssignSubVariableOp")):
            compiled[each.type, each.device[-5:]].add(each.get_attr("_XlaCompile"))
        kinds = {"Conv2D": {True}, "AssignSubVariableOp": {False}}
        assert compiled == {
            (kind, f"CPU:{device}"): wanted for kind, wanted in kinds.items() for device in (0, 1)
        }


@pytest.mark.tensorflow
def test_jit_compile_reaches_generate(monkeypatch):
    def uncompilable(x):
        return tf.ensure_shape(tf.numpy_function(np.tanh, [x], tf.float32), x.shape)

    monkeypatch.setattr(on_tensorflow, "has_accelerator", lambda: True)
    parts = [keras.Input((4,)), keras.layers.Reshape((2, 2, 1)), keras.layers.Lambda(uncompilable, (2, 2, 1))]
    critic = keras.Sequential([keras.Input((2, 2, 1)), keras.layers.Flatten(), keras.layers.Dense(1)])
    gan = gs.GAN(keras.Sequential([*parts, keras.layers.Dense(1)]), critic)
    gan.compile(jit_compile=True)
    with pytest.raises(tf.errors.OpError, match="XLA"):
        gan.generate(1)
    gan.compile(jit_compile=False)
    assert gan.generate(1).shape == (1, 2, 2, 1)


@pytest.mark.tensorflow
@pytest.mark.parametrize("build", [pytest.param(resnet_gan, marks=pytest.mark.slow), joint_stargan])
def test_xla_equals_the_graph(build):
    assert_same_moves(moves(build, jit_compile=True), on_one_replica(build))


def test_eager_equals_the_graph():
    assert_same_moves(moves(own_gan, run_eagerly=True), on_one_replica(own_gan))


@pytest.mark.tensorflow
def test_replicas_get_different_rows_and_an_uneven_batch_is_refused():
    strategy = two_replicas()
    with strategy.scope():
        gan = small_gan()
    first, second = strategy.experimental_local_results(gan.replicas.place({"latent": np.arange(4)}))
    assert (first["latent"].numpy().tolist(), second["latent"].numpy().tolist()) == ([0, 1], [2, 3])
    with pytest.raises(gs.UserError, match="2 replicas"):
        gan.fit(IMAGES[:, :8, :8], LABELS, batch_size=3)


@pytest.mark.tensorflow
def test_several_gpus_choose_the_mirrored_strategy(monkeypatch):
    cpus = tf.config.list_logical_devices("CPU")
    monkeypatch.setattr(tf.config, "list_logical_devices", lambda kind=None: cpus)
    assert isinstance(on_tensorflow._automatic_strategy.__wrapped__(), tf.distribute.MirroredStrategy)


@pytest.mark.parametrize("replicas", [1, pytest.param(2, marks=pytest.mark.tensorflow)])
def test_float16_scales_both_losses_and_skips_an_overflow_on_every_replica(replicas):
    gs.set_precision("float16")
    with (two_replicas() if replicas > 1 else tf.distribute.get_strategy()).scope():
        gan = small_gan(1)
    images = IMAGES[:4, :8, :8].copy()
    for optimizer in (gan.g_optimizer, gan.d_optimizer):
        optimizer.dynamic_scale.assign(2.0**24)
    gan.fit(images, LABELS[:4], batch_size=4, epochs=20, verbose=0)
    for optimizer in (gan.g_optimizer, gan.d_optimizer):
        assert 0 < int(optimizer.iterations.numpy()) < 20
    assert all(np.isfinite(value).all() for value in state(gan).values())
