"""Scores ever worse copies of real images: python benchmarks/evaluation_ladder.py FOLDER"""

import argparse
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from evaluation_common import blur, read, shuffled_files

from gsgan_keras.evaluation import ALL_METRICS, Evaluator


def rungs(half: list[Path], count: int) -> Iterator[tuple[str, np.ndarray]]:
    images = read(half[:count])
    yield "untouched", images
    for sigma in (0.5, 1, 2):
        yield f"blur, sigma {sigma} px", blur(images, sigma)
    noise = np.random.RandomState(0).randn(*images.shape)
    for sigma in (5, 15, 40):
        yield f"noise, sigma {sigma} of 255", (images + sigma * noise).round().clip(0, 255).astype("uint8")
    classes = list(np.random.RandomState(0).permutation(sorted({path.parent.name for path in half})))
    for kept in (25, 10, 3):
        paths = [path for path in half if path.parent.name in classes[:kept]]
        yield f"{kept} of {len(classes)} classes", read(paths[:count])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="CIFAR-100 as CLASS/NAME.png")
    parser.add_argument("--count", type=int, default=500, help="images a side")
    parser.add_argument("--feature_net", default="inception-torchvision")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--rows", type=int, help="stop after this many")
    options = parser.parse_args()
    paths = shuffled_files(options.folder)
    real = read(paths[0::2][: options.count])
    evaluator = Evaluator(real, feature_net=options.feature_net, precision=options.precision)
    print("| the other half | " + " | ".join(ALL_METRICS) + " |")
    for name, images in itertools.islice(rungs(paths[1::2], options.count), options.rows):
        scores = evaluator.score(images)
        cells = (f"{scores.get(metric, np.nan):.4f}" for metric in ALL_METRICS)
        print(f"| {name} | " + " | ".join(cells) + " |", flush=True)
    print(scores["protocol"])


if __name__ == "__main__":
    main()
