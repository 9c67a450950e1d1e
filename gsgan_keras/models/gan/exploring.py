"""Looking around a trained GAN: neighbours, paths and gates. Each function is also a method of `GAN`."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
from keras import ops

from gsgan_keras.backend import Tensor
from gsgan_keras.errors import UserError
from gsgan_keras.layers.shortcuts import GatedShortcut
from gsgan_keras.layers.structure import class_tables
from gsgan_keras.models.gan.latents import draw_latents, spherical_path

if TYPE_CHECKING:
    from gsgan_keras.models.gan.model import GAN


def pick(gan: "GAN", numbers: Sequence[int], seed: int = 0, truncation: float | None = None) -> np.ndarray:
    """The latents of these images of `generate` with this seed, counted from 0, for `render`."""
    return draw_latents(numbers, gan.latent_dim, seed, truncation)


def vary(gan: "GAN", latents: Any, variation: float = 0.3, count: int = 8, seed: int = 0) -> np.ndarray:
    """Each latent and then its neighbours, `count` in all, end to end.

    `variation` runs from 0, for copies, to 1, for unrelated images.
    """
    if not 0 <= variation <= 1:
        raise UserError(f"`variation` must be from 0 to 1, not {variation}.")
    latents = gan.checked_latents(latents)[:, None]
    noise = np.random.default_rng([seed, 0, 1]).standard_normal((count, gan.latent_dim), np.float32)
    angles = np.pi / 2 * variation * (np.arange(count) > 0)[:, None]
    return (np.cos(angles) * latents + np.sin(angles) * noise).astype(np.float32).reshape(-1, gan.latent_dim)


def _blended(gan: "GAN", latents: np.ndarray, start: int, end: int, along: float) -> np.ndarray:
    """Images of a class that is `along` the way from one to another. Class 0 stands in for it."""
    tables = [(weight, weight.numpy().copy()) for weight in class_tables(gan.sampler)]
    if not tables or start == end:
        return gan.render(latents, start if along < 0.5 else end)
    try:
        for weight, table in tables:
            weight.assign(np.concatenate([[(1 - along) * table[start] + along * table[end]], table[1:]]))
        return gan.render(latents, 0)
    finally:
        for weight, table in tables:
            weight.assign(table)


def loop(gan: "GAN", latents: Any, labels: Any = None, frames: int = 30) -> np.ndarray:
    """The frames of a film that passes through these images and returns to the first, `frames` for each."""
    latents = gan.checked_latents(latents)
    if len(latents) < 2:
        raise UserError("A loop passes through two or more images. Pick some more.")
    labels, shares, images = gan.labels_for(len(latents), labels), np.arange(frames) / frames, []
    for start, end in itertools.pairwise([*range(len(latents)), 0]):
        path = spherical_path(latents[start], latents[end], shares)
        if labels is None or labels[start] == labels[end]:
            images.append(gan.render(path, None if labels is None else labels[start]))
        else:
            pairs = zip(path, shares, strict=True)
            images += [
                _blended(gan, latent[None], labels[start], labels[end], along) for latent, along in pairs
            ]
    return np.concatenate(images)


def latent_paths(gan: "GAN", starts: np.ndarray, ends: np.ndarray, labels: Any, frames: int) -> np.ndarray:
    """(rows, frames, height, width, channels): each row goes from one latent to another."""
    shares, labels = np.linspace(0, 1, frames), gan.labels_for(len(starts), labels)
    latents = np.concatenate([spherical_path(*pair, shares) for pair in zip(starts, ends, strict=True)])
    images = gan.render(latents, None if labels is None else np.repeat(labels, frames))
    return images.reshape(len(starts), frames, *images.shape[1:])


def class_paths(gan: "GAN", latents: np.ndarray, classes: Sequence[int], frames: int) -> np.ndarray:
    """(rows, frames, height, width, channels): each row keeps a latent while its class moves through `classes`."""
    if not class_tables(gan.sampler) or len(classes) < 2:
        raise UserError(
            "Class interpolation needs a conditional generator, and two or more classes in `label`."
        )
    legs, images = list(itertools.pairwise(classes)), []
    for position in np.linspace(0, len(legs), frames):
        leg = min(int(position), len(legs) - 1)
        images.append(_blended(gan, latents, *legs[leg], position - leg))
    return np.stack(images, axis=1)


def gates(gan: "GAN", latents: Any, labels: Any = None) -> list[np.ndarray]:
    """Each gated block's mean gate, (count, height, width), from the coarsest block to the finest.

    At 1 a block passes on its convolutions' feature, and at 0 the refinement of that and its input.
    """
    shortcuts = [each for each in gan.sampler.layers if isinstance(each, GatedShortcut)]
    if not shortcuts or not isinstance(gan.sampler, keras.Function):
        raise UserError("This generator has no gated shortcuts among its layers, so it has no gates to draw.")
    joined = keras.Model(gan.sampler.inputs, [list(each.input) for each in shortcuts])

    def means(*inputs: Tensor) -> Tensor:
        pairs = zip(shortcuts, joined(list(inputs), training=False), strict=True)
        maps = (ops.mean(ops.cast(each.gate_of(pair), "float32"), axis=-1) for each, pair in pairs)
        return ops.concatenate([ops.reshape(each, (each.shape[0], -1)) for each in maps], axis=1)

    latents = gan.checked_latents(latents)
    labels = gan.labels_for(len(latents), labels)
    flat = gan.inference(means, gan.sampler)(*([latents] if labels is None else [latents, labels]))
    shapes = [each.input[1].shape[1:3] for each in shortcuts]
    parts = np.split(flat, np.cumsum([height * width for height, width in shapes])[:-1], axis=1)
    return [part.reshape(-1, *shape) for part, shape in zip(parts, shapes, strict=True)]
