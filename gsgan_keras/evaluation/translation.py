"""Scoring image-to-image translation, as the StarGAN paper does and by FID for each target domain."""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from gsgan_keras.backend.inference import Inference
from gsgan_keras.errors import UserError
from gsgan_keras.evaluation import cache, scores
from gsgan_keras.evaluation.classifier import build_classifier, train_classifier
from gsgan_keras.evaluation.evaluator import Evaluator
from gsgan_keras.evaluation.feature_set import Progress, require_two
from gsgan_keras.evaluation.images import Subset, shuffled
from gsgan_keras.evaluation.protocol import FEATURE_KEYS, PUBLISHED_COUNT, bias_warning
from gsgan_keras.images import checked, rebatch
from gsgan_keras.labels import Labels, LabelSet
from gsgan_keras.pretrained import FeatureNetLike, load_feature_net

BATCH_SIZE = 32
HELD_OUT_SHARE = 0.1
MOST_HELD_OUT_PER_DOMAIN = 1000
MOST_TRAINING_IMAGES = 100_000


class TranslationEvaluator:
    """Translates real images into each domain that they are not in, and scores the results.

    Args:
        images: Real images, uint8, (count, height, width, 1 or 3).
        labels: Each image's domain or attributes, in any form that `fit` takes.
        domains: The domains' names, or their `LabelSet`.
        feature_net: As for `load_feature_net`.
        metrics: Which of `Evaluator`'s to compute for each domain. The classification error always is.
        count: The most translations in all, shared equally among the domains.
        precision: What the feature network computes in.
        fingerprint: A hash of the content of `images`, which saves reading them to look in the cache.
        progress: As for `Evaluator`; it starts again with each domain.
        classifier_steps: As `steps` for `train_classifier`.

    Example:
        >>> evaluator = TranslationEvaluator(images, labels, ["day", "night"], count=2000)
        >>> evaluator.score(lambda batch, domain: star.translate(batch, domain))["fid_per_domain"]
    """

    def __init__(
        self,
        images: np.ndarray,
        labels: np.ndarray,
        domains: Sequence[str] | LabelSet,
        *,
        feature_net: FeatureNetLike = "inception",
        metrics: str | Iterable[str] | None = ("fid",),
        count: int = PUBLISHED_COUNT,
        precision: str = "auto",
        fingerprint: str | None = None,
        progress: Progress | None = None,
        classifier_steps: int | None = None,
    ) -> None:
        self.images, self.fingerprint = checked(images, what="real images"), fingerprint
        known = domains if isinstance(domains, LabelSet) else LabelSet(names=domains)
        self._labels = Labels.read(labels, len(self.images), known.names, known.kind == "attributes")
        self.domains, self.labels = known.names, np.asarray(self._labels.values, "int64")
        self.classifier_steps = classifier_steps
        self.count_per_domain = count // len(self.domains)
        require_two(self.count_per_domain, f"images for each of the {len(self.domains)} domains")
        self._order = shuffled(len(self.images))
        self._held_out = np.zeros(len(self.images), bool)
        for domain, name in enumerate(self.domains):
            members = self._rows(domain, inside=True)
            if not 2 <= len(members) <= len(self.images) - 2:
                raise UserError(
                    f"{len(members)} of the {len(self.images)} real images are in the domain {name!r}. "
                    "Scoring needs at least 2 in it and 2 outside it: add images, or drop the domain."
                )
            size = min(math.ceil(HELD_OUT_SHARE * len(members)), MOST_HELD_OUT_PER_DOMAIN)
            self._held_out[members[:size]] = True
        metrics = scores.parse_metrics(metrics)
        self.feature_net = load_feature_net(feature_net, precision)
        self._options: dict[str, Any] = {
            "metrics": metrics,
            "count": self.count_per_domain,
            "progress": progress,
        }
        self._evaluator(0)  # Its checks, now and not at the first score.

    def score(self, translate: Callable[[np.ndarray, int], np.ndarray]) -> dict[str, Any]:
        """Each metric's mean over the domains, and its "NAME_per_domain"; ready for JSON.

        "classification_error" is the share of translations that the classifier does not put in their
        target domain. "real_classification_error" is the same for real images that it was not trained on.

        Args:
            translate: From a batch of uint8 images and the index of a domain to uint8 images.
        """
        results = {name: self._score_domain(translate, index) for index, name in enumerate(self.domains)}
        protocols = {name: result.pop("protocol") for name, result in results.items()}
        summary: dict[str, Any] = {}
        for metric in results[self.domains[0]]:
            values = {name: result[metric] for name, result in results.items()}
            summary |= {metric: float(np.mean(list(values.values()))), f"{metric}_per_domain": values}
        return summary | {
            "real_classification_error": self._real_error,
            "protocol": self._protocol(protocols),
        }

    def _score_domain(
        self, translate: Callable[[np.ndarray, int], np.ndarray], domain: int
    ) -> dict[str, Any]:
        outside = self._rows(domain, inside=False)
        # Images that the classifier has not seen come first: it may know the others by heart.
        sources = outside[np.argsort(~self._held_out[outside], kind="stable")][: self.count_per_domain]
        misses = []

        def translations() -> Iterator[np.ndarray]:
            for batch in rebatch(Subset(self.images, sources), BATCH_SIZE):
                translated = checked(translate(batch, domain), what="translated images")
                if translated.shape != batch.shape:
                    raise UserError(
                        f"Translation turned {batch.shape} into {translated.shape}. Keep the shape."
                    )
                misses.append(self._misses(translated, domain))
                yield translated

        result = self._evaluator(domain).score(translations())
        return result | {"classification_error": float(np.concatenate(misses).mean())}

    def _rows(self, domain: int, inside: bool) -> np.ndarray:
        """The images in a domain or outside it, in a fixed random order."""
        member = self.labels == domain if self.labels.ndim == 1 else self.labels[:, domain] == 1
        return self._order[member[self._order] == inside]

    def _evaluator(self, domain: int) -> Evaluator:
        """A new one each time, so that only one domain's covariance is ever in memory."""
        real = Subset(self.images, self._rows(domain, inside=True)[: self.count_per_domain], self.fingerprint)
        return Evaluator(real, feature_net=self.feature_net, **self._options)

    @cached_property
    def _classifier(self) -> tuple[Callable[[np.ndarray], Any], str]:
        """The compiled classifier, trained unless the cache has it, and a hash of what it learns from."""
        rows = self._order[~self._held_out[self._order]][:MOST_TRAINING_IMAGES]
        training = Subset(self.images, rows, self.fingerprint)
        labels_hash = hashlib.sha256(self.labels[training.rows].tobytes()).hexdigest()
        entry = cache.Entry(training.content_hash, labels_hash, len(self.domains), self.classifier_steps)

        def train() -> np.ndarray:
            trained = train_classifier(self.images, self._labels, steps=self.classifier_steps, rows=rows)
            return np.concatenate([weight.ravel() for weight in trained.get_weights()])

        model = build_classifier(self.images.shape[1:], len(self.domains))
        ends = np.cumsum([math.prod(weight.shape) for weight in model.weights])
        parts = np.split(np.array(entry.remember("classifier", train)), ends[:-1])
        model.set_weights([part.reshape(w.shape) for part, w in zip(parts, model.weights, strict=True)])
        return Inference(model, model, self.images.shape[1:]), entry.folder.name[:16]

    def _misses(self, batch: np.ndarray, domain: int) -> np.ndarray:
        logits = self._classifier[0](batch)
        return logits.argmax(axis=1) != domain if self.labels.ndim == 1 else logits[:, domain] <= 0

    @cached_property
    def _real_error(self) -> float:
        errors = []
        for domain in range(len(self.domains)):
            members = self._rows(domain, inside=True)
            batches = rebatch(Subset(self.images, members[self._held_out[members]]), BATCH_SIZE)
            errors.append(np.concatenate([self._misses(batch, domain) for batch in batches]).mean())
        return float(np.mean(errors))

    def _protocol(self, protocols: dict[str, dict]) -> dict[str, Any]:
        first = protocols[self.domains[0]]
        protocol = {key: first[key] for key in (*FEATURE_KEYS, "omitted") if key in first}
        counts = {key: [each[key] for each in protocols.values()] for key in ("real_count", "fake_count")}
        for key, values in counts.items():
            protocol |= {key: sum(values), f"{key}_per_domain": dict(zip(self.domains, values, strict=True))}
        real = hashlib.sha256("".join(each["real"] for each in protocols.values()).encode()).hexdigest()[:24]
        protocol |= {"real": real, "classifier": self._classifier[1]}
        warning = bias_warning(counts["real_count"] + counts["fake_count"])
        return protocol | ({"warning": warning[0]} if warning else {})
