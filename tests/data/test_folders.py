import os
import shutil
import zipfile

import pytest

from gsgan_keras.data import load
from tests.data import messy


def classes(data):
    return None if data.labels is None else [data.label_space.names[label] for label in data.labels]


LAYOUTS = {
    "flat": ({"a.png": None, "b.png": None}, []),
    "sorted by name": ({"B/1.png": "B", "a b/1.png": "a b", "a/1.png": "a"}, []),
    "wrapped and nested": ({"x/y/cat/2019/1.png": "cat", "x/y/dog/1.png": "dog"}, []),
    "one class": ({"cats/1.png": "cats"}, []),
    "a class called train": ({"tram/1.png": "tram", "train/1.png": "train"}, []),
    "words that are no splits": (
        {"test_tube/1.png": "test_tube", "train_station/1.png": "train_station"},
        [],
    ),
    "splits": ({"x/Train/a/1.png": "a", "x/Train/b/1.png": "b"}, ["x/valid/c/1.png", "x/cover.png"]),
    "flat splits": ({"train/1.png": None}, ["test/1.png"]),
    "train alone": ({"train/1.png": None}, []),
    "doubled": ({"train/train/1.png": None}, ["test/test/1.png"]),
    "prefixed": ({"seg_train/a/1.png": "a", "seg_train/b/1.png": "b"}, ["seg_test/a/1.png"]),
    "beside another": ({"s_train/a/1.png": "a", "s_train/b/1.png": "b"}, ["s_test/a/1.png", "s_pred/1.png"]),
    "numbered test": ({"train/1.png": None}, ["test1/1.png"]),
    "a level down": ({"d/train/a/1.png": "a", "d/train/b/1.png": "b"}, ["d/test/a/1.png", "docs/logo.png"]),
    "splits in classes": (
        {"a/test/1.png": "a", "a/train/1.png": "a", "b/train/1.png": "b", "b/val/1.png": "b"},
        [],
    ),
    "numbered classes": ({"00000/1.png": "00000", "00001/1.png": "00001"}, []),
    "years": ({"2019/1.png": "2019", "2020/2.png": "2020"}, []),
    "two domains": ({"trainA/1.png": "A", "trainB/1.png": "B"}, ["testA/1.png", "testB/1.png"]),
}


