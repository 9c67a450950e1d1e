"""What a SavedModel holds, and what its signatures accept."""

import io
import math

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from PIL.ExifTags import Base as Tag
from tensorflow_serving.apis import prediction_log_pb2

from gsgan_keras.data import Preprocessing
from gsgan_keras.data.decoding import decode, flatten
from gsgan_keras.export import uploads
from tests import support
from tests.export import checks

TARGET = np.float32([[0, 1, 0, 0, 0, 1, 0]])


def described(tensors):
    return {
        name: (tf.as_dtype(each.dtype).name, *(axis.size for axis in each.tensor_shape.dim))
        for name, each in tensors.items()
    }


def test_names_types_and_a_row_per_image(gan, star):
    image, png = {"image": ("uint8", -1, 32, 32, 3)}, {"png_bytes": ("string", -1)}
    label, target = {"label": ("int32", -1)}, {"target": ("float32", -1, 7)}
    for exports, name, inputs, outputs in [
        (gan, "serving_default", {"latent": ("float32", -1, 128)} | label, image),
        (gan, "png", {"seed": ("int64", -1)} | label, png),
        (star, "serving_default", image | target, image),
        (star, "png", {"image_bytes": ("string", -1)} | target, png),
    ]:
        signature = exports.served.signatures[name]
        assert (described(signature.inputs), described(signature.outputs)) == (inputs, outputs)
        assert signature.method_name == "tensorflow/serving/predict"


def test_no_variable_and_no_normalization_is_left(gan):
    graph = gan.served.meta_graph.graph_def
    nodes = [*graph.node, *(node for function in graph.library.function for node in function.node_def)]
    assert not {node.op for node in nodes} & {"VarHandleOp", "Rsqrt", "Sqrt", "Square", "Mean", "Sum"}
    stored = sum(len(node.attr["value"].tensor.tensor_content) for node in nodes if node.op == "Const")
    assert stored < 1.2 * 4 * gan.model.sampler.count_params()


def test_the_warm_up_file_has_a_valid_request_for_each_signature(gan, star):
    for exports in (gan, star):
        records = tf.data.TFRecordDataset(str(exports.path / "assets.extra/tf_serving_warmup_requests"))
        requests = [
            prediction_log_pb2.PredictionLog.FromString(each.numpy()).predict_log.request for each in records
        ]
        assert [each.model_spec.signature_name for each in requests] == ["serving_default", "png"]
        for request in requests:
            wanted = exports.served.signatures[request.model_spec.signature_name].inputs
            assert {n: x.dtype for n, x in request.inputs.items()} == {n: x.dtype for n, x in wanted.items()}


def test_a_seed_gives_the_documented_latent_whatever_the_batch(gan):
    seeds, labels = [7, 2**40, 0], [4, 0, 1]
    latents = [
        tf.random.stateless_normal([128], tf.constant([seed, 0], "int64"), alg="philox") for seed in seeds
    ]
    pictures = gan.served.pictures(seed=seeds, label=labels)
    assert checks.largest_error(pictures, gan.model.render(np.stack(latents), labels)) <= 1
    assert checks.largest_error(gan.served.pictures(seed=[0], label=[1]), pictures[2:]) <= 1


@pytest.mark.parametrize("label", [-1, 5])
def test_a_label_out_of_range_is_an_error(gan, label):
    for signature, first in ("png", {"seed": [0, 1]}), ("serving_default", {"latent": np.zeros((2, 128))}):
        with pytest.raises(tf.errors.InvalidArgumentError, match="label must be from 0 to 4"):
            gan.served(signature, label=[0, label], **first)


def test_other_bad_requests_are_errors(gan, star):
    with pytest.raises(tf.errors.InvalidArgumentError, match="one label for each image"):
        gan.served("png", seed=[0, 1], label=[0])
    with pytest.raises(tf.errors.InvalidArgumentError, match="target must be from 0 to 1"):
        star.served("png", image_bytes=[photo("RGB", "PNG")], target=3 * TARGET)
    with pytest.raises(tf.errors.InvalidArgumentError, match="format"):
        star.served("png", image_bytes=[b"not a picture"], target=TARGET)


def photo(mode, format, size=(101, 70), orientation=None, byte_order=">", **options):
    image = Image.fromarray(support.random_images(1, 6, 4)[0]).resize(size, Image.Resampling.BICUBIC)
    if orientation:
        options["exif"] = exif = Image.Exif()
        exif.endian = byte_order
        exif[Tag.Make], exif[Tag.Orientation] = "A phone", orientation
    file = io.BytesIO()
    (image if mode in ("RGBA", "LA", "P") else image.convert("RGB")).convert(mode).save(
        file, format, **options
    )
    return file.getvalue()


def prepared(file, preprocessing):
    """The pixels that `gsgan translate` would take from a file."""
    return np.atleast_3d(preprocessing.apply(flatten(decode(io.BytesIO(file), 1000)[0])))


def test_files_of_several_sizes_are_translated_in_one_batch(star):
    files = [photo("RGB", "PNG"), photo("L", "PNG", (20, 45)), photo("RGB", "JPEG", orientation=6)]
    expected = star.model.translate(
        np.stack([prepared(x, star.options["preprocessing"]) for x in files]), TARGET
    )
    assert checks.psnr(star.served.pictures(image_bytes=files, target=TARGET.repeat(3, 0)), expected) > 40


FILES = {
    **{f"png-{mode}": photo(mode, "PNG") for mode in ("RGB", "RGBA", "L", "LA", "P")},
    **{f"jpeg-{mode}": photo(mode, "JPEG", quality=95) for mode in ("RGB", "L", "CMYK")},
    **{f"exif-{n}": photo("RGB", "JPEG", orientation=n, byte_order="<>"[n % 2]) for n in range(1, 9)},
    "bmp": photo("RGB", "BMP"),
    "lossy": photo("RGB", "WEBP", quality=100),
    "webp-RGBA": photo("RGBA", "WEBP", lossless=True, exif=b"Exif"),
    "webp": photo("RGB", "WEBP", lossless=True),
    "small": photo("RGB", "PNG", (9, 13)),
}


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("name", FILES)
def test_a_file_is_prepared_as_the_training_images_were(name, channels):
    preprocessing = Preprocessing(32, channels, crop_fraction=0.8)
    ours = uploads.prepared(tf.constant(FILES[name]), (32, 32, channels), 0.8).numpy()
    assert checks.largest_error(ours, prepared(FILES[name], preprocessing)) <= 2


@pytest.mark.parametrize("name", FILES)
def test_the_pixel_limit_is_judged_on_the_header(name, monkeypatch):
    pixels = math.prod(Image.open(io.BytesIO(FILES[name])).size)
    monkeypatch.setattr(uploads, "MAX_PIXELS", pixels)
    uploads.prepared(tf.constant(FILES[name]), (32, 32, 3), 1.0)
    monkeypatch.setattr(uploads, "MAX_PIXELS", pixels - 1)
    with pytest.raises(tf.errors.InvalidArgumentError, match="pixels"):
        uploads.prepared(tf.constant(FILES[name]), (32, 32, 3), 1.0)


def test_a_served_upload_past_the_limit_or_of_unknown_size_is_refused_undecoded(star):
    png = photo("RGB", "PNG")
    huge = png[:16] + (30_000).to_bytes(4) * 2 + png[24:]  # The decoder would complain of its checksum.
    for file, message in ((huge, "over 64,000,000 pixels"), (photo("RGB", "GIF"), "format must be")):
        with pytest.raises(tf.errors.InvalidArgumentError, match=message):
            star.served("png", image_bytes=[file], target=TARGET)
