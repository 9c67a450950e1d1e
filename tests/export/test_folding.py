"""The folded graph computes what the Keras network does, with less."""

import collections

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, ops

import gsgan_keras as gs
from gsgan_keras.export import folding, linear
from gsgan_keras.layers.convolution import Convolution
from tests import support


def fold(network, *shapes, form=linear.fastest):
    """Checks the folded graph against `network` on a batch, and counts its operations."""
    rng = np.random.default_rng(0)
    inputs = [rng.standard_normal((3, *shape), np.float32) for shape in shapes]
    network(*inputs)
    for weight in getattr(network, "weights", ()):
        if weight.ndim == 1:
            weight.assign(rng.uniform(0.5, 1.5, weight.shape))
    specs = [tf.TensorSpec((None, *shape)) for shape in shapes]
    graph = folding.FoldedGraph(
        tf.function(lambda *x: network(*x), autograph=False).get_concrete_function(*specs)
    )
    folded = tf.function(lambda *x: graph(x, form), autograph=False).get_concrete_function(*specs)
    support.assert_close(folded(*map(tf.constant, inputs)), network(*inputs), 2e-5)
    assert not folded.captured_inputs
    return collections.Counter(op.type for op in folded.graph.get_operations() if op.type not in _IDLE)


_IDLE = {"Const", "Placeholder", "Identity"}


def functional(build, *shapes):
    inputs = [keras.Input(shape) for shape in shapes]
    model = keras.Model(inputs, build(*inputs))

    def network(*x):
        return model(list(x))

    network.weights = model.weights
    return network


def test_spectral_and_batch_norm_leave_one_biased_convolution():
    network = keras.Sequential(
        [gs.SpectralNormalization(layers.Conv2D(5, 3, 2)), layers.BatchNormalization()]
    )
    assert fold(network, (9, 9, 3)) == {"Conv2D": 1, "BiasAdd": 1}


def test_a_norm_moves_into_a_pointwise_layer_but_not_past_padding():
    pointwise, padded = (
        [layers.BatchNormalization(), layers.Conv2D(5, size, padding="same")] for size in (1, 3)
    )
    assert fold(keras.Sequential(pointwise), (4, 4, 3)) == {"Conv2D": 1, "BiasAdd": 1}
    assert fold(keras.Sequential(padded), (4, 4, 3)) == {"Mul": 1, "Conv2D": 1, "BiasAdd": 2}


def test_conditional_batch_norm_keeps_its_statistics_in_its_dense_layers():
    shapes = (4, 4, 3), (6,)
    found = fold(
        functional(lambda x, z: gs.ConditionalBatchNorm(spectral_norm=True)([x, z]), *shapes), *shapes
    )
    assert found == {"MatMul": 2, "BiasAdd": 2, "Reshape": 2, "Mul": 1, "AddV2": 1}


def test_a_convolution_with_two_uses_runs_once():
    def build(x):
        y = layers.Conv2D(3, 3, use_bias=False)(x)
        return layers.BatchNormalization()(layers.Identity()(y)) * ops.tanh(y)

    assert fold(functional(build, (5, 5, 3)), (5, 5, 3))["Conv2D"] == 1


@pytest.mark.parametrize(
    "after",
    [
        lambda y: (2 - y) / 3 - np.float32([1, 2, 3]),
        lambda y: 1 / (tf.square(y) + 1) + 2 / (y * 0 + 4),
        lambda y: y * np.arange(48, dtype=np.float32).reshape(4, 4, 3),
        lambda y: y[..., :1] * np.float32([1, 2, 3]),
        lambda y: tf.function(tf.sin)(y) * tf.cond(tf.reduce_sum(y) > 0, lambda: y, lambda: -y),
        lambda y: tf.reshape(tf.reshape(y, (-1, 3)) + 1, (tf.shape(y)[0], 48)),
    ],
)
def test_other_arithmetic_survives(after):
    convolution = layers.Conv2D(3, 1)
    assert fold(lambda x: after(convolution(x)), (4, 4, 2))["Conv2D"] == 1


@pytest.mark.parametrize(
    ("layer", "transposed"),
    [
        (lambda: layers.Conv2DTranspose(5, 4, 2, "same"), 0),
        (lambda: Convolution(5, 3, "up"), 0),
        (lambda: layers.Conv2DTranspose(5, 3, 2, "same"), 1),
        (lambda: layers.Conv2D(6, 3, dilation_rate=2), 0),
    ],
)
def test_resampling_convolutions(layer, transposed):
    assert fold(layer(), (5, 7, 3))["Conv2DBackpropInput"] == transposed


@pytest.mark.parametrize(
    ("layer", "shape", "winograd"),
    [
        (lambda: Convolution(130, 3), (16, 20, 128), True),
        (lambda: Convolution(130, 3, "up"), (10, 8, 128), True),
        (lambda: Convolution(128, 3), (18, 18, 128), False),
        (lambda: layers.Conv2D(128, 3), (16, 16, 128), False),
        (lambda: layers.Conv2DTranspose(128, 4, 2, "same"), (8, 8, 128), False),
    ],
)
def test_winograd_is_used_only_where_it_is_the_same_function(layer, shape, winograd):
    assert fold(layer(), shape)["Conv2D"] == (not winograd)


def test_a_variable_inside_a_nested_function_is_explained():
    dense = layers.Dense(2)
    dense.build((None, 3))
    with pytest.raises(gs.UserError, match=r"tf\.function"):
        fold(tf.function(dense.call), (3,))
