import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import gsgan_keras as gs
from gsgan_keras import backend
from gsgan_keras.layers import resampling, winograd
from gsgan_keras.layers.convolution import Convolution, HalvingConvolution, LabelConvolution
from gsgan_keras.layers.normalization import BatchNorm, InstanceNorm
from gsgan_keras.layers.shortcuts import IdentityShortcut, ScalingShortcut
from tests import oracle
from tests.support import assert_close, gradients, perturb

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape).astype("float32")


COARSE, FINE, LABELS, LATENT = (
    normal(3, 4, 6, 5),
    normal(3, 8, 12, 7),
    np.array([2, 0, 1], "int32"),
    normal(3, 6),
)
LAYERS = {
    "gated": (lambda: gs.GatedShortcut(4, spectral_norm=True), [COARSE, FINE]),
    "gated_instance": (lambda: gs.GatedShortcut(norm="instance"), [FINE, FINE]),
    "identity": (IdentityShortcut, [COARSE, FINE]),
    "scaling": (lambda: ScalingShortcut(True, True), [COARSE, FINE]),
    "spectral_dense": (lambda: gs.SpectralNormalization(layers.Dense(4)), [LATENT]),
    "spectral_embedding": (lambda: gs.SpectralNormalization(layers.Embedding(3, 4)), [LABELS]),
    "conditional": (lambda: gs.ConditionalBatchNorm(3, spectral_norm=True), [FINE, LABELS, LATENT]),
    "conditional_vector": (gs.ConditionalBatchNorm, [LATENT, LATENT]),
    "batch": (lambda: BatchNorm(relu=True), [FINE]),
    "instance": (InstanceNorm, [FINE]),
    "up": (lambda: Convolution(4, 3, "up"), [COARSE]),
    "halving": (lambda: HalvingConvolution(4), [FINE]),
    "label": (lambda: LabelConvolution(4), [FINE, LATENT]),
}


@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16", "mixed_float16"])
@pytest.mark.parametrize("name", LAYERS)
def test_every_layer_follows_the_policy_and_survives_saving(name, policy, tmp_path):
    make, arrays = LAYERS[name]
    keras.config.set_dtype_policy(policy)
    inputs = [keras.Input(array.shape[1:], dtype=array.dtype.name) for array in arrays]
    model = perturb(keras.Model(inputs, make()(inputs if len(inputs) > 1 else inputs[0])))
    keras.config.set_dtype_policy("float32")
    model(arrays, training=True)
    before = model(arrays)
    assert before.dtype.name == policy.removeprefix("mixed_") == model.outputs[0].dtype
    assert before.shape[1:] == model.outputs[0].shape[1:]
    assert {weight.dtype for weight in model.weights} == {"float32"}
    model.save(tmp_path / "model.keras")
    np.testing.assert_array_equal(keras.saving.load_model(tmp_path / "model.keras")(arrays), before)


@pytest.mark.parametrize(
    "policy", ["bfloat16", "float16", pytest.param("float64", marks=pytest.mark.tensorflow)]
)
def test_policies_that_also_change_the_weights(policy):
    expected = gs.GatedShortcut(spectral_norm=True)
    layer = gs.GatedShortcut(spectral_norm=True, dtype=policy)
    for each in (expected, layer):
        each.build([COARSE.shape, FINE.shape])
    layer.set_weights(expected.get_weights())
    output = layer([COARSE, FINE], training=True)
    assert output.dtype.name == policy
    assert_close(output, expected([COARSE, FINE], training=True), 0.05)


def with_gradients(function, *arrays):
    tensors = [tf.constant(array) for array in arrays]
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        y = function(*tensors)
        loss = tf.reduce_sum(tf.sin(y))
    return y, *tape.gradient(loss, tensors)


@pytest.mark.parametrize("resample", [None, "up", "down"])
@pytest.mark.parametrize(
    ("convolve", "size", "filters"),
    [
        (resampling.convolve, 1, 6),
        (resampling.convolve, 3, 6),
        (resampling.convolve, 3, 3),
        (winograd.convolve, 3, 6),
    ],
)
def test_rewritten_convolutions_equal_the_plain_ones(convolve, size, filters, resample):
    def plain(x, kernel):
        y = tf.nn.conv2d(oracle.upsample(x) if resample == "up" else x, kernel, 1, "SAME")
        return oracle.pool(y) if resample == "down" else y

    kernel = normal(size, size, 7, filters) / 8
    ours = gradients(lambda x, k: convolve(x, k, resample), (FINE, kernel))
    for found, expected in zip(ours, with_gradients(plain, FINE, kernel), strict=True):
        assert_close(found, expected, 1e-5)


@pytest.mark.tensorflow
def test_a_halving_convolution_of_few_pixels_is_the_same_as_a_matrix_product():
    kernel = normal(4, 4, 5, 20) / 8
    tuned = backend.inference_function(
        lambda: with_gradients(resampling.convolve_halving, COARSE, kernel), []
    )
    assert "Conv2D" not in {op.type for op in tuned.get_concrete_function().graph.get_operations()}
    plain = with_gradients(lambda x, kernel: tf.nn.conv2d(x, kernel, 2, "SAME"), COARSE, kernel)
    for found, expected in zip(tuned(), plain, strict=True):
        assert_close(found, expected, 1e-5)


