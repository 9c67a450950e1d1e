"""Under the defaults, no work is lost and nothing outside a run is touched."""

import io
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gsgan_keras as gs
from gsgan_keras.runs import checkpoints, history
from gsgan_keras.runs.folder import RunFolder
from gsgan_keras.runs.resolving import default_run_dir
from tests.support import ROOT, random_images

pytestmark = pytest.mark.xdist_group("commands")
LIGHT = ["--discriminator=paper", "--width=2", "--batch_size=4", "--shortcut=sngan", "--augment=none"]


def photos(folder, count=6, seed=0):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for index, image in enumerate(random_images(count, 32, seed=seed)):
        Image.fromarray(image).save(Path(folder, f"{seed}-{index}.png"))


@pytest.fixture
def run(gan_run, tmp_path):
    return shutil.copytree(gan_run, tmp_path / "run")


def test_more_steps_keep_the_finished_state_and_every_sheet_can_be_opened(gsgan):
    photos("photos")
    train = ("train", "--data=photos", *LIGHT, "--decay_steps=2", "--keep_checkpoints=1", "--sample_every=1")
    gsgan(*train, "--steps=2")
    finished = gs.load_run("runs/photos").model.generate(2, seed=0)
    gsgan(*train, "--steps=5")
    assert "rises from 0 to 0.0004" in gsgan.errors
    folder = RunFolder("runs/photos")
    assert [path.name for path in folder.saved_steps()] == ["step-00000005.npz", "step-00000002.npz"]
    np.testing.assert_array_equal(gs.load_run(folder.path, 2).model.generate(2, seed=0), finished)

    gsgan("sample", "--run_dir=runs/photos", "--checkpoint=3", "--out=three.png")
    sheet = np.asarray(Image.open(folder.sheet(3)))
    np.testing.assert_array_equal(
        gs.load_run(folder.path, 3).model.generate(1, seed=0)[0], sheet[:64:2, :64:2]
    )

    frozen = ("--g_learning_rate=0", "--steps=1", "--run_dir=again", "--init_from=runs/photos")
    gsgan("train", "--data=photos", *frozen, "--init_checkpoint=2")
    ours, theirs = checkpoints.read_newest(RunFolder("again"))[0], checkpoints.read(folder.checkpoint(2))
    np.testing.assert_array_equal(ours["generator/stem/kernel"], theirs["generator/stem/kernel"])
    assert "--init_from" in gsgan("train", "--data=photos", "--init_checkpoint=2", "--run_dir=b", fails=True)


def test_new_photos_get_the_command_that_goes_on_and_other_photos_their_own_folder(gsgan, tmp_path):
    photos("a/it's mine.v1")
    train = ("train", *LIGHT, "--steps=1")
    gsgan(*train, "--data=a/it's mine.v1")
    photos("a/it's mine.v1", 3, seed=1)
    message = gsgan(*train, "--data=a/it's mine.v1", fails=True)
    assert "3 images more" in message and not re.search("[0-9a-f]{12}", message)
    assert "in runs/it's mine.v1-2" in gsgan(*shlex.split(message.partition("weights: gsgan ")[2]))

    for other, expected in (("b/it's mine.v1", "it's mine.v1-3"), ("a/it's mine.v2", "it's mine.v2")):
        photos(other, seed=2)
        assert default_run_dir(other) == f"runs/{expected}"
    assert (
        default_run_dir("a/it's mine.v1") == "runs/it's mine.v1-2"
    )  # The same command again resumes the new run.


def test_a_run_inside_its_data_resumes(gsgan):
    photos(".")
    gsgan("train", "--data=.", *LIGHT, "--steps=1")
    assert "Resuming at step 1" in gsgan("train", "--data=.", *LIGHT, "--steps=2")


@pytest.mark.parametrize("name", ["history.jsonl", "samples/step-00000002.png", "tensorboard", ".lock"])
def test_a_link_in_a_run_folder_is_never_followed(name, gsgan, run, feature_net, tmp_path):
    (secret := tmp_path / "secret").write_text("mine")
    if (run / name).exists():
        shutil.move(run / name, tmp_path / "moved")
    (run / name).symlink_to(secret)
    page = (run / "report.html").read_bytes()
    assert "is a link" in gsgan("train", "--run_dir=run", "--steps=3", fails=True)
    gsgan("evaluate", "--run_dir=run", "--real=builtin:fashion", f"--feature_net={feature_net}", "--count=20")
    assert (secret.read_text(), (run / "report.html").read_bytes()) == ("mine", page)


def test_a_resume_runs_no_program_that_the_folder_names(gsgan, run):
    manifest = json.loads((run / "run.json").read_text())
    (run / "net").mkdir()
    (run / "net/saved_model.pb").touch()
    for net in ("run/net", "inception:run/net"):
        manifest["settings"]["feature_net"] = net
        (run / "run.json").write_text(json.dumps(manifest))
        assert "is a program" in gsgan("train", "--run_dir=run", "--steps=3", fails=True)


