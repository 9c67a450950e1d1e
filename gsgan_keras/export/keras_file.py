"""The .keras file: a model that can only sample, in float32."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import keras

from gsgan_keras.data import Preprocessing
from gsgan_keras.errors import UserError
from gsgan_keras.export.checking import Runner
from gsgan_keras.layers.precision import in_float32
from gsgan_keras.models.base import Model


def write(
    model: Model, names: Sequence[str] | None, preprocessing: Preprocessing | None, path: Path
) -> Model:
    """Saves the sampler with its names and preprocessing, and returns what was saved."""
    try:
        small = type(model).from_config(in_float32(model.sampling_config()))
    except (TypeError, ValueError, NotImplementedError):
        raise UserError(
            "The generator can't be rebuilt from its config. Register its layers with "
            "keras.saving.register_keras_serializable."
        ) from None
    small.generator.set_weights(model.sampler.get_weights())
    if small.discriminator is not None:
        small.discriminator.set_weights(model.discriminator.get_weights())
    small.step_count.assign(model.step)
    small.seed_value.assign(0)
    small.domains = model.domains if names is None else model.domains.renamed(names)
    small.preprocessing.update({0: preprocessing} if preprocessing else {})
    small.save(path)
    return small


def runner(model: Model) -> Runner:
    """`serving_default`, through the model's own sampling."""
    return lambda inputs: model.sample(*inputs.values())


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Runner]:
    yield runner(keras.saving.load_model(path, compile=False, safe_mode=True))
