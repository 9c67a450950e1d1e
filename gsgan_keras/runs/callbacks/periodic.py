"""The base of callbacks that write to a run folder every so many steps."""

import math
from pathlib import Path
from typing import Any

import keras

from gsgan_keras.runs.folder import RunFolder


def all_finite(logs: dict[str, float]) -> bool:
    return all(map(math.isfinite, logs.values()))


class Periodic(keras.callbacks.Callback):
    """Calls `act` when the step passes a multiple of `every` (0: never), and at the last step.

    With several workers, only the chief acts.
    """

    def __init__(self, run_dir: str | Path, every: int) -> None:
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
        return self.every > 0 and step // self.every > previous // self.every

    def is_due(self, step: int) -> bool:
        """Whether to act between the multiples."""
        return step == self.params["last_step"]

    def act(self, step: int) -> None:
        raise NotImplementedError
