"""A trained run, opened from its folder alone."""

import importlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np

from gsgan_keras import backend, data
from gsgan_keras.errors import UserError
from gsgan_keras.labels import Domains, LabelSet
from gsgan_keras.layers.precision import in_float32
from gsgan_keras.runs import checkpoints
from gsgan_keras.runs.folder import RunFolder


@dataclass(frozen=True)
class Run:
    """A run's model, with the names and preprocessing of its data. `load_run` makes one."""

    path: Path
    model: Any

    @property
    def names(self) -> list[str]:
        """The classes or domains, by number."""
        return self.model.names

    @property
    def preprocessing(self) -> data.Preprocessing:
        """What was done to the (first) dataset's images, and so what inputs need."""
        return self.model.preprocessing[0]

    def label(self, name: str) -> int:
        """The number of a class or domain."""
        if not self.names:
            raise UserError(f"{self.path} is unconditional, so it has no class {name!r}. Leave out `label`.")
        return self.model.domains.index(name)

    def examples(self) -> np.ndarray | None:
        """The few training images that the folder keeps, if it does."""
        path = RunFolder(self.path).examples
        as_they_are = data.Preprocessing(self.preprocessing.image_size, self.preprocessing.channels)
        return data.load(path, as_they_are, labels=False).images if path.exists() else None


def load_run(run_dir: str | Path, checkpoint: str | int = "auto", precision: str = "auto") -> Run:
    """Opens a run for sampling, evaluation or export. Its model is not compiled.

    Args:
        run_dir: The run folder.
        checkpoint: "last", "best", or the step of a checkpoint or of a sheet. "auto" is the best if
            the run was trained with `prefer_best`, as the default plan is, and otherwise the last.
        precision: "auto" computes as the run was trained if this machine is fast at that; or "float32".

    Example:
        >>> run = gs.load_run("runs/quickstart")
        >>> boots = run.model.generate(16, labels=run.label("Ankle boot"))
    """
    importlib.import_module("gsgan_keras.public")  # It registers the classes that runs name.
    folder = RunFolder(run_dir)
    manifest = folder.read_manifest()
    arrays = checkpoints.read_chosen(folder, checkpoint)
    config = manifest["model"]
    if backend.resolve_precision(precision) == "float32":
        config = in_float32(config)
    try:
        model = keras.saving.deserialize_keras_object(config, safe_mode=True)
    except (TypeError, ValueError, KeyError) as error:
        cause = str(error).strip().splitlines()[-1][:200]
        raise UserError(
            f"Can't rebuild the model in {folder.manifest}. If it has layers of your own, register them with "
            f"keras.saving.register_keras_serializable and open the run from Python. ({cause})"
        ) from None
    checkpoints.restore(model, arrays, folder.path)
    model.domains = Domains([LabelSet(**each["labels"]) for each in manifest["datasets"]])
    for number, each in enumerate(manifest["datasets"]):
        model.preprocessing[number] = data.Preprocessing(**each["preprocessing"])
    return Run(folder.path, model)
