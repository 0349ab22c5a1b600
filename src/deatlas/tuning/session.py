"""The state that all phases of one tuning share: problems, deadline and target values."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import cycle

import numpy as np

from deatlas.compiler.runtime.compiled_objective import CompiledObjective, compile_objective
from deatlas.compiler.runtime.validation import VALIDATION_CALL_COUNT
from deatlas.engine.evaluation_pool import EvaluationPool
from deatlas.problems.problem import Problem
from deatlas.tuning import phases
from deatlas.tuning.clock import Stopwatch
from deatlas.utils import progress

RELATIVE_TOLERANCE = 1e-4
# A minimum of 0 has no relative error. The tolerance there is this fraction of the objective's
# typical magnitude, and at most this absolute value.
_ZERO_TOLERANCE_FRACTION, _MAX_ZERO_TOLERANCE = 1e-10, 1e-8
# Rounding in the objective must not decide whether a call has solved the problem.
_MIN_TOLERANCE_ULPS = 4
# This many independent runs must reach a value for it to count as the minimum.
MIN_AGREEING_SEED_COUNT = 3
# Of each batch of results, so many of the lowest are validated against the user's code.
_VALIDATED_RESULT_COUNT = 4
_MAX_SAMPLE_SIZE = 4096
# The random sample of the box counts as one more independent search.
_SAMPLE_SEED = -1
# Worker processes slow down a Python objective that is faster than this.
_MIN_WORKER_EVALUATION_SECONDS = 3e-5
_PROGRESS_INTERVAL_SECONDS = 0.1


class DeadlineError(BaseException):
    """Ends a phase at its deadline. It is no `Exception`, so that users' handlers let it pass."""


