"""Several runs' scores, side by side. Runs that differ only in their seed are trials of one experiment."""

import os
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gsgan_keras.errors import UserError
from gsgan_keras.evaluation import require_same_protocol
from gsgan_keras.runs import charts, config, history
from gsgan_keras.runs.folder import RunFolder
from gsgan_keras.runs.history import Record

_LONGEST_LEGEND = 50


@dataclass(frozen=True)
class Trial:
    folder: RunFolder
    scores: list[Record]

    def minutes(self) -> list[float]:
        """The training time before each score."""
        losses = history.read(self.folder, "losses")
        steps, seconds = ([0, *(record[key] for record in losses)] for key in ("step", "seconds"))
        return (np.interp([record["step"] for record in self.scores], steps, seconds) / 60).tolist()


def _shown(value: Any) -> str:
    return ",".join(map(str, value)) or "none" if isinstance(value, list) else str(value)


class Comparison:
    def __init__(self, run_dirs: Sequence[str | Path]) -> None:
        folders = [RunFolder(path) for path in {Path(each).resolve(): each for each in run_dirs}.values()]
        manifests = [folder.read_manifest() for folder in folders]
        self.protocol = self._shared_protocol(folders)
        ignored = config.BOOKKEEPING - {"data"} | {"seed"}
        settings = [{**manifest["settings"], **manifest["fixed"]} for manifest in manifests]
        names = dict.fromkeys(name for each in settings for name in each if name not in ignored)
        differing = [
            name for name in names if any(each.get(name) != settings[0].get(name) for each in settings)
        ]
        self.groups: dict[str, list[Trial]] = {}
        for folder, each in zip(folders, settings, strict=True):
            label = (
                " ".join(f"{name}={_shown(each[name])}" for name in differing if name in each) or "all runs"
            )
            self.groups.setdefault(label, []).append(Trial(folder, history.scores(folder, self.protocol)))
        trials = [trial for group in self.groups.values() for trial in group]
        self.metrics = [
            name for name in charts.METRIC_TITLES if all(name in trial.scores[-1] for trial in trials)
        ]
        if not self.metrics:
            raise UserError("These runs have no metric in common. Score them with the same --metrics.")

    @staticmethod
    def _shared_protocol(folders: Sequence[RunFolder]) -> dict[str, Any]:
        """The most recent protocol under which every run was scored."""
        used = {
            str(folder.path): [record["protocol"] for record in history.read(folder, "scores")]
            for folder in folders
        }
        for path, protocols in used.items():
            if not protocols:
                raise UserError(
                    f"{path} has no scores. Train with --evaluate_every, or run `gsgan evaluate --run_dir`."
                )
        for protocol in reversed(used[str(folders[0].path)]):
            if all(history.scores(folder, protocol) for folder in folders):
                return protocol
        require_same_protocol({path: protocols[-1] for path, protocols in used.items()})
        return used[str(folders[0].path)][-1]

    def table(self) -> str:
        """Each trial's last scores, with each group's mean and sample standard deviation, in Markdown."""
        rows = [["config", "trial", "step", *self.metrics]]
        for label, trials in self.groups.items():
            last = [trial.scores[-1] for trial in trials]
            for number, (trial, record) in enumerate(zip(trials, last, strict=True)):
                values = (f"{record[name]:.4g}" for name in self.metrics)
                rows.append(
                    [label if number == 0 else "", trial.folder.path.name, f"{record['step']:,}", *values]
                )
            if len({record["step"] for record in last}) > 1:
                rows.append(["", "no mean: the steps differ", "", *("" for _ in self.metrics)])
            elif len(last) > 1:
                for title, summary in (("mean", statistics.mean), ("std", statistics.stdev)):
                    rows.append(
                        ["", title, "", *(f"{summary([r[name] for r in last]):.4g}" for name in self.metrics)]
                    )
        rows = [[" ".join(cell.replace("|", "\\|").split()) for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)

    def _legend(self) -> dict[str, list[Trial]]:
        """The groups, under their run folders' names if what sets them apart would cover the curves."""
        if max(map(len, self.groups)) <= _LONGEST_LEGEND:
            return self.groups
        firsts = [trials[0].folder.path.resolve() for trials in self.groups.values()]
        parent = os.path.commonpath([path.parent for path in firsts])
        return {
            str(path.relative_to(parent)) + f" and {len(trials) - 1} more" * (len(trials) > 1): trials
            for path, trials in zip(firsts, self.groups.values(), strict=True)
        }

    def figure(self, by_time: bool = False) -> Any:
        """Each metric over steps, as in the paper's Figures 4 and 5, or over training time."""

        def line(trial: Trial, metric: str) -> tuple[list[float], list[float]]:
            x = trial.minutes() if by_time else [record["step"] for record in trial.scores]
            points = [
                (at, record[metric]) for at, record in zip(x, trial.scores, strict=True) if metric in record
            ]
            return [at for at, _ in points], [value for _, value in points]

        legend = self._legend()
        panels = {
            charts.METRIC_TITLES[metric]: {
                label: [line(trial, metric) for trial in trials] for label, trials in legend.items()
            }
            for metric in self.metrics
        }
        return charts.draw(panels, "Minutes of training") if by_time else charts.draw(panels)
