"""`build_taxonomy`: the paper's analysis of any run table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from deatlas.analysis import descriptors
from deatlas.analysis.argmin_axes import PAPER_AXES, ArgminAxes
from deatlas.analysis.class_prediction import cross_validate_classifier, describe_unsuitable_classes
from deatlas.analysis.cluster_tendency import MIN_CLASS_SIZE
from deatlas.analysis.clustering import cluster_rows, cut_tree
from deatlas.analysis.embedding import embed_profiles
from deatlas.analysis.references import MmdSamples, References
from deatlas.analysis.taxonomies import Runs
from deatlas.analysis.taxonomy_checks import (
    compute_chance_stability,
    estimate_continuum,
    find_trivial_partitions,
)
from deatlas.analysis.taxonomy_estimates import (
    TaxonomyEstimates,
    compute_estimates,
    tabulate_argmin_classes,
    tabulate_cut_stabilities,
    tabulate_profile_classes,
)
from deatlas.analysis.taxonomy_settings import MIN_FUNCTION_COUNT, TaxonomySettings
from deatlas.api.taxonomy_inputs import build_references, build_runs, select_map_axes, select_score
from deatlas.problems.resolver import FunctionSelection
from deatlas.reporting.estimates import EstimateTable
from deatlas.reporting.maps import format_tick_label
from deatlas.reporting.page import Page, write_page
from deatlas.reporting.taxonomy import page
from deatlas.reporting.taxonomy.findings import format_answer
from deatlas.reporting.taxonomy.summary import (
    CLASSES,
    SCORE_TITLES,
    TAXONOMY_NAMES,
    TaxonomyReport,
    TaxonomySummary,
)
from deatlas.results.atlas import METHOD_NAMES
from deatlas.results.run_arrays import RunLayout
from deatlas.results.run_table import RunTable
from deatlas.utils.errors import DeatlasError
from deatlas.utils.validation import validate

# A resample's trees take quadratic time, so there are fewer resamples above this many functions.
_FULL_BOOTSTRAP_FUNCTION_COUNT, _MIN_RESAMPLE_COUNT = 300, 100
# These only serve the verdicts on the paper's claims.
_UNREPORTED_ESTIMATES = ("profile.profile", "profile.stable", "argmin.unstable", "sensitive_splits")


@dataclass(frozen=True, eq=False, repr=False)
class Taxonomy:
    """Classes of functions by how one optimiser behaves on them. Printing it gives a summary."""

    score: str
    """The score that the profiles average."""
    functions: pd.DataFrame
    """Indexed by function: its `class`, that class's `support`, and its other descriptors."""
    argmins: pd.DataFrame
    """The best cell of each function at each D; empty if argmins are left out."""
    estimates: pd.DataFrame
    """Indexed by name: each statistic's `value`, 95% interval `low` to `high`, `p` and `detail`."""
    predictors: pd.DataFrame
    """A row for each landscape feature, from the best predictor of `classes` down."""
    notes: list[str]
    """What was left out and why, and what limits the rest."""
    _report: TaxonomyReport

    @property
    def classes(self) -> pd.Series:
        """Each function's class: "robust" is the one with the higher score, else "sensitive"."""
        return self.functions["class"]

    def __repr__(self) -> str:
        return "\n".join([format_answer(self._report), *self.notes])

    def draw_figures(self, figure_directory: str | Path) -> None:
        """Write the report's figures as PNG and PDF.

        Args:
            figure_directory: The output directory, which is created if necessary.

        Raises:
            OSError: If a file cannot be written.
        """
        page.draw_figures(self._report, Path(figure_directory))

    def build_page(self, figure_directory: str | Path) -> Page:
        """Build the report's page, without writing it.

        Args:
            figure_directory: The directory that `draw_figures` wrote, whose images the page embeds.

        Returns:
            The page's text, tables and images.
        """
        return page.build_page(self._report, Path(figure_directory))

    def write_report(self, output_directory: str | Path) -> Path:
        """Write report.html, figures/ and tables/.

        Args:
            output_directory: It is created if necessary, and files of the same names are replaced.

        Returns:
            The path of report.html.

        Raises:
            DeatlasError: If `output_directory` or one of its parents is a file.
            OSError: If a file cannot be written.
        """
        directory = validate_output_directory(output_directory)
        self.draw_figures(directory / "figures")
        write_page(directory, self.build_page(directory / "figures"))
        return directory / "report.html"


