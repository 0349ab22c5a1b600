"""The study's figures. A figure is omitted if the results lack its data."""

from pathlib import Path

import numpy as np
from matplotlib.colors import Normalize
from matplotlib.ticker import PercentFormatter

from deatlas.analysis.cluster_tendency import compute_first_component
from deatlas.analysis.descriptors import STABILITY_THRESHOLD
from deatlas.reporting.figures import COLORS, GRAY, MARKERS, create_report_figure
from deatlas.reporting.maps import draw_map
from deatlas.reporting.taxonomy.plot_helpers import CLASS_STYLES, draw_intervals
from deatlas.results.atlas import Atlas
from deatlas.studies.optimizers.atlas_scores import get_finest_scores
from deatlas.studies.optimizers.questions import (
    ROTATED_FUNCTIONS,
    compute_bound_distances,
    find_edge_cells,
)
from deatlas.studies.optimizers.results import OptimizersResults


def draw_figures(table_directory: Path, figure_directory: Path) -> None:
    """Save the figures of maps, contrast, continuum, rotation and edges in `figure_directory`."""
    results = OptimizersResults(table_directory)
    for draw in (
        _draw_mean_maps,
        _draw_contrast,
        _draw_first_component,
        _draw_rotation,
        _draw_edges,
    ):
        draw(results, figure_directory)


def _average_to_2d(atlas: Atlas, scores: np.ndarray) -> np.ndarray:
    """Average `scores[..., cell]` over everything but the first two axes of the grid."""
    cell_count = np.prod([len(values) for values in atlas.axis_values.values()][:2])
    return scores.reshape(-1, cell_count, len(atlas.grid) // cell_count).mean(axis=(0, 2))


def _draw_mean_maps(results: OptimizersResults, figure_directory: Path) -> None:
    """Draw each atlas's score map, averaged over functions and dimensions."""
    with create_report_figure(figure_directory, "maps", 3.9) as figure:
        panels = figure.subplots(2, len(results.select_atlases("bbob")), squeeze=False)
        for row, suite in zip(panels, ("catalogue", "bbob"), strict=True):
            atlases = results.select_atlases(suite)
            planes = [_average_to_2d(atlas, get_finest_scores(atlas)) for atlas in atlases]
            norm = Normalize(0, max(map(np.max, planes)) if suite == "bbob" else 1)
            for axes, atlas, plane in zip(row, atlases, planes, strict=True):
                image = draw_map(axes, atlas.axis_values, plane, norm)
                axes.set_title(atlas.title)
            figure.colorbar(image, ax=row, label="Area" if suite == "bbob" else "Share converged")


def _draw_contrast(results: OptimizersResults, figure_directory: Path) -> None:
    """Plot the stability of argmins at each level of contrast."""
    scopes = results.estimates.list_scopes("contrast ")
    rows, chance, cases = (
        results.estimates.select_name(name).loc[scopes]
        for name in ("argmin.stability", "argmin.chance", "cases")
    )
    rows.index = [
        f"at most {scope.split()[1]} ({count:.0f} cases)" for scope, count in cases["value"].items()
    ]
    with create_report_figure(figure_directory, "contrast", 2.2) as figure:
        axes = figure.subplots()
        draw_intervals(axes, rows, color=COLORS[0], marker="o", label="measured")
        axes.plot(chance["value"], range(len(rows)), "k|", markersize=7, label="by chance")
        axes.axvline(STABILITY_THRESHOLD, color=GRAY, linestyle=":")
        axes.set(xlim=(0, 1), xlabel="Cases with one argmin class at every D", ylabel="Contrast")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        figure.legend(loc="outside upper center", ncols=2)


def _draw_first_component(results: OptimizersResults, figure_directory: Path) -> None:
    """Draw a strip plot of the profiles' first principal component for each atlas."""
    rng = np.random.default_rng(0)
    with create_report_figure(
        figure_directory, "continuum", 0.9 + 0.35 * len(results.ordered_atlases)
    ) as figure:
        axes = figure.subplots()
        for row, atlas in enumerate(results.ordered_atlases):
            scores = compute_first_component(atlas.profiles)[0]
            positions = (scores - scores.min()) / (np.ptp(scores) or 1)
            jittered_rows = row + rng.uniform(-0.28, 0.28, len(positions))
            classes = results.classes["class"][results.classes["atlas"] == atlas.name]
            for name, style in CLASS_STYLES.items():
                is_member, label = classes == name, None if row else name
                axes.plot(
                    positions[is_member],
                    jittered_rows[is_member],
                    ls="",
                    ms=3,
                    alpha=0.7,
                    label=label,
                    **style,
                )
        axes.set_yticks(
            range(len(results.ordered_atlases)), [atlas.title for atlas in results.ordered_atlases]
        )
        axes.invert_yaxis()
        axes.set_xlabel("First principal component, scaled to its range")
        figure.legend(loc="outside upper center", ncols=2)


def _draw_rotation(results: OptimizersResults, figure_directory: Path) -> None:
    """Draw DE's map on each function above its map on the rotated version."""
    pairs = [
        pair
        for pair in ROTATED_FUNCTIONS.items()
        if results.estimates.has_value("cr.shift", pair[0])
    ]
    if not pairs:
        return
    de_atlas = results.atlases["bbob-de"]
    areas = dict(zip(de_atlas.functions, de_atlas.to_array("area"), strict=True))
    with create_report_figure(figure_directory, "rotation", 3.9) as figure:
        panels = figure.subplots(2, len(pairs), squeeze=False)
        for axes, name in zip(panels.T.flat, np.ravel(pairs).tolist(), strict=True):
            plane = _average_to_2d(de_atlas, areas[name])
            image = draw_map(axes, de_atlas.axis_values, plane / (plane.max() or 1))
            axes.set_title(f"{name}: {results.function_titles[name]}")
        figure.colorbar(image, ax=panels, label="Area, as a share of the best")


def _draw_edges(results: OptimizersResults, figure_directory: Path) -> None:
    """Plot the measured edges of convergence beside Zaharie's and Poli's stability bounds."""
    atlases = results.select_atlases("bbob", with_estimate="edge.inside")
    if not atlases:
        return
    with create_report_figure(figure_directory, "edges", 2.8) as figure:
        panels = figure.subplots(1, len(atlases), squeeze=False)[0]
        for axes, atlas in zip(panels, atlases, strict=True):
            x_axis, y_axis = ("w", "c") if atlas.method == "pso" else ("cr", "F")
            predicted = compute_bound_distances(atlas).groupby(["size", x_axis])["theory"].mean()
            by_population = find_edge_cells(atlas).groupby("size")
            for (population, rows), color, marker in zip(
                by_population, COLORS, MARKERS, strict=False
            ):
                means = rows.groupby(x_axis)[y_axis].mean()
                axes.plot(
                    means, color=color, marker=marker, label=f"measured, population {population}"
                )
                axes.plot(predicted[population], color=color, linestyle="--", label="theory")
            side = "below" if atlas.method == "pso" else "above"
            axes.set(title=f"{atlas.title} works {side} its edge", xlabel=x_axis, ylabel=y_axis)
            axes.set_ylim(bottom=0)
            axes.legend()
