"""A new kind of model needs nothing outside its own definition."""

import json
from dataclasses import dataclass

import keras
import numpy as np
from keras import layers, ops

import gsgan_keras as gs
from gsgan_keras.images import to_float, to_uint8
from gsgan_keras.models import KINDS, settings
from gsgan_keras.models.base import Model, Preview, ServingInput
from tests.export import checks
from tests.support import random_images


@keras.saving.register_keras_serializable("tests")
class Filter(Model):
    """Learns to pass images through a convolution unnoticed."""

    kind, command, reads_images, image_shape = "filter", "export", True, (32, 32, 1)

    def __init__(self, generator, discriminator, n_critic=1, average_decay=0.0, **kwargs):
        super().__init__(generator, discriminator, n_critic, average_decay, 0, **kwargs)
        self._finish_building()

    def _draw(self, real, rng):
        return {"critic": [{"real": rows} for rows, _, _ in real], "generator": {"real": real[-1][0]}}

    def _fake(self, generator, batch):
        return self._pass(generator, to_float(batch["real"]))

    def critic_loss(self, batch, fake):
        loss = self.objective.discriminator(*self._discriminate_both(to_float(batch["real"]), fake))
        return loss, {"d_loss": loss}

    def generator_loss(self, batch):
        loss = -ops.mean(self._pass(self.discriminator, self._fake(self.generator, batch)))
        return loss, {"g_loss": loss}

    def filtered(self, images):
        return np.asarray(to_uint8(self(to_float(images))))

    def preview(self, examples):
        return Preview(np.stack([examples[0][:8], self.filtered(examples[0][:8])]), ["before", "after"])

    def _scorer(self, real, labels, first, seed, **options):
        evaluator = gs.Evaluator(real, **options)
        return lambda: evaluator.score(self.filtered(real[:20]))

    def serving_inputs(self, count, images=None):
        return {"photo": ServingInput("image", images[:count])}


@dataclass(frozen=True)
class FilterSettings(settings.Settings):
    precision: str = "float32"
    taps: int = settings.networks(3, "The side of the filter.")

    def load(self):
        return [gs.load_data(self.data, labels=False)]

    def build_networks(self, sets):
        generator = keras.Sequential([keras.Input((32, 32, 1)), layers.Conv2D(1, self.taps, padding="same")])
        return generator, keras.Sequential([keras.Input((32, 32, 1)), layers.Flatten(), layers.Dense(1)])

    def build(self, sets):
        return Filter(*self.build_networks(sets))


def test_it_trains_resumes_scores_and_exports(gsgan, feature_net, monkeypatch, tmp_path):
    monkeypatch.setitem(KINDS, "filter", FilterSettings)
    assert "(filter) The side of the filter. Default: 3." in gsgan("train", "--help")
    gsgan("train", "--model=filter", "--data=builtin:fashion", "--taps=5", "--steps=2", "--run_dir=run")
    assert "Resuming at step 2" in gsgan("train", "--run_dir=run", "--steps=3")
    assert "taps was 5 and is now 7" in gsgan("train", "--run_dir=run", "--taps=7", fails=True)
    assert "fid" in gsgan(
        "evaluate", "--run_dir=run", "--real=builtin:fashion", f"--feature_net={feature_net}", "--count=20"
    )
    assert "<h2>Samples</h2>" in (tmp_path / "run/report.html").read_text()
    assert "Use `gsgan export`" in gsgan("sample", "--run_dir=run", fails=True)

    gsgan("export", "--run_dir=run", "--out=1")
    assert json.loads((tmp_path / "1/assets.extra/metadata.json").read_text())["model"] == "filter"
    images = random_images(2, 32, 1)
    served = checks.Served(tmp_path / "1")("serving_default", photo=images)["image"]
    assert checks.largest_error(served, gs.load_run("run").model.filtered(images)) <= 1


def test_a_stored_setting_that_this_release_lacks_is_named(gsgan, tmp_path):
    (tmp_path / "run").mkdir()
    stored = {"settings": {"data": "x", "warp": 9, "given": []}, "fixed": {}, "datasets": [], "model": {}}
    (tmp_path / "run/run.json").write_text(json.dumps({"format": 1, **stored}))
    assert "unknown setting 'warp'. Upgrade" in gsgan("train", "--run_dir=run", fails=True)
