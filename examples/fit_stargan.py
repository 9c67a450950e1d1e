"""Trains a small StarGAN with `model.fit`, and turns some clothes into dresses."""

import argparse

import gsgan_keras as gs

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=2500)
options = parser.parse_args()

fashion = gs.load_data("builtin:fashion")
gs.set_precision("auto")
star = gs.StarGAN(
    gs.build_stargan_generator(image_size=32, num_domains=10, channels=1, width=16, residual_blocks=3),
    gs.build_stargan_discriminator(image_size=32, num_domains=10, channels=1, width=16),
    n_critic=1,
    classification_weight=2,
    identity_weight=5,
)
star.compile(g_learning_rate=1e-3, d_learning_rate=1e-3, steps=options.steps)
star.fit(fashion.images, fashion.labels, steps_per_epoch=options.steps)
dresses = star.translate(fashion.images[:8], fashion.label_space.index("Dress"))
print("Translated images of shape", dresses.shape)
