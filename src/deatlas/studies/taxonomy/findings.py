"""The report's opening sentences, formatted from the estimates."""

from collections.abc import Iterator

import pandas as pd

from deatlas.analysis.descriptors import STABILITY_THRESHOLD
from deatlas.reporting.claims import JudgedClaim, format_verdict_counts
from deatlas.reporting.maps import format_tick_label
from deatlas.reporting.taxonomy.findings import (
    compare_with_threshold,
    describe_best_predictors,
    describe_support,
)
from deatlas.results.marks import CONVERGED_AT_START_NOTE, NEVER_CONVERGES_NOTE
from deatlas.studies.taxonomy.claims import list_untestable_reasons
from deatlas.studies.taxonomy.results import TaxonomyResults


def iterate_findings(results: TaxonomyResults, claims: list[JudgedClaim]) -> Iterator[str]:
    """Yield the sentences of the report's list of findings."""
    for describe in (_describe_classes, _describe_stability, _describe_speed, _describe_predictors):
        yield from describe(results)
    reasons = list_untestable_reasons(results.settings, results.names)
    if reasons:
        yield f"This sweep gives no verdict on the paper's claims: {'; '.join(reasons)}."
    else:
        yield f"Of the paper's {len(claims)} claims: {format_verdict_counts(claims)}."


def format_answer(results: TaxonomyResults) -> str:
    """Return the report's short answer: the classes, their sizes and their stability."""
    estimates, sizes = results.estimates, results.classes["class"].value_counts()
    if len(sizes) == 1:
        return f"These functions all behave alike: each is in the class called {sizes.index[0]}."
    text = (
        f"The functions fall into two classes. On {sizes['robust']} robust ones, DE converges in"
        f" {estimates['robust.mean'].value:.0%} of runs over all its settings. On"
        f" {sizes['sensitive']} sensitive ones it does so in"
        f" {estimates['sensitive.mean'].value:.0%}."
    )
    if len(results.settings["dims"]) > 1:
        text += (
            f" {estimates['profile.stability'].value:.0%} of functions keep their class in every"
            f" dimension, against {estimates['argmin.stability'].value:.0%} if they are classed by"
            " their best setting alone."
        )
    return text


def _format_names(names: pd.Series) -> str:
    return ", ".join(sorted(names)) or "none"


def _describe_classes(results: TaxonomyResults) -> Iterator[str]:
    estimates, classes = results.estimates, results.classes
    if classes["class"].nunique() == 1:
        yield (
            f"All these functions are DE-{classes['class'][0]}, and"
            f" {estimates['convergence'].format('.0%')}"
            " of their runs converged."
        )
    else:
        yield (
            "By their profiles, the share of runs that converge at each (F, cr), the functions fall"
            f" into two classes: {estimates['robust.size'].value:.0f} DE-robust, on which"
            f" {estimates['robust.mean'].value:.0%} of all runs converge, and"
            f" {estimates['sensitive.size'].value:.0f} DE-sensitive, on which"
            f" {estimates['sensitive.mean'].value:.0%} do."
        )
    if not results.has_bundled_terms:
        yield "This run's settings or dimensions are not those of the shipped atlas, so " + (
            "the classes are those of these functions' own tree."
            if results.has_tree_classes
            else "it cannot class them, and they are too few for a tree of their own. A function"
            " counts as robust here if most of its runs converge."
        )
    elif not results.has_tree_classes:
        yield (
            "A function has the class of the catalogue functions that are most like it, so that a"
            " class means the same whichever functions are run. Those come from this run if it has"
            " the whole catalogue, and otherwise from the shipped atlas."
        )
    if bundled_count := results.settings.get("from_atlas"):
        yield (
            f"{bundled_count} functions were not swept again, but have their results from the"
            " shipped"
            " atlas. Intervals and the two halves of the seeds cover only the others."
        )
    seed_count = results.settings["seeds"]
    if seed_count == 1:
        yield "One seed gives no intervals, no support for a class and no halves to compare."
        return
    yield describe_support(results.summary, seed_count, len(classes))


def _describe_stability(results: TaxonomyResults) -> Iterator[str]:
    estimates = results.estimates
    if len(results.settings["dims"]) == 1:
        yield "Stability compares dimensions, so one dimension gives none."
    else:
        yield (
            "The profile class is the same at every D for"
            f" {estimates['profile.stability'].format('.0%')} of"
            f" functions, {compare_with_threshold(estimates['profile.stability'])} the paper's bar"
            " of"
            f" {STABILITY_THRESHOLD:.0%}. The class by the best cell (argmin) is the same for"
            f" {estimates['argmin.stability'].format('.0%')},"
            f" {compare_with_threshold(estimates['argmin.stability'])} the bar."
        )
    if results.settings["seeds"] > 1:
        yield (
            "Two halves of the seeds pick the same best cell in"
            f" {estimates['halves_same_cell'].format('.0%')}"
            " of (function, D) pairs, and the same argmin class in"
            f" {estimates['halves_same_quadrant'].format('.0%')}. Their profile classes agree with"
            f" an ARI of {estimates['halves_profile_ari'].format('.2f')}."
        )


def _describe_speed(results: TaxonomyResults) -> Iterator[str]:
    rows = results.load_table("fastest").query("scope != 'function' and solved > 0")
    axes, cells = ["F", "cr", *results.extra_axes], []
    for _, row in rows.iterrows():
        among = "overall" if row["scope"] == "overall" else f"for the {row['name']}"
        cells.append(f"({', '.join(format_tick_label(row[axis]) for axis in axes)}) {among}")
    if cells:
        yield f"The quickest ({', '.join(axes)}) by expected running time is {', '.join(cells)}."
    classes = results.classes
    for mark, meaning, has_mark in (
        ("†", CONVERGED_AT_START_NOTE, classes["converged_at_start"] > 0),
        ("‡", NEVER_CONVERGES_NOTE, classes["never_converges"]),
    ):
        if has_mark.any():
            names = _format_names(classes["function"][has_mark])
            yield f"The mark {mark} goes with each of {names}. {meaning}"


def _describe_predictors(results: TaxonomyResults) -> Iterator[str]:
    if results.classes["class"].nunique() > 1:
        yield from describe_best_predictors(results.summary)
