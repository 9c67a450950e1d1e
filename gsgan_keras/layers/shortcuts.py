"""The ways for a residual block to join its input feature f_i and its convolutional feature f_c.

Each is a layer that is called on `[f_i, f_c]`. f_i may have a lower resolution, by a whole factor, and
another number of channels. Equation numbers are those of Park, Yoo and Shin.
"""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from gsgan_keras import backend
from gsgan_keras.backend import Tensor
from gsgan_keras.errors import look_up
from gsgan_keras.layers.base import Layer, Shape, serializable
from gsgan_keras.layers.convolution import Convolution, PairConvolution, upsample_like
from gsgan_keras.layers.normalization import BatchNorm, InstanceNorm
from gsgan_keras.layers.spectral_normalization import normalized_if

# A shortcut's name, or a function from a block's channel count to a layer that takes `[f_i, f_c]`.
Shortcut = str | Callable[[int], Callable[[list[Tensor]], Tensor]]

_NORMS = {"batch": BatchNorm, "instance": InstanceNorm}


def _joined(fine: Tensor, coarse: Tensor) -> Tensor:
    return fine + upsample_like(coarse, fine)


@backend.fused
def _blend(
    f_c: Tensor, gate: Tensor, gate_coarse: Tensor, refinement: Tensor, refinement_coarse: Tensor
) -> Tensor:
    f_g = ops.sigmoid(_joined(gate, gate_coarse))  # Equation 3
    f_r = _joined(refinement, refinement_coarse)  # Equation 4
    return f_r + f_g * (f_c - f_r)  # The bracket of equation 5


