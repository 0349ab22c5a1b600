"""The stage that draws each function's surface beside its maps at every D."""

from math import isqrt
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm, Normalize

from deatlas.reporting.figures import PAGE_WIDTH, create_report_figure
from deatlas.reporting.maps import Mosaic
from deatlas.studies.taxonomy.results import TaxonomyResults

_GAP, _GROUP_GAP, _MARGIN = 0.05, 0.24, 0.1
_MARKER_STYLE: dict[str, Any] = {"linestyle": "", "color": "white", "mec": "black", "mew": 0.5}


def draw_sheets(table_directory: Path, figure_directory: Path) -> None:
    """Draw printable sheets of every function's surface and maps into `figure_directory`."""
    results = TaxonomyResults(table_directory)
    dims = len(results.settings["dims"])
    size = min(1.2, (PAGE_WIDTH - 2 * (_MARGIN + _GROUP_GAP)) / (2 * dims + 1) - _GAP)
    for name, functions in results.sheets.items():
        height = len(functions) * (size + 0.2) + 0.95
        with create_report_figure(figure_directory, name, height, layout=False) as figure:
            _draw_sheet(Mosaic(figure, results.ticks, size), results, functions)


def _draw_sheet(mosaic: Mosaic, results: TaxonomyResults, functions: list[int]) -> None:
    success_rates, means, times = map(results.get_score_maps, ("success", "mean_best", "ert"))
    argmins = results.load_table("argmins").set_index(["function", "dim"])[["F", "cr"]].sort_index()
    dims = results.get_score_maps("dim")[..., 0]
    surfaces = results.load_parquet_table("surfaces")
    step, count = mosaic.size + _GAP, success_rates.shape[1]
    first = _MARGIN + step + _GROUP_GAP
    second = first + count * step + _GROUP_GAP
    threshold = np.min(results.tolerance)
    norm = LogNorm(threshold / 10, max(1, 10 * threshold))
    fastest_positions, argmin_positions = [], []
    for row, function in enumerate(functions):
        y = 0.35 + row * (mosaic.size + 0.2)
        title = _format_title(results, function, dims[function].tolist(), surfaces["dim"][function])
        mosaic.draw_text(_MARGIN, y - 0.04, title, fontsize=7.5)
        shades = np.frombuffer(surfaces["shades"][function], np.uint8)
        square = shades.reshape(-1, isqrt(len(shades)))
        mosaic.draw_image(_MARGIN, y, square, Normalize(0, 300), "bone")
        for dim in range(count):
            left, right = first + dim * step, second + dim * step
            rate_image = mosaic.draw_map(left, y, success_rates[function, dim])
            floored = np.maximum(means[function, dim], threshold / 10)
            mean = mosaic.draw_map(right, y, floored, norm=norm, cmap="magma_r")
            if np.isfinite(times[function, dim]).any():
                fastest_positions.append(mosaic.locate_cell(left, y, times[function, dim].argmin()))
            argmin = argmins.loc[(results.names[function], dims[function, dim])].to_numpy()
            cell_index = np.abs(results.grid - argmin).sum(axis=1).argmin()
            argmin_positions.append(mosaic.locate_cell(right, y, cell_index))
            for x in (left, right):
                mosaic.label_axes(x, y, x_axis=function == functions[-1], y_axis=dim == 0)
    mosaic.axes.plot(
        *np.reshape(fastest_positions, (-1, 2)).T, marker="*", markersize=7, **_MARKER_STYLE
    )
    mosaic.axes.plot(*np.transpose(argmin_positions), marker="o", **_MARKER_STYLE)
    mosaic.draw_text(_MARGIN, 0.13, "Surface (dark is low)", weight="bold")
    for dim, configured in enumerate(results.settings["dims"]):
        for x in (first, second):
            middle = x + dim * step + mosaic.size / 2
            mosaic.draw_text(middle, 0.13, f"D = {configured}", ha="center", weight="bold")
    bar_y, length = y + mosaic.size + 0.25, count * step - _GAP
    mosaic.draw_colorbar(first, bar_y, length, rate_image, "Converged (★ fastest)")
    mosaic.draw_colorbar(second, bar_y, length, mean, "Mean best (○ argmin)")


def _format_title(results: TaxonomyResults, row: int, dims: list[int], surface_dim: int) -> str:
    function = results.classes.iloc[row]
    notes = {
        function["class"]: True,
        "no sure setting in most dimensions": function["never_converges"],
        "a random start can converge": function["converged_at_start"] > 0,
        f"slice of {surface_dim} coordinates": surface_dim > 2,
        f"run at D = {', '.join(map(str, dims))}": dims != results.settings["dims"],
    }
    return (
        f"{function['function']}: {', '.join(note for note, applies in notes.items() if applies)}"
    )
