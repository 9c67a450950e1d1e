"""The layout of a run folder, and its manifest. docs/runs.md describes the format."""

import contextlib
import itertools
import json
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from gsgan_keras import files
from gsgan_keras.errors import UserError

FORMAT = 2
_MANIFEST_KEYS = {"format", "model", "datasets", "settings", "fixed"}


def step_of(path: Path) -> int:
    return int(path.stem.removeprefix("step-"))


def _by_step(folder: Path) -> list[Path]:
    return sorted(
        (path for path in folder.glob("step-*.npz") if path.stem[5:].isdecimal()), key=step_of, reverse=True
    )


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.manifest = self.path / "run.json"
        self.checkpoints = self.path / "checkpoints"
        self.samples = self.path / "samples"
        self.history = self.path / "history.jsonl"
        self.tensorboard = self.path / "tensorboard"
        self.report = self.path / "report.html"
        self.examples = self.path / "examples.npz"
        self._lock = self.path / ".lock"
        self._contents = (
            self.checkpoints,
            self.samples,
            self.history,
            self.tensorboard,
            self.report,
            self.examples,
        )

    @property
    def is_model_file(self) -> bool:
        return self.path.suffix == ".keras" and self.path.is_file()

    def read_manifest(self) -> dict[str, Any]:
        if not self.manifest.is_file():
            raise UserError(
                f"{self.path} is not a run folder: it has no run.json. Give the `run_dir` of a training run."
            )
        try:
            manifest = json.loads(self.manifest.read_bytes())
            if manifest["format"] > FORMAT:
                raise UserError(
                    f"{self.path} has format {manifest['format']}, from a later release. Upgrade gsgan-keras."
                )
            if missing := _MANIFEST_KEYS - set(manifest):
                raise KeyError(*missing)
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError) as error:
            raise UserError(f"{self.manifest} is damaged ({error}). Restore it from a copy.") from None
        return manifest

    def write_manifest(self, manifest: Mapping[str, Any]) -> None:
        with files.atomic(self.manifest) as scratch:
            scratch.write_text(json.dumps({"format": FORMAT, **manifest}, indent=1), encoding="utf-8")

    def saved_steps(self) -> list[Path]:
        """The checkpoints other than the best, newest first."""
        return _by_step(self.checkpoints)

    def sheet_weights(self) -> list[Path]:
        """The sampler's weights behind each sheet, newest first."""
        return _by_step(self.samples)

    def milestones(self) -> list[Path]:
        """The oldest checkpoint of each stretch that starts at step 1,000, 2,000, 4,000 and so on."""
        oldest = {(step_of(path) // 1000).bit_length(): path for path in self.saved_steps()}
        return [path for stretch, path in oldest.items() if stretch]

    def checkpoint(self, step: int | str) -> Path:
        """The path of a step's checkpoint, or of the "best"."""
        return self.checkpoints / ("best.npz" if step == "best" else f"step-{int(step):08d}.npz")

    def sheet(self, step: int) -> Path:
        return self.samples / f"step-{step:08d}.png"

    def refuse_contradictions(self, fixed: Mapping[str, Any]) -> None:
        """Refuses settings that differ from those with which this folder's checkpoints were trained."""
        if not (self.manifest.exists() and self.saved_steps()):
            return
        stored, fixed = self.read_manifest()["fixed"], json.loads(json.dumps(fixed))
        differences = [
            f"{name} was {'unset' if stored[name] is None else repr(stored[name])} and is now {value!r}"
            for name, value in fixed.items()
            if name in stored and stored[name] != value
        ]
        if differences:
            raise UserError(
                f"{self.path} holds a run with other settings: {'; '.join(differences)}. "
                "Use the same ones to resume it, or choose another `run_dir`."
            )

    def refuse_links(self) -> None:
        """In a folder from someone else, a link would have us write to any file, or show it in the report."""
        for part in (self.manifest, self._lock, *self._contents):
            for path in itertools.chain([part], part.glob("*")):
                if path.is_symlink():
                    raise UserError(
                        f"{path} is a link, and a run stays inside its folder. Replace it by a copy."
                    )

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Holds the folder for this process. The operating system lets go if the process dies."""
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"{self.path} is a file. Choose a folder for `run_dir`.")
        self.path.mkdir(parents=True, exist_ok=True)
        self.refuse_links()
        lock = filelock.FileLock(self._lock)
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout:
            raise UserError(
                f"Another process is training in {self.path}. Stop it, or choose another `run_dir`."
            ) from None
        try:
            if not self.manifest.exists() and (
                taken := [each.name for each in self._contents if each.exists()]
            ):
                raise UserError(
                    f"{self.path} has {taken[0]} but no run.json, so it is not a run. Choose another `run_dir`."
                )
            for folder in (self.path, self.checkpoints, self.samples):
                for left_by_a_crash in folder.glob(f"{files.PARTIAL_PREFIX}*"):
                    shutil.rmtree(left_by_a_crash)
            yield
        finally:
            lock.release()
