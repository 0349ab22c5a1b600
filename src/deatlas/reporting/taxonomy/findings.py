"""The opening sentences of a taxonomy's report, formatted from its estimates."""

from collections.abc import Iterator

from deatlas.analysis.class_prediction import MODEL_DESCRIPTION
from deatlas.analysis.descriptors import MODERATE_ARI, STABILITY_THRESHOLD, SUPPORT_THRESHOLD
from deatlas.analysis.feature_tables import SELF_DEFINED_FEATURES
from deatlas.analysis.hypothesis_tests import SIGNIFICANCE_LEVEL
from deatlas.reporting.estimates import Estimate
from deatlas.reporting.taxonomy.summary import REFERENCE_NAMES, TaxonomyReport, TaxonomySummary
from deatlas.reporting.taxonomy.tables import format_names

# With fewer, a bootstrap's intervals are too narrow, and argmins are mostly noise.
MIN_SEEDS = 20
# A class with a smaller fraction of the functions, or with one function, is a group of outliers.
_MIN_CLASS_FRACTION = 0.1
_MAX_NAME_COUNT = 12


def format_answer(report: TaxonomyReport) -> str:
    """Return the paragraph on the two classes' sizes and mean scores, with any caveats."""
    estimates, function_count = report.summary.estimates, len(report.summary.classes)
    robust_count, sensitive_count = (
        int(estimates[f"{name}.size"].value) for name in ("robust", "sensitive")
    )
    score = "success rate" if report.score == "success" else report.score.replace("aocc", "AOCC")
    text = (
        f"Under {report.method_title}, the tree splits the {function_count:,} functions into"
        f" {robust_count:,} robust, with a mean {score} of {estimates['robust.mean'].value:.3g},"
        f" and {sensitive_count:,} sensitive, with {estimates['sensitive.mean'].value:.3g}."
    )
    if min(robust_count, sensitive_count) < max(2, _MIN_CLASS_FRACTION * function_count):
        text += " That cut only separates outliers, and its stability and predictors rest on them."
    if estimates.get("halves_profile_ari").value < MODERATE_ARI:
        text += " Two halves of the seeds disagree on it, so it may be noise."
    if estimates.get("continuum.split_variance").p >= SIGNIFICANCE_LEVEL:
        text += " The profiles are consistent with a continuum, and need not form two classes."
    return text


def iterate_findings(report: TaxonomyReport) -> Iterator[str]:
    """Yield a sentence for each statistic that the runs gave, and then the notes."""
    yield from _describe_continuum(report.summary)
    yield from _describe_reliability(report)
    yield from _describe_stability(report.summary)
    yield from _describe_references(report.summary)
    yield from report.notes


def compare_with_threshold(stability: Estimate) -> str:
    """Return "above", "below" or "too close to call against" for `STABILITY_THRESHOLD`."""
    if stability.low <= STABILITY_THRESHOLD < stability.high:
        return "too close to call against"
    return "above" if stability.value > STABILITY_THRESHOLD else "below"


def describe_support(summary: TaxonomySummary, seed_count: int, max_name_count: int) -> str:
    """Return how many functions keep their class in the resamples, and name the others."""
    classes = summary.classes
    unsupported = classes["function"][classes["support"] < SUPPORT_THRESHOLD]
    return (
        f"{len(classes) - len(unsupported):,} of {len(classes):,} keep their class in at least"
        f" {SUPPORT_THRESHOLD:.0%} of resamples of the seeds."
        + f" The others: {format_names(unsupported, max_name_count)}." * bool(len(unsupported))
        + f" With only {seed_count} seeds, intervals and support are rough."
        * (seed_count < MIN_SEEDS)
    )


