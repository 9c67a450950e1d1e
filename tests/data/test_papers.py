"""The papers' datasets, in the layouts in which they are distributed."""

import gzip
import os
import pickle
import shutil
import struct
import sys

import numpy as np
import pytest

from gsgan_keras.data import load
from tests.data import messy

FACES = [f"{number:06}.jpg" for number in range(1, 5)]
ATTRIBUTES = "4\nBald Young \n000001.jpg -1  1\n000002.jpg  1  1\n000003.jpg  1 -1\n000004.jpg -1 -1\n"
PARTITION = "000001.jpg 0\n000002.jpg 0\n000003.jpg 1\n000004.jpg 2\n"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def check_celeba(source):
    train = load(source)
    assert train.label_space.names == ("Bald", "Young")
    assert train.labels.tolist() == [[0, 1], [1, 1]]
    assert train.images[:, 0, 0, 0].tolist() == [1, 2]
    assert load(source, split="val").labels.tolist() == [[1, 0]]
    assert load(source, split="test", labels=False).images[:, 0, 0, 0].tolist() == [4]
    assert len(load(source, split="all")) == 4


def test_celeba_from_its_authors(tree, zip_up, tmp_path):
    root = tmp_path / "CelebA"
    images = tree(*FACES, root="CelebA/Img/img_align_celeba")
    archive = zip_up(images, root / "Img/img_align_celeba.zip", "img_align_celeba/")
    write(root / "Anno/list_attr_celeba.txt", ATTRIBUTES)
    write(root / "Eval/list_eval_partition.txt", PARTITION)
    for source in (root, images, archive):
        check_celeba(source)


def test_celeba_from_kaggle(tree, zip_up, tmp_path):
    root = tmp_path / "archive"
    images = tree(*FACES, root="archive/img_align_celeba/img_align_celeba")
    rows = [",".join(line.split()) for line in ATTRIBUTES.splitlines()[1:]]
    write(root / "list_attr_celeba.csv", "image_id," + "\r\n".join(rows))
    write(root / "list_eval_partition.csv", "image_id,partition\n" + PARTITION.replace(" ", ","))
    for source in (root, images, zip_up(root, tmp_path / "archive.zip")):
        check_celeba(source)


def test_celeba_tables_leave_a_neighbouring_dataset_alone(tree, tmp_path):
    write(tmp_path / "list_attr_celeba.txt", ATTRIBUTES)
    write(tmp_path / "list_eval_partition.txt", PARTITION)
    assert load(tree("happy/000001.jpg", "sad/000004.jpg")).counts() == {"happy": 1, "sad": 1}
    assert load(tree("me.jpg", root="photos")).labels is None


def test_tiny_imagenet(tree, zip_up, tmp_path):
    train = ["train/n02/images/n02_0.JPEG", "train/n01/images/n01_0.JPEG"]
    root = tree(*train, "val/images/val_0.JPEG", "val/images/val_1.JPEG", "test/images/test_0.JPEG")
    write(root / "train/n01/n01_boxes.txt", "n01_0.JPEG\t0\t0\t63\t63\n")
    write(root / "wnids.txt", "n02\nn01\n")
    write(root / "val/val_annotations.txt", "val_0.JPEG\tn02\t0\t32\t44\t62\nval_1.JPEG\tn01\t5\t5\t9\t9\n")
    for source in (root, zip_up(root, tmp_path / "tiny.zip", "tiny-imagenet-200/")):
        data = load(source)
        assert data.label_space.names == ("n01", "n02")
        assert (data.labels.tolist(), data.images[:, 0, 0, 0].tolist()) == ([0, 1], [2, 1])
        assert load(source, split="val").labels.tolist() == [1, 0]
        assert load(source, split="test").labels is None
    assert load(root / "val").labels.tolist() == [1, 0]


