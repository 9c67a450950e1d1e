import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from gsgan_keras.data import Preprocessing, decoding, load
from gsgan_keras.labels import LabelSet
from tests.data import messy


def test_every_messy_image_looks_as_a_viewer_shows_it(tmp_path):
    expected = messy.build(tmp_path)
    data = load(tmp_path, Preprocessing(messy.SIDE))
    assert list(data.names) == sorted(expected)
    assert data.label_space == LabelSet("classes", names=messy.CLASSES)
    inside = np.ix_(*[np.r_[4:12, 20:28]] * 2)
    wrong = {}
    for name, image, label in zip(data.names, data.images, data.labels, strict=True):
        assert messy.CLASSES[label] == name.split("/")[1]
        error = np.abs(image.astype(int) - expected[name].pixels)
        if error[inside].max() > 4 if expected[name].lossy else error.any():
            wrong[name] = error[inside].max()
    assert not wrong
    assert data.notes == (
        "Using the train split, not val; `split` picks another, or all.",
        "Not images: README.txt.",
        "Left out 1 class with no images: empty.",
    )


def test_fingerprint_follows_the_content_alone(tmp_path, zip_up):
    messy.build(tmp_path / "a")
    first = load(tmp_path / "a").fingerprint
    assert load(zip_up(tmp_path / "a", tmp_path / "a.zip", prefix="wrapper/")).fingerprint == first
    moved = (tmp_path / "a").rename(tmp_path / "b")
    (moved / "train/scans/grey.png").touch()
    assert load(moved).fingerprint == first
    (moved / "train/scans").rename(moved / "train/scans2")
    renamed = load(moved).fingerprint
    Image.new("L", (32, 32)).save(moved / "train/scans2/grey.png")
    assert len({first, renamed, load(moved).fingerprint}) == 3


@pytest.mark.parametrize("good", [2, 20], ids=["in memory", "cached"])
def test_bad_files_are_named_and_skipped_only_on_request(tree, refusal, good):
    folder = tree(*[f"{'az'[number % 2]}/{number:02}.png" for number in range(good)])
    (folder / "m").mkdir()
    for name, contents in messy.bad_files().items():
        (folder / "m" / name).write_bytes(contents)
    (folder / "m/link.png").symlink_to("gone.png")
    for _ in ("cold", "warm"):
        message = refusal(load, folder)
        assert all(f"m/{name} (" in message for name in [*messy.bad_files(), "link.png"])
        assert "`skip_bad_images=True`" in message
        assert message.count("over the limit of 120 megapixels") == 2
    data = load(folder, skip_bad_images=True)
    assert data.label_space.names == ("a", "z")
    shades = data.images[:, 0, 0, 0].tolist()
    assert [
        f"{'az'[label]}/{shade - 1:02}.png" for label, shade in zip(data.labels, shades, strict=True)
    ] == [*data.names]
    assert len(data) == good
    assert all(name in data.describe() for name in messy.bad_files())


def test_heic_is_read_with_its_extra_and_otherwise_names_it(tmp_path, refusal, monkeypatch):
    Image.fromarray(messy.COLOUR).save(tmp_path / "IMG_1.HEIC", "HEIF", quality=95)
    assert np.abs(load(tmp_path).images[0, 8::16, 8::16].astype(int) - messy.COLOUR[8::16, 8::16]).max() < 6
    monkeypatch.setattr(decoding, "READS_HEIC", False)
    assert "gsgan-keras[heic]" in refusal(load, tmp_path, skip_bad_images=True)


@pytest.mark.parametrize("count", [2, 150], ids=["in memory", "cached"])
@pytest.mark.parametrize(
    ("dtype", "black", "white"),
    [("u2", 0, 4095), ("u2", 3000, 3900), ("i4", -1000, 3080), ("f4", 1000, 1400)],
)
def test_one_scale_serves_a_set_of_deep_images(tmp_path, count, dtype, black, white):
    levels = np.linspace(0, 1, 1024).reshape(32, 32)
    for number in range(count):  # Only the last reaches white.
        pixels = black + (white - black) * levels / (1 if number == count - 1 else 2)
        Image.fromarray(pixels.astype(dtype)).save(tmp_path / f"{number:03}.tif")
    for _ in ("cold", "warm"):
        data = load(tmp_path)
        assert np.abs(data.images[[0, -1], ..., 0] - np.stack([levels / 2, levels]) * 255).max() < 1
        assert f"{black} is black and {white} is white" in data.describe()


