"""Flags and start-up that several commands share."""

import logging
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from absl import flags

from gsgan_keras.errors import UserError
from gsgan_keras.models.settings import MOST_IMAGES

if TYPE_CHECKING:
    from gsgan_keras.runs.run import Run


def start_backend() -> None:
    """Imports Keras and finds the devices, without the start-up notices that no log level silences."""
    if "keras" in sys.modules:
        return
    verbose = os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "0"
    standard_error = os.dup(2)
    try:
        if not verbose:
            with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), 2)
        from gsgan_keras import backend

        backend.has_accelerator()
    except ModuleNotFoundError as error:
        raise UserError(
            f"{error.name} is not installed. Install it, or choose a backend with KERAS_BACKEND."
        ) from None
    finally:
        os.dup2(standard_error, 2)
        os.close(standard_error)
    for name in () if verbose else ("tensorflow", "absl"):
        logging.getLogger(name).setLevel(logging.ERROR)


def define_run_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("run_dir", None, "The folder of a training run, or an exported .keras file.", values)
    flags.DEFINE_bool(
        "xla", True, "On a GPU, compile with XLA, unless the run was trained with --noxla.", values
    )
    flags.DEFINE_string(
        "checkpoint",
        "auto",
        "last, best or a step. auto is the best if the run had --prefer_best, else the last.",
        values,
    )


def define_precision_flag(
    values: flags.FlagValues, meaning: str = "auto computes as the run was trained"
) -> None:
    flags.DEFINE_enum(
        "precision", "auto", ["auto", "float32"], f"{meaning}, if this machine is fast at that.", values
    )


def define_count(
    values: flags.FlagValues,
    name: str,
    default: int | None,
    text: str,
    least: int = 1,
    most: int | None = MOST_IMAGES,
) -> None:
    flags.DEFINE_integer(name, default, text, lower_bound=least, upper_bound=most, flag_values=values)


def define_output_flags(values: flags.FlagValues, default: str | None, meaning: str) -> None:
    flags.DEFINE_string("out", default, meaning, values)
    flags.DEFINE_bool("overwrite", False, "Replace what is already at --out.", values)


def require(values: flags.FlagValues, *names: str) -> None:
    for name in names:
        if not values[name].value:
            raise UserError(f"--{name} is missing: {values[name].help}")


def output_path(values: flags.FlagValues) -> Path:
    """--out, once it is known that writing there loses nothing."""
    from gsgan_keras import files

    require(values, "out")
    path = Path(values.out).expanduser()
    files.refuse_existing(path, values.overwrite)
    return path


def open_run(values: flags.FlagValues, precision: str, command: str = "") -> "Run":
    from gsgan_keras.runs.folder import RunFolder

    require(values, "run_dir")
    if not (folder := RunFolder(values.run_dir)).is_model_file:
        folder.read_manifest()  # A wrong path needn't wait for the backend to load.
    start_backend()
    from gsgan_keras.runs.run import load_run

    run = load_run(values.run_dir, values.checkpoint, precision)
    if command and command != run.model.command:
        raise UserError(
            f"{run.path} holds a {type(run.model).__name__}. Use `gsgan {run.model.command}` for it."
        )
    if not values.xla:
        run.model.jit_compile = False
    return run


def describe_protocol(protocol: dict[str, Any]) -> str:
    facts = "; ".join(
        f"{key} {value}" for key, value in protocol.items() if key != "warning" and "per_domain" not in key
    )
    return f"Protocol: {facts}." + (f"\n{protocol['warning']}" if "warning" in protocol else "")
