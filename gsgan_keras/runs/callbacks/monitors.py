"""Callbacks that record what a run looks like."""

import bisect
import collections
import contextlib
import itertools
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gsgan_keras import console, files
from gsgan_keras.reporting import diversity, pictures
from gsgan_keras.runs import checkpoints, history
from gsgan_keras.runs.callbacks.periodic import Periodic, all_finite


class Logs(Periodic):
    """Records mean losses and the training time so far, in `history.jsonl` and for TensorBoard.

    Args:
        run_dir: The run folder.
        every: Steps between records.
    """

    def __init__(self, run_dir: str | Path, every: int = 20) -> None:
        super().__init__(run_dir, every)

    def on_train_begin(self, logs: Any = None) -> None:
        super().on_train_begin()
        self._seconds = max(
            (record["seconds"] for record in history.read(self.folder, "losses")), default=0.0
        )
        self._values: dict[str, list[float]] = collections.defaultdict(list)

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._began = time.monotonic()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._seconds += time.monotonic() - self._began
        if self.model.replicas.is_chief:
            for name, value in logs.items():
                self._values[name].append(value)
        super().on_train_batch_end(batch, logs)

    def act(self, step: int) -> None:
        means = {name: float(np.mean(values)) for name, values in self._values.items()}
        history.append(self.folder, "losses", step, seconds=round(self._seconds, 2), **means)
        self._values.clear()


def sheet_steps(last_step: int, every: int | None) -> Sequence[int]:
    """The steps that get a sheet, beside the last."""
    if every is not None:
        return range(every, last_step, every) if every else ()
    every = next(
        each * 10**power
        for power in itertools.count(2)
        for each in (1, 2, 5)
        if last_step <= 25 * each * 10**power
    )
    early = (100 * 4**power for power in range(10) if 100 * 4**power < every)
    return [step for step in (*early, *range(every, last_step, every)) if step < last_step]


class Samples(Periodic):
    """Draws the model's preview, of fixed latents or fixed images, to `samples/` and TensorBoard.

    It records their diversity too: how much samples of one class differ, as a share of how much real
    images do. When that collapses, it says so on standard error.

    Args:
        run_dir: The run folder.
        every: Steps between pictures. By default, there are about 20 in a run, and more at its start.
        weights: Whether the sampler's weights are kept beside each picture, so that any of them can be
            opened as a checkpoint.
    """

    def __init__(self, run_dir: str | Path, every: int | None = None, weights: bool = True) -> None:
        super().__init__(run_dir, 0)
        self._interval, self.weights = every, weights
        self._was_diverse = False

    def on_train_begin(self, logs: Any = None) -> None:
        super().on_train_begin()
        self._steps, self._drawn = sheet_steps(self.params["last_step"], self._interval), self.model.step

    def passes(self, previous: int, step: int) -> bool:
        return bisect.bisect(self._steps, step) > bisect.bisect(self._steps, previous)

    def on_train_end(self, logs: Any = None) -> None:
        if (
            self.model.replicas.is_chief and self._drawn < self.model.step and all_finite(logs)
        ):  # It was stopped.
            self.act(self.model.step)

    def act(self, step: int) -> None:
        preview, path, self._drawn = (
            self.model.preview(self.params["examples"]),
            self.folder.sheet(step),
            step,
        )
        if self.weights:
            checkpoints.save(self.model, path.with_suffix(".npz"), only_sampler=True)
        with (
            contextlib.suppress(PermissionError),
            files.atomic(path) as scratch,
        ):  # It may be open, on Windows.
            pictures.sheet(*preview[:4]).save(scratch)
        groups = preview.images if preview.groups is None else preview.groups
        value = diversity.diversity(groups, self.params["examples"][0])
        warning = diversity.warning(step, value)
        if warning and self._was_diverse:
            console.say(warning, warning=True)
        self._was_diverse = not warning
        history.append(self.folder, "samples", step, diversity=value)
        history.show_picture(self.folder, step, path.read_bytes())


class Report(Periodic):
    """Keeps `report.html`, one self-contained page of what the other callbacks have recorded.

    Args:
        run_dir: The run folder.
        minutes: The time between updates. The page is also written when training ends.
    """

    def __init__(self, run_dir: str | Path, minutes: float = 2) -> None:
        super().__init__(run_dir, every=0)
        self.minutes = minutes
        self._written_at = time.monotonic()

    def is_due(self, step: int) -> bool:
        return time.monotonic() - self._written_at >= self.minutes * 60

    def act(self, step: int) -> None:
        history.write_report(self.folder)
        self._written_at = time.monotonic()

    def on_train_end(self, logs: Any = None) -> None:
        if self.model.replicas.is_chief:
            self.act(self.model.step)
