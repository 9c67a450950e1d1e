"""Usage: gsgan compare RUN [RUN ...] [--out=comparison.png]

Prints the runs' last scores, grouped by what differs in their configs, and draws their curves.
"""

from pathlib import Path

from absl import flags

from gsgan_keras import console, files
from gsgan_keras.cli import common
from gsgan_keras.errors import UserError
from gsgan_keras.runs.folder import RunFolder

TAKES_PATHS = True


def define_flags(values: flags.FlagValues) -> None:
    common.define_output_flags(
        values, "comparison.png", "A .png, .pdf or .svg, or a folder for scores.png and scores.md."
    )
    flags.DEFINE_bool("by_time", False, "Plot over minutes of training instead of steps.", values)


def run(values: flags.FlagValues, run_dirs: list[str]) -> None:
    if not run_dirs:
        raise UserError("Name the run folders to compare: gsgan compare runs/gated runs/identity")
    out = common.output_path(values)
    if out.suffix.lower() not in ("", ".png", ".pdf", ".svg") and not out.is_dir():
        raise UserError(f"Can't draw a figure as {out}. Make --out a .png, a .pdf, an .svg or a folder.")
    folders = list({Path(each).resolve(): RunFolder(each) for each in run_dirs}.values())
    for folder in folders:
        folder.read_manifest()
    common.start_backend()
    from gsgan_keras.reporting.comparison import Comparison
    from gsgan_keras.runs import history

    comparison = Comparison([history.recorded(folder) for folder in folders])
    text = f"{comparison.table()}\n\n{common.describe_protocol(comparison.protocol)}"
    console.say(text := console.spelled(text))
    if not out.suffix or out.is_dir():
        with files.atomic(out / "scores.md") as scratch:
            scratch.write_text(text + "\n", encoding="utf-8", errors="replace")
        out /= "scores.png"
    with files.atomic(out) as scratch:
        comparison.figure(values.by_time).savefig(scratch, dpi=110)
    console.say(f"Wrote {out}.")
