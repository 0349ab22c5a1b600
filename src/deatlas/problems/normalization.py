"""Converts a problem's values to errors by its specified or estimated extrema, and checks those."""

import math

import numpy as np

from deatlas.compiler.objective_function import ObjectiveFunction, format_point
from deatlas.compiler.runtime.compiled_objective import compile_objective
from deatlas.problems.extrema_search import (
    MAXIMUM,
    MINIMUM,
    Extremum,
    Tile,
    list_budget_levels,
    search_extremum,
)
from deatlas.problems.problem import Problem
from deatlas.problems.tile_aggregation import Scale, compute_tile_means
from deatlas.utils.errors import DeatlasError, retry_on_mismatch
from deatlas.utils.memoization import cache_per_object

_DEFAULT_TOLERANCE = 0.01
_MAXIMUM_SAMPLE_SIZE = 1024
# A tolerance for callers that only need a scale. It accepts the first estimate of an unspecified
# minimum, and values below that estimate give negative errors.
ANY_ESTIMATE = math.inf


class BelowMinimumError(DeatlasError):
    """A run found a value clearly below the assumed minimum, at `tile` in the unit cube."""

    def __init__(self, description: str, remedy: str, tile: np.ndarray) -> None:
        super().__init__(f"{description}: {remedy}")
        self.description, self.tile = description, tuple(tile.tolist())


@cache_per_object
def _find_extremum(
    function: ObjectiveFunction, sign: int, level: int, hints: tuple[Tile, ...]
) -> Extremum:
    """Return the cached result of `search_extremum`, with the previous level's as another hint."""
    if level:
        hints = (*hints, tuple(_find_extremum(function, sign, level - 1, hints).position))
    return retry_on_mismatch(
        lambda: search_extremum(compile_objective(function), sign, level, hints)
    )


def _is_reliable(results: list[Extremum], value_tolerance: float) -> bool:
    """Return whether the searches agree well enough to accept the last minimum of `results`.

    `results` are in order of budget level.
    """
    latest = results[-1]
    if latest.is_symmetric or (latest.agreement_count > 2 and latest.spread <= value_tolerance):
        return True
    if len(results) == 1:
        return latest.spread <= 1e-3 * value_tolerance
    # On a rugged function, searches stall at similar values that a larger budget then improves on.
    is_stable = results[-2].value - latest.value <= 0.1 * value_tolerance
    if is_stable and latest.spread <= value_tolerance:
        return True
    # One search in a poor basin is no reason for doubt, if others agree on a better one.
    return len(results) > 2 and latest.agreement_count > (1 if is_stable else 2)


def _estimate_minimum(problem: Problem, f_max: float | None, tolerance: float) -> float:
    """Return the minimum value at the first budget level that is reliable, or else raise.

    The searches must differ by less than a tenth of `tolerance`, unless that is `ANY_ESTIMATE`.
    """
    function, spec = problem.objective_function, problem.spec
    results, levels = [], list_budget_levels(compile_objective(function))
    # Each hint shows that the level before it was too low.
    min_level = min(len(problem.hints), levels[-1])
    for level in levels:
        minimum = _find_extremum(function, MINIMUM, level, problem.hints)
        results.append(minimum)
        value_range = 1 if f_max is None else abs(f_max - minimum.value)
        value_tolerance = max(
            0.1 * min(tolerance, _DEFAULT_TOLERANCE) * value_range, 1e-13 * abs(minimum.value)
        )
        if (
            tolerance == ANY_ESTIMATE
            or compile_objective(function).is_noisy
            or (level >= min_level and _is_reliable(results, value_tolerance))
        ):
            return minimum.value
    dim_note = "" if spec.tile else f" at D = {problem.dim}"
    final_values = ", ".join(f"{spec.sign * value:.10g}" for value in minimum.final_values)
    suffix = "min" if spec.sign > 0 else "max"
    raise DeatlasError(
        f"the {suffix}imum of {spec.name}{dim_note} is uncertain, since independent searches ended "
        f"at {final_values}. Convergence is measured from it, so give it with --f-{suffix}, or as "
        f"f_{suffix}"
    )


@cache_per_object
def _sample_maximum(function: ObjectiveFunction) -> float:
    """Return the maximum of a fixed uniform sample. `function` must be finite."""
    points = np.random.default_rng(0).random((_MAXIMUM_SAMPLE_SIZE, function.arity))
    return float(compile_objective(function).evaluate(points).max())


def _estimate_maximum(problem: Problem, tolerance: float) -> float:
    """Search for the maximum. Under `ANY_ESTIMATE`, a generated function is only sampled."""
    suite = problem.spec.suite
    if tolerance == ANY_ESTIMATE and suite and suite.is_generated:
        return _sample_maximum(problem.objective_function)
    return _find_extremum(problem.objective_function, MAXIMUM, 0, problem.hints).value


