"""Tests and effect sizes against their definitions and against worked cases."""

import numpy as np
import pytest
from scipy import stats

from deatlas.analysis.hypothesis_tests import (
    apply_holm_correction,
    format_test_sign,
    run_mann_whitney_test,
    run_welch_test,
)


def test_separated_samples_have_the_exact_rank_probability():
    # Two of the 70 ways to choose four ranks of eight are this extreme.
    assert run_mann_whitney_test([1, 2, 3, 4], [5, 6, 7, 8]) == pytest.approx((2 / 70, 1))


@pytest.mark.parametrize("seed", range(3))
def test_effects_and_probabilities_match_their_definitions(seed):
    rng = np.random.default_rng(seed)
    first, second = rng.integers(0, 6, 12), rng.integers(1, 9, 17)
    assert run_mann_whitney_test(first, second).effect == pytest.approx(
        np.sign(second[:, None] - first).mean()
    )
    spread = np.sqrt((first.var(ddof=1) + second.var(ddof=1)) / 2)
    p = stats.ttest_ind(first, second, equal_var=False).pvalue
    assert run_welch_test(first, second) == pytest.approx(
        (p, (second.mean() - first.mean()) / spread)
    )


@pytest.mark.parametrize("test", [run_mann_whitney_test, run_welch_test])
def test_signs_of_constant_and_tiny_samples(test):
    assert format_test_sign(*test([1e-8] * 15, [1e-8] * 7)) == "="
    assert format_test_sign(*test([0] * 15, [1] * 15)) == "+"
    assert format_test_sign(*test([1] * 15, [0] * 15)) == "-"
    assert format_test_sign(*test([0], [1])) == "="


def test_holm_scales_by_rank_and_never_reverses_the_order():
    assert apply_holm_correction([0.01, 0.04, 0.03, 0.005]) == pytest.approx(
        [0.03, 0.06, 0.06, 0.02]
    )
    assert apply_holm_correction([0.7, 0.6]) == pytest.approx([1, 1])
