"""The evaluator of each backend. Code outside the compiler uses `CompiledObjective` instead."""

import math
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cached_property, partial, reduce

import numpy as np

from deatlas.compiler.codegen.callbacks import Callback
from deatlas.compiler.codegen.closure_product import multiply_closures
from deatlas.compiler.codegen.native_abi import (
    FALLBACK_NAN_BITS,
    PADDING,
    Closure,
    add_fallback_guard,
)
from deatlas.compiler.codegen.numba_backend import compile_with_numba
from deatlas.compiler.codegen.simd_emitter import compile_simd
from deatlas.compiler.ir.program import Program, UntraceableError
from deatlas.compiler.runtime.validation import Validator
from deatlas.compiler.runtime.worker_pool import WorkerPool
from deatlas.utils import progress
from deatlas.utils.errors import WorkerError
from deatlas.utils.time_slicing import POLL_INTERVAL_SECONDS

# The first batches with a non-finite value are all validated. Then each validation skips one more.
_INITIAL_VALIDATION_COUNT = 64
_MAX_NONFINITE_SAMPLE_SIZE = 32
# In vector instructions. Every other operation costs 1.
_OPERATION_COSTS = {
    "constant": 0,
    "coordinate": 0,
    "divide": 10,
    "sqrt": 20,
    "lookup": 20,
    "call": 400,
}

type _ValidationCallback = Callable[[np.ndarray, np.ndarray], None]


def iterate_chunks(row_count: int, row_seconds: float, min_size: int = 1) -> Iterator[slice]:
    """Yield slices of rows that take about one polling interval, with a heartbeat before each."""
    size = max(min_size, int(POLL_INTERVAL_SECONDS / row_seconds))
    for start in range(0, row_count, size):
        progress.heartbeat_callback.get()()
        yield slice(start, start + size)


class Evaluator(ABC):
    """Computes an objective function's values. `CompiledObjective` describes the attributes."""

    evaluation_seconds: float
    is_vectorized = False

    def __init__(self, validator: Validator) -> None:
        self._validator, self._function = validator, validator.objective_function

    @property
    def instruction_cost(self) -> float:
        return math.inf

    @property
    def closure(self) -> Closure | None:
        """The machine code for kernels to call, if there is any."""
        return None

    @property
    def narrow_closure(self) -> Closure | None:
        """Like `closure`, for batches of only a few points."""
        return self.closure

    @property
    @abstractmethod
    def supports_threads(self) -> bool: ...

    @property
    @abstractmethod
    def min_chunk_size(self) -> int:
        """The smallest row count that `evaluate` processes efficiently."""

    @abstractmethod
    def evaluate(self, unit_points: np.ndarray) -> np.ndarray:
        """Return the function's value at each row of `unit_points`."""


class PythonEvaluator(Evaluator):
    """Calls the function in Python, which works for any callable."""

    _workers: WorkerPool | None = None

    def __init__(self, validator: Validator) -> None:
        super().__init__(validator)
        self.evaluation_seconds = validator.evaluation_seconds

    @property
    def supports_threads(self) -> bool:
        return self._workers is not None

    @property
    def min_chunk_size(self) -> int:
        workers = self._workers
        return workers.worker_count if workers else 1

    def evaluate(self, unit_points: np.ndarray) -> np.ndarray:
        """Evaluate the rows in the workers, or in this process if there are none or one fails."""
        if workers := self._workers:
            try:
                return workers.evaluate(unit_points, self.evaluation_seconds)
            except WorkerError as reason:
                progress.heartbeat_callback.get()()  # a cancellation may have stopped the workers
                if self._workers:
                    self._workers = None
                    progress.log_note(
                        f"{self._function.name} {reason}, so it continues on one core."
                    )
        return self._function.evaluate_unit_points(unit_points)

    @contextmanager
    def use_workers(self, worker_count: int) -> Iterator[None]:
        """Evaluate in `worker_count` processes inside the block, or raise `WorkerError`."""
        validation_points = self._validator.unit_points[:2]
        with closing(WorkerPool(self._function, worker_count, validation_points)) as self._workers:
            try:
                yield
            finally:
                self._workers = None


