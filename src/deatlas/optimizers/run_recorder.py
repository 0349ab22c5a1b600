"""An evaluator that wraps the objective function's evaluator, and records a kernel's run.

It counts evaluations, records the convergence curve, and ends the run, all in compiled code.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import numba
import numpy as np
from numba import types

from deatlas.compiler.codegen.callbacks import Callback, reraise_callback_errors
from deatlas.compiler.codegen.native_abi import PADDING, Closure
from deatlas.compiler.codegen.simd_intrinsics import LANES, cast_to_pointer
from deatlas.compiler.jit_cache import jit, jit_inline
from deatlas.compiler.numba_internals import compile_c_wrapper
from deatlas.compiler.runtime.compiled_objective import CompiledObjective, compile_objective
from deatlas.optimizers.curve_recorder import record_improvement
from deatlas.optimizers.objective import Objective, RunFinished
from deatlas.optimizers.populations import copy_elements
from deatlas.optimizers.run_columns import CURVE, RunOutcome, create_curves
from deatlas.optimizers.stopping import StoppingCriteria
from deatlas.problems.normalization import compute_scale, create_below_minimum_error
from deatlas.problems.problem import Problem
from deatlas.problems.tile_aggregation import IDENTITY_SCALE, Scale, average_tiles, call_evaluator
from deatlas.utils import progress
from deatlas.utils.time_slicing import POLL_INTERVAL_SECONDS, generate_slice_sizes

_CHUNK_SIZE = 256
_INTEGER_FIELDS = (
    "evaluator callback dim tile_count budget stop reports_improvements evaluations "
    "to_threshold records_curve is_finished heartbeat_interval heartbeat_countdown"
)
_RUN_STATE = np.dtype(
    [(name, np.int64) for name in _INTEGER_FIELDS.split()]
    + [(name, float) for name in ("tolerance", "best_value", "best_error", *Scale._fields)]
)


@jit_inline
def _record_best_error(
    run: np.record, curve: np.record, tile_values: np.ndarray, scratch: np.ndarray
) -> None:
    """Record a new best point's error in `run` and `curve`, and set `run.is_finished`.

    The error is computed from its `tile_values`.
    """
    scale = Scale(run.f_min, run.factor, run.floor, run.violation_threshold, run.violation_factor)
    average_tiles(tile_values, 1, run.tile_count, scale, scratch)
    run.best_error = error = min(run.best_error, scratch[0])
    if run.records_curve and error < curve.error:
        record_improvement(curve, run.evaluations, error)
    if error < run.tolerance and not run.to_threshold:
        run.to_threshold = run.evaluations
    run.is_finished = (run.stop and run.to_threshold > 0) or error < run.floor


@jit
def _evaluate_and_record(points_address: int, count: int, values_address: int, closure: int) -> int:
    """Evaluate and record `count` points. Return -1 to continue the run, or 0 to end it.

    The optimiser gets the function's raw values, which reveal nothing of its minimum.
    """
    addresses = numba.carray(cast_to_pointer(closure), 7, np.int64)
    run = numba.carray(cast_to_pointer(addresses[1]), 1, _RUN_STATE)[0]
    best_point = numba.carray(cast_to_pointer(addresses[2]), run.dim, np.float64)
    tile_values = numba.carray(
        cast_to_pointer(addresses[3]), _CHUNK_SIZE * run.tile_count, np.float64
    )
    means = numba.carray(cast_to_pointer(addresses[4]), _CHUNK_SIZE * run.tile_count, np.float64)
    scratch = numba.carray(cast_to_pointer(addresses[5]), run.tile_count, np.float64)
    curve = numba.carray(cast_to_pointer(addresses[6]), 1, CURVE)[0]
    points = numba.carray(cast_to_pointer(points_address), count * run.dim, np.float64)
    values = numba.carray(cast_to_pointer(values_address), count, np.float64)
    for chunk_start in range(0, count, _CHUNK_SIZE):
        chunk_size, previous_count = min(_CHUNK_SIZE, count - chunk_start), run.evaluations
        allowed_count = 0 if run.is_finished else min(chunk_size, run.budget - previous_count)
        chunk = points[chunk_start * run.dim :]
        if (
            not allowed_count
            or call_evaluator(run.evaluator, chunk, allowed_count * run.tile_count, tile_values)
            >= 0
        ):
            run.is_finished = True
            return 0
        average_tiles(tile_values, allowed_count, run.tile_count, IDENTITY_SCALE, means)
        for index in range(allowed_count):
            value = means[index]
            values[np.uint64(chunk_start + index)] = value if value == value else np.inf
            if value < run.best_value:
                run.best_value, run.evaluations = value, previous_count + index + 1
                copy_elements(chunk, index * run.dim, best_point, 0, run.dim)
                _record_best_error(run, curve, tile_values[index * run.tile_count :], scratch)
                if (
                    run.reports_improvements
                    and call_evaluator(run.callback, best_point, 1, scratch) >= 0
                ):
                    run.is_finished = True
                if run.is_finished:
                    return 0
        run.evaluations = previous_count + allowed_count
        run.heartbeat_countdown -= allowed_count
        if run.heartbeat_countdown <= 0:
            run.heartbeat_countdown = run.heartbeat_interval
            run.is_finished = call_evaluator(run.callback, best_point, 0, scratch) >= 0
        if run.is_finished or allowed_count < chunk_size:
            return 0
    return -1


@cache
def _compile_recording_evaluator() -> int:
    """Return the address of `_evaluate_and_record` as a C function."""
    return compile_c_wrapper(_evaluate_and_record, (types.int64,) * 4)


class RunRecorder:
    """The state and buffers of the recording evaluator, reusable for consecutive runs.

    `on_improvement` is called with each new best error, in the units of `scale`.
    """

    def __init__(
        self,
        compiled: CompiledObjective,
        dim: int,
        scale: Scale,
        on_improvement: Callable[[float], None] | None = None,
    ) -> None:
        self._compiled, self._on_improvement = compiled, on_improvement
        self._callback, self._reported_count = Callback(self._handle_callback, dim), 0
        self._heartbeat_intervals = generate_slice_sizes(max_growth=8)
        state, tile_count = np.zeros(1, _RUN_STATE), dim // compiled.objective_function.arity
        self.run, self.best_point = state[0], np.full(dim, math.nan)
        self.run["callback"] = self._callback.address
        self.run["reports_improvements"] = on_improvement is not None
        self.run["dim"], self.run["tile_count"] = dim, tile_count
        self.run["heartbeat_interval"] = next(self._heartbeat_intervals)
        for name, value in scale._asdict().items():
            self.run[name] = value
        buffers = np.zeros((3, _CHUNK_SIZE * tile_count + PADDING + 4 * LANES))
        self.curves = np.zeros(1, CURVE)
        self._closure = Closure(
            _compile_recording_evaluator(), state, self.best_point, *buffers, self.curves
        )

    @contextmanager
    def record_run(
        self, batch_size: int, budget: int, tolerance: float = -math.inf, stop: bool = False
    ) -> Iterator[int]:
        """Reset the state, yield the evaluator's address, and report the run's progress.

        The evaluator suits batches of `batch_size` points.
        """
        run, compiled = self.run, self._compiled
        if _CHUNK_SIZE * run["tile_count"] * compiled.evaluation_seconds > POLL_INTERVAL_SECONDS:
            run["evaluator"] = compiled.interruptible_address
        else:
            run["evaluator"] = compiled.select_address(batch_size * run["tile_count"])
        run["budget"], run["tolerance"], run["stop"] = budget, tolerance, stop
        run["best_value"] = run["best_error"] = math.inf
        for name in ("evaluations", "to_threshold", "is_finished"):
            run[name] = 0
        self._reported_count = 0
        self.best_point[:] = math.nan
        with (
            progress.override_variable(progress.heartbeat_callback, self._report_progress),
            reraise_callback_errors(),
        ):
            yield self._closure.address
        progress.progress_callback.get()(budget - self._reported_count)

    def _report_progress(self) -> None:
        """Pass the evaluations since the previous report to the progress callback."""
        evaluations = int(self.run["evaluations"])
        progress.progress_callback.get()(evaluations - self._reported_count)
        self._reported_count = evaluations

    def _handle_callback(self, points: np.ndarray, _: np.ndarray) -> None:
        """Call `on_improvement` for a point; for none, report progress and retime the heartbeat."""
        if len(points) and self._on_improvement:
            self._on_improvement(float(self.run["best_error"]))
            return
        self._report_progress()
        self.run["heartbeat_interval"] = next(self._heartbeat_intervals)


class NativeObjective(Objective):
    """An objective that a kernel evaluates in compiled code, which also records the run."""

    in_python = False

    def __init__(
        self,
        problem: Problem,
        compiled: CompiledObjective,
        budget: int,
        on_improvement: Callable[[Objective], object] | None = None,
    ) -> None:
        lower, upper = problem.bounds.T
        super().__init__(problem.evaluate_for_run, lower, upper, budget, on_improvement)
        self._problem, self._compiled = problem, compiled
        self._tile_size = problem.objective_function.arity

    def validate(self) -> None:
        """Raise `MismatchError` unless the user's code confirms the value of each best point."""
        raise NotImplementedError