def test_the_summary_tells_what_would_surprise(tree, tmp_path):
    summary = load(tree("img/1.png", "mask/1.png", "mask/2.png", size=(16, 8)), labels=False).describe()
    assert all(part in summary for part in ("img (1), mask (2)", "drops half", "nearly flat"))
    Image.fromarray(messy.COLOUR).save(tmp_path / "plain.png")
    assert load(tmp_path / "plain.png").describe() == "1 image, 32x32, colour"


def test_white_icons_stay_visible(tmp_path):
    alpha = messy.quadrants([255, 0, 0, 255])
    Image.fromarray(np.dstack([np.full_like(messy.COLOUR, 255), alpha])).save(tmp_path / "icon.png")
    np.testing.assert_array_equal((data := load(tmp_path)).images[0, ..., 0], alpha)
    assert "on black" in data.describe()


@pytest.mark.parametrize(
    ("shape", "sizes", "size"),
    [
        ((28, 28), (32, 64), 32),
        ((100, 70), (32, 64, 128), 64),
        ((300, 200), (32, 128), 128),
        ((50, 45), (), 45),
    ],
)
def test_size_is_chosen_by_the_data(tree, shape, sizes, size):
    tree("odd one.png", size=(500, 500))
    data = load(tree("a.png", "b.png", size=shape), sizes=sizes)
    assert data.images.shape == (3, size, size, 1)
    assert data.preprocessing == Preprocessing(size, 1, None, 1.0)


def test_one_colour_image_among_many_grey_ones_gives_colour(tree):
    folder = tree(*[f"{number:03}.png" for number in range(200)])
    Image.new("RGB", (8, 8), (9, 9, 9)).save(folder / "000.png")
    assert load(folder).images.shape[-1] == 1
    for name in ("001.png", "002.png", "003.png"):  # The survey's sample can't hold them all.
        Image.new("RGB", (8, 8), (255, 0, 0)).save(folder / name)
        assert load(folder).images[int(name[:3]), 0, 0].tolist() == [255, 0, 0]
        assert load(folder, Preprocessing(channels=1)).images[int(name[:3]), 0, 0].tolist() == [76]
        Image.new("L", (8, 8)).save(folder / name)


def test_threads_keep_the_order(tree):
    data = load(tree(*[f"{number:03}.png" for number in range(150)], size=(128, 128)), Preprocessing(8))
    assert data.images[:, 0, 0, 0].tolist() == list(range(1, 151))


def test_the_training_crop_frames_a_photo_of_any_size_alike(tmp_path, refusal):
    framed = np.pad(messy.COLOUR, ((16, 16), (24, 24), (0, 0)))
    Image.fromarray(framed).save(tmp_path / "train.png")
    Image.fromarray(framed.repeat(5, 0).repeat(5, 1)).save(tmp_path / "photo.png")
    trained = load(tmp_path / "train.png", Preprocessing(crop_size=32))
    np.testing.assert_array_equal(trained.images[0], messy.COLOUR)
    saved = Preprocessing(**json.loads(json.dumps(vars(trained.preprocessing))))
    assert saved == Preprocessing(32, 3, 32, 0.5)
    photo = load(tmp_path / "photo.png", saved)
    assert photo.preprocessing == saved
    np.testing.assert_array_equal(photo.images[0, ::31, ::31], messy.COLOUR[::31, ::31])
    assert "`crop_size=65` is larger" in refusal(load, tmp_path / "train.png", Preprocessing(crop_size=65))


@pytest.mark.parametrize(("field", "value"), [("image_size", 0), ("channels", 2), ("crop_size", -1)])
def test_impossible_preprocessing_names_its_flag(refusal, field, value):
    assert f"`{field}`" in refusal(Preprocessing, **{field: value})


def test_loading_needs_no_deep_learning_library():
    script = (
        "import sys, gsgan_launcher; gsgan_launcher.running = True;"
        "from gsgan_keras.data import load; load('builtin:fashion');"
        "print(sorted({'keras', 'tensorflow', 'tensorflow_datasets', 'lmdb'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
