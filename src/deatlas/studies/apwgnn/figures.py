"""The paper's Figures 3 to 5, and the runtime distributions."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from deatlas.problems.bbob.suite import BBOB, TITLES
from deatlas.reporting.figures import COLORS, DASHES, create_report_figure
from deatlas.studies.apwgnn import design
from deatlas.studies.apwgnn.results import ApwgnnResults

# A variant has the colour of the algorithm that it varies.
_STYLES = {
    name: {"color": COLORS[color], "linestyle": DASHES[dash], "linewidth": width}
    for name, color, dash, width in [
        (design.AP_WGNN, 1, 0, 1.8),
        (design.EGL, 0, 1, 1.1),
        (design.NELDER_MEAD, 2, 2, 1.1),
        (design.BFGS, 3, 4, 1.1),
        (design.PSO, 4, 5, 1.1),
        (design.GA, 5, 0, 1.1),
        (design.UNCLUSTERED, 1, 3, 1.4),
        (design.RESTARTED_NELDER_MEAD, 2, 3, 1.4),
        (design.RESTARTED_BFGS, 3, 3, 1.4),
        (design.CMA_ES, 6, 0, 0.9),
    ]
}
_COLUMN_COUNT = 4


def draw_figures(table_directory: Path, figure_directory: Path) -> None:
    """Save Figures 3 to 5 and the runtime ECDFs in `figure_directory`."""
    results = ApwgnnResults(table_directory)
    curves = results.load_parquet_table("curves")
    surfaces = results.load_parquet_table("surfaces")
    if len(surfaces):
        _draw_trajectories(surfaces, results.trajectories, figure_directory)
    for dim, dim_curves in curves[curves.algorithm.isin(design.PAPER_ALGORITHMS)].groupby("dim"):
        _draw_convergence(dim_curves, figure_directory, f"figure4_convergence_D{dim}")
    _draw_training_steps(results.load_table("grid"), figure_directory)
    _draw_runtime_ecdfs(curves, figure_directory)


def _format_function_title(function: int) -> str:
    return f"f{function} {TITLES[function]}"


def _count_rows(panel_count: int) -> int:
    """Return the number of subplot rows that `panel_count` panels need."""
    return -(-panel_count // _COLUMN_COUNT)


def _add_subplots(figure: Figure, panel_count: int, sharey: bool = False) -> Iterator[Any]:
    """Add `panel_count` subplots to `figure`, in rows of `_COLUMN_COUNT`."""
    grid = figure.subplots(
        _count_rows(panel_count), min(panel_count, _COLUMN_COUNT), squeeze=False, sharey=sharey
    )
    for unused in grid.flat[panel_count:]:
        unused.remove()
    return iter(grid.flat[:panel_count])


def _add_legend(figure: Figure, column_count: int) -> None:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=column_count, handlelength=3)


def _draw_trajectories(
    surfaces: pd.DataFrame, trajectories: pd.DataFrame, figure_directory: Path
) -> None:
    """Draw Figure 3: each function's surface, and the trajectory of seed 0 over its contours."""
    row_count = _count_rows(2 * surfaces.function.nunique())
    height = 1.5 * row_count + 0.3
    with create_report_figure(figure_directory, "figure3_paths", height, layout=False) as figure:
        margins = {"left": 0.01, "right": 0.99, "bottom": 0.25 / height, "top": 1 - 0.45 / height}
        grid = figure.add_gridspec(row_count, _COLUMN_COUNT, hspace=0.42, wspace=0.25, **margins)
        for index, (function, surface) in enumerate(surfaces.groupby("function")):
            errors = surface.pivot(index="y", columns="x", values="error")
            x, y = np.meshgrid(errors.columns, errors.index)
            log_errors = np.log10(errors.clip(lower=1e-2).to_numpy())
            surface_axes = figure.add_subplot(grid[2 * index], projection="3d")
            surface_axes.plot_surface(
                x, y, log_errors, cmap="viridis", antialiased=False, lw=0, rasterized=True
            )
            surface_axes.set_box_aspect((1, 1, 0.7), zoom=1.15)
            surface_axes.tick_params(labelsize=5, pad=-3)
            surface_axes.locator_params(nbins=3)
            surface_axes.set_title(_format_function_title(function))
            contour_axes = figure.add_subplot(grid[2 * index + 1], aspect="equal")
            contour_axes.contourf(x, y, log_errors, 14, alpha=0.6, zorder=-1)
            contour_axes.set_rasterization_zorder(0)
            _plot_trajectory(
                contour_axes,
                trajectories[(trajectories.function == function) & (trajectories.seed == 0)],
            )
        figure.legend(*contour_axes.get_legend_handles_labels(), loc="upper center", ncols=4)


