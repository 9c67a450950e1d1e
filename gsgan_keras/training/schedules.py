"""Learning-rate schedules."""

from typing import Any

import keras
from keras import ops

from gsgan_keras.backend import Tensor
from gsgan_keras.layers.base import serializable


@serializable
class LinearDecay(keras.optimizers.schedules.LearningRateSchedule):
    """A learning rate that falls linearly to zero over the last steps.

    Args:
        learning_rate: The rate before the decay.
        steps: The length of the run, in generator updates.
        decay_steps: How many of the last steps decay: at most all of them, and 0 for a constant rate.
        updates_per_step: `n_critic` for the discriminator's optimizer, and 1 for the generator's.
        settle_steps: If not 0, the rate also falls as 1 / step from this step on, down to a tenth.
    """

    def __init__(
        self,
        learning_rate: float,
        steps: int,
        decay_steps: int,
        updates_per_step: int = 1,
        settle_steps: int = 0,
    ) -> None:
        self.learning_rate = learning_rate
        self.steps = steps
        self.decay_steps = decay_steps
        self.updates_per_step = updates_per_step
        self.settle_steps = settle_steps

    def __call__(self, updates: Tensor) -> Tensor:
        rate = ops.convert_to_tensor(self.learning_rate, "float32")
        step = ops.floor_divide(updates, self.updates_per_step)
        if self.settle_steps:
            rate *= ops.clip(self.settle_steps / ops.cast(step + 1, "float32"), 0.1, 1)
        if self.decay_steps:
            rate *= ops.clip(ops.cast(self.steps - step, "float32") / min(self.decay_steps, self.steps), 0, 1)
        return rate

    def get_config(self) -> dict[str, Any]:
        return dict(vars(self))
