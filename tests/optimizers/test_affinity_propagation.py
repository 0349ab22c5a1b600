"""Affinity propagation against scikit-learn, and on degenerate inputs."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import affinity_propagation

from deatlas.optimizers.neural.affinity_propagation import AffinityPropagation


def find_exemplars(points):
    return AffinityPropagation(len(points), np.random.default_rng(0)).find_exemplars(points)


def refine_exemplars(similarity, exemplars):
    """Apply scikit-learn's last step: each cluster's most central point becomes its exemplar."""
    clusters = [np.flatnonzero(exemplars == exemplar) for exemplar in np.unique(exemplars)]
    centers = [
        members[similarity[np.ix_(members, members)].sum(axis=0).argmax()] for members in clusters
    ]
    return np.sort(centers)


@pytest.mark.parametrize("size", [12, 33, 64, 180])
@pytest.mark.parametrize("seed", range(6))
def test_agrees_with_scikit_learn(size, seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(size, 2 + seed)) + 4 * rng.integers(1 + seed % 3, size=(size, 1))
    similarity = -cdist(points, points, "sqeuclidean")
    centers, labels = affinity_propagation(similarity, random_state=0)
    actual = refine_exemplars(similarity, find_exemplars(points))
    # Either member of a cluster of two is its centre, so such clusters compare by their labels.
    assert sorted(labels[actual]) == list(range(len(centers)))
    assert (actual == centers[labels[actual]])[np.bincount(labels)[labels[actual]] > 2].all()


def test_each_point_joins_its_nearest_exemplar_at_any_scale():
    points = np.random.default_rng(0).normal(size=(90, 3))
    exemplars = find_exemplars(points)
    centers = np.unique(exemplars)
    assert np.array_equal(exemplars, centers[cdist(points, points[centers]).argmin(axis=1)])
    for scale in (1e-140, 1e140):
        assert np.array_equal(find_exemplars(scale * points), exemplars)


def test_reused_buffers_do_not_affect_the_next_call():
    first, second = np.random.default_rng(0).normal(size=(2, 50, 2))
    clustering = AffinityPropagation(50, np.random.default_rng(0))
    clustering.find_exemplars(first)
    assert np.array_equal(clustering.find_exemplars(second), find_exemplars(second))


def test_equal_points_are_one_cluster():
    assert not find_exemplars(np.ones((20, 3))).any()


@pytest.mark.parametrize("copies", [(10, 10, 10), (28, 1, 1)])
def test_groups_of_duplicates_form_separate_clusters(copies):
    points = np.repeat([[0.0, 0], [5, 0], [0, 7]], copies, axis=0)
    assert np.array_equal(points[find_exemplars(points)], points)
