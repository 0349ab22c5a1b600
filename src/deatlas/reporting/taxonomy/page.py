"""The report of a run table's taxonomy: the figures that its runs allow, and its page."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from deatlas.analysis.embedding import Embedding
from deatlas.reporting.embedding_plot import draw_embedding
from deatlas.reporting.figures import create_report_figure
from deatlas.reporting.maps import format_tick_label
from deatlas.reporting.page import Block, Image, Page, Paper, Section
from deatlas.reporting.tables import Table
from deatlas.reporting.taxonomy import figures, landscape_figures, tables
from deatlas.reporting.taxonomy.findings import format_answer, iterate_findings
from deatlas.reporting.taxonomy.plot_helpers import MAX_LABEL_COUNT
from deatlas.reporting.taxonomy.summary import CLASSES, TaxonomyReport, TaxonomySummary

type _DrawFunction = Callable[[TaxonomySummary, Path], None]

_MAX_MAPS_PER_CLASS = 45
_METHOD = Paper(
    "The method is that of “Behavioural taxonomy of functions from DE runs: from a local descriptor"
    " (argmin) to a global one (convergence profile)”.",
    "The classes are those of these functions' own tree, and change with the set of functions.",
)
_CAPTIONS = {
    "dendrogram": "UPGMA on the profiles, each cell standardised over the functions. Up to"
    f" {MAX_LABEL_COUNT} functions are named.",
    "embedding": "The functions in the plane of the first two principal components of their"
    " standardised profiles.",
    "class_maps": "The mean profile of each class, over D and any further axes.",
    "axes": "Each class's mean score along an axis, over all other axes.",
    "atlas": "Each function's profile, from the highest mean down. A large class shows"
    f" {_MAX_MAPS_PER_CLASS} functions, evenly spaced in that order.",
    "argmins": "The best cells. Dotted lines part the argmin classes.",
    "stability": "Stability with 95% intervals. The dotted line is the paper's bar. Classes of very"
    " unequal size are stable by chance: see the table. A cut is named by its lowest high value.",
    "predictors": "Single features, split at their best quantile or their median. A star marks our"
    " own definition, of a feature that the paper only names.",
    "features": "The landscape (ELA) features, averaged over D.",
    "trees": "How trees that need no optimiser agree with the profile classes, and any best"
    " predictor.",
    "mmd": "The maximum mean discrepancy (MMD) between every two functions, in order of class and"
    " mean profile. Alike functions make dark squares on the diagonal.",
}
_FUNCTION_HEADINGS = {
    "label": "Function",
    "class": "Class",
    "support": "Support",
    "mean_profile": "Mean profile",
    "dims_in_class": "D in class",
    "argmin_class": "Argmin class",
    "argmin_support": "Argmin support",
}


def _list_figures(report: TaxonomyReport) -> dict[str, _DrawFunction]:
    """Return the drawing function of each figure that the runs allow, by the figure's name."""
    summary = report.summary
    has_trees = bool(summary.references)
    best_features = (
        name for name in summary.predictors.get("feature", ()) if name in summary.features
    )
    axis_ranges = [
        f"{direction}: {name}, from {format_tick_label(values[0])}"
        f" to {format_tick_label(values[-1])}."
        for direction, (name, values) in zip(
            ("Left to right", "Bottom to top"), summary.ticks.items(), strict=False
        )
    ]
    candidates: dict[str, tuple[object, _DrawFunction]] = {
        "dendrogram": (True, figures.draw_dendrogram),
        "embedding": (report.embedding, partial(_draw_embedding, embedding=report.embedding)),
        "class_maps": (summary.ticks, _draw_class_maps),
        "axes": (summary.axis_means, figures.draw_axis_means),
        "atlas": (
            summary.ticks,
            partial(
                figures.draw_atlas,
                legend="\n".join(axis_ranges),
                max_maps_per_class=_MAX_MAPS_PER_CLASS,
            ),
        ),
        "argmins": (summary.argmin_axes, figures.draw_argmins),
        "stability": ("profile.stability" in summary.estimates, figures.draw_stability),
        "predictors": (len(summary.predictors), landscape_figures.draw_predictors),
        "features": (summary.features.size, landscape_figures.draw_features),
        "trees": (
            has_trees,
            partial(landscape_figures.draw_tree_agreement, feature=next(best_features, None)),
        ),
        "mmd": (summary.mmd, landscape_figures.draw_mmd),
    }
    return {name: draw for name, (is_possible, draw) in candidates.items() if is_possible}


def draw_figures(report: TaxonomyReport, directory: Path) -> None:
    """Write each figure that the runs allow to `directory`, as PNG and PDF."""
    for draw in _list_figures(report).values():
        draw(report.summary, directory)


def _draw_embedding(summary: TaxonomySummary, directory: Path, embedding: Embedding | None) -> None:
    assert embedding is not None
    with create_report_figure(directory, "embedding", 4.2) as figure:
        classes = summary.classes["class"].tolist()
        draw_embedding(figure.add_subplot(), embedding, summary.labels, classes, CLASSES)


def _draw_class_maps(summary: TaxonomySummary, directory: Path) -> None:
    """Save the figure of the mean profile of each class and of all functions."""
    with create_report_figure(directory, "class_maps", 1.1 + 0.6 * len(summary.ticks)) as figure:
        figures.draw_mean_profiles(list(figure.subplots(1, 3)), summary, summary.score_title)


