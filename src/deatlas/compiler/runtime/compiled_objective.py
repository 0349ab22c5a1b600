"""An objective function on the fastest backend that reproduces its values in Python.

Nothing here is cached on disk, so nothing can be stale.
"""

import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from functools import partial
from typing import cast

import numpy as np

from deatlas.compiler.codegen.callbacks import Callback
from deatlas.compiler.codegen.native_abi import FALLBACK_NAN_BITS
from deatlas.compiler.codegen.simd_intrinsics import LANES
from deatlas.compiler.frontend.source_locations import locate_definition
from deatlas.compiler.ir.program import Program, UntraceableError
from deatlas.compiler.objective_function import ObjectiveFunction, evaluation_lock, format_point
from deatlas.compiler.product import Product
from deatlas.compiler.runtime.evaluators import (
    Evaluator,
    NativeEvaluator,
    NumbaEvaluator,
    PythonEvaluator,
    SimdEvaluator,
    iterate_chunks,
)
from deatlas.compiler.runtime.validation import Mismatch, Validator
from deatlas.utils import progress
from deatlas.utils.errors import MismatchError, WorkerError

# A run in Python holds `evaluation_lock` and may request an entry point, and compiling evaluates
# the function. To avoid a deadlock, whatever needs both locks takes `evaluation_lock` first.
_compilation_lock = threading.RLock()
# A sweep may hold thousands of products, which are quick to link again. Only these stay alive.
_recent_products: deque[CompiledObjective] = deque(maxlen=32)


class Backend(StrEnum):
    """A way to evaluate an objective function. The members are ordered from fastest to slowest."""

    SIMD = "SIMD"
    NUMBA = "numba"
    PYTHON = "Python"


