"""The two ways to run an optimiser: `run_once`, and `run_grid` for several seeds and cells."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

import numpy as np

from deatlas.optimizers.base import KernelAxes, Optimizer
from deatlas.optimizers.objective import Objective, RunFinished
from deatlas.optimizers.run_columns import Columns, RunOutcome, build_outcome_columns
from deatlas.optimizers.stopping import StoppingCriteria, ValueStoppingCriteria
from deatlas.problems.problem import Problem
from deatlas.utils.errors import ObjectiveError, retry_on_mismatch

if TYPE_CHECKING:
    from deatlas.optimizers.run_recorder import NativeObjective

# "if_equivalent" compiles only where the optimiser then searches the same box as in Python.
type CompileMode = Literal["never", "if_equivalent", "if_possible"]
type ImprovementCallback = Callable[[Objective], object]


class BoundedFunction(NamedTuple):
    """The function to minimise, with its box."""

    evaluate: Callable[[np.ndarray], float]
    """What a run in Python calls with each point."""
    lower: np.ndarray
    upper: np.ndarray
    problem: Problem | None = None
    """The same function as a `Problem`, which a compiled run and `StoppingCriteria` require."""
    evaluation_context: Callable[[], AbstractContextManager[None]] = nullcontext
    """What a run in Python enters before it calls `evaluate`."""

    @classmethod
    def from_problem(cls, problem: Problem) -> Self:
        lower, upper = problem.bounds.T
        context = problem.objective_function.evaluation_context
        return cls(problem.evaluate_for_run, lower, upper, problem, context)


class _CannotCompileError(Exception):
    """A run must be made in Python. The message gives the reason."""


def run_once(
    optimizer: Optimizer,
    function: BoundedFunction,
    stopping: StoppingCriteria | ValueStoppingCriteria,
    seed: int,
    *,
    compile: CompileMode = "if_possible",
    on_improvement: ImprovementCallback | None = None,
    on_fallback: Callable[[str], None] = lambda reason: None,
    retry_mismatch: bool = True,
) -> Objective:
    """Make one run on the fastest backend that `compile` allows, and validate its best point.

    Args:
        optimizer: The algorithm and its hyperparameters.
        function: What to minimise.
        stopping: What ends the run.
        seed: Determines the optimiser's random numbers.
        compile: When to run the search in compiled code.
        on_improvement: Called whenever the best value improves, and stops the run by returning
            true. It requires `ValueStoppingCriteria`.
        on_fallback: Called with the reason, before a run that `compile` allowed to be compiled is
            made or repeated in Python.
        retry_mismatch: Repeat the run on the next slower backend if validation fails. A caller that
            holds earlier results of the same backend passes false, and discards those.

    Returns:
        The objective that recorded the run.

    Raises:
        MismatchError: If validation fails and `retry_mismatch` is false.
    """
    should_stop = _create_stop_condition(function, stopping, on_improvement)
    if compile != "never" and function.problem is not None:
        run_compiled = partial(
            _run_compiled, optimizer, function.problem, stopping, seed, compile, should_stop
        )
        try:
            return retry_on_mismatch(run_compiled) if retry_mismatch else run_compiled()
        except _CannotCompileError as error:
            fallback_reason = str(error)
        on_fallback(fallback_reason)
    objective = Objective(
        function.evaluate, function.lower, function.upper, stopping.budget, should_stop
    )
    with function.evaluation_context(), suppress(RunFinished):
        optimizer.search(objective, seed)
    return objective


def is_compiled(
    optimizer: Optimizer, problem: Problem, compile: CompileMode = "if_possible"
) -> bool:
    """Return whether `optimizer` runs compiled on `problem`; a user's is compiled to find out."""
    return compile != "never" and not _explain_fallback(optimizer, problem, compile)


def _explain_fallback(optimizer: Optimizer, problem: Problem, compile: CompileMode) -> str:
    """Return and report why `optimizer` must run in Python on `problem`, or return ""."""
    # Compiled code sees every coordinate, whereas `Objective` hides those with equal bounds.
    must_hide_fixed = compile == "if_equivalent" or not optimizer.accepts_fixed_coordinates
    if must_hide_fixed and problem.fixes_coordinates:
        reason = "only Python hides the coordinates that equal bounds fix"
    else:
        reason = optimizer.explain_fallback()
    if reason:
        optimizer.report_fallback(f"runs in Python on one core: {reason}")
    return reason


def _create_stop_condition(
    function: BoundedFunction,
    stopping: StoppingCriteria | ValueStoppingCriteria,
    on_improvement: ImprovementCallback | None,
) -> ImprovementCallback:
    """Return the callback that decides after each improvement whether the run ends."""
    if isinstance(stopping, ValueStoppingCriteria):
        target_value, callback = stopping.target_value, on_improvement or (lambda objective: False)
        return lambda objective: callback(objective) or objective.best <= target_value
    from deatlas.problems.normalization import compute_minimum_and_range

    assert function.problem is not None and on_improvement is None
    tolerance = stopping.tolerance
    minimum, value_range = compute_minimum_and_range(
        stopping.scale_problem(function.problem), tolerance
    )
    return lambda objective: stopping.stop and (objective.best - minimum) / value_range < tolerance


def _run_compiled(
    optimizer: Optimizer,
    problem: Problem,
    stopping: StoppingCriteria | ValueStoppingCriteria,
    seed: int,
    compile: CompileMode,
    should_stop: ImprovementCallback,
) -> Objective:
    """Make and validate one run in compiled code, or raise `_CannotCompileError`."""
    if reason := _explain_fallback(optimizer, problem, compile):
        raise _CannotCompileError(f"the method cannot be compiled: {reason}")
    objective = _create_native_objective(optimizer, problem, stopping, should_stop)
    try:
        with suppress(RunFinished):
            optimizer.search(objective, seed)
    except optimizer.python_retry_errors as error:
        reason = f"compiled code cannot continue past {error}"
        if isinstance(error, ObjectiveError):
            reason = "compiled code cannot catch an exception of the function"
        optimizer.report_fallback(f"repeats some runs in Python: {reason}")
        raise _CannotCompileError(reason) from None
    objective.validate()
    return objective


