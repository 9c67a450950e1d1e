"""Each sample's nearest real image, which shows whether a generator copies."""

import numpy as np

from gsgan_keras.images import thumbnails

_MOST_REAL = 20_000
_PROBES = 64


class Neighbours:
    """Finds the nearest of a set's images, or of their mirror images.

    Args:
        real: uint8 (count, height, width, channels). Of a large set, evenly spread images are searched.
    """

    def __init__(self, real: np.ndarray) -> None:
        self.real = real[:: -(-len(real) // _MOST_REAL)]
        parts = [thumbnails(self.real[start : start + 256]) for start in range(0, len(self.real), 256)]
        self._thumbnails = np.concatenate(parts).reshape(len(self.real), -1) - 128
        self._squares = np.square(self._thumbnails).sum(axis=1)
        # To the other images, each real one is unseen. Its copies among them don't count.
        distances = self._distances(self.real[:: -(-len(self.real) // _PROBES)])
        self.between_real = float(np.median(np.where(distances < 1, np.inf, distances).min(axis=1)))

    def _distances(self, images: np.ndarray) -> np.ndarray:
        """Root mean square differences in grey levels, (images, real)."""
        small = thumbnails(images) - 128
        both = np.stack([small, small[:, :, ::-1]]).reshape(2, len(images), -1)
        squares = np.square(both).sum(axis=2, keepdims=True) + self._squares - 2 * both @ self._thumbnails.T
        return np.sqrt(squares.min(axis=0).clip(0) / both.shape[2])

    def find(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each sample's nearest real image, and the distance to it as a share of that between real images."""
        distances = self._distances(samples)
        usual = self.between_real if np.isfinite(self.between_real) else 1.0
        return self.real[distances.argmin(axis=1)], distances.min(axis=1) / usual