class CompiledObjective:
    """An objective function with the evaluator of one backend; see `compile_objective`.

    The backend never changes, so a run is validated against the code that produced it, even if
    another thread has found a mismatch in the meantime.
    """

    def __init__(
        self,
        validator: Validator,
        backend: Backend,
        fallback_reasons: tuple[str, ...] = (),
        narrow: bool = False,
        is_noisy: bool = False,
    ) -> None:
        """Compile `validator.objective_function` for `backend`, or raise `UntraceableError`."""
        self.objective_function = validator.objective_function
        self.backend = backend
        """For display. To decide something, use `is_compiled`, `is_vectorized` and the like."""
        self.fallback_reasons = fallback_reasons
        """For each faster backend, fastest first: what it rejected, with the file and line."""
        self.is_noisy = is_noisy
        """Whether the function has returned different values for one point."""
        self._validator = validator
        self._replacement: CompiledObjective | None = None
        self._evaluator: Evaluator
        # A reference cycle would keep a product's data until the next full garbage collection.
        proxy = weakref.proxy(self)
        validate = partial(CompiledObjective.validate, proxy)
        match backend:
            case Backend.SIMD:
                self._evaluator = SimdEvaluator(validator, validate, narrow)
            case Backend.NUMBA:
                self._evaluator = NumbaEvaluator(validator, validate)
            case Backend.PYTHON:
                self._evaluator = PythonEvaluator(validator)
        self._interruptible_closure = Callback(
            lambda unit_points, values: np.copyto(values, proxy.evaluate(unit_points)),
            self.objective_function.arity,
        )

    # Capabilities and costs

    @property
    def is_compiled(self) -> bool:
        """Whether machine code computes the values, without the GIL."""
        return isinstance(self._evaluator, NativeEvaluator)

    @property
    def is_vectorized(self) -> bool:
        """Whether the points of a batch are evaluated together, one in each SIMD lane."""
        return self._evaluator.is_vectorized

    @property
    def supports_threads(self) -> bool:
        """Whether evaluations from several threads run in parallel."""
        return self._evaluator.supports_threads

    @property
    def program(self) -> Program | None:
        """The traced program of the whole function, or None unless `is_vectorized`."""
        return self.objective_function.program if self.is_vectorized else None

    @property
    def instruction_cost(self) -> float:
        """The approximate vector instruction count of one evaluation, or infinity if unknown."""
        return self._evaluator.instruction_cost

    @property
    def evaluation_seconds(self) -> float:
        """The measured duration of one evaluation on this backend."""
        return self._evaluator.evaluation_seconds

    @property
    def python_evaluation_seconds(self) -> float:
        """The measured duration of one evaluation in Python."""
        return self._validator.evaluation_seconds

    @property
    def typical_magnitude(self) -> float:
        """The lower quartile of a few sampled absolute objective values, or 0 if none is finite."""
        return self._validator.typical_magnitude

    # Entry points for kernels; see `deatlas.compiler.codegen.native_abi`. A closure is built on
    # first use. Without the lock, a second thread could replace and free one that is running.

    @property
    def address(self) -> int:
        """The address of the fastest evaluator: machine code, or else a callback into Python."""
        with _compilation_lock:
            return (self._evaluator.closure or self._interruptible_closure).address

    @property
    def narrow_address(self) -> int:
        """The address of an evaluator with less overhead on a batch of only a few points."""
        with _compilation_lock:
            return (self._evaluator.narrow_closure or self._interruptible_closure).address

    @property
    def interruptible_address(self) -> int:
        """The address of an evaluator that enters Python, for heartbeats and Ctrl-C."""
        return self._interruptible_closure.address

    def select_address(self, batch_size: int) -> int:
        """Return the address of the fastest evaluator for batches of `batch_size` points."""
        return self.narrow_address if batch_size <= LANES else self.address

    # Evaluation and validation

    def evaluate(
        self, unit_points: np.ndarray, progress_callback: Callable[[int], None] = lambda _: None
    ) -> np.ndarray:
        """Return the function's value at each row of `unit_points`, which lie in the unit cube.

        `progress_callback` is called with the row count of each finished chunk.
        """
        evaluator, values = self._evaluator, np.empty(len(unit_points))
        for rows in iterate_chunks(len(values), self.evaluation_seconds, evaluator.min_chunk_size):
            values[rows] = evaluator.evaluate(unit_points[rows])
            progress_callback(len(values[rows]))
        return values

    @contextmanager
    def use_workers(self, worker_count: int) -> Iterator[None]:
        """Evaluate in `worker_count` processes inside the block, unless `is_compiled`.

        Raises:
            WorkerError: If a copy of the function in another process would not be equivalent.
        """
        if not isinstance(self._evaluator, PythonEvaluator):
            yield
            return
        if self.is_noisy:
            raise WorkerError("is noisy")
        with self._evaluator.use_workers(worker_count):
            yield

    def validate(self, unit_points: np.ndarray, values: np.ndarray | None = None) -> None:
        """Compare `values` with Python's; on a mismatch, compile a replacement and raise.

        A function that `is_noisy` or `is_trusted` is not compared.

        Args:
            unit_points: One point of the unit cube in each row.
            values: The value of each row. By default, this backend computes them.

        Raises:
            MismatchError: If a value differs. From then on, `compile_objective` returns the
                function on a slower backend, or marked as noisy.
        """
        function = self.objective_function
        if self.is_noisy or function.is_trusted:
            return
        values = self.evaluate(unit_points) if values is None else values
        for rows in iterate_chunks(len(unit_points), self.python_evaluation_seconds):
            if mismatch := self._validator.find_mismatch(unit_points[rows], values[rows]):
                with evaluation_lock, _compilation_lock:
                    self._replacement = self._replacement or self._compile_replacement(mismatch)
                raise MismatchError(
                    f"{function.name} is {mismatch.expected:.12g} at x = "
                    f"{format_point(function.to_box_coordinates(mismatch.unit_point))}, but was "
                    f"{mismatch.actual:.12g} there on the {self.backend} backend",
                    tuple(mismatch.unit_point.tolist()),
                )

    def describe_fallback(self) -> str:
        """Return a note with the backend and `fallback_reasons`, or "" on the fastest backend."""
        heading = f"{self.objective_function.name} falls back to the {self.backend} backend."
        return "\n  ".join([heading, *self.fallback_reasons]) if self.fallback_reasons else ""

    def _compile_replacement(self, mismatch: Mismatch) -> CompiledObjective:
        """Return the objective on the next slower backend, or marked as noisy if in Python."""
        validator, function = self._validator, self.objective_function
        if not self.is_compiled:
            # If two evaluations in Python differ, the function is noisy.
            return CompiledObjective(validator, self.backend, self.fallback_reasons, is_noisy=True)
        reason = _format_reason(self.backend, _describe_mismatch(function, mismatch), function)
        return _compile_fastest(validator, rejections=(*self.fallback_reasons, reason))

    def _validate_machine_code(self) -> None:
        """Raise `UntraceableError` if machine code and Python differ at a validation point."""
        evaluator, function = self._evaluator, self.objective_function
        if isinstance(evaluator, NativeEvaluator) and not function.is_trusted:
            points = self._validator.unit_points
            values = evaluator.evaluate_without_fallback(points)
            is_native = values.view(np.int64) != FALLBACK_NAN_BITS
            if mismatch := self._validator.find_mismatch(points[is_native], values[is_native]):
                raise _describe_mismatch(function, mismatch)