class _Shortcut(Layer):
    def __init__(self, filters: int | None, spectral_norm: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.filters = filters
        self.spectral_norm = spectral_norm

    def build(self, input_shape: Any) -> None:
        if len(input_shape) != 2 or not all(isinstance(s, list | tuple) and len(s) == 4 for s in input_shape):
            raise ValueError(f"{type(self).__name__} takes [block input, convolution output], both 4D.")
        f_i, f_c = input_shape
        factors = {fine / coarse for coarse, fine in zip(f_i[1:3], f_c[1:3], strict=True) if coarse and fine}
        if len(factors) > 1 or any(factor % 1 for factor in factors):
            raise ValueError(
                f"{type(self).__name__} takes [block input, convolution output], the second a whole "
                f"number of times as high and wide as the first. Got {f_i} and {f_c}."
            )
        self._build(f_i, f_c)

    def _build(self, f_i: Shape, f_c: Shape) -> None:
        raise NotImplementedError

    def _part(self, kind: type[Layer], name: str, shape: Any, *args: Any, **kwargs: Any) -> keras.Layer:
        part = kind(*args, name=name, dtype=self.dtype_policy, **kwargs)
        part = normalized_if(self.spectral_norm and isinstance(part, Convolution), part)
        part.build(shape)
        return part

    def _build_gate(self, f_i: Shape, f_c: Shape, norm: type[Layer]) -> None:
        self.input_norm = self._part(norm, "input_norm", f_i)
        self.feature_norm = self._part(norm, "feature_norm", f_c)
        self.gate = self._part(PairConvolution, "gate", [f_c, f_i], f_c[-1])

    def compute_output_shape(self, input_shape: Any) -> Shape:
        return (*input_shape[1][:-1], self.filters or input_shape[1][-1])


@serializable
class GatedShortcut(_Shortcut):
    """The gated shortcut, in place of the addition that ends a residual block.

    With both features normalized, and f_i upsampled to the resolution of f_c:

        f_g = sigmoid(W_g * [f_c, f_i])                 (3)
        f_r = W_r * [f_c, f_i]                          (4)
        f_o = W_o * (f_g f_c + (1 - f_g) f_r)           (5)

    Args:
        filters: The channels of f_o. By default, those of f_c.
        spectral_norm: Whether W_g, W_r and W_o are spectrally normalized.
        norm: "batch" or "instance": the normalization that balances the two features.
        use_bias: Whether W_o has a bias, which is of no use before a normalization.
        return_gate: Whether a call returns `[f_o, f_g]`.

    Example:
        >>> features = keras.layers.Conv2D(64, 3, padding="same")(keras.layers.UpSampling2D()(x))
        >>> x = gs.GatedShortcut()([x, features])
    """

    def __init__(
        self,
        filters: int | None = None,
        spectral_norm: bool = False,
        norm: str = "batch",
        use_bias: bool = True,
        return_gate: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(filters, spectral_norm, **kwargs)
        self.norm = norm
        self.use_bias = use_bias
        self.return_gate = return_gate

    def _build(self, f_i: Shape, f_c: Shape) -> None:
        self._build_gate(f_i, f_c, look_up("norm", self.norm, _NORMS))
        self.refinement = self._part(PairConvolution, "refinement", [f_c, f_i], f_c[-1])
        self.mix = self._part(Convolution, "mix", f_c, self.filters or f_c[-1], 1, use_bias=self.use_bias)

    def call(self, inputs: Any, training: bool = False) -> Tensor:
        f_i = self.input_norm(inputs[0], training=training)
        f_c = self.feature_norm(inputs[1], training=training)
        gate = self.gate([f_c, f_i], training=training)
        refinement = self.refinement([f_c, f_i], training=training)
        f_o = self.mix(_blend(f_c, *gate, *refinement), training=training)
        return [f_o, ops.sigmoid(_joined(*gate))] if self.return_gate else f_o

    def gate_of(self, inputs: Any) -> Tensor:
        """f_g outside training."""
        return ops.sigmoid(_joined(*self.gate([self.feature_norm(inputs[1]), self.input_norm(inputs[0])])))

    def compute_output_shape(self, input_shape: Any) -> Any:
        shape = super().compute_output_shape(input_shape)
        return [shape, tuple(input_shape[1])] if self.return_gate else shape


@serializable
class IdentityShortcut(_Shortcut):
    """SNGAN's and BigGAN's f_c + f_i, with a 1x1 convolution on f_i if the block changes its shape."""

    def __init__(self, spectral_norm: bool = False, **kwargs: Any) -> None:
        super().__init__(None, spectral_norm, **kwargs)

    def _build(self, f_i: Shape, f_c: Shape) -> None:
        reshaped = tuple(f_i[1:]) != tuple(f_c[1:])
        self.projection = (
            self._part(Convolution, "projection", f_i, f_c[-1], 1, use_bias=False) if reshaped else None
        )

    def call(self, inputs: Any, training: bool = False) -> Tensor:
        f_i, f_c = inputs
        return _joined(f_c, f_i if self.projection is None else self.projection(f_i, training=training))


@serializable
class ScalingShortcut(_Shortcut):
    """The paper's ablations, in which the gate of equation 3 only weighs the two features.

    Args:
        exclusive: True for EGS, `f_g f_i + (1 - f_g) f_c` (equation 6). False for SOG, `f_g f_i + f_c`.
        convolve: Whether a 1x1 convolution follows.
        spectral_norm: Whether the convolutions are spectrally normalized.
    """

    def __init__(self, exclusive: bool, convolve: bool, spectral_norm: bool = False, **kwargs: Any) -> None:
        super().__init__(None, spectral_norm, **kwargs)
        self.exclusive = exclusive
        self.convolve = convolve

    def _build(self, f_i: Shape, f_c: Shape) -> None:
        self._build_gate(f_i, f_c, BatchNorm)
        self.projection = self.mix = None
        if f_i[-1] != f_c[-1]:
            self.projection = self._part(Convolution, "projection", f_i, f_c[-1], 1, use_bias=False)
        if self.convolve:
            self.mix = self._part(Convolution, "mix", f_c, f_c[-1], 1, use_bias=False)

    def call(self, inputs: Any, training: bool = False) -> Tensor:
        f_i = self.input_norm(inputs[0], training=training)
        f_c = self.feature_norm(inputs[1], training=training)
        f_g = ops.sigmoid(_joined(*self.gate([f_c, f_i], training=training)))
        if self.projection is not None:
            f_i = self.projection(f_i, training=training)
        f_i = upsample_like(f_i, f_c)
        f_o = f_c + f_g * (f_i - f_c if self.exclusive else f_i)
        return f_o if self.mix is None else self.mix(f_o, training=training)
