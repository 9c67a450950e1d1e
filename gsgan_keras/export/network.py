"""What is exported: a model's sampler, between the inputs and the output of `serving_default`."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from gsgan_keras.data import Preprocessing
from gsgan_keras.errors import UserError
from gsgan_keras.export.folding import FoldedGraph
from gsgan_keras.images import to_float, to_uint8
from gsgan_keras.layers.precision import float32_network
from gsgan_keras.models.base import Model

METADATA_FILE = "metadata.json"
_EXAMPLES = 8


class ServedNetwork:
    """A generator in float32, with its folded graph, inputs to try it on, and its description.

    The arguments are those of `export_model`.
    """

    def __init__(
        self, model: Model, names: Sequence[str] | None, preprocessing: Preprocessing | None, images: Any
    ) -> None:
        if None in model.image_shape:
            raise UserError(
                "An export has one image size. Build the generator with a fixed height and width."
            )
        self.model, self.image_shape = model, model.image_shape
        self.names = model.names if names is None else model.domains.renamed(names).names
        preprocessing = preprocessing or model.preprocessing.get(0)
        if preprocessing and preprocessing.crop_size and not preprocessing.crop_fraction:
            raise UserError(
                "A `crop_size` means nothing without its data. Pass gs.load_data(...).preprocessing."
            )
        self.crop_fraction = (preprocessing and preprocessing.crop_fraction) or 1.0
        inputs = model.serving_inputs(_EXAMPLES, images)
        self.roles = [each.role for each in inputs.values()]
        self.examples = {name: each.examples for name, each in inputs.items()}
        # A request is stored in the export. Example images may be training photos, so it has a grey one.
        self.requests = {
            name: np.full_like(rows[:1], 128) if role == "image" else rows[:1]
            for name, (role, rows) in inputs.items()
        }
        self.specs = [tf.TensorSpec((None, *x.shape[1:]), x.dtype, name) for name, x in self.examples.items()]
        if not all(np.isfinite(weight.numpy()).all() for weight in model.sampler.weights):
            raise UserError("The generator has weights that are not finite. Export an earlier checkpoint.")
        self._network = float32_network(model.sampler)
        images = tf.function(lambda *inputs: self._images(*inputs), autograph=False)
        self.graph = FoldedGraph(images.get_concrete_function(*self.specs))

    def _images(self, first: tf.Tensor, *others: tf.Tensor) -> tf.Tensor:
        first = to_float(first)
        return to_uint8(self._network([first, *others] if others else first, training=False))

    def live_images(self) -> np.ndarray:
        """What the Keras network makes of `examples`. A GPU would round its products to fewer bits."""
        with tf.device("/CPU:0"):
            return self._images(*map(tf.constant, self.examples.values())).numpy()

    def metadata(self, quantize: str) -> str:
        """The JSON that travels with an export. docs/deploy.md describes it."""
        model = self.model
        described: dict[str, Any] = {
            "model": model.kind,
            "step": model.step,
            "quantize": quantize,
            "inputs": {
                spec.name: {"dtype": spec.dtype.name, "shape": spec.shape.as_list()} for spec in self.specs
            },
            "image_shape": self.image_shape,
            "names": self.names,
            "preprocessing": {"crop_fraction": self.crop_fraction, "resize": "bicubic, antialiased"},
        }
        return json.dumps(described | model.serving_metadata(), indent=1) + "\n"
