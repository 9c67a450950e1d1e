"""The TFLite file: built-in operations only, and all the heavy ones in forms that XNNPACK runs."""

import contextlib
import functools
import os
import re
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from gsgan_keras.errors import UserError
from gsgan_keras.export import saved_model, tflite_metadata
from gsgan_keras.export.checking import Inputs, Runners
from gsgan_keras.export.linear import ConvolutionForm
from gsgan_keras.export.network import METADATA_FILE, ServedFunction, ServedNetwork


def write(served: ServedNetwork, form: ConvolutionForm, quantize: str, path: Path) -> None:
    def signature(each: ServedFunction) -> saved_model.Signature:
        return lambda *inputs: {each.output: each.looked_up(inputs, form)}, each.specs

    with tempfile.TemporaryDirectory() as folder:  # Signatures get their names only by way of a SavedModel.
        saved_model.save({name: signature(each) for name, each in served.functions.items()}, Path(folder))
        converter = tf.lite.TFLiteConverter.from_saved_model(folder, list(served.functions))
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
        # With no calibration data, int8 layers measure the range of each image's activations as they run.
        # Ranges fixed in advance are no faster, and 10 dB worse: they must cover every class and latent.
        converter.optimizations = [] if quantize == "none" else [tf.lite.Optimize.DEFAULT]
        converter.target_spec.supported_types = [tf.float16] if quantize == "float16" else []
        try:
            converted = converter.convert()
        except Exception as error:  # The converter's error class is not public.
            missing = re.findall(r"^(?:TF Select|Custom) ops: (.+)", str(error), re.MULTILINE)
            if not missing:
                raise
            raise UserError(
                f"TFLite has no built-in form of {', '.join(missing)}, which the generator uses. "
                "Replace that, or export a SavedModel."
            ) from None
    path.write_bytes(tflite_metadata.described(converted, served))
    with zipfile.ZipFile(path, "a") as archive:  # TFLite's way to attach files: a zip after the model.
        archive.writestr(zipfile.ZipInfo(METADATA_FILE), served.metadata(quantize))
        lines = (" ".join(name.splitlines()) + "\n" for name in served.names)
        archive.writestr(zipfile.ZipInfo(tflite_metadata.LABELS_FILE), "".join(lines))


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Runners]:
    """Loads an export into LiteRT, the runtime that phones have."""
    interpreter = Interpreter(model_content=path.read_bytes(), num_threads=min(os.cpu_count() or 1, 4))

    def run(signature: Any, inputs: Inputs) -> Any:
        return signature(**inputs)["image"]

    try:
        names = interpreter.get_signature_list()
        yield {name: functools.partial(run, interpreter.get_signature_runner(name)) for name in names}
    except RuntimeError as error:
        raise UserError(
            f"LiteRT can't run this generator ({str(error).strip()}). Export a SavedModel."
        ) from None
