"""The metrics, as NumPy functions of features: arrays of shape (count, dimensions)."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

BLOCK_ROWS = 2048  # No step holds more than this many rows, or this many squared distances per row.
KID_BLOCK_ROWS = 1024  # TF-GAN's default.
NEIGHBOURS = 3


class Gaussian:
    """The mean and the unbiased covariance of some features, in float64.

    Args:
        mean: (dimensions,).
        covariance: (dimensions, dimensions).
        root: A matrix with `root.T @ root == covariance`, where one with few rows is known.
    """

    def __init__(self, mean: np.ndarray, covariance: np.ndarray, root: np.ndarray | None = None) -> None:
        self.mean, self.covariance = np.asarray(mean, "float64"), np.asarray(covariance, "float64")
        self.rank_bound = len(mean if root is None else root)
        if root is not None:
            self.root = root

    @classmethod
    def fit(cls, features: np.ndarray) -> "Gaussian":
        count, dimensions = features.shape
        mean = features.mean(axis=0, dtype="float64")
        if count < dimensions:
            root = (features - mean) / math.sqrt(count - 1)
            return cls(mean, root.T @ root, root)
        scatter = np.zeros((dimensions, dimensions))
        for _, block in _blocks(features):
            centred = block - mean
            scatter += centred.T @ centred
        return cls(mean, scatter / (count - 1))

    @cached_property
    def root(self) -> np.ndarray:
        values, vectors = np.linalg.eigh(self.covariance)
        return _square_roots(values)[:, None] * vectors.T


def frechet_distance(real: Gaussian, fake: Gaussian) -> float:
    """FID (Heusel et al. 2017): |m1 - m2|² + tr(C1 + C2 - 2 (C1 C2)^½).

    With C1 = RᵀR, C1 C2 has the eigenvalues of the symmetric R C2 Rᵀ, so nothing is complex. That matrix
    has a row for each sample of the smaller set if there are fewer samples than features.
    """
    narrow, other = (fake, real) if fake.rank_bound < real.rank_bound else (real, fake)
    cross = _square_roots(np.linalg.eigvalsh(narrow.root @ other.covariance @ narrow.root.T)).sum()
    spread = np.trace(real.covariance) + np.trace(fake.covariance) - 2 * cross
    return max(float(np.square(real.mean - fake.mean).sum() + spread), 0.0)


def inception_score(logits: np.ndarray) -> float:
    """IS (Salimans et al. 2016): exp E[KL(p(y|x) || p(y))], over the whole set at once as in TF-GAN."""
    marginal, negative_entropy = np.zeros(logits.shape[1]), 0.0
    for _, block in _blocks(logits):
        log_p = block.astype("float64") - block.max(axis=1, keepdims=True)
        log_p -= np.log(np.exp(log_p).sum(axis=1, keepdims=True))
        p = np.exp(log_p)
        marginal += p.sum(axis=0) / len(logits)
        negative_entropy += (p * log_p).sum() / len(logits)
    seen = marginal[marginal > 0]
    return math.exp(negative_entropy - seen @ np.log(seen))


def kernel_distance(real: np.ndarray, fake: np.ndarray, seed: int | None = None) -> float:
    """KID (Binkowski et al. 2018): the unbiased MMD² under (x.y / d + 1)³, averaged over blocks.

    Args:
        real: Features, at least two rows.
        fake: The same.
        seed: Deals rows to blocks at random. Without it the blocks are consecutive rows, as in TF-GAN,
            which is only unbiased if the rows are already in random order.
    """
    counts = (len(real), len(fake))
    blocks = min(math.ceil(max(counts) / KID_BLOCK_ROWS), min(counts) // 2)
    random = np.random.RandomState(seed or 0)

    def deal(features: np.ndarray) -> Iterator[np.ndarray]:
        rows = np.arange(len(features)) if seed is None else random.permutation(len(features))
        # Split from the end, which puts the longer blocks last, as TF-GAN does.
        for block in reversed(np.array_split(rows[: blocks * KID_BLOCK_ROWS][::-1], blocks)):
            yield features[np.sort(block)].astype("float64")

    def mean_kernel(x: np.ndarray, y: np.ndarray) -> float:
        kernel = x @ y.T / x.shape[1] + 1
        kernel *= kernel * kernel
        return (kernel.sum() - kernel.trace()) / (len(x) * (len(x) - 1)) if x is y else kernel.mean()

    pairs = zip(deal(real), deal(fake), strict=True)
    return float(np.mean([mean_kernel(x, x) + mean_kernel(y, y) - 2 * mean_kernel(x, y) for x, y in pairs]))


def neighbour_radii(features: np.ndarray) -> np.ndarray:
    """Each row's squared distance to its third nearest neighbour, or its farthest in a smaller set."""
    keep = min(NEIGHBOURS + 1, len(features))  # A row's nearest is itself.
    nearest = np.full((len(features), keep), np.inf, "float32")

    def update(rows: slice, distances: np.ndarray) -> None:
        candidates = np.concatenate([nearest[rows], distances], axis=1)
        nearest[rows] = np.partition(candidates, keep - 1, axis=1)[:, :keep]

    for rows, columns, distances in _squared_distances(features, features, symmetric=True):
        update(rows, distances)
        if rows != columns:
            update(columns, distances.T)
    return nearest.max(axis=1)


