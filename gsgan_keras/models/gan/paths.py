"""Paths between a GAN's pictures."""

import itertools
from collections.abc import Sequence

import numpy as np

from gsgan_keras.errors import UserError
from gsgan_keras.models.gan.latents import draw_latents, spherical_path
from gsgan_keras.models.gan.model import GAN, class_tables


def latent_paths(
    gan: GAN, rows: int, frames: int, labels: np.ndarray | None, seed: int, truncation: float | None
) -> np.ndarray:
    """(rows, frames, height, width, channels): row i goes from image i of the seed to image rows + i."""
    starts, ends = np.split(draw_latents(range(2 * rows), gan.latent_dim, seed, truncation), 2)
    latents = [
        spherical_path(start, end, np.linspace(0, 1, frames)) for start, end in zip(starts, ends, strict=True)
    ]
    labels = gan.labels_for(rows, labels)
    images = gan.render(np.concatenate(latents), None if labels is None else np.repeat(labels, frames))
    return images.reshape(rows, frames, *images.shape[1:])


def class_paths(
    gan: GAN, rows: int, frames: int, classes: Sequence[int], seed: int, truncation: float | None
) -> np.ndarray:
    """(rows, frames, height, width, channels): each row keeps a latent while its class moves through `classes`."""
    tables = [(weight, weight.numpy().copy()) for weight in class_tables(gan.sampler)]
    if not tables or len(classes) < 2:
        raise UserError(
            "Class interpolation needs a conditional generator, and two or more classes in `label`."
        )
    latents = draw_latents(range(rows), gan.latent_dim, seed, truncation)
    legs, images = list(itertools.pairwise(classes)), []
    try:
        for position in np.linspace(0, len(legs), frames):
            leg = min(int(position), len(legs) - 1)
            (start, end), along = legs[leg], position - leg
            for weight, table in tables:  # Class 0 stands in for the blend.
                weight.assign(np.concatenate([[(1 - along) * table[start] + along * table[end]], table[1:]]))
            images.append(gan.render(latents, 0))
    finally:
        for weight, table in tables:
            weight.assign(table)
    return np.stack(images, axis=1)
