"""Callbacks that keep a run folder. `gsgan train` is `fit` with these, and they work in any order."""

from gsgan_keras.runs.callbacks.checkpoint import Checkpoint
from gsgan_keras.runs.callbacks.evaluate import Evaluate
from gsgan_keras.runs.callbacks.monitors import Logs, Report, Samples
from gsgan_keras.runs.callbacks.progress import Progress
from gsgan_keras.runs.callbacks.time_limit import TimeLimit

__all__ = ["Checkpoint", "Evaluate", "Logs", "Progress", "Report", "Samples", "TimeLimit"]
