"""What a run has recorded of itself."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from gsgan_keras.evaluation.protocol import same_protocol

Record = dict[str, Any]


class Recorded(NamedTuple):
    path: Path
    settings: dict[str, Any]
    fixed: dict[str, Any]
    losses: list[Record]
    samples: list[Record]
    all_scores: list[Record]
    sheet: Callable[[int], Path]  # Of a step.

    def protocols(self) -> list[Record]:
        """Each way in which the run has been scored, in the order of their first use."""
        found: list[Record] = []
        for record in self.all_scores:
            if not any(same_protocol(record["protocol"], each) for each in found):
                found.append(record["protocol"])
        return found

    def scores(self, protocol: Record | None = None) -> list[Record]:
        """The scores of one protocol, by default the latest, in order of step."""
        by_step: dict[int, Record] = {}
        for record in self.all_scores:
            if same_protocol(record["protocol"], protocol or self.all_scores[-1]["protocol"]):
                by_step[record["step"]] = by_step.get(record["step"], {}) | record
        return [by_step[step] for step in sorted(by_step)]
