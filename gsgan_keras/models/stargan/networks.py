"""StarGAN's generator and discriminator (Choi et al., 2018)."""

import math
from collections.abc import Callable
from functools import partial

import keras
from keras import layers

from gsgan_keras.backend import Tensor
from gsgan_keras.errors import look_up
from gsgan_keras.layers.base import fan_in_uniform
from gsgan_keras.layers.convolution import Convolution, HalvingConvolution, LabelConvolution
from gsgan_keras.layers.normalization import InstanceNorm
from gsgan_keras.layers.shortcuts import GatedShortcut, IdentityShortcut, Shortcut
from gsgan_keras.layers.weightless import LeakyReLU
from gsgan_keras.models.settings import check_image_size

SHORTCUTS: dict[str, Callable[..., keras.Layer]] = {
    "identity": IdentityShortcut,
    "gated": partial(GatedShortcut, norm="instance"),
}


def _convolution(filters: int, size: int, name: str, dtype: str | None = None) -> keras.Layer:
    return Convolution(
        filters, size, use_bias=False, kernel_initializer=fan_in_uniform(), name=name, dtype=dtype
    )


def _doubling(filters: int, name: str) -> keras.Layer:
    return layers.Conv2DTranspose(
        filters, 4, 2, "same", data_format="channels_last", use_bias=False,
        kernel_initializer=fan_in_uniform(), name=name,
    )  # fmt: skip


def _norm_relu(x: Tensor, name: str) -> Tensor:
    return InstanceNorm(relu=True, name=name)(x)


def build_stargan_generator(
    image_size: int = 128,
    num_domains: int = 5,
    shortcut: Shortcut = "identity",
    channels: int = 3,
    width: int | None = None,
    residual_blocks: int = 6,
) -> keras.Model:
    """Builds StarGAN's generator.

    Args:
        image_size: 32, 64, 128 or 256.
        num_domains: The length of the target vector. For joint training, that is all the datasets'
            labels plus one mask entry for each dataset.
        shortcut: "identity" as in the paper, "gated", or your own as in `build_generator`.
        channels: 3 for colour, 1 for grey.
        width: The channels of the first convolution. The paper's is 64.
        residual_blocks: How many residual blocks there are.

    Returns:
        A model from `[image, target]` to a float32 image. Images are in [-1, 1].

    Example:
        >>> generator = gs.build_stargan_generator(image_size=128, num_domains=8)
    """
    check_image_size(image_size)
    width = width or 64
    image = keras.Input((image_size, image_size, channels), dtype="float32", name="image")
    target = keras.Input((num_domains,), dtype="float32", name="target")

    x = _norm_relu(LabelConvolution(width, name="stem")([image, target]), "stem_norm")
    for index, filters in enumerate((2 * width, 4 * width), 1):
        x = _norm_relu(HalvingConvolution(filters, False, name=f"down{index}")(x), f"down{index}_norm")
    for index in range(1, residual_blocks + 1):
        block = f"block{index}"
        features = _norm_relu(_convolution(4 * width, 3, f"{block}_conv1")(x), f"{block}_norm1")
        features = _convolution(4 * width, 3, f"{block}_conv2")(features)
        if shortcut != "gated":  # The gated shortcut has this norm inside it.
            features = InstanceNorm(name=f"{block}_norm2")(features)
        if isinstance(shortcut, str):
            join = look_up("StarGAN shortcut", shortcut, SHORTCUTS)(name=f"{block}_shortcut")
        else:
            join = shortcut(4 * width)
        x = join([x, features])
    for index, filters in enumerate((2 * width, width), 1):
        x = _norm_relu(_doubling(filters, f"up{index}")(x), f"up{index}_norm")
    output = layers.Activation("tanh", dtype="float32", name="output")(
        _convolution(channels, 7, "image_conv")(x)
    )
    return keras.Model([image, target], output, name="generator")


def build_stargan_discriminator(
    image_size: int = 128, num_domains: int = 5, channels: int = 3, width: int | None = None
) -> keras.Model:
    """Builds StarGAN's discriminator, which halves the image until it is 2 px wide, at most six times.

    Args:
        image_size: 32, 64, 128 or 256.
        num_domains: The number of labels, over all datasets, without mask entries.
        channels: 3 for colour, 1 for grey.
        width: The channels of the first convolution. The paper's is 64.

    Returns:
        A model from an image in [-1, 1] to float32 `[patch scores (batch, h, w, 1), domain logits]`.

    Example:
        >>> discriminator = gs.build_stargan_discriminator(image_size=128, num_domains=8)
    """
    check_image_size(image_size)
    x = image = keras.Input((image_size, image_size, channels), dtype="float32", name="image")
    for level in range(min(int(math.log2(image_size)) - 1, 6)):
        x = HalvingConvolution((width or 64) * 2**level, name=f"conv{level + 1}")(x)
        x = LeakyReLU(0.01, name=f"relu{level + 1}")(x)
    patches = _convolution(1, 3, "patches", "float32")(x)
    # A convolution as large as its input is a dense layer.
    head = layers.Dense(num_domains, None, False, fan_in_uniform(), dtype="float32", name="domains")
    return keras.Model(image, [patches, head(layers.Flatten(name="flatten")(x))], name="discriminator")
