"""Checkpoints: a model's whole state as named arrays in an .npz, whose checksums reveal damage."""

import itertools
import math
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gsgan_keras import console, files
from gsgan_keras.errors import UserError
from gsgan_keras.labels import Domains, LabelSet
from gsgan_keras.models.base import OPTIONAL_STATE, Model
from gsgan_keras.names import abridge
from gsgan_keras.runs.folder import RunFolder, step_of

Arrays = dict[str, np.ndarray]
_DAMAGE = (OSError, ValueError, EOFError, RuntimeError, SyntaxError, zipfile.BadZipFile, zlib.error)


class DamagedError(UserError):
    """A checkpoint that can't be read back as it was written."""


def diverged(model: Model, what: str) -> UserError:
    return UserError(
        f"Training diverged by step {model.step}: {what} is not finite. Earlier checkpoints are untouched. Try "
        "`precision='float32'`, or lower learning rates in a new `run_dir` that starts from this one with `init_from`."
    )


def save(model: Model, path: Path, only_sampler: bool = False) -> bool:
    """Writes a checkpoint atomically, one array at a time. A state that isn't finite is refused.

    Returns False if an earlier file there can't be replaced, as on Windows while another program has it open.
    """
    state = model.state()
    if only_sampler:
        wanted = {id(each) for each in (model.step_count, *model.sampler.variables)}
        state = {name: variable for name, variable in state.items() if id(variable) in wanted}
    try:
        with files.atomic(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
            for name, variable in state.items():
                array = np.asarray(variable.numpy())
                if not np.isfinite(array).all():
                    raise diverged(model, name)
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
    except OSError as error:
        if isinstance(error, PermissionError) and error.filename2 and path.exists():
            console.say(f"{path} is open in another program, so it stays as it was.", warning=True)
            return False
        raise UserError(
            f"Can't write {path}: {error.strerror}. Earlier checkpoints are untouched: "
            "make room, and run the same command again."
        ) from None
    return True


def read(path: Path, with_optimizers: bool = True) -> Arrays:
    try:
        with zipfile.ZipFile(path) as archive:
            arrays = {}
            for name in archive.namelist():
                if with_optimizers or "_optimizer/" not in name:
                    with archive.open(name) as member:
                        array = np.lib.format.read_array(member, allow_pickle=False)
                        arrays[name.removesuffix(".npy")] = array
                        member.read()  # The checksum is compared at the end of a member.
            return arrays
    except PermissionError:
        raise
    except _DAMAGE as error:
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
            console.say(f"{each} is damaged. Using {path.name} instead.", warning=True)
        return arrays, damaged
    if damaged:
        names = ", ".join(path.name for path in damaged)
        raise UserError(
            f"Every checkpoint in {folder.checkpoints} is damaged: {names}. Restore one from a copy."
        )
    raise UserError(
        f"There is no checkpoint in {folder.checkpoints}. Train until one is saved, or restore one from a copy."
    )


def read_chosen(folder: RunFolder, checkpoint: str | int) -> Arrays:
    """The state that is "auto", "last", "best" or of a step, without optimizers.

    At the step of a sheet, only the sampler may have been kept. The rest is then from the nearest checkpoint.
    """
    if checkpoint == "auto":
        prefers = folder.read_manifest()["settings"].get("prefer_best") and folder.checkpoint("best").exists()
        checkpoint = "best" if prefers else "last"
    if checkpoint == "last":
        return read_newest(folder, with_optimizers=False)[0]
    if (checkpoint == "best" or str(checkpoint).isdecimal()) and folder.checkpoint(checkpoint).exists():
        return read(folder.checkpoint(checkpoint), with_optimizers=False)
    sheets, whole = {str(step_of(path)): path for path in folder.sheet_weights()}, folder.saved_steps()
    if whole and (path := sheets.get(str(checkpoint))):
        nearest, sampler = min(whole, key=lambda each: abs(step_of(each) - step_of(path))), read(path)
        live = {name.removeprefix("average_"): array for name, array in sampler.items()}
        return read(nearest, with_optimizers=False) | live | sampler
    steps = map(str, sorted({*map(step_of, whole), *map(int, sheets)}, reverse=True))
    kept = ["last", *["best"] * folder.checkpoint("best").exists(), *steps]
    raise UserError(
        f"{folder.path} has no checkpoint {checkpoint!r}. Choose from: {abridge(kept, limit=40)}."
    )


def _under_our_names(arrays: Mapping[str, np.ndarray], model: Model) -> Arrays:
    """Keras gives a `Sequential`'s weights other paths once it is rebuilt. They are then matched by order."""

    def outline(values: Mapping[str, Any], names: list[str]) -> list[tuple]:
        return [(name.rpartition("/")[2].partition("#")[0], values[name].shape) for name in names]

    renamed, state = dict(arrays), model.state()
    for group in {name.partition("/")[0] + "/" for name in state}:
        ours, theirs = ([name for name in each if name.startswith(group)] for each in (state, arrays))
        if set(ours) != set(theirs) and outline(state, ours) == outline(arrays, theirs):
            renamed |= dict(zip(ours, [renamed.pop(name) for name in theirs], strict=True))
    return renamed


def restore(model: Model, arrays: Mapping[str, np.ndarray], origin: Path) -> None:
    """Sets all of the model's state, or none of it."""
    arrays = _under_our_names(arrays, model)
    state = {
        name: v for name, v in model.state().items() if name in arrays or not name.startswith(OPTIONAL_STATE)
    }
    for name in sorted(state.keys() | {name for name in arrays if not name.startswith(OPTIONAL_STATE)}):
        saved = arrays[name].shape if name in arrays else "missing"
        wanted = tuple(state[name].shape) if name in state else "missing"
        if saved != wanted:
            raise UserError(
                f"The checkpoint in {origin} is of another model: {name} is {saved} there and {wanted} here. "
                "Build the model as it was, or choose another run folder."
            )
    for name, variable in state.items():
        variable.assign(arrays[name].astype(variable.dtype))


def init_from(model: Model, run_dir: str | Path, checkpoint: str | int = "last") -> None:
    """Starts a model's networks from another run's, for fine-tuning. The step and optimizers stay new.

    The classes or domains may differ. Each takes the weights of the one that has its name there, or its
    number if either model's labels have no names. Any other starts anew. `checkpoint` is as for `load_run`.

    Example:
        >>> gs.init_from(gan, "runs/cifar100_cgan")
    """
    folder = RunFolder(run_dir)
    datasets = folder.read_manifest()["datasets"]
    theirs = Domains([LabelSet(**each["labels"]) for each in datasets])
    grown = (datasets[0]["preprocessing"]["image_size"] or math.inf) < (model.image_shape[0] or 0)
    arrays = _under_our_names(read_chosen(folder, checkpoint), model)
    networks = (*model.networks, model.sampler)
    axes = {id(each.weight): each for network in networks for each in model.label_axes(network)}
    weights, values = {id(each) for network in networks for each in network.weights}, []
    first_half = set(map(id, model.generator.weights[: len(model.generator.weights) // 2]))
    others = set(map(id, model.also_inherited()))
    for name, variable in model.state().items():
        if id(variable) in others and name in arrays and arrays[name].shape == tuple(variable.shape):
            values.append((variable, arrays[name]))
        if id(variable) not in weights:
            continue
        source, value = arrays.get(name.removeprefix("average_")), np.array(variable.numpy())
        if id(variable) not in axes and (source is None or source.shape != value.shape):
            # A larger model adds to both networks, but its generator must begin as the source's did.
            if grown and (source is None or id(variable) not in first_half):
                continue
            raise UserError(
                f"The networks of {folder.path} differ from these at {name}. Fine-tuning needs the same "
                "model, channels, width and shortcut, and the same image size or a generator that is `grown_from` it."
            )
        if source is not None:
            here = [list(range(min(sizes))) for sizes in zip(source.shape, value.shape, strict=True)]
            there = list(here)
            _, axis, first = axes.get(id(variable), (None, None, 0))
            if axis is not None:
                pairs = [(i, i) for i in range(first)] + [
                    (first + i, first + j) for i, j in _pairs(model.domains, theirs)
                ]
                pairs = [(i, j) for i, j in pairs if i < value.shape[axis] and j < source.shape[axis]]
                here[axis], there[axis] = [i for i, _ in pairs], [j for _, j in pairs]
            value[np.ix_(*here)] = source[np.ix_(*there)]
            values.append((variable, value))
    for variable, value in values:
        variable.assign(value)


def _pairs(ours: Domains, theirs: Domains) -> list[tuple[int, int]]:
    """The places that stand for the same thing in two target vectors."""
    by_name = ours.is_named and theirs.is_named
    places = {name: place for place, name in enumerate(theirs.names if by_name else range(theirs.count))}
    labels = ((i, places.get(name)) for i, name in enumerate(ours.names if by_name else range(ours.count)))
    masks = zip(range(ours.count, ours.vector_size), range(theirs.count, theirs.vector_size), strict=False)
    return [(i, j) for i, j in itertools.chain(labels, masks) if j is not None]
