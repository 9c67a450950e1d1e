"""What a network's layers say about it."""

from collections.abc import Iterator

import keras
from keras import layers

# Keras's layers can't declare `per_image`, so these are known to be.
_PER_IMAGE = (
    layers.InputLayer, layers.Dense, layers.Embedding, layers.Conv2D, layers.Conv2DTranspose, layers.Activation,
    layers.ReLU, layers.LeakyReLU, layers.Add, layers.Dot, layers.Concatenate, layers.Flatten, layers.Reshape,
    layers.AveragePooling2D, layers.MaxPooling2D, layers.GlobalAveragePooling2D, layers.Dropout, layers.Rescaling,
)  # fmt: skip


def all_layers(layer: keras.Layer) -> Iterator[keras.Layer]:
    """`layer`, and the layers in it at any depth."""
    yield layer
    held = [each for name, each in vars(layer).items() if not name.startswith("_")]
    for part in layer.layers if isinstance(layer, keras.Model) else keras.tree.flatten(held):
        if isinstance(part, keras.Layer):
            yield from all_layers(part)


def class_tables(network: keras.Layer) -> list[keras.Variable]:
    return [layer.embeddings for layer in all_layers(network) if isinstance(layer, layers.Embedding)]


def is_per_image(part: keras.Operation) -> bool:
    """Whether no image's output depends on the rest of its batch, so that real and fake may share one.

    A layer or model says so with an attribute `per_image`. Anything unknown is taken to mix its batch.
    """
    if hasattr(part, "per_image"):
        return part.per_image
    if isinstance(part, keras.Sequential | keras.Function):
        return all(map(is_per_image, part.layers if isinstance(part, keras.Sequential) else part.operations))
    return type(part) in _PER_IMAGE
