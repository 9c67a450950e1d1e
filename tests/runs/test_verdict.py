from pathlib import Path

import numpy as np
import pytest

from gsgan_keras.reporting.nearest import Neighbours
from gsgan_keras.reporting.records import Recorded
from gsgan_keras.reporting.verdict import verdict
from tests.support import random_images


@pytest.mark.parametrize(
    ("scores", "sheets", "word"),
    [
        ([90, 50], [(0.1, 2)], "Too early"),
        ([90, 50, 40, 35, 31, 28], [(1, 1)], "Improving"),
        ([90, 50, 40, 35, 36, 34.5], [(1, 1)], "Levelled off"),
        ([90, 50, 40, 35, 60, 34.5], [(1, 1)], "Levelled off"),
        ([90, 50, 40, 35, 60, 70], [(1, 1)], "checkpoint=4"),
        ([], [(0.9, 1), (0.1, 1)], "Collapsing"),
        ([90, 50, 40, 35, 31, 28], [(1, 0.2)], "Copying"),
    ],
)
def test_verdicts(scores, sheets, word):
    records = [{"step": step, "fid": fid, "protocol": {"network": "a"}} for step, fid in enumerate(scores, 1)]
    if scores:  # A later `gsgan evaluate`.
        records.append({"step": 6, "fid": 1, "protocol": {"network": "b"}})
    samples = [{"step": step, "diversity": d, "nearest": n} for step, (d, n) in enumerate(sheets, 1)]
    assert word in " ".join(verdict(Recorded(Path(), {}, {}, [], samples, records, Path))[:2])


def test_copies_are_near_and_unseen_images_as_far_as_real_ones():
    real, unseen = random_images(60, 16), random_images(20, 16, seed=1)
    neighbours = Neighbours(np.concatenate([real, real[:30]]))
    nearest, shares = neighbours.find(real[[5, 40], :, ::-1] ^ 1)
    np.testing.assert_array_equal(nearest, real[[5, 40]])
    assert shares.max() < 0.02

    nearest, shares = neighbours.find(unseen)
    plain = [
        min(np.sqrt(np.mean((x - y.astype(float)) ** 2)) for y in (*real, *real[:, :, ::-1])) for x in unseen
    ]
    assert shares * neighbours.between_real == pytest.approx(plain, rel=1e-4)
    assert np.median(shares) == pytest.approx(1, abs=0.03)
