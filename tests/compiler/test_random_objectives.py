"""Each compiled backend against Python, on random objective functions."""

from collections import Counter

import pytest
from random_objectives import compare_with_python

from deatlas.compiler.frontend import elementwise_ops

pytestmark = pytest.mark.filterwarnings(
    "ignore::SyntaxWarning", "ignore::RuntimeWarning", "ignore:Bitwise inversion"
)


@pytest.mark.parametrize("first_seed", range(0, 80, 40))
def test_the_simd_backend_gives_pythons_values_or_falls_back(first_seed):
    outcomes = Counter(
        compare_with_python(seed, "SIMD") for seed in range(first_seed, first_seed + 40)
    )
    assert outcomes["compiled"] >= 20


def test_the_numba_backend_gives_pythons_values_or_falls_back():
    outcomes = Counter(compare_with_python(seed, "numba") for seed in range(3))
    assert outcomes["compiled"] >= 1


@pytest.mark.parametrize("backend", ["SIMD", "numba"])
@pytest.mark.parametrize(
    ("expression", "expected_outcome"),
    [
        # NumPy computes these two in float16.
        ("np.sum(np.exp((x > 0) ** 2))", "rejected"),
        ("np.exp(x[0] > 0)", "rejected"),
        ("np.linalg.norm(x[::-1]) + np.linalg.norm(x[::-1], 1)", "compiled"),
        ("np.int64(x[0] * 1e200)", "partial fallback"),
        ("math.copysign(2, -math.nan + x[0])", "partial fallback"),
        ("np.arctan2(max(x * 0), -1.0)", "compiled"),
    ],
)
def test_regressions_from_long_searches(expression, expected_outcome, backend):
    assert (
        compare_with_python(0, backend, f"def f(x):\n    return {expression}") == expected_outcome
    )


def test_the_comparison_detects_a_wrong_inequality(monkeypatch):
    monkeypatch.setitem(elementwise_ops.UFUNCS, "greater", elementwise_ops.UFUNCS["greater_equal"])
    with pytest.raises(AssertionError, match="SIMD: "):
        for seed in range(200):
            compare_with_python(seed, "SIMD")
