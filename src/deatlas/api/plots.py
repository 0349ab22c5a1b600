"""`plot`: an atlas's heat maps, side by side."""

import textwrap
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import colormaps
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from deatlas.api.atlases import grid
from deatlas.reporting.figures import DPI, apply_style, escape_mathtext, save_figure
from deatlas.reporting.maps import create_log_norm, draw_map, format_tick_label
from deatlas.results.marks import SHORT_LEGEND
from deatlas.utils.errors import DeatlasError
from deatlas.utils.validation import format_suggestion, validate_element_count

MAX_MAPS = 120
_SCORE_LABELS = {
    "success": "Share of runs converged",
    "ert": "Expected evaluations\n(grey: none converged)",
    "mean_best": "Mean best value",
}
_ANYTIME_SCORE_LABELS = {"aocc": "AOCC", "targets": "Share of targets reached", "area": "Area"}
# The characters that fit along one side of a map, and the inches that a line of them takes.
_LABEL_LINE_LENGTH, _LABEL_LINE_HEIGHT = 28, 0.15
_Coordinates = dict[str, object]


def plot(
    runs: pd.DataFrame | xr.Dataset,
    path: str | Path | None = None,
    *,
    functions: str | Sequence[str] | None = None,
    score: str | None = None,
) -> Figure:
    """Draw maps over two axes of a sweep, with a column for each function, or else for each D.

    Args:
        runs: What `sweep`, `grid` or `atlas` returned, or a selection from it.
        path: Where to save the figure too, in the format that the suffix names.
        functions: The functions to draw; by default all.
        score: `success`, `ert` or `mean_best`. By default each gets a row, unless rows are needed
            for dimensions or further axes. Then it is `success`. Runs with runtimes also have
            `aocc`, `targets` and `area`.

    Returns:
        The figure.

    Raises:
        DeatlasError: If `grid` rejects `runs`, if `score` or one of `functions` is not in it, if
            the figure would have more than 120 maps, or if `path` cannot be written.
    """
    atlas = runs if isinstance(runs, xr.Dataset) else grid(runs)
    available_scores = [
        name for name in _SCORE_LABELS | _ANYTIME_SCORE_LABELS if name in atlas.data_vars
    ]
    if score not in (None, *available_scores):
        hint = "; sweep with aocc=True to record it" if score in _ANYTIME_SCORE_LABELS else ""
        raise DeatlasError(
            f"`score` must be one of {', '.join(available_scores)}, got {score!r}{hint}"
        )
    atlas, has_marks = _append_marks(_select_functions(atlas, functions), atlas)
    settings = [str(name) for name in atlas["success"].dims if name not in ("function", "dim")]
    axes = sorted(settings, key=lambda name: atlas.sizes[name] == 1)[:2]
    panel_axes = ["function", *(name for name in settings if name not in axes), "dim"]
    column_axis, *row_axes = [name for name in panel_axes if atlas.sizes[name] > 1] or ["dim"]
    columns, rows = _list_coordinates(atlas, [column_axis]), _list_coordinates(atlas, row_axes)
    scores = [score] if score else ["success"] if row_axes else list(_SCORE_LABELS)
    if (map_count := len(columns) * len(rows) * len(scores)) > MAX_MAPS:
        raise DeatlasError(
            f"the figure would have {map_count} maps, and the limit is {MAX_MAPS}; select some with"
            " functions=[...], or with the dataset's `sel`"
        )
    with apply_style():
        row_margin, column_margin = (
            _LABEL_LINE_HEIGHT * max(_format_label(item).count("\n") for item in coordinates)
            for coordinates in (rows, columns)
        )
        size = (
            1.3 + row_margin + 1.9 * len(columns),
            0.6 + column_margin + 1.8 * len(rows) * len(scores),
        )
        figure = Figure(size, dpi=DPI, layout="constrained")
        panels = figure.subplots(len(scores) * len(rows), len(columns), squeeze=False)
        for name, score_panels in zip(scores, np.split(panels, len(scores)), strict=True):
            _draw_score(figure, score_panels, atlas, name, axes, rows, columns)
        for panel, column in zip(panels[0], columns, strict=True):
            panel.set_title(_format_label(column))
        fixed_coordinates = {
            name: atlas[name].item() for name in panel_axes if name not in (column_axis, *row_axes)
        }
        seeds = f"{int(atlas['runs'].max())} seeds"
        figure.suptitle(
            ", ".join(filter(None, [_format_title(fixed_coordinates), seeds])), wrap=True
        )
        if has_marks:
            figure.supxlabel(SHORT_LEGEND, fontsize=7)
        if path is not None:
            save_figure(figure, path)
    return figure


