"""Landscape (ELA) features of any functions, and the samples on which MMD compares them."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import closing
from functools import partial
from itertools import compress
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from deatlas.analysis.landscape import (
    FEATURE_NAMES,
    STEP_EVALUATION_COUNT,
    compute_sample_features,
    compute_step_features,
)
from deatlas.analysis.pflacco_runner import compute_pflacco_features
from deatlas.analysis.sample import Sample
from deatlas.compiler.runtime.compiled_objective import compile_objective
from deatlas.engine.evaluation_pool import EvaluationPool
from deatlas.optimizers.de.optimizer import STUDY_DIMS
from deatlas.problems.bounds import Dim
from deatlas.problems.normalization import ANY_ESTIMATE, compute_errors, find_unit_minimizers
from deatlas.problems.problem import Problem
from deatlas.problems.resolver import FunctionSelection, resolve_problems
from deatlas.utils.errors import DeatlasError
from deatlas.utils.progress import (
    heartbeat_callback,
    is_enabled,
    log_note,
    override_variable,
    progress_callback,
    track_phase,
)
from deatlas.utils.validation import (
    CoreCount,
    Integer,
    OneOrMore,
    Settings,
    count_usable_cores,
    validate,
)

PointsPerDim = Annotated[Integer, Field(ge=25, le=5000)]
SampleSeed = Annotated[Integer, Field(ge=0, lt=2**32)]
POINTS_PER_DIM, MMD_DIM, MMD_POINT_COUNT = 50, 4, 2000
_MAX_POINT_COUNT = 5000
# Below this many seconds for the steps alone, worker processes cost more than they save.
_MIN_SECONDS_FOR_WORKERS = 1


class _FeatureArguments(Settings):
    dim: OneOrMore[Dim] | None
    pflacco: bool
    points_per_dim: PointsPerDim
    seed: SampleSeed
    cores: CoreCount | None


def compute_features(
    functions: FunctionSelection,
    *,
    bounds: object = None,
    args: object = (),
    f_min: float | None = None,
    f_max: float | None = None,
    dim: int | Sequence[int] | None = None,
    pflacco: bool = False,
    points_per_dim: int = POINTS_PER_DIM,
    seed: int = 0,
    cores: int | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Compute the landscape features of docs/taxonomy.md for each function and dimension.

    Args:
        functions: As for `sweep`, which also describes `bounds`, `args`, `f_min`, `f_max` and
            `dim`. A suite's function is measured on its first instance, unless it is what
            `problem` returned for another.
        pflacco: Add pflacco's features of the same samples. Its first run downloads packages.
        points_per_dim: The sample has this many uniform points per dimension, and at most 5,000.
        seed: The seed of the sample, which all functions of one dimension share.
        cores: By default all.
        progress: Show progress and notes on standard error.

    Returns:
        A row per function and dimension: function, dim and the 15 features. pflacco's follow under
        its own names, which contain a dot, with NaN where it has no value.

    Raises:
        DeatlasError: If an argument is invalid, a function or pflacco fails, or a sampled value is
            below the given `f_min`.
    """
    request = validate(
        _FeatureArguments,
        {"dim": dim, "pflacco": pflacco, "points_per_dim": points_per_dim}
        | {"seed": seed, "cores": cores},
    )
    core_count = request.cores or count_usable_cores()
    with override_variable(is_enabled, progress):
        problems = resolve_problems(
            functions, request.dim, STUDY_DIMS, bounds=bounds, args=args, f_min=f_min, f_max=f_max
        )
        table, samples = measure_problems(
            problems, request.points_per_dim, request.seed, core_count
        )
        table = table[["function", "dim", *FEATURE_NAMES]]
        if not request.pflacco:
            return table
        with track_phase("Computing pflacco's features"):
            pflacco_table = compute_pflacco_features(samples, core_count)
    return table.join(pflacco_table.drop(columns=["function", "dim"]))


def measure_problems(
    problems: Sequence[Problem],
    points_per_dim: int = POINTS_PER_DIM,
    seed: int = 0,
    core_count: int = 1,
) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    """Return a row of features for each of `problems`, with `adjusted_r2`, and their samples.

    The samples are the arrays that `compute_pflacco_features` takes. They span only the
    coordinates whose bounds differ.
    """
    table = pd.DataFrame([(p.name, p.dim) for p in problems], columns=["function", "dim"])
    free_dims = np.array(
        [np.ptp(problem.bounds, axis=1).astype(bool).sum() for problem in problems]
    )
    samples = {
        "functions": table["function"].to_numpy(str),
        "dims": table["dim"].to_numpy(),
        "free_dims": free_dims,
    }
    feature_tables = []
    # The time for a problem is roughly proportional to its dimension.
    with track_phase("Computing features", free_dims.sum() if len(problems) > 1 else None):
        for dim in np.unique(free_dims).tolist():
            indices = np.flatnonzero(free_dims == dim).tolist()
            points = _sample_uniform(min(points_per_dim * dim, _MAX_POINT_COUNT), dim, seed)
            features, values = zip(
                *_map_problems(
                    partial(_measure_problem, Sample(points), seed),
                    [problems[index] for index in indices],
                    core_count,
                    work_per_problem=dim,
                ),
                strict=True,
            )
            feature_tables.append(pd.DataFrame(features, indices))
            samples |= {f"points_{dim}": points, f"values_{dim}": np.array(values)}
    return table.join(pd.concat(feature_tables)), samples