def validate_output_directory(output_directory: str | Path) -> Path:
    """Return `output_directory` as a path, or raise `DeatlasError` if it or a parent is a file."""
    directory = Path(output_directory)
    if any(path.exists() and not path.is_dir() for path in (directory, *directory.parents)):
        raise DeatlasError(f"cannot write the report to {directory}: it is not a directory")
    return directory


def build_taxonomy(
    runs: pd.DataFrame,
    score: str | None = None,
    features: pd.DataFrame | None = None,
    *,
    mmd: FunctionSelection | MmdSamples | None = None,
    axes: str | Sequence[str] | None = None,
    **settings: object,
) -> Taxonomy:
    """Classify functions by how an optimiser behaves on them over a grid of its settings.

    Args:
        runs: What `sweep` returned for at least three functions, or several such tables of one
            method, concatenated. Every function needs the same cells, and equally many dimensions
            and seeds.
        score: "success", "aocc", "area" or "targets". The default is "success", or "aocc" if under
            2% or over 98% of the runs converged and errors are absolute.
        features: What `compute_features` returned for these functions. Any further numeric column
            is a predictor too.
        mmd: The functions, as `sweep` takes them, to compare the classes with their MMD tree.
        axes: The one or two settings of the maps and argmins. The default is the two with the most
            values. Profiles always cover every cell.
        **settings: `resamples` (1,000, or down to 100 for over 300 functions), `permutations`,
            `quantiles`, `max_clusters` and `cut_is_high`, as in the workflow's `analysis` section.

    Returns:
        The taxonomy. A statistic that these runs cannot give is absent, and `notes` has the reason.

    Raises:
        DeatlasError: If an argument is invalid, or if the score does not tell the functions apart.
    """
    options, table = validate(TaxonomySettings, settings), RunTable.from_frame(runs)
    layout, notes = RunLayout.from_table(table), list[str]()
    if (function_count := len(layout.functions)) < MIN_FUNCTION_COUNT:
        raise DeatlasError(
            f"a taxonomy needs at least {MIN_FUNCTION_COUNT} functions, but `runs` has only"
            f" {' and '.join(layout.functions)}; sweep a list or a suite, or use `plot`"
        )
    if "resamples" not in settings:
        fraction = min(1, _FULL_BOOTSTRAP_FUNCTION_COUNT / function_count) ** 2
        resample_count = max(round(options.resamples * fraction), _MIN_RESAMPLE_COUNT)
        options = options.model_copy(update={"resamples": resample_count})
    score, scores = select_score(table, score, notes)
    map_axes = select_map_axes(layout, axes)
    arrays = build_runs(table, layout, score, scores, map_axes, notes)
    profiles = arrays.compute_maps().success_rates.mean(axis=1)
    tree = cluster_rows(profiles)
    if not cut_tree(tree, 2).any():
        raise DeatlasError(
            f"score={score!r} does not split these functions in two: its mean is"
            f" {profiles.mean():.3g}, and their profiles are equal or equidistant; use another"
            " `score`, or sweep with another `budget`, goal or grid"
        )
    references = build_references(table, layout, features, mmd, notes)
    estimates = compute_estimates(arrays, references, options)
    taxonomy_names, rows = _select_estimates(estimates, arrays, notes)
    classes = _tabulate_functions(estimates, arrays, layout)
    if function_count >= MIN_CLASS_SIZE:
        continuum, classes["above_split"] = estimate_continuum(profiles, options.permutations)
        rows = pd.concat([rows, continuum])
    model_rows, importances = _cross_validate_model(
        references, classes["class"].to_numpy(str), notes
    )
    rows = pd.concat([rows, model_rows])
    predictors = estimates.predictors
    if len(predictors):
        predictors = predictors.sort_values(
            "best_value", ascending=False, kind="stable", ignore_index=True
        )
        if len(importances):
            predictors["model_importance"] = predictors["feature"].map(importances)
    ticks = {axis: layout.axis_values[axis] for axis in map_axes}
    maps = layout.average_onto_axes(profiles, map_axes)
    summary = TaxonomySummary(
        classes=classes.assign(function=layout.functions, label=layout.functions),
        score_title=SCORE_TITLES[score],
        max_score=1 if score == "success" else float(np.nanmax(maps)),
        ticks=ticks,
        profiles=maps,
        axis_means=_average_along_axes(layout, profiles, classes["class"], map_axes),
        argmin_axes=arrays.argmin_axes,
        argmins=estimates.draws.taxonomies[0].argmins,
        cut_pairs=_tabulate_cuts(estimates, arrays.argmin_axes, ticks),
        taxonomy_names=taxonomy_names,
        estimates=EstimateTable(rows),
        predictors=predictors,
        features=references.features.get("ela", pd.DataFrame()),
        profile_tree=tree,
        mmd=references.mmd,
        max_clusters=options.max_clusters,
    )
    argmins = _tabulate_argmins(estimates, arrays, layout)
    report = TaxonomyReport(
        summary=summary,
        method_title=METHOD_NAMES.get(table.method, table.method),
        score=score,
        dims=layout.dims,
        seed_count=layout.replicate_count,
        cell_count=len(layout.cells),
        swept_settings=layout.axis_values,
        fixed_settings=table.settings,
        analysis_settings=options,
        argmins=argmins,
        embedding=embed_profiles(profiles) if map_axes else None,
        notes=notes,
    )
    functions = classes.set_index(pd.Index(layout.functions, name="function"))
    return Taxonomy(
        score, functions, argmins, summary.estimates.select_scope(), predictors, notes, report
    )


