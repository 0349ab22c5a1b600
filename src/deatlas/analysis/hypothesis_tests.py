"""Two-sample tests and effect sizes for runs, where lower values are better."""

import math
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

SIGNIFICANCE_LEVEL = 0.05


class TwoSampleResult(NamedTuple):
    p: float
    """Two-sided."""
    effect: float
    """Positive where the first sample is the better one."""


def run_mann_whitney_test(first: ArrayLike, second: ArrayLike) -> TwoSampleResult:
    """Return the two-sided p-value and Cliff's delta, P(first < second) - P(first > second)."""
    first, second = np.asarray(first, float), np.asarray(second, float)
    # With every value tied, the statistic has no variance.
    if (first == first[0]).all() and (second == first[0]).all():
        return TwoSampleResult(1.0, 0.0)
    result = stats.mannwhitneyu(first, second)
    return TwoSampleResult(
        float(result.pvalue), float(1 - 2 * result.statistic / first.size / second.size)
    )


def run_welch_test(first: ArrayLike, second: ArrayLike) -> TwoSampleResult:
    """Return the two-sided p-value of Welch's t-test, and Cohen's d of `second` - `first`.

    Cohen's d uses the mean of the two samples' variances.
    """
    first, second = np.asarray(first, float), np.asarray(second, float)
    if min(first.size, second.size) < 2:
        return TwoSampleResult(1.0, math.nan)
    # Rounding would give a constant sample a spread, and equal ones different means.
    if np.ptp(first) == np.ptp(second) == 0:
        difference = second[0] - first[0]
        return (
            TwoSampleResult(0.0, math.copysign(math.inf, difference))
            if difference
            else TwoSampleResult(1.0, 0.0)
        )
    a, b = ((sample.mean(), sample.std(ddof=1), sample.size) for sample in (first, second))
    p = stats.ttest_ind_from_stats(*a, *b, equal_var=False).pvalue
    return TwoSampleResult(float(p), float((b[0] - a[0]) / math.hypot(a[1], b[1]) * math.sqrt(2)))


def run_fisher_tests(
    successes: ArrayLike, trials: ArrayLike, other_successes: ArrayLike, other_trials: ArrayLike
) -> np.ndarray:
    """Return Fisher's exact p-value for each pair of counts: twice the smaller tail, at most 1."""
    counts = np.column_stack([successes, trials, other_successes, other_trials])
    unique_counts, inverse = np.unique(counts, axis=0, return_inverse=True)
    k, n, other_k, other_n = unique_counts.T
    distribution = stats.hypergeom(n + other_n, k + other_k, n)
    return np.minimum(1, 2 * np.minimum(distribution.cdf(k), distribution.sf(k - 1)))[inverse]


def apply_holm_correction(p_values: ArrayLike) -> np.ndarray:
    """Return Holm's step-down adjustment (1979) of one family of `p_values`, in their order."""
    p_values = np.asarray(p_values, float)
    order = np.argsort(p_values)
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def format_test_sign(p: float, effect: float) -> Literal["+", "-", "="]:
    """Return "+", "-" or "=" if the first sample is significantly better, worse, or neither."""
    if not p < SIGNIFICANCE_LEVEL:
        return "="
    return "+" if effect > 0 else "-"
