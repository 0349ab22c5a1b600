"""The AEDE paper's nine claims, each with the rule that decides it."""

from collections.abc import Iterable
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

from deatlas.analysis.hypothesis_tests import (
    SIGNIFICANCE_LEVEL,
    apply_holm_correction,
    format_test_sign,
    run_mann_whitney_test,
)
from deatlas.problems.cec import CEC2017
from deatlas.reporting.claims import Assessment, ClaimRegistry, decide_verdict, judge_interval
from deatlas.reporting.estimates import Estimate
from deatlas.studies.aede import design, published
from deatlas.studies.aede.design import (
    HIGH_DIM_PROBLEMS,
    LATENT_DIM_PROBLEMS,
    PROBLEMS,
    ProblemId,
    name_latent_dim_variants,
)
from deatlas.studies.aede.results import FINAL_ERROR, AedeResults, count_outcomes, format_outcomes

MIN_SEEDS = 15
_STRONGER_BASE_CAUSE = (
    "Our L-SRTDE agrees with its author's code, and ends far lower than the paper's: about 1e6"
    " against 7.8e9 on f1 at D = 100. So the autoencoder has much less to gain."
)
_FIXED_POPULATION_CAUSE = (
    "The paper's SRTDE ends far higher than the reference code with a fixed population, which at"
    " this budget is as good as a shrinking one at D = 20, and better at D = 100."
)
_UNSPECIFIED_SETTINGS_CAUSE = (
    "The paper leaves the cycle's length and the latent share open, and ours may differ."
)


def explain_untestable(results: AedeResults) -> str:
    """Return a message if the budget is not the paper's or seeds are too few, and else ""."""
    if results.budget != design.PAPER_BUDGET:
        return f"A verdict needs the paper's budget of {design.PAPER_BUDGET:,}."
    return f"A verdict needs at least {MIN_SEEDS} seeds." if results.seed_count < MIN_SEEDS else ""


CLAIMS = ClaimRegistry[AedeResults]()
_declare_claim = partial(CLAIMS.declare, explain_untestable=explain_untestable)


def _compare_latent_dims(
    results: AedeResults, problems: Iterable[ProblemId], *columns: str
) -> pd.DataFrame:
    """Run Holm-corrected Mann-Whitney tests between L-AEDE's latent sizes, pair by pair.

    There is a test for each of `problems` and `columns`, and all form one family.
    """
    return results.run_pairwise_tests(
        (first, second, problem, column)
        for problem in problems
        for first, second in combinations(name_latent_dim_variants(problem).values(), 2)
        for column in columns
    )


@_declare_claim(
    "No latent size d is best on all problems.",
    location="Tables 2 and 3",
    rule="Reproduced if each d has a higher median than another somewhere. Not reproduced if one"
    " never has and some difference is significant.",
    likely_cause=_UNSPECIFIED_SETTINGS_CAUSE,
)
def _assess_best_latent_dim(results: AedeResults) -> Assessment:
    medians = pd.DataFrame(
        {
            latent_dim: np.median(results.select_sample(algorithm, problem))
            for latent_dim, algorithm in name_latent_dim_variants(problem).items()
        }
        for problem in LATENT_DIM_PROBLEMS
    )
    loss_counts = medians.gt(medians.min(axis=1), axis=0).sum()
    tests = _compare_latent_dims(results, LATENT_DIM_PROBLEMS, FINAL_ERROR)
    losses_text = ", ".join(f"d = {d} on {loss_counts[d]} of {medians[d].count()}" for d in medians)
    significant_count = int((tests.holm_sign != "=").sum())
    return Assessment(
        decide_verdict(loss_counts.all(), not loss_counts.all() and significant_count > 0),
        f"In median, another d beats {losses_text} problems. {significant_count} of {len(tests)}"
        " differences are significant after Holm.",
        discrepancy=f"d = {loss_counts.idxmin()} is behind on no problem.",
    )


@_declare_claim(
    "d affects progress at some stages of a run.",
    location="Figures 3 and 4",
    rule="Reproduced if any is significant after Holm, at D = 100; otherwise not.",
    likely_cause=_UNSPECIFIED_SETTINGS_CAUSE,
)
def _assess_latent_dim_effect(results: AedeResults) -> Assessment:
    columns = [f"error_{percentage}" for percentage in design.CHECKPOINT_PERCENTAGES]
    tests = _compare_latent_dims(results, HIGH_DIM_PROBLEMS, *columns)
    significant_count = int((tests.holm_sign != "=").sum())
    return Assessment(
        decide_verdict(significant_count > 0, significant_count == 0),
        f"{significant_count} of {len(tests)} differences between two d at one stage are"
        f" significant after Holm, and {(tests.sign != '=').sum()} before.",
        discrepancy=f"The least corrected p-value is {tests.holm_p.min():.2g}.",
    )


