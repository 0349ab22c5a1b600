"""The stage that reduces stored runs to the compact tables that the figures and report read."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from deatlas.analysis.runtime import (
    TARGETS,
    build_checkpoints,
    compute_runtime_ecdf,
    compute_runtimes,
    find_best_values,
)
from deatlas.engine.runner import read_run_table
from deatlas.engine.store import Store
from deatlas.engine.task import Task
from deatlas.problems.bbob.suite import BBOB
from deatlas.problems.problem import Problem
from deatlas.results.table_io import write_settings
from deatlas.studies.apwgnn.design import ERROR_FLOOR, PRECISIONS, SPREAD_ITERATION
from deatlas.studies.apwgnn.problems import IOH_BBOB
from deatlas.studies.apwgnn.settings import ApwgnnSettings

SURFACE_RESOLUTION = 121
_TRAJECTORY_COLUMNS = [
    "function",
    "seed",
    "evaluations",
    "error",
    "x",
    "y",
    "optimum_x",
    "optimum_y",
]

type Run = dict[str, Any]


def write_summary_tables(
    tasks: Mapping[str, Sequence[Task]],
    step_tasks: Sequence[Task],
    seed_count: int,
    store_directory: Path,
    settings: ApwgnnSettings,
    table_directory: Path,
) -> None:
    """Write runs.csv, grid.csv, settings.json and the Parquet files of curves, paths and surfaces.

    `tasks` has each algorithm's tasks under its name; `step_tasks` has those of Figure 5.
    """
    run_rows, curves, trajectory_rows, surfaces = [], [], [], []
    for algorithm, algorithm_tasks in tasks.items():
        for task in algorithm_tasks:
            runs = _load_runs(task, seed_count, store_directory)
            labels = {"algorithm": algorithm, **_extract_task_labels(task)}
            run_rows += [
                labels | _summarize_outcome(run) | _summarize_progress(run) for run in runs
            ]
            curves.append(
                pd.DataFrame(labels | _compute_convergence_curve(runs, task.stopping.budget))
            )
            if "path" in runs[0]:
                trajectory_rows += [
                    step for run in runs for step in _generate_trajectory_rows(task.problem, run)
                ]
                surfaces += _sample_surface(task.problem)
    cells = [
        _extract_task_labels(part)
        | part.optimizer.model_dump(include={"world_steps", "generator_steps"})
        | _summarize_outcome(run)
        for task in step_tasks
        for _, part in task.parts
        for run in _load_runs(part, seed_count, store_directory)
    ]
    write_settings(table_directory, {"seeds": seed_count, **settings.model_dump()})
    pd.DataFrame(run_rows).to_csv(table_directory / "runs.csv", index=False)
    pd.DataFrame(cells).to_csv(table_directory / "grid.csv", index=False)
    for name, frame in {
        "curves": pd.concat(curves),
        "paths": pd.DataFrame(trajectory_rows, columns=_TRAJECTORY_COLUMNS),
        "surfaces": pd.DataFrame(surfaces, columns=["function", "x", "y", "error"]),
    }.items():
        downcast_frame = frame.astype(dict.fromkeys(frame.select_dtypes(float).columns, "float32"))
        downcast_frame.to_parquet(
            table_directory / f"{name}.parquet", index=False, compression="zstd"
        )


def _load_runs(task: Task, seed_count: int, store_directory: Path) -> list[Run]:
    """Load the stored runs of `task`, adding `errors`: the trace's errors, clipped from below."""
    runs = read_run_table(task, range(seed_count), Store(store_directory)).to_pylist()
    for run in runs:
        run["errors"] = np.maximum(np.array(run["trace_values"]) - run["optimum"], ERROR_FLOOR)
    return runs


def _extract_task_labels(task: Task) -> dict[str, int]:
    """Return the BBOB function number, the dimension and the budget of `task`."""
    return {
        "function": task.problem.spec.number,
        "dim": task.problem.dim,
        "budget": task.stopping.budget,
    }


def _summarize_outcome(run: Run) -> dict[str, object]:
    """Return the seed, the final error and the evaluation count of `run`."""
    return {"seed": run["seed"], "error": run["errors"][-1], "evaluations": run["evaluations"]}


def _summarize_progress(run: Run) -> dict[str, float]:
    """Return the evaluations that `run` needed for each precision, and its archive's spread."""
    runtimes = compute_runtimes(run["trace_evaluations"], run["errors"], PRECISIONS)
    spreads = run.get("archive_spread") or [np.nan]
    return {
        f"evaluations_to_{precision:g}": runtime
        for precision, runtime in zip(PRECISIONS, runtimes, strict=True)
    } | {"archive_spread": spreads[: SPREAD_ITERATION + 1][-1]}


def _compute_convergence_curve(runs: list[Run], budget: int) -> dict[str, np.ndarray]:
    """Return the error quartiles and the runtime ECDF of `runs` at checkpoints up to `budget`."""
    checkpoints = build_checkpoints(budget)
    errors = np.array(
        [find_best_values(run["trace_evaluations"], run["errors"], checkpoints) for run in runs]
    )
    lower, median, upper = np.quantile(errors, [0.25, 0.5, 0.75], axis=0)
    runtimes = [compute_runtimes(run["trace_evaluations"], run["errors"], TARGETS) for run in runs]
    evaluation_counts = [run["evaluations"] for run in runs]
    return {
        "evaluations": checkpoints,
        "lower_quartile": lower,
        "median": median,
        "upper_quartile": upper,
        "targets_reached": compute_runtime_ecdf(np.array(runtimes), evaluation_counts, checkpoints),
    }


def _generate_trajectory_rows(problem: Problem, run: Run) -> Iterator[tuple[float, ...]]:
    """Yield a row of `_TRAJECTORY_COLUMNS` for each improvement in `run`."""
    optimum = IOH_BBOB.compute_minimizer(
        problem.spec.number, problem.dim, problem.get_instance_number(run["seed"])
    )
    points = np.reshape(run["path"], (-1, 2))
    for count, error, point in zip(run["trace_evaluations"], run["errors"], points, strict=True):
        yield problem.spec.number, run["seed"], count, error, *point, *optimum


def _sample_surface(problem: Problem) -> list[tuple[int, float, float, float]]:
    """Sample the error on a regular grid over the box, for the instance of seed 0."""
    axis = np.linspace(-BBOB.half_width, BBOB.half_width, SURFACE_RESOLUTION)
    points = [(x, y) for y in axis for x in axis]
    errors = np.asarray(problem(points)) - problem.f_min
    return [
        (problem.spec.number, x, y, error) for (x, y), error in zip(points, errors, strict=True)
    ]
