"""The six answers, each derived from the estimates by a rule fixed before the full run."""

from collections.abc import Iterable, Iterator

import numpy as np

from deatlas.analysis.descriptors import MODERATE_ARI, STABILITY_THRESHOLD, STRONG_ARI
from deatlas.analysis.hypothesis_tests import SIGNIFICANCE_LEVEL, apply_holm_correction
from deatlas.reporting.tables import Interval
from deatlas.results.atlas import SUITE_NAMES, Atlas
from deatlas.studies.optimizers.results import OptimizersResults

QUESTIONS = (
    "Is there a contrast at which the best setting becomes stable?",
    "Are profile classes stable over D, and do optimisers agree on them?",
    "Are there two classes, more, or a continuum?",
    "What do BBOB's classes follow, and what does rotation do to DE?",
    "Do the maps' edges follow theory?",
    "Which settings matter, and what is each optimiser's best default?",
)
# A level of contrast with fewer (optimiser, function) pairs than this is ignored.
MIN_CASE_COUNT = 20
# If a class has a smaller fraction of the functions, stability is trivially high.
MIN_CLASS_FRACTION = 0.1
_STABILITY_PHRASES = {
    "stable": "clearly passes the bar",
    "not stable": "clearly misses the bar",
    "cannot tell": "is too close to tell",
    "one class holds nearly all": "is trivial",
}
_INSUFFICIENT_DATA_TEXT = "This run has too few functions, dimensions or optimisers to tell."


def format_answers(results: OptimizersResults) -> list[str]:
    """Return a paragraph for each of `QUESTIONS`."""
    answer_generators = (
        _describe_contrast,
        _describe_classes,
        _describe_cluster_tendency,
        _describe_landscapes,
        _describe_edges,
        _describe_defaults,
    )
    return [
        " ".join(generate_sentences(results)) or _INSUFFICIENT_DATA_TEXT
        for generate_sentences in answer_generators
    ]


def _join_with_and(items: Iterable[str]) -> str:
    """Join `items` as in "a, b and c"."""
    *leading, last = items
    return f"{', '.join(leading)} and {last}" if leading else last


def _describe_contrast(results: OptimizersResults) -> Iterator[str]:
    """Yield the answer to question 1: the stability of argmins by contrast."""
    estimates = results.estimates
    stability_by_level = {
        scope.removeprefix("contrast "): estimates.get("argmin.stability", scope).to_interval(".0%")
        for scope in estimates.list_scopes("contrast ")
        if estimates.get("cases", scope).value >= MIN_CASE_COUNT
        and estimates.has_value("argmin.stability", scope)
    }
    if not stability_by_level:
        return
    passing_levels = [
        level
        for level, stability in stability_by_level.items()
        if stability.low > STABILITY_THRESHOLD
    ]
    level = (
        passing_levels[0]
        if passing_levels
        else max(stability_by_level, key=lambda level: stability_by_level[level].value)
    )
    verdict = (
        "No"
        if all(stability.high <= STABILITY_THRESHOLD for stability in stability_by_level.values())
        else "Cannot tell"
    )
    yield (
        f"{'Yes' if passing_levels else verdict}: the argmin's class is the same at every D in"
        f" {stability_by_level['1']} of all cases, and {'' if passing_levels else 'at best '}in"
        f" {stability_by_level[level]} of those with a contrast of {level} or less, against the"
        f" paper's bar of {STABILITY_THRESHOLD:.0%}."
    )


def judge_stability(results: OptimizersResults, atlas: Atlas) -> str:
    """Return "stable", "not stable", "cannot tell" or "one class holds nearly all".

    The verdict compares the stability interval of the profile classes of `atlas` with
    `STABILITY_THRESHOLD`.
    """
    robust_fraction = results.estimates.get("robust.share", atlas.name).value
    stability = results.estimates.get("profile.stability", atlas.name)
    if min(robust_fraction, 1 - robust_fraction) < MIN_CLASS_FRACTION:
        return "one class holds nearly all"
    if stability.low > STABILITY_THRESHOLD:
        return "stable"
    return "not stable" if stability.high <= STABILITY_THRESHOLD else "cannot tell"


