"""Finding the latent, and the class, whose image is most like a given one."""

from collections.abc import Callable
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
_STARTS = 5  # For each image, each of another class if there are enough.
_TRIAL_SHARE = 0.15  # Of the steps, in which the starts compete by pixels alone.
_RATE = 0.2
_CANDIDATE_SEED = 2**40


class Projected(NamedTuple):
    latents: np.ndarray
    labels: np.ndarray | None
    images: np.ndarray  # What the generator makes of them.


def _descend(
    gradient: Callable[[np.ndarray], np.ndarray], latents: np.ndarray, rates: np.ndarray
) -> np.ndarray:
    """Adam. Latents stay no longer than those of training, beyond which a generator draws nonsense."""
    mean, square = np.zeros_like(latents), np.zeros_like(latents)
    for step, rate in enumerate(rates.tolist(), 1):
        found = gradient(latents)
        mean, square = 0.85 * mean + 0.15 * found, 0.99 * square + 0.01 * found**2
        latents = latents - rate * mean / (1 - 0.85**step) / (np.sqrt(square / (1 - 0.99**step)) + 1e-12)
        latents /= np.maximum(np.sqrt(np.mean(latents**2, axis=1, keepdims=True)) / 1.2, 1)
    return latents


def _starts(gan: "GAN", images: np.ndarray, labels: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The latents and classes, (images, starts, ...), of the samples that are nearest to each image."""
    latents = 0.7 * draw_latents(
        range(max(_CANDIDATES, 8 * gan.num_classes)), gan.latent_dim, _CANDIDATE_SEED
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
        firsts = np.isin(np.arange(len(order)), np.unique(classes[order], return_index=True)[1])
        chosen.append(order[np.argsort(~firsts, kind="stable")[:_STARTS]])
    return latents[chosen], classes[chosen].astype(np.int32)


def project(
    gan: "GAN",
    images: Any,
    labels: Any = None,
    steps: int = 200,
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
    dtype = backend.resolve_precision(
        "float32" if gan.sampler.layers[-2:][0].compute_dtype == "float32" else "auto"
    )
    frozen = (
        resnet18.FrozenResNet(resnet18.read(pretrained_weights), 2, dtype=dtype)
        if perceptual_weight
        else None
    )

    def unit(images: Tensor) -> list[Tensor]:
        maps = [ops.cast(each, "float32") for each in frozen(images)[1:]]  # type: ignore[misc]
        return [each * ops.rsqrt(ops.sum(ops.square(each), -1, keepdims=True) + 1e-6) for each in maps]

    def gradient_of(weight: float) -> Callable[..., np.ndarray]:
        def gradient(latent: Tensor, label: Tensor, image: Tensor) -> Tensor:
            target = to_float(image)
            wanted = unit(target) if weight else []

            def distance(latent: Tensor) -> Tensor:
                drawn = ops.cast(gan.call([latent, label] if gan.num_classes else latent), "float32")
                total = ops.mean(ops.sqrt(ops.square(drawn - target) + 1e-3), axis=(1, 2, 3))
                for ours, theirs in zip(unit(drawn) if weight else [], wanted, strict=True):
                    total += weight / 4 * ops.mean(ops.sum(ops.square(ours - theirs), -1), axis=(1, 2))
                return total

            return backend.input_gradient(distance, latent)

        inference = gan.inference(gradient, gan.sampler)
        inference.chunk = min(max(inference.chunk, 16), len(images))
        return inference

    if frozen is not None:
        frozen.build((None, *gan.image_shape))
    by_pixels, trial, done = gradient_of(0), max(1, round(_TRIAL_SHARE * steps)), 0
    by_both = gradient_of(perceptual_weight) if perceptual_weight else by_pixels

    def descend(gradient: Callable, latents: np.ndarray, rates: np.ndarray, *fixed: np.ndarray) -> np.ndarray:
        def step(latents: np.ndarray) -> np.ndarray:
            nonlocal done
            done += 1
            if progress:
                progress("Projecting", done, trial + steps)
            return gradient(latents, *fixed)

        return _descend(step, latents, rates)

    starts = _starts(gan, images, None if labels is None else gan.labels_for(len(images), labels))
    latents, classes, repeated = np.concatenate(starts[0]), starts[1].ravel(), images.repeat(_STARTS, axis=0)
    latents = descend(by_pixels, latents, np.full(trial, _RATE), classes, repeated)
    errors = np.abs(gan.render(latents, classes if gan.num_classes else None).astype(np.int16) - repeated)
    best = errors.reshape(len(images), _STARTS, -1).mean(axis=2).argmin(axis=1) + _STARTS * np.arange(
        len(images)
    )
    rates = _RATE * np.minimum(np.linspace(2, 0.05, steps), 1)
    latents = descend(by_both, latents[best], rates, classes[best], images)
    found = classes[best] if gan.num_classes else None
    return Projected(latents, found, gan.render(latents, found))
