"""Callbacks that record what a run looks like."""

import collections
import contextlib
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from gsgan_keras import console, files
from gsgan_keras.reporting import diversity, pictures
from gsgan_keras.reporting.nearest import Neighbours
from gsgan_keras.runs import checkpoints, history
from gsgan_keras.runs.callbacks.periodic import Periodic, all_finite


def _save(picture: Image.Image, path: Path) -> None:
    with contextlib.suppress(PermissionError), files.atomic(path) as scratch:  # It may be open, on Windows.
        picture.save(scratch)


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


class Samples(Periodic):
    """Draws the model's preview, of fixed latents or fixed images, to `samples/`, TensorBoard and any notebook.

    It records their diversity too: how much samples of one class differ, as a share of how much real
    images do. When that collapses, it says so on standard error. For a GAN that is given uint8 arrays, it also
    records how near the samples are to real images.

    Args:
        run_dir: The run folder.
        every: Steps between pictures. By default, there are about 20 in a run, and more at its start.
        weights: Whether the sampler's weights are kept beside each picture, so that any of them can be
            opened as a checkpoint.
    """

    def __init__(self, run_dir: str | Path, every: int | None = None, weights: bool = True) -> None:
        super().__init__(run_dir, every)
        self.weights = weights
        self._was_diverse = False

    def on_train_begin(self, logs: Any = None) -> None:
        super().on_train_begin()
        self._drawn = self.model.step
        self._neighbours: Neighbours | None = None
        self._display: Any = None

    def _compare_with_real(self, samples: np.ndarray) -> dict[str, float]:
        """Draws real images, and the samples that are nearest to one beside it. Returns how near samples are."""
        if self.model.reads_images or self.params["real"] is None:
            return {}
        self._neighbours = self._neighbours or Neighbours(self.params["real"])
        nearest, shares = self._neighbours.find(samples)
        closest, examples = np.argsort(shares)[:10], self.params["examples"][0]
        pairs = pictures.sheet(np.stack([samples[closest], nearest[closest]]), ["sample", "nearest real"])
        _save(pairs, self.folder.samples / "nearest.png")
        _save(pictures.grid(examples), self.folder.samples / "real.png")
        return {"nearest": float(np.median(shares))}

    def on_train_end(self, logs: Any = None) -> None:
        stopped_early = self._drawn < self.model.step and all_finite(logs)
        if self.model.replicas.is_chief and stopped_early:
            self.act(self.model.step)

    def act(self, step: int) -> None:
        preview, path = self.model.preview(self.params["examples"]), self.folder.sheet(step)
        self._drawn = step
        if self.weights:
            checkpoints.save(self.model, path.with_suffix(".npz"), only_sampler=True)
        _save(pictures.sheet(*preview[:4]), path)
        groups = preview.images if preview.groups is None else preview.groups
        value = diversity.diversity(groups, self.params["examples"][0])
        warning = diversity.warning(step, value)
        if warning and self._was_diverse:
            console.say(warning, warning=True)
        self._was_diverse = not warning
        history.append(
            self.folder, "samples", step, diversity=value, **self._compare_with_real(np.concatenate(groups))
        )
        history.show_picture(self.folder, step, path.read_bytes())
        if hasattr(getattr(sys.modules.get("IPython"), "get_ipython", object)(), "kernel"):  # A notebook.
            from IPython import display

            shown = display.Image(path.read_bytes(), alt=f"Step {step:,}")
            if self._display:
                self._display.update(shown)
            else:
                self._display = display.display(shown, display_id=True)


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
