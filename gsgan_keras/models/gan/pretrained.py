"""The pretrained discriminator: small heads on a frozen network's features (Sauer et al., 2021)."""

from pathlib import Path
from typing import Any

import keras
from keras import layers

from gsgan_keras.backend import Tensor
from gsgan_keras.layers.base import serializable
from gsgan_keras.layers.convolution import Convolution, HalvingConvolution
from gsgan_keras.layers.normalization import BatchNorm
from gsgan_keras.layers.spectral_normalization import normalized_if
from gsgan_keras.layers.weightless import LeakyReLU, Projection, UpsampledSum
from gsgan_keras.models.gan.networks import build_discriminator
from gsgan_keras.pretrained import resnet18

_LOGITS_SIDE = 4


@serializable
class FeatureDiscriminator(keras.Model):
    """A discriminator in two parts, so that the frozen one runs once for images that are judged twice.

    Args:
        backbone: A layer without trained weights, from images to a list of features.
        heads: A functional model from `[image, *features]`, and then any label, to logits.
    """

    def __init__(self, backbone: keras.Layer, heads: keras.Model, **kwargs: Any) -> None:
        image = keras.Input(heads.inputs[0].shape[1:], dtype="float32", name="image")
        features = backbone(image)
        labels = [keras.Input((), dtype="int32", name="label") for _ in heads.inputs[1 + len(features) :]]
        super().__init__([image, *labels] if labels else image, heads([image, *features, *labels]), **kwargs)
        self.backbone, self.heads = backbone, heads

    def get_config(self) -> dict[str, Any]:
        parts = {"backbone": self.backbone, "heads": self.heads}
        return {"name": self.name, **keras.saving.serialize_keras_object(parts)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "FeatureDiscriminator":
        return cls(**keras.saving.deserialize_keras_object(config))


def _mixed(features: list[Tensor], width: int) -> list[Tensor]:
    """Fixed random mixtures of channels and of scales. The heads then can't settle on a few strong features."""

    def mix(x: Tensor, filters: int, initializer: str, name: str) -> Tensor:
        return Convolution(filters, 1, None, False, initializer, trainable=False, name=name)(x)

    mixed = [
        mix(x, width * (1 + level // 2), "he_uniform", f"mix{level}") for level, x in enumerate(features)
    ]
    for level in reversed(range(len(mixed) - 1)):
        coarse = mix(mixed[level + 1], mixed[level].shape[-1], "glorot_uniform", f"merge{level}")
        mixed[level] = UpsampledSum(name=f"sum{level}")([mixed[level], coarse])
    return mixed


def _head(x: Tensor, labels: list[Tensor], num_classes: int, widest: int, name: str) -> Tensor:
    """A 4x4 map of logits, flattened."""
    for index in range(max(1, (x.shape[1] // _LOGITS_SIDE).bit_length() - 1)):
        filters, part = min(2 * x.shape[-1], widest), f"{name}_conv{index}"
        halving = x.shape[1] > _LOGITS_SIDE
        layer = (HalvingConvolution if halving else Convolution)(filters, use_bias=False, name=part)
        x = LeakyReLU(0.2, name=f"{part}_relu")(BatchNorm(name=f"{part}_norm")(normalized_if(True, layer)(x)))
    logits = normalized_if(True, layers.Conv2D(1, 3, padding="same", dtype="float32", name=f"{name}_logits"))(
        x
    )
    if labels:
        spread = keras.initializers.RandomNormal(0, 0.1)
        table = layers.Embedding(num_classes, x.shape[-1], spread, dtype="float32", name=f"{name}_classes")
        logits = Projection(dtype="float32", name=f"{name}_projection")([logits, x, table(*labels)])
    return layers.Flatten(dtype="float32", name=name)(logits)


def build_pretrained_discriminator(
    image_size: int = 64,
    num_classes: int | None = 0,
    channels: int = 3,
    width: int | None = None,
    pretrained_weights: str | Path | None = None,
) -> keras.Model:
    """Builds four heads on a frozen ResNet-18, with a narrow copy of the paper's discriminator beside them.

    Args:
        image_size: 32, 64, 128 or 256.
        num_classes: The number of classes, or 0 for an unconditional discriminator.
        channels: 3 for colour, 1 for grey.
        width: The channels of the finest head's input. By default, 32.
        pretrained_weights: A ResNet-18's model.safetensors in timm's form. By default, that of
            timm/resnet18.a1_in1k is downloaded when training begins.

    Returns:
        A model from `image` in [-1, 1], or `[image, label]`, to float32 logits (batch, 80).

    Example:
        >>> discriminator = gs.build_pretrained_discriminator(64)
        >>> gan = gs.GAN(gs.build_generator(64, width=16), discriminator, 1, shared_fakes=True)
    """
    width = width or 32
    pixels = build_discriminator(
        image_size, num_classes, channels, max(1, width // (2 if image_size == 32 else 4))
    )
    pixels.name = "pixels"
    digest = resnet18.read(pretrained_weights) if pretrained_weights else resnet18.SHA256
    backbone = resnet18.FrozenResNet(digest, name="backbone")

    image = keras.Input((image_size, image_size, channels), dtype="float32", name="image")
    shapes = enumerate(backbone.compute_output_shape(image.shape))
    features = [
        keras.Input(shape[1:], dtype=backbone.compute_dtype, name=f"features{level}")
        for level, shape in shapes
    ]
    labels = [keras.Input((), dtype="int32", name="label")] if num_classes else []
    mixed = enumerate(_mixed(features, width))
    logits = [_head(x, labels, num_classes or 0, 4 * width, f"head{level}") for level, x in mixed]
    # Its one logit is repeated, so that it weighs as much as a head.
    logits += [pixels([image, *labels] if labels else image)] * _LOGITS_SIDE**2
    heads = keras.Model(
        [image, *features, *labels], layers.Concatenate(dtype="float32", name="logits")(logits), name="heads"
    )
    return FeatureDiscriminator(backbone, heads, name="discriminator")
