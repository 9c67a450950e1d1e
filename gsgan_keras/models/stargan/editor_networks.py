"""The editor's generator, which adds a change to a photo, and its discriminator."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import keras
from keras import layers

from gsgan_keras.backend import Tensor
from gsgan_keras.errors import UserError, look_up
from gsgan_keras.labels import Domains, LabelSet
from gsgan_keras.layers.convolution import Convolution, HalvingConvolution
from gsgan_keras.layers.normalization import BatchNorm, ConditionalBatchNorm
from gsgan_keras.layers.shortcuts import GatedShortcut, IdentityShortcut
from gsgan_keras.layers.spectral_normalization import normalized_if
from gsgan_keras.layers.weightless import LeakyReLU
from gsgan_keras.models import heads
from gsgan_keras.models.settings import check_image_size
from gsgan_keras.models.stargan.editor_layers import ClippedSum, Difference, Direction, LabelDense, Retouch

SHORTCUTS: dict[str, Callable[..., keras.Layer]] = {
    "identity": IdentityShortcut,
    "gated": partial(GatedShortcut, use_bias=False),
}
_CONDITION_SIZE = 32


def _image_input(image_size: int, channels: int) -> Tensor:
    check_image_size(image_size)
    return keras.Input((image_size, image_size, channels), dtype="float32", name="image")


def _reader(image: Tensor, count: int, width: int) -> keras.Model:
    """From an image to its labels' logits, and then its features from the finest to the coarsest, at 4 px."""
    x, features = image, list[Tensor]()
    while x.shape[1] > 4:
        name = f"down{len(features) + 1}"
        x = HalvingConvolution(width * min(2 << len(features), 8), False, name=name)(x)
        features.append(x := BatchNorm(relu=True, name=f"{name}_norm")(x))
    x = BatchNorm(relu=True, name="read_norm")(Convolution(8 * width, 3, None, False, name="read")(x))
    logits = LabelDense(count, name="labels")(layers.GlobalAveragePooling2D(dtype="float32", name="pool")(x))
    return keras.Model(image, [logits, *features[:-1], x], name="reader")


def _painter(image: Tensor, read: list[Tensor], count: int, width: int, shortcut: str) -> keras.Model:
    """From `[image, change, *features]` to what is added to the image."""
    change = keras.Input((count,), dtype="float32", name="change")
    features = [keras.Input(x.shape[1:], dtype=x.dtype, name=f"features{i}") for i, x in enumerate(read)]
    on, off, strength = Direction(name="direction")(change)
    spread = partial(LabelDense, _CONDITION_SIZE, True, kernel_initializer="random_normal")
    terms = [spread(name="added")(on), spread(name="removed")(off)]
    condition = layers.Rescaling(15.0, dtype="float32", name="condition")(
        layers.Add(dtype="float32", name="sum")(terms)
    )

    def convolved(x: Tensor, filters: int, resample: str | None, name: str) -> Tensor:
        x = ConditionalBatchNorm(relu=True, name=f"{name}_norm")([x, condition])
        return Convolution(filters, 3, resample, False, name=name)(x)

    x = features[-1]
    for index, skip in enumerate(features[-2::-1], 1):
        block, filters = f"block{index}", skip.shape[-1]
        y = layers.Add(name=f"{block}_skip")([convolved(x, filters, "up", f"{block}_conv1"), skip])
        join = look_up("editor shortcut", shortcut, SHORTCUTS)(name=f"{block}_shortcut")
        x = join([x, convolved(y, filters, None, f"{block}_conv2")])
    x = layers.Add(name="fine")([convolved(x, width, "up", "up"), Convolution(width, name="detail")(image)])
    small = keras.initializers.RandomNormal(0, 0.005)
    paint = Convolution(image.shape[-1] + 1, kernel_initializer=small, name="paint")(
        layers.ReLU(name="relu")(x)
    )
    added = Retouch(name="retouch")([image, paint, strength])
    return keras.Model([image, change, *features], added, name="painter")


