"""The columns of the public run table that describe each run's convergence curve."""

import math

import numpy as np
import pyarrow as pa

from deatlas.engine.grid import Grid
from deatlas.engine.task import Task
from deatlas.optimizers.curve_recorder import convert_trace
from deatlas.optimizers.run_columns import (
    CURVE,
    CURVE_SUMMARY_COLUMNS,
    RUNTIME_ERROR_COLUMNS,
    build_curve_columns,
    list_budget_columns,
)
from deatlas.utils.coco_targets import RUNTIME_COLUMNS, TARGETS


def select_convergence_columns(
    full_grid: Grid, task: Task, runs: pa.Table, minima: np.ndarray, value_ranges: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the runtime, fixed-budget, AOCC and hitting-time columns of the raw `runs`.

    `task` is the part of `full_grid` that produced `runs`.

    All parts get the same columns: those of the targets that every cell can reach before it stops,
    and of the fixed budgets up to the largest `budget`. Runs that deatlas 0.2.0 stored without a
    trace have only runtimes.
    """
    stopping = task.stopping
    if not task.grid.records_runtimes:
        return {}
    if "trace_values" in runs.column_names:
        runs = _convert_traces(task, runs, minima, value_ranges)
    all_criteria = [part.stopping for _, part in full_grid.parts]
    max_target = 1 if stopping.scale_problem(task.problem).normalise else math.inf
    min_target = max(criteria.tolerance * criteria.stop for criteria in all_criteria)
    indices = np.flatnonzero((min_target <= TARGETS) & (max_target >= TARGETS))
    names = [RUNTIME_COLUMNS[index] for index in indices]
    recorded_names = set(runs.column_names)
    if "aocc" in recorded_names and stopping.aocc is not False:
        names += [
            *CURVE_SUMMARY_COLUMNS,
            *list_budget_columns(max(criteria.budget for criteria in all_criteria)),
            *(RUNTIME_ERROR_COLUMNS[index] for index in indices),
        ]
    columns = {
        name: runs[name].to_numpy() if name in recorded_names else np.full(len(runs), np.nan)
        for name in names
    }
    return columns | select_hitting_times(runs, stopping.tolerance)


def select_hitting_times(runs: pa.Table, tolerance: float) -> dict[str, np.ndarray]:
    """Return the column `hitting_time` of raw `runs` with runtimes, if they determine it.

    Where it was not stored, it is the runtime to `tolerance`, if that is one of COCO's targets.
    """
    if "hitting_time" in runs.column_names and not runs["hitting_time"].null_count:
        return {"hitting_time": runs["hitting_time"].to_numpy()}
    if tolerance not in TARGETS:
        return {}
    runtimes = runs[RUNTIME_COLUMNS[TARGETS.tolist().index(tolerance)]].to_numpy()
    return {"hitting_time": runtimes * (runs["evaluations_to_threshold"].to_numpy() > 0)}


def _convert_traces(
    task: Task, runs: pa.Table, minima: np.ndarray, value_ranges: np.ndarray
) -> pa.Table:
    """Return the curve columns of `runs`, which were made in Python and have complete traces."""
    rows = runs.select(["trace_evaluations", "trace_values", "best"]).to_pylist()
    records = b"".join(
        convert_trace(
            row["trace_evaluations"],
            np.maximum(np.subtract(row["trace_values"], minimum) / value_range, row["best"]),
            task.stopping,
        )
        for row, minimum, value_range in zip(rows, minima, value_ranges, strict=True)
    )
    return pa.table(build_curve_columns(np.frombuffer(records, CURVE), task.stopping))
