"""ResNet-18 (He et al., 2016) on timm's ImageNet weights, frozen: for discriminators and the built-in score.

Batch norm is folded into the kernels, which are constants and not variables. So no checkpoint holds them,
and nothing loads them until the network runs.
"""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
from keras import ops
from safetensors.numpy import load as load_safetensors

from gsgan_keras import backend
from gsgan_keras.backend import Tensor
from gsgan_keras.errors import UserError
from gsgan_keras.images import to_float
from gsgan_keras.layers.base import Layer, Shape, serializable
from gsgan_keras.layers.resampling import upsample
from gsgan_keras.pretrained.base import FeatureNet, constant, fold_batch_norm, to_rgb

REPOSITORY = "timm/resnet18.a1_in1k"
REVISION = "491b427b45c94c7fb0e78b5474cc919aff584bbf"
SHA256 = "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612"
CHANNELS = (64, 64, 128, 256, 512)  # After the stem, and after each stage.
SMALLEST_SIDE = 64  # Smaller images are enlarged, or the deep features would have no extent.

_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
_BLOCKS = [f"layer{stage}.{block}" for stage in range(1, 5) for block in range(2)]
_NORMS = {"conv1": "bn1"} | {f"{block}.conv{i}": f"{block}.bn{i}" for block in _BLOCKS for i in (1, 2)}
_NORMS |= {f"{block}.downsample.0": f"{block}.downsample.1" for block in _BLOCKS[2::2]}

Weights = dict[str, tuple[np.ndarray, np.ndarray]]
_loaded: dict[str, Weights] = {}  # By the hash of their file.


def _download() -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(REPOSITORY, "model.safetensors", revision=REVISION))
    except Exception as error:  # Each way of being offline has an error of its own.
        raise UserError(
            f"Can't download the pretrained network ({type(error).__name__}). Fetch huggingface.co/{REPOSITORY}/"
            f"resolve/{REVISION}/model.safetensors (47 MB) elsewhere and pass its path as `pretrained_weights`, "
            "or train with `discriminator='paper'`."
        ) from None


def read(location: str | Path | None = None) -> str:
    """Reads the published weights, or a model.safetensors or its folder. Returns their hash."""
    if not location and SHA256 in _loaded:
        return SHA256
    path = Path(location).expanduser() if location else _download()
    path = path / "model.safetensors" if path.is_dir() else path
    try:
        contents = path.read_bytes()
        saved = load_safetensors(contents)
        weights = {name: fold_batch_norm(saved, name, norm, 1e-5) for name, norm in _NORMS.items()}
    except Exception as error:
        cause = getattr(error, "strerror", None) or "it is not ResNet-18's model.safetensors"
        raise UserError(
            f"Can't read {path}: {cause}. Give `pretrained_weights` that of {REPOSITORY}."
        ) from None
    digest = hashlib.sha256(contents).hexdigest()
    if not location and digest != SHA256:
        raise UserError(f"{path} is damaged. Delete it, and it is downloaded again.")
    _loaded[digest] = weights
    return digest


def _weights(digest: str) -> Weights:
    if digest not in _loaded and (digest != SHA256 or not read()):
        raise UserError(
            f"This discriminator was built on weights of your own ({digest[:12]}). To train it, first pass them to "
            "gs.build_pretrained_discriminator as `pretrained_weights`."
        )
    return _loaded[digest]


