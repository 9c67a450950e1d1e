"""The TFLite file: built-in operations only, and all the heavy ones in forms that XNNPACK runs."""

import contextlib
import os
import re
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from gsgan_keras.errors import UserError
from gsgan_keras.export import saved_model
from gsgan_keras.export.checking import Runner
from gsgan_keras.export.linear import ConvolutionForm
from gsgan_keras.export.network import METADATA_FILE, ServedNetwork


def write(served: ServedNetwork, form: ConvolutionForm, quantize: str, path: Path) -> None:
    def generate(*inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        # TFLite has no assertions, but its look-up refuses an index out of range.
        classes, pairs = np.arange(len(served.names), dtype=np.int32), zip(served.roles, inputs, strict=True)
        return {
            "image": served.graph(
                [tf.gather(classes, x) if role == "class" else x for role, x in pairs], form
            )
        }

    with tempfile.TemporaryDirectory() as folder:  # Signatures get their names only by way of a SavedModel.
        saved_model.save({"serving_default": (generate, served.specs)}, Path(folder))
        converter = tf.lite.TFLiteConverter.from_saved_model(folder)
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
        # With no calibration data, int8 layers measure the range of each image's activations as they run.
        # Ranges fixed in advance are no faster, and 10 dB worse: they must cover every class and latent.
        converter.optimizations = [] if quantize == "none" else [tf.lite.Optimize.DEFAULT]
        converter.target_spec.supported_types = [tf.float16] if quantize == "float16" else []
        try:
            path.write_bytes(converter.convert())
        except Exception as error:  # The converter's error class is not public.
            missing = re.findall(r"^(?:TF Select|Custom) ops: (.+)", str(error), re.MULTILINE)
            if not missing:
                raise
            raise UserError(
                f"TFLite has no built-in form of {', '.join(missing)}, which the generator uses. "
                "Replace that, or export a SavedModel."
            ) from None
    with zipfile.ZipFile(path, "a") as archive:  # TFLite's way to attach files: a zip after the model.
        archive.writestr(zipfile.ZipInfo(METADATA_FILE), served.metadata(quantize))


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Runner]:
    """Loads an export into LiteRT, the runtime that phones have."""
    interpreter = Interpreter(model_content=path.read_bytes(), num_threads=min(os.cpu_count() or 1, 4))
    signature = interpreter.get_signature_runner("serving_default")
    try:
        yield lambda inputs: signature(**inputs)["image"]
    except RuntimeError as error:
        raise UserError(
            f"LiteRT can't run this generator ({str(error).strip()}). Export a SavedModel."
        ) from None
