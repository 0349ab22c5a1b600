"""The stage that builds the robustness report, and its tables."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from deatlas.analysis.descriptors import STABILITY_THRESHOLD, STRONG_ARI
from deatlas.analysis.partition_agreement import (
    compute_p_value,
    compute_stability_p_value,
    draw_permutations,
)
from deatlas.reporting.estimates import EstimateTable
from deatlas.reporting.page import Image, Page, Section
from deatlas.reporting.tables import Table
from deatlas.results.marks import LEGEND, append_marks
from deatlas.studies import bundled_comparison, papers
from deatlas.studies.robustness.results import RobustnessResults
from deatlas.studies.settings_table import build_settings_table

_PERMUTATION_COUNT = 999
_PROFILE_COLUMNS = {
    "profile.default": ("ARI with the default", ".2f"),
    "profile.stability": ("Stability", ".0%"),
    "robust.size": ("Robust functions", ".0f"),
    "never.count": ("No sure setting (‡)", ".0f"),
    "convergence": ("Runs converged", ".0%"),
}
_ARGMIN_COLUMNS = {
    "argmin.default": ("ARI with the default", ".2f"),
    "argmin.stability": ("Stability", ".0%"),
    "contrast": ("Contrast", ".2f"),
    "plateau": ("Plateau", ".0%"),
}
_ARGMIN_LOCATION_COLUMNS = {
    "argmin.size_1": ("Largest class", ".0f"),
    "low_cr_pairs": ("cr* ≤ 0.1", ".0f"),
    "high_cr_pairs": ("cr* ≥ 0.9", ".0f"),
    "halves_same_cell": ("Same in both halves of the seeds", ".0%"),
}
_CAPTIONS = {
    "agreement": "Agreement with the default and stability over D. Dotted: the paper's bars.",
    "profiles": "The profile of each variant, averaged over all functions and D.",
    "contrast": "Contrast against argmin stability. The dotted line is the paper's bar.",
    "argmins": "The argmin of each function at each D. A disc's area counts them.",
}


def build_page(
    table_directory: Path, figure_directory: Path, bundled_directory: Path | None = None
) -> Page:
    """Build the report from the tables in `table_directory` and the images in `figure_directory`.

    If `bundled_directory` is given, the report also compares these results with the ones there.
    """
    results = RobustnessResults(table_directory)
    settings, estimates = results.settings, results.estimates
    classes, argmins = results.classes, results.argmins
    comparison_findings, comparison_sections = bundled_comparison.compare_with_bundled_run(
        table_directory,
        bundled_directory,
        partial(bundled_comparison.compare_classes, keys=("variant", "function")),
    )
    images = {
        name: Image(figure_directory / f"{name}.png", caption)
        for name, caption in _CAPTIONS.items()
    }
    profile_table = _build_variant_table(estimates, "profile_classes", _PROFILE_COLUMNS)
    argmin_table = _build_variant_table(estimates, "argmin_classes", _ARGMIN_COLUMNS)
    location_table = _build_variant_table(estimates, "argmins", _ARGMIN_LOCATION_COLUMNS)
    sections = [
        Section(
            "Profile classes",
            [
                images["agreement"],
                profile_table,
                images["profiles"],
                _build_class_change_table(classes),
            ],
        ),
        Section("Argmins", [images["contrast"], argmin_table, images["argmins"], location_table]),
        *comparison_sections,
        Section("Settings", [build_settings_table(table_directory)]),
    ]
    scope = (
        "The paper classes functions by their profile, the share of DE's runs that converge at each"
        " differential weight F and crossover rate cr, or by their argmin, the best such setting."
        " Stability is the share of functions with one class in every dimension D. This is its"
        f" taxonomy of {classes['function'].nunique()} functions, drawn again with one setting"
        f" of DE changed at a time, on the same {settings['seeds']} seeds. Brackets hold 95%"
        " bootstrap intervals, which are rough with few seeds. The adjusted Rand index (ARI) is 1"
        " for equal classes and 0 for chance."
    )
    findings = [
        *_describe_class_agreement(estimates),
        *_describe_argmin_stability(estimates, argmins),
    ]
    findings += [f"{name} was skipped: {reason}." for name, reason in settings["skipped"].items()]
    title = "Does the taxonomy survive other kinds of differential evolution?"
    return Page(
        title,
        papers.TAXONOMY,
        _format_answer(estimates),
        scope,
        findings + comparison_findings,
        sections,
    )


def _build_variant_table(
    estimates: EstimateTable, name: str, columns: dict[str, tuple[str, str]]
) -> Table:
    """Build a table by variant. `columns` maps an estimate's name to its heading and format."""
    variants = estimates.list_scopes()
    frame = pd.DataFrame({"Variant": variants})
    for estimate_name, (heading, format_spec) in columns.items():
        frame[heading] = [
            estimates.get(estimate_name, variant).to_interval(format_spec) for variant in variants
        ]
    return Table(name, f"The {name.replace('_', ' ')} under each variant.", frame)


