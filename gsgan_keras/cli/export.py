"""Usage: gsgan export --run_dir=FOLDER [--format=saved_model|tflite|onnx|keras] [--out=PATH]

Writes a run's generator for TF Serving, TFLite or ONNX, or as one small .keras file to share. The export is
run and compared with the model before it is put in place.
"""

import importlib.util
import os
from pathlib import Path

from absl import flags

from gsgan_keras import console
from gsgan_keras.cli import common
from gsgan_keras.errors import UserError


def define_flags(values: flags.FlagValues) -> None:
    common.define_run_flags(values)
    flags.DEFINE_enum(
        "format", None, ["saved_model", "tflite", "onnx", "keras"],
        "By default, the extension of --out decides. Otherwise saved_model, but tflite with --quantize.",
        values,
    )  # fmt: skip
    flags.DEFINE_enum(
        "quantize", "none", ["none", "float16", "int8"], "For TFLite: none, float16 or int8.", values
    )
    common.define_output_flags(
        values,
        None,
        "A SavedModel's folder, which gets the next version unless it ends in a number; or the file. "
        "By default in saved_models/, under the run folder's name.",
    )
    flags.DEFINE_bool(
        "winograd", False, "Make a float32 export faster on a CPU, but larger and unfit for GPUs.", values
    )
    flags.DEFINE_float(
        "min_psnr", None,
        "The least PSNR against the model, in dB. By default 40 for float16 and 30 for int8, and float32 "
        "must be within one grey level.",
        flag_values=values,
    )  # fmt: skip


def _default_out(run_dir: str, format: str, quantize: str) -> Path:
    name = Path(run_dir).expanduser().resolve().name.removesuffix(".keras")
    if format != "saved_model":
        return Path(
            "saved_models", f"{name}.{format}" if quantize == "none" else f"{name}-{quantize}.{format}"
        )
    return Path("saved_models", f"run-{name}" if name.isdecimal() else name)  # A number would be a version.


def run(values: flags.FlagValues) -> None:
    if importlib.util.find_spec("tensorflow"):
        os.environ["KERAS_BACKEND"] = "tensorflow"  # A run opens on either backend, whichever trained it.
    elif values.format != "keras" and not (values.out or "").endswith(".keras"):
        raise UserError(
            "This export needs TensorFlow. Install it, or pass --format=keras and convert that elsewhere."
        )
    trained = common.open_run(values, "float32")
    from gsgan_keras.export import export_model, format_of

    format = values.format or format_of(Path(values.out or ""), values.quantize)
    report = export_model(
        trained.model,
        values.out or _default_out(values.run_dir, format, values.quantize),
        format,
        values.quantize,
        images=trained.examples(),
        winograd=values.winograd,
        min_psnr=values.min_psnr,
        overwrite=values.overwrite,
    )
    console.say(str(report))
