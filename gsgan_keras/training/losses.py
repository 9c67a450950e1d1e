"""Losses, as small functions of logits."""

from collections.abc import Callable
from typing import NamedTuple

from keras import ops

from gsgan_keras import backend
from gsgan_keras.backend import Tensor


class AdversarialLoss(NamedTuple):
    """A pair of objectives, and the weight of the gradient penalty that goes with them."""

    discriminator: Callable[[Tensor, Tensor], Tensor]  # Of the real logits and the fake logits.
    generator: Callable[[Tensor], Tensor]  # Of the fake logits.
    penalty_weight: float = 0.0


def _raise_fake(fake: Tensor) -> Tensor:
    return -ops.mean(fake)


LOSSES = {
    "hinge": AdversarialLoss(
        lambda real, fake: ops.mean(ops.relu(1 - real)) + ops.mean(ops.relu(1 + fake)), _raise_fake
    ),
    "non_saturating": AdversarialLoss(  # Equations 1 and 2
        lambda real, fake: ops.mean(ops.softplus(-real)) + ops.mean(ops.softplus(fake)),
        lambda fake: ops.mean(ops.softplus(-fake)),
    ),
    "wgan_gp": AdversarialLoss(lambda real, fake: ops.mean(fake) - ops.mean(real), _raise_fake, 10.0),
}


def gradient_penalty(
    critic: Callable[[Tensor], Tensor], real: Tensor, fake: Tensor, epsilon: Tensor
) -> Tensor:
    """E[(|∇ critic(x)| - 1)²] at x = epsilon real + (1 - epsilon) fake.

    Args:
        critic: From images to scores. Several scores per image are summed, as StarGAN's authors do.
        real: Float32 images, (batch, height, width, channels).
        fake: The same shape.
        epsilon: One number in [0, 1] per image, (batch,).
    """
    between = fake + ops.reshape(epsilon, (-1, 1, 1, 1)) * (real - fake)
    gradient = ops.cast(backend.input_gradient(critic, between), "float32")
    # The square root has no derivative at zero.
    norm = ops.sqrt(ops.sum(ops.square(gradient), axis=(1, 2, 3)) + 1e-12)
    return ops.mean(ops.square(norm - 1))


def attribute_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Each image's sigmoid cross-entropy, summed over independent attributes: (batch,)."""
    return ops.sum(ops.softplus(logits) - labels * logits, axis=-1)


def class_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Each image's softmax cross-entropy against one-hot labels: (batch,)."""
    return -ops.sum(labels * ops.log_softmax(logits), axis=-1)
