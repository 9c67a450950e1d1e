"""The seam: all that differs between TensorFlow and JAX.

Layers, networks, losses and training steps are written once, in `keras.ops`, and come here to take
gradients, to carry state through compiled code and to talk to other replicas.
"""

import os
from typing import TYPE_CHECKING, Any, TypeAlias

import keras

from gsgan_keras.errors import UserError, unknown_name

# Either backend would take most of a GPU's memory at first use, and leave none for a second process.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

if TYPE_CHECKING or keras.backend.backend() == "tensorflow":
    from gsgan_keras.backend import on_tensorflow as _seam
elif keras.backend.backend() == "jax":
    from gsgan_keras.backend import on_jax as _seam
else:
    raise UserError(f"KERAS_BACKEND={keras.backend.backend()} is not supported. Use tensorflow or jax.")

Tensor: TypeAlias = Any

Replicas = _seam.Replicas
apply_gradients = _seam.apply_gradients
automatic_replicas = _seam.automatic_replicas
fused = _seam.fused
gradients = _seam.gradients
has_accelerator = _seam.has_accelerator
inference_function = _seam.inference_function
input_gradient = _seam.input_gradient
leaky_relu = _seam.leaky_relu
on_cpu_kernels = _seam.on_cpu_kernels
prefers_broadcasts = _seam.prefers_broadcasts
repeat = _seam.repeat
replica_count = _seam.replica_count
replica_mean = _seam.replica_mean
tensorflow = _seam.tensorflow

POLICIES = {"float32": "float32", "bfloat16": "mixed_bfloat16", "float16": "mixed_float16"}


def resolve_precision(precision: str) -> str:
    """Turns "auto" into bfloat16 where the hardware computes in it, and into float32 elsewhere."""
    if precision == "auto":
        return "bfloat16" if _seam.has_fast_bfloat16() else "float32"
    if precision not in POLICIES:
        raise unknown_name("precision", precision, ["auto", *POLICIES])
    return precision


def set_precision(precision: str = "auto") -> str:
    """Sets the dtype policy of the networks that are built from now on. Weights stay in float32.

    Args:
        precision: "auto", "float32", "bfloat16" or "float16".

    Returns:
        The precision chosen.
    """
    precision = resolve_precision(precision)
    keras.config.set_dtype_policy(POLICIES[precision])
    return precision