def _build_class_change_table(classes: pd.DataFrame) -> Table:
    """Tabulate the functions whose class under a variant differs from that under the default."""
    default_classes = classes[classes["variant"] == "default"].set_index("function")["class"]
    changed = classes[classes["class"] != classes["function"].map(default_classes)]
    function_lists = (
        append_marks(changed)
        .groupby([changed["variant"], changed["class"]], sort=False)
        .agg(", ".join)
    )
    frame = function_lists.reset_index().set_axis(["Variant", "Now", "Functions"], axis=1)
    return Table("moves", f"The functions that change class. {LEGEND}", frame)


def _partition_variants(estimates: EstimateTable) -> list[pd.Series]:
    """Split the variants' ARIs with the default into preserved, changed and undecided."""
    rows = estimates.select_name("profile.default").drop("default")
    is_preserved, is_changed = rows["low"] > STRONG_ARI, rows["high"] <= STRONG_ARI
    return [
        rows["value"][mask] for mask in (is_preserved, is_changed, ~(is_preserved | is_changed))
    ]


def _format_answer(estimates: EstimateTable) -> str:
    """Return the paragraph that counts the variants which preserve or change the classes."""
    preserved_count, changed_count, undecided_count = map(len, _partition_variants(estimates))
    return (
        f"We repeated the study with {preserved_count + changed_count + undecided_count} variants"
        " of DE, which the paper lacks. Its two classes of functions stayed much the same in"
        f" {preserved_count} and changed in {changed_count}."
        + (
            f" For the other {undecided_count}, the seeds were too few to tell."
            if undecided_count
            else ""
        )
    )


def _describe_class_agreement(estimates: EstimateTable) -> Iterator[str]:
    """Yield sentences that list the variants by their ARI with the default's profile classes."""
    phrases = (
        f"survive (ARI with the default above {STRONG_ARI})",
        "change",
        "may or may not survive, for all these seeds can tell,",
    )
    for outcome, scores in zip(phrases, _partition_variants(estimates), strict=True):
        if len(scores):
            variant_list = ", ".join(f"{name} ({ari:z.2f})" for name, ari in scores.items())
            yield f"The profile classes {outcome} under {variant_list}."


def _describe_argmin_stability(estimates: EstimateTable, argmins: pd.DataFrame) -> Iterator[str]:
    """Yield sentences on the variants' argmin stability and its correlation with contrast.

    Both have permutation tests.
    """
    contrast, stability = (
        estimates.select_name(name)["value"] for name in ("contrast", "argmin.stability")
    )
    if stability.isna().all():
        yield "Stability compares dimensions, so one dimension gives none."
        return
    # A function with a long tile runs at dimensions of its own, so they are matched by rank.
    labels = argmins.assign(
        label=pd.factorize(argmins["argmin_class"])[0],
        dim=argmins.groupby(["variant", "function"])["dim"].rank(),
    ).set_index(["variant", "function", "dim"])["label"]
    labels = labels.to_xarray().sel(function=list(argmins["function"].unique()))
    rng = np.random.default_rng(0)
    p = compute_stability_p_value(labels.to_numpy(), _PERMUTATION_COUNT, rng)
    yield (
        "The paper asks whether the argmin starts to work where the good region is narrower. Its"
        f" stability passes {STABILITY_THRESHOLD:.0%} in {sum(stability > STABILITY_THRESHOLD)} of"
        f" {len(stability)} sweeps, and is highest under {stability.idxmax()}"
        f" ({stability.max():.0%}; p = {p:.3f} for that maximum against chance)."
    )
    if min(contrast.nunique(), stability.nunique()) > 2:
        x, y = (column.rank() - (len(column) + 1) / 2 for column in (contrast, stability))
        permutations = draw_permutations(y.to_numpy(), _PERMUTATION_COUNT, rng)
        p = compute_p_value(abs(x @ y), np.abs(permutations @ x.to_numpy()))
        yield (
            f"Over the variants, contrast and argmin stability have a rank correlation of"
            f" {x.corr(y):z.2f} (permutation p = {p:.3f}), which gives the idea"
            f" {'some' if x @ y < 0 and p < 0.05 else 'no'} support. The variants are few and"
            " related, so this is a hint at most."
        )
