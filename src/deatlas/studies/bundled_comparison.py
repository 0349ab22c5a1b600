"""Tests of a user's run against the bundled full-scale one, allowing for its fewer seeds."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from deatlas.analysis.descriptors import SUPPORT_THRESHOLD
from deatlas.analysis.hypothesis_tests import (
    SIGNIFICANCE_LEVEL,
    apply_holm_correction,
    run_fisher_tests,
    run_mann_whitney_test,
)
from deatlas.reporting.page import Section
from deatlas.reporting.tables import Table
from deatlas.results.atlas import Atlas
from deatlas.results.loader import load_atlases
from deatlas.results.table_io import read_table
from deatlas.studies.settings_table import format_settings

_MAX_ROW_COUNT = 30
_SUFFIXES = ("", "_shipped")


class Comparison(NamedTuple):
    """A sentence for the page, and the rows in which the two runs differ."""

    finding: str
    differences: Table


def compare_with_bundled_run(
    table_directory: Path,
    bundled_directory: Path | None,
    *comparators: Callable[[Path, Path], Comparison],
) -> tuple[list[str], list[Section]]:
    """Apply `comparators` to both directories, and return the page's findings and sections.

    Both lists are empty if `bundled_directory` is None, as for a page about data/ itself.
    """
    if bundled_directory is None:
        return [], []
    settings, bundled_settings = (
        format_settings(table_directory),
        format_settings(bundled_directory),
    )
    changed_settings = [
        f"{name} = {value}"
        for name, value in settings.items()
        if name.rpartition(".")[2] not in ("seeds", "from_atlas")
        and not name.startswith("versions.")
        and value != bundled_settings.get(name)
    ]
    comparisons = [compare(table_directory, bundled_directory) for compare in comparators]
    finding = (
        f"Against the full-scale run of {bundled_settings['seeds']} seeds that ships with deatlas: "
        + " ".join(comparison.finding for comparison in comparisons)
        + f" This run has other settings: {'; '.join(changed_settings)}." * bool(changed_settings)
    )
    tables = [
        comparison.differences for comparison in comparisons if len(comparison.differences.frame)
    ]
    method = (
        "The tests allow for the seeds on both sides, so with few seeds only large differences"
        " show. They take the two runs to be independent; shared seeds make them cautious."
    )
    return [finding], [Section("Against the shipped run", [finding, method, *tables])]


def compare_cells(table_directory: Path, bundled_directory: Path) -> Comparison:
    """Apply Fisher's exact test to the number of converged runs in each shared cell."""
    (atlas,), (bundled,) = (
        load_atlases(directory).values() for directory in (table_directory, bundled_directory)
    )
    cells = _select_comparable_cells(atlas, bundled)
    return _test_cell_counts(cells, bundled.cells, ["function", "dim", *bundled.axes])


def compare_atlases(table_directory: Path, bundled_directory: Path) -> Comparison:
    """Apply Fisher's exact test to the converged runs of each shared cell of all atlases."""
    bundled_atlases, keys = load_atlases(bundled_directory), ["function", "dim"]
    for atlas in bundled_atlases.values():
        keys += [key for key in (*atlas.axes, "atlas") if key not in keys]
    bundled_cells = pd.concat(
        atlas.cells.assign(atlas=name) for name, atlas in bundled_atlases.items()
    )
    cells = pd.concat(
        _select_comparable_cells(atlas, bundled_atlases.get(name, atlas)).assign(atlas=name)
        for name, atlas in load_atlases(table_directory).items()
    )
    return _test_cell_counts(cells.reindex(columns=bundled_cells.columns), bundled_cells, keys)


def _select_comparable_cells(atlas: Atlas, bundled: Atlas) -> pd.DataFrame:
    """Return the cells of `atlas` at the bundled value of each axis that `bundled` lacks."""
    cells = atlas.cells
    for axis in set(atlas.axes) - set(bundled.axes):
        cells = cells[cells[axis] == bundled.settings.get(axis)]
    return cells


def _test_cell_counts(
    cells: pd.DataFrame, bundled_cells: pd.DataFrame, keys: list[str]
) -> Comparison:
    """Join both tables on `keys`, and test whether their convergence rates differ."""
    joined = _join_tables(cells, bundled_cells, keys)
    counts = [joined[name + suffix] for suffix in _SUFFIXES for name in ("converged", "runs")]
    # L-SHADE has a setting `p`, and here that is the p-value.
    tests = (
        joined[keys]
        .rename(columns={"p": "setting p"})
        .assign(
            ours=counts[0] / counts[1], shipped=counts[2] / counts[3], p=run_fisher_tests(*counts)
        )
    )
    return _summarize_tests(tests, "cells", "share of converged runs")


