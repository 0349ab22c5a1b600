"""The paper's Figures 3 and 4, and our figures of all algorithms and of the migrants."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from deatlas.reporting.figures import COLORS, DASHES, create_report_figure
from deatlas.studies.aede import design
from deatlas.studies.aede.design import (
    ERROR_FLOOR,
    HIGH_DIM_PROBLEMS,
    ProblemId,
    format_problem,
    name_latent_dim_variants,
)
from deatlas.studies.aede.results import AedeResults


def draw_figures(table_directory: Path, figure_directory: Path) -> None:
    """Save Figures 3 and 4, and those of convergence and migrants, in `figure_directory`."""
    results = AedeResults(table_directory)
    with create_report_figure(figure_directory, "figure3", 5.6) as figure:
        _plot_subpopulations(figure, results)
    with create_report_figure(figure_directory, "figure4", 2.6) as figure:
        for axes, problem in zip(
            figure.subplots(1, len(HIGH_DIM_PROBLEMS)), HIGH_DIM_PROBLEMS, strict=True
        ):
            algorithm_by_label = {
                f"d = {latent_dim}": name
                for latent_dim, name in name_latent_dim_variants(problem).items()
            }
            _plot_convergence(axes, results, problem, algorithm_by_label)
        _format_figure(figure, results, "Error of the best point")
    with create_report_figure(figure_directory, "convergence", 5.2) as figure:
        for axes, problem in _add_problem_subplots(figure):
            _plot_convergence(axes, results, problem, {name: name for name in design.ALGORITHMS})
        _format_figure(figure, results, "Error of the best point")
    with create_report_figure(figure_directory, "migrants", 5.2) as figure:
        _plot_migrants(figure, results)


def _add_problem_subplots(figure: Figure) -> Iterator[tuple[Axes, ProblemId]]:
    """Add a subplot to `figure` for each of the ten problems, and yield it with its problem."""
    grid = figure.add_gridspec(3, 4)
    for index, problem in enumerate(design.PROBLEMS):
        yield figure.add_subplot(grid[index]), problem


def _plot_curve(
    axes: Axes, rows: pd.DataFrame, values: pd.Series, style_index: int, label: str
) -> None:
    """Plot `values` against the evaluations of `rows`, in thousands."""
    axes.plot(
        rows.evaluations / 1000,
        values,
        color=COLORS[style_index],
        ls=DASHES[style_index],
        label=label,
    )


def _plot_convergence(
    axes: Axes, results: AedeResults, problem: ProblemId, algorithm_by_label: dict[str, str]
) -> None:
    """Plot each algorithm's median error on `problem`, with its interquartile band."""
    for style_index, (label, algorithm) in enumerate(algorithm_by_label.items()):
        curve = results.select_rows("curves", algorithm, problem)
        lower, median, upper = (
            curve[column].clip(ERROR_FLOOR) for column in ("lower", "median", "upper")
        )
        _plot_curve(axes, curve, median, style_index, label)
        kilo_evaluations = curve.evaluations / 1000
        axes.fill_between(
            kilo_evaluations, lower, upper, color=COLORS[style_index], alpha=0.15, lw=0
        )
    axes.set(title=format_problem(problem), yscale="log")


def _plot_subpopulations(figure: Figure, results: AedeResults) -> None:
    """Plot the best errors in the original and latent spaces, by problem and latent size."""
    grid = figure.subplots(
        len(HIGH_DIM_PROBLEMS), len(design.LATENT_DIMS[100]), sharex=True, sharey="row"
    )
    for row, problem in zip(grid, HIGH_DIM_PROBLEMS, strict=True):
        for axes, (latent_dim, algorithm) in zip(
            row, name_latent_dim_variants(problem).items(), strict=True
        ):
            cycles = results.select_rows("cycles", algorithm, problem)
            for style_index, space in enumerate(("original", "latent")):
                errors = np.maximum(cycles[f"{space}_error"], ERROR_FLOOR)
                _plot_curve(axes, cycles, errors, style_index, f"{space.capitalize()} space")
            axes.set(title=f"{format_problem(problem)}, d = {latent_dim}", yscale="log")
    _format_figure(figure, results, "Error of the subpopulation's best point")


def _plot_migrants(figure: Figure, results: AedeResults) -> None:
    """Plot the mean count of accepted migrants in each cycle, by problem."""
    # Each algorithm keeps the colour that it has in the figure of convergence.
    style_indices = {"L-AEDE": 0, "AEDE": 2, design.PCA: 4}
    for axes, problem in _add_problem_subplots(figure):
        for algorithm, style_index in style_indices.items():
            if algorithm in results.algorithms:
                cycles = results.select_rows("cycles", algorithm, problem)
                _plot_curve(axes, cycles, cycles.migrants_kept, style_index, algorithm)
        axes.set_title(format_problem(problem))
        axes.set_ylim(0, max(1, axes.get_ylim()[1]))
    _format_figure(figure, results, "Migrants kept in a cycle")


def _format_figure(figure: Figure, results: AedeResults, y_label: str) -> None:
    """Set the axis limits, tick formats, shared labels and legend of `figure`."""
    for axes in figure.axes:
        axes.set_xlim(0, results.budget / 1000)
        low, high = axes.get_ylim()
        if axes.get_yscale() == "log" and high < 10_000 and low > 0.1:
            # Plain numbers read better than powers of ten on a short axis.
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(1.2, 0.4)))
    figure.supxlabel("Evaluations (thousands)")
    figure.supylabel(y_label)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
