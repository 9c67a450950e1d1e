"""What is exported: a model's sampler, between the inputs and the output of each of its signatures."""

import json
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from gsgan_keras.data import Preprocessing
from gsgan_keras.errors import UserError
from gsgan_keras.export.folding import FoldedGraph
from gsgan_keras.export.linear import ConvolutionForm
from gsgan_keras.images import to_float, to_uint8
from gsgan_keras.layers.precision import float32_network
from gsgan_keras.models.base import Model, Signature

METADATA_FILE = "metadata.json"
DEFAULT = "serving_default"
_EXAMPLES = 8


class ServedFunction:
    """One signature, with its folded graph and inputs to try it on."""

    def __init__(self, signature: Signature, network: keras.Model, classes: int) -> None:
        self._signature, self._network, self._classes = signature, network, classes
        self.output = signature.output
        self.roles = [each.role for each in signature.inputs.values()]
        self.examples = {name: each.examples for name, each in signature.inputs.items()}
        # A request is stored in the export. Example images may be training photos, so it has a grey one.
        self.requests = {
            name: np.full_like(rows[:1], 128) if role == "image" else rows[:1]
            for name, (role, rows) in signature.inputs.items()
        }
        self.specs = [tf.TensorSpec((None, *x.shape[1:]), x.dtype, name) for name, x in self.examples.items()]
        traced = tf.function(lambda *inputs: self._run(*inputs), autograph=False)
        self.graph = FoldedGraph(traced.get_concrete_function(*self.specs))

    def _run(self, first: tf.Tensor, *others: tf.Tensor) -> tf.Tensor:
        result = self._signature.run(self._network, to_float(first), *others)
        return to_uint8(result) if self.output == "image" else result

    def live(self) -> np.ndarray:
        """What the Keras network makes of `examples`. A GPU would round its products to fewer bits."""
        with tf.device("/CPU:0"):
            return self._run(*map(tf.constant, self.examples.values())).numpy()

    def looked_up(self, inputs: Sequence[tf.Tensor], form: ConvolutionForm) -> tf.Tensor:
        """The graph, for runtimes that have no assertions. Their look-ups refuse a class out of range."""
        classes = np.arange(self._classes, dtype=np.int32)
        checked = [
            tf.gather(classes, tf.where(x < 0, self._classes, x)) if role == "class" else x
            for role, x in zip(self.roles, inputs, strict=True)
        ]
        return self.graph(checked, form)


class ServedNetwork:
    """A generator in float32, with its signatures and its description. The arguments are those of `export_model`."""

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
        self.crop_fraction = (preprocessing and preprocessing.crop_fraction) or 1.0
        network, signatures = (
            float32_network(model.sampler),
            model.signatures(model.serving_inputs(_EXAMPLES, images)),
        )
        self.functions = {
            name: ServedFunction(each, network, len(self.names)) for name, each in signatures.items()
        }
        self.default = self.functions[DEFAULT]

    def metadata(self, quantize: str) -> str:
        """The JSON that travels with an export. docs/deploy.md describes it."""
        model, specs = self.model, self.default.specs
        described: dict[str, Any] = {
            "model": model.kind,
            "step": model.step,
            "quantize": quantize,
            "inputs": {
                spec.name: {"dtype": spec.dtype.name, "shape": spec.shape.as_list()} for spec in specs
            },
            "image_shape": self.image_shape,
            "names": self.names,
            "preprocessing": {"crop_fraction": self.crop_fraction, "resize": "bicubic, antialiased"},
        }
        return json.dumps(described | model.serving_metadata(), indent=1) + "\n"
