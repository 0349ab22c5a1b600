"""Validation of computed values against the objective function's own code in Python."""

import time
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from deatlas.compiler.objective_function import ObjectiveFunction
from deatlas.utils.errors import DeatlasError

_VALIDATION_POINT_COUNT = 24
# This many validation points are evaluated twice, to time the function and to detect noise.
_REPEATED_POINT_COUNT = 6
_NEIGHBOR_COUNT = 64
# About how often `compile_objective` calls a function in Python, to time and to validate it.
VALIDATION_CALL_COUNT = _VALIDATION_POINT_COUNT + 2 * _REPEATED_POINT_COUNT


class Mismatch(NamedTuple):
    """A point at which the `actual` value differs from the one `expected` from Python."""

    unit_point: np.ndarray
    actual: float
    expected: float


class Validator:
    """Times an objective function in Python, detects noise, and compares values with its own."""

    def __init__(self, objective_function: ObjectiveFunction) -> None:
        """Draw the validation points, and test an untrusted function for noise on a few."""
        self.objective_function = objective_function
        rng = np.random.default_rng(0)
        self.unit_points = rng.random((_VALIDATION_POINT_COUNT, objective_function.arity))
        """The validation points, at which every compilation is checked."""
        # DE clips to the faces of the box, where functions tend to fail.
        self.unit_points[:4] = self.unit_points[:4].round()
        self.unit_points[0], self.unit_points[1] = 0, 1
        # Each instance of a suite would spend milliseconds here.
        is_trusted = objective_function.is_trusted
        self.is_noisy = not is_trusted and not np.allclose(
            self._first_values, self._timed_values[0], rtol=1e-14, atol=0, equal_nan=True
        )
        self._accepts_columns = not is_trusted and objective_function.program is not None

    def _evaluate_repeated_points(self) -> np.ndarray:
        points = self.unit_points[:_REPEATED_POINT_COUNT]
        return self.objective_function.evaluate_unit_points(points)

    @cached_property
    def _first_values(self) -> np.ndarray:
        return self._evaluate_repeated_points()

    @cached_property
    def _timed_values(self) -> tuple[np.ndarray, float]:
        """The values of another evaluation of the repeated points, and its duration in seconds."""
        start_time = time.perf_counter()
        return self._evaluate_repeated_points(), time.perf_counter() - start_time

    @property
    def evaluation_seconds(self) -> float:
        """The duration of one evaluation in Python."""
        return self._timed_values[1] / _REPEATED_POINT_COUNT

    @cached_property
    def typical_magnitude(self) -> float:
        """The lower quartile of the function's finite absolute values, or 0 if there is none."""
        magnitudes = np.abs(self._first_values[np.isfinite(self._first_values)])
        return float(np.quantile(magnitudes, 0.25, method="lower")) if magnitudes.size else 0.0

    def _is_close(self, actual: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """Return a mask of the `actual` values that equal the `expected` ones up to rounding."""
        # NaN and the infinities are equivalent to an optimiser here: none of them ever wins.
        both_nonfinite = ~np.isfinite(actual) & ~np.isfinite(expected)
        # Cancellation may leave this much of a value that is truly 0.
        absolute_tolerance = 1e-12 * self.typical_magnitude
        return both_nonfinite | np.isclose(actual, expected, rtol=1e-9, atol=absolute_tolerance)

    def find_mismatch(self, unit_points: np.ndarray, values: np.ndarray) -> Mismatch | None:
        """Return the first of `values` that Python does not reproduce at `unit_points`, if any."""
        rows = np.flatnonzero(~self._compare_in_one_call(unit_points, values))
        expected_values = self.objective_function.evaluate_unit_points(unit_points[rows])
        differs = ~self._is_close(values[rows], expected_values)
        for row, expected in zip(rows[differs], expected_values[differs], strict=True):
            if not self._is_rounding_error(unit_points[row], values[row]):
                return Mismatch(unit_points[row], float(values[row]), float(expected))
        return None

    def _compare_in_one_call(self, unit_points: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return a mask of the `values` that a vectorised call confirms; disable that on failure.

        Much NumPy code accepts a column for each coordinate, which saves thousands of calls.
        """
        function, is_large = self.objective_function, len(unit_points) > 2 * _VALIDATION_POINT_COUNT
        if self._accepts_columns and is_large and self.evaluation_seconds < 1e-3:
            # The code is traceable, so this call has no side effect.
            with suppress(Exception), function.evaluation_context():
                expected = function.call(function.to_box_coordinates(unit_points).T)
                if isinstance(expected, np.ndarray) and expected.shape == values.shape:
                    return self._is_close(values, expected) & np.isfinite(values)
            self._accepts_columns = False
        return np.zeros(len(unit_points), bool)

    def _is_rounding_error(self, unit_point: np.ndarray, value: float) -> bool:
        """Return whether Python is deterministic and gives about `value` next to `unit_point`.

        That is so at the edge of a branch, where rounding decides the result.
        """
        evaluate = self.objective_function.evaluate_unit_points
        directions = np.random.default_rng(0).normal(size=(_NEIGHBOR_COUNT, unit_point.size))
        offsets = directions * np.logspace(-16, -13, _NEIGHBOR_COUNT)[:, None]
        try:
            neighbor_values = evaluate(np.clip(unit_point + offsets, 0, 1))
            # Noise would pass for rounding, so the function must also be deterministic.
            first_value, second_value = (evaluate(unit_point[None]) for _ in range(2))
        except DeatlasError:
            return False
        finite = neighbor_values[np.isfinite(neighbor_values)]
        # At a cusp, a search ends on the most favourable rounding, just below its neighbours.
        is_in_range = finite.size > 0 and finite.min() - np.ptp(finite) <= value <= finite.max()
        is_deterministic = self._is_close(first_value, second_value).all()
        matches_neighbor = self._is_close(np.array(value), neighbor_values).any()
        return bool(is_deterministic and (is_in_range or matches_neighbor))