def _select_estimates(
    estimates: TaxonomyEstimates, runs: Runs, notes: list[str]
) -> tuple[dict[str, str], pd.DataFrame]:
    """Return titles and estimates of the non-trivial taxonomies; add omissions to `notes`.

    The estimates gain a row for each taxonomy's stability by chance.
    """
    taxonomies = estimates.draws.taxonomies[0]
    seed_count, _, dim_count, cell_count = runs.best.shape
    if seed_count == 1:
        notes.append(
            "Intervals, support and the halves of the seeds are left out: they need two seeds."
        )
    if dim_count == 1:
        notes.append("Stability is left out: it needs two dimensions.")
    if cell_count == 1:
        notes.append(
            "The maps and the embedding are left out: with one cell, a profile is a single score,"
            " and says nothing of sensitivity to settings."
        )
    omitted = set(_UNREPORTED_ESTIMATES)
    if dim_count == 1 or len(taxonomies.cut_pairs) < 2:
        omitted.add("best_cuts")
    for key, reason in find_trivial_partitions(taxonomies).items():
        if key not in omitted:
            notes.append(f"The taxonomy “{TAXONOMY_NAMES[key]}” is left out: {reason}.")
            omitted.add(key)
    if np.isnan(runs.threshold):
        omitted |= {"plateau", "never"}
    if not runs.argmin_axes:
        omitted |= {"contrast", "tied_functions", "halves_same_cell"}
    names = estimates.table["name"]
    is_omitted = names.isin(omitted) | names.str.partition(".")[0].isin(omitted)
    rows = estimates.table[~is_omitted].dropna(subset="value")
    titles = {key: TAXONOMY_NAMES[key] for key in taxonomies.partitions if key not in omitted}
    chance_rows = [
        {"name": f"{key}.chance_stability", "value": compute_chance_stability(partition)}
        for key, partition in taxonomies.partitions.items()
        if key in titles and dim_count > 1
    ]
    return titles, pd.concat([rows, pd.DataFrame(chance_rows)])


