"""The SavedModel: its signatures, and the files that TF Serving reads beside it."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from gsgan_keras.export import web
from gsgan_keras.export.checking import Inputs, Runner
from gsgan_keras.export.linear import ConvolutionForm
from gsgan_keras.export.network import METADATA_FILE, ServedNetwork
from gsgan_keras.export.uploads import require

Signature = tuple[Callable[..., Mapping[str, tf.Tensor]], Sequence[tf.TensorSpec]]

_EXTRAS = "assets.extra"
_WARMUP_FILE = "tf_serving_warmup_requests"


def save(signatures: Mapping[str, Signature], path: Path) -> None:
    """Saves functions of tensors, whose weights are constants. With no variable, none can go missing."""
    traced = {
        name: tf.function(function, autograph=False).get_concrete_function(*specs)
        for name, (function, specs) in signatures.items()
    }
    tf.saved_model.save(
        tf.Module(), str(path), traced, tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    )


def write(served: ServedNetwork, form: ConvolutionForm, path: Path) -> None:
    @tf.function(input_signature=served.specs, autograph=False)  # One function: the weights are stored once.
    def generate(*inputs: tf.Tensor) -> tf.Tensor:
        with tf.control_dependencies(_checks(served, inputs)):
            return served.graph([tf.identity(each) for each in inputs], form)

    signatures: dict[str, Signature] = {"serving_default": (lambda *x: {"image": generate(*x)}, served.specs)}
    requests: dict[str, Inputs] = {"serving_default": served.requests}
    if served.image_shape[2:] in ((1,), (3,)):
        function, requests["png"] = web.signature(served, generate)
        specs = [
            tf.TensorSpec((None, *x.shape[1:]), tf.as_dtype(x.dtype), n) for n, x in requests["png"].items()
        ]
        signatures["png"] = function, specs
    save(signatures, path)
    (path / _EXTRAS).mkdir()
    (path / _EXTRAS / METADATA_FILE).write_text(served.metadata("none"), encoding="utf-8")
    _write_warmup(requests, path / _EXTRAS / _WARMUP_FILE)


def _checks(served: ServedNetwork, inputs: Sequence[tf.Tensor]) -> list[tf.Operation]:
    """Keras reads the label -1 as the last class, and a GPU gives zeros for any label out of range."""
    checks, count = [], len(served.names)
    for role, spec, x in zip(served.roles, served.specs, inputs, strict=True):
        if x is not inputs[0]:
            checks.append(
                require(
                    tf.shape(x)[0] == tf.shape(inputs[0])[0], f"There must be one {spec.name} for each image."
                )
            )
        if role == "class":
            checks.append(require((x >= 0) & (x < count), f"{spec.name} must be from 0 to {count - 1}."))
    return checks


def _write_warmup(requests: Mapping[str, Inputs], path: Path) -> None:
    with tf.io.TFRecordWriter(str(path)) as writer:
        for signature, inputs in requests.items():
            log = prediction_log_pb2.PredictionLog()
            log.predict_log.request.model_spec.signature_name = signature
            for name, rows in inputs.items():
                log.predict_log.request.inputs[name].CopyFrom(tf.make_tensor_proto(rows))
            writer.write(log.SerializeToString(deterministic=True))


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Runner]:
    """Loads an export into a session and plays its warm-up requests, as TF Serving does."""
    records = [each.numpy() for each in tf.data.TFRecordDataset(str(path / _EXTRAS / _WARMUP_FILE))]
    session = tf.compat.v1.Session(graph=tf.Graph(), config=tf.compat.v1.ConfigProto(device_count={"GPU": 0}))
    with contextlib.closing(session):
        with session.graph.as_default():
            signatures = tf.compat.v1.saved_model.load(session, ["serve"], str(path)).signature_def

        def run(inputs: Inputs, name: str = "serving_default") -> np.ndarray:
            (output,) = signatures[name].outputs.values()
            return session.run(
                output.name, {signatures[name].inputs[key].name: x for key, x in inputs.items()}
            )

        for record in records:
            request = prediction_log_pb2.PredictionLog.FromString(record).predict_log.request
            run(
                {key: tf.make_ndarray(x) for key, x in request.inputs.items()},
                request.model_spec.signature_name,
            )
        yield run
