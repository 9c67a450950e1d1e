"""The SavedModel: its signatures, and the files that TF Serving reads beside it."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from gsgan_keras.export import web
from gsgan_keras.export.checking import Inputs, Runner
from gsgan_keras.export.linear import Form
from gsgan_keras.export.subject import METADATA_FILE, Subject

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


def write(subject: Subject, form: Form, path: Path) -> None:
    @tf.function(input_signature=subject.specs, autograph=False)  # One function: the weights are stored once.
    def generate(*inputs: tf.Tensor) -> tf.Tensor:
        with tf.control_dependencies(_checks(subject, inputs)):
            return subject.graph([tf.identity(each) for each in inputs], form)

    signatures: dict[str, Signature] = {
        "serving_default": (lambda *x: {"image": generate(*x)}, subject.specs)
    }
    requests: dict[str, Inputs] = {
        "serving_default": {name: rows[:1] for name, rows in subject.examples.items()}
    }
    if subject.image_shape[2:] in ((1,), (3,)):
        function, requests["png"] = web.signature(subject, generate)
        specs = [
            tf.TensorSpec((None, *x.shape[1:]), tf.as_dtype(x.dtype), n) for n, x in requests["png"].items()
        ]
        signatures["png"] = function, specs
    save(signatures, path)
    (path / _EXTRAS).mkdir()
    (path / _EXTRAS / METADATA_FILE).write_text(subject.metadata("none"), encoding="utf-8")
    _write_warmup(requests, path / _EXTRAS / _WARMUP_FILE)


def _checks(subject: Subject, inputs: Sequence[tf.Tensor]) -> list[tf.Operation]:
    """Keras reads the label -1 as the last class, and a GPU gives zeros for any label out of range."""
    if len(inputs) == 1:
        return []
    paired = tf.shape(inputs[0])[0] == tf.shape(inputs[1])[0]
    checks = [web.require(paired, f"There must be one {subject.specs[1].name} for each image.")]
    if count := subject.num_classes:
        checks.append(
            web.require((inputs[1] >= 0) & (inputs[1] < count), f"label must be from 0 to {count - 1}.")
        )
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