def describe_best_predictors(summary: TaxonomySummary) -> Iterator[str]:
    """Yield a sentence on the best single feature of each source."""
    for source, rows in summary.predictors.groupby("source"):
        best, owner = rows.iloc[0], "the" if source == "ela" else "pflacco's"
        qualifier = ", in our own definition," if best["feature"] in SELF_DEFINED_FEATURES else ""
        key = "profile.feature" if source == "ela" else "profile.pflacco_feature"
        yield (
            f"Of {owner} {len(rows)} landscape features, {best['feature']}{qualifier} predicts the"
            f" class best: ARI {summary.estimates[key].format('.2f')}, p = {best['p_any']:.3f}"
            " allowing for the search. Leaving one function out of the choice of feature and"
            f" split, the accuracy is {best['left_out_accuracy_any']:.0%}, against"
            f" {summary.classes['class'].value_counts(normalize=True).max():.0%} for always naming"
            " the larger class."
        )


def _describe_continuum(summary: TaxonomySummary) -> Iterator[str]:
    """Yield a sentence on the test of two classes against a continuum, if it was run."""
    estimates = summary.estimates
    if "continuum.split_variance" not in estimates:
        return
    split, upper_count = (
        estimates["continuum.split_variance"],
        estimates["continuum.upper_size"].value,
    )
    verdict = "rejects" if split.p < SIGNIFICANCE_LEVEL else "does not reject"
    yield (
        f"One principal component holds {estimates['continuum.first_component'].value:.0%} of the"
        f" variance of the unstandardised profiles. Its best split, into {upper_count:,.0f} and"
        f" {len(summary.classes) - upper_count:,.0f} functions, explains {split.value:.0%} of that,"
        f" which {verdict} a uniform continuum (p = {split.p:.3f})."
    )


def _describe_reliability(report: TaxonomyReport) -> Iterator[str]:
    """Yield sentences on bootstrap support and split-half agreement; none for one seed."""
    estimates = report.summary.estimates
    if report.seed_count == 1:
        return
    yield describe_support(report.summary, report.seed_count, _MAX_NAME_COUNT)
    text = (
        "The profile classes of two halves of the seeds agree with an ARI of"
        f" {estimates['halves_profile_ari'].format('.2f')}."
    )
    if "halves_same_cell" in estimates:
        text += (
            f" The halves have the same argmin in {estimates['halves_same_cell'].format('.0%')} of"
            " (function, D) pairs."
        )
    yield text


def _describe_stability(summary: TaxonomySummary) -> Iterator[str]:
    """Yield a sentence each on the stability over D of the profile and argmin classes."""
    for key in ("profile", "argmin"):
        if f"{key}.stability" in summary.estimates:
            stability = summary.estimates[f"{key}.stability"]
            yield (
                f"The {key} class is the same at every D for {stability.format('.0%')} of"
                f" functions, {compare_with_threshold(stability)} the paper's bar of"
                f" {STABILITY_THRESHOLD:.0%}. Classes of these sizes would give"
                f" {summary.estimates[f'{key}.chance_stability'].value:.0%} by chance."
            )


def _describe_references(summary: TaxonomySummary) -> Iterator[str]:
    """Yield sentences on how MMD, landscape features and the classifier match the classes."""
    estimates = summary.estimates
    agreements = [
        f"{REFERENCE_NAMES[key]}, {estimate.format('.2f')} at {estimate.detail}"
        f" (p = {estimate.p:.3f})"
        for key in summary.references
        if not key.endswith("feature") and (estimate := estimates[f"profile.{key}"])
    ]
    if agreements:
        yield f"The greatest ARI with each tree that needs no optimiser: {'; '.join(agreements)}."
    if len(summary.predictors):
        yield from describe_best_predictors(summary)
    if "model.accuracy" in estimates:
        yield (
            f"On all {len(summary.predictors)} features, {MODEL_DESCRIPTION}, has an accuracy of"
            f" {estimates['model.accuracy'].format('.0%')}, against"
            f" {estimates['model.accuracy_baseline'].value:.0%} for the larger class. Its balanced"
            f" accuracy is {estimates['model.balanced_accuracy'].format('.0%')}, against 50%."
        )
