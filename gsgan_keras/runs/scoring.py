"""Scoring a model against real images, the same way during training and after it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gsgan_keras.data import ImageSet
from gsgan_keras.errors import UserError
from gsgan_keras.evaluation import Evaluator, TranslationEvaluator
from gsgan_keras.training.stargan import StarGAN

Scorer = Callable[[], dict[str, Any]]


def scorer(
    model: Any,
    real: np.ndarray | str | Path,
    labels: np.ndarray | None = None,
    domains: dict[str, int] | None = None,
    seed: int = 0,
    **options: Any,
) -> Scorer:
    """A function that scores `model` as it then is. `options` are the evaluator's.

    Args:
        model: A `GAN` or a `StarGAN`.
        real: uint8 images or, for a GAN, a statistics file.
        labels: Those of `real`. A GAN's samples have the classes in the same shares, or else in equal ones.
        domains: For StarGAN, the name and the model's number of each of the labels. By default, its first dataset's.
        seed: The source of a GAN's latents.
    """
    if isinstance(model, StarGAN):
        if labels is None or isinstance(real, str | Path):
            raise UserError(
                "Scoring a StarGAN needs real images with labels, to compare each domain with its own."
            )
        domains = domains or {str(number): number for number in range(model.domains.label_sets[0].size)}
        numbers, translations = (
            list(domains.values()),
            TranslationEvaluator(real, labels, list(domains), **options),
        )
        return lambda: translations.score(lambda images, index: model.translate(images, numbers[index]))

    evaluator, classes = Evaluator(real, **options), None
    if labels is not None and model.num_classes:
        in_proportion = np.sort(np.ravel(labels))[
            np.linspace(0, len(labels) - 1, evaluator.count).round().astype(int)
        ]
        classes = np.random.default_rng(0).permutation(
            in_proportion
        )  # The Inception score splits them in order.
    return lambda: evaluator.score(model.stream(evaluator.count, classes, seed))


def scorer_for(model: Any, real: ImageSet, names: Sequence[str], first: int = 0, **options: Any) -> Scorer:
    """`scorer` for a loaded dataset. Its labels count if they are the model's `names`, numbered from `first`."""
    matching = real.label_space.names == tuple(names)
    domains = {name: number for number, name in enumerate(names, first)}
    return scorer(
        model,
        real.images,
        real.labels if matching else None,
        domains,
        fingerprint=real.fingerprint,
        **options,
    )
