"""A cheap measure of mode collapse, which needs no feature network."""

import numpy as np

COLLAPSED_BELOW = 0.3


def _nearest_distance(groups: np.ndarray) -> float:
    """The median, over (groups, members, ...) uint8 images, of the distance to the nearest of the same group.

    A mean over all pairs would miss a generator that has two or three pictures for each class.
    """
    nearest = []
    for group in groups.reshape(*groups.shape[:2], -1).astype(np.int16):
        distances = np.stack([np.abs(group - image).mean(axis=1) for image in group])
        nearest.append(np.sort(distances, axis=1)[:, min(1, len(group) - 1)])  # The first is itself.
    return float(np.median(nearest))


def diversity(groups: np.ndarray, real: np.ndarray) -> float:
    """How much the samples of a group differ, as a share of how much as many real images of any class do.

    Args:
        groups: uint8 (groups, members, height, width, channels). A group shares a label, if there are any.
        real: uint8 (count, height, width, channels), perhaps sorted by class.
    """
    members = min(groups.shape[1], len(real))
    dealt = real[: len(real) // members * members].reshape(members, -1, *real.shape[1:]).swapaxes(0, 1)
    expected = _nearest_distance(dealt)
    return _nearest_distance(groups[:, :members]) / expected if expected else 1.0


def warning(step: int, value: float) -> str:
    """What to tell the user of a diversity at a step, or nothing."""
    if value >= COLLAPSED_BELOW:
        return ""
    return (
        f"Diversity has collapsed: at step {step:,}, samples differ only {value:.0%} as much as real images "
        "do. Unless the run has just begun, look through samples/ for a better step. Draw from it with "
        "`checkpoint=STEP`, or train on from it with `init_from=RUN` `init_checkpoint=STEP`. "
        "More images per class, augmentation or a lower learning rate may help."
    )
