"""The ONNX file: `serving_default`, with an output for each other signature that needs no more inputs."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf

from gsgan_keras.errors import UserError
from gsgan_keras.export.checking import Runners
from gsgan_keras.export.linear import ConvolutionForm
from gsgan_keras.export.network import DEFAULT, METADATA_FILE, ServedNetwork

OPSET = 13


def write(served: ServedNetwork, form: ConvolutionForm, quantize: str, path: Path) -> None:
    import onnx
    import tf2onnx

    def generate(*tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        inputs, outputs = dict(zip(served.default.examples, tensors, strict=True)), {}
        for each in served.functions.values():
            if each.examples.keys() <= inputs.keys():  # In ONNX, an output can't have an input's name.
                name = "translated" if each.output in inputs else each.output
                outputs[name] = each.looked_up([inputs[key] for key in each.examples], form)
        return outputs

    specs = served.default.specs
    model, _ = tf2onnx.convert.from_function(tf.function(generate, autograph=False), specs, opset=OPSET)
    if missing := {node.op_type for node in model.graph.node if not onnx.defs.has(node.op_type, node.domain)}:
        raise UserError(
            f"ONNX has no form of {', '.join(sorted(missing))}, which the generator uses. Replace that, or export a "
            "SavedModel."
        )
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    model.metadata_props.add(key=METADATA_FILE, value=served.metadata(quantize))
    path.write_bytes(model.SerializeToString())


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Runners]:
    import onnxruntime

    session = onnxruntime.InferenceSession(path.read_bytes(), providers=["CPUExecutionProvider"])
    name = next(each.name for each in session.get_outputs() if each.name in ("image", "translated"))
    yield {DEFAULT: lambda inputs: session.run([name], inputs)[0]}
