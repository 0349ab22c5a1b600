"""COCO's runtime ECDFs, and the IOHprofiler export, from a run table's runtimes to targets."""

import math
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from deatlas.analysis.runtime import build_checkpoints, compute_runtime_ecdf
from deatlas.optimizers.run_columns import BUDGET_COLUMNS, FIXED_BUDGETS, RUNTIME_ERROR_COLUMNS
from deatlas.reporting.figures import COLORS, DASHES, DPI, apply_style, escape_mathtext, save_figure
from deatlas.reporting.iohprofiler import Trace, write_algorithm
from deatlas.reporting.maps import format_tick_label
from deatlas.results.run_table import RunTable
from deatlas.utils.coco_targets import RUNTIME_COLUMNS, TARGETS
from deatlas.utils.errors import DeatlasError
from deatlas.utils.progress import log_note

# One run table, or several by name.
type Sweeps = pd.DataFrame | Mapping[str, pd.DataFrame]

# Simulated restarts are followed to this multiple of the longest run.
_RESTART_BUDGET_FACTOR = 10
_MIN_LEGEND_CURVES, _MAX_PANEL_COLUMNS, _LEGEND_LINE_LENGTH = 6, 3, 48
# A value that stands for a target is this multiple of it, since readers round both differently.
_TARGET_MARGIN = 1 - 1e-12


class _GroupedRuns(NamedTuple):
    runs_by_cell: dict[str, pd.DataFrame]
    """By a label of the sweep's name and the settings that distinguish the cell."""
    runtime_columns: list[str]
    """Those of the targets that every run could have reached."""
    names_by_cell: dict[str, str]
    """The name of each cell's sweep."""

    @property
    def targets(self) -> np.ndarray:
        return TARGETS[np.isin(RUNTIME_COLUMNS, self.runtime_columns)]

    def concatenate_columns(self, *names: str) -> pd.DataFrame:
        return pd.concat(runs[list(names)] for runs in self.runs_by_cell.values())


def _iterate_named_tables(sweeps: Sweeps) -> Iterator[tuple[str, RunTable]]:
    """Yield the table of each method in `sweeps`, under its key or else the method's name."""
    if isinstance(sweeps, pd.DataFrame):
        yield from ((table.method, table) for table in RunTable.split_by_method(sweeps))
        return
    if not isinstance(sweeps, Mapping) or not sweeps:
        raise DeatlasError(
            f"`runs` must be a table from `sweep`, or a dict of such tables, got {sweeps!r:.60}"
        )
    for name, runs in sweeps.items():
        tables = RunTable.split_by_method(runs)
        for table in tables:
            yield f"{name} {table.method}" if len(tables) > 1 else str(name), table


def _group_runs(sweeps: Sweeps) -> _GroupedRuns:
    """Validate `sweeps`, and return their runs by cell with the runtime columns all share."""
    runs_by_cell, names_by_cell, runtime_columns = {}, {}, list(RUNTIME_COLUMNS)
    for name, table in _iterate_named_tables(sweeps):
        rows = table.rows
        runtime_columns = [c for c in runtime_columns if c in rows and rows[c].notna().all()]
        axes = [axis for axis in table.axes if rows[axis].nunique() > 1]
        labels = {axis: _label_values(rows[axis].unique().tolist()) for axis in axes}
        for values, runs in rows.groupby(axes) if axes else [((), rows)]:
            settings = (f"{a}={labels[a][value]}" for a, value in zip(axes, values, strict=True))
            if (label := " ".join([name, *settings])) in runs_by_cell:
                raise DeatlasError(f"two cells have the label {label!r}; rename one of the sweeps")
            runs_by_cell[label], names_by_cell[label] = runs, name
    if not runtime_columns:
        raise DeatlasError(
            "`runs` has no runtimes to a target that all runs share; sweep with runtimes=True"
        )
    return _GroupedRuns(runs_by_cell, runtime_columns, names_by_cell)


def _label_values(values: list[object]) -> dict[object, str]:
    """Return a label for each of `values`, rounded unless that would merge two of them."""
    labels = {value: format_tick_label(value) for value in values}
    return labels if len(set(labels.values())) == len(values) else {v: repr(v) for v in values}


def _require_one_unit(runs: pd.DataFrame) -> None:
    """Raise `DeatlasError` unless all `runs` have the same `error_unit`."""
    if len(examples := runs.drop_duplicates("error_unit")) > 1:
        pairs = examples[["error_unit", "function"]].to_numpy()
        units = " and ".join(f"{unit} on {function}" for unit, function in pairs)
        raise DeatlasError(
            f"the runs differ in `error_unit` ({units}), so their targets are not comparable;"
            " sweep all with `target`, or all with `threshold`"
        )


