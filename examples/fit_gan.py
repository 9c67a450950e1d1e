"""Trains a conditional gated GAN with `model.fit`. Run it again after an interruption, and it resumes."""

import argparse

import gsgan_keras as gs

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=1000)
parser.add_argument("--run_dir", default="runs/fit_gan")
options = parser.parse_args()

fashion = gs.load_data("builtin:fashion")
gs.set_precision("auto")
gan = gs.GAN(
    gs.build_generator(image_size=32, num_classes=10, channels=1, width=32),
    gs.build_discriminator(image_size=32, num_classes=10, channels=1, width=32),
    n_critic=1,
    average_decay=0.999,
)
gan.compile(g_learning_rate=1e-3, d_learning_rate=1e-3)
gan.fit(
    fashion.images,
    fashion.labels,
    batch_size=32,
    steps_per_epoch=options.steps,
    callbacks=[
        gs.callbacks.Checkpoint(options.run_dir, datasets=[fashion]),
        gs.callbacks.Samples(options.run_dir, every=200),
    ],
)
boots = gan.generate(16, labels=fashion.label_space.index("Ankle boot"), seed=0)
print(f"Drew {len(boots)} boots. The sample sheets are in {options.run_dir}/samples.")
