"""The stage that reduces stored runs to the compact tables that docs/aede.md describes."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from deatlas.analysis.runtime import find_best_values
from deatlas.engine.runner import read_run_table
from deatlas.engine.store import Store
from deatlas.engine.task import Task
from deatlas.results.table_io import write_settings
from deatlas.studies.aede.design import CHECKPOINT_PERCENTAGES, ERROR_FLOOR
from deatlas.studies.aede.settings import AedeSettings

_PERCENTAGES = np.arange(1, 101)


def write_summary_tables(
    tasks: Mapping[str, Sequence[Task]],
    seed_count: int,
    store_directory: Path,
    settings: AedeSettings,
    table_directory: Path,
) -> None:
    """Write runs.csv, curves.csv, cycles.csv and settings.json."""
    frames_by_table: dict[str, list[pd.DataFrame]] = {"runs": [], "curves": [], "cycles": []}
    for algorithm, algorithm_tasks in tasks.items():
        for task in algorithm_tasks:
            labels = {
                "algorithm": algorithm,
                "function": task.problem.name,
                "dim": task.problem.dim,
            }
            runs = read_run_table(task, range(seed_count), Store(store_directory)).to_pandas()
            for name, columns in summarize_runs(runs).items():
                frames_by_table[name].append(pd.DataFrame(labels | columns))
    for name, frames in frames_by_table.items():
        # The rank tests on runs.csv need full precision; the other two tables are only plotted.
        float_format = None if name == "runs" else "%.6g"
        pd.concat(frames).to_csv(
            table_directory / f"{name}.csv", index=False, float_format=float_format
        )
    write_settings(table_directory, {"seeds": seed_count, **settings.model_dump()})


def summarize_runs(runs: pd.DataFrame) -> dict[str, dict[str, object]]:
    """Return the columns of runs.csv, curves.csv and any cycles.csv for one task's `runs`."""
    checkpoints = _PERCENTAGES * runs.evaluations[0] // 100
    traces = zip(runs.trace_evaluations, runs.trace_values, strict=True)
    errors = _compute_errors(
        [find_best_values(*trace, checkpoints) for trace in traces], runs.optimum[0]
    )
    lower, median, upper = np.quantile(errors, [0.25, 0.5, 0.75], axis=0)
    per_run = {
        **runs[["seed", "evaluations"]],
        "best": runs.best_value,
        **{
            f"error_{percentage}": errors[:, percentage - 1]
            for percentage in CHECKPOINT_PERCENTAGES
        },
        "mean_log_error": np.log10(np.maximum(errors, ERROR_FLOOR)).mean(axis=1),
    }
    curves = {"evaluations": checkpoints, "lower": lower, "median": median, "upper": upper}
    if "cycle_end" not in runs:
        return {"runs": per_run, "curves": curves}

    # Population sizes depend only on the evaluation count, so all runs have the same cycles.
    latent_errors, original_errors = (
        _compute_errors(np.stack(runs[name]), runs.optimum[0])
        for name in ("latent_best", "original_best")
    )
    offered_counts, accepted_counts = runs.migrants_offered[0], np.stack(runs.migrants_kept)
    per_run["migrants_kept"] = accepted_counts.sum(axis=1)
    if offered_counts.any():
        gaps = np.abs(latent_errors - original_errors)[:, offered_counts > 0]
        quarter_length = max(1, gaps.shape[1] // 4)
        per_run["early_gap"] = gaps[:, :quarter_length].mean(axis=1)
        per_run["late_gap"] = gaps[:, -quarter_length:].mean(axis=1)
    cycles = {
        "evaluations": runs.cycle_end[0],
        "latent_error": np.median(latent_errors, axis=0),
        "original_error": np.median(original_errors, axis=0),
        "migrants_offered": offered_counts,
        "migrants_kept": accepted_counts.mean(axis=0),
    }
    return {"runs": per_run, "curves": curves, "cycles": cycles}


def _compute_errors(values: ArrayLike, optimum: float) -> np.ndarray:
    """Return `values - optimum`, rounded to 8 decimals and with 0 below `ERROR_FLOOR`."""
    errors = np.asarray(values) - optimum
    # Without rounding, floating-point noise would rank runs that end in the same local optimum.
    return np.where(errors < ERROR_FLOOR, 0, errors.round(8))
