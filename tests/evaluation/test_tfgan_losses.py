import numpy as np
import pytest
from keras import ops

from gsgan_keras.training.losses import LOSSES, gradient_penalty


@pytest.mark.parametrize("name", ["hinge", "non_saturating", "wgan_gp"])
def test_losses_agree_with_tfgan(tfgan, name):
    recorded = tfgan["losses"]
    real, fake = (ops.convert_to_tensor(recorded[key], "float32") for key in ("real_logits", "fake_logits"))
    loss = LOSSES[name]
    ours = {"discriminator": float(loss.discriminator(real, fake)), "generator": float(loss.generator(fake))}
    assert ours == pytest.approx(recorded["values"][name], rel=1e-4)


def test_gradient_penalty_agrees_with_tfgan(tfgan):
    recorded = {key: ops.convert_to_tensor(np.float32(x)) for key, x in tfgan["gradient_penalty"].items()}

    def critic(images):
        return ops.tanh(ops.reshape(images, (-1, 12)) @ recorded["hidden"]) @ recorded["output"]

    ours = gradient_penalty(critic, recorded["real"], recorded["fake"], recorded["epsilon"])
    assert float(ours) == pytest.approx(float(recorded["value"]), rel=1e-4)
