"""The script that runs configs over seeds."""

import json

import numpy as np
import pytest

from tests.support import ROOT, TINY_GAN, finish, start

SCRIPT = ROOT / "scripts/run_experiments.py"


@pytest.mark.slow
def test_it_trains_compares_resumes_and_notices_other_data(feature_net, tmp_path):
    scoring = ["--steps=1", "--evaluate_every=1", "--evaluate_count=8", f"--feature_net={feature_net}"]
    (tmp_path / "tiny.cfg").write_text("\n".join([*TINY_GAN, "--augment=", "--average_decay=0", *scoring]))
    images, labels = np.random.default_rng(0).integers(0, 256, (12, 32, 32, 3), np.uint8), np.arange(12) // 4
    np.savez(tmp_path / "data.npz", images=images, labels=labels)
    command = [SCRIPT, "tiny.cfg", "--data=data.npz", "--subset=6", "--root=all"]

    finish(start(*command, "--seeds=0", cwd=tmp_path))
    subset = np.load(tmp_path / "all/data-6.npz")
    assert subset["labels"].tolist() == [0, 0, 1, 1, 2, 2] and (subset["images"] == images[::2]).all()

    assert finish(start(*command, "--seeds=0,1", cwd=tmp_path))[0].count("Already at step 1.") == 1
    assert json.loads((tmp_path / "all/tiny-seed1/run.json").read_text())["settings"]["seed"] == 1
    table = (tmp_path / "all/tiny/scores.md").read_text()
    assert all(row in table for row in ("tiny-seed0", "tiny-seed1", "mean"))

    np.savez(tmp_path / "data.npz", images=255 - images, labels=labels)
    refused = start(*command, cwd=tmp_path)
    assert "but other pixels or labels" in refused.communicate()[1] and refused.returncode == 1


def test_a_subset_larger_than_the_data_is_refused(tmp_path):
    refused = start(SCRIPT, "tiny.cfg", "--data=builtin:fashion", "--subset=6001", cwd=tmp_path)
    assert "from 1 to the 6,000 images" in refused.communicate()[1].splitlines()[-1]
    assert refused.returncode == 1
    assert not list(tmp_path.iterdir())
