"""Views of MMD and of the landscape features, beside the profile classes."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.spatial.distance import squareform

from deatlas.analysis.descriptors import MODERATE_ARI
from deatlas.analysis.feature_tables import format_feature_name
from deatlas.analysis.standardization import standardize
from deatlas.reporting.figures import (
    COLORS,
    DASHES,
    GRAY,
    MARKERS,
    create_report_figure,
)
from deatlas.reporting.taxonomy.plot_helpers import (
    CLASS_STYLES,
    MAX_LABEL_COUNT,
    draw_intervals,
    format_label,
)
from deatlas.reporting.taxonomy.summary import CLASSES, REFERENCE_NAMES, TaxonomySummary

_MAX_PREDICTOR_COUNT = 15


def _order_by_class(summary: TaxonomySummary) -> tuple[list[int], float]:
    """Return all function indices, robust ones first, and the position between the classes."""
    robust, sensitive = (summary.select_class(name).index for name in CLASSES)
    return [*robust, *sensitive], len(robust) - 0.5


def _format_feature_label(feature: str) -> str:
    return format_label(format_feature_name(feature))


def draw_mmd(summary: TaxonomySummary, directory: Path) -> None:
    """Draw the two matrices of MMD, with the functions in order of class."""
    order, border = _order_by_class(summary)
    centers = [(border - 0.5) / 2, (border + len(order) - 0.5) / 2]
    with create_report_figure(directory, "mmd", 2.9) as figure:
        for axes, key in zip(figure.subplots(1, 2), ("mmd", "mmd_values"), strict=True):
            distances = squareform(summary.mmd[key])[np.ix_(order, order)]
            figure.colorbar(axes.imshow(distances, vmin=0, interpolation="none"), label="MMD")
            for line in (axes.axvline, axes.axhline):
                line(border, color="white")
            axes.set_xticks(centers, CLASSES)
            axes.set_yticks(centers, CLASSES, rotation=90, va="center")
            axes.tick_params(length=0)
            axes.set_title(REFERENCE_NAMES[key])


def draw_features(summary: TaxonomySummary, directory: Path) -> None:
    """Draw every function's standardised features, in order of class."""
    features, (order, border) = summary.features, _order_by_class(summary)
    with create_report_figure(directory, "features", 3.7) as figure:
        axes = figure.subplots()
        scores = standardize(features.to_numpy())[order].T
        image = axes.imshow(
            scores, cmap="PuOr_r", clim=(-3, 3), aspect="auto", interpolation="none"
        )
        figure.colorbar(image, label="Standard deviations from the mean", extend="both", pad=0.01)
        axes.axvline(border, color="black")
        named_rows = order if len(order) <= MAX_LABEL_COUNT else []
        names = [format_label(summary.labels[row]) for row in named_rows]
        axes.set_xticks(range(len(names)), names, rotation=90, fontsize=5.5)
        axes.set_yticks(range(features.shape[1]), features.columns.map(_format_feature_label))
        axes.set_title(f"{summary.class_prefix}robust", loc="left")
        axes.set_title(f"{summary.class_prefix}sensitive", loc="right")


def draw_tree_agreement(summary: TaxonomySummary, directory: Path, feature: str | None) -> None:
    """Draw each reference tree's ARI by K, and beside it the mean profiles against `feature`."""
    counts = range(2, summary.max_clusters + 1)
    trees = [key for key in summary.references if not key.endswith("feature")]
    with create_report_figure(directory, "trees", 2.7) as figure:
        left, *others = figure.subplots(1, 2 if feature else 1, squeeze=False)[0]
        for key, color, marker, dash in zip(trees, COLORS[2:], MARKERS[2:], DASHES, strict=False):
            rows = summary.estimates.select_scope().loc[[f"{key}.K{count}" for count in counts]]
            label = REFERENCE_NAMES[key]
            left.plot(counts, rows["value"], color=color, marker=marker, ls=dash, label=label)
            left.fill_between(counts, rows["low"], rows["high"], color=color, alpha=0.15, lw=0)
        left.axhline(MODERATE_ARI, color=GRAY, linestyle=":")
        left.set(xlabel="Clusters K", ylabel="ARI with the profile classes")
        left.xaxis.set_major_locator(MaxNLocator(integer=True))
        if feature:
            _draw_feature_scatter(others[0], summary, feature)
        figure.legend(loc="outside upper center", ncols=6, columnspacing=1)


def _draw_feature_scatter(axes: Axes, summary: TaxonomySummary, feature: str) -> None:
    values = summary.features[feature].to_numpy()
    for name, style in CLASS_STYLES.items():
        rows, label = summary.select_class(name), summary.class_prefix + name
        axes.plot(values[rows.index], rows["mean_profile"], ls="", label=label, **style)
    axes.axvline(np.median(values), color=GRAY, linestyle=":")
    title = format_label(feature.capitalize() if feature.isalpha() else feature)
    axes.set(xlabel=f"{title} (dotted: its median)", ylabel="Mean profile")


def draw_predictors(summary: TaxonomySummary, directory: Path) -> None:
    """Draw the ARI of the best single features with the profile classes."""
    sources = summary.predictors.groupby("source")
    with create_report_figure(directory, "predictors", 2.9) as figure:
        panels = figure.subplots(1, len(sources), sharex=True, squeeze=False)[0]
        for axes, (source, rows) in zip(panels, sources, strict=True):
            top_rows = rows.set_index("feature").rename(index=_format_feature_label)[
                :_MAX_PREDICTOR_COUNT
            ]
            best = top_rows.rename(columns=lambda name: name.removeprefix("best_"))
            draw_intervals(axes, best, color=COLORS[0], marker="o", label="best quantile")
            axes.plot(
                top_rows["median_value"], range(len(top_rows)), "k|", markersize=7, label="median"
            )
            axes.axvline(MODERATE_ARI, color=GRAY, linestyle=":")
            title = f"The {len(rows)} features"
            if source == "pflacco" or len(rows) > len(top_rows):
                title = f"{"pflacco's" if source == 'pflacco' else 'The'} best of {len(rows)}"
            axes.set(title=title, xlabel="ARI with the profile classes")
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2)
