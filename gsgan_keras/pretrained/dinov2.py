"""DINOv2's class token through keras-hub, for FD-DINOv2 (Stein et al. 2023)."""

import json

import numpy as np
from keras import ops
from PIL import Image

from gsgan_keras import backend
from gsgan_keras.backend import Tensor
from gsgan_keras.images import picture
from gsgan_keras.pretrained.base import FeatureNet, hash_files, to_rgb
from gsgan_keras.pretrained.download import from_hugging_face

SIZE = 224
MEAN = np.array([0.485, 0.456, 0.406], "float32")
DEVIATION = np.array([0.229, 0.224, 0.225], "float32")
NAMES_BY_WIDTH = {384: "dinov2-small", 768: "dinov2-base", 1024: "dinov2-large", 1536: "dinov2-giant"}


def load(location: str, precision: str) -> FeatureNet:
    """From a Hugging Face repository, or a folder with its config.json and model.safetensors."""
    import keras_hub

    path = from_hugging_face(location)
    folder = path if path.is_dir() else path.parent
    if json.loads((folder / "config.json").read_bytes()).get("model_type") != "dinov2":
        raise ValueError("its config.json is not that of a DINOv2 model without registers")
    # An absolute path, because keras-hub would take the name of one of its presets for that preset.
    backbone = keras_hub.models.DINOV2Backbone.from_preset(
        str(folder.absolute()), image_shape=(SIZE, SIZE, 3), dtype=backend.POLICIES[precision]
    )
    embeddings = backbone.embeddings
    embeddings.interpolated_position_embeddings.assign(
        _resize_positions(embeddings.position_embeddings.numpy(), SIZE // backbone.patch_size)
    )

    def class_token(images: Tensor) -> Tensor:
        x = (ops.cast(to_rgb(images), "float32") / 255 - MEAN) / DEVIATION
        return ops.cast(backbone({"images": x}, training=False)[:, 0], "float32")

    compiled = backend.inference_function(class_token, backbone.variables)
    return FeatureNet(
        lambda images: (compiled(np.stack([_resize_image(image) for image in images])), None),
        network=NAMES_BY_WIDTH.get(backbone.hidden_dim, "dinov2"),
        weights=hash_files(folder.glob("*.safetensors")),
        resize=f"Pillow bicubic to {SIZE}x{SIZE}",
        precision=precision,
        has_logits=False,
    )


def _resize_image(image: np.ndarray) -> np.ndarray:
    return np.atleast_3d(np.asarray(picture(image).resize((SIZE, SIZE), Image.Resampling.BICUBIC)))


def _resize_positions(positions: np.ndarray, side: int) -> np.ndarray:
    """Position embeddings, (1, 1 + patches, width), for a grid of `side` x `side` patches.

    keras-hub resizes them with the cubic whose a is -0.5. The model was trained with PyTorch's, -0.75.
    """
    old_side = round((positions.shape[1] - 1) ** 0.5)
    centres = (np.arange(side) + 0.5) * old_side / side - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    a, t = -0.75, np.abs(taps - centres[:, None])
    cubic = np.where(t <= 1, (a + 2) * t**3 - (a + 3) * t**2 + 1, a * (t**3 - 5 * t**2 + 8 * t - 4))
    matrix = np.zeros((side, old_side))
    np.add.at(matrix, (np.arange(side)[:, None], taps.clip(0, old_side - 1)), cubic)
    grid = positions[0, 1:].reshape(old_side, old_side, -1)
    resized = np.einsum("yi,xj,ijc->yxc", matrix, matrix, grid, optimize=True)
    return np.concatenate([positions[:, :1], resized.reshape(1, side * side, -1)], axis=1, dtype="float32")