def compute_extrema(problem: Problem, tolerance: float = _DEFAULT_TOLERANCE) -> tuple[float, float]:
    """Return `(f_min, f_max)`, estimating any that is not specified.

    Without normalisation, `f_max` is `f_min + 1`.

    A smaller `tolerance`, the error at which a run has converged, demands a better estimate.

    Raises:
        DeatlasError: If the minimum is uncertain, or is not below the maximum.
    """
    spec = problem.spec
    f_min, f_max = spec.f_min, spec.f_max if problem.normalise else None
    if f_max is None and problem.normalise:
        f_max = _estimate_maximum(problem, tolerance)
    if f_min is None:
        f_min = _estimate_minimum(problem, f_max, tolerance)
    if f_max is None:
        return f_min, f_min + 1
    # A range within rounding error, as of sin^2 + cos^2, is that of a constant function.
    if f_max - f_min > 1e-14 * abs(f_min):
        return f_min, f_max
    if spec.f_min is None and spec.f_max is None:
        raise DeatlasError(
            f"{spec.name} is constant ({spec.sign * f_min:g}) at every sampled point"
        )
    low, high = (f_min, f_max) if spec.sign > 0 else (-f_max, -f_min)
    raise DeatlasError(f"{spec.name}: f_min ({low:g}) must be below f_max ({high:g})")


def compute_minimum_and_range(problem: Problem, tolerance: float) -> tuple[float, float]:
    """Return `(f_min, value_range)`, such that a run's error is (f - f_min) / value_range."""
    f_min, f_max = compute_extrema(problem, tolerance)
    return f_min, f_max - f_min if problem.normalise else 1.0


def compute_scale(problem: Problem, tolerance: float) -> Scale:
    """Return the constants by which the kernels convert values to errors."""
    f_min, value_range = compute_minimum_and_range(problem, tolerance)
    factor = 1 / value_range
    is_rough_estimate = tolerance == ANY_ESTIMATE and problem.spec.f_min is None
    if is_rough_estimate or compile_objective(problem.objective_function).is_noisy:
        return Scale(f_min, factor, floor=-math.inf, violation_threshold=-math.inf)
    # An error in f_min is accepted only if it is far below `tolerance`, or is due to rounding.
    margin = max(min(1e-6, 1e-4 * tolerance), 1e-12, 1e-14 * abs(f_min) * factor)
    return Scale(f_min, factor, floor=0.0, violation_threshold=-margin)


def clamp_error(problem: Problem, error: float, point: np.ndarray, tolerance: float) -> float:
    """Return the negative `error` raised to the scale's floor, or raise if it disproves `f_min`.

    Raises:
        BelowMinimumError: If `error` disproves the minimum.
    """
    scale, function = compute_scale(problem, tolerance), problem.objective_function
    if error < scale.violation_threshold:
        unit_tiles = function.to_unit_cube(point.reshape(-1, function.arity))
        raise create_below_minimum_error(problem, unit_tiles, tolerance)
    return max(error, scale.floor)


def find_unit_minimizers(problem: Problem) -> np.ndarray:
    """Return a tile's known minimisers, or else the estimated one, as rows in the unit cube."""
    if problem.spec.minimisers:
        return problem.objective_function.to_unit_cube(np.array(problem.spec.minimisers))
    return _find_extremum(problem.objective_function, MINIMUM, 0, problem.hints).position[None]


def compute_errors(problem: Problem, points: np.ndarray, tolerance: float = 1) -> np.ndarray:
    """Return the error at each row of `points` in the unit cube, exactly as the kernels do.

    Raises:
        DeatlasError: If `points` has the wrong shape, or a value disproves the minimum.
    """
    if points.ndim != 2 or points.shape[1] != problem.dim:
        raise DeatlasError(f"points must have shape (n, {problem.dim}), got {points.shape}")

    def evaluate_errors() -> np.ndarray:
        function, scale = problem.objective_function, compute_scale(problem, tolerance)
        values = compile_objective(function).evaluate(points.reshape(-1, function.arity))
        errors = compute_tile_means(values, problem.dim // function.arity, scale)
        if (errors < scale.floor).any():
            raise create_below_minimum_error(problem, points[np.nanargmin(errors)], tolerance)
        return errors

    return retry_on_mismatch(evaluate_errors)


def create_below_minimum_error(
    problem: Problem, point: np.ndarray, tolerance: float
) -> BelowMinimumError:
    """Validate the tiles of the unit `point`, and return a `BelowMinimumError` for the lowest.

    Raises:
        MismatchError: If the user's own code gives other values there.
    """
    function, spec = problem.objective_function, problem.spec
    objective, tiles = compile_objective(function), point.reshape(-1, function.arity)
    values = objective.evaluate(tiles)
    objective.validate(tiles, values)
    tile, origin = tiles[values.argmin()], "estimated" if spec.f_min is None else "given"
    violation, remedy = f"below its {origin} minimum", "give a lower f_min"
    if spec.sign < 0:
        violation, remedy = f"above its {origin} maximum", "give a higher f_max"
    return BelowMinimumError(
        f"{problem.name} is {spec.sign * values.min():.12g} "
        f"at x = {format_point(function.to_box_coordinates(tile))}, "
        f"{violation} of {spec.sign * compute_extrema(problem, tolerance)[0]:.12g}",
        remedy,
        tile,
    )
