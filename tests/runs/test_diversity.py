"""The measure of mode collapse."""

import statistics

import numpy as np
import pytest

from gsgan_keras.reporting.diversity import COLLAPSED_BELOW, diversity
from tests.support import random_images


def median_nearest(groups):
    return statistics.median(
        min(np.abs(a.astype(float) - b).mean() for j, b in enumerate(group) if i != j)
        for group in groups
        for i, a in enumerate(group)
    )


def test_it_is_the_ratio_of_the_median_distances_to_a_nearest_neighbour():
    groups, real = random_images(12).reshape(3, 4, 8, 8, 3) // 3, random_images(9, seed=1)
    expected = median_nearest(groups) / median_nearest([real[0:8:2], real[1:8:2]])
    assert diversity(groups, real) == pytest.approx(expected)


def test_two_pictures_a_class_are_a_collapse_however_unlike_they_are():
    real = random_images(64)
    groups = random_images(100, seed=1).reshape(10, 10, 8, 8, 3)
    assert diversity(groups, real) == pytest.approx(1, abs=0.05)
    noise = groups // 32
    assert diversity(np.tile(groups[:, :2], (1, 5, 1, 1, 1)) ^ noise, real) < COLLAPSED_BELOW


@pytest.mark.parametrize("real", [random_images(1), np.zeros((5, 8, 8, 3), np.uint8)])
def test_real_images_that_do_not_differ_raise_no_alarm(real):
    assert diversity(np.zeros((2, 10, 8, 8, 3), np.uint8), real) == 1
