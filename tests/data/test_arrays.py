import json

import numpy as np
import pytest

from gsgan_keras.data import Preprocessing, load
from gsgan_keras.labels import LabelSet

IMAGES = np.random.default_rng(0).integers(0, 256, (4, 8, 8, 3), np.uint8)


@pytest.fixture
def npz(tmp_path):
    def load_arrays(options=None, **arrays):
        np.savez_compressed(tmp_path / "x.npz", **{"images": IMAGES} | arrays)
        return load(tmp_path / "x.npz", sizes=(), **options or {})

    return load_arrays


def test_builtin_fashion(refusal):
    data = load("builtin:fashion")
    assert data.images.shape == (6000, 32, 32, 1)
    assert (data.images.dtype, data.labels.dtype) == (np.uint8, np.int32)
    assert data.describe().startswith("6,000 images, 32x32, grey\n10 classes: T-shirt/top (600), Trouser")
    assert set(data.counts().values()) == {600}
    native = load("builtin:fashion", sizes=())
    # Fashion-MNIST's first training image, an ankle boot.
    assert (native.images[0].sum(), native.label_space.names[native.labels[0]]) == (76247, "Ankle boot")
    assert "Did you mean 'fashion'" in refusal(load, "builtin:fashon")


@pytest.mark.parametrize(
    "stored",
    [
        IMAGES,
        np.asfortranarray(IMAGES),
        IMAGES.transpose(0, 3, 1, 2),
        np.concatenate([IMAGES, np.full_like(IMAGES[..., :1], 255)], axis=3),
        IMAGES.astype(">i8"),
        IMAGES.astype(np.uint16) * 257,
        IMAGES.astype(np.float32),
        (IMAGES / 255).astype(np.float16),
        IMAGES / 127.5 - 1,
        IMAGES / 50 - 2,
        IMAGES.astype(np.int16) * 8 - 1000,
        IMAGES / 1e3 + 1e6,
    ],
)
def test_ways_to_store_images(npz, stored):
    data = npz(images=stored, latents=np.zeros((4, 128)))
    np.testing.assert_array_equal(data.images, IMAGES)
    assert data.labels is None and data.label_space.kind == "none"
    assert data.names[-1] == "000003" and data.names[:1] == ["000000"]


@pytest.mark.parametrize("stored", [IMAGES[..., 0], IMAGES[..., :1], IMAGES[..., :1].repeat(3, 3)])
def test_grey_arrays(npz, stored):
    np.testing.assert_array_equal(npz(images=stored).images, IMAGES[..., :1])
    coloured = npz({"preprocessing": Preprocessing(channels=3)}, images=stored)
    np.testing.assert_array_equal(coloured.images, IMAGES[..., :1].repeat(3, 3))


@pytest.mark.parametrize(
    ("arrays", "names"),
    [
        ({"labels": [1, 0, 2, 1]}, "012"),
        ({"labels": [[1], [0], [2], [1]]}, "012"),
        ({"labels": [1.0, 0.0, 2.0, 1.0]}, "012"),
        ({"labels": np.eye(3)[[1, 0, 2, 1]]}, "012"),
        ({"labels": [7, 3, 10**12, 7]}, ["3", "7", "1000000000000"]),
        ({"labels": list("bacb")}, "abc"),
        ({"labels": np.array(list("yzxy"), "S"), "class_names": list("zyx")}, "zyx"),
        ({"labels": [2, 0, 3, 2], "class_names": list("z_yx")}, "zyx"),
    ],
)
def test_ways_to_store_classes(npz, arrays, names):
    data = npz(**arrays)
    assert data.label_space == LabelSet("classes", names=tuple(names))
    assert data.labels.tolist() == [1, 0, 2, 1] and data.labels.dtype == np.int32


def test_attribute_matrix(npz):
    options = {"attributes": ["c", "a"], "exclusive": [["a", "c"]]}
    data = npz(options, labels=[[1, 1, -1], [-1, -1, -1], [-1, 1, 1], [1, -1, -1]], class_names=list("abc"))
    assert data.label_space == LabelSet("attributes", 2, [[1, 0]], ["c", "a"])
    assert data.labels.tolist() == [[0, 1], [0, 0], [1, 0], [0, 1]] and data.labels.dtype == np.uint8
    assert LabelSet(**json.loads(json.dumps(data.label_space.to_json()))) == data.label_space


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"labels": [0, 1, -1, 0]}, "value -1"),
        ({"labels": [0, 1, 0.5, 0]}, "value 0.5"),
        ({"labels": [0, 1, np.nan, 0]}, "value nan"),
        ({"labels": [0, 1, 2, 0], "class_names": ["a", "b"]}, "from 0 to 1"),
        ({"labels": [0, 1, 1, 0], "class_names": ["a", "a"]}, "twice"),
        ({"labels": list("abca"), "class_names": ["a", "b"]}, "Unknown class 'c'"),
        ({"labels": [0, 1]}, "for 4 images"),
        ({"labels": np.full((4, 2), 0.5)}, "only 0 and 1"),
        ({"labels": np.array([{}] * 4)}, "numbers or strings"),
    ],
)
def test_bad_labels_matter_only_when_wanted(npz, refusal, arrays, cause):
    assert cause in refusal(npz, **arrays)
    assert len(npz({"labels": False}, **arrays)) == 4


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        (IMAGES.reshape(4, -1), "shape (4, 192)"),
        (IMAGES[0], "shape (8, 8, 3)"),
        (IMAGES[:0], "at least one image"),
        (np.array([{}]), "Save numbers"),
    ],
)
def test_bad_images(npz, refusal, images, cause):
    assert cause in refusal(npz, images=images)


def test_other_ways_to_save_arrays(tmp_path, refusal):
    np.save(tmp_path / "x.npy", IMAGES)
    np.savez(tmp_path / "unnamed.npz", IMAGES)
    for name in ("x.npy", "unnamed.npz"):
        np.testing.assert_array_equal(load(tmp_path / name, sizes=()).images, IMAGES)
    path = tmp_path / "keras.npz"
    np.savez(path, x_train=IMAGES[:3], y_train=[[1], [0], [1]], x_test=IMAGES[3:], y_test=[[0]])
    assert (load(path).labels.tolist(), len(load(path, split="test"))) == ([1, 0, 1], 1)
    np.testing.assert_array_equal(load(path, split="all", sizes=()).images, IMAGES[[3, 0, 1, 2]])
    (tmp_path / "x.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-9])
    assert "not a whole .npy" in refusal(load, tmp_path / "x.npy")


def test_other_files_called_npz(tmp_path, refusal):
    path = tmp_path / "x.npz"
    np.savez(path, a=IMAGES, b=IMAGES)
    assert "it has: a, b" in refusal(load, path)
    np.savez(path, images=IMAGES)
    whole = path.read_bytes()
    for contents in (whole[:500], whole[:500] + bytes(8) + whole[508:]):
        path.write_bytes(contents)
        assert "not a whole .npz" in refusal(load, path)


def test_label_names_are_found_in_either_unicode_form(refusal):
    space = LabelSet("classes", names=("tea", "café"))
    assert space.index("cafe\N{COMBINING ACUTE ACCENT}") == 1
    assert "Choose from: tea, café" in refusal(space.index, "cocoa")
    assert "no classes" in refusal(LabelSet("none").index, "tea")