def test_the_report_keeps_all_scores_and_holds_no_absolute_path(gsgan, run, feature_net):
    with (run / "history.jsonl").open("a") as file:
        file.write('{"kind": "los')
    gsgan("evaluate", "--run_dir=run", "--real=builtin:fashion", f"--feature_net={feature_net}", "--count=30")
    scores = history.read(RunFolder(run), "scores")
    assert [each["protocol"]["fake_count"] for each in scores] == [20, 20, 30]
    page = re.sub('src="[^"]*"', "", (run / "report.html").read_text())
    assert all(f"{each['fid']:.4g}" in page for each in scores)
    assert "…/pooled.keras" in page and feature_net.parent.parent.name not in page


def test_overwriting_a_folder_removes_only_what_we_wrote(gsgan, gan_run, tmp_path):
    sample, out = ("sample", f"--run_dir={gan_run}", "--out=out", "--label=Bag"), tmp_path / "out"
    gsgan(*sample, "--count=5")
    (out / "000002_Bag.png").rename(out / "best.png")
    (out / "000003_Bag.png").write_text("retouched")
    (out / "000009_Bag.png").write_text("mine")
    gsgan(*sample, "--count=1", "--overwrite")
    assert sorted(path.stem for path in out.glob("*.png")) == [
        "000000_Bag",
        "000003_Bag",
        "000009_Bag",
        "best",
    ]


def test_translate_takes_every_image_unless_a_split_is_named(gsgan, stargan_run):
    for folder, count in (("in/train", 3), ("in/test", 2), ("in", 1)):
        photos(folder, count)
    translate = ("translate", f"--run_dir={stargan_run}", "--input=in", "--to=Bag", "--overwrite")
    assert "Inputs: 6." in gsgan(*translate)
    assert "Inputs: 2." in gsgan(*translate, "--split=test")


def test_flags_that_a_flagfile_overrides_are_named(gsgan, tmp_path):
    (tmp_path / "my.cfg").write_text("--steps=7\n--run_dir=theirs\n--seed=1")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gsgan_keras.cli.train.run", lambda values: None)
        gsgan("train", "--run_dir=x", "--steps", "1", "--seed=1", "--flagfile=my.cfg")
        assert "overrides --run_dir=x, --steps=1 with --run_dir=theirs, --steps=7." in gsgan.errors
        gsgan("train", "--flagfile=my.cfg", "--steps=1")
        assert not gsgan.errors


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--width=100000"], "--width must be a number from 1 to 4,096"),
        (["--batch_size=1000000"], "from 1 to 8,192"),
        (["--n_critic=10000"], "from 1 to 100"),
        (["--width=4096", "--image_size=256"], "GB of memory"),
        (["--width=8", "--steps=100000000", "--sample_every=1"], "GB, and runs/builtin_fashion has room"),
    ],
)
def test_limits_are_refused_before_anything_is_made(flags, message, gsgan, tmp_path):
    assert message in gsgan("train", "--data=builtin:fashion", "--discriminator=paper", *flags, fails=True)
    assert not list(tmp_path.iterdir())


def test_a_thousand_classes(gsgan, tmp_path):
    names = [f"class {number}" for number in range(1000)]
    np.savez("many.npz", images=random_images(2000, 8), labels=np.arange(2000) % 1000, class_names=names)
    gsgan("train", "--data=many.npz", "--conditional", *LIGHT, "--steps=1")
    sample = ("sample", "--run_dir=runs/many")
    assert "ends at 16,383" in gsgan(*sample, "--sheet", "--count=1", "--out=sheet.webp", fails=True)
    assert len(gsgan(*sample, "--label=clas 7", fails=True)) < 600
    assert "1000000" in gsgan(*sample, "--count=1000000000000", fails=True)
    small = ("--width=2", "--residual_blocks=1", "--n_critic=1", "--steps=1", "--run_dir=star")
    gsgan("train", "--data=many.npz", "--model=stargan", *small)
    assert Image.open(RunFolder("star").sheet(1)).width < 2000


def test_no_export_holds_a_training_image_or_a_path(gsgan, stargan_run, tmp_path):
    examples = gs.load_run(stargan_run).examples()
    gsgan("export", f"--run_dir={stargan_run}", "--out=out/1")
    gsgan("export", f"--run_dir={stargan_run}", "--out=out/model.tflite")
    gs.load_run(stargan_run).model.export("out/keras", verbose=False)
    contents = b"".join(path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file())
    assert not any(image.tobytes() in contents for image in examples)
    assert bytes(ROOT) not in contents and bytes(tmp_path.parent) not in contents
    warm_up = (tmp_path / "out/1/assets.extra/tf_serving_warmup_requests").read_bytes()
    assert Image.open(io.BytesIO(warm_up[warm_up.index(b"\x89PNG") :])).getextrema() == (128, 128)
