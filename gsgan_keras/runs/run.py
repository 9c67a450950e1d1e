"""A trained run, opened from its folder alone."""

import collections
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras

from gsgan_keras import backend
from gsgan_keras.data import LabelSpace, Preprocessing
from gsgan_keras.errors import UserError
from gsgan_keras.networks import resnet, stargan  # noqa: F401 (they register the layers that runs name)
from gsgan_keras.networks.precision import in_float32
from gsgan_keras.runs import checkpoints
from gsgan_keras.runs.folder import RunFolder
from gsgan_keras.training.adversarial import AdversarialModel
from gsgan_keras.training.gan import GAN
from gsgan_keras.training.stargan import StarGAN


@dataclass(frozen=True)
class Dataset:
    """What a run remembers of a dataset."""

    label_space: LabelSpace
    preprocessing: Preprocessing

    def to_json(self) -> dict[str, Any]:
        return {"labels": self.label_space.to_json(), "preprocessing": self.preprocessing.to_json()}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Dataset":
        return cls(LabelSpace.from_json(saved["labels"]), Preprocessing.from_json(saved["preprocessing"]))


def datasets_of(model: Any, names: Sequence[str] | None = None) -> list[Dataset]:
    """Descriptions of the data of a model that was trained from Python. Labels are numbers unless named."""
    if isinstance(model, StarGAN):
        sets = [(each.kind, each.size, each.exclusive) for each in model.domains.label_sets]
    else:
        sets = [("classes" if model.num_classes else "none", model.num_classes, ())]
    total = sum(size for _, size, _ in sets)
    names = [str(name) for name in (range(total) if names is None else names)]
    if len(names) != total:
        raise UserError(f"The model has {total} classes or domains, but there are {len(names)} names.")
    datasets = []
    for kind, size, exclusive in sets:
        own, names = tuple(names[:size]), names[size:]
        space = LabelSpace(kind, own, tuple(tuple(own[i] for i in group) for group in exclusive))  # type: ignore[arg-type]
        datasets.append(Dataset(space, Preprocessing(model.image_shape[0], model.image_shape[-1], None, 1.0)))
    return datasets


def label_names(datasets: Sequence[Dataset]) -> list[str]:
    """All classes or domains, by number. A name that two datasets share gets the dataset's number: "young@2"."""
    uses = collections.Counter(name for dataset in datasets for name in dataset.label_space.names)
    return [
        name if uses[name] == 1 else f"{name}@{number}"
        for number, dataset in enumerate(datasets, 1)
        for name in dataset.label_space.names
    ]


@dataclass(frozen=True)
class Run:
    """A run's model, with the names and preprocessing of its data. `load_run` makes one."""

    path: Path
    model: Any
    datasets: Sequence[Dataset]

    @property
    def names(self) -> list[str]:
        """The classes or domains, by number."""
        return label_names(self.datasets)

    @property
    def preprocessing(self) -> Preprocessing:
        """What was done to the (first) dataset's images, and so what inputs need."""
        return self.datasets[0].preprocessing

    def label(self, name: str) -> int:
        """The number of a class or domain."""
        if not self.names:
            raise UserError(f"{self.path} is unconditional, so it has no class {name!r}. Leave out --label.")
        return LabelSpace(self.datasets[0].label_space.kind, tuple(self.names)).index(name)

    def require(self, kind: type[AdversarialModel]) -> None:
        if not isinstance(self.model, kind):
            command = "sample" if isinstance(self.model, GAN) else "translate"
            raise UserError(f"{self.path} holds a {type(self.model).__name__}. Use `gsgan {command}` for it.")


def load_run(run_dir: str | Path, checkpoint: str | int = "last", precision: str = "auto") -> Run:
    """Opens a run for sampling, evaluation or export. Its model is not compiled.

    Args:
        run_dir: The run folder.
        checkpoint: "last", "best" or a step.
        precision: "auto" computes as the run was trained if this machine is fast at that; or "float32".

    Example:
        >>> run = gs.load_run("runs/quickstart")
        >>> boots = run.model.generate(16, labels=run.label("Ankle boot"))
    """
    folder = RunFolder(run_dir)
    manifest = folder.read_manifest()
    if checkpoint == "last":
        arrays, _ = checkpoints.read_newest(folder, with_optimizers=False)
    elif (checkpoint == "best" or str(checkpoint).isdecimal()) and folder.checkpoint(checkpoint).exists():
        arrays = checkpoints.read(folder.checkpoint(checkpoint), with_optimizers=False)
    else:
        kept = [str(int(path.stem[5:])) for path in folder.saved_steps()] + ["best"] * folder.checkpoint(
            "best"
        ).exists()
        raise UserError(
            f"{folder.path} has no checkpoint {checkpoint!r}. Choose from: {', '.join(['last', *kept])}."
        )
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
    return Run(folder.path, model, [Dataset.from_json(each) for each in manifest["datasets"]])
