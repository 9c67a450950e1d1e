"""The table of metrics, and the scores of one set of features against another."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from gsgan_keras.errors import UserError, look_up
from gsgan_keras.evaluation import metrics
from gsgan_keras.evaluation.feature_set import FeatureSet
from gsgan_keras.evaluation.protocol import FEATURE_KEYS, UNKNOWN, Protocol, bias_warning, differences


@dataclass
class Pair:
    real: Any  # Both are FeatureSets that have what the metric needs.
    fake: Any

    @cached_property
    def precision_recall(self) -> tuple[float, float]:
        return metrics.precision_recall(self.real.features, self.fake.features, self.real.radii)


class Metric(NamedTuple):
    name: str
    lower_is_better: bool
    compute: Any = None  # From a `Pair` to a float.
    needs: str | None = None  # A key of NEEDS, if statistics are not enough.

    @property
    def title(self) -> str:
        return f"{self.name} ({'lower' if self.lower_is_better else 'higher'} is better)"


NEEDS = {
    "features": "images on both sides, not a statistics file",
    "logits": "generated images and a feature network that classifies",
}
METRICS = {
    "fid": Metric("FID", True, lambda pair: metrics.frechet_distance(pair.real.gaussian, pair.fake.gaussian)),
    "is": Metric("Inception score", False, lambda pair: metrics.inception_score(pair.fake.logits), "logits"),
    "kid": Metric(
        "KID",
        True,
        lambda pair: metrics.kernel_distance(pair.real.features, pair.fake.features, 0),
        "features",
    ),
    "precision": Metric("Precision", False, lambda pair: pair.precision_recall[0], "features"),
    "recall": Metric("Recall", False, lambda pair: pair.precision_recall[1], "features"),
}
ALL_METRICS = tuple(METRICS)
SCORES = METRICS | {  # All that runs record.
    "classification_error": Metric("Classification error", True),
    "hits": Metric("Hits", False),
    "kept": Metric("Other attributes kept", False),
    "psnr": Metric("PSNR of the edit", False),
}


def parse_metrics(names: str | Iterable[str] | None) -> tuple[str, ...]:
    """Known names in the table's order, from a sequence or a comma-separated string. None is all."""
    if names is None:
        return ALL_METRICS
    typed = [name.strip().lower() for name in (names.split(",") if isinstance(names, str) else names)]
    for name in filter(None, typed):
        look_up("metric", name, METRICS)
    if not any(typed):
        raise UserError(f"`metrics` is empty. Choose from: {', '.join(METRICS)}.")
    return tuple(name for name in METRICS if name in typed)


def possible_metrics(names: tuple[str, ...], **available: bool) -> list[str]:
    """Asking for every metric gives those that the inputs allow. One picked by name has to be possible."""
    possible = []
    for name in names:
        needs = METRICS[name].needs
        if needs is None or available[needs]:
            possible.append(name)
        elif names != ALL_METRICS:
            raise UserError(f"The metric {name} needs {NEEDS[needs]}. Drop it from `metrics`.")
    return possible


def require_same_features(label: str, protocol: Protocol, other_label: str, other: Protocol) -> None:
    """Refuses two sets whose features are known to have been made in different ways."""
    if found := differences(
        protocol, other, [key for key in FEATURE_KEYS if key in protocol and key in other]
    ):
        raise UserError(
            f"Can't compare {label} with {other_label}: they differ in {found}. "
            "Use the same `feature_net`, `precision` and image size for both."
        )


def compare(real: FeatureSet, fake: FeatureSet, names: tuple[str, ...]) -> dict[str, Any]:
    """One float for each metric, and the "protocol"."""
    require_same_features(real.label, real.protocol, fake.label, fake.protocol)
    has_features = real.features is not None and fake.features is not None
    if not has_features:
        require_same_width(real, fake.label, len(fake.gaussian.mean))
    possible = possible_metrics(names, features=has_features, logits=fake.logits is not None)
    pair = Pair(real, fake)
    scores: dict[str, Any] = {name: METRICS[name].compute(pair) for name in possible}
    scores["protocol"] = _joint_protocol(real, fake)
    if omitted := {
        name: f"needs {NEEDS[str(METRICS[name].needs)]}" for name in names if name not in possible
    }:
        scores["protocol"]["omitted"] = omitted
    return scores


def require_same_width(statistics: FeatureSet, other_label: str, width: int) -> None:
    if len(statistics.gaussian.mean) != width:
        raise UserError(
            f"Can't compare {statistics.label}, of {len(statistics.gaussian.mean)} features, with "
            f"{other_label}, of {width}. Use the `feature_net` that made the statistics."
        )


def _joint_protocol(real: FeatureSet, fake: FeatureSet) -> Protocol:
    known = fake.protocol or real.protocol
    counts = {"real_count": real.protocol.get("count"), "fake_count": fake.protocol.get("count")}
    protocol = {key: known.get(key, UNKNOWN) for key in FEATURE_KEYS} | counts | {"real": real.identity}
    warnings = [
        f"{side.label} does not record its network, resize or count. The score means something only if "
        f"both sides used the same network ({protocol['network']}) and resize. pytorch-fid's statistics "
        "go with `feature_net='inception-pytorch-fid'`, and clean-fid's legacy_tensorflow ones with inception."
        for side in (real, fake)
        if not side.protocol
    ] + bias_warning(counts.values())
    return protocol | ({"warning": " ".join(warnings)} if warnings else {})