def precision_recall(
    real: np.ndarray, fake: np.ndarray, real_radii: np.ndarray | None = None
) -> tuple[float, float]:
    """The share of fakes near a real image, and of real images near a fake (Kynkaanniemi et al. 2019).

    Args:
        real: Features.
        fake: Features.
        real_radii: `neighbour_radii(real)`, if it is at hand.
    """
    real_radii = neighbour_radii(real) if real_radii is None else real_radii
    # The margin is for rounding: a copy of the third neighbour lies on the boundary, which is inside.
    real_reach, fake_reach = real_radii * (1 + 1e-5), neighbour_radii(fake) * (1 + 1e-5)
    realistic, covered = np.zeros(len(fake), bool), np.zeros(len(real), bool)
    for rows, columns, distances in _squared_distances(real, fake):
        realistic[columns] |= (distances <= real_reach[rows, None]).any(axis=0)
        covered[rows] |= (distances <= fake_reach[columns]).any(axis=1)
    return float(realistic.mean()), float(covered.mean())


def _squared_distances(
    first: np.ndarray, second: np.ndarray, symmetric: bool = False
) -> Iterator[tuple[slice, slice, np.ndarray]]:
    """The distance matrix, tile by tile; if `symmetric`, its upper triangle alone."""
    # |x|² + |y|² - 2 x.y cancels badly in float32 unless the features are centred.
    centre = first.mean(axis=0, dtype="float64").astype("float32")
    for rows, x in _blocks(first):
        x = np.subtract(x, centre, dtype="float32")
        for columns, y in _blocks(second, start=rows.start if symmetric else 0):
            y = np.subtract(y, centre, dtype="float32")
            norms = np.einsum("ij,ij->i", x, x)[:, None] + np.einsum("ij,ij->i", y, y)
            distances = norms - 2 * (x @ y.T)
            distances[distances < 2e-6 * norms] = 0  # Duplicates, up to rounding.
            yield rows, columns, distances


def _blocks(array: np.ndarray, start: int = 0) -> Iterator[tuple[slice, np.ndarray]]:
    for first in range(start, len(array), BLOCK_ROWS):
        rows = slice(first, first + BLOCK_ROWS)
        yield rows, np.asarray(array[rows])


def _square_roots(eigenvalues: np.ndarray) -> np.ndarray:
    """Rounding leaves a singular matrix with tiny eigenvalues, whose roots would add up. They count as 0."""
    noise = np.abs(eigenvalues).max() * np.finfo("float64").eps
    return np.sqrt(np.where(eigenvalues > noise, eigenvalues, 0))
