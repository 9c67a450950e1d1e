"""The base of callbacks that write to a run folder every so many steps."""

import bisect
import itertools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras

from gsgan_keras.runs.folder import RunFolder


def all_finite(logs: dict[str, float]) -> bool:
    return all(map(math.isfinite, logs.values()))


def end_of(params: Mapping[str, Any]) -> int:
    """The step at which `fit` is expected to end."""
    return min(params["last_step"], params.get("expected_step", math.inf))


def regular_steps(last_step: int, every: int | None) -> Sequence[int]:
    """Every so many steps before the last. Without `every`, about 20 round ones, and more at the start."""
    if every is not None:
        return range(every, last_step, every) if every else ()
    rounds = (each * 10**power for power in itertools.count(2) for each in (1, 2, 5))
    every = next(each for each in rounds if last_step <= 25 * each)
    early = (100 * 4**power for power in range(10) if 100 * 4**power < every)
    return [step for step in (*early, *range(every, last_step, every)) if step < last_step]


class Periodic(keras.callbacks.Callback):
    """Calls `act` when the step passes one of its `regular_steps`, and at the last step.

    With several workers, only the chief acts.
    """

    def __init__(self, run_dir: str | Path, every: int | None) -> None:
        super().__init__()
        self.folder = RunFolder(run_dir)
        self.every = every

    def on_train_begin(self, logs: Any = None) -> None:
        self._previous_step = self.model.step
        if self.model.replicas.is_chief:
            self.folder.refuse_links()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        previous, step = self._previous_step, self.model.step
        self._previous_step = step
        if (
            self.model.replicas.is_chief
            and all_finite(logs)
            and (self.passes(previous, step) or self.is_due(step))
        ):
            self.act(step)

    def passes(self, previous: int, step: int) -> bool:
        """Whether one of its regular steps lies after `previous`, up to `step`."""
        steps = regular_steps(end_of(self.params), self.every)
        return bisect.bisect(steps, step) > bisect.bisect(steps, previous)

    def is_due(self, step: int) -> bool:
        """Whether to act between the multiples."""
        return step == end_of(self.params)

    def act(self, step: int) -> None:
        raise NotImplementedError