@pytest.mark.parametrize("zipped", [False, True], ids=["folder", "zip"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(tree, zip_up, tmp_path, layout, zipped):
    used, unused = LAYOUTS[layout]
    folder = tree(*used, *unused)
    data = load(zip_up(folder, tmp_path / "x.ZIP") if zipped else folder)
    assert dict(zip(data.names, classes(data) or [None] * len(data), strict=True)) == used
    assert list(data.label_space.names) == sorted(set(used.values()) - {None})
    assert [[*used][shade - 1] for shade in data.images[:, 0, 0, 0]] == list(data.names)
    assert bool(data.notes) == bool(unused)


def test_split_picks_another(tree, refusal):
    folder = tree("train/a/1.png", "train/b/1.png", "validation/a/1.png", "test/b/1.png")
    assert list(load(folder, split="val").names) == ["validation/a/1.png"]
    assert load(folder, split="all").counts() == {"a": 2, "b": 2}
    assert "test, train, val, all" in refusal(load, folder, split="other")
    assert "Leave out `split`" in refusal(load, folder / "train", split="val")
    assert "`split`" in refusal(load, tree("val/1.png", "test/1.png", root="held out"))


def test_an_image_outside_the_classes_matters_only_for_labels(tree, refusal):
    folder = tree("cat/1.png", "test/1.png", "cover.png")
    assert "no class for cover.png" in refusal(load, folder)
    assert len(load(folder, labels=False, attribute_file="missing.csv", attributes=["x"])) == 3


def test_a_flat_folder_and_its_zip_have_one_fingerprint(tree, zip_up, tmp_path):
    folder = tree("1.png", "2.png")
    assert load(zip_up(folder, tmp_path / "x.zip", "photos/")).fingerprint == load(folder).fingerprint


def test_zips_in_a_folder_are_merged(tree, zip_up, tmp_path):
    for part in "12":
        zip_up(tree(f"a/{part}.png", f"b/{part}.png", root=part), tmp_path / f"zips/part-{part}.zip")
    (tmp_path / "zips/README.md").write_text("About")
    assert load(tmp_path / "zips").counts() == {"a": 2, "b": 2}
    zip_up(tree("b/1.png", root="3"), tmp_path / "zips/part-3.zip")  # The same name for another image.
    assert load(tmp_path / "zips").counts() == {"a": 2, "b": 3}


def test_zips_can_be_classes_or_splits(tree, zip_up, tmp_path):
    for name in ("cat", "dog"):
        zip_up(tree("1.png"), tmp_path / f"pets/{name}.zip")
    assert classes(load(tmp_path / "pets")) == ["cat", "dog"]
    for name in ("train", "test"):
        zip_up(tree(f"a/{name}.png", root=name), tmp_path / f"splits/pets-{name}.zip")
    assert list(load(tmp_path / "splits").names) == ["train/a/train.png"]


@pytest.mark.parametrize("unpacked_to", ["", "pets/"])
def test_a_zip_beside_its_unpacked_files_counts_once(tree, zip_up, tmp_path, unpacked_to):
    zip_up(tree("a/1.png", "b/1.png", root="original"), tmp_path / "data/pets.zip")
    data = load(tree(f"{unpacked_to}a/1.png", f"{unpacked_to}b/1.png"))
    assert data.counts() == {"a": 1, "b": 1}
    assert "Left out" in data.describe()


def test_links_pipes_and_undecodable_names(tree):
    folder = tree("a/1.png", os.fsdecode(b"caf\xe9/1.png"))
    (folder / "a/loop").symlink_to(folder)
    (folder / "b").symlink_to(tree("1.png", root="elsewhere"))
    os.mkfifo(folder / "a/pipe.png")
    assert classes(load(folder)) == ["a", "b", "caf\\xe9"]


def test_sources_that_hold_no_images(tmp_path, refusal):
    assert "does not exist" in refusal(load, tmp_path / "missing")
    assert "empty" in refusal(load, "")
    assert "Found no images" in refusal(load, tmp_path)
    (tmp_path / "data.7z").write_bytes(b"7z")
    assert "It holds data.7z" in refusal(load, tmp_path)


def test_shards_are_not_classes(tree):
    flat = load(
        tree("00000/img0.png", "00000/img1.png", "00001/img2.png", "00001/img3.png", "00002/img4.png")
    )
    assert flat.labels is None and "shards" in flat.describe()
    assert classes(load(tree("part1/a/1.png", "part1/b/2.png", "part2/a/3.png", root="parts"))) == [*"aba"]


@pytest.mark.parametrize("name", ["data", "data - Copy"])
def test_a_copy_of_the_set_inside_itself_counts_once(tree, tmp_path, name):
    folder = tree("a/1.png", "b/1.png")
    shutil.copytree(folder, tmp_path / "copy").rename(folder / name)
    assert (data := load(folder)).counts() == {"a": 1, "b": 1} and f"Left out {name}/" in data.describe()
    (folder / name / "b/1.png").write_bytes(messy.encode(messy.GREY, "PNG"))  # No longer a copy.
    assert len(load(folder)) == 4


@pytest.mark.parametrize("format", ["tar", "gztar", "xztar"])
def test_a_tar_is_its_folder(tree, tmp_path, refusal, cache, format):
    folder = tree(*[f"{'ab'[number % 2]}/{number}.png" for number in range(20)])
    path = tmp_path / shutil.make_archive(tmp_path / "tars/x", format, folder)
    assert load(path).fingerprint == load(path.parent).fingerprint == load(folder).fingerprint
    assert len(load(shutil.copytree(path.parent, folder, dirs_exist_ok=True))) == 20
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 + 7])
    assert "cut short" in refusal(load, path)


def test_zip_names_from_other_systems(tmp_path):
    path = tmp_path / "x.zip"
    with zipfile.ZipFile(path, "w") as archive:
        for name in ("win\\1.png", "UU/1.png", "DOS/1.png", "../../up/1.png"):
            archive.writestr(name, messy.encode(messy.GREY, "PNG"))
    unflagged = path.read_bytes().replace(b"UU/", "é/".encode()).replace(b"DOS/", "Tür/".encode("cp437"))
    path.write_bytes(unflagged)
    assert load(path).label_space.names == ("Tür", "up", "win", "é")


def test_damaged_zips(tree, zip_up, tmp_path, refusal):
    folder = tree("1.png", "2.png")
    path = zip_up(folder, tmp_path / "x.zip", compression=zipfile.ZIP_STORED)
    whole = path.read_bytes()
    for contents in (b"", whole[:-30]):
        path.write_bytes(contents)
        assert "not a whole zip" in refusal(load, path)
    path.write_bytes(whole.replace(b"IEND", b"IENX", 1))
    assert "2.png (damaged inside the zip)" in refusal(load, path)
    flags = whole.index(b"PK\1\2") + 8
    path.write_bytes(whole[:flags] + b"\1" + whole[flags + 1 :])
    assert "password" in refusal(load, path)
    assert "Unpack it" in refusal(load, zip_up(folder, path, compression=zipfile.ZIP_LZMA))
