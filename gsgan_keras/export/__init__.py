"""Exporting a generator. TensorFlow is imported only when an export needs it."""

import dataclasses
import importlib
import importlib.util
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from gsgan_keras.data import Preprocessing
from gsgan_keras.errors import UserError
from gsgan_keras.export import checking, keras_file
from gsgan_keras.export.checking import Report
from gsgan_keras.export.destination import Destination, format_of
from gsgan_keras.models.base import Model

__all__ = ["Report", "export_model"]


def export_model(
    model: Model,
    out: str | Path,
    format: str | None = None,
    quantize: str = "none",
    *,
    names: Sequence[str] | None = None,
    preprocessing: Preprocessing | None = None,
    images: Any = None,
    winograd: bool = False,
    min_psnr: float | None = None,
    overwrite: bool = False,
) -> Report:
    """Writes a model's generator as an inference graph, once that has run and matched the model.

    Args:
        model: A `GAN` or a `StarGAN`, with our networks or your own.
        out: For a SavedModel, the model's folder, which gets the next version; or a version's folder,
            such as "saved_models/faces/3". For any other format, the file.
        format: "saved_model", "tflite", "onnx" or "keras". By default, the extension of `out` decides.
        quantize: "none", or for TFLite "float16" or "int8".
        names: The names of the classes or domains, if the model doesn't know them.
        preprocessing: The crop of the training images, if the model doesn't know it.
        images: Inputs on which to check a StarGAN. By default they are synthetic.
        winograd: Whether wide float32 convolutions take the form that is fastest on a CPU, in which
            their weights are up to four times as large and which phones' GPUs refuse.
        min_psnr: The least PSNR against the model, in dB. By default float32 must be within one grey
            level, float16 reach 40 dB and int8 30 dB.
        overwrite: Whether an existing file or version is replaced.

    Returns:
        The export's path, size, latency and error.

    Raises:
        UserError: The export doesn't match the model. Nothing has been written.

    Example:
        >>> print(gs.export_model(gan, "saved_models/faces", names=["cat", "dog"]))
        >>> gs.export_model(gan, "faces.tflite", "tflite", "int8").psnr
    """
    out = Path(out).expanduser()
    format = format or format_of(out, quantize)
    if keras.backend.backend() != "tensorflow" and format != "keras":
        raise UserError("Exports need TensorFlow: save the model, and open it with KERAS_BACKEND=tensorflow.")
    if not isinstance(model, Model):
        raise UserError(f"export_model takes a GAN or a StarGAN, not a {type(model).__name__}.")
    destination = Destination(out, format, quantize, overwrite)
    if format == "onnx" and not all(map(importlib.util.find_spec, ("tf2onnx", "onnxruntime"))):
        raise UserError("ONNX exports need: pip install 'gsgan-keras[onnx]'")
    if preprocessing and preprocessing.crop_size and not preprocessing.crop_fraction:
        raise UserError("A `crop_size` means nothing without its data. Pass gs.load_data(...).preprocessing.")
    if not all(np.isfinite(weight.numpy()).all() for weight in model.sampler.weights):
        raise UserError("The generator has weights that are not finite. Export an earlier checkpoint.")
    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch) / f"export.{format}"
        if format == "keras":
            saved = keras_file.write(model, names, preprocessing, draft)
            inputs = {name: each.examples for name, each in model.serving_inputs(8, images).items()}
            with keras_file.opened(draft) as run:
                reports = [checking.measure(draft, run, inputs, keras_file.runner(saved)(inputs))]
        else:
            from gsgan_keras.export import linear
            from gsgan_keras.export.network import ServedNetwork

            served = ServedNetwork(model, names, preprocessing, images)
            # In fewer bits, Winograd's transforms would magnify the rounding, and small size is the aim.
            form = linear.fastest if winograd and quantize == "none" else linear.direct
            writer = importlib.import_module(f"{__name__}.{format}")
            writer.write(served, form, quantize, draft)
            with writer.opened(draft) as runners:
                drawing = {name: each for name, each in served.functions.items() if each.output == "image"}
                reports = [
                    checking.measure(draft, runners[name], each.examples, each.live())
                    for name, each in drawing.items()
                    if name in runners
                ]
        for report in reports:
            checking.require_match(report, quantize, min_psnr)
        return dataclasses.replace(reports[0], path=destination.place(draft))
