"""Judges the quickstarts' runs with a classifier that is trained on other Fashion-MNIST images.

    python -m benchmarks.quickstarts FASHION_MNIST_FOLDER runs/quickstart runs/stargan_quickstart

The folder holds the dataset's four .gz files. The classifier learns from the training images that
`builtin:fashion` leaves out, and StarGAN translates test images.
"""

import argparse
import gzip
from pathlib import Path

import numpy as np
from PIL import Image

import gsgan_keras as gs
from gsgan_keras.evaluation import train_classifier

SHIPPED_PER_CLASS = 600
COUNT = 1000


def read(folder: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    pixels, labels = (
        np.frombuffer(
            gzip.decompress((folder / f"{split}-{name}-ubyte.gz").read_bytes()), np.uint8, offset=offset
        )
        for name, offset in (("images-idx3", 16), ("labels-idx1", 8))
    )
    resize = gs.Preprocessing(32, 1, None, 1.0).apply
    images = np.stack([resize(Image.fromarray(image)) for image in pixels.reshape(-1, 28, 28)])
    return images[..., None], labels.astype(np.int32)


def distance(first: np.ndarray, second: np.ndarray) -> float:
    """The mean absolute difference, in grey levels."""
    return float(np.abs(first.astype(int) - second).mean())


def spread(images: np.ndarray, labels: np.ndarray) -> float:
    """The distance between images of the same class."""
    return float(
        np.mean([distance(own, np.roll(own, 1, 0)) for own in (images[labels == c] for c in range(10))])
    )


def brightness(images: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each image's mean, less that of its class."""
    means = images.mean(axis=(1, 2, 3))
    return means - np.array([means[labels == c].mean() for c in range(10)])[labels]


def main(folder: str, *run_dirs: str) -> None:
    images, labels = read(Path(folder), "train")
    unseen = np.concatenate([np.flatnonzero(labels == c)[SHIPPED_PER_CLASS:] for c in range(10)])
    classifier = train_classifier(images, labels, rows=unseen)
    images, labels = (each[:COUNT] for each in read(Path(folder), "t10k"))

    def accuracy(images: np.ndarray, labels: np.ndarray) -> str:
        return f"{np.mean(classifier.predict(images, verbose=0).argmax(1) == labels):.1%}"

    print(
        f"real test images: {accuracy(images, labels)} in their class, {spread(images, labels):.1f} apart within one"
    )
    for run_dir in run_dirs:
        model = gs.load_run(run_dir).model
        if isinstance(model, gs.GAN):
            samples = model.generate(COUNT, labels, seed=0)
            print(
                f"{run_dir}: {accuracy(samples, labels)} in their class, {spread(samples, labels):.1f} apart within one"
            )
            continue
        targets = (labels + 1 + np.arange(COUNT) % 9) % 10
        translated = model.translate(images, targets)
        restored = model.translate(translated, labels)
        partner = np.arange(COUNT)
        for own in (np.flatnonzero(labels == c) for c in range(10)):
            partner[own] = np.roll(own, 1)
        correlation = np.corrcoef(brightness(images, labels), brightness(translated, targets))[0, 1]
        print(
            f"{run_dir}: {accuracy(translated, targets)} in the target domain; cycle error "
            f"{distance(restored, images):.1f}, against {distance(restored, images[partner]):.1f} to another input "
            f"of the class; correlation of input and output brightness {correlation:.2f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("run_dirs", nargs="+")
    options = parser.parse_args()
    main(options.folder, *options.run_dirs)
