"""Latent vectors for sampling."""

import statistics
from collections.abc import Sequence

import numpy as np

from gsgan_keras.errors import UserError


def draw_latents(
    rows: Sequence[int], latent_dim: int, seed: int, truncation: float | None = None
) -> np.ndarray:
    """Standard normal latents (len(rows), latent_dim), each a function of the seed and its row number alone.

    With `truncation`, entries beyond ± that are redrawn from within it.
    """
    if seed < 0 or (truncation is not None and not truncation > 0):
        raise UserError("The seed can't be negative, and truncation must be above 0.")
    normal = statistics.NormalDist()
    latents = np.empty((len(rows), latent_dim), np.float32)
    for latent, row in zip(latents, rows, strict=True):
        rng = np.random.default_rng([seed, row])
        rng.standard_normal(dtype=np.float32, out=latent)
        if truncation is not None:
            outside, tail = np.abs(latent) > truncation, normal.cdf(-truncation)
            latent[outside] = [normal.inv_cdf(p) for p in rng.uniform(tail, 1 - tail, outside.sum())]
    return latents


def spherical_path(start: np.ndarray, end: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """Points along the arc between two latents. A straight line would pass where training never looked."""
    angle = np.arccos(np.clip(start @ end / (np.linalg.norm(start) * np.linalg.norm(end)), -1, 1))
    along = fractions[:, None]
    if angle < 1e-3:
        return (start + along * (end - start)).astype(np.float32)
    return ((np.sin((1 - along) * angle) * start + np.sin(along * angle) * end) / np.sin(angle)).astype(
        np.float32
    )
