"""Nelder and Mead's simplex search, with Gao and Han's (2012) coefficients for the dimension.

The simplex is unbounded. As in pycma, its coordinates are mirrored into the unit cube, with a
quadratic segment near each face.
"""

import numpy as np

from deatlas.compiler.codegen.native_abi import PADDING
from deatlas.compiler.jit_cache import jit, jit_inline
from deatlas.optimizers.populations import allocate_points
from deatlas.problems.tile_aggregation import call_evaluator

_TOLERANCE, _MARGIN = 1e-13, 0.03


@jit_inline
def _fold_into_cube(unbounded: float) -> float:
    """Mirror the coordinate `unbounded` into [0, 1], with a quadratic segment at each end."""
    length = 1 + 2 * _MARGIN
    shifted = unbounded + _MARGIN
    distance = abs(shifted - 2 * length * np.rint(shifted * (0.5 / length)))
    remainder = length - distance
    x = distance * distance * (0.25 / _MARGIN) if distance < 2 * _MARGIN else distance - _MARGIN
    return 1 - remainder * remainder * (0.25 / _MARGIN) if remainder < 2 * _MARGIN else x


@jit_inline
def _unfold_from_cube(x: float) -> float:
    """Return an unbounded coordinate that `_fold_into_cube` maps to `x`."""
    if x < _MARGIN:
        return 2 * np.sqrt(_MARGIN * x) - _MARGIN
    return x if x <= 1 - _MARGIN else 1 + _MARGIN - 2 * np.sqrt(_MARGIN * (1 - x))


@jit_inline
def _evaluate_vertex(
    evaluator: int, unbounded: np.ndarray, point: np.ndarray, value: np.ndarray
) -> float:
    """Return the objective value of `unbounded` folded into the cube, or NaN if the run ended.

    `point` and `value` are buffers.
    """
    for axis in range(unbounded.size):
        point[axis] = _fold_into_cube(unbounded[axis])
    return value[0] if call_evaluator(evaluator, point, 1, value) < 0 else np.nan


@jit_inline
def _extrapolate(
    centroid: np.ndarray, vertex: np.ndarray, coefficient: float, result: np.ndarray
) -> None:
    """Write `centroid + coefficient * (centroid - vertex)` to `result`."""
    for axis in range(centroid.size):
        result[axis] = centroid[axis] + coefficient * (centroid[axis] - vertex[axis])


@jit
def search(evaluator: int, budget: int, start: np.ndarray, step: float) -> int:
    """Run the simplex search from `start` until it converges or has used `budget` evaluations.

    Returns the number of evaluations, or `budget` if `evaluator` has ended the run.
    """
    dim = start.size
    point, value = allocate_points(1, dim), np.empty(1 + PADDING)
    vertices, values = np.empty((dim + 1, dim)), np.empty(dim + 1)
    centroid, reflected, candidate = np.empty(dim), np.empty(dim), np.empty(dim)
    for vertex in range(dim + 1):
        for axis in range(dim):
            vertices[vertex, axis] = _unfold_from_cube(start[axis]) + step * (vertex == axis + 1)
        values[vertex] = _evaluate_vertex(evaluator, vertices[vertex], point, value)
    evaluation_count, inverse_dim = dim + 1, 1 / max(dim, 2)

    while evaluation_count < budget:
        best = worst = 0
        for vertex in range(dim + 1):
            if np.isnan(values[vertex]):
                return budget
            best = vertex if values[vertex] < values[best] else best
            worst = vertex if values[vertex] >= values[worst] else worst
        second_worst_value, simplex_extent = values[best], 0.0
        centroid[:] = 0
        for vertex in range(dim + 1):
            if vertex != worst:
                second_worst_value = max(second_worst_value, values[vertex])
                for axis in range(dim):
                    centroid[axis] += vertices[vertex, axis] * (1 / dim)
        for axis in range(dim):
            simplex_extent = max(simplex_extent, abs(vertices[worst, axis] - vertices[best, axis]))
        value_range = values[worst] - values[best]
        if not (value_range > _TOLERANCE * abs(values[best]) and _TOLERANCE < simplex_extent < 1e4):
            break

        _extrapolate(centroid, vertices[worst], 1.0, reflected)
        new_vertex, new_value = reflected, _evaluate_vertex(evaluator, reflected, point, value)
        evaluation_count += 1
        if not values[best] <= new_value < second_worst_value:
            should_expand = new_value < values[best]
            coefficient = 1 + 2 * inverse_dim if should_expand else 0.75 - inverse_dim / 2
            if new_value >= values[worst]:  # an inside contraction
                coefficient = -coefficient
            _extrapolate(centroid, vertices[worst], coefficient, candidate)
            candidate_value = _evaluate_vertex(evaluator, candidate, point, value)
            evaluation_count += 1
            if candidate_value < min(new_value, values[worst]):
                new_vertex, new_value = candidate, candidate_value
            elif not should_expand:
                for vertex in range(dim + 1):
                    if vertex != best:
                        _extrapolate(
                            vertices[best], vertices[vertex], inverse_dim - 1, vertices[vertex]
                        )
                        values[vertex] = _evaluate_vertex(evaluator, vertices[vertex], point, value)
                evaluation_count += dim
                continue
        values[worst] = new_value
        for axis in range(dim):
            vertices[worst, axis] = new_vertex[axis]
    return evaluation_count
