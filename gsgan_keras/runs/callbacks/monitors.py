"""Callbacks that record what a run looks like."""

import collections
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from gsgan_keras import files
from gsgan_keras.runs import diversity, history, pictures, previews
from gsgan_keras.runs.callbacks.periodic import Periodic
from gsgan_keras.runs.report import write_report
from gsgan_keras.runs.run import Dataset, datasets_of, label_names
from gsgan_keras.training.images import as_uint8
from gsgan_keras.training.stargan import StarGAN

_ROWS = _COLUMNS = 10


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
    """Draws fixed latents, or StarGAN's sheet of fixed images, to `samples/` and TensorBoard.

    It records their diversity too: how much samples of one class differ, as a share of how much real
    images do. When that collapses, it says so on standard error.

    Args:
        run_dir: The run folder.
        every: Steps between pictures.
    """

    def __init__(self, run_dir: str | Path, every: int = 500) -> None:
        super().__init__(run_dir, every)
        self._was_diverse = False

    def _names(self) -> list[str]:
        if self.folder.manifest.exists():
            return label_names([Dataset.from_json(each) for each in self.folder.read_manifest()["datasets"]])
        return label_names(datasets_of(self.model))

    def _draw(self, examples: list[np.ndarray]) -> tuple[Image.Image, np.ndarray]:
        """The picture, and its images in rows that share a label."""
        model, names = self.model, self._names()
        if isinstance(model, StarGAN):
            rows = max(2, _ROWS // len(examples))
            inputs = np.concatenate([each[:: max(1, len(each) // rows)][:rows] for each in examples])
            translated = previews.by_domain(model, inputs)
            return previews.domain_sheet(inputs, translated, names), translated.swapaxes(0, 1)
        if not model.num_classes:
            images = model.generate(64, seed=0)
            return pictures.grid(images), images.reshape(8, 8, *images.shape[1:])
        classes = np.linspace(0, model.num_classes - 1, min(model.num_classes, _ROWS)).astype(int).tolist()
        images = previews.by_class(model, classes, _COLUMNS, seed=0)
        return pictures.sheet(images, [names[each] for each in classes]), images

    def act(self, step: int) -> None:
        examples = [as_uint8(images) for images, _ in self.params["examples"]]
        picture, groups = self._draw(examples)
        path = self.folder.samples / f"step-{step:08d}.png"
        with files.atomic(path) as scratch:
            picture.save(scratch)
        value = diversity.diversity(groups, examples[0])
        warning = diversity.warning(step, value)
        if warning and self._was_diverse:
            print(warning, file=sys.stderr)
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
        write_report(self.folder)
        self._written_at = time.monotonic()

    def on_train_end(self, logs: Any = None) -> None:
        if self.model.replicas.is_chief:
            self.act(self.model.step)
