"""Records TF-GAN's metrics and losses in tfgan.json. Run it in the environment of requirements/tfgan.txt."""

import functools
import json
from pathlib import Path

import inputs
import numpy as np
import tensorflow as tf
import tensorflow_gan as tfgan


def metrics(case):
    # In float64, so that the oracle's own rounding is not what the tolerance measures.
    real, fake, logits = (tf.constant(x, "float64") for x in inputs.features(case))
    return {
        "fid": float(tfgan.eval.frechet_classifier_distance_from_activations(real, fake)),
        "is": float(tfgan.eval.classifier_score_from_logits(logits)),
        "kid": float(tfgan.eval.kernel_classifier_distance_from_activations(real, fake)),
    }


def losses():
    real, fake = (3 * np.random.RandomState(0).randn(2, 12, 1)).round(3).astype("float32")
    theirs = tfgan.losses.wargs
    pairs = {
        "hinge": (theirs.wasserstein_hinge_discriminator_loss, theirs.wasserstein_hinge_generator_loss),
        "wgan_gp": (theirs.wasserstein_discriminator_loss, theirs.wasserstein_generator_loss),
        # TF-GAN smooths the real labels by default, and the paper does not.
        "non_saturating": (
            functools.partial(theirs.modified_discriminator_loss, label_smoothing=0.0),
            theirs.modified_generator_loss,
        ),
    }
    values = {
        name: {"discriminator": float(discriminator(real, fake)), "generator": float(generator(fake))}
        for name, (discriminator, generator) in pairs.items()
    }
    return {"real_logits": real.tolist(), "fake_logits": fake.tolist(), "values": values}


def gradient_penalty():
    """For the critic tanh(flat image @ hidden) @ output."""
    random = np.random.RandomState(1)
    real, fake = random.uniform(-1, 1, (2, 4, 2, 2, 3)).round(2).astype("float32")
    hidden, output = (random.randn(*shape).round(2).astype("float32") for shape in ((12, 4), (4, 1)))
    seen = []

    def critic(images, _):
        seen.append(images)
        return tf.tanh(tf.reshape(images, (-1, 12)) @ hidden) @ output

    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.compat.v1.set_random_seed(0)
        penalty = tfgan.losses.wargs.wasserstein_gradient_penalty(real, fake, None, critic, "critic")
        value, between = session.run([penalty, seen[0]])
    # TF-GAN draws its own mixing weights. The images that the critic saw give them away.
    span = (real - fake).astype("float64")
    epsilon = ((between - fake) * span).sum(axis=(1, 2, 3)) / (span**2).sum(axis=(1, 2, 3))
    arrays = {"real": real, "fake": fake, "hidden": hidden, "output": output, "epsilon": epsilon}
    return {name: array.tolist() for name, array in arrays.items()} | {"value": float(value)}


if __name__ == "__main__":
    recorded = {
        "versions": {"tensorflow-gan": tfgan.__version__, "tensorflow": tf.__version__},
        "metrics": {case: metrics(case) for case in inputs.FEATURE_CASES},
        "losses": losses(),
        "gradient_penalty": gradient_penalty(),
    }
    lines = ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in recorded.items())
    Path(__file__).with_name("tfgan.json").write_text(f"{{\n{lines}\n}}\n")
