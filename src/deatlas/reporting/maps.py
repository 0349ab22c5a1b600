"""Heat maps over two axes of a grid. The first, usually F, is x and the second is y."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from deatlas.reporting.figures import escape_mathtext

_MAX_TICKS = 6


def format_tick_label(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def create_log_norm(values: np.ndarray) -> LogNorm:
    """Return a logarithmic colour scale over the finite `values`, of at least a factor of 2."""
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (1, 10)
    return LogNorm(low, max(high, 2 * low))


def draw_map(
    axes: Axes,
    ticks: Mapping[str, Sequence[object]],
    values: np.ndarray,
    norm: Normalize | None = None,
    cmap: Colormap | str | None = None,
    label_all_ticks: bool = False,
) -> AxesImage:
    """Draw `values` as a labelled heat map, in row-major order of up to two axes in `ticks`.

    The colour scale is `norm`, by default from 0 to 1.
    """
    grid_axes = _pad_axes(ticks)
    rows = np.reshape(values, [len(axis_values) for _, axis_values in grid_axes]).T
    image = _show_matrix(axes, rows, norm, cmap)
    for axis, (name, axis_values) in zip((axes.xaxis, axes.yaxis), grid_axes, strict=True):
        stride = 1 if label_all_ticks else -(-len(axis_values) // _MAX_TICKS)
        labels = [escape_mathtext(format_tick_label(value)) for value in axis_values[::stride]]
        axis.set_ticks(range(0, len(axis_values), stride), labels)
        axis.set_label_text(escape_mathtext(name))
    if sum(len(label.get_text()) for label in axes.get_xticklabels()) > 24:
        axes.tick_params("x", labelrotation=90)
    return image


def _pad_axes(ticks: Mapping[str, Sequence[object]]) -> list[tuple[str, Sequence[object]]]:
    """Return the name and values of x and of y. An absent axis has one empty value."""
    return [*ticks.items(), ("", [""]), ("", [""])][:2]


def _show_matrix(
    axes: Axes, rows: np.ndarray, norm: Normalize | None, cmap: Colormap | str | None
) -> AxesImage:
    """Draw `rows` as an image with row 0 at the bottom, by default on a scale from 0 to 1."""
    norm = norm or Normalize(0, 1)
    return axes.imshow(rows, cmap, norm, origin="lower", aspect="auto", interpolation="none")


class Mosaic:
    """Many small maps on one set of axes, which draws far quicker than a set for each.

    A position (x, y) is in inches from the figure's top left corner, and for an image it is the
    image's top left corner. Each image is a square with sides of `size` inches.
    """

    def __init__(self, figure: Figure, ticks: Mapping[str, Sequence[object]], size: float) -> None:
        self.figure, self.size = figure, size
        (self.x_name, self.x_values), (self.y_name, self.y_values) = _pad_axes(ticks)
        width, height = figure.get_size_inches()
        self.axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
        self.axes.set_axis_off()

    def draw_image(
        self, x: float, y: float, rows: np.ndarray, norm: Normalize | None, cmap: str | None
    ) -> AxesImage:
        """Draw the matrix `rows` as a square at (x, y), with row 0 at the bottom."""
        image = _show_matrix(self.axes, rows, norm, cmap)
        image.set_extent((x, x + self.size, y + self.size, y))
        return image

    def draw_map(
        self,
        x: float,
        y: float,
        values: np.ndarray,
        norm: Normalize | None = None,
        cmap: str | None = None,
    ) -> AxesImage:
        """Draw `values`, in row-major order of the two axes, at (x, y)."""
        return self.draw_image(
            x, y, values.reshape(len(self.x_values), len(self.y_values)).T, norm, cmap
        )

    def locate_cell(self, x: float, y: float, cell: int) -> tuple[float, float]:
        """Return the position of the centre of the cell with index `cell` in the map at (x, y)."""
        column, row = divmod(cell, len(self.y_values))
        x_fraction, y_fraction = (
            (column + 0.5) / len(self.x_values),
            (row + 0.5) / len(self.y_values),
        )
        return x + x_fraction * self.size, y + (1 - y_fraction) * self.size

    def draw_text(self, x: float, y: float, text: str, **style: object) -> None:
        """Draw `text` at (x, y) verbatim, without parsing dollar signs."""
        self.axes.text(x, y, text, fontsize=6.5, parse_math=False).update(style)

    def label_axes(self, x: float, y: float, *, x_axis: bool = True, y_axis: bool = True) -> None:
        """Label the map at (x, y) with each axis's name, and its first and last value."""
        bottom, left = y + self.size + 0.03, x - 0.03
        x_first, x_last, y_first, y_last = (
            format_tick_label(values[end])
            for values in (self.x_values, self.y_values)
            for end in (0, -1)
        )
        if x_axis:
            self.draw_text(x, bottom, x_first, va="top")
            self.draw_text(x + self.size / 2, bottom, self.x_name, va="top", ha="center")
            self.draw_text(x + self.size, bottom, x_last, va="top", ha="right")
        if y_axis:
            self.draw_text(left, y + self.size, y_first, ha="right")
            self.draw_text(left, y + self.size / 2, self.y_name, va="center", ha="right")
            self.draw_text(left, y, y_last, va="top", ha="right")

    def draw_colorbar(
        self, x: float, y: float, length: float, mappable: ScalarMappable, label: str
    ) -> None:
        bar = self.axes.inset_axes((x, y, length, 0.07), transform=self.axes.transData)
        self.figure.colorbar(mappable, cax=bar, orientation="horizontal").set_label(label, size=7)
