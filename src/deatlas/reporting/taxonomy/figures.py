"""The figures of a taxonomy's profiles, tree, argmins and stability."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator, PercentFormatter
from scipy.cluster.hierarchy import leaves_list

from deatlas.analysis.argmin_axes import PAPER_AXES
from deatlas.analysis.clustering import compute_centroids
from deatlas.analysis.descriptors import STABILITY_THRESHOLD
from deatlas.reporting.figures import COLORS, GRAY, create_report_figure
from deatlas.reporting.maps import Mosaic, draw_map, format_tick_label
from deatlas.reporting.taxonomy.plot_helpers import (
    CLASS_STYLES,
    MAX_LABEL_COUNT,
    draw_argmin_counts,
    draw_intervals,
    format_label,
)
from deatlas.reporting.taxonomy.summary import CLASSES, TaxonomySummary

_ATLAS_COLUMNS = 9
_MAX_TICK_COUNT = 11


def draw_axis_means(summary: TaxonomySummary, directory: Path) -> None:
    """Draw each class's mean score along each axis of `summary.axis_means`."""
    column_count = min(len(summary.axis_means), 4)
    row_count = -(-len(summary.axis_means) // column_count)
    with create_report_figure(directory, "axes", 2.4 * row_count) as figure:
        for index, (axis, means) in enumerate(summary.axis_means.items()):
            axes = figure.add_subplot(row_count, column_count, index + 1)
            for name in means:
                label = summary.class_prefix + name
                axes.plot(means[name].to_numpy(), label=label, **CLASS_STYLES[name])
            _set_index_ticks(axes.xaxis, list(means.index))
            axes.set(xlabel=format_label(axis), ylim=np.multiply(summary.max_score, (-0.03, 1.03)))
            if index % column_count == 0:
                axes.set_ylabel(summary.score_title)
        figure.axes[0].legend()


def _set_index_ticks(axis: Axis, values: Sequence[object]) -> None:
    """Label the positions 0, 1 and so on with `values`."""
    stride = -(-len(values) // _MAX_TICK_COUNT)
    labels = [format_label(format_tick_label(value)) for value in values[::stride]]
    is_crowded = isinstance(axis, XAxis) and sum(map(len, labels)) > 20
    axis.set_ticks(range(0, len(values), stride), labels, rotation=90 * is_crowded)


def draw_atlas(
    summary: TaxonomySummary, directory: Path, legend: str, max_maps_per_class: int | None = None
) -> None:
    """Draw the functions' profiles by class, or evenly spaced ones of a larger class."""
    groups, titles = {}, {}
    for name in CLASSES:
        if class_size := len(rows := summary.select_class(name)):
            count = min(class_size, max_maps_per_class or class_size)
            groups[name] = rows.iloc[np.linspace(0, class_size - 1, count).round().astype(int)]
            counts = f"{count} of {class_size:,}" if count < class_size else str(count)
            titles[name] = f"{summary.class_prefix}{name} ({counts})"
    # Other names and values do not fit beside a map, so `legend` must describe those axes.
    has_axis_labels, norm = list(summary.ticks) == ["F", "cr"], Normalize(0, summary.max_score)
    row_counts = {name: -(-len(rows) // _ATLAS_COLUMNS) for name, rows in groups.items()}
    size, column_step, row_step, heading = 0.68, 0.745, 0.93, 0.35
    height = row_step * sum(row_counts.values()) + heading * len(groups) + 0.95
    with create_report_figure(directory, "atlas", height, layout=False) as figure:
        mosaic, top = Mosaic(figure, summary.ticks, size), 0.0
        for name, rows in groups.items():
            mosaic.draw_text(0.25, top + 0.18, titles[name], fontsize=9, weight="bold")
            for index, (function, label) in enumerate(rows["label"].items()):
                line, column = divmod(index, _ATLAS_COLUMNS)
                x, y = 0.25 + column * column_step, top + 0.45 + line * row_step
                image = mosaic.draw_map(x, y, summary.profiles[function], norm)
                # Two full lines side by side would touch, so only long names get the full width.
                width = 14 if len(label) < 20 else 16
                words = textwrap.fill(
                    label.replace(" ", "").replace("_", " "), width, max_lines=2, placeholder="…"
                )
                mosaic.draw_text(
                    x + size / 2, y - 0.03, words, ha="center", fontsize=6, linespacing=1
                )
                if column == 0 and has_axis_labels:
                    mosaic.label_axes(x, y, x_axis=line == row_counts[name] - 1)
            top += row_counts[name] * row_step + heading
        mosaic.draw_colorbar(2, top + 0.05, 3, image, f"{summary.score_title}, mean over D")
        mosaic.draw_text(0.25, top + 0.5, legend, va="top")


def group_by_class(summary: TaxonomySummary) -> dict[str, pd.Index]:
    """Return the function indices of each class and of all functions, by panel title."""
    groups = {summary.class_prefix + name: summary.select_class(name).index for name in CLASSES}
    groups["All functions"] = summary.classes.index
    return {f"{name} ({len(rows):,})": rows for name, rows in groups.items() if len(rows)}


def draw_mean_profiles(panels: Sequence[Axes], summary: TaxonomySummary, label: str) -> None:
    """Draw the mean profile of each group of `group_by_class`, and a colour bar with `label`."""
    norm = Normalize(0, summary.max_score)
    for axes, (title, rows) in zip(panels, group_by_class(summary).items(), strict=True):
        axes.set_title(title)
        image = draw_map(axes, summary.ticks, summary.profiles[rows].mean(axis=0), norm)
    axes.figure.colorbar(image, ax=panels, label=label)


def draw_dendrogram(summary: TaxonomySummary, directory: Path) -> None:
    """Draw the UPGMA tree of the profiles, with each leaf marked by its class."""
    tree, classes = summary.profile_tree, summary.classes["class"]
    has_labels = len(classes) <= MAX_LABEL_COUNT
    height = max(1 + 0.105 * len(classes), 1.6) if has_labels else 6
    with create_report_figure(directory, "dendrogram", height) as figure:
        axes, leaves = figure.subplots(), leaves_list(tree) if len(tree) else np.zeros(1, int)
        axes.plot(*_compute_links(tree, leaves), color=GRAY, linewidth=0.8 if has_labels else 0.4)
        if len(tree) > 1 and summary.has_tree_classes:
            axes.axvline(tree[-2:, 2].mean(), color="black", linestyle=":", label="cut at K = 2")
        for name, style in CLASS_STYLES.items():
            rows = np.flatnonzero(classes[leaves] == name)
            axes.plot(0 * rows, rows, linestyle="", label=summary.class_prefix + name, **style)
        labels = [format_label(summary.labels[leaf]) for leaf in leaves] if has_labels else []
        axes.set_yticks(range(len(labels)), labels)
        axes.tick_params("y", length=0, labelsize=6.5)
        axes.spines["left"].set_visible(False)
        axes.margins(0.01, max(0.01, 0.4 / len(classes)))
        axes.set_xlabel("Mean distance between standardised profiles")
        figure.legend(loc="outside upper center", ncols=3)


def _compute_links(tree: np.ndarray, leaves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the heights and positions of a dendrogram's links, as `[corner, merge]`.

    SciPy's `dendrogram` is recursive, and fails on a deep tree.
    """
    children, positions = tree[:, :2].astype(int), np.argsort(leaves).astype(float).tolist()
    for first, second in children:
        positions.append((positions[first] + positions[second]) / 2)
    first_heights, second_heights = np.append(np.zeros(len(leaves)), tree[:, 2])[children.T]
    heights = np.array([first_heights, tree[:, 2], tree[:, 2], second_heights])
    return heights, np.take(positions, children.T[[0, 0, 1, 1]])


def draw_argmins(summary: TaxonomySummary, directory: Path) -> None:
    """Draw the best cells of each function, which must have `summary.argmin_axes`."""
    argmin_axes = summary.argmin_axes
    assert argmin_axes is not None
    if len(argmin_axes.names) == 1:
        _draw_argmin_histogram(summary, directory, argmin_axes.names[0], argmin_axes.center[0])
        return
    argmins = pd.DataFrame(np.concatenate(summary.argmins), columns=argmin_axes.names)
    points = summary.argmins.mean(axis=1)
    with create_report_figure(directory, "argmins", 3.3) as figure:
        pairs, means = figure.subplots(1, 2, sharex=True, sharey=True)
        draw_argmin_counts(pairs, argmins, min(12, 3000 / len(argmins)), argmin_axes)
        pairs.set_title("Each function at each D (area: how many)")
        for name, rows in summary.classes.groupby("class"):
            label, style = f"{summary.class_prefix}{name}", CLASS_STYLES[str(name)]
            means.plot(*points[rows.index].T, linestyle="", alpha=0.6, label=label, **style)
        centroids = compute_centroids(points, summary.classes["k_means"].to_numpy())
        means.plot(*centroids.T, "kX", markersize=8, mec="white", label="k-means centre")
        means.set(title="Each function, mean over D", xlabel=pairs.get_xlabel())
        if argmin_axes is not PAPER_AXES:
            for axis, name in zip((pairs.xaxis, pairs.yaxis), argmin_axes.names, strict=True):
                _set_index_ticks(axis, summary.ticks[name])
            _set_index_ticks(means.xaxis, summary.ticks[argmin_axes.names[0]])
        figure.legend(loc="outside upper center", ncols=3)


def _draw_argmin_histogram(
    summary: TaxonomySummary, directory: Path, name: str, cut: float
) -> None:
    """Save a histogram by class of the argmins on the axis `name`, with a line at `cut`."""
    values = summary.ticks[name]
    with create_report_figure(directory, "argmins", 2.4) as figure:
        axes = figure.subplots()
        axes.hist(
            [summary.argmins[summary.select_class(label).index].ravel() for label in CLASSES],
            [index - 0.5 for index in range(len(values) + 1)],
            color=[CLASS_STYLES[label]["color"] for label in CLASSES],
            label=list(CLASSES),
            stacked=True,
            rwidth=0.8,
        )
        axes.axvline(cut, color=GRAY, linestyle=":", linewidth=0.8)
        _set_index_ticks(axes.xaxis, values)
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set(xlabel=f"{format_label(name)}*", ylabel="(Function, D) pairs")
        figure.legend(loc="outside upper center", ncols=2)


def draw_stability(summary: TaxonomySummary, directory: Path) -> None:
    """Draw the stability of each taxonomy, and of the argmin classes at each cut."""
    titles, estimates = summary.taxonomy_names, summary.estimates
    names = {f"{key}.stability": title for key, title in titles.items()} | {
        f"{key}.nearest_stability": f"{title}, nearest centre"
        for key, title in titles.items()
        if f"{key}.nearest_stability" in estimates
    }
    panels = {"Each taxonomy": estimates.select_scope().loc[list(names)].rename(names)}
    if summary.argmin_axes and len(summary.cut_pairs):
        axis_names = ", ".join(map(format_label, summary.argmin_axes.names))
        title = f"Argmin classes at each cut ({axis_names})"
        panels[title] = summary.cut_pairs.rename(index=format_label)
    with create_report_figure(
        directory, "stability", 2.9 + (len(summary.cut_pairs) > 16)
    ) as figure:
        for index, (title, rows) in enumerate(panels.items(), 1):
            _draw_stability_panel(figure.add_subplot(1, len(panels), index), rows, title)


def _draw_stability_panel(axes: Axes, rows: pd.DataFrame, title: str) -> None:
    draw_intervals(axes, rows, color=COLORS[0], marker="o")
    axes.axvline(STABILITY_THRESHOLD, color=GRAY, linestyle=":")
    axes.set(title=title, xlim=(-0.02, 1.02), xlabel="Functions with one class at every D")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    if rows["value"].isna().all():
        axes.text(0.35, 0.5, "Needs two\ndimensions", ha="center", transform=axes.transAxes)
