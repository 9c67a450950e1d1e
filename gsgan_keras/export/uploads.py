"""Uploaded picture files, read by TensorFlow's operations inside a SavedModel."""

import tensorflow as tf

MAX_PIXELS = 64_000_000

# EXIF's orientation entry up to its value: the tag, the type and the count, in either byte order.
_ORIENTATION_ENTRIES = (b"\x01\x12\0\x03\0\0\0\x01\0", b"\x12\x01\x03\0\x01\0\0\0")
_EXIF_BYTES = 2**16


def require(condition: tf.Tensor, message: str) -> tf.Operation:
    """An operation that fails the request with `message`, unless all of `condition` is true."""
    return tf.raw_ops.Assert(condition=tf.reduce_all(condition), data=[message])


def _pixel_count(file: tf.Tensor) -> tf.Tensor:
    """What a file's header declares, or -1 if its format isn't accepted.

    A GIF or an animated WebP is not: the decoder unpacks all its frames, and no header says how many there are.
    """
    head = tf.cast(tf.io.decode_raw(file, tf.uint8, fixed_length=32), tf.int64)

    def has(start: int, text: bytes) -> tf.Tensor:
        return tf.reduce_all(head[start : start + len(text)] == list(text))

    def number(*places: int) -> tf.Tensor:  # From its lowest byte to its highest.
        return tf.add_n([head[place] * 256**power for power, place in enumerate(places)])

    def area(width: tf.Tensor, height: tf.Tensor) -> tf.Tensor:
        return tf.cast(width, tf.float64) * tf.cast(height, tf.float64)

    webp, lossless, rows = has(0, b"RIFF") & has(8, b"WEBP"), number(21, 22, 23, 24), number(22, 23, 24, 25)
    declared = [
        (has(0, b"\x89PNG") & has(12, b"IHDR"), area(number(19, 18, 17, 16), number(23, 22, 21, 20))),
        (
            has(0, b"BM"),
            area(number(18, 19, 20, 21), tf.minimum(rows, 2**32 - rows)),
        ),  # Negative if top-down.
        (webp & has(12, b"VP8 "), area(number(26, 27) % 2**14, number(28, 29) % 2**14)),
        (webp & has(12, b"VP8L"), area(lossless % 2**14 + 1, lossless // 2**14 % 2**14 + 1)),
        (webp & has(12, b"VP8X") & (head[20] & 2 == 0), area(number(24, 25, 26) + 1, number(27, 28, 29) + 1)),
    ]
    return tf.cond(
        tf.io.is_jpeg(file),
        lambda: area(*tf.unstack(tf.io.extract_jpeg_shape(file)[:2])),
        lambda: tf.reduce_max(
            [tf.where(fits, count, tf.constant(-1, tf.float64)) for fits, count in declared]
        ),
    )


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
    count = _pixel_count(file)
    known = require(count >= 0, "The picture's format must be JPEG, PNG, BMP or a still WebP.")
    with tf.control_dependencies(
        [known, require(count <= MAX_PIXELS, f"The picture is over {MAX_PIXELS:,} pixels.")]
    ):
        file = tf.identity(file)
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