class NativeValueObjective(NativeObjective):
    """Records one run of `minimize`, and enters Python only when the best value improves."""

    def __init__(
        self,
        problem: Problem,
        compiled: CompiledObjective,
        budget: int,
        on_improvement: Callable[[Objective], object] | None = None,
    ) -> None:
        super().__init__(problem, compiled, budget, on_improvement)
        self._recorder = RunRecorder(
            compiled, problem.dim, IDENTITY_SCALE, self._handle_improvement
        )
        self._best_tiles = self._recorder.best_point.reshape(-1, self._tile_size)

    @contextmanager
    def open_evaluator(self, batch_size: int) -> Iterator[int]:
        """Yield the recording evaluator's address, and afterwards update `evaluations`."""
        try:
            with (
                self._problem.objective_function.evaluation_context(),
                self._recorder.record_run(batch_size, self.budget) as address,
            ):
                yield address
        finally:
            self.evaluations = int(self._recorder.run["evaluations"])

    def validate(self) -> None:
        """Validate the best point, and replace its value with the one from the user's code."""
        if self.trace_values:
            self._compiled.validate(self._best_tiles)
            with self._problem.objective_function.evaluation_context():
                self.best = self.trace_values[-1] = self._problem.evaluate_for_run(self.best_x)

    def _handle_improvement(self, value: float) -> None:
        """Record the recorder's best point, and raise `RunFinished` if that ends the run."""
        self.evaluations = int(self._recorder.run["evaluations"])
        tiles = self._problem.objective_function.to_box_coordinates(self._best_tiles)
        self._record_improvement(tiles.ravel(), value)
        if not self.remaining_budget:
            raise RunFinished