@pytest.mark.tensorflow
def test_the_tuned_cpu_kernels_equal_the_plain_ones_at_sizes_that_use_them():
    x, kernel = normal(4, 16, 16, 192), normal(3, 3, 192, 192) / 40
    assert winograd.is_faster(tf.constant(x), kernel, "up")
    shortcut = gs.GatedShortcut(name="s")
    shortcut.build([x.shape, (4, 32, 32, 192)])
    weights = oracle.Weights(perturb(shortcut))

    def ours(x, kernel):
        assert backend.on_cpu_kernels()
        return shortcut([x, resampling.convolve(x, kernel, "up")], training=True)

    def plain(x, kernel):
        return oracle.shortcut(weights, "s", "gated", x, tf.nn.conv2d(oracle.upsample(x), kernel, 1, "SAME"))

    tuned = backend.inference_function(lambda: with_gradients(ours, x, kernel), [])()
    for found, expected in zip(tuned, with_gradients(plain, x, kernel), strict=True):
        assert_close(found, expected, 2e-5)


@pytest.mark.parametrize(
    ("make", "x", "out_axis"),
    [
        (lambda: layers.Dense(5, activation="tanh"), LATENT, -1),
        (lambda: layers.Conv1D(5, 3), FINE[0], -1),
        (lambda: layers.Conv2D(5, 3, strides=2), FINE, -1),
        (lambda: layers.Conv2DTranspose(5, 3, strides=2), FINE, -2),
        (lambda: layers.Embedding(3, 5), LABELS, -1),
    ],
)
def test_spectral_normalization_is_miyatos(make, x, out_axis):
    inner = make()
    layer = gs.SpectralNormalization(inner)
    layer(x)
    kernel, stored = inner.weights[0], inner.weights[0].numpy()
    for _ in range(150):
        layer(x, training=True)
    y, gradient, *_ = gradients(lambda: layer(x), (), layer.weights)
    np.testing.assert_array_equal(kernel.numpy(), stored)
    # The output doesn't change with the kernel's scale, so the gradient is at right angles to the kernel.
    assert abs(np.sum(gradient * stored)) < 1e-5 * np.linalg.norm(gradient) * np.linalg.norm(stored)
    kernel.assign(stored / np.linalg.norm(np.moveaxis(stored, out_axis, 0).reshape(5, -1), 2))
    assert_close(y, inner(x), 1e-3)


def test_spectral_normalization_keeps_its_vector_outside_training_and_survives_a_zero_kernel():
    layer = gs.SpectralNormalization(layers.Dense(4, kernel_initializer="zeros"))
    assert not np.any(layer(LATENT, training=True))
    before = layer.u.numpy()
    layer.layer.kernel.assign(normal(6, 4))
    assert np.any(layer(LATENT))
    np.testing.assert_array_equal(layer.u.numpy(), before)


def test_conditional_batch_norm_adds_class_and_latent_and_infers_with_moving_statistics():
    layer = gs.ConditionalBatchNorm(3, momentum=0.0, name="n")
    layer([FINE, LABELS, LATENT])
    w = {name: value.numpy() for name, value in oracle.Weights(perturb(layer)).items()}
    scale, shift = (
        (w[f"n/class_{k}/embeddings"][LABELS] + LATENT @ w[f"n/latent_{k}/kernel"] + w[f"n/latent_{k}/bias"])[
            :, None, None
        ]
        for k in ("scale", "shift")
    )
    expected = (FINE - FINE.mean((0, 1, 2))) / np.sqrt(FINE.var((0, 1, 2)) + 1e-5) * (1 + scale) + shift
    assert_close(layer([FINE, LABELS, LATENT], training=True), expected, 1e-5)
    assert_close(layer([FINE[:1], LABELS[:1, None], LATENT[:1]]), expected[:1], 1e-5)


@pytest.mark.parametrize("layer", [BatchNorm, InstanceNorm])
def test_norms_are_accurate_when_the_mean_dwarfs_the_spread(layer):
    assert_close(layer()(FINE + 1000, training=True), layer()(FINE, training=True), 1e-3)


@pytest.mark.tensorflow
def test_a_gated_shortcut_works_at_sizes_that_are_unknown_when_it_is_built():
    x = keras.Input((None, None, 5))
    model = keras.Model(
        x, gs.GatedShortcut()([x, layers.Conv2D(7, 3, padding="same")(layers.UpSampling2D()(x))])
    )
    graph = tf.function(model, input_signature=[tf.TensorSpec((None, None, None, 5))])
    assert_close(graph(COARSE), model(COARSE), 1e-5)


def test_inputs_in_the_wrong_order_or_form_are_refused():
    with pytest.raises(ValueError, match="whole number of times"):
        gs.GatedShortcut()([FINE, COARSE])
    with pytest.raises(ValueError, match=r"takes \[x, latent\]"):
        gs.ConditionalBatchNorm()(FINE)
