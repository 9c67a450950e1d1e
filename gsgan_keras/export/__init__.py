"""Exporting a generator for TF Serving and TFLite. TensorFlow is imported only when an export is made."""

import dataclasses
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras

from gsgan_keras.data import Preprocessing
from gsgan_keras.errors import UserError
from gsgan_keras.export import checking
from gsgan_keras.export.checking import Report
from gsgan_keras.export.destination import Destination
from gsgan_keras.models.base import Model

__all__ = ["Report", "export_model"]


def export_model(
    model: Model,
    out: str | Path,
    format: str = "saved_model",
    quantize: str = "none",
    *,
    names: Sequence[str] | None = None,
    preprocessing: Preprocessing | None = None,
    images: Any = None,
    winograd: bool = True,
    min_psnr: float | None = None,
    overwrite: bool = False,
) -> Report:
    """Writes a model's generator as an inference graph, once that has run and matched the model.

    Args:
        model: A `GAN` or a `StarGAN`, with our networks or your own.
        out: For a SavedModel, the model's folder, which gets the next version; or a version's folder,
            such as "saved_models/faces/3". For TFLite, the file.
        format: "saved_model" or "tflite".
        quantize: "none", or for TFLite "float16" or "int8".
        names: The names of the classes or domains, if the model doesn't know them.
        preprocessing: The crop of the training images, if the model doesn't know it.
        images: Inputs on which to check a StarGAN. By default they are synthetic.
        winograd: Whether wide float32 convolutions take the form that is fastest on a CPU, in which
            their weights are up to four times as large.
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
    if keras.backend.backend() != "tensorflow":
        raise UserError("Exports need TensorFlow: save the model, and open it with KERAS_BACKEND=tensorflow.")
    if not isinstance(model, Model):
        raise UserError(f"export_model takes a GAN or a StarGAN, not a {type(model).__name__}.")
    destination = Destination(Path(out).expanduser(), format, quantize, overwrite)
    from gsgan_keras.export import linear, saved_model, tflite
    from gsgan_keras.export.network import ServedNetwork

    served = ServedNetwork(model, names, preprocessing, images)
    # In fewer bits, Winograd's transforms would magnify the rounding, and small size is the aim.
    form = linear.fastest if winograd and quantize == "none" else linear.direct
    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch) / "export"
        if format == "saved_model":
            saved_model.write(served, form, draft)
            runner = saved_model.opened(draft)
        else:
            tflite.write(served, form, quantize, draft)
            runner = tflite.opened(draft)
        with runner as run:
            report = checking.measure(draft, run, served.examples, served.live_images())
        checking.require_match(report, quantize, min_psnr)
        return dataclasses.replace(report, path=destination.place(draft))
