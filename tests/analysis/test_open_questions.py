"""The tools behind the study of optimisers, each against something independent."""

from itertools import product

import numpy as np
import pytest
from scipy import stats
from sklearn.decomposition import PCA

from deatlas.analysis import cluster_tendency, stability_bounds
from deatlas.analysis.nearest_neighbors import compute_similarity
from deatlas.analysis.runtime import compute_ecdf_areas
from deatlas.analysis.settings_effects import compute_main_effects, select_cells_leave_one_out


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_the_first_component_is_scikit_learns(rng):
    rows = rng.random((30, 50)) + 3 * rng.random((30, 1))
    scores, fraction = cluster_tendency.compute_first_component(rows)
    expected = PCA(1, svd_solver="full").fit(rows)
    assert fraction == pytest.approx(expected.explained_variance_ratio_[0])
    assert np.abs(scores) == pytest.approx(np.abs(expected.transform(rows)[:, 0]))
    assert np.corrcoef(scores, rows.mean(axis=1))[0, 1] > 0.9


def test_a_cut_explains_what_its_two_means_do(rng):
    values = np.sort(rng.random(9))
    left = [
        sum(len(side) * side.var() for side in np.split(values, [index])) for index in range(1, 9)
    ]
    assert cluster_tendency.compute_split_variances(values) == pytest.approx(
        1 - np.array(left) / (9 * values.var())
    )


@pytest.mark.parametrize("shape", ["uniform", "normal"])
def test_a_continuum_is_seldom_taken_for_classes(shape, rng):
    samples = (getattr(rng, shape)(size=(40, 1)) * np.ones(5) for _ in range(200))
    assert (
        np.mean([cluster_tendency.find_best_split(rows, 199)[2] < 0.05 for rows in samples]) < 0.09
    )


@pytest.mark.parametrize("sizes", [[30, 12], [20, 15, 10]])
def test_planted_classes_are_counted(sizes, rng):
    heights = np.repeat([10, 2, 0][: len(sizes)], sizes)[:, None]
    assert (
        cluster_tendency.compute_class_sizes(
            heights + rng.normal(0, 0.1, (sum(sizes), 6)), 999, 0.05
        )
        == sizes
    )
    assert cluster_tendency.compute_class_sizes(np.ones((20, 3)), 99, 0.05) == [20]


@pytest.mark.parametrize(("cr", "size", "dim"), [(0, 16, 5), (0.5, 16, 10), (0.9, 8, 20)])
def test_without_selection_variance_is_level_at_zaharies_weight(cr, size, dim, rng):
    """Her proof lets the parent be a donor."""
    points = rng.normal(size=(20_000, size, dim))
    donors = rng.random((20_000, size, size)).argsort(axis=2)[..., :3]
    base, plus, minus = (np.take_along_axis(points, donors[..., [k]], axis=1) for k in range(3))
    crossed = rng.random(points.shape) < cr
    crossed |= np.arange(dim) == rng.integers(dim, size=(20_000, size, 1))

    def compute_growth(F):
        trials = np.where(crossed, base + F * (plus - minus), points)
        return trials.var(axis=1).mean() / points.var(axis=1).mean()

    critical = stability_bounds.compute_critical_weight(cr, size, dim)
    assert compute_growth(0.9 * critical) < 1 < compute_growth(1.1 * critical)


@pytest.mark.parametrize("w", [0, 0.3, 0.7, 0.9])
def test_a_particles_second_moments_are_level_at_polis_pull(w):
    """A stagnant particle moves by x' = (1 + w - c (r1 + r2)) x - w x_before."""
    c = stability_bounds.compute_critical_acceleration(w)
    mean = 1 + w - c
    moments = [[mean**2 + c**2 / 6, -2 * w * mean, w**2], [mean, -w, 0], [1, 0, 0]]
    assert np.abs(np.linalg.eigvals(moments)).max() == pytest.approx(1)


def test_main_effects_are_what_a_regression_on_each_axis_explains(rng):
    scores = rng.random((3, 4, 2)) + np.arange(4)[:, None]
    levels, explained = np.array(list(product(range(3), range(4), range(2)))), []
    for level in levels.T:
        error = np.linalg.lstsq(np.eye(level.max() + 1)[level], scores.ravel())[1][0]
        explained.append(1 - error / scores.size / scores.var())
    assert compute_main_effects(scores) == pytest.approx(explained)
    assert np.isnan(compute_main_effects(np.ones((2, 2)))).all()


def test_a_function_has_no_say_in_its_own_default(rng):
    scores = rng.random((6, 3, 10))
    scores[0, :, 0] = 100
    chosen = [np.delete(scores, own, axis=0).mean(axis=(0, 1)).argmax() for own in range(6)]
    assert select_cells_leave_one_out(scores).tolist() == chosen
    assert chosen[0] != chosen[1] == 0


def test_likeness_is_spearmans_correlation(rng):
    own, others = rng.integers(5, size=12), rng.integers(5, size=(4, 12))
    assert compute_similarity(own, others) == pytest.approx(
        [stats.spearmanr(own, row)[0] for row in others]
    )
    assert compute_similarity(own, np.ones((1, 12))) == [0]


def test_area_is_the_mean_share_of_targets_over_log_evaluations():
    runtimes = np.array([1, 30, 700, 0])
    counts = np.geomspace(1, 1000, 100_000)[:, None]
    fractions = ((runtimes > 0) & (runtimes <= counts)).mean(axis=1)
    assert compute_ecdf_areas(runtimes[None], 1000) == pytest.approx([fractions.mean()], abs=1e-4)