def _plot_trajectory(axes: Any, trajectory: pd.DataFrame) -> None:
    """Plot the best points of one run, with markers on the first, the last and the optimum."""
    first, last = trajectory.iloc[0], trajectory.iloc[-1]
    marker_style = {"linestyle": "none", "markeredgecolor": "black", "clip_on": False}
    axes.plot(
        trajectory.x, trajectory.y, ".-", color="black", lw=0.7, ms=2.5, label="best point so far"
    )
    axes.plot(first.x, first.y, "s", color="white", label="first", **marker_style)
    axes.plot(
        last.optimum_x, last.optimum_y, "*", color="white", ms=11, label="optimum", **marker_style
    )
    axes.plot(last.x, last.y, "o", color=COLORS[1], label="last", **marker_style)
    ticks = [-BBOB.half_width, 0, BBOB.half_width]
    axes.set(title=f"error {last.error:.1e}", xticks=ticks, yticks=ticks)


def _draw_convergence(curves: pd.DataFrame, figure_directory: Path, name: str) -> None:
    """Draw Figure 4 for one dimension: median errors with interquartile bands, by function."""
    function_count = curves.function.nunique()
    with create_report_figure(
        figure_directory, name, 1.55 * _count_rows(function_count) + 0.6
    ) as figure:
        panels = _add_subplots(figure, function_count)
        for axes, (function, rows) in zip(panels, curves.groupby("function"), strict=True):
            for algorithm, curve in rows.groupby("algorithm", sort=False):
                style = _STYLES[algorithm]
                axes.plot(curve.evaluations, curve["median"], label=algorithm, **style)
                quartiles = curve.lower_quartile, curve.upper_quartile
                axes.fill_between(
                    curve.evaluations, *quartiles, color=style["color"], alpha=0.13, lw=0
                )
            axes.set(title=_format_function_title(function), xscale="log", yscale="log")
            axes.set_ylim(bottom=design.ERROR_FLOOR / 3)
            axes.locator_params(numticks=5)
            axes.minorticks_off()
        figure.supxlabel("Evaluations")
        figure.supylabel("Error")
        _add_legend(figure, len(design.PAPER_ALGORITHMS))


def _draw_training_steps(grid: pd.DataFrame, figure_directory: Path) -> None:
    """Draw Figure 5: heat maps of the median log10 error by the two counts of training steps."""
    function_count = grid.function.nunique()
    with create_report_figure(
        figure_directory, "figure5_training_steps", 3.0 * _count_rows(function_count)
    ) as figure:
        for axes, (function, rows) in zip(
            _add_subplots(figure, function_count), grid.groupby("function"), strict=True
        ):
            medians = rows.assign(error=np.log10(rows.error)).pivot_table(
                "error", "world_steps", "generator_steps", "median"
            )
            image = axes.imshow(medians, origin="lower", cmap="viridis_r")
            figure.colorbar(image, label="Median log10 error", shrink=0.85)
            for (row, column), value in np.ndenumerate(medians):
                color = "white" if image.norm(value) > 0.5 else "black"
                axes.text(column, row, f"{value:.1f}", ha="center", va="center", color=color)
            axes.set_xticks(range(medians.shape[1]), medians.columns)
            axes.set_yticks(range(medians.shape[0]), medians.index)
            axes.set(xlabel="Generator steps, Ng", ylabel="World model steps, Nw")
            axes.set_title(f"{_format_function_title(function)}, D = {rows.dim.iloc[0]}")


def _draw_runtime_ecdfs(curves: pd.DataFrame, figure_directory: Path) -> None:
    """Draw each algorithm's ECDF of runtimes, with one subplot per dimension."""
    dim_count = curves.dim.nunique()
    with create_report_figure(
        figure_directory, "runtime_distributions", 2.4 * _count_rows(dim_count) + 0.7
    ) as figure:
        panels = _add_subplots(figure, dim_count, sharey=True)
        for axes, (dim, dim_curves) in zip(panels, curves.groupby("dim"), strict=True):
            for algorithm, rows in dim_curves.groupby("algorithm", sort=False):
                fractions = rows.groupby("evaluations").targets_reached.mean()
                axes.plot(fractions.index / dim, fractions, label=algorithm, **_STYLES[algorithm])
            axes.set(title=f"D = {dim}", xscale="log", xlabel="Evaluations / D", ylim=(0, 1))
            axes.xaxis.set_minor_locator(NullLocator())
            axes.grid(linewidth=0.3)
        figure.supylabel("Share of (run, target) pairs reached")
        _add_legend(figure, 5)
