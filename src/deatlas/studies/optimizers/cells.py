"""The stage that reduces the runs to a row for each cell."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from deatlas.api.convergence_columns import select_hitting_times
from deatlas.engine.runner import read_run_table
from deatlas.engine.store import Store
from deatlas.engine.task import Task
from deatlas.reporting.function_descriptions import describe_functions
from deatlas.results.atlas import summarize_cells
from deatlas.results.loader import load_bundled_atlas, load_bundled_settings
from deatlas.results.run_scores import compute_run_scores
from deatlas.results.table_io import write_settings, write_tables
from deatlas.utils.errors import DeatlasError


def write_cell_tables(
    sweeps: Mapping[str, Sequence[Task]],
    references: Mapping[str, Mapping[str, Sequence[Task]]],
    bundled_function_names: Sequence[str],
    seed_count: int,
    store_directory: Path,
    table_directory: Path,
) -> None:
    """Write cells.parquet, references.csv, formulas.csv and settings.json.

    `sweeps` has the tasks by atlas name, and `references` those of the well-known defaults by
    method and name. DE's cells for `bundled_function_names` are copied from the bundled atlas.
    """
    tables, atlas_settings = [], {}
    if bundled_function_names:
        bundled = load_bundled_atlas().select_functions(bundled_function_names)
        tables.append(bundled.cells.assign(atlas=bundled.name))
        bundled_settings = load_bundled_settings("taxonomy")
        atlas_settings["catalogue-de"] = bundled_settings["de"] | {
            "axes": ["F", "cr"],
            "seeds": bundled_settings["seeds"],
            "dims": bundled_settings["dims"],
        }
    for name, tasks in sweeps.items():
        tables += [
            _summarize_task(task, seed_count, store_directory).assign(atlas=name) for task in tasks
        ]
        first_function_tasks = [
            task for task in tasks if task.problem.name == tasks[0].problem.name
        ]
        budgets = {
            "budget": list(dict.fromkeys(task.stopping.budget for task in first_function_tasks))
        }
        dims = [task.problem.dim for task in first_function_tasks]
        atlas_settings[name] = (
            tasks[0].grid.settings
            | budgets
            | {"axes": list(tasks[0].grid.axes), "seeds": seed_count, "dims": dims}
        )
    cells = pd.concat(tables, ignore_index=True)
    cells.to_parquet(table_directory / "cells.parquet", compression="zstd")
    columns = ["function", "dim", "runs", "converged", "ert", "area", "targets"]
    reference_cells = [
        _summarize_task(task, seed_count, store_directory)[columns].assign(method=method, name=name)
        for method, tasks_by_name in references.items()
        for name, tasks in tasks_by_name.items()
        for task in tasks
    ]
    descriptions = describe_functions(task.problem for tasks in sweeps.values() for task in tasks)
    write_tables(
        table_directory, {"references": pd.concat(reference_cells), "formulas": descriptions}
    )
    write_settings(table_directory, {"seeds": seed_count, "atlases": atlas_settings})


def _summarize_task(task: Task, seed_count: int, store_directory: Path) -> pd.DataFrame:
    """Aggregate the stored runs of `task` by cell; raise if a run has no finite value."""
    table = read_run_table(task, range(seed_count), Store(store_directory))
    runs = table.to_pandas()
    if runs["best"].eq(float("inf")).any():
        raise DeatlasError(f"{task.problem.name} has runs with no finite value: narrow its bounds")
    # Only DE and PSO start from a uniform population of a given size.
    population = runs.get("population", task.grid.settings.get("population", 0))
    scores = runs["evaluations_to_threshold"].between(1, population).to_frame("converged_at_start")
    if task.grid.records_runtimes:
        scores = scores.join(compute_run_scores(runs, task.stopping.budget))
        runs = runs.assign(**select_hitting_times(table, task.stopping.tolerance))
    return summarize_cells(runs, list(task.grid.axes), scores)
