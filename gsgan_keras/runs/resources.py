"""The memory and disk that a run will need, against what there is."""

import contextlib
import math
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import keras
import psutil

from gsgan_keras import backend
from gsgan_keras.errors import UserError
from gsgan_keras.models.settings import Settings
from gsgan_keras.runs.callbacks.periodic import regular_steps
from gsgan_keras.runs.folder import RunFolder

# Fitted to the peaks of `make benchmark`.
_COMPILING_BYTES = 4e8
_BYTES_PER_PARAMETER = 20  # The weight, its gradient, Adam's two moments and a working copy.
_COPIES_PER_ACTIVATION = 3.2
_STEPS_A_MINUTE = {False: 1000, True: 10_000}  # At the most, without and with an accelerator.


class Size(NamedTuple):
    weights: int
    trained: int
    activations: int  # For one image.


class Needs(NamedTuple):
    """In bytes."""

    memory: float
    disk: float


def _activations(layer: keras.Layer) -> int:
    if isinstance(layer, keras.Model):
        return sum(map(_activations, layer.layers))
    return sum(math.prod(each.shape[1:]) for each in keras.tree.flatten(layer.output))


def sizes(build: Callable[[], tuple[keras.Model, keras.Model]]) -> list[Size]:
    """The sizes of the networks that `build` makes, without the memory for their weights."""

    def measure(network: keras.Model) -> Size:
        weights, trained = (
            sum(math.prod(w.shape) for w in each) for each in (network.weights, network.trainable_weights)
        )
        return Size(weights, trained, _activations(network))

    def dry_run() -> list[Size]:
        with keras.StatelessScope(initialize_variables=False):
            return [measure(network) for network in build()]

    # Keras would fill in the weights later, but only in their own thread.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(dry_run).result()


def needs(settings: Settings, networks: list[Size], precision: str) -> Needs:
    """What a run adds to this process's memory, and the most that its folder holds."""
    (generator, discriminator), memory = networks, _COMPILING_BYTES
    if not backend.has_accelerator():
        per_image = (generator.activations + discriminator.activations) * (4 if precision == "float32" else 2)
        memory += _COPIES_PER_ACTIVATION * per_image * settings.largest_batch
        memory += _BYTES_PER_PARAMETER * (generator.weights + discriminator.weights)
    state = generator.weights * (2 if settings.average_decay else 1) + discriminator.weights
    state += 2 * (generator.trained + discriminator.trained)
    steps = settings.steps or round((settings.minutes or 0) * _STEPS_A_MINUTE[backend.has_accelerator()]) + 1
    saves = min(settings.keep_checkpoints, steps) + 1 + (settings.evaluate_every != 0)
    sheets = 0
    if settings.keep_milestones:
        saves += (steps // 1000).bit_length()
        sheets = len(regular_steps(steps, settings.sample_every))
    return Needs(memory, 4 * (saves * state + sheets * generator.weights))


def used_memory() -> float:
    return psutil.Process().memory_info().rss


def free_memory() -> float:
    """The least of what the machine, a container's limit and `ulimit -v` leave."""
    process = psutil.Process()
    free = [psutil.virtual_memory().available + psutil.swap_memory().free]
    if hasattr(process, "rlimit") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        free.append(limit - process.memory_info().vms)
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            free.append(int(Path("/sys/fs/cgroup", name).read_text()) - used_memory())
    return max(min(free), 0)


def gigabytes(count: float) -> str:
    return f"{max(count / 1e9, 0.1):,.1f} GB"


def require(needed: Needs, folder: RunFolder) -> None:
    if needed.memory > (free := free_memory()):
        raise UserError(
            f"This run needs about {gigabytes(needed.memory)} of memory, and {gigabytes(free)} is free. "
            "Lower `batch_size`, `width` or `image_size`."
        )
    nearest = next(each for each in (folder.path, *folder.path.absolute().parents) if each.exists())
    held = sum(
        each.stat().st_size for part in (folder.checkpoints, folder.samples) for each in part.glob("*.npz")
    )
    if needed.disk > (free := shutil.disk_usage(nearest).free + held):
        raise UserError(
            f"This run's checkpoints need up to {gigabytes(needed.disk)}, and {folder.path} has room for "
            f"{gigabytes(free)}. Choose a `run_dir` on a larger disk, or pass `keep_milestones=False`."
        )
