"""Affinity propagation (Frey and Dueck, Science 315, 2007) with scikit-learn's default settings.

Matrices are indexed [candidate exemplar, point]. A point's two best candidates are then found by
comparing rows elementwise, which vectorises, and an iteration reads each matrix once.
"""

import numpy as np

from deatlas.compiler.jit_cache import jit, jit_inline
from deatlas.utils.aligned_arrays import allocate_aligned

MAX_ITERATIONS = 200
CONVERGENCE_ITERATIONS = 15
# Rows are padded to a multiple of the vector loop's width, since a scalar remainder loop costs as
# much as the rest.
_ROW_MULTIPLE = 32
_RELATIVE_JITTER = 1e-12
_ABSOLUTE_JITTER = 1e-100


class AffinityPropagation:
    """Clusters successive sets of `size` points, reusing its buffers."""

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        padded_size = -(-size // _ROW_MULTIPLE) * _ROW_MULTIPLE
        buffer = allocate_aligned(3 * size + 4, padded_size)
        self._similarity, self._responsibility, self._availability, self._top_scores = np.split(
            buffer, [size, 2 * size, 3 * size]
        )
        self._jitter = rng.random((size, padded_size))
        self._pair_distances = np.empty(size * (size - 1) // 2)

    def find_exemplars(self, points: np.ndarray) -> np.ndarray:
        """Return the exemplar's index for each of `points`, or all 0 if they form one cluster."""
        size = len(points)
        _compute_squared_distances(
            np.ascontiguousarray(points.T), self._similarity, self._pair_distances
        )
        max_distance = self._pair_distances.max(initial=0.0)
        if max_distance < np.finfo(float).tiny:
            return np.zeros(size, dtype=np.int64)
        _convert_to_similarities(
            self._similarity, self._compute_median_distance(size), max_distance, self._jitter
        )
        return _propagate_messages(
            self._similarity, self._responsibility, self._availability, self._top_scores
        )

    def _compute_median_distance(self, size: int) -> float:
        """Return the median of the squared distance matrix, reordering `_pair_distances`.

        The matrix has each pair twice, and `size` zeros.
        """
        lower, upper = ((middle - size) // 2 for middle in ((size**2 - 1) // 2, size**2 // 2))
        # NumPy's partition is vectorised only for a single index.
        self._pair_distances.partition(upper)
        upper_value = self._pair_distances[upper]
        lower_value = (
            upper_value if lower == upper else self._pair_distances[:upper].max(initial=0.0)
        )
        return (lower_value + upper_value) / 2


@jit
def _compute_squared_distances(
    coordinates: np.ndarray, matrix: np.ndarray, pair_distances: np.ndarray
) -> None:
    """Write all squared distances to `matrix`, and its lower triangle to `pair_distances`."""
    dim, size = coordinates.shape
    for k in range(size):
        row = matrix[k]
        for i in range(len(row)):
            row[i] = 0.0
        for axis in range(dim):
            center = coordinates[axis, k]
            for i in range(size):
                row[i] += (coordinates[axis, i] - center) ** 2
        row_pairs = pair_distances[k * (k - 1) // 2 :]
        for i in range(k):
            row_pairs[i] = row[i]


@jit
def _convert_to_similarities(
    matrix: np.ndarray, median: float, max_distance: float, jitter: np.ndarray
) -> None:
    """Negate, scale and jitter the distances in `matrix`, with `median` as the preference."""
    scale = -1.0 / max_distance
    for k in range(len(matrix)):
        matrix[k, k] = median
        for i in range(matrix.shape[1]):
            value = scale * matrix[k, i]
            matrix[k, i] = value + (_RELATIVE_JITTER * value - _ABSOLUTE_JITTER) * jitter[k, i]


@jit(fastmath={"reassoc"}, forceinline=True)
def _sum_positive_entries(matrix: np.ndarray, k: int) -> float:
    """Return the sum of the positive entries in row `k` of `matrix`."""
    total = 0.0
    for i in range(matrix.shape[1]):
        total += max(matrix[k, i], 0.0)
    return total


@jit_inline
def _reset_top_scores(first: np.ndarray, second: np.ndarray, size: int) -> None:
    """Set the first `size` top scores to -inf, and those of the padding to a high sentinel."""
    # The padding gets scores that no candidate exceeds, so it adds no responsibility to any.
    for i in range(len(first)):
        first[i] = second[i] = -np.inf if i < size else 2.0 * size


@jit_inline
def _update_top_scores(first: np.ndarray, second: np.ndarray, i: int, score: float) -> None:
    """Update the highest score `first` and the second highest `second` of point `i`."""
    best = first[i]
    second[i] = max(second[i], min(best, score))
    first[i] = max(best, score)


@jit
def _propagate_messages(
    s: np.ndarray, r: np.ndarray, a: np.ndarray, top_scores: np.ndarray
) -> np.ndarray:
    """Iterate responsibilities `r` and availabilities `a` on similarities `s`, with damping 0.5.

    Returns the index of each point's exemplar.
    """
    size, padded_size = s.shape
    # Each point's two highest scores a + s, in this iteration and in the next.
    first = top_scores[0]
    second = top_scores[1]
    next_first = top_scores[2]
    next_second = top_scores[3]
    _reset_top_scores(first, second, size)
    for k in range(size):
        for i in range(padded_size):
            r[k, i] = a[k, i] = 0.0
            _update_top_scores(first, second, i, s[k, i])

    exemplar_mask = np.zeros(size, dtype=np.bool_)
    unchanged_iterations = 0
    for iteration in range(MAX_ITERATIONS):
        _reset_top_scores(next_first, next_second, size)
        exemplar_count = 0
        for k in range(size):
            for i in range(padded_size):
                best, second_best = first[i], second[i]
                best_alternative = second_best if a[k, i] + s[k, i] == best else best
                r[k, i] = 0.5 * (r[k, i] + (s[k, i] - best_alternative))
            self_responsibility = r[k, k]
            support = _sum_positive_entries(r, k) - max(self_responsibility, 0.0)
            for i in range(padded_size):
                update = (
                    support
                    if i == k
                    else min(self_responsibility + support - max(r[k, i], 0.0), 0.0)
                )
                availability = 0.5 * (a[k, i] + update)
                a[k, i] = availability
                _update_top_scores(next_first, next_second, i, availability + s[k, i])
            is_exemplar = a[k, k] + self_responsibility > 0.0
            if is_exemplar != exemplar_mask[k]:
                exemplar_mask[k], unchanged_iterations = is_exemplar, 0
            exemplar_count += is_exemplar
        unchanged_iterations += 1
        if (
            exemplar_count
            and unchanged_iterations >= CONVERGENCE_ITERATIONS
            and iteration >= CONVERGENCE_ITERATIONS
        ):
            break
        first, second, next_first, next_second = next_first, next_second, first, second
    return _assign_exemplars(s, exemplar_mask)


@jit_inline
def _assign_exemplars(s: np.ndarray, exemplar_mask: np.ndarray) -> np.ndarray:
    """Return the index of each point's most similar exemplar among those in `exemplar_mask`."""
    size = len(s)
    exemplars = np.zeros(size, dtype=np.int64)
    for i in range(size):
        max_similarity = -np.inf
        for k in range(size):
            if exemplar_mask[k] and (k == i or (not exemplar_mask[i] and s[k, i] > max_similarity)):
                exemplars[i], max_similarity = k, s[k, i]
    return exemplars
