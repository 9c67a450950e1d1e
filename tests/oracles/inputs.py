"""Inputs that the recording scripts and the tests both build. It needs NumPy alone."""

from pathlib import Path

import numpy as np

FASHION = Path(__file__).parents[2] / "gsgan_keras" / "data" / "builtin" / "fashion.npz"

# Name: real count, fake count, dimensions.
FEATURE_CASES = {
    "more samples than features": (600, 500, 48),
    "fewer samples than features": (60, 40, 256),
    "few on one side": (700, 30, 128),
    "several uneven KID blocks": (2500, 2101, 32),
    "Inception's width": (300, 300, 2048),
}


def features(case):
    """Real and fake features like a network's, correlated and not negative, and the fakes' logits."""
    real_count, fake_count, dimensions = FEATURE_CASES[case]
    random = np.random.RandomState(dimensions)
    mixing = random.randn(dimensions, dimensions) / np.sqrt(dimensions)
    real = np.maximum(random.randn(real_count, dimensions) @ mixing + 0.3, 0)
    fake = np.maximum(1.2 * random.randn(fake_count, dimensions) @ mixing + 0.4, 0)
    return [x.astype("float32") for x in (real, fake, 3 * random.randn(fake_count, 1008))]


def image_sets():
    """Grey photographs; colour ones made of three each; and a large, oblong mosaic that must shrink."""
    with np.load(FASHION) as archive:
        grey = archive["images"][:1000].reshape(-1, 28, 28, 1)
    colour = np.concatenate([grey[0::3][:300], grey[1::3][:300], grey[2::3][:300]], axis=-1)
    mosaic = colour[:180].reshape(12, 15, 28, 28, 3).transpose(0, 2, 1, 3, 4).reshape(1, 336, 420, 3)
    return {"grey": grey[:1], "colour": colour[1:3], "large": mosaic}


def resnet_images():
    """One that is enlarged, one of the usual size, and one with odd sides."""
    mosaic = image_sets()["large"]
    return {"grey": mosaic[:, :32, :32, :1], "colour": mosaic[:, :64, :64], "odd": mosaic[:, :67, :75]}


def inception_images():
    """Four colour images, and four that are unlike them."""
    mosaic = image_sets()["large"][0]
    tiles = np.stack([mosaic[56 * i : 56 * i + 50, 28 * i : 28 * i + 40] for i in range(4)])
    return np.concatenate([tiles, 255 - tiles // np.uint8([1, 2, 4, 8])[:, None, None, None]])


def random_inception(shapes):
    """Weights of these shapes that keep the activations' size from layer to layer."""
    random, weights = np.random.default_rng(0), {}
    for name, shape in shapes.items():
        uniform = random.random(shape, np.float32) * 2 - 1
        if len(shape) > 1:
            weights[name] = uniform * np.float32(np.sqrt(6 / np.prod(shape[1:])))
        else:
            weights[name] = uniform / 10 + name.endswith(("running_var", "bn.weight"))
    return weights