class NativeEvaluator(Evaluator):
    """Runs machine code, and leaves to Python the points that it marks for interpreter fallback."""

    supports_threads = True
    min_chunk_size = PADDING
    _is_finite = False
    """Whether every value is known to be finite, with no interpreter fallback."""

    def __init__(
        self, validator: Validator, validate: _ValidationCallback, machine_code: Closure
    ) -> None:
        """Time `machine_code`. Samples of its non-finite values will be passed to `validate`."""
        super().__init__(validator)
        self._validate, self._machine_code = validate, machine_code
        self._validation_countdown, self._validation_count = np.zeros(1, np.int64), 0
        # The reference is weak, so that the data are freed without a garbage collection.
        resolve_fallbacks = partial(NativeEvaluator._resolve_fallbacks, weakref.proxy(self))
        self._fallback_callback = Callback(resolve_fallbacks, self._function.arity)
        self.evaluation_seconds = self._time_evaluation(PADDING)
        # For a fast function, a few points would mostly time the call.
        if self.evaluation_seconds < 1e-5:
            # A suite's code is timed again for each instance, so that must be quick.
            sizes = [4 * PADDING] if self._function.is_trusted else [16 * PADDING] * 3
            self.evaluation_seconds = min(map(self._time_evaluation, sizes))

    def _time_evaluation(self, point_count: int) -> float:
        """Return the seconds per point of a batch of `point_count` points."""
        unit_points = np.resize(self._validator.unit_points, (point_count, self._function.arity))
        start_time = time.perf_counter()
        self.evaluate_without_fallback(unit_points)
        return (time.perf_counter() - start_time) / point_count

    @cached_property
    def closure(self) -> Closure:
        """The machine code, wrapped to resolve interpreter fallbacks unless it is always finite."""
        return self._add_fallback(self._machine_code)

    def _add_fallback(self, machine_code: Closure) -> Closure:
        """Wrap `machine_code` so that it calls `_resolve_fallbacks` where needed."""
        if self._is_finite:
            return machine_code
        return add_fallback_guard(machine_code, self._fallback_callback, self._validation_countdown)

    def evaluate_without_fallback(self, unit_points: np.ndarray) -> np.ndarray:
        """Return the machine code's own values, including its markers for interpreter fallback."""
        point_count = len(unit_points)
        padded_points = np.zeros((point_count + PADDING, self._function.arity))
        padded_points[:point_count], values = unit_points, np.empty(len(padded_points))
        if self._machine_code(padded_points, point_count, values) >= 0:
            raise MemoryError
        return values[:point_count]

    def evaluate(self, unit_points: np.ndarray) -> np.ndarray:
        """Evaluate the rows in machine code, then resolve or validate the non-finite values."""
        values = self.evaluate_without_fallback(unit_points)
        if not np.isfinite(values).all():
            self._validation_countdown -= 1
            self._resolve_fallbacks(unit_points, values)
        return values

    def _resolve_fallbacks(self, unit_points: np.ndarray, values: np.ndarray) -> None:
        """Compute the marked `values` in Python, and validate the other non-finite ones if due."""
        needs_fallback = values.view(np.int64) == FALLBACK_NAN_BITS
        if self._validation_countdown[0] < 0:
            self._validation_count += 1
            skip_count = max(0, self._validation_count - _INITIAL_VALIDATION_COUNT)
            self._validation_countdown[0] = skip_count
            rows = np.flatnonzero(~np.isfinite(values) & ~needs_fallback)
            rows = rows[:: 1 + len(rows) // _MAX_NONFINITE_SAMPLE_SIZE]
            self._validate(unit_points[rows], values[rows])
        rows = np.flatnonzero(needs_fallback)
        for chunk in iterate_chunks(len(rows), self._validator.evaluation_seconds):
            values[rows[chunk]] = self._function.evaluate_unit_points(unit_points[rows[chunk]])


class NumbaEvaluator(NativeEvaluator):
    """Compiles the function's own code with numba, and calls it for one point at a time."""

    def __init__(self, validator: Validator, validate: _ValidationCallback) -> None:
        super().__init__(validator, validate, compile_with_numba(validator.objective_function))


class SimdEvaluator(NativeEvaluator):
    """Compiles each factor's traced program, with one point in each SIMD lane."""

    is_vectorized = True

    def __init__(self, validator: Validator, validate: _ValidationCallback, narrow: bool) -> None:
        self._programs: list[Program] = []
        for factor in validator.objective_function.list_factors():
            if isinstance(result := factor.trace_result, UntraceableError):
                raise UntraceableError(result.reason, result.location)
            self._programs.append(result)
        self._is_finite = len(self._programs) == 1 and self._programs[0].is_finite
        super().__init__(validator, validate, self._compile_programs(narrow))

    @cached_property
    def instruction_cost(self) -> float:
        return sum(
            _OPERATION_COSTS.get(instruction.operation, 1) * (instruction.length or 1)
            for program in self._programs
            for instruction in program.instructions
        )

    def _compile_programs(self, narrow: bool) -> Closure:
        """Compile each factor's program, and return one closure that evaluates their product."""
        closures = [compile_simd(program, narrow) for program in self._programs]
        return reduce(partial(multiply_closures, arity=self._programs[0].arity), closures)

    @cached_property
    def narrow_closure(self) -> Closure:
        return self._add_fallback(self._compile_programs(narrow=True))
