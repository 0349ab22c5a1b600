"""Agreement between partitions, with permutation tests that correct for selecting the best."""

from collections.abc import Sequence

import numpy as np

from deatlas.analysis.descriptors import compute_stability


def compute_ari_matrix(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the adjusted Rand index between every row of `first` and every row of `second`.

    Rows are labels from 0. As in scikit-learn, equal partitions score 1 even if they are trivial.
    """
    first_one_hot, second_one_hot = _encode_one_hot(first), _encode_one_hot(second)
    joint_pairs = np.zeros((len(first), len(second)))
    for group in first_one_hot:
        joint_pairs += _count_pairs(group @ second_one_hot.transpose(0, 2, 1))
    first_pairs, second_pairs = (
        _count_pairs(first_one_hot.sum(axis=2))[:, None],
        _count_pairs(second_one_hot.sum(axis=2)),
    )
    pairs = first.shape[1] * (first.shape[1] - 1) / 2
    # Both are multiplied by the number of pairs, which keeps them exact integers.
    excess = joint_pairs * pairs - first_pairs * second_pairs
    max_excess = (first_pairs + second_pairs) / 2 * pairs - first_pairs * second_pairs
    return np.divide(excess, max_excess, out=np.ones_like(excess), where=max_excess != 0)


def _encode_one_hot(labels: np.ndarray) -> np.ndarray:
    """Return `[label, row, item]`, which is 1 where `labels[row, item]` has that label."""
    return (labels == np.arange(labels.max() + 1)[:, None, None]).astype(float)


def _count_pairs(sizes: np.ndarray) -> np.ndarray:
    """Return the number of pairs within groups, whose `sizes` lie along the first axis."""
    return (sizes * (sizes - 1)).sum(axis=0) / 2


def compute_ari(first: np.ndarray, second: np.ndarray) -> float:
    """Return the adjusted Rand index (Hubert and Arabie) of two partitions."""
    return float(compute_ari_matrix(first[None], second[None])[0, 0])


def draw_permutations(
    labels: np.ndarray, permutation_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return copies of `labels`, each with every column permuted independently."""
    return rng.permuted(np.broadcast_to(labels, (permutation_count, *labels.shape)), axis=1)


def compute_p_value(observed: float, permuted_scores: np.ndarray) -> float:
    """Return the permutation p-value: (1 + scores at least `observed`) / (1 + all scores)."""
    return float(1 + np.sum(permuted_scores >= observed - 1e-12)) / (1 + len(permuted_scores))


def compute_stability_p_value(
    labels: np.ndarray, permutation_count: int, rng: np.random.Generator
) -> float:
    """Return the p-value of the maximum stability among `labels[taxonomy, function, dim]`.

    Functions are permuted at each D, as if a class at one D said nothing of that at another.
    """
    orders = draw_permutations(np.indices(labels.shape[1:])[0], permutation_count, rng)
    permuted_scores = compute_stability(
        labels.astype(np.int8)[:, orders, np.arange(labels.shape[2])]
    )
    return compute_p_value(compute_stability(labels).max(), permuted_scores.max(axis=0))


def split_at_quantiles(features: np.ndarray, quantiles: Sequence[float]) -> np.ndarray:
    """Return `[feature, quantile, function]`: 1 where the feature exceeds that quantile.

    `features` has the shape `[function, feature]`.
    """
    return (features.T[:, None] > np.quantile(features, quantiles, axis=0).T[..., None]).astype(int)


def score_leave_one_out(
    features: np.ndarray, labels: np.ndarray, quantiles: Sequence[float]
) -> tuple[np.ndarray, float]:
    """Return the held-out accuracy of each feature's best split, and of the best feature's.

    The quantile, the class of each side and, for the second figure, the feature are all chosen
    without the function to be predicted. There must be at least two functions.
    """
    function_count, feature_count = features.shape
    columns = np.arange(feature_count)
    hit_counts, best_hit_count = np.zeros(feature_count), 0
    for test_index in range(function_count):
        train_features, train_labels = (
            np.delete(features, test_index, axis=0),
            np.delete(labels, test_index),
        )
        candidates = split_at_quantiles(train_features, quantiles).reshape(-1, function_count - 1)
        scores = compute_ari_matrix(train_labels[None], candidates).reshape(feature_count, -1)
        cuts = np.quantile(train_features, quantiles, axis=0)[scores.argmax(axis=1), columns]
        same_side = (train_features > cuts) == (features[test_index] > cuts)
        votes = _encode_one_hot(train_labels[None])[:, 0] @ same_side
        hits = votes.argmax(axis=0) == labels[test_index]
        hit_counts += hits
        best_hit_count += hits[scores.max(axis=1).argmax()]
    return hit_counts / function_count, best_hit_count / function_count
