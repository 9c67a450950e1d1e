"""A user's own Keras model as a feature network."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops

from gsgan_keras import backend
from gsgan_keras.backend import Tensor
from gsgan_keras.errors import UserError
from gsgan_keras.images import to_float
from gsgan_keras.pretrained.base import (
    FeatureNet,
    default_batch_size,
    resize_bilinear,
    to_rgb,
)

OUTPUTS = 'features, a (features, logits) pair, or a dict with "features" and optionally "logits"'


def load(location: str, precision: str) -> FeatureNet:
    """From a .keras file. The model keeps the precision that it was saved with."""
    path = Path(location).expanduser()
    if path.suffix != ".keras":
        raise ValueError("only the .keras format is read")
    return KerasFeatureNet(keras.saving.load_model(path, compile=False, safe_mode=True))


class KerasFeatureNet(FeatureNet):
    """Feeds a model what its input asks for: the size, one or three channels, and uint8 or [-1, 1]."""

    def __init__(self, model: keras.Model) -> None:
        if not model.built and model.layers:
            raise UserError(f"The feature network {model.name} has no weights yet. Build and train it first.")
        inputs = getattr(model, "inputs", None) or [keras.KerasTensor((None,) * 4)]
        if len(inputs) != 1 or len(inputs[0].shape) != 4 or inputs[0].shape[-1] not in (None, 1, 3):
            shapes = ", ".join(str(x.shape) for x in inputs)
            raise UserError(
                f"The feature network {model.name} takes {shapes}. "
                "Give one whose only input is (batch, height, width, 1 or 3)."
            )
        self.model, self.input = model, inputs[0]
        height, width = self.input.shape[1:3]
        self.size = (height, width) if height and width else None
        # A subclassed model declares no outputs: what it gives is known once it has run.
        outputs = getattr(model, "outputs", None)
        super().__init__(
            backend.inference_function(self._forward, model.variables),
            network="keras",
            weights="",
            resize=f"bilinear to {height}x{width}" if self.size else "none",
            precision=model.compute_dtype,
            has_logits=outputs is None or len(outputs) > 1,
            batch_size=4 * default_batch_size(),
        )

    def protocol(self, image_shape: tuple[int, ...]) -> dict[str, Any]:
        """Knows the model by its weights and by its answer to fixed images.

        Weights alone miss a changed activation or output layer, and configs hold names that Keras
        makes up. The answer is rounded, so that other hardware gives the same one.
        """
        random = np.random.RandomState(0)
        channels = 3 if self.input.shape[-1] == 3 else image_shape[-1]
        probe = random.randint(0, 256, (2, *image_shape[:2], channels), dtype="uint8")
        answer = self.features(probe).astype("float64")
        sums = [np.abs(answer).sum(), (np.abs(answer) * random.rand(*answer.shape)).sum(), answer.max()]
        digest = hashlib.sha256(f"{answer.shape} {[f'{value:.3e}' for value in sums]}".encode())
        for weight in self.model.get_weights():
            digest.update(weight.tobytes())
        return super().protocol(image_shape) | {"weights": digest.hexdigest()[:16]}

    def _forward(self, images: Tensor) -> tuple[Tensor, Tensor | None]:
        if self.input.shape[-1] == 1 and images.shape[-1] == 3:
            raise UserError(f"The feature network {self.model.name} takes grey images, and these are RGB.")
        takes_bytes = self.input.dtype == "uint8"
        x = ops.cast(images, "float32") if takes_bytes else to_float(images)
        x = to_rgb(x) if self.input.shape[-1] == 3 else x
        x = resize_bilinear(x, self.size) if self.size else x
        outputs = self.model(ops.cast(ops.round(x), "uint8") if takes_bytes else x, training=False)
        if isinstance(outputs, Mapping):
            outputs = (outputs.get("features"), outputs.get("logits"))
        features, logits, *more = (*outputs, None) if isinstance(outputs, list | tuple) else (outputs, None)
        if features is None or len(more) > 1:
            raise UserError(f"The feature network {self.model.name} must give {OUTPUTS}.")
        return _pooled(features), None if logits is None else _pooled(logits)


def _pooled(x: Tensor) -> Tensor:
    """(batch, channels) in float32: feature maps and token sequences are averaged over positions."""
    x = ops.cast(x, "float32")
    return ops.mean(ops.reshape(x, (x.shape[0], -1, x.shape[-1] if len(x.shape) > 1 else 1)), axis=1)
