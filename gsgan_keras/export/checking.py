"""Running an export, and comparing it with the live model."""

import math
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gsgan_keras.errors import UserError

Inputs = Mapping[str, np.ndarray]
Runner = Callable[[Inputs], np.ndarray]
Runners = Mapping[str, Runner]  # By signature.

_MIN_PSNR = {"float16": 40.0, "int8": 30.0}
_TIMING_SECONDS = 0.5
_TIMINGS = 20


@dataclass(frozen=True)
class Report:
    """What was measured of an export.

    Args:
        path: The file, or the version's folder.
        size_bytes: Its size on disk.
        latency_ms: The median time for one image on this machine's CPU.
        max_error: The largest difference from the float32 model, in grey levels.
        psnr: The peak signal-to-noise ratio against that model, in dB. Infinite if they agree exactly.
    """

    path: Path
    size_bytes: int
    latency_ms: float
    max_error: int
    psnr: float

    @property
    def error(self) -> str:
        if not self.max_error:
            return "none"
        return f"at most {self.max_error} of 255 grey levels, PSNR {self.psnr:.1f} dB"

    def __str__(self) -> str:
        return (
            f"Wrote {self.path}\n"
            f"  size     {self.size_bytes / 1e6:,.2f} MB\n"
            f"  latency  {self.latency_ms:,.2f} ms for one image on this CPU\n"
            f"  error    {self.error}"
        )


def measure(path: Path, run: Runner, inputs: Inputs, expected: np.ndarray) -> Report:
    """Runs the export at `path` on a batch of one, and on a batch of the other inputs."""
    first, rest = ({name: rows[part] for name, rows in inputs.items()} for part in (slice(1), slice(1, None)))
    later = run(rest)
    difference = np.concatenate([run(first), later]).astype(np.float64) - expected
    seconds: list[float] = []
    while len(seconds) < _TIMINGS and sum(seconds) < _TIMING_SECONDS:
        start = time.perf_counter()
        run(first)
        seconds.append(time.perf_counter() - start)
    size = sum(each.stat().st_size for each in (path, *path.rglob("*")) if each.is_file())
    mean_square = float(np.mean(difference**2))
    psnr = 10 * math.log10(255**2 / mean_square) if mean_square else math.inf
    return Report(path, size, 1000 * statistics.median(seconds), int(np.abs(difference).max()), psnr)


def require_match(report: Report, quantize: str, min_psnr: float | None) -> None:
    least = _MIN_PSNR.get(quantize) if min_psnr is None else min_psnr
    if least is None and report.max_error > 1:
        raise UserError(
            f"The export differs from the model by up to {report.max_error} grey levels, so nothing was "
            "written. Does the generator draw random numbers, or mix a batch's images? `min_psnr` sets a "
            "looser limit."
        )
    if least is not None and not report.psnr >= least:
        raise UserError(
            f"The export reaches {report.psnr:.1f} dB against the model, short of {least:g} dB, so nothing "
            "was written. Choose a `quantize` with more bits, or lower `min_psnr`."
        )