def sample_for_mmd(
    problems: Sequence[Problem],
    dim: int = MMD_DIM,
    point_count: int = MMD_POINT_COUNT,
    seed: int = 0,
    core_count: int = 1,
) -> tuple[np.ndarray, np.ndarray]:
    """Return shared `points[point, coordinate]`, and the errors there as `[problem, point]`.

    Each problem's function is evaluated at its valid dimension that is nearest to `dim`. The
    returned points are the first `dim` coordinates.
    """
    problems = [p.spec.create_problem(p.spec.round_dim(dim)) for p in problems]
    points = _sample_uniform(point_count, max([dim, *(p.dim for p in problems)]), seed)
    with track_phase("Sampling for MMD", len(problems)):
        values = _map_problems(
            lambda problem: evaluate_finite_errors(problem, points[:, : problem.dim]),
            problems,
            core_count,
        )
    return points[:, :dim], np.array(values)


def evaluate_finite_errors(problem: Problem, unit_points: np.ndarray) -> np.ndarray:
    """Return the errors at `unit_points`, with the worst finite one in place of any non-finite."""
    values = compute_errors(problem, unit_points, ANY_ESTIMATE)
    is_finite = np.isfinite(values)
    if not is_finite.any():
        raise DeatlasError(
            f"{problem.name} is not finite at any of {len(values)} points at D = {problem.dim}"
        )
    return np.where(is_finite, values, values[is_finite].max())


def _sample_uniform(point_count: int, dim: int, seed: int) -> np.ndarray:
    """Return uniform points in the unit cube, which depend only on the arguments."""
    return np.random.default_rng([seed, dim]).random((point_count, dim))


def _measure_problem(
    sample: Sample, seed: int, problem: Problem
) -> tuple[dict[str, float], np.ndarray]:
    """Return the features of `problem` and its errors on `sample`; log a note if noisy."""
    is_free = np.ptp(problem.bounds, axis=1) > 0

    def evaluate_errors(free_coordinates: np.ndarray) -> np.ndarray:
        unit_points = np.zeros((len(free_coordinates), problem.dim))
        unit_points[:, is_free] = free_coordinates
        return evaluate_finite_errors(problem, unit_points)

    values, minimizers = evaluate_errors(sample.points), find_unit_minimizers(problem)
    features = compute_sample_features(
        sample, values, minimizers[:, is_free[: minimizers.shape[1]]]
    ) | compute_step_features(evaluate_errors, sample.points, np.random.default_rng(seed))
    if compile_objective(problem.objective_function).is_noisy:
        log_note(f"{problem.name} is noisy, so its features also measure the noise.")
    return features, values


def _map_problems[Result](
    operation: Callable[[Problem], Result],
    problems: Sequence[Problem],
    core_count: int,
    work_per_problem: float = 1,
) -> list[Result]:
    """Return `operation` of each problem's first instance, in order, and advance the progress bar.

    Compiled problems run on threads. The others run on this thread, and get worker processes if
    they are slow.
    """
    problems = [problem.select_instance(0) for problem in problems]
    # Compilation comes first, on the thread that Ctrl-C reaches.
    compiled_mask = [
        compile_objective(problem.objective_function).is_compiled for problem in problems
    ]
    is_cancelled = threading.Event()

    def raise_if_cancelled() -> None:
        if is_cancelled.is_set():
            raise CancelledError

    def run_on_thread(problem: Problem) -> Result:
        heartbeat_callback.set(raise_if_cancelled)
        is_enabled.set(False)
        return operation(problem)

    def run_in_python(problem: Problem) -> Result:
        function = problem.objective_function
        call_count = STEP_EVALUATION_COUNT * problem.dim // function.arity
        with EvaluationPool(core_count, [compile_objective(function)]) as worker_pool:
            worker_pool.start_workers(_MIN_SECONDS_FOR_WORKERS / call_count)
            return operation(problem)

    results = []
    compiled_problems = list(compress(problems, compiled_mask))
    with (
        EvaluationPool(core_count) as thread_pool,
        closing(thread_pool.map(run_on_thread, compiled_problems)) as compiled_results,
    ):
        try:
            for problem, is_compiled in zip(problems, compiled_mask, strict=True):
                results.append(next(compiled_results) if is_compiled else run_in_python(problem))
                progress_callback.get()(work_per_problem)
        finally:
            is_cancelled.set()
    return results
