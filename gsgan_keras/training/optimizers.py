"""The two networks' optimizers."""

from typing import Any

import keras
import numpy as np

keras.saving.get_custom_objects()["gsgan>Adam"] = keras.optimizers.Adam  # Its name in models saved by 0.1.0.


def ready(optimizer: keras.Optimizer | str, network: keras.Model, float16: bool) -> keras.Optimizer:
    """An optimizer that is built for `network`, since an unbuilt one would skip its state on loading."""
    optimizer = keras.optimizers.get(optimizer)
    if float16 and not isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
    if not optimizer.built:
        optimizer.build(network.trainable_variables)
    return optimizer


def inner(optimizer: keras.Optimizer) -> keras.Optimizer:
    return (
        optimizer.inner_optimizer if isinstance(optimizer, keras.optimizers.LossScaleOptimizer) else optimizer
    )


def rate(optimizer: keras.Optimizer) -> float:
    return float(np.asarray(optimizer.learning_rate))


class OptimizerPair:
    """What stock callbacks find as `model.optimizer`: the generator's, but a new rate moves both in proportion.

    A discriminator whose optimizer has a schedule keeps to that.
    """

    def __init__(self, g_optimizer: keras.Optimizer, d_optimizer: keras.Optimizer) -> None:
        self._generator, self._discriminator, self._ratio = g_optimizer, d_optimizer, 1.0

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_generator"), name)

    @property
    def learning_rate(self) -> Any:
        return self._generator.learning_rate

    @learning_rate.setter
    def learning_rate(self, value: float) -> None:
        before, other = rate(self._generator), self._discriminator.learning_rate
        self._generator.learning_rate = value
        if isinstance(other, keras.Variable):
            self._ratio = rate(self._discriminator) / before if before else self._ratio
            other.assign(value * self._ratio)
