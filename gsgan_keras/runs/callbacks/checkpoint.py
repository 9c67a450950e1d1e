"""The callback that makes a run survive."""

import contextlib
import errno
import math
import signal
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from gsgan_keras import console, files
from gsgan_keras.data import Preprocessing
from gsgan_keras.errors import UserError
from gsgan_keras.runs import checkpoints, history, recipe
from gsgan_keras.runs.callbacks.periodic import Periodic
from gsgan_keras.runs.folder import step_of
from gsgan_keras.training import optimizers

_EXAMPLES_PER_DATASET = 32


class Checkpoint(Periodic):
    """Resumes from a run folder if it has a checkpoint, and saves to it. The same `fit` again finishes the run.

    It also holds the folder against other processes; saves and exits on Ctrl-C, on SIGTERM, and when its
    terminal or pipe is closed; and raises an error, without saving, when a loss or a weight is not finite.

    Args:
        run_dir: The run folder.
        every: Steps between checkpoints, or 0. The last step is always saved.
        minutes: The longest time between checkpoints, or 0 for no limit.
        keep: How many of the newest checkpoints are kept.
        milestones: Whether the first checkpoint from each of steps 1,000, 2,000, 4,000 and so on is kept too.
            A GAN can get worse with training, and the newest are then of no use.
        names: The names of the classes or domains, if the model doesn't know them.
        datasets: In place of `names`, each dataset as `gs.load_data` gave it, if `fit` gets only its arrays.
        settings: Anything to record in the folder and to show in reports.
        fixed: What a resumed run must share with the stored one. By default, the data and every
            setting of the model, `compile` and `fit` that decides what is learned.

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
            raise UserError(f"`keep` must be at least 1, not {keep}.")
        self.minutes = minutes
        self.keep = keep
        self.milestones = milestones
        self._names = names
        self._datasets = datasets
        self._settings = settings
        self._fixed = fixed

    def __enter__(self) -> None:
        self._received = self._stop_signal = 0
        with contextlib.ExitStack() as stack:
            if self.model.replicas.is_chief:
                stack.enter_context(self.folder.claimed())
            self._open()
            stack.enter_context(console.handling([signal.SIGINT, *console.STOP_SIGNALS], self._on_signal))
            self._held = stack.pop_all()
        self._trained, self._first_step, self._saved_at = False, self.model.step, time.monotonic()

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: Any) -> None:
        cut_off = isinstance(error, OSError) and error.errno in (errno.EPIPE, errno.EIO)  # Between two steps.
        with self._held:
            if kind is None:
                self._finish()
            elif cut_off and self.model.replicas.is_chief and self.model.step > self._first_step:
                self.act(self.model.step)
        if kind is None and self._stop_signal:  # The script must not go on as if training had finished.
            with contextlib.suppress(OSError):
                console.say(
                    f"Stopped at step {self.model.step}. The same command resumes from there.", warning=True
                )
            interrupted = self._stop_signal == signal.SIGINT
            raise KeyboardInterrupt if interrupted else SystemExit(128 + self._stop_signal)

    def _on_signal(self, number: int, frame: Any) -> None:
        if self._received == number == signal.SIGINT:  # A second Ctrl-C doesn't wait.
            raise KeyboardInterrupt
        self._received = number

    def _open(self) -> None:
        model, folder = self.model, self.folder
        if self._names is not None:
            model.domains = model.domains.renamed(self._names)
        for number, each in enumerate(self._datasets):
            model.describe_data(number, each.label_space, each.preprocessing)
        fixed = self._fixed or recipe.of_fit(model, self.params)
        folder.refuse_contradictions(fixed)
        damaged: list[Path] = []
        finished = False
        if folder.saved_steps() or history.read(folder, "checkpoint"):
            arrays, damaged = checkpoints.read_newest(folder)
            checkpoints.restore(model, arrays, folder.path)
            stored = folder.read_manifest()
            finished = model.step >= (stored["settings"]["steps"] or math.inf)
            if not finished:  # Even a model that was stopped in this process goes on to the same end.
                planned = stored.get("first_step", math.inf) + self.params["length"]
                self.params["last_step"] = min(self.params["last_step"], planned)
        newest, oldest = model.replicas.workers_maximum([model.step, -model.step])
        if newest != -oldest:
            raise UserError(
                f"The workers see different checkpoints in {folder.path}. They must share that folder."
            )
        if not model.replicas.is_chief or model.step >= self.params["last_step"]:
            return
        for path in damaged:
            path.replace(path.with_suffix(".damaged"))
        if finished:  # Release 0.1.0 made no such record.
            history.append(folder, "finished", model.step)
        self._note_raised_rate()
        self._describe(fixed)
        history.append(folder, "start", model.step)

    def _note_raised_rate(self) -> None:
        step, now = self.model.step, optimizers.rate(self.model.g_optimizer)
        saves = [each for each in history.read(self.folder, "checkpoint") if each["step"] == step]
        if saves and now > 1.1 * (before := saves[-1].get("learning_rate", now)):
            history.append(self.folder, "finished", step)
            console.say(
                f"The run is longer now, so its decayed learning rate rises from {before:.2g} to {now:.2g}. Pictures "
                f"may get worse for a while. The state of step {step:,} is kept: `checkpoint={step}`.",
                warning=True,
            )

    def _describe(self, fixed: Mapping[str, Any]) -> None:
        model, folder = self.model, self.folder
        architecture = keras.saving.serialize_keras_object(model)
        whole = Preprocessing(model.image_shape[0], model.image_shape[-1], None, 1.0)
        folder.write_manifest(
            {
                "settings": {"steps": self.params["last_step"], **(self._settings or fixed)},
                "first_step": self.params["last_step"] - self.params["length"],
                "fixed": fixed,
                "datasets": [
                    {"labels": each.to_json(), "preprocessing": vars(model.preprocessing.get(number, whole))}
                    for number, each in enumerate(model.domains.label_sets)
                ],
                "model": {key: value for key, value in architecture.items() if key != "compile_config"},
            }
        )
        if model.reads_images:  # Its exports are checked on these.
            most = _EXAMPLES_PER_DATASET
            kept = [images[:: max(1, len(images) // most)][:most] for images in self.params["examples"]]
            with files.atomic(folder.examples) as scratch:
                np.savez_compressed(scratch, images=np.concatenate(kept))

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._trained = True
        for name, value in reversed(logs.items()):
            if not math.isfinite(value):
                raise checkpoints.diverged(self.model, name)
        (self._stop_signal,) = self.model.replicas.workers_maximum([self._received])
        self.model.stop_training |= bool(self._stop_signal)
        super().on_train_batch_end(batch, logs)

    def is_due(self, step: int) -> bool:
        overdue = 0 < self.minutes * 60 <= time.monotonic() - self._saved_at
        return overdue or bool(self._stop_signal)

    def _finish(self) -> None:
        """Saves the model as other callbacks have left it. `EarlyStopping` may have taken it back."""
        if self.model.replicas.is_chief and self._trained and not self._stop_signal:
            self.act(self.model.step)
            history.append(self.folder, "finished", self.model.step)
        self.model.replicas.workers_maximum([0])  # No worker leaves before the last checkpoint is whole.

    def act(self, step: int) -> None:
        folder = self.folder
        checkpoints.save(self.model, folder.checkpoint(step))
        history.append(folder, "checkpoint", step, learning_rate=optimizers.rate(self.model.g_optimizer))
        spared = [folder.checkpoint(each["step"]) for each in history.read(folder, "finished")]
        spared += folder.milestones() if self.milestones else []
        spared += [path for path in folder.saved_steps() if step_of(path) <= step][: self.keep]
        for path in folder.saved_steps():
            with contextlib.suppress(PermissionError):  # On Windows, an open one waits for the next time.
                if step_of(path) > step:
                    path.replace(path.with_suffix(".undone"))
                elif path not in spared:
                    path.unlink()
        self._saved_at = time.monotonic()
