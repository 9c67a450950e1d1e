"""Scores during training."""

from pathlib import Path
from typing import Any

import numpy as np

from gsgan_keras.runs import checkpoints, history
from gsgan_keras.runs.callbacks.periodic import Periodic


class Evaluate(Periodic):
    pass
