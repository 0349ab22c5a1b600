"""The cell with the minimum geometric mean ERT for groups of functions, with its p-value."""

from collections.abc import Iterable

import numpy as np
from scipy.sparse import csr_array

from deatlas.analysis.partition_agreement import compute_p_value


def find_fastest_cells(
    draws: Iterable[np.ndarray], members: np.ndarray, penalty: float, permutation_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each group's best cell and mean ERT as `[draw, group]`, and that minimum's p-value.

    A draw holds expected running times as `[function, dim, cell]`: first the sweep's, then its
    resamples'. `members[group, function]` is boolean. Problems that no cell solves are left out,
    and other infinite times count as `penalty`. A group with nothing solved has an infinite time.
    The p-value permutes the cells of each problem, as if no cell were good on several.
    """
    groups, times = csr_array(members * 1.0), []
    cells: list[np.ndarray] = []
    for draw in draws:
        solved = np.isfinite(draw)
        is_solvable = solved.any(axis=2)
        log_times = np.log(np.where(solved, draw, penalty)) * is_solvable[..., None]
        sums, problem_counts = groups @ log_times.sum(axis=1), groups @ is_solvable.sum(axis=1)
        if not cells:
            p = _compute_minimum_p_values(groups, log_times, permutation_count)
        cells.append(sums.argmin(axis=1))
        means = np.exp(sums.min(axis=1) / np.maximum(problem_counts, 1))
        times.append(np.where(problem_counts > 0, means, np.inf))
    return np.array(cells), np.array(times), p


def _compute_minimum_p_values(
    groups: csr_array, log_times: np.ndarray, permutation_count: int
) -> np.ndarray:
    """Return each group's permutation p-value for its minimum sum of `log_times` over cells."""

    def compute_scores(log_times: np.ndarray) -> np.ndarray:
        return -(groups @ log_times.sum(axis=1)).min(axis=1).round(6)

    rng = np.random.default_rng(0)
    permuted_scores = np.transpose(
        [compute_scores(rng.permuted(log_times, axis=2)) for _ in range(permutation_count)]
    )
    return np.array(
        list(map(compute_p_value, compute_scores(log_times), permuted_scores, strict=True))
    )