def features(weights: Weights, images: Tensor, stages: int, dtype: str) -> list[Tensor]:
    """The outputs of the stem and of the first `stages` stages, for float32 images in [-1, 1]."""

    def convolve(x: Tensor, name: str, stride: int = 1) -> Tensor:
        kernel, bias = (constant(each, like=x) for each in weights[name])
        if stride == 2 and kernel.shape[0] == 1:  # A CPU is slow at this one stride.
            x, stride = ops.max_pool(x, 1, 2, "valid", "channels_last"), 1
        x, padding = (x, "same") if stride == 1 else (_padded(x, 1), "valid")
        return ops.add(ops.conv(x, kernel, stride, padding, "channels_last"), bias)

    x = ops.cast(to_rgb(images) * (0.5 / _DEVIATION) + (0.5 - _MEAN) / _DEVIATION, dtype)
    x = ops.relu(_stem(upsample(x, _enlargement(x.shape)), *weights["conv1"]))
    found = [x]
    x = ops.max_pool(_padded(x, 1), 3, 2, "valid", "channels_last")  # Nothing is below zero after a ReLU.
    for block in _BLOCKS[: 2 * stages]:
        stride = 2 if f"{block}.downsample.0" in weights else 1
        residual = convolve(ops.relu(convolve(x, f"{block}.conv1", stride)), f"{block}.conv2")
        x = ops.relu(residual + (convolve(x, f"{block}.downsample.0", 2) if stride == 2 else x))
        found += [x] * block.endswith(".1")
    return found


def _stem(x: Tensor, kernel: np.ndarray, bias: np.ndarray) -> Tensor:
    """The 7x7 convolution of stride 2, as a 4x4 one on blocks of 2x2 pixels: three channels leave vector units idle."""
    _, height, width, _ = x.shape
    x = ops.pad(x, ((0, 0), (4, 2 + height % 2), (4, 2 + width % 2), (0, 0)))
    rows, columns = x.shape[1] // 2, x.shape[2] // 2
    x = ops.reshape(ops.transpose(ops.reshape(x, (-1, 2, columns, 6)), (0, 2, 1, 3)), (-1, rows, columns, 12))
    blocks = np.pad(kernel, ((1, 0), (1, 0), (0, 0), (0, 0))).reshape(4, 2, 4, 6, -1).swapaxes(1, 2)
    y = ops.conv(x, constant(blocks.reshape(4, 4, 12, -1), like=x), 1, "valid", "channels_last")
    return ops.add(y, constant(bias, like=x))


def _padded(x: Tensor, margin: int) -> Tensor:
    """PyTorch pads both sides alike, where "same" with a stride would pad the far side more."""
    return ops.pad(x, ((0, 0), (margin, margin), (margin, margin), (0, 0)))


def _enlargement(shape: Any) -> int:
    return -(-SMALLEST_SIDE // min(shape[1:3]))


@serializable
class FrozenResNet(Layer):
    """Maps images in [-1, 1] to a list of feature maps, each half as wide as the one before.

    Args:
        digest: The hash of the weights, as `read` returns it.
        stages: How many of the four stages follow the stem.
    """

    per_image = True

    def __init__(self, digest: str = SHA256, stages: int = 3, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        self.digest = digest
        self.stages = stages

    def build(self, input_shape: Shape) -> None:
        # A checkpoint holds this name, so it is never restored beside other frozen weights.
        self.weight(f"sha256-{self.digest}", (), "zeros", trainable=False)

    def call(self, images: Tensor) -> list[Tensor]:
        return features(_weights(self.digest), ops.cast(images, "float32"), self.stages, self.compute_dtype)

    def compute_output_shape(self, input_shape: Any) -> list[Shape]:
        sides = [side * _enlargement(input_shape) for side in input_shape[1:3]]
        levels = enumerate(CHANNELS[: self.stages + 1], 1)
        return [(input_shape[0], *(-(-side // 2**level) for side in sides), count) for level, count in levels]


def load(location: str, precision: str) -> FeatureNet:
    """For scores: the means of the last two stages, on images at their own size. The last is in no discriminator."""
    digest = read(None if location == REPOSITORY else location)

    def pooled(images: Tensor) -> Tensor:
        found = features(_loaded[digest], to_float(images), 4, precision)[3:]
        return ops.concatenate([ops.mean(ops.cast(each, "float32"), axis=(1, 2)) for each in found], -1)

    run = backend.inference_function(pooled, [])
    return FeatureNet(
        lambda x: (run(x), None), "resnet18", digest[:16], "none", precision, False, batch_size=32
    )