@_declare_claim(
    "The two subpopulations' best values differ widely at first and then draw together.",
    location="Figure 3",
    rule="The gap in raw value, in the first and last quarter of the cycles at D = 100. Reproduced"
    " if it halves, significantly after Holm, in at least 7 cases; not if in at most 4.",
    likely_cause=_UNSPECIFIED_SETTINGS_CAUSE,
)
def _assess_subpopulation_gap(results: AedeResults) -> Assessment:
    cases = [
        results.select_rows("runs", algorithm, problem).reindex(columns=["late_gap", "early_gap"])
        for problem in HIGH_DIM_PROBLEMS
        for algorithm in name_latent_dim_variants(problem).values()
    ]
    tests = [run_mann_whitney_test(case.late_gap, case.early_gap) for case in cases]
    signs = map(
        format_test_sign,
        apply_holm_correction([test.p for test in tests]),
        [test.effect for test in tests],
        strict=True,
    )
    ratios = pd.Series([case.late_gap.median() for case in cases]) / [
        case.early_gap.median() for case in cases
    ]
    halved_count = int(((ratios <= 0.5) & (np.array(list(signs)) == "+")).sum())
    return Assessment(
        decide_verdict(halved_count >= 7, halved_count <= 4),
        f"The gap is significantly down to half or less in {halved_count} of {len(cases)} cases."
        f" The late gap is {ratios.min():.2g} to {ratios.max():.2g} times the early one.",
        discrepancy=f"It is {7 - halved_count} cases short of the 7 that are needed.",
    )


@_declare_claim(
    "The autoencoder helps in the first stages.",
    location="The abstract, with no numbers",
    rule="After Holm. Reproduced with at least 10 wins of 20; not with no more wins than losses.",
    likely_cause=_STRONGER_BASE_CAUSE,
)
def _assess_early_advantage(results: AedeResults) -> Assessment:
    signs = results.compare_algorithms("L-AEDE", "L-SRTDE", "error_5", "error_10").holm_sign
    wins, losses, _ = count_outcomes(signs)
    return Assessment(
        decide_verdict(wins >= 10, wins <= losses),
        f"At 5% and 10% of the budget, L-AEDE {format_outcomes(signs)} against L-SRTDE.",
        discrepancy=f"It is {10 - wins} wins short of the 10 that are needed.",
    )


@_declare_claim(
    "At the end L-AEDE is slightly worse than L-SRTDE.",
    location="The abstract, and Table 5",
    rule="Uncorrected, as in the paper. Not reproduced with no more wins than losses, or at most 5"
    " equal signs; otherwise reproduced with at least 8.",
    likely_cause=_STRONGER_BASE_CAUSE,
)
def _assess_final_disadvantage(results: AedeResults) -> Assessment:
    signs = results.compare_algorithms("L-SRTDE", "L-AEDE").sign
    published_signs = published.list_signs("L-SRTDE")
    (wins, losses, _), match_count = count_outcomes(signs), int((signs == published_signs).sum())
    return Assessment(
        decide_verdict(match_count >= 8, wins <= losses or match_count <= 5),
        f"L-SRTDE {format_outcomes(signs)}; {match_count} of 10 signs are the paper's.",
        discrepancy=f"The outcome is the paper's on {match_count} problems, where 8 are needed.",
        published=f"L-SRTDE {format_outcomes(published_signs)}.",
    )


@_declare_claim(
    "Without size reduction AEDE beats SRTDE on half the problems and never loses.",
    location="Table 5",
    rule="Not reproduced if AEDE has at most 2 uncorrected wins, or any loss after Holm; otherwise"
    " reproduced with at least 4 wins.",
    likely_cause=_FIXED_POPULATION_CAUSE,
)
def _assess_fixed_population_advantage(results: AedeResults) -> Assessment:
    tests = results.compare_algorithms("AEDE", "SRTDE")
    wins, holm_losses = count_outcomes(tests.sign).wins, count_outcomes(tests.holm_sign).losses
    base_signs = results.compare_algorithms("SRTDE", "AEDE").sign
    return Assessment(
        decide_verdict(wins >= 4, wins <= 2 or holm_losses > 0),
        f"SRTDE {format_outcomes(base_signs)}; {holm_losses} of its wins stand after Holm.",
        discrepancy=f"AEDE wins {wins} problems, where the paper has 5, and clearly loses"
        f" {holm_losses}.",
        published=f"SRTDE {format_outcomes(published.list_signs('SRTDE'))}.",
    )