def _require_same_functions(grouped: _GroupedRuns) -> None:
    """Raise `DeatlasError` unless all curves of one dimension average over the same functions."""
    first_cells: dict[int, tuple[str, set[str]]] = {}
    for label, runs in grouped.runs_by_cell.items():
        for dim, names in runs.groupby("dim")["function"]:
            first_label, expected = first_cells.setdefault(dim, (label, set(names.unique())))
            if unshared := sorted(expected.symmetric_difference(names.unique())):
                raise DeatlasError(
                    f"at D = {dim}, only one of {first_label!r} and {label!r} has runs of"
                    f" {', '.join(unshared)}; select the functions that both have"
                )


def to_iohprofiler(runs: Sweeps, folder: str | Path) -> None:
    """Export runs in IOHprofiler's format, with a directory for each method and cell.

    Args:
        runs: What `sweep` returned, several such tables concatenated, or a dict of them by name.
        folder: The output directory. It is created if necessary, and nothing in it is replaced.

    Raises:
        DeatlasError: If `runs` has no runtimes, repeats a run, or mixes error units on a function.
    """
    grouped = _group_runs(runs)
    for _, rows in grouped.concatenate_columns("function", "error_unit").groupby("function"):
        _require_one_unit(rows)
    cells = grouped.runs_by_cell.values()
    if any("aocc" not in rows or rows["aocc"].isna().any() for rows in cells):
        log_note(
            "Some runs have runtimes but no errors, so their export has targets in place of errors"
            " and serves only fixed-target measures; sweep with aocc=True to record the errors."
        )
    for label, cell_runs in grouped.runs_by_cell.items():
        write_algorithm(Path(folder), label, _iterate_traces(cell_runs, grouped))


def _iterate_traces(runs: pd.DataFrame, grouped: _GroupedRuns) -> Iterator[Trace]:
    """Yield a trace for each of `runs`, from its errors at runtimes and at fixed budgets."""
    error_columns = [
        RUNTIME_ERROR_COLUMNS[RUNTIME_COLUMNS.index(c)] for c in grouped.runtime_columns
    ]
    runtimes, best_errors = runs[grouped.runtime_columns].to_numpy(int), runs[["best"]].to_numpy()
    runtime_errors = runs.reindex(columns=error_columns).to_numpy(float)
    upper_bounds = np.maximum(grouped.targets * _TARGET_MARGIN, best_errors)
    runtime_errors = np.where(np.isnan(runtime_errors), upper_bounds, runtime_errors)
    best_counts = runs.get("evaluations_to_best", runs["evaluations"]).fillna(runs["evaluations"])
    all_counts = np.column_stack([runtimes, np.tile(FIXED_BUDGETS, (len(runs), 1)), best_counts])
    all_errors = np.hstack([runtime_errors, runs.reindex(columns=BUDGET_COLUMNS), best_errors])
    rows = runs[["function", "dim", "instance", "evaluations", "best"]].itertuples(index=False)
    for row, counts, errors in zip(rows, all_counts.astype(int), all_errors, strict=True):
        steps, minimum = {}, math.inf
        for count, error in sorted(zip(counts.tolist(), errors.tolist(), strict=True)):
            if 0 < count <= row.evaluations and error < minimum:
                steps[count] = minimum = error
        function, dim, instance, evaluation_count, best = row
        yield Trace(
            str(function), dim, int(instance), steps, evaluation_count, best, int(counts[-1])
        )


def runtime_distributions(runs: Sweeps) -> pd.DataFrame:
    """Compute COCO's runtime ECDFs: with simulated restarts, and averaged over the functions.

    Args:
        runs: What `sweep` returned, several such tables concatenated, or a dict of them by name.

    Returns:
        A row for each `cell`, `dim` and number of `evaluations`, with the fraction of (run, target)
        pairs that are `reached` by then. Each method has its own cells.

    Raises:
        DeatlasError: If `runs` has no runtimes, repeats a run or mixes error units, or if two
            cells have different functions at one dimension.
    """
    return _compute_ecdfs(_group_runs(runs))


def _compute_ecdfs(grouped: _GroupedRuns) -> pd.DataFrame:
    """Return the ECDFs of `runtime_distributions`; raise if the cells are not comparable."""
    all_runs = grouped.concatenate_columns("function", "error_unit", "evaluations")
    _require_one_unit(all_runs)
    _require_same_functions(grouped)
    checkpoints = build_checkpoints(_RESTART_BUDGET_FACTOR * all_runs["evaluations"].max())

    def compute_ecdf(runs: pd.DataFrame) -> np.ndarray:
        runtimes = runs[grouped.runtime_columns]
        runtimes = np.where(runtimes, runtimes, np.inf)
        return compute_runtime_ecdf(runtimes, runs["evaluations"], checkpoints)

    curves = []
    for label, cell_runs in grouped.runs_by_cell.items():
        for dim, dim_runs in cell_runs.groupby("dim"):
            fractions = [compute_ecdf(runs) for _, runs in dim_runs.groupby("function")]
            curve = {"evaluations": checkpoints, "reached": np.mean(fractions, axis=0)}
            curves.append(pd.DataFrame({"cell": label, "dim": dim, **curve}))
    return pd.concat(curves, ignore_index=True)


