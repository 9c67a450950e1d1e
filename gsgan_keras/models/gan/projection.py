"""Finding the latent, and the class, whose image is most like a given one."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from keras import ops

from gsgan_keras import backend
from gsgan_keras.backend import Tensor
from gsgan_keras.errors import UserError
from gsgan_keras.images import as_uint8, checked, thumbnails, to_float
from gsgan_keras.models.gan.latents import draw_latents
from gsgan_keras.pretrained import resnet18

if TYPE_CHECKING:
    from gsgan_keras.models.gan.model import GAN

_CANDIDATES = 1024  # Samples, of which the nearest are the starts.
# In each round, so many starts of each image take this share of the steps, and the nearest go on.
_ROUNDS = ((10, 0.08), (3, 0.22), (1, 0.7))
_RATE = 0.2
_CANDIDATE_SEED = 2**40


class Projected(NamedTuple):
    latents: np.ndarray
    labels: np.ndarray | None
    images: np.ndarray  # What the generator makes of them.


def _distance(gan: "GAN", weight: float, pretrained_weights: str | Path | None) -> Callable[..., Tensor]:
    """A function of latents, classes and uint8 images: how far the generator's image is from each."""
    if weight:
        frozen = resnet18.FrozenResNet(
            resnet18.read(pretrained_weights), 2, dtype=backend.resolve_precision("auto")
        )
        frozen.build((None, *gan.image_shape))

    def unit(images: Tensor) -> list[Tensor]:
        maps = [ops.cast(each, "float32") for each in frozen(images)[1:]] if weight else []
        return [each * ops.rsqrt(ops.sum(ops.square(each), -1, keepdims=True) + 1e-6) for each in maps]

    def distance(latent: Tensor, label: Tensor, image: Tensor) -> Tensor:
        drawn, target = (
            ops.cast(gan.call([latent, label] if gan.num_classes else latent), "float32"),
            to_float(image),
        )
        total = ops.mean(ops.sqrt(ops.square(drawn - target) + 1e-3), axis=(1, 2, 3))
        for ours, theirs in zip(unit(drawn), unit(target), strict=True):
            total += weight / 4 * ops.mean(ops.sum(ops.square(ours - theirs), -1), axis=(1, 2))
        return total

    return distance


def _descent(
    gradient: Callable, latents: np.ndarray, fixed: tuple, rates: np.ndarray
) -> Iterator[np.ndarray]:
    """The latents, and then each step of Adam. They stay about as long as those that the generator knows."""
    mean, square = np.zeros_like(latents), np.zeros_like(latents)
    yield latents
    for step, rate in enumerate(rates.tolist(), 1):
        found = gradient(latents, *fixed)
        mean, square = 0.85 * mean + 0.15 * found, 0.99 * square + 0.01 * found**2
        latents = latents - rate * mean / (1 - 0.85**step) / (np.sqrt(square / (1 - 0.99**step)) + 1e-12)
        latents /= np.maximum(np.sqrt(np.mean(latents**2, axis=1, keepdims=True)) / 1.2, 1)
        yield latents


def _starts(gan: "GAN", images: np.ndarray, labels: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The latents and classes, (images, starts, ...), of the samples that are nearest to each image."""
    latents = 0.7 * draw_latents(
        range(max(_CANDIDATES, 16 * gan.num_classes)), gan.latent_dim, _CANDIDATE_SEED
    )
    classes = np.resize(
        np.arange(max(gan.num_classes, 1)) if labels is None else np.unique(labels), len(latents)
    )
    parts = (slice(start, start + 256) for start in range(0, len(latents), 256))
    drawn = (
        thumbnails(gan.render(latents[each], classes[each] if gan.num_classes else None)) for each in parts
    )
    small, chosen = np.concatenate(list(drawn)).reshape(len(latents), -1), []
    for index, image in enumerate(images):
        order = np.argsort(np.square(small - thumbnails(image[None]).ravel()).sum(axis=1))
        order = order if labels is None else order[classes[order] == labels[index]]
        ranks = np.empty(
            len(order), int
        )  # Within its class, so that every class gets a start before any gets two.
        for label in np.unique(classes[order]):
            members = classes[order] == label
            ranks[members] = np.arange(members.sum())
        chosen.append(order[np.argsort(ranks, kind="stable")[: _ROUNDS[0][0]]])
    return latents[chosen], classes[chosen].astype(np.int32)


def project(
    gan: "GAN",
    images: Any,
    labels: Any = None,
    steps: int = 150,
    perceptual_weight: float = 1.0,
    pretrained_weights: str | Path | None = None,
    progress: Callable[[str, int, int], None] | None = None,
) -> Projected:
    """The latents and classes that come nearest to these images, and the generator's images of them.

    Args:
        images: A batch of the generator's size, as `gs.load_data(source, run.preprocessing).images` is.
        labels: The images' classes, as for `generate`. By default they are searched for.
        steps: Of gradient descent.
        perceptual_weight: That of the distance between a frozen ResNet-18's features, beside the distance
            between pixels. With 0, nothing is downloaded.
        pretrained_weights: A local copy of that network, as for `build_pretrained_discriminator`.
        progress: Is told a title, the number of steps done and the total.

    Example:
        >>> latents, labels, matches = gan.project(photos)
    """
    images = as_uint8(checked(images, gan.image_shape))
    if steps < 1 or not 0 <= perceptual_weight < np.inf:
        raise UserError("`steps` must be at least 1, and `perceptual_weight` a number of at least 0.")
    distance = _distance(gan, perceptual_weight, pretrained_weights)
    measure = gan.inference(distance, gan.sampler)
    gradient = gan.inference(
        lambda x, *rest: backend.input_gradient(lambda x: distance(x, *rest), x), gan.sampler
    )
    measure.chunk = gradient.chunk = min(max(gradient.chunk, 16), len(images))
    latents, classes = _starts(gan, images, None if labels is None else gan.labels_for(len(images), labels))
    rates, rows = _RATE * np.minimum(np.linspace(3, 0.05, steps), 1), np.arange(len(images))[:, None]
    ends = np.cumsum([share for _, share in _ROUNDS[:-1]]) * steps
    for (count, _), part in zip(_ROUNDS, np.split(np.arange(steps), ends.astype(int)), strict=True):
        fixed = classes[:, :count].ravel(), images.repeat(count, axis=0)
        steps_done = _descent(gradient, np.concatenate(latents[:, :count]), fixed, rates[part])
        for step, moved in zip([0, *part], steps_done, strict=True):  # noqa: B007 (the last one is used)
            if progress:
                progress("Projecting", step, steps)
        order = measure(moved, *fixed).reshape(-1, count).argsort(axis=1)
        latents, classes = moved.reshape(len(images), count, -1)[rows, order], classes[rows, order]
    found = classes[:, 0] if gan.num_classes else None
    return Projected(latents[:, 0], found, gan.render(latents[:, 0], found))