@_declare_claim(
    "With size reduction, each algorithm converges much faster.",
    location="Tables 4 and 5",
    rule="Much faster: at most half the error, in geometric mean over the run, and significant"
    " after Holm. Reproduced if both are on at least 6; not if either is on at most 3.",
    likely_cause=_FIXED_POPULATION_CAUSE,
)
def _assess_size_reduction_speedup(results: AedeResults) -> Assessment:
    faster_counts = {}
    for algorithm in ("AEDE", "SRTDE"):
        tests = results.compare_algorithms(f"L-{algorithm}", algorithm, "mean_log_error")
        is_halved = tests.second_median - tests.first_median >= np.log10(2)
        faster_counts[algorithm] = int((is_halved & (tests.holm_sign == "+")).sum())
    min_count = min(faster_counts.values())
    return Assessment(
        decide_verdict(min_count >= 6, min_count <= 3),
        f"L-AEDE is much faster on {faster_counts['AEDE']} of 10 problems, L-SRTDE on"
        f" {faster_counts['SRTDE']}.",
        discrepancy=f"One of them is {6 - min_count} problems short of the 6 that are needed.",
    )


def _estimate_factor(log_ratios: np.ndarray) -> Estimate:
    """Return the geometric mean ratio from per-seed log10 ratios, with a 95% t interval.

    With fewer than `MIN_SEEDS` seeds, the interval is from 0 to infinity.
    """
    seed_count, mean = len(log_ratios), log_ratios.mean()
    if seed_count < MIN_SEEDS:
        return Estimate(10**mean, 0, np.inf)
    half_width = stats.t.isf(SIGNIFICANCE_LEVEL / 2, seed_count - 1) * stats.sem(log_ratios)
    return Estimate(10**mean, 10 ** (mean - half_width), 10 ** (mean + half_width))


def _format_factor(factor: Estimate) -> str:
    """Format as "1.5 (1.2 to 1.9)", without the interval if it is unbounded."""
    if factor.high == np.inf:
        return f"{factor.value:.2g}"
    return f"{factor.value:.2g} ({factor.low:.2g} to {factor.high:.2g})"


@_declare_claim(
    "AEDE depends less on a shrinking population than its base optimiser does.",
    location="Tables 4 and 5",
    rule="Geometric means over problems, with 95% intervals over seeds. Reproduced if L-SRTDE's"
    " factor is clearly above both 1 and L-AEDE's; not if it is clearly below either.",
    likely_cause=_FIXED_POPULATION_CAUSE,
)
def _assess_size_reduction_dependence(results: AedeResults) -> Assessment:
    base_ratios, aede_ratios = (
        results.compute_log_ratios(algorithm, f"L-{algorithm}") for algorithm in ("SRTDE", "AEDE")
    )
    base, aede, excess = map(
        _estimate_factor, [base_ratios, aede_ratios, base_ratios - aede_ratios]
    )
    return Assessment(
        decide_verdict(min(base.low, excess.low) > 1, min(base.high, excess.high) <= 1),
        f"It multiplies the final error by {_format_factor(base)} for L-SRTDE and"
        f" {_format_factor(aede)} for L-AEDE.",
        discrepancy=f"The factor for L-SRTDE is at most {base.high:.2g}. It should exceed 1, and"
        " L-AEDE's.",
    )


@_declare_claim(
    "The gap between L-AEDE and L-SRTDE does not grow from D = 20 to D = 100.",
    location="Table 5",
    rule="Geometric means over the four CEC 2017 functions. Reproduced if that factor's 95%"
    " interval lies below 1.5; not if it lies above.",
    likely_cause=_STRONGER_BASE_CAUSE,
)
def _assess_gap_growth(results: AedeResults) -> Assessment:
    problems = [problem for problem in PROBLEMS if problem.suite == CEC2017]
    ratios_20, ratios_100 = (
        results.compute_log_ratios(
            "L-AEDE", "L-SRTDE", [problem for problem in problems if problem.dim == dim]
        )
        for dim in (20, 100)
    )
    factor_20, factor_100, growth = map(
        _estimate_factor, [ratios_20, ratios_100, ratios_100 - ratios_20]
    )
    return Assessment(
        judge_interval((growth.low, growth.high), (0, 1.5)),
        f"L-AEDE's final error is {_format_factor(factor_20)} times L-SRTDE's at D = 20 and"
        f" {_format_factor(factor_100)} at D = 100: a change by a factor of"
        f" {_format_factor(growth)}.",
        discrepancy=f"It grows by a factor of at least {growth.low:.2g}, where 1.5 is allowed.",
    )
