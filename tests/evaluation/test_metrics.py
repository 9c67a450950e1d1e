import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gsgan_keras.evaluation import metrics
from gsgan_keras.evaluation.metrics import (
    Gaussian,
    frechet_distance,
    inception_score,
    kernel_distance,
    precision_recall,
)


def fid(real, fake):
    return frechet_distance(Gaussian.fit(real), Gaussian.fit(fake))


def brute_force_precision_recall(real, fake):
    def distances(x, y):
        return np.square(x.astype("float64")[:, None] - y).sum(axis=-1)

    def share_inside(points, manifold):
        radii = np.sort(distances(manifold, manifold))[:, min(3, len(manifold) - 1)]
        return (distances(points, manifold) <= radii).any(axis=1).mean()

    return share_inside(fake, real), share_inside(real, fake)


def test_fid_is_and_kid_agree_with_tfgan(tfgan, inputs):
    assert tfgan["metrics"].keys() == inputs.FEATURE_CASES.keys()
    for case, expected in tfgan["metrics"].items():
        real, fake, logits = inputs.features(case)
        ours = {"fid": fid(real, fake), "is": inception_score(logits), "kid": kernel_distance(real, fake)}
        assert ours == pytest.approx(expected, rel=1e-6), case


def test_fid_of_commuting_covariances_has_a_closed_form():
    random = np.random.RandomState(0)
    rotation = np.linalg.qr(random.randn(9, 9))[0]
    first, second = random.rand(2, 9) * 3
    gaussians = [Gaussian(np.full(9, m), rotation * s**2 @ rotation.T) for m, s in ((0, first), (2, second))]
    assert frechet_distance(*gaussians) == pytest.approx(9 * 4 + np.square(first - second).sum())


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.integers(2, 40), st.integers(2, 40), st.integers(1, 30))
def test_fid_is_symmetric_and_the_same_from_statistics_alone(real_count, fake_count, width):
    random = np.random.RandomState(width)
    real, fake = random.randn(real_count, width), 2 * random.rand(fake_count, width)
    bare = [Gaussian(x.mean(axis=0), np.atleast_2d(np.cov(x, rowvar=False))) for x in (real, fake)]
    assert fid(real, fake) == pytest.approx(fid(fake, real), rel=1e-6)
    assert fid(real, fake) == pytest.approx(frechet_distance(*bare), rel=1e-6)
    assert 0 <= fid(real, real) < 1e-6


def test_statistics_are_float64_across_blocks(monkeypatch):
    monkeypatch.setattr(metrics, "BLOCK_ROWS", 64)
    features = (1e4 + np.random.RandomState(0).randn(1000, 5)).astype("float32")
    expected = np.cov(features.astype("float64"), rowvar=False)
    np.testing.assert_allclose(Gaussian.fit(features).covariance, expected, rtol=1e-9)


def test_inception_score_runs_from_one_to_the_number_of_classes():
    assert inception_score(np.tile(np.float32([1e4, 0, -1e4]), (9, 1))) == pytest.approx(1)
    assert inception_score(1e4 * np.eye(7, dtype="float32")) == pytest.approx(7)


def test_kid_with_a_seed_does_not_mind_sorted_rows():
    random = np.random.RandomState(0)
    real, fake = np.sort(random.randn(2048, 1), axis=0), random.randn(2048, 1)
    assert abs(kernel_distance(real, fake, seed=0)) < 0.2 < 1 < kernel_distance(real, fake)


def test_kid_is_finite_for_very_unequal_sets():
    random = np.random.RandomState(0)
    assert np.isfinite(kernel_distance(random.randn(50_000, 4), random.randn(3, 4), seed=0))


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(st.integers(2, 70), st.integers(2, 70), st.sampled_from([0, 1000]), st.booleans())
def test_precision_and_recall_match_brute_force(real_count, fake_count, offset, repeats):
    random = np.random.RandomState(real_count)
    real = (offset + random.randn(real_count, 6)).astype("float32")
    fake = (offset + 0.5 + 0.7 * random.randn(fake_count, 6)).astype("float32")
    if repeats:  # A generator that has memorised three images.
        fake = real[random.randint(min(3, real_count), size=fake_count)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(metrics, "BLOCK_ROWS", 16)
        assert precision_recall(real, fake) == pytest.approx(brute_force_precision_recall(real, fake))


def test_precision_and_recall_never_hold_the_whole_distance_matrix(monkeypatch):
    monkeypatch.setattr(metrics, "BLOCK_ROWS", 256)
    real, fake = np.random.RandomState(0).randn(2, 3000, 4).astype("float32")
    tracemalloc.start()
    precision_recall(real, fake)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 3000 * 4 / 10
