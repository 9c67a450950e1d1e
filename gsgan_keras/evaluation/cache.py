"""Arrays that are slow to compute, kept on disk under a hash of all that they depend on."""

import hashlib
import json
import warnings
from collections.abc import Callable

import numpy as np

from gsgan_keras import files

# Raise this with any change of code that alters features, statistics or the classifier.
VERSION = 2


class Entry:
    """One folder of the cache.

    Args:
        key: JSON-ready values that together decide everything in the folder.
    """

    def __init__(self, *key: object) -> None:
        name = hashlib.sha256(json.dumps([VERSION, *key], sort_keys=True).encode()).hexdigest()[:32]
        self.folder = files.cache_dir("evaluation") / name

    def remember(self, name: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
        """The stored array, memory-mapped. If it is missing or damaged, `compute` makes it again."""
        path = self.folder / f"{name}.npy"
        try:
            return np.load(path, mmap_mode="r", allow_pickle=False)
        except (OSError, ValueError, EOFError):
            array = compute()
        try:
            with files.atomic(path) as scratch:
                np.save(scratch, array)
        except OSError as error:  # A full or read-only cache must not cost the result.
            warnings.warn(f"Can't write to the cache ({error}). Set GSGAN_CACHE elsewhere.", stacklevel=2)
        return array
