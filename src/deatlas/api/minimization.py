"""`deatlas.minimize`: the studies' optimisers for any callable, in the manner of scipy.optimize."""

import math
import os
import warnings
from collections.abc import Callable
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.optimize import OptimizeResult

from deatlas.engine.execution import BoundedFunction, run_once
from deatlas.engine.minimize_call import parse_minimize_call
from deatlas.optimizers.objective import Objective
from deatlas.optimizers.registry import Method, resolve_method
from deatlas.problems.bounds import Bounds
from deatlas.problems.problem import Problem, create_vector_problem
from deatlas.problems.spec_builder import Negated, is_maximized
from deatlas.utils.errors import DeatlasError, ObjectiveError
from deatlas.utils.filesystem import PACKAGE_DIRECTORY
from deatlas.utils.validation import Arguments, Integer, Settings, validate

MAX_DIM = 1000
# Squared distances must neither overflow nor vanish.
MAX_BOUND, MIN_WIDTH = 1e150, 1e-150
# With fewer evaluations for each coordinate, a search has barely sampled the box.
_MIN_EVALUATIONS_PER_DIM = 10


class _BoundsArgument(Settings):
    bounds: Bounds


class _RunArguments(Settings):
    args: Arguments
    seed: Annotated[Integer, Field(ge=0)]
    compile: bool


def minimize(
    f: Callable[..., float],
    bounds: object,
    method: Method = "auto",
    *,
    args: object = (),
    budget: int | None = None,
    seed: int | None = None,
    target: float | None = None,
    callback: Callable[[OptimizeResult], object] | None = None,
    compile: bool = False,
    **options: object,
) -> OptimizeResult:
    """Minimise `f` over a box.

    Args:
        f: Takes a one-dimensional array and returns a number. NaN and the infinities count as
            the worst value. An ioh problem that is to be maximised is maximised.
        bounds: A (low, high) pair for each coordinate, or a `scipy.optimize.Bounds`. Equal bounds
            fix a coordinate.
        method: A name from docs/minimize.md, or your own optimiser as in docs/own-optimizer.md.
        args: What `f` takes after the point.
        budget: The maximum number of calls of `f`; by default 10,000 for each coordinate.
        seed: Reproduces the run. By default one is drawn, and the result holds it.
        target: Stop at the first value that is at most this.
        callback: Called with `x`, `fun` and `nfev` whenever the best value improves. It stops the
            run by returning true or raising `StopIteration`.
        compile: Compile `f`, so that the whole search runs in machine code.
        options: The method's own settings.

    Returns:
        `x`, `fun`, `nfev`, `success`, `message`, `seed`, `compiled`, and `trace`, which has a
        row of (evaluations, best value) for each improvement.

    Raises:
        DeatlasError: If an argument is invalid, or `f` returns anything but one real number. An
            exception that `f` raises propagates unchanged.
    """
    if not callable(f):
        raise DeatlasError(f"f should be callable, got {f!r:.60}")
    if not (callback is None or callable(callback)):
        raise DeatlasError(f"callback should be callable, got {callback!r:.60}")
    lower, upper = _parse_bounds(bounds)
    arguments = validate(
        _RunArguments,
        {
            "args": args,
            "seed": np.random.default_rng().integers(2**32) if seed is None else seed,
            "compile": compile,
        },
    )

    # The search minimises `sign * f`.
    sign = f.spec.sign if isinstance(f, Problem) else -1 if is_maximized(f) else 1
    keywords = {"budget": budget, "target": target, **options}
    optimizer, stopping = parse_minimize_call(resolve_method(method), len(lower), keywords, sign)
    is_stopped = False

    def summarize_progress(objective: Objective) -> OptimizeResult:
        """Return the best point, its value and the evaluation count so far."""
        best_point = objective.restore_fixed_coordinates(objective.best_x)
        return OptimizeResult(x=best_point, fun=sign * objective.best, nfev=objective.evaluations)

    def should_stop(objective: Objective) -> bool:
        """Call `callback`, if any, and record and return whether it requests a stop."""
        nonlocal is_stopped
        is_stopped = callback is not None and _invoke_callback(
            callback, summarize_progress(objective)
        )
        return is_stopped

    def evaluate_point(point: np.ndarray) -> float:
        """Return `sign * f` at a copy of `point`, with NaN for negative infinity."""
        result = f(point.copy(), *arguments.args)  # f may keep or change its argument
        value = sign * (float(result) if isinstance(result, float) else _convert_to_float(result))
        return value if value > -math.inf else math.nan

    problem = _build_problem(f, lower, upper, arguments.args, sign) if arguments.compile else None
    try:
        objective = run_once(
            optimizer,
            BoundedFunction(evaluate_point, lower, upper, problem),
            stopping,
            arguments.seed,
            compile="if_possible" if arguments.compile else "never",
            on_improvement=should_stop,
            on_fallback=_warn_of_fallback,
        )
    except ObjectiveError as error:
        if not arguments.compile:
            raise
        raise error.__cause__ or error from None  # what f raised reaches the caller as it is
    success, message = _describe_termination(objective, stopping.target_value, is_stopped)
    return OptimizeResult(
        message=message,
        success=success,
        **summarize_progress(objective),
        seed=arguments.seed,
        compiled=not objective.in_python,
        trace=np.column_stack(
            [objective.trace_evaluations, sign * np.array(objective.trace_values)]
        ),
        **objective.extras,
    )


