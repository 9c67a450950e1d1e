"""Line charts over steps, for the report page and for comparisons."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

# One line: its trials, each a pair of x values and y values.
Trials = Sequence[tuple[Sequence[float], Sequence[float]]]

_MOST_POINTS = 500


def _thinned(x: Sequence[float], y: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """At most `_MOST_POINTS` points, each the mean of a stretch."""
    stretches = np.array_split(np.array([x, y], float), min(len(x), _MOST_POINTS), axis=1)
    means = np.array([stretch.mean(axis=1) for stretch in stretches])
    return means[:, 0], means[:, 1]


def draw(panels: Mapping[str, Mapping[str, Trials]], x_label: str = "Generator updates") -> Any:
    """A matplotlib figure with a panel per title. A line of several trials is their mean, over faint trials."""
    from matplotlib.figure import Figure

    columns = min(len(panels), 2)
    rows = -(-len(panels) // columns)
    figure = Figure(figsize=(5.5 * columns, 3.4 * rows), layout="constrained")
    for index, (title, lines) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, index)
        handles = []
        for number, trials in enumerate(lines.values()):
            curves = [_thinned(*trial) for trial in trials]
            for curve in curves if len(curves) > 1 else ():
                axes.plot(*curve, color=f"C{number}", alpha=0.25, linewidth=0.8)
            x = min((x for x, _ in curves), key=lambda x: x[-1])  # As far as every trial has come.
            mean = np.mean([np.interp(x, *curve) for curve in curves], axis=0)
            handles += axes.plot(x, mean, color=f"C{number}", marker="o" if len(x) < 30 else "", markersize=3)
        axes.set(title=title, xlabel=x_label)
        axes.grid(alpha=0.3)
        if len(lines) > 1:
            for text in axes.legend(handles, list(lines), fontsize="small").get_texts():
                text.set_parse_math(False)  # A dollar in a path is a dollar.
    return figure
