"""Learning-rate schedules."""

from typing import Any

import keras
from keras import ops

from gsgan_keras.backend import Tensor
from gsgan_keras.layers.base import serializable


@serializable
class LinearDecay(keras.optimizers.schedules.LearningRateSchedule):
    """A constant learning rate that falls linearly to zero over the last steps.

    Args:
        learning_rate: The rate before the decay.
        steps: The length of the run, in generator updates.
        decay_steps: How many of the last steps decay: at most all of them, and 0 for a constant rate.
        updates_per_step: `n_critic` for the discriminator's optimizer, and 1 for the generator's.
    """

    def __init__(self, learning_rate: float, steps: int, decay_steps: int, updates_per_step: int = 1) -> None:
        self.learning_rate = learning_rate
        self.steps = steps
        self.decay_steps = decay_steps
        self.updates_per_step = updates_per_step

    def __call__(self, updates: Tensor) -> Tensor:
        if not self.decay_steps:
            return ops.convert_to_tensor(self.learning_rate, "float32")
        remaining = ops.cast(self.steps - ops.floor_divide(updates, self.updates_per_step), "float32")
        return self.learning_rate * ops.clip(remaining / min(self.decay_steps, self.steps), 0, 1)

    def get_config(self) -> dict[str, Any]:
        return dict(vars(self))
