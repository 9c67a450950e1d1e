"""Exports give the live model's images in TF Serving's loader and in LiteRT."""

import json
import zipfile

import keras
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from keras import layers

import gsgan_keras as gs
from gsgan_keras.export import export_model
from gsgan_keras.layers.convolution import Convolution
from tests.export import checks


def own_gan():
    """A user's unconditional generator, wide enough for Winograd's form."""
    generator = keras.Sequential(
        [
            keras.Input((5,)),
            layers.Dense(8 * 8 * 128),
            layers.Reshape((8, 8, 128)),
            Convolution(128, 3, "up"),
            layers.BatchNormalization(),
            layers.LeakyReLU(0.2),
            layers.Conv2D(128, 3, padding="same", activation="relu"),
            layers.Conv2D(
                1, 1, activation="tanh", kernel_initializer=keras.initializers.RandomNormal(stddev=0.5)
            ),
        ]
    )
    return gs.GAN(generator, keras.Sequential([keras.Input((16, 16, 1)), layers.Flatten(), layers.Dense(1)]))


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """The exports of a bfloat16 model, to be compared with the same weights in float32."""
    keras.utils.set_random_seed(0)
    exact = checks.worn(own_gan())
    gs.set_precision("bfloat16")
    try:
        model, folder = own_gan(), tmp_path_factory.mktemp("own")
        model.generator.set_weights(exact.generator.get_weights())
        paths = {each: export_model(model, folder / each, each).path for each in ("saved_model", "tflite")}
    finally:
        gs.set_precision("float32")
    assert model.generator.layers[0].compute_dtype == "bfloat16"
    return {each: (path, "none", *checks.live(exact)) for each, path in paths.items()}


def test_saved_models_in_a_process_without_this_package(gan, star, own, tmp_path):
    cases = [each.case("saved_model", "none") for each in (gan, star)]
    checks.assert_match_elsewhere([*cases, own["saved_model"]], tmp_path)


def test_tflite_files_on_xnnpack_without_tensorflow(gan, star, own, tmp_path):
    cases = [gan.case(*kind) for kind in checks.KINDS[1:]]
    checks.assert_match_elsewhere([*cases, star.case("tflite", "none"), own["tflite"]], tmp_path)


@pytest.mark.parametrize("quantize", ["none", "int8"])
@pytest.mark.parametrize("label", [-1, 5])
def test_tflite_refuses_a_label_out_of_range(gan, quantize, label):
    signature = Interpreter(str(gan.report("tflite", quantize).path)).get_signature_runner("serving_default")
    with pytest.raises(RuntimeError, match="GATHER"):
        signature(latent=np.zeros((1, 128), np.float32), label=np.int32([label]))


def test_names_and_preprocessing_travel_with_both_formats(gan, star):
    with zipfile.ZipFile(gan.report("tflite", "int8").path) as archive:
        described = json.loads(archive.read("metadata.json"))
    assert (described["names"], described["quantize"]) == (gan.options["names"], "int8")
    assert described["inputs"]["label"] == {"dtype": "int32", "shape": [None]}

    described = json.loads((star.path / "assets.extra/metadata.json").read_text())
    assert (described["image_shape"], described["preprocessing"]["crop_fraction"]) == ([32, 32, 3], 0.8)
    assert described["datasets"] == [
        {"kind": "classes", "domains": [0, 1], "exclusive": [], "mask": 5},
        {"kind": "attributes", "domains": [2, 3, 4], "exclusive": [[2, 4]], "mask": 6},
    ]


def test_the_report_describes_the_file(gan):
    reports = [gan.report(*kind) for kind in checks.KINDS[1:]]
    assert [each.size_bytes for each in reports] == [each.path.stat().st_size for each in reports]
    assert reports[0].size_bytes > reports[1].size_bytes > reports[2].size_bytes
    assert reports[0].psnr > reports[2].psnr >= 30 and reports[2].latency_ms > 0
    assert f"PSNR {reports[2].psnr:.1f} dB" in str(reports[2])