def _describe_classes(results: OptimizersResults) -> Iterator[str]:
    """Yield the answer to question 2: the stability of profile classes, and their agreement."""
    atlases = results.select_atlases(with_estimate="profile.stability")
    if atlases:
        verdicts = [judge_stability(results, atlas) for atlas in atlases]
        stabilities = [
            results.estimates.get("profile.stability", atlas.name).to_interval(".0%")
            for atlas in atlases
        ]
        stabilities.sort(key=lambda stability: stability.value)
        counts = {phrase: verdicts.count(verdict) for verdict, phrase in _STABILITY_PHRASES.items()}
        outcomes = (f"{phrase} in {count}" for phrase, count in counts.items() if count)
        yield (
            f"Stability runs from {stabilities[0]} to {stabilities[-1]}. Of {len(atlases)}"
            f" atlases, it {_join_with_and(outcomes)}"
            + (", where one class holds nearly all functions." if counts["is trivial"] else ".")
        )
    agreements = []
    for suite, name in SUITE_NAMES.items():
        if results.estimates.has_value("ari.mean", suite):
            mean = results.estimates.get("ari.mean", suite).to_interval(".2f")
            strength = "to a degree that we cannot tell"
            if mean.low > STRONG_ARI:
                strength = "strongly"
            elif mean.low > MODERATE_ARI:
                strength = "at least moderately"
            elif mean.high <= STRONG_ARI:
                strength = "weakly" if mean.high <= MODERATE_ARI else "moderately at most"
            agreements.append(f"on {name} {strength}, with a mean ARI of {mean}")
    if agreements:
        yield f"The optimisers agree {', and '.join(agreements)}."


def _describe_cluster_tendency(results: OptimizersResults) -> Iterator[str]:
    """Yield the answer to question 3: classes or a continuum."""
    atlases = results.select_atlases(with_estimate="cut.share")
    if not atlases:
        return
    class_counts = {
        atlas: results.estimates.get("cut.share", atlas.name).detail.count("/") + 1
        for atlas in atlases
    }
    split_fractions = [
        results.estimates.get("cut.share", atlas.name).to_interval(".0%") for atlas in atlases
    ]
    split_fractions.sort(key=lambda fraction: fraction.value)
    outcomes = {
        "we find two classes": [atlas for atlas in atlases if class_counts[atlas] == 2],
        "we find more than two": [atlas for atlas in atlases if class_counts[atlas] > 2],
        "we cannot reject a continuum": [atlas for atlas in atlases if class_counts[atlas] == 1],
    }
    clauses = (
        f"for {_join_with_and(atlas.title for atlas in matching_atlases)} {outcome}"
        for outcome, matching_atlases in outcomes.items()
        if matching_atlases
    )
    yield (
        f"The best cut in two explains from {split_fractions[0]} to {split_fractions[-1]} of the"
        " main variation between profiles, where an even continuum gives 75%:"
        f" {'; '.join(clauses)}."
    )


def _describe_landscapes(results: OptimizersResults) -> Iterator[str]:
    """Yield the answer to question 4: landscape features and rotation."""
    atlases = [atlas for atlas in results.select_atlases("bbob") if len(atlas.functions) > 2]
    for name, subject in {
        "groups.ari": "BBOB's five groups",
        "feature.ari": "the best landscape feature",
    }.items():
        if atlases:
            estimates = [results.estimates.get(name, atlas.name) for atlas in atlases]
            is_significant = (
                apply_holm_correction([estimate.p for estimate in estimates]) < SIGNIFICANCE_LEVEL
            )
            best_atlas = atlases[np.argmax([estimate.value for estimate in estimates])]
            method_titles = [atlas.method_title for atlas in np.array(atlases)[is_significant]]
            yield (
                f"The classes agree with {subject} beyond chance for"
                f" {_join_with_and(method_titles or ['no optimiser'])}; the highest ARI is"
                f" {results.estimates.get(name, best_atlas.name).to_interval('.2f')}, for"
                f" {best_atlas.method_title}."
            )
    if results.estimates.has_value("cr.shift", "rotation"):
        F, cr = (
            results.estimates.get(f"{axis}.shift", "rotation").to_interval("+.2f")
            for axis in ("F", "cr")
        )
        yield f"Rotating a function moves DE's good region by {cr} in cr and by {F} in F."


