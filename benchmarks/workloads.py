"""The work that is timed, and how one contender's process times and reports it."""

import json
import resource
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Workload(NamedTuple):
    title: str
    model: str  # "gan", "pretrained" or "stargan"
    image_size: int
    classes: int
    batch: int = 0
    n_critic: int = 5
    generator_batch_factor: int = 1
    shortcut: str = "gated"
    width: int | None = None
    spectral_norm: bool = False
    images: int = 0  # If not 0, the work is to draw or translate so many images.
    repeats: int = 3
    together: int = 1  # The steps in each repeat on a CPU.


AUGMENTED = 0.15  # The probability of each transform, in the default step.


def stand_in_directions() -> np.ndarray:
    """Take the place of the data's principal components, in the default step."""
    return np.random.RandomState(0).normal(0, 0.01, (3264, 64)).astype(np.float32)


WORKLOADS = {
    "default": Workload(
        "the default step: 64 px, pretrained discriminator", "pretrained", 64, 0, 16, 1, width=16, together=20
    ),
    "cifar": Workload("32 px gated cGAN iteration, batch 16", "gan", 32, 100, 16, 5, 2),
    "sngan": Workload("SNGAN iteration, batch 16", "gan", 32, 0, 16, shortcut="sngan"),
    "cgan_pd": Workload("cGAN-PD iteration, batch 16", "gan", 32, 100, 16, shortcut="sngan"),
    "ttur": Workload("128 px TTUR iteration, batch 8", "gan", 128, 0, 8, 1, spectral_norm=True),
    "other": Workload("64 px, width 48, batch 12, 2 + 1 updates", "gan", 64, 10, 12, 2, 2, width=48),
    "stargan": Workload("StarGAN at 128 px, batch 8, 5 + 1 updates", "stargan", 128, 8, 8, repeats=2),
    "sample": Workload("sampling 2,000 images", "gan", 32, 100, images=2000, repeats=1),
    "translate": Workload("translating 200 images", "stargan", 128, 8, images=200, repeats=1),
    "cifar_gpu": Workload("the paper's CIFAR iteration, batch 64", "gan", 32, 100, 64, 5, 2, repeats=10),
}


def report(
    warm_up: Callable[[], object], work: Callable[[], object], repeats: int, per: int = 1, **facts: float
) -> None:
    """Prints the seconds of each repeat, divided by `per`, and the process's peak memory, as JSON."""
    warm_up()
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        seconds.append((time.perf_counter() - start) / per)
    print(
        json.dumps(
            {
                "seconds": seconds,
                "peak_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
                **facts,
            }
        )
    )
