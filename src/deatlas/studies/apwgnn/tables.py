"""The paper's Tables 1 and 2, and the errors behind them."""

from collections.abc import Sequence

import pandas as pd
import xarray as xr

from deatlas.analysis.hypothesis_tests import run_mann_whitney_test, run_welch_test
from deatlas.reporting.tables import Table
from deatlas.studies.apwgnn.results import (
    ApwgnnResults,
    compute_mean_ranks,
    compute_success_rates,
    count_wins_ties_losses,
)

_HEADINGS = {"dim": "D", "precision": "Precision", "function": "Function"}


def _tabulate_by_algorithm(
    name: str, caption: str, values: xr.DataArray, format_spec: str
) -> Table:
    """Build a table of `values`, with a column for each algorithm and its other axes as rows."""
    algorithms = values.algorithm.values.tolist()
    row_axes = [axis for axis in _HEADINGS if axis in values.dims]
    frame = pd.DataFrame(values.stack(row=row_axes).transpose("row", "algorithm").to_pandas())
    formats = dict.fromkeys(algorithms, format_spec) | {"Precision": ".0e"}
    return Table(name, caption, frame.reset_index().rename(columns=_HEADINGS), formats)


def build_success_table(
    name: str, title: str, results: ApwgnnResults, algorithms: Sequence[str]
) -> Table:
    """Tabulate the fraction of runs that reach each precision, by dimension."""
    success_rates = compute_success_rates(results.runs.error.sel(algorithm=list(algorithms)))
    return _tabulate_by_algorithm(
        name, f"{title} Share of runs that reach each precision.", success_rates, ".0%"
    )


def build_rank_table(name: str, title: str, results: ApwgnnResults) -> Table:
    """Tabulate the mean ranks of the paper's algorithms, by dimension and precision."""
    caption = f"{title} Mean rank over functions of the mean of max(error, precision); 1 is best."
    return _tabulate_by_algorithm(name, caption, compute_mean_ranks(results.runs.error), ".2f")


def build_error_table(name: str, results: ApwgnnResults, algorithms: Sequence[str]) -> Table:
    """Tabulate the median final error of `algorithms`, by dimension and function."""
    medians = results.runs.error.sel(algorithm=list(algorithms)).median("seed")
    return _tabulate_by_algorithm(name, "Median final error on each BBOB function.", medians, ".1e")


def build_significance_table(
    name: str, title: str, results: ApwgnnResults, baselines: Sequence[str]
) -> Table:
    """Tabulate AP-WGNN's wins, ties and losses against `baselines`, under two tests."""
    rows = [
        (dim, baseline, label, *count_wins_ties_losses(results.runs.error, baseline, dim, run_test))
        for label, run_test in {
            "Welch's t": run_welch_test,
            "Mann-Whitney": run_mann_whitney_test,
        }.items()
        for dim in results.list_coordinates("dim")
        for baseline in baselines
    ]
    caption = (
        f"{title} Functions on which AP-WGNN wins, ties and loses by final error, in two-sided"
        " tests at level 0.05."
    )
    columns = ["D", "Against", "Test", "Wins", "Ties", "Losses"]
    return Table(name, caption, pd.DataFrame(rows, columns=columns))