def build_page(report: TaxonomyReport, figure_directory: Path) -> Page:
    """Return the page of `report`, with the figures that `draw_figures` wrote."""
    summary, figure_names = report.summary, _list_figures(report)

    def list_images(*names: str) -> list[Block]:
        return [
            Image(figure_directory / f"{name}.png", _CAPTIONS[name])
            for name in names
            if name in figure_names
        ]

    def collapse(title: str, blocks: Sequence[Block]) -> list[Block]:
        return [Section(title, blocks)] if blocks else []

    predictor_tables = [
        tables.tabulate_predictors(summary, source, subject)
        for source, subject in {
            "ela": "Landscape features",
            "pflacco": "pflacco's features",
        }.items()
        if source in set(summary.predictors.get("source", ()))
    ]
    argmin_tables = [Table("argmins", "The best cell of each function at each D.", report.argmins)]
    blocks: dict[str, Sequence[Block]] = {
        "Classes": [
            tables.tabulate_classes(summary, "The two profile classes."),
            *list_images("dendrogram", "embedding"),
            Section("Each function's class", [_tabulate_functions(summary)]),
        ],
        "Maps": list_images("class_maps", "axes", "atlas"),
        "Argmins": [
            *list_images("argmins"),
            *collapse("For each function", argmin_tables * bool(summary.argmin_axes)),
        ],
        "Stability": [*list_images("stability"), *_tabulate_stability(summary)],
        "Landscapes": [
            *list_images("predictors"),
            *collapse("Each feature as a predictor", predictor_tables),
            *collapse("Features, trees and MMD", list_images("features", "trees", "mmd")),
        ],
        "Numbers and settings": [
            *collapse("Each taxonomy against the paper's bars", _tabulate_checks(summary)),
            Section("Every estimate", [_tabulate_estimates(summary)]),
            Section("Every setting", [_tabulate_settings(report)]),
        ],
    }
    return Page(
        f"Which functions behave alike under {report.method_title}?",
        _METHOD,
        format_answer(report),
        _format_scope(report),
        list(iterate_findings(report)),
        [Section(title, content) for title, content in blocks.items() if content],
    )


def _format_scope(report: TaxonomyReport) -> str:
    """Return the paragraph on the sweep's method, functions, cells, seeds and score."""
    settings = "one setting"
    if report.swept_settings:
        settings = f"{report.cell_count:,} settings of {', '.join(report.swept_settings)}"
    is_success = report.score == "success"
    measure = (
        "the share of runs that converge" if is_success else f"the mean of the score {report.score}"
    )
    text = (
        f"{report.method_title} on {len(report.dims):,} functions at D ="
        f" {', '.join(map(str, np.unique(report.dims)))}, for {settings}, with"
        f" {report.seed_count:,} run{'s' * (report.seed_count > 1)} in each cell. A function's"
        f" profile is {measure} at each setting, averaged over D, and its argmin the setting of"
        f" {'least mean error' if is_success else 'highest mean score'}. The robust class has the"
        " higher mean profile. The adjusted Rand index (ARI) is 1 for equal classes, 0 for chance."
    )
    if report.seed_count > 1:
        text += (
            f" Brackets hold 95% intervals, from {report.analysis_settings.resamples:,} resamples"
            " of the seeds. They do not cover the choice of functions."
        )
    return text


def _tabulate_functions(summary: TaxonomySummary) -> Table:
    rows = pd.concat(map(summary.select_class, CLASSES))
    headings = {name: heading for name, heading in _FUNCTION_HEADINGS.items() if name in rows}
    caption = "Each function's class." + " Support is the share of resamples that agree." * (
        "support" in rows
    )
    formats = dict.fromkeys(("Support", "Argmin support"), ".0%")
    return Table("functions", caption, tables.select_columns(rows, headings), formats)


def _tabulate_stability(summary: TaxonomySummary) -> list[Table]:
    estimates = summary.estimates
    rows = [
        {
            "Taxonomy": title,
            "Class sizes": tables.format_sizes(summary, key),
            "Stability": estimates[f"{key}.stability"].to_interval(".0%"),
            "By chance": estimates[f"{key}.chance_stability"].value,
        }
        for key, title in summary.taxonomy_names.items()
        if f"{key}.stability" in estimates
    ]
    caption = "The share of functions with one class at every D, and if each D were shuffled."
    return [Table("stability", caption, pd.DataFrame(rows), {"By chance": ".0%"})] if rows else []


def _tabulate_checks(summary: TaxonomySummary) -> list[Table]:
    """Return the table of each taxonomy's stability and ARI against the paper's thresholds.

    The list is empty if there is no check.
    """
    caption = (
        "The bars are 70% for stability and 0.3 for an ARI. Each ARI with a tree or a feature is a"
        " maximum, so it comes with that maximum's permutation p-value."
    )
    rows = tables.tabulate_checks(summary, summary.taxonomy_names)
    return [Table("checks", caption, rows, {"p": ".3f"})] if len(rows) else []


def _tabulate_estimates(summary: TaxonomySummary) -> Table:
    rows = summary.estimates.select_scope().reset_index()
    formats = dict.fromkeys(("value", "low", "high"), ".4g")
    return Table("estimates", "Each statistic, with its 95% interval.", rows, formats)


def _tabulate_settings(report: TaxonomyReport) -> Table:
    settings = {**report.fixed_settings, **report.swept_settings}
    rows = [
        (
            name,
            ", ".join(
                map(format_tick_label, value if isinstance(value, list | tuple) else [value])
            ),
        )
        for name, value in (*settings.items(), ("score", report.score), *report.analysis_settings)
    ]
    caption = "The settings of the sweep, and then those of the analysis."
    return Table("settings", caption, pd.DataFrame(rows, columns=["Setting", "Value"]))
