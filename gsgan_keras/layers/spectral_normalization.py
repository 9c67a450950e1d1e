"""Spectral normalization (Miyato et al., 2018)."""

from typing import Any

import keras
from keras import ops

from gsgan_keras.backend import Tensor
from gsgan_keras.layers.base import Layer, serializable
from gsgan_keras.layers.structure import is_per_image

_TRANSPOSED = (keras.layers.Conv1DTranspose, keras.layers.Conv2DTranspose, keras.layers.Conv3DTranspose)


def _unit(vector: Tensor) -> Tensor:
    return vector * ops.rsqrt(ops.sum(ops.square(vector)) + 1e-24)


@serializable
class SpectralNormalization(Layer):
    """Runs a layer with its kernel W replaced by W / sigma(W), with the gradient through sigma.

    The stored kernel is never changed. Every call refines the estimate of the leading singular
    vector by one power iteration, and a call with `training=True` keeps the result.

    Args:
        layer: A `Dense`, convolution or `Embedding` layer. Its dtype policy decides the output's.

    Example:
        >>> convolution = gs.SpectralNormalization(keras.layers.Conv2D(64, 3, padding="same"))
    """

    def __init__(self, layer: keras.Layer, **kwargs: Any) -> None:
        # Sigma comes from the full-precision kernel, and the inputs reach `layer` as they are.
        super().__init__(**{**kwargs, "dtype": layer.variable_dtype, "autocast": False})
        self.layer = layer
        self.per_image = is_per_image(layer)

    def build(self, input_shape: Any) -> None:
        if not self.layer.built:
            self.layer.build(input_shape)
        outputs = self._kernel().shape[-2 if isinstance(self.layer, _TRANSPOSED) else -1]
        self.u = self.weight("u", (outputs, 1), "random_normal", trainable=False)

    def _kernel(self) -> keras.Variable:
        for variable in self.layer.weights:
            if variable.name in ("kernel", "embeddings"):
                return variable
        raise ValueError(
            f"SpectralNormalization needs a layer with a kernel or embeddings, not {self.layer}."
        )

    def _matrix(self) -> Tensor:
        """The kernel as (everything else, output channels)."""
        kernel = ops.convert_to_tensor(self._kernel())
        if isinstance(self.layer, _TRANSPOSED):
            kernel = ops.swapaxes(kernel, -1, -2)
        return ops.reshape(kernel, (-1, kernel.shape[-1]))

    def call(self, inputs: Any, training: bool = False) -> Tensor:
        kernel, matrix = self._kernel(), self._matrix()
        v = ops.stop_gradient(_unit(ops.matmul(matrix, self.u.value)))
        product = ops.matmul(ops.transpose(v), matrix)
        u = ops.stop_gradient(_unit(product))
        sigma = ops.sum(product * u)  # v'Wu, with u and v held constant.
        if training and self.trainable:
            # A kernel of zeros gives u = 0, from which the iteration would never recover.
            self.u.assign(ops.where(sigma > 0, ops.transpose(u), self.u.value))
        normalized = kernel.value * (1 / ops.where(sigma > 0, sigma, 1.0))
        weights = [(each, normalized if each is kernel else each.value) for each in self.layer.weights]
        with keras.StatelessScope(weights, collect_losses=True) as scope:
            outputs = self.layer(inputs)
        for loss in scope.losses:
            self.layer.add_loss(loss)
        return outputs

    def compute_output_spec(self, inputs: Any, training: bool = False) -> Any:
        return self.layer.compute_output_spec(inputs)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return self.layer.compute_output_shape(input_shape)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "layer": keras.saving.serialize_keras_object(self.layer)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "SpectralNormalization":
        # The wrapper builds the layer, so that its weights get the paths that they first had.
        unbuilt = {key: value for key, value in config["layer"].items() if key != "build_config"}
        return cls(**{**config, "layer": keras.saving.deserialize_keras_object(unbuilt)})


def normalized_if(spectral_norm: bool, layer: keras.Layer) -> keras.Layer:
    """`layer`, wrapped under its own name if `spectral_norm`."""
    return SpectralNormalization(layer, name=layer.name) if spectral_norm else layer
