"""The one wrapper between an optimiser and its function: budget, box, NaN, trace and callback."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from math import inf

import numpy as np


class RunFinished(BaseException):
    """Raised when an optimiser asks for a value after its run has ended.

    It is no `Exception`, so that an optimiser which survives failing points still stops.
    """


class Objective:
    """The objective function as an optimiser sees it, and the record of the run.

    A run ends when the budget is exhausted or `on_improvement` returns true, which is how a caller
    sets a target that the optimiser cannot see. From then on the remaining budget is 0, and a
    further evaluation raises `RunFinished`.
    """

    in_python = True
    """Whether Python records the run. Only then are the coordinates with equal bounds hidden."""

    def __init__(
        self,
        function: Callable[[np.ndarray], float],
        lower: np.ndarray,
        upper: np.ndarray,
        budget: int,
        on_improvement: Callable[[Objective], object] | None = None,
    ) -> None:
        self._full_lower = np.array(lower, dtype=float)
        self._free_mask = np.less(lower, upper) | (not self.in_python)
        self.lower = self._full_lower[self._free_mask]
        self.upper = np.array(upper, dtype=float)[self._free_mask]
        self.dim = len(self.lower)
        self.budget = budget
        self.evaluations, self._evaluation_limit = 0, self.budget
        self.best = inf
        self.best_x = np.full(self.dim, np.nan)
        # The best value so far is a step function, so its improvements describe it exactly.
        self.trace_evaluations: list[int] = []
        self.trace_values: list[float] = []
        # Further columns of the run, which the optimiser fills during the search.
        self.extras: dict[str, list[float]] = {}
        has_fixed_coordinates = self.dim < len(self._full_lower)
        self._function = (
            (lambda point: function(self.restore_fixed_coordinates(point)))
            if has_fixed_coordinates
            else function
        )
        self._on_improvement = on_improvement

    @property
    def remaining_budget(self) -> int:
        return self._evaluation_limit - self.evaluations

    @cached_property
    def box(self) -> np.ndarray:
        """A row (low, high) for each coordinate that the optimiser sees."""
        return np.transpose([self.lower, self.upper])

    def restore_fixed_coordinates(self, point: np.ndarray) -> np.ndarray:
        """Return a copy of `point` with the coordinates inserted that equal bounds fix."""
        full_point = self._full_lower.copy()
        full_point[self._free_mask] = point
        return full_point

    def sample_uniform(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Return `count` uniform points of the box, one per row."""
        return rng.uniform(self.lower, self.upper, (count, self.dim))

    def clip(self, points: np.ndarray) -> np.ndarray:
        """Return the nearest points of the box. A NaN coordinate becomes its lower bound."""
        return np.fmin(np.fmax(points, self.lower), self.upper)

    def __call__(self, point: np.ndarray) -> float:
        """Evaluate and record `point`, clipped to the box. A point with NaN gets infinity."""
        clipped_point = np.minimum(np.maximum(point, self.lower), self.upper)
        return (
            self.count_failure()
            if np.isnan(clipped_point).any()
            else self.evaluate_in_box(clipped_point)
        )

    def evaluate_batch(self, points: np.ndarray) -> np.ndarray:
        """Evaluate and record each row of `points`, clipped to the box, and return the values."""
        if np.isnan(points).any():
            return np.array([self(point) for point in points])
        return np.array([self.evaluate_in_box(point) for point in self.clip(points)])

    def count_failure(self) -> float:
        """Count a failed evaluation and return infinity, or raise `RunFinished` after the end."""
        if self.evaluations >= self._evaluation_limit:
            raise RunFinished
        self.evaluations += 1
        return inf

    @contextmanager
    def open_evaluator(self, batch_size: int) -> Iterator[int]:
        """Yield an evaluator's address for a kernel with batches of about `batch_size` points."""
        from deatlas.compiler.codegen.callbacks import Callback, reraise_callback_errors
        from deatlas.compiler.objective_function import compute_box_width

        width = compute_box_width(self.lower, self.upper)

        def evaluate_unit_points(unit_points: np.ndarray, values: np.ndarray) -> None:
            values[:] = self.evaluate_batch(unit_points * width + self.lower)

        callback = Callback(evaluate_unit_points, self.dim)
        with reraise_callback_errors():
            yield callback.address

    def evaluate_in_box(self, point: np.ndarray) -> float:
        """Evaluate `point`, count it, record an improvement, and return its objective value.

        `point` must lie in the box. NaN becomes infinity. Raises `RunFinished` if the run has
        ended.
        """
        if self.evaluations >= self._evaluation_limit:
            raise RunFinished
        value = self._function(point)
        self.evaluations += 1
        if value >= self.best:
            return value
        if value != value:
            return inf
        self._record_improvement(point, value)
        return value

    def _record_improvement(self, point: np.ndarray, value: float) -> None:
        """Make `point` the best, extend the trace, and end the run if `on_improvement` is true."""
        self.best, self.best_x = value, point.copy()
        self.trace_evaluations.append(self.evaluations)
        self.trace_values.append(value)
        if "path" in self.extras:
            self.extras["path"].extend(point)
        if self._on_improvement is not None and self._on_improvement(self):
            self._evaluation_limit = self.evaluations
