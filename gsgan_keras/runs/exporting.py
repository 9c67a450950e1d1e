"""The few training images that a StarGAN's run folder keeps, on which its exports are checked."""

from collections.abc import Sequence

import numpy as np

from gsgan_keras import data, files
from gsgan_keras.runs.folder import RunFolder
from gsgan_keras.runs.run import Run
from gsgan_keras.training.images import as_uint8

_PER_DATASET = 32


def keep_examples(folder: RunFolder, datasets: Sequence[np.ndarray]) -> None:
    """Stores some of each dataset's images, which are uint8 or in [-1, 1]."""
    chosen = [images[:: max(1, len(images) // _PER_DATASET)][:_PER_DATASET] for images in datasets]
    kept = [as_uint8(images) for images in chosen]
    with files.atomic(folder.examples) as scratch:
        np.savez_compressed(scratch, images=np.concatenate(kept))


def examples(run: Run) -> np.ndarray | None:
    """The images that `keep_examples` stored, unless they have been deleted."""
    path = RunFolder(run.path).examples
    if not path.exists():
        return None
    as_they_are = data.Preprocessing(run.preprocessing.image_size, run.preprocessing.channels)
    return data.load(str(path), as_they_are, labels=False).images
