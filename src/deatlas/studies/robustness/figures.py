"""The figures of the robustness study."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from deatlas.analysis.descriptors import STABILITY_THRESHOLD, STRONG_ARI
from deatlas.reporting.estimates import EstimateTable
from deatlas.reporting.figures import COLORS, GRAY, MARKERS, create_report_figure
from deatlas.reporting.maps import draw_map
from deatlas.reporting.taxonomy.plot_helpers import draw_argmin_counts, draw_intervals
from deatlas.studies.robustness.results import RobustnessResults

_COLUMN_COUNT = 4
_PANEL_TITLES = {
    "profile.default": "ARI of the profile\nclasses with the default",
    "argmin.default": "ARI of the argmin\nclasses with the default",
    "profile.stability": "Stability of the\nprofile classes",
    "argmin.stability": "Stability of the\nargmin classes",
}


def draw_figures(table_directory: Path, figure_directory: Path) -> None:
    """Save the figures of agreement, contrast, profiles and argmins in `figure_directory`."""
    results = RobustnessResults(table_directory)
    estimates = results.estimates
    _draw_agreement(estimates, figure_directory)
    _draw_contrast(estimates, figure_directory)
    _draw_profiles(results.load_table("profiles"), figure_directory)
    _draw_argmins(results.argmins, figure_directory)


def _draw_agreement(estimates: EstimateTable, figure_directory: Path) -> None:
    """Plot each variant's ARI with the default and its stability, for both taxonomies."""
    with create_report_figure(
        figure_directory, "agreement", 0.9 + 0.17 * len(estimates.list_scopes())
    ) as figure:
        panels = figure.subplots(1, len(_PANEL_TITLES), sharex=True, sharey=True)
        for axes, (name, label) in zip(panels, _PANEL_TITLES.items(), strict=True):
            draw_intervals(axes, estimates.select_name(name), color=COLORS[0], marker="o")
            threshold = STABILITY_THRESHOLD if "stability" in name else STRONG_ARI
            axes.axvline(threshold, color=GRAY, linestyle=":")
            axes.set(title=label, xticks=(0, 0.5, 1))


def _draw_contrast(estimates: EstimateTable, figure_directory: Path) -> None:
    """Plot each variant's contrast against the stability of its argmin classes."""
    contrast, stability = (
        estimates.select_name("contrast"),
        estimates.select_name("argmin.stability"),
    )
    with create_report_figure(figure_directory, "contrast", 3.4) as figure:
        axes = figure.subplots()
        for index, variant in enumerate(contrast.index):
            x, y = contrast.loc[variant], stability.loc[variant]
            cycle, marker_index = divmod(index, len(MARKERS))
            color = COLORS[(marker_index + 3 * cycle) % len(COLORS)]
            axes.hlines(y["value"], x["low"], x["high"], color=color, linewidth=0.7)
            axes.vlines(x["value"], y["low"], y["high"], color=color, linewidth=0.7)
            (marker,) = axes.plot(
                x["value"], y["value"], MARKERS[marker_index], color=color, label=variant
            )
            marker.set(markersize=7, markerfacecolor="white" if cycle else color)
        axes.axhline(STABILITY_THRESHOLD, color=GRAY, linestyle=":")
        axes.set(xlabel="Contrast (lower: the best cell stands out more)", ylim=(-0.03, 1.03))
        axes.set_ylabel("Stability of the argmin classes")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        figure.legend(loc="outside right upper")


def _compute_figure_height(table: pd.DataFrame) -> float:
    """Return the height in inches of a figure with a subplot for each variant in `table`."""
    return 0.4 + 1.5 * -(-table["variant"].nunique() // _COLUMN_COUNT)


def _add_variant_subplots(
    figure: Figure, table: pd.DataFrame
) -> Iterator[tuple[Axes, pd.DataFrame]]:
    """Add and yield a titled subplot with each variant's rows. Only outer axes keep labels."""
    variants = table.groupby("variant", sort=False)
    grid = figure.add_gridspec(-(-len(variants) // _COLUMN_COUNT), _COLUMN_COUNT)
    for index, (variant, rows) in enumerate(variants):
        first_axes = figure.axes[0] if index else None
        axes = figure.add_subplot(grid[index], title=variant, sharex=first_axes, sharey=first_axes)
        yield axes, rows
        axes.label_outer()


def _draw_profiles(profiles: pd.DataFrame, figure_directory: Path) -> None:
    """Draw each variant's mean profile as a map over (F, cr)."""
    with create_report_figure(
        figure_directory, "profiles", _compute_figure_height(profiles)
    ) as figure:
        for axes, rows in _add_variant_subplots(figure, profiles):
            rates = rows.pivot(index="F", columns="cr", values="share")
            ticks = {"F": rates.index.to_numpy(), "cr": rates.columns.to_numpy()}
            image = draw_map(axes, ticks, rates.to_numpy().ravel())
        figure.colorbar(image, ax=figure.axes, label="Share converged", aspect=40)


def _draw_argmins(argmins: pd.DataFrame, figure_directory: Path) -> None:
    """Draw how many argmins lie in each cell, for each variant."""
    with create_report_figure(
        figure_directory, "argmins", _compute_figure_height(argmins)
    ) as figure:
        for axes, rows in _add_variant_subplots(figure, argmins):
            draw_argmin_counts(axes, rows, 1000 / max(len(rows), 50))
