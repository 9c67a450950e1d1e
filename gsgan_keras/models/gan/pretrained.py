"""The GAN's pretrained discriminator."""

from pathlib import Path

import keras
from keras import layers

from gsgan_keras.backend import Tensor
from gsgan_keras.layers.weightless import Projection
from gsgan_keras.models import heads
from gsgan_keras.models.gan.networks import build_discriminator


def _logits(x: Tensor, labels: list[Tensor], num_classes: int, name: str) -> Tensor:
    logits = heads.patch_logits(x, name)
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
    image = keras.Input((image_size, image_size, channels), dtype="float32", name="image")
    backbone, features = heads.frozen(image, pretrained_weights)
    labels = [keras.Input((), dtype="int32", name="label")] if num_classes else []
    logits = [_logits(x, labels, num_classes or 0, name) for name, x in heads.trunks(features, width).items()]
    # Its one logit is repeated, so that it weighs as much as a head.
    logits += [pixels([image, *labels] if labels else image)] * heads.LOGITS_SIDE**2
    trained = keras.Model(
        [image, *features, *labels], layers.Concatenate(dtype="float32", name="logits")(logits), name="heads"
    )
    return heads.FeatureDiscriminator(backbone, trained, name="discriminator")
