import functools

import keras
import pytest

import gsgan_keras as gs
from gsgan_keras.export import export_model
from tests import support
from tests.export import checks

CROP = gs.Preprocessing(32, 3, crop_fraction=0.8)


class Exports:
    """A model, whose exports are each made once."""

    def __init__(self, model, folder, **options):
        self.model, self.folder, self.options = model, folder, options
        self.report = functools.cache(self._report)

    def _report(self, format, quantize):
        out = self.folder / ("served" if format == "saved_model" else f"{quantize}.{format}")
        return export_model(self.model, out, format, quantize, **self.options)

    @functools.cached_property
    def live(self):
        return checks.live(self.model)

    @functools.cached_property
    def path(self):
        return self.report("saved_model", "none").path

    @functools.cached_property
    def served(self):
        return checks.Served(self.path)

    def case(self, format, quantize):
        return self.report(format, quantize).path, quantize, *self.live


@pytest.fixture(scope="session")
def gan(tmp_path_factory):
    keras.utils.set_random_seed(0)
    model = checks.worn(checks.tiny_gan(spectral_norm=True, average_decay=0.9))
    return Exports(model, tmp_path_factory.mktemp("gan"), names=["cat", "dög", '"><b>', "a/b", "猫"])


@pytest.fixture(scope="session")
def editor(tmp_path_factory):
    return Exports(support.small_editor(), tmp_path_factory.mktemp("editor"))


@pytest.fixture(scope="session")
def star(tmp_path_factory):
    sets = [gs.LabelSet("classes", 2), gs.LabelSet("attributes", 3, [[0, 2]])]
    model = checks.worn(support.small_stargan(sets, 7, 5, shortcut="gated"))
    return Exports(model, tmp_path_factory.mktemp("star"), preprocessing=CROP)
