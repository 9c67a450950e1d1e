"""Puts `GatedShortcut` and `SpectralNormalization` into networks of your own, and trains them."""

import argparse

import keras
from keras import layers

import gsgan_keras as gs

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=1000)
options = parser.parse_args()

latent = keras.Input((64,))
x = layers.Reshape((8, 8, 32))(layers.Dense(8 * 8 * 32)(latent))
for filters in (32, 16):
    features = layers.Conv2D(filters, 3, padding="same", activation="relu")(layers.UpSampling2D()(x))
    features = layers.Conv2D(filters, 3, padding="same")(features)
    x = gs.GatedShortcut()([x, features])  # Where a residual block would add the two.
generator = keras.Model(latent, layers.Conv2D(1, 3, padding="same", activation="tanh")(x))

discriminator = keras.Sequential(
    [
        keras.Input((32, 32, 1)),
        gs.SpectralNormalization(layers.Conv2D(32, 4, strides=2, activation="leaky_relu")),
        gs.SpectralNormalization(layers.Conv2D(64, 4, strides=2, activation="leaky_relu")),
        layers.Flatten(),
        gs.SpectralNormalization(layers.Dense(1)),
    ]
)

gan = gs.GAN(generator, discriminator, n_critic=1)
gan.compile()
gan.fit(gs.load_data("builtin:fashion").images, batch_size=32, steps_per_epoch=options.steps)
print("Drew images of shape", gan.generate(16, seed=0).shape)
