import pytest
from absl import flags

from gsgan_keras.cli import flagfiles, train
from gsgan_keras.cli.main import COMMANDS
from gsgan_keras.errors import UserError
from gsgan_keras.runs.resolving import resolve
from tests.support import ROOT, finish, start

CLEAN = "# Notes.\n--data=my photos/café 👨‍💻 #2\n--steps=7\n--conditional\n--augment=\n"
FLAGS = ["--data=my photos/café 👨‍💻 #2", "--steps=7", "--conditional", "--augment="]


def parsed(*arguments):
    values = flags.FlagValues()
    train.define_flags(values)
    values(["train", *flagfiles.expand(arguments)])
    return resolve({name: values[name].value for name in values if values[name].present}).settings


@pytest.mark.parametrize(
    "contents",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("\n", "\r").replace("steps", "STEPS").encode(),
        "# Caf\xe9.\n".encode("cp1252") + CLEAN.encode(),
        CLEAN.replace("\n", " \t\n\n  ").encode(),
        CLEAN.replace("--", "\u2013").encode(),
        '--data="my photos/café 👨‍💻 #2"  # Mine.\n--steps 7 \\\nconditional # Yes.\n--augment = ""'.encode(),
    ],
)
def test_flagfiles_as_people_save_them(contents, tmp_path):
    (tmp_path / "my.cfg").write_bytes(contents)
    assert flagfiles.expand(["--flagfile", str(tmp_path / "my.cfg")]) == FLAGS


@pytest.mark.parametrize(
    ("contents", "message"),
    [("--flagfile=my.cfg", "includes itself"), ("--flagfile=gone.cfg", "no flagfile gone.cfg"), ("\n=5", "line 2"),
     ("--steps=1 --seed=2", "several flags"), ("--data=café", "as UTF-8")],
)  # fmt: skip
def test_faults_in_a_flagfile_are_named(contents, message, tmp_path):
    (tmp_path / "my.cfg").write_text(contents, encoding="cp1252")
    with pytest.raises(UserError, match=message):
        flagfiles.expand([f"--flagfile={tmp_path}/my.cfg"])


def test_every_config_parses_from_any_folder_and_has_a_run_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = [path for path in (ROOT / "configs").rglob("*.cfg") if path.parent.name != "shared"]
    run_dirs = {parsed("--data=mine", f"--flagfile={path}").run_dir for path in paths}
    assert len(run_dirs) == len(paths) > 30


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("cifar100_cgan", (32, 50_000, 50_000, 64, 5, 2, 2e-4, 2e-4, False)),
        ("baselines/lsun_tower_sngan", (128, 300_000, 50_000, 32, 1, 1, 1e-4, 4e-4, True)),
        ("tiny_imagenet", (128, 1_000_000, 50_000, 32, 1, 1, 1e-4, 4e-4, True)),
    ],
)
def test_the_papers_configs_have_the_papers_settings_and_none_of_our_recipe(name, expected, tmp_path):
    c = parsed(f"--flagfile={ROOT}/configs/{name}.cfg", f"--run_dir={tmp_path}")
    assert (
        c.image_size, c.steps, c.decay_steps, c.batch_size, c.n_critic, c.generator_batch_factor,
        c.g_learning_rate, c.d_learning_rate, c.g_spectral_norm,
    ) == expected  # fmt: skip
    assert not any((c.average_decay, c.augment, c.lecam, c.consistency, c.mirror, c.width))
    assert c.discriminator == "paper"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["trian"], "Did you mean 'train'"),
        (["train"], "--data"),
        (["train", "--data=nowhere"], "nowhere"),
        (["train", "--data=x", "--stpes=3"], "Did you mean: steps"),
        (["train", "--data=x", "--steps=many"], "--steps"),
        (["train", "--data=x", "--batch_size=0"], "--batch_size"),
        (["train", "--data=x", "--g_learning_rate=nan"], "--g_learning_rate"),
        (["train", "--data=x", "--image_size=48"], "32, 64, 128, 256"),
        (["train", "--data=x", "--shortcut=grb"], "gated, identity"),
        (["train", "--data=x", "--precision=half"], "bfloat16"),
        (["train", "--data=x", "--model=stargan", "--lecam=1"], "--lecam has no meaning"),
        (["train", "--data=my", "photos"], "quote values"),
        (["sample"], "--run_dir"),
        (["sample", "--run_dir=nowhere"], "not a run folder"),
        (["evaluate", "--real=builtin:fashion"], "--run_dir or --fake"),
        (["compare"], "Name the run folders"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(arguments, message, gsgan, tmp_path):
    assert message in gsgan(*arguments, fails=True)
    assert not list(tmp_path.iterdir())


def test_none_is_no_augmentation():
    assert parsed("--data=x", "--augment=none") == parsed("--data=x", "--augment=")


@pytest.mark.parametrize("running", [False, True])
def test_the_public_names_do_not_depend_on_the_launcher(running):
    script = (
        f"import gsgan_launcher; gsgan_launcher.running = {running}; import gsgan_keras as gs, keras;"
        "print(gs.GAN is keras.saving.get_registered_object('gsgan>GAN'), gs.callbacks.Logs.__name__)"
    )
    assert finish(start("-c", script))[0].split() == ["True", "Logs"]


def test_help_loads_no_backend():
    script = (
        "import sys, gsgan_launcher; gsgan_launcher.running = True; from gsgan_keras.cli.main import main\n"
        f"for name in {list(COMMANDS)}: main([name, '--help'])\n"
        "assert not {'keras', 'tensorflow', 'numpy'} & set(sys.modules)"
    )
    assert finish(start("-c", script))[0].count("Usage: gsgan") == len(COMMANDS)
