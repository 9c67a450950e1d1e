"""What the pretrained discriminators share: small heads on a frozen network's features (Sauer et al., 2021)."""

from pathlib import Path
from typing import Any

import keras

from gsgan_keras.backend import Tensor
from gsgan_keras.layers.base import serializable
from gsgan_keras.layers.spectral_normalization import normalized_if
from gsgan_keras.pretrained import resnet18

LOGITS_SIDE = 4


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


def shown(discriminator: keras.Model, images: Tensor) -> list[Tensor]:
    """What a discriminator's `trained_part` takes: the images, then any frozen features."""
    has_features = isinstance(discriminator, FeatureDiscriminator)
    return [images, *discriminator.backbone(images)] if has_features else [images]


def trained_part(discriminator: keras.Model) -> keras.Model:
    return discriminator.heads if isinstance(discriminator, FeatureDiscriminator) else discriminator


def frozen(image: Tensor, weights: str | Path | None) -> tuple[keras.Layer, list[Tensor]]:
    """The frozen network, and an input for each of its features of `image`."""
    backbone = resnet18.FrozenResNet(resnet18.read(weights) if weights else resnet18.SHA256, name="backbone")
    shapes = enumerate(backbone.compute_output_shape(image.shape))
    return backbone, [
        keras.Input(shape[1:], dtype=backbone.compute_dtype, name=f"features{level}")
        for level, shape in shapes
    ]


def patch_logits(x: Tensor, name: str) -> Tensor:
    layer = keras.layers.Conv2D(1, 3, padding="same", dtype="float32", name=f"{name}_logits")
    return normalized_if(True, layer)(x)