def compile_objective(
    objective_function: ObjectiveFunction, narrow: bool = False
) -> CompiledObjective:
    """Compile and cache `objective_function` on the fastest backend without a mismatch.

    Args:
        objective_function: It is compiled at the first call only. The addresses of the result are
            valid only while the caller holds the result.
        narrow: Whether the caller will use only `narrow_address`, which saves a compilation.

    Raises:
        ObjectiveError: If the function fails at a validation point.
    """
    if (objective := _get_cached_objective(objective_function)) is None:
        with evaluation_lock, _compilation_lock:
            if (objective := _get_cached_objective(objective_function)) is None:
                with progress.track_phase(f"Compiling {objective_function.name}"):
                    objective = _compile_fastest(Validator(objective_function), narrow)
                _cache_objective(objective)
    with _compilation_lock:
        while objective._replacement:
            objective = objective._replacement
        return objective


def _get_cached_objective(function: ObjectiveFunction) -> CompiledObjective | None:
    entry = function.compilation_cache.get(CompiledObjective)
    return cast(CompiledObjective | None, entry() if isinstance(entry, weakref.ref) else entry)


def _cache_objective(objective: CompiledObjective) -> None:
    """Store `objective` in `compilation_cache`; a product weakly, and in `_recent_products`."""
    function = objective.objective_function
    if isinstance(function.code, Product):
        _recent_products.append(objective)
        function.compilation_cache[CompiledObjective] = weakref.ref(objective)
    else:
        function.compilation_cache[CompiledObjective] = objective


def _compile_fastest(
    validator: Validator, narrow: bool = False, rejections: tuple[str, ...] = ()
) -> CompiledObjective:
    """Return the objective on the first backend that compiles it and passes validation.

    `rejections` has the fallback reasons of the fastest backends, which are not tried again.
    """
    function = validator.objective_function
    for backend in (Backend.SIMD, Backend.NUMBA)[len(rejections) :]:
        try:
            # If tracing fails too, its reason names an operation, usually the random draw.
            if validator.is_noisy and (backend is Backend.NUMBA or function.program):
                raise UntraceableError("noise (different values for one point) in the function")
            objective = CompiledObjective(validator, backend, rejections, narrow)
            objective._validate_machine_code()
            return objective
        except UntraceableError as error:
            rejections += (_format_reason(backend, error, function),)
    return CompiledObjective(validator, Backend.PYTHON, rejections, is_noisy=validator.is_noisy)


def _describe_mismatch(function: ObjectiveFunction, mismatch: Mismatch) -> UntraceableError:
    """Return an `UntraceableError` that quotes the point and both values of `mismatch`."""
    return UntraceableError(
        f"a compiled value of {mismatch.actual:.12g} where Python gives {mismatch.expected:.12g}, "
        f"for x = {format_point(function.to_box_coordinates(mismatch.unit_point))}"
    )


def _format_reason(backend: Backend, error: UntraceableError, function: ObjectiveFunction) -> str:
    """Return the fallback reason for `error`, located at `function` if it has no location."""
    location = error.location or locate_definition(function.code)
    return f"The {backend} backend rejected {UntraceableError(error.reason, location)}"
