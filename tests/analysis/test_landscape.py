"""Each landscape feature on a landscape with a known answer."""

import numpy as np
import pytest
from pytest import approx
from scipy.stats import skew
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import PolynomialFeatures

from deatlas.analysis.landscape import (
    compute_information_content,
    compute_sample_features,
    compute_step_features,
)
from deatlas.analysis.sample import Sample

# 101 points on a line. The gaps grow a little to the right, so that no distances tie.
LINE = Sample(np.linspace(0, 1, 101)[:, None] ** 1.00001)
X = LINE.points[:, 0]
CLOUD = Sample(np.random.default_rng(0).random((300, 4)))
ORIGIN = np.zeros((1, 1))


def steps(function):
    return compute_step_features(function, CLOUD.points, np.random.default_rng(0))


def test_a_slope():
    assert compute_sample_features(LINE, X, ORIGIN) == approx(
        {
            "monotonicity": 1,
            "skewness": 0,
            "convex_r2": 1,
            "adjusted_r2": 1,
            "fdc": 1,
            "local_minima": 1 / 101,
            "nbc_ratio": 1,
            "information_content": 0,
            "attractors": 1,
            "basin_ratio": 1,
            # The mean distance between n evenly spaced points is (n + 1) / 3 spacings.
            "dispersion_5": 7 / 102,
            "dispersion_25": 27 / 102,
            "best_mass_offset": 0.45,
            "long_nbc_share": 0,
        },
        abs=1e-3,
    )


def test_two_valleys():
    values = np.minimum(abs(X - 0.2), abs(X - 0.8) + 0.205)
    features = compute_sample_features(LINE, values, ORIGIN)
    assert features["attractors"] == 2
    assert features["basin_ratio"] == 61 / 101
    assert features["local_minima"] == 2 / 101
    # Only the edge out of the upper valley is longer than a spacing.
    assert features["long_nbc_share"] == 1 / 100


def test_teeth():
    # Two points in three have their nearest better point three spacings away.
    points = Sample(np.cumsum(np.tile([1, 3, 3], 30))[:, None] / 210)
    features = compute_sample_features(points, points.points[:, 0], ORIGIN)
    assert features["nbc_ratio"] == approx(1 / 3)


def test_a_constant_function_has_defined_features():
    features = compute_sample_features(CLOUD, np.full(300, 0.1), ORIGIN) | steps(
        lambda x: 0 * x[:, 0]
    )
    assert features.pop("best_mass_offset") < 0.05
    assert features.pop("long_nbc_share") < 0.05
    ones = {"convex_r2", "adjusted_r2", "nbc_ratio", "dispersion_5", "dispersion_25"}
    expected = dict.fromkeys(features, 0) | dict.fromkeys({*ones, "plateau_share"}, 1)
    assert features == approx(expected | {"attractors": 300, "basin_ratio": 1 / 300})


def test_fdc_takes_the_nearest_minimiser_in_each_tile():
    minimisers = np.array([[0.2, 0.2], [0.9, 0.6]])
    tiles = CLOUD.points.reshape(300, 2, 1, 2)
    distance = np.sqrt(((tiles - minimisers) ** 2).sum(axis=3).min(axis=2).sum(axis=1))
    assert compute_sample_features(CLOUD, distance, minimisers)["fdc"] == approx(1)
    assert compute_sample_features(CLOUD, -distance, minimisers)["fdc"] == approx(-1)


def test_skewness_and_r2_match_scipy_and_scikit_learn():
    values = np.exp(3 * CLOUD.points.prod(axis=1))
    design = PolynomialFeatures(2).fit_transform(CLOUD.points)
    r2 = LinearRegression().fit(design, values).score(design, values)
    features = compute_sample_features(CLOUD, values, ORIGIN)
    assert features["skewness"] == approx(skew(values))
    assert features["convex_r2"] == approx(r2)
    assert features["adjusted_r2"] == approx(1 - (1 - r2) * 299 / 285)
    assert Sample(CLOUD.points[:15]).compute_quadratic_r2(values[:15]) == (1, 0)


@pytest.mark.parametrize("levels", [2, 10**6])
def test_neighbour_shortcuts_match_a_full_search(levels):
    values = np.random.default_rng(1).integers(levels, size=300)
    distances = np.linalg.norm(CLOUD.points[:, None] - CLOUD.points, axis=2)
    nearest = [distances[i, values < values[i]].min() for i in np.flatnonzero(values > min(values))]
    np.testing.assert_allclose(CLOUD.compute_nearest_better_distances(values), nearest)
    tour = CLOUD.build_tour(7)
    assert sorted(tour) == list(range(300))
    assert all(distances[tour[i], tour[i + 1 :]].argmin() == 0 for i in range(299))


@pytest.mark.parametrize(
    ("slopes", "entropy"),
    [
        ([1, -1] * 30 + [1], np.log(2) / np.log(6)),
        ([1, -1, 0, -1, 1, 0] * 10 + [1], 1),
        ([0] * 9, 0),
    ],
)
def test_information_content(slopes, entropy):
    assert compute_information_content(np.array(slopes, float)) == approx(entropy)


@pytest.mark.parametrize("exponent", [0.5, 1, 2])
def test_the_hoelder_exponent_of_a_cusp(exponent):
    def cusp(x):
        return np.linalg.norm(x - 0.5, axis=1) ** exponent

    features = compute_step_features(cusp, np.full((20, 3), 0.5), np.random.default_rng(0))
    assert features["hoelder"] == approx(exponent)


def test_a_plateau_over_half_the_cube_and_steps_that_stay_inside():
    def half_flat(x):
        assert 0 <= x.min() <= x.max() <= 1
        return np.maximum(x[:, 0], 0.5)

    assert steps(half_flat)["plateau_share"] == approx(np.mean(CLOUD.points[:, 0] < 0.5), abs=0.01)
