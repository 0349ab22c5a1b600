"""The stage that draws the taxonomy: the atlas, its classes and their stability."""

from pathlib import Path

import numpy as np
from matplotlib.colors import LogNorm

from deatlas.reporting.figures import create_report_figure
from deatlas.reporting.maps import draw_map
from deatlas.reporting.taxonomy import figures, landscape_figures
from deatlas.results.marks import SHORT_LEGEND
from deatlas.studies.taxonomy.results import TaxonomyResults

_LEGEND = (
    f"{SHORT_LEGEND}\nEach catalogue function is a mean of small tiles, which favours a low cr."
)


def draw_figures(table_directory: Path, figure_directory: Path) -> None:
    """Draw the report's figures from `table_directory` into `figure_directory`."""
    results = TaxonomyResults(table_directory)
    summary = results.summary
    figures.draw_atlas(summary, figure_directory, _LEGEND)
    _draw_class_maps(results, figure_directory)
    for draw in (
        figures.draw_dendrogram,
        figures.draw_argmins,
        figures.draw_stability,
        landscape_figures.draw_mmd,
        landscape_figures.draw_features,
        landscape_figures.draw_predictors,
    ):
        draw(summary, figure_directory)
    landscape_figures.draw_tree_agreement(summary, figure_directory, "monotonicity")
    if results.extra_axes:
        figures.draw_axis_means(summary, figure_directory)


def _draw_class_maps(results: TaxonomyResults, directory: Path) -> None:
    """Draw each class's mean profile and median ERT."""
    groups, times = figures.group_by_class(results.summary), results.get_score_maps("ert")
    de = results.settings["de"]
    norm = LogNorm(np.min(de["population"]), 10 * np.max(de["budget"]))
    with create_report_figure(directory, "class_maps", 4) as figure:
        above, below = figure.subplots(2, len(groups), squeeze=False)
        figures.draw_mean_profiles(above, results.summary, "Share converged")
        for axes, rows in zip(below, groups.values(), strict=True):
            medians = np.quantile(times[rows], 0.5, axis=(0, 1), method="lower")
            image = draw_map(axes, results.ticks, medians, norm=norm, cmap="magma_r")
            axes.set_facecolor("#d9d9d9")
        figure.colorbar(image, ax=below, label="Median ERT (evaluations)")
