"""The `png` signature, for clients that have no tensors: small numbers or a picture in, a PNG file out.

TF Serving's REST API writes an output as base64 only if its name ends in `_bytes`. Its batching needs
every input and output to have a row per image.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from gsgan_keras.export.checking import Inputs
from gsgan_keras.export.network import ServedNetwork

# EXIF's orientation entry up to its value: the tag, the type and the count, in either byte order.
_ORIENTATION_ENTRIES = (b"\x01\x12\0\x03\0\0\0\x01\0", b"\x12\x01\x03\0\x01\0\0\0")
_EXIF_BYTES = 2**16


def require(condition: tf.Tensor, message: str) -> tf.Operation:
    """An operation that fails the request with `message`, unless all of `condition` is true."""
    return tf.raw_ops.Assert(condition=tf.reduce_all(condition), data=[message])


def signature(served: ServedNetwork, generate: Callable[..., tf.Tensor]) -> tuple[Callable[..., Any], Inputs]:
    """The function around `generate`, and a request for it."""
    request = {}
    for role, (name, rows) in zip(served.roles, served.examples.items(), strict=True):
        if role == "image":
            request[f"{name}_bytes"] = np.array([tf.io.encode_png(rows[0]).numpy()], object)
        else:
            request |= {"seed": np.zeros(1, np.int64)} if role == "latent" else {name: rows[:1]}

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
        images = generate(*map(converted, served.roles, served.specs, inputs))
        return {"png_bytes": tf.map_fn(tf.io.encode_png, images, fn_output_signature=tf.string)}

    return encoded, request


def _upright(pixels: tf.Tensor, file: tf.Tensor) -> tf.Tensor:
    """Turns a JPEG as its EXIF block says. TensorFlow's decoder leaves a phone's photos sideways."""
    exif = tf.strings.split(tf.strings.substr(file, 0, _EXIF_BYTES), b"Exif\0\0", maxsplit=1)[1:]
    exif = tf.strings.reduce_join(exif)
    orientation = tf.constant(0, tf.uint8)
    for entry in _ORIENTATION_ENTRIES:
        value = tf.strings.reduce_join(tf.strings.split(exif, entry, maxsplit=1)[1:])
        orientation = tf.maximum(orientation, tf.io.decode_raw(value, tf.uint8, fixed_length=1)[0])

    def among(*values: int) -> tf.Tensor:
        return tf.reduce_any(orientation == tf.constant(values, tf.uint8))

    pixels = tf.transpose(pixels, tf.where(among(5, 6, 7, 8), [1, 0, 2], [0, 1, 2]))
    return tf.reverse(pixels, tf.where(tf.stack([among(3, 4, 7, 8), among(2, 3, 6, 7)]))[:, 0])


def prepared(file: tf.Tensor, image_shape: tuple[int, ...], crop_fraction: float) -> tf.Tensor:
    """What `gsgan translate` makes of a file: upright, on white where transparent, cropped and resized."""
    pixels = tf.cond(
        tf.io.is_jpeg(file),
        # TensorFlow's default is a rougher transform than Pillow's, by up to ten grey levels.
        lambda: _upright(tf.io.decode_jpeg(file, dct_method="INTEGER_ACCURATE"), file),
        lambda: tf.io.decode_image(file, expand_animations=False),
    )
    size, channels = image_shape[:2], image_shape[2]
    found = tf.shape(pixels)
    scale = tf.reduce_min(found[:2] / size) * crop_fraction
    crop = tf.maximum(tf.cast(tf.round(scale * size), tf.int32), 1)
    top, left = tf.unstack((found[:2] - crop) // 2)
    pixels = tf.cast(pixels[top : top + crop[0], left : left + crop[1]], tf.float32)

    colours = found[2] - 1 + found[2] % 2  # With two or four channels, the last is alpha.
    opacity = tf.reduce_prod(pixels[..., colours:] / 255, -1, keepdims=True)
    pixels = 255 + (pixels[..., :colours] - 255) * opacity
    # Pillow resizes across and then down, and keeps 8 bits between the two.
    for step in (tf.stack([crop[0], size[1]]), size):
        pixels = tf.round(tf.clip_by_value(tf.image.resize(pixels, step, "bicubic", antialias=True), 0, 255))
    pixels = tf.broadcast_to(pixels, (*size, 3))
    if channels == 1:
        pixels = tf.round(tf.reduce_sum(pixels * [0.299, 0.587, 0.114], -1, keepdims=True))
    return tf.cast(pixels, tf.uint8)
