"""`deatlas.tune`: from a user's problem to a recommended call."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, Field

from deatlas.optimizers.registry import METHODS, Method, resolve_method
from deatlas.problems.bounds import Dim
from deatlas.problems.problem import Problem
from deatlas.problems.resolver import FunctionReference, resolve_problems, validate_single_function
from deatlas.tuning.clock import Stopwatch
from deatlas.tuning.de_target import DeTarget
from deatlas.tuning.measurement import (
    Measurement,
    build_result,
    measure_algorithm,
    rank_methods,
    run_in_session,
)
from deatlas.tuning.minimize_target import MinimizeTarget
from deatlas.tuning.phases import Phase
from deatlas.tuning.racing import RunHistory
from deatlas.tuning.result import Tuning
from deatlas.tuning.scipy_target import ScipyTarget
from deatlas.tuning.session import Session
from deatlas.tuning.similarity import find_neighbors
from deatlas.tuning.target_algorithm import TargetAlgorithm
from deatlas.utils.errors import DeatlasError, retry_on_mismatch
from deatlas.utils.progress import is_enabled, override_variable
from deatlas.utils.validation import (
    Budget,
    CoreCount,
    Number,
    Settings,
    count_usable_cores,
    validate,
)

MAX_DIM, MAX_DATASET_COUNT = 100, 100
# With method="all", a compiled method gets this many times the time of one that runs in Python.
_COMPILED_TIME_WEIGHT = 5


def _convert_to_list(target: object) -> object:
    """Return `target` as a flat list, which is empty for None."""
    return [] if target is None else np.ravel(np.array(target, object)).tolist()


class _TuneOptions(Settings):
    dim: Dim | None
    target: Annotated[list[Number], BeforeValidator(_convert_to_list)]
    budget: Annotated[Budget, Field(ge=20)] | None
    reliability: Annotated[Number, Field(ge=0.5, le=0.999)]
    time_limit: Annotated[Number, Field(gt=0, le=10**6)]
    cores: CoreCount | None


def tune(
    function: FunctionReference,
    bounds: object = None,
    args: object = (),
    *,
    datasets: Sequence[object] | None = None,
    method: Method = "scipy",
    target: float | Sequence[float] | None = None,
    budget: int | None = None,
    reliability: float = 0.95,
    time_limit: float = 60,
    dim: int | None = None,
    cores: int | None = None,
    progress: bool = True,
) -> Tuning:
    """Find the call that solves a problem reliably in the fewest evaluations.

    Args:
        function: The objective function, in any form that `sweep` takes.
        bounds: A (low, high) pair for each coordinate, or one pair for all.
        args: The arguments that `function` takes after the point.
        datasets: A list of such `args`, to tune for all of them together.
        method: "scipy" for `scipy.optimize.differential_evolution`, a method of `minimize`, or
            "all" to rank them.
        target: The value that counts as solved, or one for each data set. By default it is a
            relative 1e-4 above the lowest value that is found.
        budget: The maximum evaluations of one call.
        reliability: The fraction of calls that must solve the problem.
        time_limit: The maximum seconds to tune for, apart from compiling and a first evaluation.
        dim: The number of coordinates, if neither `function` nor `bounds` determines it.
        cores: The number of cores to use; by default all.
        progress: Whether to show progress on standard error.

    Returns:
        The recommended call, with its success rate and evaluations beside the default call's.

    Raises:
        DeatlasError: If an argument is invalid, `function` raises an exception, or `function` is
            noisy and `target` is not set.
    """
    options = validate(
        _TuneOptions,
        {
            "dim": dim,
            "target": target,
            "budget": budget,
            "cores": cores,
            "reliability": reliability,
            "time_limit": time_limit,
        },
    )
    methods = _expand_method(method)
    with override_variable(is_enabled, progress):
        problems = [
            _create_problem(function, bounds, dataset, options.dim)
            for dataset in _list_datasets(args, datasets)
        ]
        targets = _broadcast_targets(options.target, problems)
        stopwatch = Stopwatch(options.time_limit)
        return retry_on_mismatch(
            lambda: _tune_methods(problems, targets, methods, options, stopwatch)
        )


def _expand_method(method: Method) -> list[Method]:
    """Return the methods that the argument `method` stands for, or raise for an unknown name."""
    name = str(method).lower()
    if name == "all":
        return ["scipy", *METHODS]
    if name == "scipy" or name in METHODS:
        return [name]
    if not (callable(method) or ":" in name):
        resolve_method(method, other_names=("scipy", "all"))  # raises, with the valid names
    return [method]


def _list_datasets(args: object, datasets: Sequence[object] | None) -> Sequence[object]:
    """Return the `args` of each data set, from whichever of the two arguments is set."""
    if datasets is None:
        return [args]
    if not (isinstance(args, tuple) and not args):
        raise DeatlasError("`args` and `datasets` are both set; move `args` into `datasets`")
    if not isinstance(datasets, list | tuple) or not 0 < len(datasets) <= MAX_DATASET_COUNT:
        actual = (
            f"{len(datasets):,}" if isinstance(datasets, list | tuple) else type(datasets).__name__
        )
        raise DeatlasError(
            f"`datasets` must be a list of 1 to {MAX_DATASET_COUNT} tuples of args, got {actual}"
        )
    return datasets


def _create_problem(
    function: FunctionReference, bounds: object, args: object, dim: int | None
) -> Problem:
    """Return the problem of one data set, which must have the objective's own dimension."""
    validate_single_function(function)
    with override_variable(is_enabled, False):
        (problem,) = resolve_problems(function, [dim] if dim else None, bounds=bounds, args=args)
    arity = problem.objective_function.arity
    if problem.dim != arity or dim not in (None, problem.dim):
        raise DeatlasError(
            f"{problem.name} has {arity} coordinates and is tuned as it is, but"
            f" dim={dim or problem.dim}; remove the argument `dim`"
        )
    if problem.dim > MAX_DIM:
        raise DeatlasError(
            f"{problem.name} has {problem.dim} coordinates, but `tune` supports at most {MAX_DIM}"
        )
    return problem.select_instance(0)


