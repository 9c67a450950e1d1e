"""A run's report: one HTML page that needs no other file."""

import base64
import html
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gsgan_keras import console
from gsgan_keras.evaluation.scores import SCORES
from gsgan_keras.reporting import charts
from gsgan_keras.reporting.records import Record, Recorded
from gsgan_keras.reporting.verdict import verdict

_MOST_PICTURES = 8
# The folders of an absolute path, which tell of their owner. A page is made to be passed on.
_FOLDERS = re.compile(r"(?<![\w.])(?:~|[A-Za-z]:)?[\\/]+(?:[^\\/]+[\\/]+)*(?=[^\\/])")
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1100px; margin: 2em auto; padding: 0 1em; color: #222 }
img { max-width: 100% } figure { margin: 0 } figure img { image-rendering: pixelated; width: 100% }
.latest { display: flex; gap: 1em } .latest figure { flex: 1; max-width: 760px }
 .earlier { display: grid; gap: 1em; margin-top: 1em;
  grid-template-columns: repeat(auto-fill, minmax(240px, 1fr)) }
table { border-collapse: collapse } th, td { padding: .15em 1.2em .15em 0; text-align: left;
  border-bottom: 1px solid #ddd; overflow-wrap: anywhere } td:first-child { white-space: nowrap }
.verdict { background: #e8f1fb; border-left: 4px solid #2b6cb0; padding: .6em 1em }
.bad { background: #fde8e6; border-color: #c0392b }
"""


def _image(png: bytes, description: str) -> str:
    return (
        f'<img alt="{html.escape(description)}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'
    )


def _table(rows: Iterable[Sequence[Any]], headings: Sequence[str] = ()) -> str:
    def row(cells: Sequence[Any], tag: str) -> str:
        texts = (
            f"{cell:.4g}" if isinstance(cell, float) else _FOLDERS.sub("…/", str(cell)) for cell in cells
        )
        return "<tr>" + "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts) + "</tr>"

    return f"<table>{row(headings, 'th') if headings else ''}{''.join(row(cells, 'td') for cells in rows)}</table>"


def _lines(records: Sequence[Record], names: Iterable[str]) -> dict[str, charts.Trials]:
    points = {
        name: [(record["step"], record[name]) for record in records if name in record] for name in names
    }
    return {name: [([x for x, _ in line], [y for _, y in line])] for name, line in points.items() if line}


def _chart(panels: dict[str, dict[str, charts.Trials]]) -> str:
    png = io.BytesIO()
    charts.draw({title: lines for title, lines in panels.items() if lines}).savefig(
        png, format="png", dpi=100
    )
    return _image(png.getvalue(), ", ".join(panels))


def _figure(path: Path, caption: str) -> str:
    return f"<figure>{_image(path.read_bytes(), caption)}<figcaption>{caption}</figcaption></figure>"


def _samples(run: Recorded) -> str:
    paths = [(r["step"], path) for r in run.samples if (path := run.sheet(r["step"])).exists()]
    if not paths:
        return ""
    chosen = np.linspace(0, len(paths) - 1, min(len(paths), _MOST_PICTURES + 1)).round().astype(int)
    *earlier, latest = (_figure(paths[index][1], f"Step {paths[index][0]:,}") for index in chosen)
    real, nearest = (paths[0][1].with_name(name) for name in ("real.png", "nearest.png"))
    latest += _figure(real, "Real images") if real.exists() else ""
    text = f'<h2>Samples</h2><div class="latest">{latest}</div><div class="earlier">{"".join(earlier)}</div>'
    if nearest.exists() and (share := run.samples[-1].get("nearest")) is not None:
        caption = (
            f"The latest samples that come nearest to a real image. A typical sample is {share:.0%} as far from its "
            "nearest as a real image is from the nearest other one."
        )
        text += f"<h2>Does it copy?</h2>{_figure(nearest, caption)}"
    return text


def _scores(records: Sequence[Record]) -> str:
    metrics = [name for name in SCORES if any(name in record for record in records)]
    rows = ([record["step"], *(record.get(name, "") for name in metrics)] for record in records)
    return (
        _chart({SCORES[name].title: _lines(records, [name]) for name in metrics})
        + _table(rows, ["step", *metrics])
        + f"<h3>Protocol</h3>{_table(records[-1]['protocol'].items())}"
    )


def page(run: Recorded) -> str:
    losses, samples = run.losses, run.samples
    title = html.escape(run.path.resolve().name)
    parts = [f"<h1>{title}</h1>"]
    if losses:
        parts.append(
            f"<p>Step {losses[-1]['step']:,}, after {losses[-1]['seconds'] / 60:,.1f} minutes of training.</p>"
        )
    word, advice, is_bad = verdict(run)
    parts.append(
        f'<p class="verdict{" bad" * is_bad}"><b>{word}.</b> {html.escape(console.spelled(advice))}</p>'
    )
    parts += [_samples(run), "<h2>Scores</h2>" * bool(run.all_scores)]
    parts += [_scores(run.scores(protocol)) for protocol in run.protocols()]
    if losses:
        main = ["d_loss", "g_loss", "d_real", "d_fake"]
        terms = [name for name in losses[-1] if name not in ("kind", "step", "seconds", "loss", *main)]
        panels = {
            "Losses": _lines(losses, main[:2]),
            "Discriminator outputs": _lines(losses, main[2:]),
            "Loss terms: " + ", ".join(terms): _lines(losses, terms),
            "Diversity, and distance to real images (real images: 1)": _lines(
                samples, ["diversity", "nearest"]
            ),
        }
        parts.append(f"<h2>Training</h2>{_chart(panels)}")
    if shown := {k: ", ".join(map(str, v)) if isinstance(v, list) else v for k, v in run.settings.items()}:
        parts.append(f"<h2>Config</h2>{_table(item for item in shown.items() if item[1] not in (None, ''))}")
    head = f'<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>{title}</title>'
    body = "".join(parts)
    return (
        f'<!doctype html><html lang="en"><head>{head}<style>{_STYLE}</style></head><body>{body}</body></html>'
    )