def _describe_termination(
    objective: Objective, target_value: float, is_stopped: bool
) -> tuple[bool, str]:
    """Return the result's `success` and `message`."""
    if not objective.trace_values:
        return False, "Every value was NaN or infinite."
    # A compiled value may have met the target that Python's misses by rounding.
    if objective.best <= target_value or (
        not (is_stopped or objective.remaining_budget) and objective.evaluations < objective.budget
    ):
        return True, "The target is reached."
    if is_stopped:
        return False, "The callback stopped the run."
    has_no_target = target_value == -math.inf
    if objective.remaining_budget:
        return has_no_target, "The search has ended by itself."
    if has_no_target and objective.budget < _MIN_EVALUATIONS_PER_DIM * objective.dim:
        return False, "The budget is spent, and is too small for the search to converge."
    return has_no_target, "The budget is spent."


def _build_problem(
    f: Callable[..., float],
    lower: np.ndarray,
    upper: np.ndarray,
    args: tuple[object, ...],
    sign: int,
) -> Problem:
    """Return `sign * f` on the box as a `Problem`, reusing `f` if it already is one."""
    if isinstance(f, Problem) and np.array_equal(f.bounds.T, [lower, upper]) and not args:
        return f.reload_data()
    if isinstance(f, Problem) and f.spec.tile == f.dim == len(lower) and not args:
        return f.replace_bounds(lower, upper)
    code = f if sign > 0 else Negated(f)
    return create_vector_problem(getattr(f, "__name__", "f"), code, lower, upper, args)


def _warn_of_fallback(reason: str) -> None:
    """Issue a warning that the search runs in Python because of `reason`."""
    message = f"The search runs in Python, because {reason}"
    warnings.warn(message, skip_file_prefixes=(f"{PACKAGE_DIRECTORY}{os.sep}",))


def _parse_bounds(bounds: object) -> tuple[np.ndarray, np.ndarray]:
    """Return the lower and upper bounds as arrays, or raise `DeatlasError`."""
    pairs = validate(_BoundsArgument, {"bounds": bounds}).bounds
    if np.shape(np.array(bounds, dtype=object)) == (2,):
        raise DeatlasError(
            f"bounds should hold a (low, high) pair for each coordinate, got {bounds!r:.60}"
        )
    if len(pairs) > MAX_DIM:
        raise DeatlasError(f"bounds should have 1 to {MAX_DIM:,} pairs, got {len(pairs):,}")
    for index, (low, high) in enumerate(pairs):
        if max(-low, high) > MAX_BOUND or 0 < high - low < MIN_WIDTH:
            raise DeatlasError(
                f"bounds[{index}] should lie within +-{MAX_BOUND:g} and be at least"
                f" {MIN_WIDTH:g} wide, got ({low:g}, {high:g})"
            )
    lower, upper = np.transpose(pairs)
    return lower, upper


def _convert_to_float(value: object) -> float:
    """Return the `value` that `f` returned as a float, or raise `DeatlasError`."""
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise DeatlasError(f"f should return one real number, got {value!r:.60}")
    return float(array.item())


def _invoke_callback(
    callback: Callable[[OptimizeResult], object], progress: OptimizeResult
) -> bool:
    """Call `callback` with `progress`, and return whether it requests the run to stop."""
    try:
        return bool(callback(progress))
    except StopIteration:
        return True
