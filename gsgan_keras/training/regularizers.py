"""Terms that are added to the discriminator's loss."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from keras import ops

from gsgan_keras import backend
from gsgan_keras.backend import Tensor
from gsgan_keras.layers.base import Layer, serializable
from gsgan_keras.training.augmentation import DiffAugment


class CriticPass(NamedTuple):
    """What one discriminator update has computed so far."""

    critic: Callable[[Tensor], Tensor]  # From images to logits, with this batch's labels.
    real: Tensor
    fake: Tensor
    real_logits: Tensor
    fake_logits: Tensor


class Regularizer(Layer):
    """The base of regularizers. The layer's name is the term's name in the logs.

    Args:
        strength: The weight of the term in the loss.
    """

    def __init__(self, strength: float, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.strength = strength

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """The random numbers that `penalty` needs for a batch of `count`, one row per image."""
        return np.zeros(count, np.float32)

    def penalty(self, critic_pass: CriticPass, random: Tensor) -> Tensor:
        """The scalar term, before `strength`."""
        raise NotImplementedError


@serializable
class LeCam(Regularizer):
    """Holds real logits back from the fakes' moving mean, and fake logits from the reals' (Tseng et al., 2021).

    Args:
        strength: The weight of the term in the loss.
        decay: The share of the two moving means that each update keeps.
    """

    def __init__(self, strength: float = 0.3, decay: float = 0.99, **kwargs: Any) -> None:
        super().__init__(strength, **{"name": "lecam", **kwargs})
        self.decay = decay
        self.anchors = self.weight("anchors", (2,), "zeros", trainable=False)

    def penalty(self, critic_pass: CriticPass, random: Tensor) -> Tensor:
        means = ops.stop_gradient(
            ops.stack([ops.mean(critic_pass.real_logits), ops.mean(critic_pass.fake_logits)])
        )
        anchors = self.anchors * self.decay + backend.replica_mean(means) * (1 - self.decay)
        self.anchors.assign(anchors)
        above, below = (
            ops.relu(critic_pass.real_logits - anchors[1]),
            ops.relu(anchors[0] - critic_pass.fake_logits),
        )
        return ops.mean(ops.square(above)) + ops.mean(ops.square(below))


@serializable
class Consistency(Regularizer):
    """Asks for the same logit on a real image and on a shifted copy of it (Zhang et al., 2020).

    Args:
        strength: The weight of the term in the loss.
    """

    def __init__(self, strength: float = 10.0, **kwargs: Any) -> None:
        super().__init__(strength, **{"name": "consistency", **kwargs})
        self.shift = DiffAugment(["translation"], name="shift")

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return self.shift.draw(rng, count)

    def penalty(self, critic_pass: CriticPass, random: Tensor) -> Tensor:
        return ops.mean(
            ops.square(critic_pass.critic(self.shift(critic_pass.real, random)) - critic_pass.real_logits)
        )