def _select_functions(atlas: xr.Dataset, functions: str | Sequence[str] | None) -> xr.Dataset:
    """Select `functions` from `atlas`, and restore the dimensions that `sel` made scalar."""
    label_names = [name for name in ("class", "family", "marks") if name in atlas.coords]
    atlas = atlas.drop_vars(label_names)
    atlas = atlas.expand_dims([name for name in atlas.coords if name not in atlas.dims])
    if functions is None:
        return atlas
    available_names = atlas["function"].values.tolist()
    validate_element_count("functions", functions)
    names = [functions] if isinstance(functions, str) else list(functions)
    for name in names:
        if name not in available_names:
            suggestion = format_suggestion(name, available_names)
            raise DeatlasError(f"`functions` names {name!r}, which has no runs{suggestion}")
    return atlas.sel(function=names)


def _append_marks(selection: xr.Dataset, atlas: xr.Dataset) -> tuple[xr.Dataset, bool]:
    """Append the † and ‡ of `atlas` to the function names in `selection`.

    Returns the relabelled dataset, and whether any name has such a mark.
    """
    if "marks" not in atlas.coords:
        return selection, False
    marks = dict(zip(np.ravel(atlas["function"]), np.ravel(atlas["marks"]), strict=True))
    names = selection["function"].values
    labels = [f"{name} {marks[name]}".strip() for name in names]
    return selection.assign_coords(function=labels), any(marks[name] for name in names)


def _list_coordinates(atlas: xr.Dataset, names: list[str]) -> list[_Coordinates]:
    """Return every combination of the values that `atlas` has on the dimensions `names`."""
    values = product(*(atlas[name].values.tolist() for name in names))
    return [dict(zip(names, coordinates, strict=True)) for coordinates in values]


def _format_title(coordinates: _Coordinates) -> str:
    """Return a title such as "rastrigin, D = 16, F = 0.5", escaped for matplotlib."""
    prefixes = {"function": "", "dim": "D = "}
    parts = (
        prefixes.get(name, f"{name} = ") + format_tick_label(value)
        for name, value in coordinates.items()
    )
    return escape_mathtext(", ".join(parts))


def _format_label(coordinates: _Coordinates) -> str:
    """Return the title of `coordinates` in lines that fit along one side of a map."""
    if len(title := _format_title(coordinates)) <= _LABEL_LINE_LENGTH:
        return title
    parts = (_format_title({name: value}) for name, value in coordinates.items())
    return "\n".join(textwrap.fill(part, _LABEL_LINE_LENGTH) for part in parts)


def _draw_score(
    figure: Figure,
    panels: np.ndarray,
    atlas: xr.Dataset,
    score: str,
    axes: list[str],
    rows: list[_Coordinates],
    columns: list[_Coordinates],
) -> None:
    """Draw a map of `score` over `axes` in each of `panels`, with one colour bar for all."""
    maps = atlas[score].transpose(..., *axes)
    norm, colormap = Normalize(0, 1), colormaps["viridis"]
    if score in ("area", "aocc"):
        norm = Normalize(0, float(maps.max()) or 1)
    elif score in ("ert", "mean_best"):
        maps = maps.clip(min=1e-16)
        norm, colormap = create_log_norm(maps.values), colormaps["viridis_r"]
    ticks = {name: atlas[name].values.tolist() for name in axes}
    for row_panels, row in zip(panels, rows, strict=True):
        for panel, column in zip(row_panels, columns, strict=True):
            values = maps.sel(row | column).values
            image = draw_map(panel, ticks, values, norm, colormap.with_extremes(bad="0.85"))
            panel.label_outer()
        if row:
            row_panels[0].set_ylabel(f"{_format_label(row)}\n{row_panels[0].get_ylabel()}")
    figure.colorbar(
        image,
        ax=panels,
        label=(_SCORE_LABELS | _ANYTIME_SCORE_LABELS)[score],
        aspect=20 * len(rows),
    )
