"""The stage that reduces the runs and the landscape features to the study's compact tables."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from itertools import chain, combinations
from pathlib import Path

import numpy as np
import pandas as pd

from deatlas.analysis.argmin_axes import PAPER_AXES
from deatlas.analysis.bootstrap import compute_intervals
from deatlas.analysis.clustering import cluster_rows
from deatlas.analysis.fastest_cell import find_fastest_cells
from deatlas.analysis.taxonomies import iterate_bootstrap_maps
from deatlas.analysis.taxonomy_bootstrap import compute_support
from deatlas.analysis.taxonomy_estimates import tabulate_cut_stabilities
from deatlas.engine.grid import Grid
from deatlas.engine.task import Task
from deatlas.problems.problem import Problem
from deatlas.reporting.function_descriptions import describe_functions
from deatlas.results.loader import has_bundled_terms, load_published_taxonomy
from deatlas.results.table_io import write_settings, write_tables
from deatlas.studies.taxonomy.estimates import compute_study_estimates
from deatlas.studies.taxonomy.references import read_references
from deatlas.studies.taxonomy.settings import AnalysisSettings
from deatlas.studies.taxonomy.sweep import (
    StoredSweep,
    read_sweep,
    tabulate_argmins,
    tabulate_classes,
)


def write_summary_tables(
    families: Mapping[str, str],
    definitions: Mapping[str, str],
    problems: Mapping[str, Sequence[Problem]],
    tasks: Mapping[str, Sequence[Task]],
    seeds: int,
    dims: Sequence[int],
    analysis: AnalysisSettings,
    pflacco: bool,
    store: Path,
    landscape_directory: Path,
    table_directory: Path,
) -> None:
    """Write the study's tables. `families` names all functions, and `tasks` the swept ones."""
    names, grid = list(families), next(iter(tasks.values()))[0].grid
    uses_own_tree = not has_bundled_terms(grid.settings, dims)
    sweep, is_swept = (
        read_sweep(names, tasks, seeds, store, uses_own_tree),
        np.isin(names, list(tasks)),
    )
    runs, (references, pflacco_differences) = (
        sweep.runs,
        read_references(landscape_directory, pflacco),
    )
    estimates = compute_study_estimates(runs, is_swept, references, analysis)

    # Claims are judged without a user's own functions.
    scopes = [estimates.table.assign(scope="all")]
    in_catalogue = np.isin(names, load_published_taxonomy()["catalogue"])
    if in_catalogue.any() and not in_catalogue.all() and is_swept.all():
        catalogue_estimates = compute_study_estimates(
            runs.select_functions(in_catalogue),
            is_swept[in_catalogue],
            references.select_functions(in_catalogue),
            analysis,
        )
        scopes.append(catalogue_estimates.table.assign(scope="catalogue"))

    classes = tabulate_classes(sweep, estimates.draws).assign(family=list(families.values()))
    penalty = (sweep.atlas.cells["runs"].max() + 1) * max(
        part.stopping.budget for _, part in grid.parts
    )
    trees = {
        "profile": cluster_rows(runs.compute_maps().success_rates.mean(axis=1)),
        **references.trees,
    }
    pairs = pd.DataFrame(combinations(names, 2), columns=["function", "other"])
    tables = {
        "functions": pd.DataFrame(definitions.items(), columns=["function", "definition"]),
        "formulas": describe_functions(
            problem for observed in problems.values() for problem in observed
        ),
        "cells": sweep.atlas.cells,
        "classes": classes,
        "argmins": tabulate_argmins(sweep, estimates.draws),
        "fastest": _tabulate_fastest_cells(sweep, grid, classes, analysis, penalty),
        "cut_pairs": pd.DataFrame(PAPER_AXES.cuts, columns=["F", "cr"]).join(
            tabulate_cut_stabilities(estimates.draws)
        ),
        "estimates": pd.concat(scopes),
        "predictors": estimates.predictors,
        "trees": pd.DataFrame(
            [(name, *merge) for name, tree in trees.items() for merge in tree],
            columns=["tree", "first", "second", "height", "size"],
        ),
        "mmd": pairs.assign(**references.mmd),
        "oracle": pflacco_differences,
    }
    record = {
        "de": grid.settings,
        "seeds": seeds,
        "dims": dims,
        "analysis": analysis.model_dump(),
        "pflacco": pflacco,
        "versions": {name: version(name) for name in ("deatlas", "numpy", "scipy", "numba")},
        "fingerprints": {
            name: {task.problem.dim: task.fingerprint for task in group}
            for name, group in tasks.items()
        },
    }
    if not is_swept.all():
        record["from_atlas"] = len(names) - len(tasks)
    write_tables(table_directory, tables)
    write_settings(table_directory, record)


def _tabulate_fastest_cells(
    sweep: StoredSweep,
    grid: Grid,
    classes: pd.DataFrame,
    settings: AnalysisSettings,
    penalty: float,
) -> pd.DataFrame:
    """Return the cell with the lowest ERT overall, for each class and for each function."""
    groups = [("overall", "all")] + [
        (scope, name) for scope in ("class", "function") for name in classes[scope].unique()
    ]
    members = np.array([classes.assign(overall="all")[scope] == name for scope, name in groups])
    costs, observed = sweep.costs, sweep.costs.compute_maps()
    draws = (
        maps.means / maps.success_rates
        for maps in chain([observed], iterate_bootstrap_maps(costs, settings.resamples))
    )
    with np.errstate(divide="ignore"):
        cells, times, p = find_fastest_cells(draws, members, penalty, settings.permutations)
    solved = (members @ (observed.success_rates > 0).sum(axis=1))[range(len(groups)), cells[0]]
    bounds = compute_intervals(pd.DataFrame(times))
    rows = pd.DataFrame(grid.cells).iloc[cells[0]].reset_index(drop=True)
    rows = rows.assign(
        support=compute_support(cells), p=p, ert_low=bounds["low"], ert_high=bounds["high"]
    )
    return (
        pd.DataFrame(groups, columns=["scope", "name"])
        .join(rows[solved > 0])
        .assign(
            ert=times[0],
            solved=solved,
            problems=members.sum(axis=1) * observed.success_rates.shape[1],
        )
    )