class Session:
    """One problem for each data set. A run with seed s uses data set s modulo their number."""

    def __init__(
        self,
        problems: Sequence[Problem],
        user_targets: Sequence[float],
        core_count: int,
        stopwatch: Stopwatch | None = None,
    ) -> None:
        """Compile and sample `problems`, if `stopwatch` has the time to validate them."""
        self.problems, self.user_targets, self.core_count = problems, user_targets, core_count
        self.stopwatch = stopwatch or Stopwatch(math.inf)
        self.clock = self.stopwatch.clock
        self.dim = problems[0].dim
        self.best_values = np.full(len(problems), math.inf)
        self.best_points = np.full((len(problems), self.dim), 0.5)
        """The points of `best_values`, in the unit cube."""
        self.call_count = 0
        """The number of optimiser runs that have finished."""
        self.samples = [np.zeros(0) for _ in problems]
        """For each data set, the values at uniform random points."""
        self.python_evaluation_seconds = np.full(len(problems), math.inf)
        """For each data set, the shortest time that one evaluation took in Python."""
        self.objectives: list[CompiledObjective] = []
        """Empty if the time limit does not cover their validation."""
        self._deadline = math.inf
        self._start_time = self._last_report_time = self.clock.get_time()
        self._progress_callback, self._cancelled = (
            progress.progress_callback.get(),
            threading.Event(),
        )
        self._pool: EvaluationPool | None = None
        self._best_value_by_seed: list[dict[int, float]] = [{} for _ in problems]
        self._distinct_samples = list(self.samples)
        self._typical_magnitudes, self._rng = [1.0] * len(problems), np.random.default_rng(1)
        # The first evaluation is not timed, since it may import or compile something.
        self._sample_box(0, 1)
        with self.stopwatch.measure_block():
            can_validate = self._time_evaluations()
        if can_validate:
            self._compile_objectives()

    def _time_evaluations(self) -> bool:
        """Sample and time the Python objectives; return whether validation fits the time limit.

        Updates `samples` and `python_evaluation_seconds`, and repeats until validation fits or the
        time limit is reached.
        """
        deadline = self.clock.get_time() + self.stopwatch.remaining_seconds
        indices, seconds = cycle(range(len(self.problems))), self.python_evaluation_seconds
        while True:
            index, start_time = next(indices), self.clock.get_time()
            self._sample_box(index, 1)
            now = self.clock.get_time()
            seconds[index] = min(seconds[index], now - start_time)
            if VALIDATION_CALL_COUNT * seconds.sum() < deadline - now:
                return True
            if now + seconds[index] > deadline:
                return False

    def _compile_objectives(self) -> None:
        """Compile each problem into `objectives`, sample its box, and charge the stopwatch.

        Validation and sampling count towards the time limit, and compilation does not.
        """
        for index, problem in enumerate(self.problems):
            start_time = self.clock.get_time()
            self.objectives.append(objective := compile_objective(problem.objective_function))
            self.clock.record_evaluations(VALIDATION_CALL_COUNT, is_compiled=False)
            validation_seconds = VALIDATION_CALL_COUNT * self.clock.estimate_evaluation_seconds(
                objective.python_evaluation_seconds, is_compiled=False
            )
            # The rest of that time is compilation, which the limit does not cover.
            self.stopwatch.elapsed_seconds += min(
                self.clock.get_time() - start_time, validation_seconds
            )
            self._typical_magnitudes[index] = objective.typical_magnitude or 1.0
        seconds = phases.BOX_SAMPLE.compute_time_limit(self.stopwatch.time_limit)
        with self.stopwatch.measure_block():
            for index in range(len(self.problems)):
                point_count = seconds / len(self.problems) / self.estimate_evaluation_seconds(index)
                self._sample_box(index, int(min(point_count, _MAX_SAMPLE_SIZE)))

    def _sample_box(self, dataset_index: int, point_count: int) -> None:
        """Evaluate `point_count` random points, add them to `samples` and update the best."""
        points = self._rng.random((point_count, self.dim))
        if self.objectives:
            values = self.objectives[dataset_index].evaluate(points)
            self.record_evaluations(dataset_index, point_count)
        else:
            values = self.problems[dataset_index].objective_function.evaluate_unit_points(points)
            self.clock.record_evaluations(point_count, is_compiled=False)
        self.record_results(dataset_index, np.full(point_count, _SAMPLE_SEED), values, points)
        self.samples[dataset_index] = sample = np.append(self.samples[dataset_index], values)
        self._distinct_samples[dataset_index] = np.unique(sample[np.isfinite(sample)])

    # Execution

    @property
    def is_compiled(self) -> bool:
        """Whether the objective of every data set runs as machine code."""
        return all(objective.is_compiled for objective in self.objectives)

    @property
    def thread_count(self) -> int:
        return self._pool.thread_count if self._pool else 1

    @contextmanager
    def start(self, time_limit: float) -> Iterator[None]:
        """Run the block with an evaluation pool, and a deadline `time_limit` seconds from now."""
        self._start_time = self._last_report_time = self.clock.get_time()
        self._deadline = self._start_time + time_limit
        self._progress_callback = progress.progress_callback.get()
        with EvaluationPool(self.core_count, self.objectives) as self._pool:
            self._pool.start_workers(_MIN_WORKER_EVALUATION_SECONDS)
            try:
                with progress.override_variable(progress.heartbeat_callback, self.check_deadline):
                    yield
            finally:
                self._cancelled.set()
                # Up to the last report, which excludes the compilation that follows a mismatch.
                self.stopwatch.elapsed_seconds += self._last_report_time - self._start_time

    def run_in_parallel[Item](
        self, operation: Callable[[Item], None], items: Sequence[Item]
    ) -> None:
        """Call `operation` for each of `items` on the pool. The deadline may end any such call."""

        def run_item(item: Item) -> None:
            with suppress(DeadlineError):
                operation(item)

        for _ in self._pool.map(run_item, items) if self._pool else map(run_item, items):
            pass

    # Time

    @property
    def remaining_seconds(self) -> float:
        """The time until the deadline of the innermost phase."""
        return self._deadline - self.clock.get_time()

    def estimate_evaluation_seconds(self, dataset_index: int = 0) -> float:
        """Return the clock's time for one evaluation of that data set's compiled objective."""
        objective = self.objectives[dataset_index]
        return self.clock.estimate_evaluation_seconds(
            objective.evaluation_seconds, objective.is_compiled
        )

    def record_evaluations(self, dataset_index: int, evaluation_count: int) -> None:
        """Report evaluations of that data set's compiled objective to the clock."""
        self.clock.record_evaluations(evaluation_count, self.objectives[dataset_index].is_compiled)

    def check_deadline(self) -> None:
        """Report progress, and raise `DeadlineError` after the deadline or a cancellation."""
        now = self.clock.get_time()
        if (seconds := now - self._last_report_time) > _PROGRESS_INTERVAL_SECONDS:
            self._last_report_time = now
            self._progress_callback(seconds)
        if now > self._deadline or self._cancelled.is_set():
            raise DeadlineError

    def enter_phase(self, phase: phases.Phase) -> AbstractContextManager[None]:
        """Return a context whose block ends early, without an error, when `phase` times out."""
        elapsed_seconds = self.clock.get_time() - self._start_time
        return self.limit_time(phase.compute_time_limit(self.remaining_seconds, elapsed_seconds))

    @contextmanager
    def limit_time(self, seconds: float) -> Iterator[None]:
        """End the block without an error after `seconds`, or at an earlier enclosing deadline."""
        enclosing_deadline = self._deadline
        self._deadline = min(enclosing_deadline, self.clock.get_time() + seconds)
        try:
            with suppress(DeadlineError):
                yield
        finally:
            self._deadline = enclosing_deadline

    # Target values

    def record_results(
        self, dataset_index: int, seeds: np.ndarray, values: np.ndarray, unit_points: np.ndarray
    ) -> None:
        """Update the best values and points, and validate the lowest compiled `values`."""
        finite_rows = np.flatnonzero(np.isfinite(values))
        lowest_rows = finite_rows[np.argsort(values[finite_rows])[:_VALIDATED_RESULT_COUNT]]
        if self.objectives and (objective := self.objectives[dataset_index]).is_compiled:
            with progress.override_variable(progress.heartbeat_callback, lambda: None):
                objective.validate(unit_points[lowest_rows], values[lowest_rows])
            self.clock.record_evaluations(lowest_rows.size, is_compiled=False)
        if lowest_rows.size and values[lowest_rows[0]] < self.best_values[dataset_index]:
            self.best_values[dataset_index] = values[lowest_rows[0]]
            self.best_points[dataset_index] = unit_points[lowest_rows[0]]
        best_value_by_seed = self._best_value_by_seed[dataset_index]
        for seed, value in zip(
            seeds[finite_rows].tolist(), values[finite_rows].tolist(), strict=True
        ):
            best_value_by_seed[seed] = min(value, best_value_by_seed.get(seed, value))

    def estimate_minimum(self, dataset_index: int) -> float:
        """Return the lower of the declared minimum, if any, and the best value found."""
        f_min, best_value = self.problems[dataset_index].spec.f_min, self.best_values[dataset_index]
        return float(best_value if f_min is None else min(f_min, best_value))

    def is_reached_repeatedly(self, dataset_index: int, value: float) -> bool:
        """Return whether `MIN_AGREEING_SEED_COUNT` seeds have reached `value` or less."""
        best_values = self._best_value_by_seed[dataset_index].values()
        return sum(best_value <= value for best_value in best_values) >= MIN_AGREEING_SEED_COUNT

    def is_minimum_near_zero(self, dataset_index: int) -> bool:
        """Return whether the minimum cannot be distinguished from 0.

        Searches agree on a small value that is truly not 0, but not on rounding error.
        """
        minimum = self.estimate_minimum(dataset_index)
        if abs(minimum) >= self._compute_zero_tolerance(dataset_index):
            return False
        if abs(minimum) <= 1e-14 * self._typical_magnitudes[dataset_index]:
            return True
        return not self.is_reached_repeatedly(
            dataset_index, minimum + RELATIVE_TOLERANCE * abs(minimum)
        )

    def _compute_zero_tolerance(self, dataset_index: int) -> float:
        """Return the absolute tolerance for a minimum of 0, scaled by the typical magnitude."""
        typical_magnitude = self._typical_magnitudes[dataset_index]
        return min(_MAX_ZERO_TOLERANCE, _ZERO_TOLERANCE_FRACTION * typical_magnitude)

    def compute_target_value(self, dataset_index: int) -> float:
        """Return the value that a call must reach to solve the problem of that data set."""
        if self.user_targets:
            return self.user_targets[dataset_index]
        if not math.isfinite(minimum := self.estimate_minimum(dataset_index)):
            return -math.inf
        return min(
            self._compute_uncapped_target_value(dataset_index),
            minimum + self._compute_max_tolerance(dataset_index),
        )

    def _compute_uncapped_target_value(self, dataset_index: int) -> float:
        """Return the minimum plus its relative tolerance, or a power of ten if it is near 0."""
        if self.is_minimum_near_zero(dataset_index):
            return 10.0 ** math.ceil(math.log10(self._compute_zero_tolerance(dataset_index)))
        minimum = self.estimate_minimum(dataset_index)
        return minimum + RELATIVE_TOLERANCE * abs(minimum)

    def _compute_max_tolerance(self, dataset_index: int) -> float:
        """Return the maximum absolute tolerance: a fraction of (typical value - minimum).

        No additive constant changes the gap. The typical value is the lower quartile of distinct
        values, so a penalty barely affects it. The fraction falls from `RELATIVE_TOLERANCE` to a
        hundredth of that as the minimum outgrows the gap.
        """
        minimum, values = (
            self.estimate_minimum(dataset_index),
            self._distinct_samples[dataset_index],
        )
        if not (values := values[values.searchsorted(minimum, "right") :]).size:
            return math.inf
        gap = float(values[len(values) // 4]) - minimum
        fraction = RELATIVE_TOLERANCE * max(0.01, gap / max(gap, abs(minimum)))
        return max(fraction * gap, _MIN_TOLERANCE_ULPS * math.ulp(minimum))

    def is_tolerance_capped(self, dataset_index: int) -> bool:
        """Return whether the gap to a typical value, not the minimum, sets the target value."""
        if self.user_targets:
            return False
        uncapped_value = self._compute_uncapped_target_value(dataset_index)
        return self.compute_target_value(dataset_index) < uncapped_value

    def compute_relative_tolerance(self, dataset_index: int) -> float:
        """Return the tolerance over the minimum's magnitude, at most `RELATIVE_TOLERANCE`."""
        magnitude = abs(self.estimate_minimum(dataset_index))
        if not 0 < magnitude < math.inf:
            return RELATIVE_TOLERANCE
        return min(RELATIVE_TOLERANCE, self._compute_max_tolerance(dataset_index) / magnitude)

    @property
    def target_values(self) -> np.ndarray:
        """The current target value of each data set. A run that finds a lower value lowers it."""
        return np.array([self.compute_target_value(index) for index in range(len(self.problems))])

    @property
    def is_certain(self) -> bool:
        """Whether the target values come from the user, a declared minimum or agreeing runs."""
        return bool(self.user_targets) or all(
            problem.spec.f_min is not None
            or self.is_reached_repeatedly(index, self.compute_target_value(index))
            for index, problem in enumerate(self.problems)
        )