def compare_classes(
    table_directory: Path, bundled_directory: Path, keys: Sequence[str] = ("function",)
) -> Comparison:
    """List the rows of classes.csv, matched on `keys`, whose class differs between the runs."""
    joined = _join_tables(*_read_table_pair(table_directory, bundled_directory, "classes"), keys)
    reclassified = joined[joined["class"] != joined["class_shipped"]]
    supports = ["support", "support_shipped"]
    supported_count = (reclassified[supports] >= SUPPORT_THRESHOLD).all(axis=1).sum()
    finding = (
        f"{len(joined) - len(reclassified):,} of {len(joined):,} classes are the same."
        + f" Of the others, {supported_count} have a support of {SUPPORT_THRESHOLD:.0%} or more"
        " in both runs." * bool(len(reclassified))
    )
    frame = reclassified[[*keys, "class", "class_shipped", *supports]]
    formats = dict.fromkeys(supports, ".0%")
    return Comparison(finding, Table("shipped_classes", "The classes that differ.", frame, formats))


def compare_final_errors(table_directory: Path, bundled_directory: Path, column: str) -> Comparison:
    """Mann-Whitney test `column` per algorithm and problem, and count equal runs by seed.

    Both directories must have runs.csv.
    """
    keys = ["algorithm", "function", "dim"]
    tables = _read_table_pair(table_directory, bundled_directory, "runs")
    samples, bundled_samples = (
        {key: runs[column] for key, runs in table.groupby(keys)} for table in tables
    )
    rows = [
        (
            *key,
            sample.median(),
            bundled_samples[key].median(),
            run_mann_whitney_test(sample, bundled_samples[key]).p,
        )
        for key, sample in samples.items()
        if key in bundled_samples
    ]
    tests = pd.DataFrame(rows, columns=[*keys, "ours", "shipped", "p"])
    finding, table = _summarize_tests(tests, "pairs of algorithm and problem", "median final error")
    joined = _join_tables(*tables, [*keys, "seed"])
    equal_count = np.isclose(joined[column], joined[f"{column}_shipped"], rtol=1e-6, atol=0).sum()
    return Comparison(
        f"{finding} {equal_count:,} of {len(joined):,} runs of the same seed end alike.", table
    )


def _read_table_pair(
    table_directory: Path, bundled_directory: Path, name: str
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Read `name`.csv from `table_directory` and from `bundled_directory`."""
    return read_table(table_directory / f"{name}.csv"), read_table(
        bundled_directory / f"{name}.csv"
    )


def _join_tables(
    table: pd.DataFrame, bundled_table: pd.DataFrame, keys: Sequence[str]
) -> pd.DataFrame:
    """Inner-join both tables on `keys`, with "_shipped" after the bundled column names."""
    # A grid of integer values is read as integers, which pandas would not match with floats.
    table = table.astype({key: bundled_table[key].dtype for key in keys})
    return table.merge(bundled_table, on=list(keys), suffixes=_SUFFIXES)


def _summarize_tests(tests: pd.DataFrame, unit_name: str, quantity: str) -> Comparison:
    """Return a sentence that counts significant `tests`, and a table of the lowest p-values.

    The sentence has the counts before and after Holm's correction.
    """
    tests = tests.assign(holm_p=apply_holm_correction(tests["p"]))
    differing = tests[tests["p"] < SIGNIFICANCE_LEVEL]
    finding = (
        f"Of {len(tests):,} shared {unit_name}, {len(differing):,} differ at level"
        f" {SIGNIFICANCE_LEVEL}, where chance may give {SIGNIFICANCE_LEVEL * len(tests):,.0f}, and"
        f" {sum(tests['holm_p'] < SIGNIFICANCE_LEVEL):,} after Holm's correction."
    )
    caption = f"The {quantity} where the runs differ most clearly; at most {_MAX_ROW_COUNT} rows."
    most_significant = differing.sort_values("p", kind="stable").head(_MAX_ROW_COUNT)
    return Comparison(
        finding if len(tests) else f"No {unit_name} are shared.",
        Table("shipped_differences", caption, most_significant),
    )
