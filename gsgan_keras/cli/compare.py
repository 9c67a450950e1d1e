"""Usage: gsgan compare RUN [RUN ...] [--out=comparison.png]

Prints the runs' last scores, grouped by what differs in their configs, and draws their curves.
"""

from absl import flags

from gsgan_keras import files
from gsgan_keras.cli import common
from gsgan_keras.errors import UserError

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
    common.start_backend()
    from gsgan_keras.runs.comparison import Comparison

    comparison = Comparison(run_dirs)
    text = f"{comparison.table()}\n\n{common.describe_protocol(comparison.protocol)}"
    print(text)
    if not out.suffix or out.is_dir():
        with files.atomic(out / "scores.md") as scratch:
            scratch.write_text(text + "\n", encoding="utf-8", errors="replace")
        out /= "scores.png"
    with files.atomic(out) as scratch:
        comparison.figure(values.by_time).savefig(scratch, dpi=110)
    print(f"Wrote {out}.")