def _create_native_objective(
    optimizer: Optimizer,
    problem: Problem,
    stopping: StoppingCriteria | ValueStoppingCriteria,
    should_stop: ImprovementCallback,
) -> NativeObjective:
    """Compile `problem`, and return a recording objective, or raise `_CannotCompileError`."""
    from deatlas.compiler.codegen.simd_intrinsics import LANES
    from deatlas.compiler.runtime.compiled_objective import compile_objective
    from deatlas.optimizers.run_recorder import NativeErrorObjective, NativeValueObjective

    if isinstance(stopping, StoppingCriteria):
        # A sweep's kernel also calls a function that stays in Python, possibly in workers.
        return NativeErrorObjective(problem, stopping)
    is_narrow = optimizer.get_batch_size(problem.dim) <= LANES
    try:
        compiled = compile_objective(problem.objective_function, is_narrow)
    except ObjectiveError as error:
        # A search may never visit the validation point at which the function failed.
        raise _CannotCompileError(f"{problem.name} cannot be compiled: {error}") from None
    if not compiled.is_compiled:
        lines = [f"{problem.name} cannot be compiled.", *compiled.fallback_reasons]
        raise _CannotCompileError("\n  ".join(lines))
    return NativeValueObjective(problem, compiled, stopping.budget, should_stop)


def run_grid(
    optimizer: Optimizer,
    problem: Problem,
    stopping: StoppingCriteria,
    seeds: Sequence[int],
    axes: KernelAxes | None = None,
) -> Columns:
    """Make one run for each seed and each cell of `axes`. No run depends on another.

    Args:
        optimizer: The algorithm, with the hyperparameters that are not axes.
        problem: What to minimise. A suite's problem has an instance for each seed.
        stopping: What ends each run.
        seeds: The seeds to run.
        axes: Values for some of `optimizer.kernel_axes`.

    Returns:
        A row for each run, in order of seed, with the axes, `seed`, `best` (the minimum error),
        `evaluations` and `evaluations_to_threshold` (0 if the run did not converge). A compiled
        optimiser adds its curves if `stopping` records runtimes, and any other its trace.

    Raises:
        MismatchError: If validation fails, which also invalidates the backend's earlier runs.
        BelowMinimumError: If a run finds a value below the problem's minimum.
    """
    if grid_kernel := optimizer.get_grid_kernel():
        return grid_kernel(problem, stopping, seeds, axes or {})
    mode: CompileMode = "if_possible" if is_compiled(optimizer, problem) else "never"

    def run_seed(seed: int) -> tuple[Objective, Problem]:
        instance = stopping.scale_problem(problem.select_instance(seed))
        function = BoundedFunction.from_problem(instance)
        objective = run_once(
            optimizer, function, stopping, seed, compile=mode, retry_mismatch=False
        )
        return objective, instance

    if mode == "never":
        rows = [{"seed": seed, **_build_row(*run_seed(seed), stopping)} for seed in seeds]
        return {name: [row[name] for row in rows] for name in rows[0]}
    from deatlas.optimizers.run_recorder import NativeErrorObjective

    outcomes = [
        objective.outcome
        if isinstance(objective, NativeErrorObjective)
        else _compute_outcome(objective, instance, stopping)  # the run was repeated in Python
        for objective, instance in map(run_seed, seeds)
    ]
    return {"seed": np.array(seeds), **build_outcome_columns(outcomes, stopping)}


def _compute_outcome(
    objective: Objective, instance: Problem, stopping: StoppingCriteria
) -> RunOutcome:
    """Return the best error, evaluation counts and curve from the trace of a Python run.

    `instance` must be scaled for `stopping`.
    """
    from deatlas.optimizers.curve_recorder import convert_trace
    from deatlas.problems.normalization import clamp_error, compute_minimum_and_range

    minimum, value_range = compute_minimum_and_range(instance, stopping.tolerance)
    errors = (np.array(objective.trace_values) - minimum) / value_range
    best_error = (objective.best - minimum) / value_range
    if best_error < 0:
        best_point = objective.restore_fixed_coordinates(objective.best_x)
        best_error = clamp_error(instance, best_error, best_point, stopping.tolerance)
    # Errors decrease along the trace. An error that was never reached selects the final 0.
    evaluation_counts = np.array([*objective.trace_evaluations, 0])
    return RunOutcome(
        best_error,
        objective.evaluations,
        int(evaluation_counts[np.count_nonzero(errors >= stopping.tolerance)]),
        convert_trace(objective.trace_evaluations, np.maximum(errors, best_error), stopping),
    )


def _build_row(
    objective: Objective, instance: Problem, stopping: StoppingCriteria
) -> dict[str, object]:
    """Return the columns of a Python run: its outcome and all that `objective` recorded."""
    from deatlas.problems.normalization import compute_minimum_and_range

    outcome = _compute_outcome(objective, instance, stopping)
    return {
        "best": outcome.best,
        "evaluations": outcome.evaluations,
        "evaluations_to_threshold": outcome.evaluations_to_threshold,
        "best_value": objective.best,
        "best_x": objective.restore_fixed_coordinates(objective.best_x),
        "optimum": compute_minimum_and_range(instance, stopping.tolerance)[0],
        "trace_evaluations": np.array(objective.trace_evaluations, dtype=np.int32),
        "trace_values": np.array(objective.trace_values),
        **objective.extras,
    }