def _broadcast_targets(targets: list[float], problems: list[Problem]) -> list[float]:
    """Return a target for each of `problems`, negated if they are maximised; or none at all."""
    if not targets:
        return []
    if len(targets) not in (1, len(problems)):
        raise DeatlasError(
            f"`target` must have one value, or one for each data set ({len(problems)}), got"
            f" {len(targets)} values"
        )
    return [problems[0].spec.sign * value for value in targets] * (len(problems) // len(targets))


def _create_algorithm(method: Method, session: Session, budget: int | None) -> TargetAlgorithm:
    """Return the `TargetAlgorithm` for `method`: SciPy's DE, our DE, or `minimize`."""
    if method == "scipy":
        return ScipyTarget(session, budget)
    return DeTarget(session, budget) if method == "de" else MinimizeTarget(session, budget, method)


def _tune_methods(
    problems: list[Problem],
    targets: list[float],
    methods: list[Method],
    options: _TuneOptions,
    stopwatch: Stopwatch,
) -> Tuning:
    """Tune each of `methods` in one session, and return the best one's result."""
    session = Session(problems, targets, options.cores or count_usable_cores(), stopwatch)
    algorithms = [_create_algorithm(method, session, options.budget) for method in methods]
    if not session.objectives:
        default = RunHistory(algorithms[0].default_call)
        return build_result(Measurement(algorithms[0], default, default), options.reliability)
    neighbors, measurements = run_in_session(
        session,
        [
            *algorithms,
            *(algorithm.validation_algorithm for algorithm in algorithms),
            DeTarget(session, None),  # for `find_neighbors`
        ],
        stopwatch.remaining_seconds,
        lambda: (find_neighbors(session), _measure_algorithms(algorithms, options.reliability)),
    )
    # A later method may lower the target values, so all are judged at the end.
    results = [
        replace(build_result(measurement, options.reliability), neighbours=neighbors)
        for measurement in measurements
    ]
    return results[0] if len(results) == 1 else rank_methods(results)


def _measure_algorithms(algorithms: list[TargetAlgorithm], reliability: float) -> list[Measurement]:
    """Tune each of `algorithms` in a fraction of the remaining time, compiled ones first."""
    algorithms = sorted(algorithms, key=lambda algorithm: not algorithm.is_compiled)
    weights = [_COMPILED_TIME_WEIGHT if algorithm.is_compiled else 1 for algorithm in algorithms]
    measurements = []
    for index, algorithm in enumerate(algorithms):
        with algorithm.session.enter_phase(Phase(weights[index] / sum(weights[index:]))):
            measurements.append(measure_algorithm(algorithm, reliability, len(algorithms) == 1))
    return measurements
