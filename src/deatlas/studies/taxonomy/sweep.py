"""A stored DE sweep, as the arrays that the analysis takes and as tables of cells and functions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from deatlas.analysis import descriptors
from deatlas.analysis.argmin_axes import PAPER_AXES
from deatlas.analysis.cell_statistics import count_evaluations_to_success
from deatlas.analysis.taxonomies import ReferenceProfiles, Runs
from deatlas.analysis.taxonomy_bootstrap import BootstrapDraws
from deatlas.analysis.taxonomy_estimates import tabulate_argmin_classes, tabulate_profile_classes
from deatlas.analysis.taxonomy_settings import MIN_FUNCTION_COUNT
from deatlas.engine.runner import read_run_table
from deatlas.engine.store import Store
from deatlas.engine.task import Task
from deatlas.results.atlas import Atlas, summarize_cells
from deatlas.results.loader import load_bundled_atlas, load_published_taxonomy
from deatlas.utils.errors import DeatlasError


@dataclass(frozen=True, eq=False)
class StoredSweep:
    runs: Runs
    costs: Runs
    """The same runs, with the evaluations that each spent in place of its best value."""
    atlas: Atlas
    converged_at_start: np.ndarray
    """`[function, dim]`: the fraction of seeds whose random start is below the threshold."""


def read_sweep(
    names: Sequence[str],
    tasks: Mapping[str, Sequence[Task]],
    seed_count: int,
    store: Path,
    uses_own_tree: bool = False,
) -> StoredSweep:
    """Read each function's tasks, which share their grid.

    A function without tasks has the bundled atlas's means, as if every seed had given them.
    With `uses_own_tree`, the classes come from these functions alone, and not from the catalogue.
    """
    first = next(iter(tasks.values()))
    grid, shape = first[0].grid, (seed_count, len(names), len(first), first[0].grid.size)
    best, costs, start_rates = np.empty(shape), np.empty(shape), np.empty(shape[1:3])
    converged, cells = np.empty(shape, bool if len(tasks) == len(names) else float), []
    for row, name in enumerate(names):
        for column, task in enumerate(tasks.get(name, ())):
            table = read_run_table(task, range(seed_count), Store(store))
            runs, index = (
                table.to_pandas(),
                (table["seed"], row, column, grid.compute_cell_indices(table)),
            )
            if not np.isfinite(runs["best"]).all():
                raise DeatlasError(
                    f"{name} has runs with no finite value at D = {task.problem.dim}, so it has no"
                    " mean to classify: narrow its bounds"
                )
            reached = runs["evaluations_to_threshold"].to_numpy()
            best[index], converged[index] = runs["best"], reached > 0
            costs[index] = count_evaluations_to_success(reached, runs["evaluations"].to_numpy())
            population = runs.get("population", grid.settings["population"])
            start_rates[row, column] = np.mean(reached == population)
            cells.append(summarize_cells(runs, list(grid.axes)))
    if bundled_names := [name for name in names if name not in tasks]:
        rows, bundled = (
            np.isin(names, bundled_names),
            load_bundled_atlas().select_functions(bundled_names),
        )
        success = bundled.to_array("success")
        best[:, rows], converged[:, rows] = bundled.to_array("mean_best"), success
        ert = np.where(success > 0, bundled.to_array("ert"), 0)
        costs[:, rows] = np.where(success > 0, ert * success, bundled.settings["budget"])
        start_rates[rows] = bundled.to_array("converged_at_start")[..., 0]
        cells.append(bundled.cells.drop(columns="converged_at_start"))
    points = np.array([(cell["F"], cell["cr"]) for cell in grid.cells])
    tolerances = [part.stopping.tolerance for _, part in grid.parts] * (
        grid.size // len(grid.parts)
    )
    select_reference = _select_own_reference if uses_own_tree else _select_class_reference
    swept = Runs(best, converged, points, np.array(tolerances), *select_reference(names, points))
    atlas = Atlas(pd.concat(cells), tuple(grid.axes), "de", grid.settings, "catalogue")
    return StoredSweep(
        swept, replace(swept, best=costs), atlas.select_functions(names), start_rates
    )


def _select_own_reference(
    names: Sequence[str], points: np.ndarray
) -> tuple[np.ndarray, ReferenceProfiles | None]:
    """Let all functions' tree define the classes. With too few, robust means over 50% success."""
    if len(names) >= MIN_FUNCTION_COUNT:
        return np.ones(len(names), bool), None
    weights = np.full((len(points), 1), 1 / len(points))
    reference = ReferenceProfiles(np.array([[1.0], [0.0]]), np.array([True, False]), weights)
    return np.zeros(len(names), bool), reference


def _select_class_reference(
    names: Sequence[str], points: np.ndarray
) -> tuple[np.ndarray, ReferenceProfiles | None]:
    """Return what defines the classes: this run's catalogue if complete, else the bundled one."""
    catalogue = load_published_taxonomy()["catalogue"]
    if set(catalogue) <= set(names):
        return np.isin(names, catalogue), None
    bundled = load_bundled_atlas()
    bundled_points = bundled.grid.to_numpy()
    is_same_cell = (points[:, None] == bundled_points).all(axis=2)
    if (shared := is_same_cell.any(axis=0)).any():
        profiles, weights = (
            bundled.profiles[:, shared],
            is_same_cell[:, shared] / is_same_cell[:, shared].sum(axis=0),
        )
    else:
        profiles = bundled.profiles.mean(axis=1, keepdims=True)
        weights = np.full((len(points), 1), 1 / len(points))
    reference = ReferenceProfiles(
        profiles, bundled.classes["class"][bundled.functions].to_numpy() == "robust", weights
    )
    return np.zeros(len(names), bool), reference


def tabulate_classes(sweep: StoredSweep, draws: BootstrapDraws) -> pd.DataFrame:
    """Return classes.csv: each function's class in every taxonomy, with its support."""
    taxonomies = draws.taxonomies[0]
    classes = tabulate_profile_classes(draws, sweep.runs).assign(
        never_converges=taxonomies.never_converges,
        converged_at_start=sweep.converged_at_start.max(axis=1),
    )
    classes = classes.join(tabulate_argmin_classes(draws, PAPER_AXES))
    classes.insert(0, "function", pd.Series(sweep.atlas.functions))
    classes.insert(len(classes.columns) - 2, "profile_3", taxonomies.partitions["profile_3"].labels)
    return classes


def tabulate_argmins(sweep: StoredSweep, draws: BootstrapDraws) -> pd.DataFrame:
    """Return argmins.csv: the best cell of each function at each D."""
    taxonomies, means = draws.taxonomies[0], sweep.runs.compute_maps().means
    columns = {
        "F": taxonomies.argmins[..., 0],
        "cr": taxonomies.argmins[..., 1],
        "argmin_class": np.take(PAPER_AXES.class_names, taxonomies.partitions["argmin"].by_dim),
        "tied_cells": descriptors.find_minimum_cells(means).sum(axis=2),
        "mean_best": means.min(axis=2),
        "contrast": descriptors.compute_contrast(means),
        "converged_at_start": sweep.converged_at_start,
    }
    pairs = sweep.atlas.cells[["function", "dim"]].drop_duplicates()
    return pairs.assign(**{name: values.ravel() for name, values in columns.items()})
