"""The typed settings of a training run. Each field is a flag of `gsgan train`."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gsgan_keras.errors import UserError, look_up
from gsgan_keras.runs.folder import RunFolder


@dataclass(frozen=True)
class TrainConfig:
    """The defaults here are the GAN's. `None` leaves a choice to the data or to the networks."""

    data: str = ""
    run_dir: str = ""
    model: str = "gan"
    init_from: str = ""

    image_size: int | None = None
    channels: int | None = None
    crop_size: int | None = None
    split: str | None = None
    skip_bad_images: bool = False
    mirror: bool = False
    conditional: bool = False
    attribute_file: str | None = None
    attributes: tuple[str, ...] = ()
    exclusive: str = ""
    joint_data: tuple[str, ...] = ()
    joint_crop_size: tuple[str, ...] = ()
    joint_attribute_file: tuple[str, ...] = ()

    shortcut: str = "gated"
    width: int | None = None
    d_width: int | None = None
    latent_dim: int = 128
    g_spectral_norm: bool = False
    residual_blocks: int = 6

    steps: int = 50_000
    decay_steps: int | None = 0
    batch_size: int = 32
    n_critic: int = 1
    generator_batch_factor: int | None = None
    loss: str = "hinge"
    g_learning_rate: float = 4e-4
    d_learning_rate: float = 4e-4
    average_decay: float = 0.999
    augment: tuple[str, ...] = ("colour", "translation")
    lecam: float = 0.0
    consistency: float = 0.0
    classification_weight: float = 1.0
    reconstruction_weight: float = 10.0
    identity_weight: float = 0.0
    seed: int = 0
    precision: str = "auto"
    steps_per_execution: int | None = None

    checkpoint_every: int = 1000
    checkpoint_minutes: float = 10.0
    keep_checkpoints: int = 3
    keep_milestones: bool = True
    log_every: int = 20
    sample_every: int = 500
    evaluate_every: int = 0
    evaluate_count: int = 50_000
    feature_net: str = "inception"
    metrics: tuple[str, ...] = ("fid",)

    given: tuple[str, ...] = ()  # Not a flag: the fields that the user set.

    def __post_init__(self) -> None:
        if not self.data:
            raise UserError(
                "There is nothing to train on. Pass --data=FOLDER, or --flagfile=configs/quickstart.cfg."
            )
        for name, value in dataclasses.asdict(self).items():
            least = 0 if name in _MAY_BE_ZERO or isinstance(value, bool | float) else 1
            if isinstance(value, int | float) and not least <= value < math.inf:
                raise UserError(f"--{name} must be a number of at least {least}, not {value}.")
        for name in ("joint_crop_size", "joint_attribute_file"):
            if len(getattr(self, name)) > len(self.joint_data):
                raise UserError(
                    f"--{name} has more entries than --joint_data. Give one for each of its sources."
                )
        if not all(size.isdecimal() for size in self.joint_crop_size if size):
            raise UserError(f"--joint_crop_size takes whole numbers, not {','.join(self.joint_crop_size)}.")

    def settings(self) -> dict[str, Any]:
        """The fields that this model uses."""
        return {
            name: value for name, value in dataclasses.asdict(self).items() if name not in UNUSED[self.model]
        }

    def fixed(self) -> dict[str, Any]:
        """The fields that decide what is learned, so that a resumed run must share them."""
        return {name: value for name, value in self.settings().items() if name not in FREE}


_MAY_BE_ZERO = {"seed", "decay_steps", "checkpoint_every", "log_every", "sample_every", "evaluate_every"}

MODEL_DEFAULTS: dict[str, dict[str, Any]] = {
    "gan": {},
    "stargan": {  # Its authors' settings: 200,000 critic updates, of which the last half decay.
        "shortcut": "identity",
        "steps": 40_000,
        "decay_steps": None,
        "batch_size": 16,
        "n_critic": 5,
        "loss": "wgan_gp",
        "g_learning_rate": 1e-4,
        "d_learning_rate": 1e-4,
        "average_decay": 0.0,
    },
}
UNUSED = {
    "gan": {
        "attribute_file", "attributes", "exclusive", "joint_data", "joint_crop_size", "joint_attribute_file",
        "residual_blocks", "classification_weight", "reconstruction_weight", "identity_weight",
    },
    "stargan": {
        "conditional", "latent_dim", "g_spectral_norm", "generator_batch_factor", "augment", "lecam",
        "consistency",
    },
}  # fmt: skip
# Fields that say where a run and its data are, and how it is watched. Data is compared by content.
BOOKKEEPING = {
    "run_dir", "data", "joint_data", "attribute_file", "joint_attribute_file", "split", "skip_bad_images",
    "steps_per_execution", "checkpoint_every", "checkpoint_minutes", "keep_checkpoints", "keep_milestones",
    "log_every", "sample_every", "evaluate_every", "evaluate_count", "feature_net", "metrics", "given",
}  # fmt: skip
FREE = BOOKKEEPING | {"init_from", "steps", "decay_steps", "precision"}
# What a fine-tuned run takes from its source.
_ARCHITECTURE = (
    "model", "image_size", "channels", "shortcut", "width", "d_width", "latent_dim", "g_spectral_norm",
    "residual_blocks",
)  # fmt: skip


def default_run_dir(data: str) -> str:
    return str(Path("runs") / (Path(data.replace(":", "_")).resolve().stem or "run"))


def resolve(given: Mapping[str, Any]) -> TrainConfig:
    """The config for these flags. Those left out come from the run being resumed or fine-tuned, or the defaults.

    With `run_dir` but no `data`, every stored flag applies. With `data`, the command is taken to be whole,
    and only what the first command left open is kept as it was then chosen.
    """
    given = {"run_dir": default_run_dir(given.get("data", "")), **given}
    folder, inherited = RunFolder(given["run_dir"]), {}
    if folder.manifest.exists() and (folder.saved_steps() or "data" not in given):
        stored = folder.read_manifest()["settings"]
        if "given" not in stored:
            raise UserError(
                f"{folder.path} was trained from Python. Resume it with that script, or choose another --run_dir."
            )
        inherited = {k: v for k, v in stored.items() if "data" not in given or k not in stored["given"]}
    elif given.get("init_from"):
        stored = RunFolder(given["init_from"]).read_manifest()["settings"]
        inherited = {name: stored[name] for name in _ARCHITECTURE if name in stored}
    chosen = {*given, *(() if "data" in given else inherited.get("given", ()))}
    model = {**inherited, **given}.get("model", "gan")
    values = {**look_up("--model", model, MODEL_DEFAULTS), **inherited, **given, "given": sorted(chosen)}
    if unused := sorted(
        name for name in UNUSED[model] & given.keys() if given[name] and name != "conditional"
    ):
        raise UserError(f"--{unused[0]} has no meaning for --model={model}. Leave it out.")
    values |= {name: tuple(value) for name, value in values.items() if isinstance(value, list)}
    return TrainConfig(**values)
