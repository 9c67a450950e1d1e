"""A small image classifier, trained on real images to judge generated ones."""

import itertools
import math
from typing import Any

import keras
import numpy as np

from gsgan_keras.images import checked
from gsgan_keras.labels import Labels, texts

BATCH_SIZE = 32
MOST_STEPS = 3000
MOST_EPOCHS = 30
FEWEST_STEPS = 100


def train_classifier(
    images: np.ndarray,
    labels: Any,
    *,
    num_classes: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    rows: np.ndarray | None = None,
) -> keras.Model:
    """Trains a convolutional network from uint8 images to logits. Rare labels are drawn as often as others.

    Images are shifted at random, but never mirrored or recoloured, which could change their labels.
    It is float32 whatever the global dtype policy is, and draws on no global random state.

    Args:
        images: uint8, (count, height, width, 1 or 3). A memory map is read a batch at a time.
        labels: Classes or attributes, in any form that `fit` takes.
        num_classes: By default, one more than the highest label.
        steps: Updates on 32 images each. By default 30 epochs, but between 100 and 3,000 steps.
        seed: Decides the first weights and the batches.
        rows: The images to train on; by default, all.

    Example:
        >>> classifier = train_classifier(images, labels)
        >>> classifier.predict(samples).argmax(axis=1)
    """
    images = checked(images, what="classifier's images")
    if not isinstance(labels, Labels):
        count = num_classes or (int(np.max(labels)) + 1 if np.ndim(labels) == 1 else 0)
        labels = Labels.read(labels, len(images), texts(range(count)))
    space, labels = labels.space, np.asarray(labels.values)
    rows = np.arange(len(images)) if rows is None else rows
    steps = steps or int(np.clip(MOST_EPOCHS * len(rows) // BATCH_SIZE, FEWEST_STEPS, MOST_STEPS))
    model = build_classifier(images.shape[1:], space.size, seed)
    loss = keras.losses.BinaryCrossentropy if labels.ndim == 2 else keras.losses.SparseCategoricalCrossentropy
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0, steps - steps // 20, warmup_target=2e-3, warmup_steps=max(steps // 20, 1)
    )
    model.compile(keras.optimizers.Adam(schedule), loss(from_logits=True), auto_scale_loss=False)
    shares = Labels(space, labels[rows]).balance()
    rng = np.random.default_rng(seed)
    for batch in np.sort(rng.choice(rows, (steps, BATCH_SIZE), p=shares)):
        model.train_on_batch(_shifted(images[batch], rng), labels[batch].astype("float32"))
    return model


def _shifted(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each image moved by up to a twentieth of its side, with its edges repeated."""
    down, across = (
        np.clip(np.arange(side) + rng.integers(-(side // 20), side // 20 + 1, (len(images), 1)), 0, side - 1)
        for side in images.shape[1:3]
    )
    return images[np.arange(len(images))[:, None, None], down[:, :, None], across[:, None, :]]


def build_classifier(image_shape: tuple[int, ...], outputs: int, seed: int = 0) -> keras.Model:
    """Convolutions with batch norm, down to 4 pixels or fewer, and a dense layer."""
    seeds, layers = itertools.count(1000 * seed + 1), keras.layers
    halvings = max(math.ceil(math.log2(max(image_shape[:2]) / 8)), 0)
    widths_and_strides = [(max(64 >> level, 16), 2) for level in reversed(range(halvings))]
    inputs = keras.Input(image_shape, dtype="uint8")
    x = layers.Rescaling(1 / 127.5, -1.0, dtype="float32")(inputs)
    for width, strides in [*widths_and_strides, (64, 1), (128, 2)]:
        start = keras.initializers.GlorotUniform(next(seeds))
        x = layers.Conv2D(
            width, 3, strides, "same", use_bias=False, kernel_initializer=start, dtype="float32"
        )(x)
        x = layers.ReLU(dtype="float32")(layers.BatchNormalization(momentum=0.9, dtype="float32")(x))
    x = layers.Dropout(0.3, seed=next(seeds), dtype="float32")(layers.Flatten(dtype="float32")(x))
    logits = layers.Dense(outputs, kernel_initializer="zeros", dtype="float32")(x)
    model = keras.Model(inputs, logits, name="classifier")
    model.dtype_policy = "float32"
    return model
