"""The SavedModel: its signatures, and the files that TF Serving reads beside it."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from gsgan_keras.export import web
from gsgan_keras.export.checking import Inputs, Runners
from gsgan_keras.export.linear import ConvolutionForm
from gsgan_keras.export.network import DEFAULT, METADATA_FILE, ServedFunction, ServedNetwork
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


def write(served: ServedNetwork, form: ConvolutionForm, quantize: str, path: Path) -> None:
    signatures: dict[str, Signature] = {}
    requests: dict[str, Inputs] = {}

    def add(name: str, each: ServedFunction) -> None:
        @tf.function(
            input_signature=each.specs, autograph=False
        )  # One function: the weights are stored once.
        def generate(*inputs: tf.Tensor) -> tf.Tensor:
            with tf.control_dependencies(_checks(each, len(served.names), inputs)):
                return each.graph([tf.identity(x) for x in inputs], form)

        signatures[name], requests[name] = (lambda *x: {each.output: generate(*x)}, each.specs), each.requests
        if each.output == "image" and served.image_shape[2:] in ((1,), (3,)):
            name = "png" if name == DEFAULT else f"{name}_png"
            function, requests[name] = web.signature(served, each, generate)
            rows = requests[name].items()
            signatures[name] = (
                function,
                [tf.TensorSpec((None, *x.shape[1:]), tf.as_dtype(x.dtype), n) for n, x in rows],
            )

    for name, each in served.functions.items():
        add(name, each)
    save(signatures, path)
    (path / _EXTRAS).mkdir()
    (path / _EXTRAS / METADATA_FILE).write_text(served.metadata(quantize), encoding="utf-8")
    _write_warmup(requests, path / _EXTRAS / _WARMUP_FILE)


def _checks(served: ServedFunction, count: int, inputs: Sequence[tf.Tensor]) -> list[tf.Operation]:
    """Keras reads the label -1 as the last class, and a GPU gives zeros for any label out of range."""
    checks = []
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
def opened(path: Path) -> Iterator[Runners]:
    """Loads an export into a session and plays its warm-up requests, as TF Serving does."""
    records = [each.numpy() for each in tf.data.TFRecordDataset(str(path / _EXTRAS / _WARMUP_FILE))]
    session = tf.compat.v1.Session(graph=tf.Graph(), config=tf.compat.v1.ConfigProto(device_count={"GPU": 0}))
    with contextlib.closing(session):
        with session.graph.as_default():
            signatures = tf.compat.v1.saved_model.load(session, ["serve"], str(path)).signature_def

        def run(inputs: Inputs, name: str) -> np.ndarray:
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
        yield {name: functools.partial(run, name=name) for name in signatures}