def build_editor(
    image_size: int,
    label_sets: LabelSet | Sequence[LabelSet],
    shortcut: str = "identity",
    channels: int = 3,
    width: int | None = None,
) -> keras.Model:
    """Builds a generator that reads an image's labels, and paints the change from those to the target's.

    Args:
        image_size: 32, 64, 128 or 256.
        label_sets: The labels of the dataset, or of each of several.
        shortcut: "identity" or "gated".
        channels: 3 for colour, 1 for grey.
        width: The channels at the image's own size. By default, 16.

    Returns:
        A model from `[image, target]` to a float32 image, for `gs.Editor`. Images are in [-1, 1].

    Example:
        >>> generator = gs.build_editor(64, data.label_space)
    """
    domains = Domains([label_sets] if isinstance(label_sets, LabelSet) else label_sets)
    if not all(each.size for each in domains.label_sets):
        raise UserError("An editor needs classes or attributes, and one of the `label_sets` has none.")
    image, *inner = (_image_input(image_size, channels) for _ in range(3))
    target = keras.Input((domains.vector_size,), dtype="float32", name="target")
    logits, *features = _reader(inner[0], domains.count, width or 16)(image)
    change = Difference([each.to_json() for each in domains.label_sets], name="difference")([logits, target])
    added = _painter(inner[1], features, domains.count, width or 16, shortcut)([image, change, *features])
    return keras.Model([image, target], ClippedSum(name="output")([image, added]), name="generator")


def _trunk(x: Tensor, width: int, name: str) -> Tensor:
    """Convolutions down to a 4x4 map."""
    for index in range(max(1, (x.shape[1] // heads.LOGITS_SIDE).bit_length() - 1)):
        kind = HalvingConvolution if x.shape[1] > heads.LOGITS_SIDE else Convolution
        layer = kind(min(max(2 * x.shape[-1], width // 2), 4 * width), name=f"{name}_conv{index}")
        x = LeakyReLU(0.2, name=f"{name}_relu{index}")(normalized_if(True, layer)(x))
    return x


def build_editor_discriminator(
    image_size: int,
    num_domains: int,
    channels: int = 3,
    width: int | None = None,
    pretrained_weights: str | Path | None = None,
) -> keras.Model:
    """Builds three heads on a frozen ResNet-18 and one on pixels, which also judge each domain by itself.

    Args:
        image_size: 32, 64, 128 or 256.
        num_domains: The number of labels, over all datasets.
        channels: 3 for colour, 1 for grey.
        width: A quarter of the heads' channels. By default, 32.
        pretrained_weights: As for `build_pretrained_discriminator`.

    Returns:
        A model from an image in [-1, 1] to `[patch scores, domain logits, domain scores]`. For each head,
        the last say how real the image is as one with each label, and then as one without each.

    Example:
        >>> discriminator = gs.build_editor_discriminator(64, num_domains=6)
    """
    width, image = width or 32, _image_input(image_size, channels)
    backbone, features = heads.frozen(image, pretrained_weights)
    # The stem's features are left to the head on pixels.
    named = {f"head{level}": x for level, x in enumerate(features) if level} | {"pixels": image}
    trunks = {name: _trunk(x, width, name) for name, x in named.items()}

    def joined(parts: list[Tensor], name: str) -> Tensor:
        return layers.Concatenate(dtype="float32", name=name)(parts)

    patches = joined([heads.patch_logits(x, name) for name, x in trunks.items()], "patches")
    flat = {  # Where a feature is matters: a small thing would be lost in a mean over the image.
        name: layers.Rescaling(0.25, dtype="float32", name=f"{name}_flat")(layers.Flatten(name=name)(x))
        for name, x in trunks.items()
    }
    logits = LabelDense(num_domains, name="labels")(joined(list(flat.values()), "flat"))
    scores = [
        LabelDense(num_domains, name=f"{name}_{state}")(x)
        for name, x in flat.items()
        for state in ("with", "without")
    ]
    trained = keras.Model([image, *features], [patches, logits, joined(scores, "scores")], name="heads")
    return heads.FeatureDiscriminator(backbone, trained, name="discriminator")
