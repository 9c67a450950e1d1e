"""The callback that makes a run survive."""

import contextlib
import math
import signal
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras

from gsgan_keras.errors import UserError
from gsgan_keras.runs import checkpoints, exporting, history
from gsgan_keras.runs.callbacks.periodic import Periodic
from gsgan_keras.runs.run import Dataset, datasets_of
from gsgan_keras.training.schedules import LinearDecay
from gsgan_keras.training.stargan import StarGAN


class Checkpoint(Periodic):
    """Resumes from a run folder if it has a checkpoint, and saves to it. The same `fit` again finishes the run.

    It also holds the folder against other processes; saves and exits on SIGINT and SIGTERM; and raises
    an error, without saving, when a loss or a weight is not finite.

    Args:
        run_dir: The run folder.
        every: Steps between checkpoints, or 0. The last step is always saved.
        minutes: The longest time between checkpoints, or 0 for no limit.
        keep: How many of the newest checkpoints are kept.
        milestones: Whether the first checkpoint from each of steps 1,000, 2,000, 4,000 and so on is kept too.
            A GAN can get worse with training, and the newest are then of no use.
        names: The names of the classes or domains, for the commands that open the folder.
        datasets: In place of `names`, each dataset as `gs.load_data` gave it, which records the crop too.
        settings: Anything to record in the folder and to show in reports.
        fixed: What a resumed run must share with the stored one. By default, the data, the batch size,
            `n_critic`, the loss and the learning rates.

    Example:
        >>> gan.fit(images, labels, epochs=100, callbacks=[gs.callbacks.Checkpoint("runs/mine")])
    """

    def __init__(
        self,
        run_dir: str | Path,
        every: int = 1000,
        minutes: float = 10,
        keep: int = 3,
        *,
        milestones: bool = True,
        names: Sequence[str] | None = None,
        datasets: Sequence[Any] = (),
        settings: Mapping[str, Any] | None = None,
        fixed: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(run_dir, every)
        if keep < 1:
            raise UserError(f"keep must be at least 1, not {keep}.")
        self.minutes = minutes
        self.keep = keep
        self.milestones = milestones
        self._names = names
        self._datasets = [Dataset(each.label_space, each.preprocessing) for each in datasets]
        self._settings = settings
        self._fixed = fixed

    def __enter__(self) -> None:
        self._received = self._stop_signal = 0
        with contextlib.ExitStack() as stack:
            if self.model.replicas.is_chief:
                stack.enter_context(self.folder.claimed())
            self._open()
            if threading.current_thread() is threading.main_thread():
                for number in (signal.SIGINT, signal.SIGTERM):
                    stack.callback(signal.signal, number, signal.signal(number, self._on_signal))
            self._held = stack.pop_all()
        self._saved_step, self._saved_at = self.model.step, time.monotonic()

    def __exit__(self, kind: type[BaseException] | None, *_: Any) -> None:
        self._held.close()
        if kind is None and self._stop_signal:  # The script must not go on as if training had finished.
            print(f"Stopped at step {self.model.step}. The same command resumes from there.", file=sys.stderr)
            raise (
                KeyboardInterrupt
                if self._stop_signal == signal.SIGINT
                else SystemExit(128 + self._stop_signal)
            )

    def _on_signal(self, number: int, frame: Any) -> None:
        if self._received == number == signal.SIGINT:  # A second Ctrl-C doesn't wait.
            raise KeyboardInterrupt
        self._received = number

    def _open(self) -> None:
        model, folder = self.model, self.folder
        fixed = self._fixed or {
            **_training_settings(model),
            **{k: self.params[k] for k in ("batch_size", "data")},
        }
        folder.refuse_contradictions(fixed)
        damaged: list[Path] = []
        if folder.saved_steps() or history.read(folder, "checkpoint"):
            arrays, damaged = checkpoints.read_newest(folder)
            checkpoints.restore(model, arrays, folder.path)
        newest, oldest = model.replicas.workers_maximum([model.step, -model.step])
        if newest != -oldest:
            raise UserError(
                f"The workers see different checkpoints in {folder.path}. They must share that folder."
            )
        if not model.replicas.is_chief or model.step >= self.params["last_step"]:
            return
        for path in damaged:
            path.replace(path.with_suffix(".damaged"))
        architecture = keras.saving.serialize_keras_object(model)
        folder.write_manifest(
            {
                "settings": {"steps": self.params["last_step"], **(self._settings or fixed)},
                "fixed": fixed,
                "datasets": [each.to_json() for each in self._datasets or datasets_of(model, self._names)],
                "model": {key: value for key, value in architecture.items() if key != "compile_config"},
            }
        )
        if isinstance(model, StarGAN):
            exporting.keep_examples(folder, [images for images, _ in self.params["examples"]])
        history.append(folder, "start", model.step)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        for name, value in reversed(logs.items()):
            if not math.isfinite(value):
                raise checkpoints.diverged(self.model, name)
        (self._stop_signal,) = self.model.replicas.workers_maximum([self._received])
        self.model.stop_training |= bool(self._stop_signal)
        super().on_train_batch_end(batch, logs)

    def is_due(self, step: int) -> bool:
        overdue = 0 < self.minutes * 60 <= time.monotonic() - self._saved_at
        return overdue or bool(self._stop_signal)

    def on_train_end(self, logs: Any = None) -> None:
        if self.model.replicas.is_chief and self.model.step != self._saved_step:
            self.act(self.model.step)
        self.model.replicas.workers_maximum([0])  # No worker leaves before the last checkpoint is whole.

    def act(self, step: int) -> None:
        checkpoints.save(self.model, self.folder.checkpoint(step))
        history.append(self.folder, "checkpoint", step)
        spared = self.folder.milestones() if self.milestones else []
        for old in self.folder.saved_steps()[self.keep :]:
            if old not in spared:
                old.unlink()
        self._saved_step, self._saved_at = step, time.monotonic()


def _training_settings(model: Any) -> dict[str, Any]:
    """What decides a model's training, beside its data and its variables."""
    settings: dict[str, Any] = {k: v for k, v in model.get_config().items() if isinstance(v, int | float)}
    compiled = model.get_compile_config()
    settings["loss"] = compiled["loss"] if isinstance(compiled["loss"], str) else "custom"
    for part in ("g", "d"):
        config = compiled[f"{part}_optimizer"]["config"]
        rate = config.get("inner_optimizer", {"config": config})["config"]["learning_rate"]
        if isinstance(rate, dict):  # A schedule's length may grow.
            rate = (
                rate["config"]["learning_rate"]
                if rate["class_name"] == LinearDecay.__name__
                else rate["class_name"]
            )
        settings[f"{part}_learning_rate"] = float(f"{rate:.6g}") if isinstance(rate, float) else rate
    return settings
