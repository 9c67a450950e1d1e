"""What the evaluation benchmarks share. It needs NumPy and Pillow alone."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageFilter

PEERS_PYTHON = Path(__file__).parents[1] / ".envs" / "peers" / "bin" / "python"


def shuffled_files(folder: Path) -> list[Path]:
    """The files CLASS/NAME.png of a folder, in a fixed random order."""
    paths = sorted(folder.glob("*/*.png"))
    if not paths:
        raise SystemExit(f"{folder} holds no CLASS/NAME.png. Give an unpacked CIFAR-100.")
    return [paths[index] for index in np.random.RandomState(0).permutation(len(paths))]


def read(paths: list[Path]) -> np.ndarray:
    return np.stack([np.asarray(Image.open(path).convert("RGB")) for path in paths])


def blur(images: np.ndarray, sigma: float) -> np.ndarray:
    kernel = ImageFilter.GaussianBlur(sigma)
    return np.stack([np.asarray(Image.fromarray(image).filter(kernel)) for image in images])
