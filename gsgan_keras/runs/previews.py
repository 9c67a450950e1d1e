"""The standard arrangements of a model's output: by class, by domain, and along a path."""

import itertools
from collections.abc import Sequence

import numpy as np
from PIL import Image

from gsgan_keras.errors import UserError
from gsgan_keras.runs import pictures
from gsgan_keras.training.gan import GAN
from gsgan_keras.training.latents import draw_latents, spherical_path
from gsgan_keras.training.stargan import StarGAN


def by_class(
    gan: GAN, classes: Sequence[int], columns: int, seed: int, truncation: float | None = None
) -> np.ndarray:
    """(classes, columns, height, width, channels), each image from a latent of its own."""
    images = gan.generate(len(classes) * columns, np.repeat(classes, columns), seed, truncation)
    return images.reshape(len(classes), columns, *images.shape[1:])


def by_domain(star: StarGAN, images: np.ndarray) -> np.ndarray:
    """(images, domains, height, width, channels). As in the paper, an independent attribute is reversed."""
    logits, columns = star.classify(images), []
    for domain in range(star.domains.count):
        targets = star.domains.edited(logits, [domain], [])
        dataset, label = star.domains.locate(domain)
        if not star.domains.label_sets[dataset].rivals(label):
            targets[:, domain] = logits[:, domain] <= 0
        columns.append(star.translate(images, targets))
    return np.stack(columns, axis=1)


def domain_sheet(images: np.ndarray, translated: np.ndarray, names: Sequence[str]) -> Image.Image:
    """The paper's sheet: each input, then its translations from `by_domain`."""
    return pictures.sheet(np.concatenate([images[:, None], translated], axis=1), headings=["Input", *names])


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
    tables = [
        (weight, weight.numpy().copy()) for weight in gan.sampler.weights if weight.name == "embeddings"
    ]
    if not tables or len(classes) < 2:
        raise UserError(
            "Class interpolation needs a conditional generator, and two or more classes in --label."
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
