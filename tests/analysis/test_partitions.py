"""Clustering, agreement and MMD against SciPy, scikit-learn and slow, obvious versions."""

from itertools import combinations, permutations

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler

from deatlas.analysis.clustering import (
    assign_nearest_centroid,
    cluster_rows,
    cut_tree,
    fit_two_means,
    match_labels,
    rank_clusters,
)
from deatlas.analysis.mmd import compute_mmd_distances
from deatlas.analysis.partition_agreement import (
    compute_ari,
    compute_ari_matrix,
    compute_p_value,
    compute_stability_p_value,
    draw_permutations,
    score_leave_one_out,
    split_at_quantiles,
)
from deatlas.analysis.standardization import standardize

QUANTILES = (0.25, 0.5, 0.75)


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def test_standardising_matches_scikit_learn_and_silences_constant_columns(rng):
    rows, new = rng.random((30, 4)), rng.random((2, 4))
    rows[:, 0] = 0.1
    scaler = StandardScaler().fit(rows)
    np.testing.assert_allclose(standardize(rows), scaler.transform(rows), atol=1e-12)
    np.testing.assert_allclose(
        standardize(new, reference=rows)[:, 1:], scaler.transform(new)[:, 1:]
    )
    assert not standardize(new, reference=rows)[:, 0].any()


def test_upgma_matches_scipy_and_scikit_learn_at_every_k(rng):
    rows = rng.random((25, 6)) * [1, 1, 1, 10, 100, 1000]
    scaled = StandardScaler().fit_transform(rows)
    for count in range(1, 9):
        labels = cut_tree(cluster_rows(rows), count)
        expected = AgglomerativeClustering(count, linkage="average").fit_predict(scaled)
        assert adjusted_rand_score(labels, expected) == 1
        assert (
            adjusted_rand_score(labels, hierarchy.cut_tree(linkage(scaled, "average"), count)[:, 0])
            == 1
        )


@pytest.mark.parametrize(
    ("rows", "sizes"),
    [([[1]], [1]), ([[1], [2]], [1, 1]), ([[1]] * 4, [4]), ([[1], [2]] * 2, [2, 2])],
)
def test_a_cut_never_parts_equal_rows(rows, sizes):
    assert np.bincount(cut_tree(cluster_rows(np.array(rows)), 3)).tolist() == sizes


def test_two_means_matches_scikit_learn(rng):
    rows = rng.normal(size=(67, 2)) + rng.integers(2, size=(67, 1)) * 2
    expected = KMeans(2, init="random", n_init=100, random_state=0).fit_predict(rows)
    assert adjusted_rand_score(fit_two_means(rows, rng), expected) == 1
    assert not fit_two_means(np.ones((5, 2)), rng).any()


def test_matching_finds_the_best_of_all_renamings(rng):
    labels, reference = rng.integers(3, size=(2, 20))
    maximum = max(np.sum(np.array(names)[labels] == reference) for names in permutations(range(3)))
    assert np.sum(match_labels(labels, reference) == reference) == maximum
    assert compute_ari(match_labels(labels, reference), labels) == 1


def test_clusters_are_numbered_by_score_and_followed_through_the_dimensions():
    labels = rank_clusters(np.array([0, 0, 1, 1]), np.array([9, 8, 1, 2]))
    points = np.array([[9, 9], [9, 1], [1, 1], [2, 1]])[..., None]
    assert assign_nearest_centroid(points, labels).tolist() == [[1, 1], [1, 0], [0, 0], [0, 0]]


@pytest.mark.parametrize("size", [1, 2, 3, 40])
def test_ari_matches_scikit_learn_even_on_trivial_partitions(rng, size):
    labels = np.vstack([rng.integers(4, size=(3, size)), np.zeros(size, int), np.arange(size)])
    expected = [[adjusted_rand_score(first, second) for second in labels] for first in labels]
    np.testing.assert_allclose(compute_ari_matrix(labels, labels), expected, atol=1e-12)


def test_the_p_value_of_a_maximum_holds_its_level_on_noise():
    rng, p_values = np.random.default_rng(0), []
    for _ in range(200):
        labels = rng.integers(2, size=201)
        candidates = split_at_quantiles(rng.random((201, 5)), QUANTILES).reshape(-1, 201)
        best = compute_ari_matrix(
            np.vstack([labels, draw_permutations(labels, 99, rng)]), candidates
        ).max(axis=1)
        p_values.append(compute_p_value(best[0], best[1:]))
    assert 0.04 < np.mean(np.array(p_values) <= 0.1) < 0.15
    assert compute_p_value(1, np.zeros(99)) == 0.01


def test_the_p_value_of_stability_tells_steady_classes_from_merely_large_ones(rng):
    steady = np.repeat(np.arange(20) % 2, 3).reshape(1, 20, 3)
    assert compute_stability_p_value(steady, 99, rng) == 0.01
    assert compute_stability_p_value(np.vstack([steady, 0 * steady]), 99, rng) == 1


def test_leaving_one_out_matches_an_obvious_version(rng):
    labels = rng.integers(2, size=14)
    features = rng.normal(size=(14, 2)) + labels[:, None] * [2, -1]

    def predict_label(left_out, columns):
        seen = np.arange(14) != left_out
        cuts = [(c, np.quantile(features[seen, c], q)) for c in columns for q in QUANTILES]
        sides = [features[:, column] > value for column, value in cuts]
        side = max(sides, key=lambda side: adjusted_rand_score(labels[seen], side[seen]))
        return np.bincount(labels[seen & (side == side[left_out])]).argmax() == labels[left_out]

    expected = [np.mean([predict_label(i, c) for i in range(14)]) for c in ([0], [1], [0, 1])]
    item, overall = score_leave_one_out(features, labels, QUANTILES)
    assert [*item, overall] == pytest.approx(expected)


def test_mmd_is_close_to_the_exact_kernel_mmd(rng):
    samples = rng.normal(size=(4, 200, 2)) * np.reshape([1, 1, 3, 0.2], (4, 1, 1))
    samples[1] += 2
    scaled = StandardScaler().fit_transform(samples.reshape(-1, 2))
    gamma = 0.5 / np.median(pdist(scaled, "sqeuclidean"))

    def compute_kernel(first, second):
        return rbf_kernel(first, second, gamma).mean()

    pairs = combinations(scaled.reshape(samples.shape), 2)
    exact = [
        np.sqrt(compute_kernel(a, a) + compute_kernel(b, b) - 2 * compute_kernel(a, b))
        for a, b in pairs
    ]
    np.testing.assert_allclose(compute_mmd_distances(samples), exact, rtol=0.1)
    assert compute_mmd_distances(np.ones((2, 5, 1))).tolist() == [0]
