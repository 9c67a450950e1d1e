"""A trained run, opened from its folder or from a .keras file."""

import contextlib
import importlib
import io
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import keras
import numpy as np

from gsgan_keras import backend, data
from gsgan_keras.errors import UserError
from gsgan_keras.labels import Domains, LabelSet
from gsgan_keras.layers.precision import float32_network, in_float32
from gsgan_keras.models.base import Model
from gsgan_keras.reporting import pictures
from gsgan_keras.runs import checkpoints
from gsgan_keras.runs.folder import RunFolder


@dataclass(frozen=True)
class Run:
    """A run's model, with the names and preprocessing of its data. `load_run` makes one."""

    path: Path
    model: Any
    settings: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def names(self) -> list[str]:
        """The classes or domains, by number."""
        return self.model.names

    @property
    def preprocessing(self) -> data.Preprocessing:
        """What was done to the (first) dataset's images, and so what inputs need."""
        height, _, channels = self.model.image_shape
        return self.model.preprocessing.get(0) or data.Preprocessing(height, channels, None, 1.0)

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

    def _repr_png_(self) -> bytes | None:
        """What a notebook shows."""
        if (examples := self.examples()) is None and self.model.reads_images:
            return None
        pictures.sheet(*self.model.preview([examples])[:4]).save(png := io.BytesIO(), "PNG")
        return png.getvalue()


@contextlib.contextmanager
def _rebuilding(path: Path) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, KeyError, OSError, zipfile.BadZipFile) as error:
        cause = (str(error).strip().splitlines() or [""])[-1][:200]
        raise UserError(
            f"Can't rebuild the model in {path}. If it has layers of your own, register them with "
            f"keras.saving.register_keras_serializable and open it from Python. ({cause})"
        ) from None


def _open_file(path: Path, checkpoint: str | int, in_full_precision: bool) -> Run:
    if checkpoint != "auto":
        raise UserError(f"{path} holds a single state. Leave out `checkpoint`.")
    if not zipfile.is_zipfile(path):
        raise UserError(f"{path} is not a whole .keras file. Download or copy it again.")
    with _rebuilding(path):
        model = keras.saving.load_model(path, compile=False, safe_mode=True)
    if not isinstance(model, Model):
        raise UserError(
            f"{path} holds a {type(model).__name__}. Give a file from `gsgan export` or `gan.save`."
        )
    return Run(path, float32_network(model) if in_full_precision else model)


def load_run(run_dir: str | Path, checkpoint: str | int = "auto", precision: str = "auto") -> Run:
    """Opens a run for sampling, evaluation or export. Its model is not compiled.

    Args:
        run_dir: The run folder, or a .keras file from `export_model` or `model.save`.
        checkpoint: "last", "best", or the step of a checkpoint or of a sheet. "auto" is the best if
            the run was trained with `prefer_best`, as the default plan is, and otherwise the last.
        precision: "auto" computes as the run was trained if this machine is fast at that; or "float32".

    Example:
        >>> run = gs.load_run("runs/quickstart")
        >>> boots = run.model.generate(16, labels=run.label("Ankle boot"))
    """
    importlib.import_module("gsgan_keras.public")  # It registers the classes that runs name.
    folder = RunFolder(run_dir)
    if folder.is_model_file:
        return _open_file(folder.path, checkpoint, backend.resolve_precision(precision) == "float32")
    manifest = folder.read_manifest()
    arrays = checkpoints.read_chosen(folder, checkpoint)
    config = manifest["model"]
    if backend.resolve_precision(precision) == "float32":
        config = in_float32(config)
    with _rebuilding(folder.manifest):
        model = keras.saving.deserialize_keras_object(config, safe_mode=True)
    if manifest["settings"].get("xla") is False:
        model.jit_compile = False
    checkpoints.restore(model, arrays, folder.path)
    model.domains = Domains([LabelSet(**each["labels"]) for each in manifest["datasets"]])
    for number, each in enumerate(manifest["datasets"]):
        model.preprocessing[number] = data.Preprocessing(**each["preprocessing"])
    return Run(folder.path, model, manifest["settings"])
