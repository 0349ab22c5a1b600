"""Points that all functions share, with the geometry that is therefore computed only once."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.spatial.distance import pdist, squareform

_MIN_NEIGHBOR_COUNT = 32


class Sample:
    """Distances, neighbours and a factorised quadratic model of `points[point, coordinate]`."""

    def __init__(self, points: np.ndarray) -> None:
        self.points = points
        self.size, self.dim = points.shape
        self.distances = squareform(pdist(points))
        self.neighbors = np.array([self._find_neighbors(row) for row in self.distances])
        self.nearest_distances = self.distances[np.arange(self.size), self.neighbors[:, 0]]
        self.mean_distance = self.distances.sum() / (self.size * (self.size - 1))
        self.term_count = (self.dim + 1) * (self.dim + 2) // 2
        if self.term_count < self.size:
            # Centred terms are nearly orthogonal, so that the normal equations are safe.
            factors = np.vstack([np.ones(self.size), 2 * points.T - 1])
            self._design = np.vstack([factors[i] * factors[i:] for i in range(self.dim + 1)])
            self._factor = cholesky((self._design @ self._design.T).T, lower=True, overwrite_a=True)

    def _find_neighbors(self, distances: np.ndarray) -> np.ndarray:
        """Return the indices of one point's nearest neighbours, from its row of `distances`."""
        count = min(max(2 * self.dim, _MIN_NEIGHBOR_COUNT), self.size - 1)
        nearest = np.argpartition(distances, count)[: count + 1]
        return nearest[np.argsort(distances[nearest])][1:].astype(np.int32)

    def compute_quadratic_r2(self, values: np.ndarray) -> tuple[float, float]:
        """Return R2 and adjusted R2 of a full quadratic fit; (1, 0) if that interpolates."""
        if self.term_count >= self.size:
            return 1.0, 0.0
        if np.ptp(values) == 0:
            return 1.0, 1.0
        centered = values - values.mean()
        fit = solve_triangular(
            self._factor, self._design @ centered, lower=True, check_finite=False
        )
        r2 = min(1.0, float(fit @ fit / (centered @ centered)))
        return r2, 1 - (1 - r2) * (self.size - 1) / (self.size - self.term_count)

    def build_tour(self, start: int) -> np.ndarray:
        """Return all indices, in the order of a nearest-neighbour tour from `start`."""
        visited_penalty, order = np.zeros(self.size), [start]
        for _ in range(self.size - 1):
            visited_penalty[order[-1]] = np.inf
            order.append(int((self.distances[order[-1]] + visited_penalty).argmin()))
        return np.array(order)

    def compute_nearest_better_distances(self, values: np.ndarray) -> np.ndarray:
        """Return the distance to the nearest strictly better point, for each that has one."""
        rows = np.arange(self.size)
        better = values[self.neighbors] < values[:, None]
        distances = self.distances[rows, self.neighbors[rows, better.argmax(axis=1)]]
        for row in rows[~better.any(axis=1)]:
            distances[row] = np.where(values < values[row], self.distances[row], np.inf).min()
        return distances[np.isfinite(distances)]

    def find_attractors(self, values: np.ndarray) -> np.ndarray:
        """Return the index at which each point's steepest descent over 2D neighbours ends."""
        rows, neighbors = np.arange(self.size), self.neighbors[:, : 2 * self.dim]
        lowest = neighbors[rows, values[neighbors].argmin(axis=1)]
        attractors = np.where(values[lowest] < values, lowest, rows)
        while not np.array_equal(attractors, attractors[attractors]):
            attractors = attractors[attractors]
        return attractors

    def compute_dispersion(self, indices: np.ndarray) -> float:
        """Return the mean pairwise distance at `indices`, divided by that of all points."""
        pairs = len(indices) * (len(indices) - 1)
        return self.distances[np.ix_(indices, indices)].sum() / pairs / self.mean_distance
