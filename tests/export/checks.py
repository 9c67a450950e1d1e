"""Comparing exports with live models, in processes that can't lean on this package."""

import io
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image

import gsgan_keras as gs
from tests import support

HERE = Path(__file__).parent
KINDS = [("saved_model", "none"), ("tflite", "none"), ("tflite", "float16"), ("tflite", "int8")]


def worn(model):
    """Moves a model's biases, tables and batch statistics off their first values."""
    rng = np.random.default_rng(2)
    support.perturb(model.sampler)
    for weight in model.sampler.non_trainable_weights:
        if weight.name.startswith("moving_"):
            weight.assign(weight.numpy() + rng.uniform(0, 0.5, weight.shape))
    return model


def tiny_gan(classes=5, average_decay=0.0, **options):
    generator = gs.build_generator(32, classes, **{"width": 8, **options})
    return gs.GAN(generator, gs.build_discriminator(32, classes, width=2), average_decay=average_decay)


def live(model, images=None):
    """Seven inputs that the export has not seen, and what the model's own sampling makes of them."""
    rng = np.random.default_rng(3)
    if isinstance(model, gs.StarGAN):
        images = support.random_images(7, *model.image_shape[1:]) if images is None else images[:7]
        domains = np.arange(7) % model.domains.count
        targets = np.concatenate([model.targets_for(images[i : i + 1], [d]) for i, d in enumerate(domains)])
        return {"image": images, "target": targets}, model.translate(images, targets)
    inputs = {"latent": rng.standard_normal((7, model.latent_dim), np.float32)}
    if model.num_classes:
        inputs["label"] = rng.integers(model.num_classes, size=7, dtype=np.int32)
    return inputs, model.render(*inputs.values())


def psnr(ours, theirs):
    return 10 * np.log10(255**2 / max(np.mean((ours.astype(float) - theirs) ** 2), 1e-12))


def largest_error(ours, theirs):
    assert ours.shape == theirs.shape and ours.dtype == np.uint8
    return np.abs(ours.astype(int) - theirs).max()


def assert_match_elsewhere(cases, folder):
    """Runs exports of one format in a process of their own. A case is (path, quantize, inputs, images)."""
    arguments = []
    for index, (path, _, inputs, _) in enumerate(cases):
        np.savez(folder / f"in{index}.npz", **inputs)
        arguments += [path, folder / f"in{index}.npz", folder / f"out{index}.npz"]
    lite = cases[0][0].is_file()
    script = HERE / ("run_tflite.py" if lite else "run_saved_models.py")
    python = support.side_python("litert") if lite else sys.executable
    support.finish(support.start(script, *arguments, python=python, cwd=folder, PYTHONPATH=""))
    for index, (path, quantize, _, expected) in enumerate(cases):
        single, batch = np.load(folder / f"out{index}.npz").values()
        assert (len(single), len(batch)) == (1, 3 if lite else 7)
        assert expected.std() > 2, "A flat picture would match anything."
        for images in (single, batch):
            if quantize == "none":
                assert largest_error(images, expected[: len(images)]) <= 1, path
            else:
                assert psnr(images, expected[: len(images)]) >= {"float16": 40, "int8": 30}[quantize], path
        assert largest_error(single, batch[:1]) <= 1, f"{path}: an image depends on its batch"


class Served:
    """A SavedModel in a session, as in TF Serving."""

    def __init__(self, path):
        self.session = tf.compat.v1.Session(graph=tf.Graph())
        with self.session.graph.as_default():
            self.meta_graph = tf.compat.v1.saved_model.load(self.session, ["serve"], str(path))
        self.signatures = self.meta_graph.signature_def

    def __call__(self, signature, **inputs):
        definition = self.signatures[signature]
        feeds = {definition.inputs[name].name: rows for name, rows in inputs.items()}
        return self.session.run({name: each.name for name, each in definition.outputs.items()}, feeds)

    def pictures(self, **inputs):
        return np.stack([decoded(each) for each in self("png", **inputs)["png_bytes"]])


def decoded(png):
    return np.atleast_3d(Image.open(io.BytesIO(png), formats=["PNG"]))
