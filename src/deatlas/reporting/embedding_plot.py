"""The scatter plot of an embedding, by class, with names that do not overlap."""

from collections.abc import Sequence
from itertools import cycle, product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from deatlas.analysis.embedding import Embedding
from deatlas.reporting.figures import COLORS, GRAY, MARKERS, escape_mathtext

MAX_NAMED_FUNCTIONS = 40
_MAX_NAME_LENGTH = 28
# Candidate offsets of a name from its marker, in typographic points, nearest first.
_LABEL_OFFSETS = sorted(
    product((5, -5, 20, -20), range(-160, 161, 4)), key=lambda offset: np.hypot(*offset)
)


def draw_embedding(
    axes: Axes,
    embedding: Embedding,
    names: Sequence[str],
    classes: Sequence[str],
    class_order: Sequence[str] | None = None,
) -> None:
    """Draw a marker for each function, with its name if there are at most `MAX_NAMED_FUNCTIONS`.

    Colours and markers follow `class_order`, by default the sorted `classes`. Call this after the
    figure's other axes exist, since the positions of the names depend on the layout.
    """
    coordinates, class_names = embedding.coordinates, np.asarray(classes)
    marker_area = np.clip(4000 / len(coordinates), 6, 24)
    styles = cycle(zip(COLORS, MARKERS, strict=True))
    for name, (color, marker) in zip(class_order or sorted(set(classes)), styles, strict=False):
        if len(members := coordinates[class_names == name]):
            label = escape_mathtext(f"{name} ({len(members):,})")
            x, y = members.T
            axes.scatter(x, y, marker_area, color, marker=marker, alpha=0.7, lw=0, label=label)
    first, second = embedding.explained_variance
    axes.set_xlabel(f"First principal component ({first:.0%} of the variance)")
    axes.set_ylabel(f"Second ({second:.0%})")
    axes.margins(0.12)
    # Equal scales keep distances in the figure proportional to those between the profiles.
    axes.set_aspect("equal", adjustable="datalim")
    axes.legend(
        loc="lower left", bbox_to_anchor=(0, 1), ncols=4, markerscale=np.sqrt(24 / marker_area)
    )
    if len(coordinates) <= MAX_NAMED_FUNCTIONS:
        _annotate_points(axes, coordinates, names)


def _annotate_points(axes: Axes, coordinates: np.ndarray, names: Sequence[str]) -> None:
    """Put each name at the nearest of `_LABEL_OFFSETS` where it overlaps no marker or name."""
    figure = axes.get_figure(root=True)
    assert figure is not None
    figure.draw_without_rendering()
    pixels_per_point, centers = figure.dpi / 72, axes.transData.transform(coordinates)
    occupied = [Bbox([center, center]).padded(2.5 * pixels_per_point) for center in centers]
    for name, point, center in zip(names, coordinates, centers, strict=True):
        text = name if len(name) <= _MAX_NAME_LENGTH else f"{name[: _MAX_NAME_LENGTH - 1]}…"
        label = axes.text(0, 0, escape_mathtext(text), size=6.5, va="center", in_layout=False)
        width, height = label.get_window_extent().size
        anchors = center + pixels_per_point * np.array(_LABEL_OFFSETS)
        boxes = [
            Bbox.from_bounds(x - width * (x < center[0]), y - height / 2, width, height)
            for x, y in anchors
        ]
        free_indices = (
            index
            for index, box in enumerate(boxes)
            if all(axes.bbox.contains(*corner) for corner in box.get_points())
            and not box.count_overlaps(occupied)
        )
        index = next(free_indices, 0)
        occupied.append(boxes[index])
        anchor = axes.transData.inverted().transform(anchors[index])
        label.set(position=anchor, ha="left" if _LABEL_OFFSETS[index][0] > 0 else "right")
        if np.hypot(*_LABEL_OFFSETS[index]) > 7:
            line = np.transpose([point, anchor])
            axes.plot(*line, color=GRAY, lw=0.3, zorder=0, scalex=False, scaley=False)
