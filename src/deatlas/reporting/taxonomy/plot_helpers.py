"""Plot elements that several of the taxonomy's figures use."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from deatlas.analysis.argmin_axes import PAPER_AXES, ArgminAxes
from deatlas.reporting.figures import COLORS, GRAY, MARKERS, escape_mathtext

# A figure with more functions does not name them.
MAX_LABEL_COUNT = 120
_MAX_LABEL_LENGTH = 40
CLASS_STYLES: dict[str, dict[str, Any]] = {
    "robust": {"color": COLORS[0], "marker": MARKERS[0]},
    "sensitive": {"color": COLORS[1], "marker": MARKERS[1]},
}


def format_label(name: str) -> str:
    """Return a user's `name` as literal text for matplotlib, shortened to leave room for axes."""
    is_short = len(name) <= _MAX_LABEL_LENGTH
    return escape_mathtext(name if is_short else f"{name[: _MAX_LABEL_LENGTH - 1]}…")


def draw_intervals(axes: Axes, rows: pd.DataFrame, **style: Any) -> None:
    """Draw a dot at `value` on a line from `low` to `high` for each row, named by the index."""
    positions = range(len(rows))
    axes.hlines(positions, rows["low"], rows["high"], color=style["color"])
    axes.plot(rows["value"], positions, linestyle="", **style)
    axes.set_yticks(positions, rows.index)
    axes.set_ylim(len(rows) - 0.5, -0.5)


def draw_argmin_counts(
    axes: Axes, argmins: pd.DataFrame, unit_area: float, argmin_axes: ArgminAxes = PAPER_AXES
) -> None:
    """Draw a disc on each cell, whose area counts the rows of `argmins` at that cell."""
    cells, counts = np.unique(argmins[list(argmin_axes.names)], axis=0, return_counts=True)
    axes.scatter(
        cells[:, 0], cells[:, 1], counts * unit_area, color="#444444", alpha=0.6, linewidths=0
    )
    for draw_line, cut in zip((axes.axvline, axes.axhline), argmin_axes.center, strict=True):
        draw_line(cut, color=GRAY, linestyle=":", linewidth=0.8)
    x_label, y_label = (f"{format_label(name)}*" for name in argmin_axes.names)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.margins(0.1)