def judge_edge(results: OptimizersResults, atlas: Atlas) -> str:
    """Return whether the edge of convergence is within a grid step of the stability bound.

    The result is "yes", "no" or "cannot tell". The bound is Zaharie's for DE and Poli's for PSO.
    """
    axis_values = atlas.axis_values["c" if atlas.method == "pso" else "F"]
    step = np.diff(axis_values).min(initial=np.inf)
    inside = results.estimates.get("edge.inside", atlas.name)
    if -step <= inside.low and inside.high <= step < np.inf:
        return "yes"
    return "no" if inside.low > step or inside.high < -step else "cannot tell"


def _describe_edges(results: OptimizersResults) -> Iterator[str]:
    """Yield the answer to question 5: edges of convergence against Zaharie's and Poli's bounds."""
    bounds = {"de": ("F", "Zaharie's bound"), "pso": ("c", "Poli's bound")}
    for atlas in results.select_atlases("bbob"):
        if results.estimates.has_value("edge.inside", atlas.name):
            setting, bound_name = bounds[atlas.method]
            inside = results.estimates.get("edge.inside", atlas.name).to_interval(".2f")
            outside = Interval(-inside.value, -inside.high, -inside.low, ".2f")
            gap = f"{inside} inside" if inside.value >= 0 else f"{outside} outside"
            yield (
                f"For {atlas.title}, {judge_edge(results, atlas)}: in {setting}, the working"
                f" region ends {gap} {bound_name}, and"
                f" {results.estimates.get('beyond.runs', atlas.name).to_interval('.0%')} of a"
                " function's successes lie outside it."
            )


def _describe_defaults(results: OptimizersResults) -> Iterator[str]:
    """Yield the answer to question 6: the largest effect and the best default."""
    for atlas in results.select_atlases("bbob"):
        effects = results.estimates.list_names(atlas.name, "effect.")[:-1]
        if (
            len(atlas.functions) < 2
            or not effects
            or not results.estimates.has_value(effects[0], atlas.name)
        ):
            continue
        largest_effect = max(
            effects, key=lambda name: results.estimates.get(name, atlas.name).value
        )
        scope = f"{atlas.method}: most thorough"
        gain = results.estimates.get("targets.gain", scope).to_interval("+.1%")
        yield (
            f"For {atlas.method_title}, {largest_effect.removeprefix('effect.')} matters most, with"
            f" {results.estimates.get(largest_effect, atlas.name).to_interval('.0%')} of the"
            " variance, and the default that reaches most targets"
            f" ({results.estimates.get('targets', scope).detail}) is"
            f" {'' if gain.low > 0 else 'not '}clearly better than the usual one: {gain}."
        )


def format_summary(results: OptimizersResults) -> str:
    """Return the opening paragraph, on the stability of profile classes and of argmins."""
    verdicts = [judge_stability(results, atlas) for atlas in results.ordered_atlases]
    stable_count = verdicts.count("stable")
    opening = (
        "Yes."
        if stable_count == len(verdicts)
        else "Only in part."
        if stable_count
        else "Not that we can show."
    )
    text = (
        f"{opening} Splitting the functions in two by where an optimiser converges gives classes"
        f" that clearly hold across dimensions in {stable_count} of {len(verdicts)} pairs of"
        f" optimiser and suite. In {verdicts.count('cannot tell')}, the functions are too few to"
        " tell."
    )
    if results.estimates.has_value("argmin.stability", "contrast 1"):
        stability = results.estimates.get("argmin.stability", "contrast 1").value
        text += f" The best setting stays in one quarter of the grid in {stability:.0%} of cases."
    return text
