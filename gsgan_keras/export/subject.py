"""What is exported: a model's generator, between the inputs and the output of `serving_default`."""

import json
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from gsgan_keras.data import Preprocessing
from gsgan_keras.errors import UserError
from gsgan_keras.export.folding import FoldedGraph
from gsgan_keras.networks.precision import float32_copy
from gsgan_keras.training.gan import GAN
from gsgan_keras.training.images import checked_images, to_float, to_uint8
from gsgan_keras.training.latents import draw_latents
from gsgan_keras.training.stargan import StarGAN

METADATA_FILE = "metadata.json"
_EXAMPLES = 8


class Subject:
    """A generator in float32, with its folded graph, inputs to try it on, and its description.

    The arguments are those of `export_model`.
    """

    def __init__(
        self,
        model: GAN | StarGAN,
        names: Sequence[str] | None,
        preprocessing: Preprocessing | None,
        images: Any,
    ) -> None:
        if None in model.image_shape:
            raise UserError(
                "An export has one image size. Build the generator with a fixed height and width."
            )
        self.model = model
        self.image_shape: tuple[Any, ...] = model.image_shape
        self.translates = isinstance(model, StarGAN)
        self.num_classes = 0 if self.translates else model.num_classes
        count = model.domains.count if self.translates else model.num_classes
        self.names = [str(name) for name in (range(count) if names is None else names)]
        if len(self.names) != count:
            raise UserError(
                f"The model has {count} classes or domains, but there are {len(self.names)} names."
            )
        if preprocessing and preprocessing.crop_size and not preprocessing.crop_fraction:
            raise UserError(
                "A crop_size means nothing without its data. Pass gs.load_data(...).preprocessing."
            )
        self.crop_fraction = (preprocessing and preprocessing.crop_fraction) or 1.0

        self.examples = _translation_inputs(model, images) if self.translates else _generation_inputs(model)
        self.specs = [tf.TensorSpec((None, *x.shape[1:]), x.dtype, name) for name, x in self.examples.items()]
        if not all(np.isfinite(weight.numpy()).all() for weight in model.sampler.weights):
            raise UserError("The generator has weights that are not finite. Export an earlier checkpoint.")
        self._network = model.sampler
        traced = self._traced()
        if any(
            x.dtype in (tf.bfloat16, tf.float16) for op in traced.graph.get_operations() for x in op.outputs
        ):
            self._network = _in_float32(model.sampler)
            traced = self._traced()
        self.graph = FoldedGraph(traced)

    def _images(self, first: tf.Tensor, *others: tf.Tensor) -> tf.Tensor:
        first = to_float(first)
        return to_uint8(self._network([first, *others] if others else first, training=False))

    def _traced(self) -> Any:
        return tf.function(lambda *inputs: self._images(*inputs), autograph=False).get_concrete_function(
            *self.specs
        )

    def live_images(self) -> np.ndarray:
        """What the Keras network makes of `examples`. A GPU would round its products to fewer bits."""
        with tf.device("/CPU:0"):
            return self._images(*map(tf.constant, self.examples.values())).numpy()

    def metadata(self, quantize: str) -> str:
        """The JSON that travels with an export. docs/deploy.md describes it."""
        model = self.model
        described: dict[str, Any] = {
            "model": "stargan" if self.translates else "gan",
            "step": model.step,
            "quantize": quantize,
            "inputs": {
                spec.name: {"dtype": spec.dtype.name, "shape": spec.shape.as_list()} for spec in self.specs
            },
            "image_shape": self.image_shape,
            "names": self.names,
            "preprocessing": {"crop_fraction": self.crop_fraction, "resize": "bicubic, antialiased"},
        }
        if self.translates:
            domains = model.domains
            described["datasets"] = [
                {
                    "kind": each.kind,
                    "domains": list(range(columns.start, columns.stop)),
                    "exclusive": [
                        [columns.start + int(label) for label in group] for group in each.exclusive
                    ],
                    "mask": domains.count + dataset if domains.masked else None,
                }
                for dataset, (each, columns) in enumerate(
                    zip(domains.label_sets, domains.columns, strict=True)
                )
            ]
        return json.dumps(described, indent=1) + "\n"


def _in_float32(network: keras.Model) -> keras.Model:
    try:
        return float32_copy(network)
    except (TypeError, ValueError, NotImplementedError):
        raise UserError(
            "The generator is in mixed precision, and can't be rebuilt from its config. Register its layers "
            "with keras.saving.register_keras_serializable, or build it in float32 and copy the weights."
        ) from None


def _spread(count: int) -> np.ndarray:
    """Numbers below `count`, from the first to the last."""
    return np.linspace(0, count - 1, _EXAMPLES).round().astype(np.int32)


def _generation_inputs(gan: GAN) -> dict[str, np.ndarray]:
    inputs = {"latent": draw_latents(range(_EXAMPLES), gan.latent_dim, seed=0)}
    return inputs | {"label": _spread(gan.num_classes)} if gan.num_classes else inputs


def _translation_inputs(star: StarGAN, images: Any) -> dict[str, np.ndarray]:
    if images is None:
        images = _clouds(star.image_shape)
    else:
        images = checked_images(images, star.image_shape)
        images = images[_spread(len(images))]
    domains = star.domains
    targets = [
        domains.edited(np.zeros((1, domains.count)), [each], []) for each in _spread(domains.count)[::-1]
    ]
    return {
        "image": images if images.dtype == np.uint8 else np.asarray(to_uint8(images)),
        "target": np.concatenate(targets),
    }


def _clouds(shape: Sequence[Any]) -> np.ndarray:
    """Noise with the spectrum of photographs, whose amplitude falls with the frequency."""
    height, width, _ = shape
    noise = np.random.default_rng(0).standard_normal((_EXAMPLES, *shape))
    frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.fftfreq(width)) + 1 / max(height, width)
    clouds = np.fft.ifft2(np.fft.fft2(noise, axes=(1, 2)) / frequency[..., None], axes=(1, 2)).real
    return np.tanh(clouds / (2 * clouds.std())).astype(np.float32)