PIXELS = np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), np.uint8)
PLANES = PIXELS.transpose(0, 3, 1, 2).reshape(3, -1)
CIFARS = {
    "10, binary": {
        "data_batch_1.bin": b"\1" + PLANES[0].tobytes(),
        "data_batch_2.bin": b"\0" + PLANES[1].tobytes(),
        "test_batch.bin": b"\1" + PLANES[2].tobytes(),
        "batches.meta.txt": b"zebra\nant\n\n",
    },
    "100, binary": {
        "train.bin": b"\7\1" + PLANES[0].tobytes() + b"\7\0" + PLANES[1].tobytes(),
        "test.bin": b"\7\1" + PLANES[2].tobytes(),
        "fine_label_names.txt": b"zebra\nant\n",
    },
    "10, Python": {
        "data_batch_1": pickle.dumps({b"data": PLANES[:2].copy(), b"labels": [1, 0]}, 2),
        "test_batch": pickle.dumps({b"data": PLANES[2:].copy(), b"labels": [1]}, 2),
        "batches.meta": pickle.dumps({b"label_names": [b"zebra", b"ant"]}, 2),
    },
    "100, Python": {
        "train": pickle.dumps({"data": PLANES[:2].copy(), "fine_labels": [1, 0], "coarse_labels": [7, 7]}, 5),
        "test": pickle.dumps({"data": PLANES[2:].copy(), "fine_labels": [1]}, 4),
        "meta": pickle.dumps({"fine_label_names": ["zebra", "ant"]}),
    },
}


@pytest.mark.parametrize("form", CIFARS)
def test_cifar(tmp_path, form):
    (folder := tmp_path / "download/cifar").mkdir(parents=True)
    for name, contents in CIFARS[form].items():
        (folder / name).write_bytes(contents)
    archive = shutil.make_archive(folder, "gztar", folder.parent, "cifar")
    for source in (folder, folder.parent, archive):
        data = load(source)
        np.testing.assert_array_equal(data.images, PIXELS[:2])
        assert (data.label_space.names, data.labels.tolist()) == (("zebra", "ant"), [1, 0])
        np.testing.assert_array_equal(load(source, split="test").images, PIXELS[2:])


def test_a_pickle_runs_none_of_its_code(tmp_path, refusal):
    class Program:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "data_batch_1").write_bytes(pickle.dumps({"data": Program()}))
    assert "it would run" in refusal(load, tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_mnist(tmp_path, pack, refusal):
    suffix = "" if pack is bytes else ".gz"
    for split, rows, labels in (("train", PIXELS[:2], [7, 3]), ("t10k", PIXELS[2:], [3])):
        images = struct.pack(">4i", 2051, len(rows), 32, 32) + rows[..., 0].tobytes()
        (tmp_path / f"{split}-images-idx3-ubyte{suffix}").write_bytes(pack(images))
        labels = struct.pack(">2i", 2049, len(rows)) + bytes(labels)
        (tmp_path / f"{split}-labels-idx1-ubyte{suffix}").write_bytes(pack(labels))
    np.testing.assert_array_equal((data := load(tmp_path)).images, PIXELS[:2, ..., :1])
    assert (data.label_space.names, data.labels.tolist()) == (("3", "7"), [1, 0])
    assert len(load(tmp_path, split="test")) == 1
    (tmp_path / f"t10k-images-idx3-ubyte{suffix}").write_bytes(pack(images[:-5]))
    assert "Download it again" in refusal(load, tmp_path, split="test")


def test_rafd_has_the_expression_in_each_name(tree):
    names = [
        f"Rafd090_0{i}_Caucasian_female_{mood}_frontal.jpg" for i, mood in enumerate(("sad", "angry", "sad"))
    ]
    assert load(tree(*names)).counts() == {"angry": 1, "sad": 2}


def write_lsun(folder, shades):
    lmdb = pytest.importorskip("lmdb")
    with lmdb.open(str(folder)) as environment, environment.begin(write=True) as transaction:
        for shade in shades:
            contents = messy.encode(np.full((40, 60, 3), shade, np.uint8), "WEBP", lossless=True)
            transaction.put(f"{shade:040x}".encode(), contents)
    return folder


def test_lsun(tmp_path):
    church = write_lsun(tmp_path / "church_outdoor_train_lmdb", range(20))
    write_lsun(tmp_path / "church_outdoor_val_lmdb", [99])
    for source in (church, church / "data.mdb", tmp_path):
        data = load(source)
        assert data.images[:, 0, 0, 0].tolist() == list(range(20)) and data.labels is None
    assert load(tmp_path, split="val").images[:, 0, 0, 0].tolist() == [99]
    write_lsun(tmp_path / "tower_train_lmdb", [50])
    assert load(tmp_path).counts() == {"church_outdoor": 20, "tower": 1}


def test_lsun_faults(tmp_path, refusal, monkeypatch):
    folder = write_lsun(tmp_path / "tower_train_lmdb", range(200))
    for size in ((folder / "data.mdb").stat().st_size - 8192, 100):
        os.truncate(folder / "data.mdb", size)
        assert "Download it again" in refusal(load, folder)
    monkeypatch.setitem(sys.modules, "lmdb", None)
    assert "gsgan-keras[lsun]" in refusal(load, folder)
