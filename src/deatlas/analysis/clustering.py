"""UPGMA and 2-means, and the transfer of a clustering to each dimension."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import pdist, squareform

from deatlas.analysis.standardization import standardize

_RESTART_COUNT = 20
# From this many rows and columns, a matrix product is several times faster than `pdist`.
_MIN_GRAM_SHAPE = (300, 16)


def build_upgma_tree(distances: np.ndarray) -> np.ndarray:
    """Return SciPy's linkage matrix for condensed `distances`. One item gives no merges."""
    return linkage(distances, "average") if len(distances) else np.empty((0, 4))


def cluster_rows(rows: np.ndarray) -> np.ndarray:
    """Return the UPGMA tree of the Euclidean distances between standardised `rows`."""
    return build_upgma_tree(_compute_distances(standardize(rows)))


def _compute_distances(rows: np.ndarray) -> np.ndarray:
    """Return the condensed Euclidean distances between `rows`, whose columns are z-scores."""
    if np.less(rows.shape, _MIN_GRAM_SHAPE).any():
        return pdist(rows)
    squares = rows @ rows.T
    norms = squares.diagonal().copy()
    squares *= -2
    squares += norms
    squares += norms[:, None]
    condensed = squareform(squares, checks=False)
    # Equal rows must stay tied, despite cancellation.
    condensed[condensed < 1e-13 * norms.max()] = 0
    return np.sqrt(condensed, out=condensed)


def cut_tree(tree: np.ndarray, cluster_count: int) -> np.ndarray:
    """Cut `tree` into at most `cluster_count` clusters, and return their labels from 0.

    Tied merges are never split, so there may be fewer clusters.
    """
    if not len(tree):
        return np.zeros(1, int)
    height = tree[-cluster_count, 2] if cluster_count <= len(tree) else 0.0
    return fcluster(tree, height, "distance").astype(int) - 1


def rank_clusters(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Renumber the clusters in `labels` by their mean score, from lowest to highest."""
    means = np.bincount(labels, scores) / np.bincount(labels)
    return np.argsort(np.argsort(means, kind="stable"))[labels]


def match_labels(labels: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Renumber `labels`, one to one, for the greatest overlap with `reference`."""
    size = max(labels.max(), reference.max()) + 1
    overlap = np.bincount(labels * size + reference, minlength=size**2).reshape(size, size)
    return linear_sum_assignment(overlap, maximize=True)[1][labels]


def compute_centroids(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the mean of each cluster's rows, in order of label."""
    return np.array([rows[labels == label].mean(axis=0) for label in np.unique(labels)])


def assign_nearest_centroid(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Label each of `points[function, dim]` by its nearest centroid, scaled as the means over D."""
    scaled = standardize(points, reference=points.mean(axis=1))
    offsets = scaled[:, :, None] - compute_centroids(scaled.mean(axis=1), labels)
    return np.unique(labels)[(offsets**2).sum(axis=-1).argmin(axis=-1)]


def fit_two_means(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the labels of k-means with K = 2, by Lloyd's algorithm from 20 random starts.

    All starts move at once, since the bootstrap calls this a thousand times.
    """
    unique_rows = np.unique(rows, axis=0)
    if len(unique_rows) < 2:
        return np.zeros(len(rows), int)
    first, second = unique_rows[
        rng.random((_RESTART_COUNT, len(unique_rows))).argsort(axis=1)[:, :2].T
    ]
    members = np.zeros((_RESTART_COUNT, len(rows)), bool)
    for _ in range(100):
        boundary = ((second**2).sum(axis=1) - (first**2).sum(axis=1)) / 2
        previous, members = members, (second - first) @ rows.T > boundary[:, None]
        if np.array_equal(members, previous):
            break
        sizes = members.sum(axis=1, keepdims=True)
        first, second = ~members @ rows / (len(rows) - sizes), members @ rows / sizes
    between_variance = (sizes * (len(rows) - sizes) * (second - first) ** 2).sum(axis=1)
    return members[between_variance.argmax()].astype(int)
