"""What all of the package's layers share."""

import inspect
from collections.abc import Sequence
from typing import Any, TypeAlias

import keras

Shape: TypeAlias = Sequence[int | None]

serializable = keras.saving.register_keras_serializable("gsgan")


class Layer(keras.layers.Layer):
    """A layer that keeps each argument of its constructor in an attribute of the same name."""

    def get_config(self) -> dict[str, Any]:
        parameters = inspect.signature(type(self).__init__).parameters
        own = {name: getattr(self, name) for name in parameters if name not in ("self", "kwargs")}
        return {**super().get_config(), **own}

    def weight(self, name: str, shape: Shape, initializer: Any, trainable: bool = True) -> keras.Variable:
        """Adds a weight that is read in full precision, whatever the dtype policy."""
        return self.add_weight(
            name=name, shape=shape, initializer=initializer, trainable=trainable, autocast=False
        )


def glorot(gain: float = 1.0) -> keras.Initializer:
    """Glorot's uniform initializer, times `gain`."""
    return keras.initializers.VarianceScaling(gain**2, "fan_avg", "uniform")


def fan_in_uniform() -> keras.Initializer:
    """Uniform in ±1/√fan_in, which StarGAN's authors get from PyTorch."""
    return keras.initializers.VarianceScaling(1 / 3, "fan_in", "uniform")