class NativeErrorObjective(NativeObjective):
    """Records a sweep's runs on one instance, one after another, without entering Python."""

    outcome: RunOutcome
    """That of the latest run."""

    def __init__(self, instance: Problem, stopping: StoppingCriteria) -> None:
        instance = stopping.scale_problem(instance)
        self._stopping, self._scale = stopping, compute_scale(instance, stopping.tolerance)
        super().__init__(instance, compile_objective(instance.objective_function), stopping.budget)
        self._recorder = RunRecorder(self._compiled, instance.dim, self._scale)
        self._recorder.run["records_curve"] = stopping.records_runtimes
        self._initial_curve = create_curves(1, stopping).tobytes()
        # A copy between byte views is much faster than one between records.
        self._curve_bytes = self._recorder.curves.view(np.uint8).data
        self._unvalidated_points: list[np.ndarray] = []

    @contextmanager
    def open_evaluator(self, batch_size: int) -> Iterator[int]:
        """Yield the evaluator's address, then set `outcome` and queue the best point to validate.

        Raises `BelowMinimumError` if the best error disproves the minimum.
        """
        recorder, tolerance = self._recorder, self._stopping.tolerance
        self._curve_bytes[:] = self._initial_curve
        with recorder.record_run(
            batch_size, self.budget, tolerance, self._stopping.stop
        ) as address:
            yield address
        run, best_point = recorder.run, recorder.best_point.copy()
        error, self.evaluations = run["best_error"], run["evaluations"]
        if error < self._scale.floor:
            raise create_below_minimum_error(self._problem, best_point, tolerance)
        if error < math.inf:
            self._unvalidated_points.append(best_point)
        self.outcome = RunOutcome(
            error, self.evaluations, run["to_threshold"], self._curve_bytes.tobytes()
        )

    def validate(self) -> None:
        """Validate the best points of all runs since the previous call, in one batch."""
        points, self._unvalidated_points = self._unvalidated_points, []
        self._compiled.validate(np.reshape(points, (-1, self._tile_size)))