def plot_runtimes(runs: Sweeps, path: str | Path | None = None) -> Figure:
    """Draw `runtime_distributions`, with a panel for each D and a curve for each cell.

    Args:
        runs: As for `runtime_distributions`.
        path: Where to save the figure too, in the format that the suffix names.

    Returns:
        The figure.

    Raises:
        DeatlasError: As `runtime_distributions` does, or if `path` cannot be written.
    """
    grouped = _group_runs(runs)
    curves, targets = _compute_ecdfs(grouped), grouped.targets
    all_runs = grouped.concatenate_columns("function", "dim", "evaluations")
    max_evaluations, functions = all_runs.groupby("dim")["evaluations"].max(), all_runs["function"]
    legend_cells = _select_legend_cells(curves, grouped.names_by_cell)
    column_count = min(_MAX_PANEL_COLUMNS, len(max_evaluations))
    row_count = math.ceil(len(max_evaluations) / column_count)
    with apply_style():
        figure = Figure(dpi=DPI, layout="constrained")
        lines_by_cell: dict[str, Line2D] = {}
        for index, (dim, dim_curves) in enumerate(curves.groupby("dim")):
            panel = figure.add_subplot(row_count, column_count, index + 1)
            lines_by_cell |= _draw_panel(panel, dim_curves, legend_cells, max_evaluations[dim])
        keys = dict.fromkeys([*legend_cells, *lines_by_cell])
        labels = [
            textwrap.fill(escape_mathtext(key), _LEGEND_LINE_LENGTH, break_on_hyphens=False)
            for key in keys
        ]
        legend = figure.legend(
            [lines_by_cell[key] for key in keys], labels, loc="outside right center"
        )
        legend_width, legend_height = np.divide(legend.get_window_extent().size, DPI)
        figure.set_size_inches(
            0.9 + 2.8 * column_count + legend_width, 0.6 + max(2.4 * row_count, legend_height)
        )
        subject = (
            f"{functions.nunique()} functions" if functions.nunique() > 1 else functions.iloc[0]
        )
        target_range = f"{len(targets)} targets from {targets[0]:.2g} to {targets[-1]:.2g}"
        figure.suptitle(f"{escape_mathtext(subject)}: {target_range}")
        figure.supylabel("Share of (run, target) pairs reached")
        if path is not None:
            save_figure(figure, path)
    return figure


def _select_legend_cells(curves: pd.DataFrame, names_by_cell: Mapping[str, str]) -> list[str]:
    """Return each sweep's best cell, and further cells up to `_MIN_LEGEND_CURVES`, by area."""
    areas = curves.groupby("cell")["reached"].mean().sort_values(ascending=False, kind="stable")
    is_runner_up = areas.index.map(names_by_cell).duplicated()
    free_count = _MIN_LEGEND_CURVES - np.count_nonzero(~is_runner_up)
    return areas.index[~is_runner_up | (is_runner_up.cumsum() <= free_count)].tolist()


def _draw_panel(
    panel: Axes, curves: pd.DataFrame, legend_cells: list[str], max_evaluations: int
) -> dict[str, Line2D]:
    """Draw the `curves` of one dimension, and return the lines for the legend by their labels.

    Those of `legend_cells` are in colour, and the others grey.
    """
    dim, lines = curves["dim"].iloc[0], {}
    fractions = curves.pivot(index="evaluations", columns="cell", values="reached")
    fractions.index /= dim
    for index, cell in enumerate(legend_cells):
        if cell in fractions:
            cycle_count, color_index = divmod(index, len(COLORS))
            dash = DASHES[(color_index + cycle_count) % len(DASHES)]
            (lines[cell],) = panel.plot(fractions[cell], color=COLORS[color_index], linestyle=dash)
    if not (unlabeled := fractions.drop(columns=legend_cells, errors="ignore")).empty:
        lines["the other cells"] = panel.plot(unlabeled, color="0.8", linewidth=0.5, zorder=0)[0]
    lines["the longest run"] = panel.axvline(max_evaluations / dim, color="black", linewidth=0.6)
    panel.set(title=f"D = {dim}", xscale="log", xlabel="Evaluations / D", ylim=(0, 1.02))
    panel.set_xlim(1, _RESTART_BUDGET_FACTOR * max_evaluations / dim)
    return lines
