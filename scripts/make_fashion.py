"""Rebuilds `builtin:fashion`: the first 600 training images of each Fashion-MNIST class.

    python scripts/make_fashion.py [FOLDER]

FOLDER holds the original `train-*-ubyte.gz` files. The default is where Debian's package
`dataset-fashion-mnist` puts them.
"""

import gzip
import sys
from pathlib import Path

import numpy as np

from gsgan_keras import files
from gsgan_keras.data.sources.arrays import BUILTIN

IMAGES_PER_CLASS = 600
CLASS_NAMES = "T-shirt/top,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot".split(",")  # noqa: SIM905


def read_idx(path: Path, header_bytes: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header_bytes)


def main(folder: str = "/usr/share/datasets/fashion-mnist") -> None:
    images = read_idx(Path(folder, "train-images-idx3-ubyte.gz"), 16).reshape(-1, 28, 28)
    labels = read_idx(Path(folder, "train-labels-idx1-ubyte.gz"), 8)
    firsts = [np.flatnonzero(labels == label)[:IMAGES_PER_CLASS] for label in range(len(CLASS_NAMES))]
    chosen = np.sort(np.concatenate(firsts))
    with files.atomic(BUILTIN["fashion"]) as scratch:
        np.savez_compressed(scratch, images=images[chosen], labels=labels[chosen], class_names=CLASS_NAMES)
    print(f"Wrote {len(chosen):,} images to {BUILTIN['fashion']}")


if __name__ == "__main__":
    main(*sys.argv[1:])
