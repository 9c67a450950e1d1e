"""Several runs' scores, side by side. Runs that differ only in their seed are trials of one experiment."""

import os
import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np

from gsgan_keras.errors import UserError
from gsgan_keras.evaluation import require_same_protocol
from gsgan_keras.evaluation.scores import SCORES
from gsgan_keras.models import KINDS
from gsgan_keras.models.settings import Role
from gsgan_keras.reporting import charts
from gsgan_keras.reporting.records import Recorded

_LONGEST_LEGEND = 50


def _shown(value: Any) -> str:
    return ",".join(map(str, value)) or "none" if isinstance(value, list) else str(value)


class Comparison:
    def __init__(self, runs: Sequence[Recorded]) -> None:
        self.protocol = self._shared_protocol(runs)
        ignored = {name for kind in KINDS.values() for name in kind.names([Role.BOOKKEEPING])} - {"data"} | {
            "seed"
        }
        settings = [run.settings | run.fixed for run in runs]
        names = dict.fromkeys(name for each in settings for name in each if name not in ignored)
        differing = [
            name for name in names if any(each.get(name) != settings[0].get(name) for each in settings)
        ]
        self.groups: dict[str, list[Recorded]] = {}
        for run, each in zip(runs, settings, strict=True):
            label = (
                " ".join(f"{name}={_shown(each[name])}" for name in differing if name in each) or "all runs"
            )
            self.groups.setdefault(label, []).append(run)
        self.metrics = [name for name in SCORES if all(name in run.scores(self.protocol)[-1] for run in runs)]
        if not self.metrics:
            raise UserError("These runs have no metric in common. Score them with the same `metrics`.")

    @staticmethod
    def _shared_protocol(runs: Sequence[Recorded]) -> dict[str, Any]:
        """The most recent protocol under which every run was scored."""
        used = {str(run.path): [record["protocol"] for record in run.all_scores] for run in runs}
        for path, protocols in used.items():
            if not protocols:
                raise UserError(
                    f"{path} has no scores. Train with `evaluate_every`, or run `gsgan evaluate`."
                )
        for protocol in reversed(used[str(runs[0].path)]):
            if all(run.scores(protocol) for run in runs):
                return protocol
        require_same_protocol({path: protocols[-1] for path, protocols in used.items()})
        return used[str(runs[0].path)][-1]

    def table(self) -> str:
        """Each trial's last scores, with each group's mean and sample standard deviation, in Markdown."""
        rows = [["config", "trial", "step", *self.metrics]]
        for label, trials in self.groups.items():
            last = [trial.scores(self.protocol)[-1] for trial in trials]
            for number, (trial, record) in enumerate(zip(trials, last, strict=True)):
                values = (f"{record[name]:.4g}" for name in self.metrics)
                rows.append([label if number == 0 else "", trial.path.name, f"{record['step']:,}", *values])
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

    def _legend(self) -> dict[str, list[Recorded]]:
        """The groups, under their run folders' names if what sets them apart would cover the curves."""
        if max(map(len, self.groups)) <= _LONGEST_LEGEND:
            return self.groups
        firsts = [trials[0].path.resolve() for trials in self.groups.values()]
        parent = os.path.commonpath([path.parent for path in firsts])
        return {
            str(path.relative_to(parent)) + f" and {len(trials) - 1} more" * (len(trials) > 1): trials
            for path, trials in zip(firsts, self.groups.values(), strict=True)
        }

    def figure(self, by_time: bool = False) -> Any:
        """Each metric over steps, as in the paper's Figures 4 and 5, or over training time."""

        def line(trial: Recorded, metric: str) -> tuple[list[float], list[float]]:
            records = [record for record in trial.scores(self.protocol) if metric in record]
            x = [record["step"] for record in records]
            steps, seconds = ([0, *(record[key] for record in trial.losses)] for key in ("step", "seconds"))
            return (np.interp(x, steps, seconds) / 60).tolist() if by_time else x, [
                record[metric] for record in records
            ]

        legend = self._legend()
        panels = {
            SCORES[metric].title: {
                label: [line(trial, metric) for trial in trials] for label, trials in legend.items()
            }
            for metric in self.metrics
        }
        return charts.draw(panels, "Minutes of training") if by_time else charts.draw(panels)
