"""Checkpoints: a model's whole state as named arrays in an .npz, whose checksums reveal damage."""

import collections
import re
import sys
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path

import keras
import numpy as np

from gsgan_keras import files
from gsgan_keras.errors import UserError
from gsgan_keras.runs.folder import RunFolder
from gsgan_keras.training.adversarial import AdversarialModel

State = dict[str, keras.Variable]
Arrays = dict[str, np.ndarray]

# Loss scales exist only in float16, and a run may go on in another precision.
_LOSS_SCALE = "loss_scale/"
# The weights whose shapes follow the number of classes or domains.
_LABEL_WEIGHTS = re.compile(r"classes/|class_(scale|shift)/|latent_(scale|shift)/kernel|domains/kernel")


class DamagedError(UserError):
    """A checkpoint that can't be read back as it was written."""


def _named(group: str, variables: Iterable[keras.Variable], by_path: bool = True) -> State:
    """Names variables without Keras's counters ("dense_7"), which depend on what else a process has built."""
    state, seen = {}, collections.Counter[str]()
    for variable in variables:
        name = re.sub(r"_\d+(?=[/_]|$)", "", variable.path if by_path else variable.name)
        seen[name] += 1
        state[f"{group}/{name}" + (f"#{seen[name]}" if seen[name] > 1 else "")] = variable
    return state


def state_of(model: AdversarialModel) -> State:
    """Every variable that training reads, by its name in a checkpoint. Optimizers count once compiled."""
    state = {"step": model.step_count, "seed": model.seed_value}
    for part in ("generator", "discriminator", "average_generator", "augment"):
        if (layer := getattr(model, part, None)) is not None:
            state |= _named(part, layer.variables)
    state |= _named("regularizers", (v for each in getattr(model, "regularizers", ()) for v in each.weights))
    for part in ("g_optimizer", "d_optimizer") if model.compiled else ():
        optimizer = getattr(model, part)
        if isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
            state |= _named(
                _LOSS_SCALE + part, (optimizer.dynamic_scale, optimizer.step_counter), by_path=False
            )
            optimizer = optimizer.inner_optimizer
        state |= _named(part, optimizer.variables, by_path=False)
    return state


def diverged(model: AdversarialModel, what: str) -> UserError:
    return UserError(
        f"Training diverged by step {model.step}: {what} is not finite. Earlier checkpoints are untouched. Try "
        "--precision=float32, or lower learning rates in a new --run_dir that starts from this one with --init_from."
    )


def save(model: AdversarialModel, path: Path) -> None:
    """Writes a checkpoint atomically, one array at a time. A state that isn't finite is refused."""
    try:
        with files.atomic(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
            for name, variable in state_of(model).items():
                array = np.asarray(variable.numpy())
                if not np.isfinite(array).all():
                    raise diverged(model, name)
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
    except OSError as error:
        raise UserError(
            f"Can't write {path}: {error.strerror}. Earlier checkpoints are untouched: "
            "make room, and run the same command again."
        ) from None


def read(path: Path, with_optimizers: bool = True) -> Arrays:
    try:
        with zipfile.ZipFile(path) as archive:
            arrays = {}
            for name in archive.namelist():
                if with_optimizers or "_optimizer/" not in name:
                    with archive.open(name) as member:
                        arrays[name.removesuffix(".npy")] = np.lib.format.read_array(
                            member, allow_pickle=False
                        )
                        member.read()  # The checksum is compared at the end of a member.
            return arrays
    except PermissionError:
        raise
    except (
        OSError,
        ValueError,
        EOFError,
        RuntimeError,
        SyntaxError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise DamagedError(f"{path} is damaged ({error}).") from None


def read_newest(folder: RunFolder, with_optimizers: bool = True) -> tuple[Arrays, list[Path]]:
    """The newest whole checkpoint, and the damaged newer ones, which it names on standard error."""
    damaged: list[Path] = []
    for path in folder.saved_steps():
        try:
            arrays = read(path, with_optimizers)
        except DamagedError:
            damaged.append(path)
            continue
        for each in damaged:
            print(f"{each} is damaged. Using {path.name} instead.", file=sys.stderr)
        return arrays, damaged
    if damaged:
        names = ", ".join(path.name for path in damaged)
        raise UserError(
            f"Every checkpoint in {folder.checkpoints} is damaged: {names}. Restore one from a copy."
        )
    raise UserError(
        f"There is no checkpoint in {folder.checkpoints}. Train until one is saved, or restore one from a copy."
    )


def restore(model: AdversarialModel, arrays: Mapping[str, np.ndarray], origin: Path) -> None:
    """Sets all of the model's state, or none of it."""
    state = {
        name: v for name, v in state_of(model).items() if name in arrays or not name.startswith(_LOSS_SCALE)
    }
    for name in sorted(state.keys() | {name for name in arrays if not name.startswith(_LOSS_SCALE)}):
        saved = arrays[name].shape if name in arrays else "missing"
        wanted = tuple(state[name].shape) if name in state else "missing"
        if saved != wanted:
            raise UserError(
                f"The checkpoint in {origin} is of another model: {name} is {saved} there and {wanted} here. "
                "Build the model as it was, or choose another run folder."
            )
    for name, variable in state.items():
        variable.assign(arrays[name].astype(variable.dtype))


def init_from(model: AdversarialModel, run_dir: str | Path) -> None:
    """Starts a model's networks from another run's, for fine-tuning. The step and optimizers stay new.

    The number of classes or domains may differ: label weights are copied as far as they overlap.

    Example:
        >>> gs.init_from(gan, "runs/cifar100_cgan")
    """
    folder = RunFolder(run_dir)
    folder.read_manifest()
    arrays, _ = read_newest(folder, with_optimizers=False)
    values = []
    for name, variable in state_of(model).items():
        source, value = arrays.get(name.removeprefix("average_")), variable.numpy()
        follows_labels = _LABEL_WEIGHTS.search(name) or (name.endswith("stem/kernel") and value.ndim == 4)
        if not name.startswith(("generator/", "average_generator/", "discriminator/")):
            continue
        if not follows_labels and (source is None or source.shape != value.shape):
            raise UserError(
                f"The networks of {folder.path} differ from these at {name}. Fine-tuning needs the same "
                "model, image size, channels, width and shortcut."
            )
        if source is not None:
            overlap = tuple(slice(min(sizes)) for sizes in zip(source.shape, value.shape, strict=True))
            value = np.array(value)
            value[overlap] = source[overlap]
            values.append((variable, value))
    for variable, value in values:
        variable.assign(value)