def _tabulate_functions(
    estimates: TaxonomyEstimates, runs: Runs, layout: RunLayout
) -> pd.DataFrame:
    """Return each function's classes, without the columns that one seed or one D cannot give."""
    taxonomies = estimates.draws.taxonomies[0]
    classes = tabulate_profile_classes(estimates.draws, runs)
    classes["profile_3"] = taxonomies.partitions["profile_3"].labels
    if not np.isnan(runs.threshold):
        classes["never_converges"] = taxonomies.never_converges
    if runs.argmin_axes:
        classes = classes.join(tabulate_argmin_classes(estimates.draws, runs.argmin_axes))
    if layout.dims.shape[1] == 1:
        del classes["dims_in_class"]
    return classes.dropna(axis=1, how="all")


def _tabulate_argmins(estimates: TaxonomyEstimates, runs: Runs, layout: RunLayout) -> pd.DataFrame:
    """Return the settings of each function's best cell at each D, and the number of tied cells."""
    if not runs.argmin_axes:
        return pd.DataFrame()
    is_minimum = np.concatenate(descriptors.find_minimum_cells(runs.compute_maps().means))
    best_cells = layout.cells[is_minimum.argmax(axis=1)]
    return pd.DataFrame(
        {
            "function": np.repeat(layout.functions, layout.dims.shape[1]),
            "dim": layout.dims.ravel(),
            **{
                axis: [values[index] for index in indices]
                for (axis, values), indices in zip(
                    layout.axis_values.items(), best_cells.T, strict=True
                )
            },
            "tied_cells": is_minimum.sum(axis=1),
        }
    )


def _tabulate_cuts(
    estimates: TaxonomyEstimates, axes: ArgminAxes | None, ticks: Mapping[str, Sequence[object]]
) -> pd.DataFrame:
    """Return the stability at each cut that splits the functions, labelled by the cut."""
    if axes is None or len(axes.cuts) < 2:
        return pd.DataFrame()
    rows = tabulate_cut_stabilities(estimates.draws)
    cuts = axes.cuts.tolist()
    if axes is not PAPER_AXES:
        # A cut is named by the lowest value above it.
        cuts = [
            [ticks[name][int(index) + 1] for name, index in zip(axes.names, cut, strict=True)]
            for cut in cuts
        ]
    rows.index = [f"({', '.join(map(format_tick_label, cut))})" for cut in cuts]
    return rows[rows["sizes"].str.contains("/")].dropna(subset="value")


def _average_along_axes(
    layout: RunLayout, profiles: np.ndarray, classes: pd.Series, map_axes: list[str]
) -> dict[str, pd.DataFrame]:
    """Return each class's mean score along each axis that no two-dimensional map shows."""
    class_means = np.array([profiles[classes == name].mean(axis=0) for name in CLASSES])
    return {
        axis: pd.DataFrame(layout.average_onto_axes(class_means, [axis]).T, values, CLASSES)
        for axis, values in layout.axis_values.items()
        if axis not in map_axes or len(map_axes) == 1
    }


def _cross_validate_model(
    references: References, labels: np.ndarray, notes: list[str]
) -> tuple[pd.DataFrame, pd.Series]:
    """Cross-validate a random forest; return its accuracy rows and feature importances.

    If the classes are unsuitable, both are empty and the reason is appended to `notes`.
    """
    if references.features:
        features = pd.concat(references.features.values(), axis=1)
        if scores := cross_validate_classifier(features.to_numpy(), labels):
            table = scores.table.rename(index="model.{}".format)
            baselines = table.pop("baseline").rename("value").add_suffix("_baseline")
            rows = pd.concat([table, baselines.to_frame()]).rename_axis("name").reset_index()
            return rows, pd.Series(scores.importances, features.columns)
        notes.append(
            f"The model on all features is left out: {describe_unsuitable_classes(labels)}."
        )
    return pd.DataFrame(), pd.Series()
