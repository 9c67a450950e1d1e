"""The protocol: how a score was made, and so which other scores it may stand beside."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from gsgan_keras.errors import UserError

Protocol: TypeAlias = dict[str, Any]

PUBLISHED_COUNT = 50_000
UNKNOWN = "unknown"
# What decides an image's features. Two sets can be compared only if these agree.
FEATURE_KEYS = ("network", "weights", "resize", "precision", "image_size")
_REMARKS = ("warning", "omitted")


def differences(first: Protocol, second: Protocol, keys: Iterable[str]) -> str:
    """Such as "precision (float32 and bfloat16)"; empty if the protocols agree on `keys`."""
    values = {key: (_show(first.get(key)), _show(second.get(key))) for key in keys}
    return ", ".join(f"{key} ({one} and {other})" for key, (one, other) in values.items() if one != other)


def same_protocol(first: Protocol, second: Protocol) -> bool:
    return all(first.get(key) == second.get(key) for key in first | second if key not in _REMARKS)


def require_same_protocol(protocols: Mapping[str, dict]) -> None:
    """Refuses scores that were not made in the same way.

    Args:
        protocols: The "protocol" of each score, under a label for the message, such as its run's name.

    Example:
        >>> require_same_protocol({"gated": gated["protocol"], "identity": identity["protocol"]})
    """
    labels = list(protocols)
    for label in labels[1:]:
        first, other = protocols[labels[0]], protocols[label]
        if found := differences(first, other, [key for key in first | other if key not in _REMARKS]):
            raise UserError(
                f"The scores of {labels[0]} and {label} can't be compared: they differ in {found}. "
                "Evaluate both with the same `real`, `feature_net`, `count` and `precision`."
            )


def bias_warning(counts: Iterable[int | None]) -> list[str]:
    """A sentence if a set is smaller than those behind published scores, and otherwise none."""
    fewest = min((count for count in counts if count is not None), default=PUBLISHED_COUNT)
    if fewest >= PUBLISHED_COUNT:
        return []
    return [
        f"With {fewest:,} images, not {PUBLISHED_COUNT:,}, the scores are biased (FID upwards, IS downwards; "
        "KID is only noisier). Compare them only with scores from the same counts."
    ]


def _show(value: object) -> str:
    return "x".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
