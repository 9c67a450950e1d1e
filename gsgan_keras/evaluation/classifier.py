"""A small image classifier, trained on real images to judge generated ones."""

import itertools
import math
from typing import Any

import keras
import numpy as np

from gsgan_keras.images import checked
from gsgan_keras.labels import Labels, texts

BATCH_SIZE = 64
MOST_STEPS = 1500
MOST_EPOCHS = 20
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

    It is float32 whatever the global dtype policy is, and draws on no global random state.

    Args:
        images: uint8, (count, height, width, 1 or 3). A memory map is read a batch at a time.
        labels: Classes or attributes, in any form that `fit` takes.
        num_classes: By default, one more than the highest label.
        steps: Updates on 64 images each. By default 20 epochs, but between 100 and 1,500 steps.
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
        0.0, steps - steps // 20, warmup_target=3e-3, warmup_steps=max(steps // 20, 1)
    )
    model.compile(keras.optimizers.Adam(schedule), loss(from_logits=True), auto_scale_loss=False)
    shares = Labels(space, labels[rows]).balance()
    batches = np.random.RandomState(seed).choice(rows, (steps, BATCH_SIZE), p=shares)
    for batch in np.sort(batches):
        model.train_on_batch(images[batch], labels[batch].astype("float32"))
    return model


def build_classifier(image_shape: tuple[int, ...], outputs: int, seed: int = 0) -> keras.Model:
    """Strided convolutions down to 8 pixels or fewer, one more convolution, and two dense layers."""
    seeds = itertools.count(1000 * seed + 1)

    def options() -> dict:
        return {"kernel_initializer": keras.initializers.HeUniform(next(seeds)), "dtype": "float32"}

    halvings = max(math.ceil(math.log2(max(image_shape[:2]) / 8)), 0)
    widths_and_strides = [(min(32 << level, 128), 2) for level in range(halvings)] + [(64, 1)]
    inputs = keras.Input(image_shape, dtype="uint8")
    x = keras.layers.Rescaling(1 / 127.5, -1.0, dtype="float32")(inputs)
    for width, strides in widths_and_strides:
        x = keras.layers.Conv2D(width, 3, strides, "same", activation="relu", **options())(x)
    x = keras.layers.Dense(128, "relu", **options())(keras.layers.Flatten(dtype="float32")(x))
    model = keras.Model(inputs, keras.layers.Dense(outputs, **options())(x), name="classifier")
    model.dtype_policy = "float32"
    return model
