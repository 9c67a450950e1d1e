"""The `png` signature, for clients that have no tensors: small numbers or a picture in, a PNG file out.

TF Serving's REST API writes an output as base64 only if its name ends in `_bytes`. Its batching needs
every input and output to have a row per image.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from gsgan_keras.export.checking import Inputs
from gsgan_keras.export.network import ServedFunction, ServedNetwork
from gsgan_keras.export.uploads import prepared, require


def signature(
    served: ServedNetwork, function: ServedFunction, generate: Callable[..., tf.Tensor]
) -> tuple[Callable[..., Any], Inputs]:
    """The function around `generate`, and a request for it."""
    request = {}
    for role, (name, rows) in zip(function.roles, function.requests.items(), strict=True):
        if role == "image":
            request[f"{name}_bytes"] = np.array([tf.io.encode_png(rows[0]).numpy()], object)
        else:
            request |= {"seed": np.zeros(1, np.int64)} if role == "latent" else {name: rows}

    def converted(role: str, spec: tf.TensorSpec, x: tf.Tensor) -> tf.Tensor:
        def row(one: tf.Tensor) -> tf.Tensor:  # Row by row, so that batching changes no picture.
            if role == "image":
                return prepared(one, served.image_shape, served.crop_fraction)
            return tf.random.stateless_normal(spec.shape[1:], [one, 0], alg="philox")

        if role in ("image", "latent"):
            return tf.map_fn(row, x, fn_output_signature=spec.dtype)
        checks = (
            [require((x >= 0) & (x <= 1), f"{spec.name} must be from 0 to 1.")] if role == "shares" else []
        )
        with tf.control_dependencies(checks):
            return tf.identity(x)

    def encoded(*inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        images = generate(*map(converted, function.roles, function.specs, inputs))
        return {"png_bytes": tf.map_fn(tf.io.encode_png, images, fn_output_signature=tf.string)}

    return encoded, request
