"""The numba backend against Python, on integers, loops and containers."""

import math

import pytest
from random_integer_programs import POINT_COUNT, build_source, compare_with_python

import deatlas

pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning")


def build_program(*lines):
    body = ["n = int(x[0] * 20)", *lines]
    return "def f(x):\n" + "".join(f"    {line}\n" for line in body)


@pytest.mark.parametrize(
    "seed", [1, 3, 6, *(pytest.param(n, marks=pytest.mark.slow) for n in (7, 9))]
)
def test_a_random_program_gives_pythons_values(seed):
    assert compare_with_python(build_source(seed), seed) >= POINT_COUNT // 4


@pytest.mark.slow
@pytest.mark.parametrize(
    "lines",
    [
        ("total = 1", "for k in range(1, n): total *= k", "return total % 1009"),
        ("return (2**63 - 9 + n) % 1009 + (-(2**63) + 9 - abs(n)) % 1013",),
        ("return (3 << 2 * n) % 1009 + (-5 >> 2 * n)",),
        ("n **= 15", "return n % 1009"),
        ("return sum([2**60 + k for k in range(n)]) % 1009",),
        ("return abs(-(2**63) if n > 0 else n) % 1009",),
        ("total = 1 if n > -30 else 0.5", "for k in range(n): total *= 7", "return total % 1009"),
        ("return 2**53 + n > 2.0**53 if n > 0 else 2",),
        ("for k in range(n): last = k", "return last"),
        ("return sorted([x[1], np.sqrt(x[0]), 0.5])[0]",),
        ("return np.argsort(np.arange(40) % (n + 60) // (1 + (n > 0)))[9]",),
    ],
)
def test_only_the_points_at_which_numba_would_differ_fall_back_to_python(lines):
    assert 0 < compare_with_python(build_program(*lines)) < POINT_COUNT


@pytest.mark.slow
def test_overlapping_operands_are_read_before_they_are_written():
    source = build_program("x[1:] += x[:-1]", "x *= x[::-1]", "return x[2]")
    assert compare_with_python(source) == POINT_COUNT


@pytest.mark.parametrize(
    "lines",
    [
        ("items = [0] * 3", "items[1] = x[0]", "return items[1]"),
        ("return list({n, 8, 3})[0]",),
        ("return (2**63 + n) % 7",),
        ("return f(x) if n > 50 else 1.0",),
        pytest.param(("return np.argpartition(x, 1)[0]",), marks=pytest.mark.slow),
    ],
)
def test_code_with_different_semantics_in_numba_is_rejected(lines):
    assert compare_with_python(build_program(*lines)) is None


def sum_series(x):
    factorial, total = 1, 1.0
    for k in range(1, min(30, int(1 / (abs(x[0] - 0.3) + 0.01))) + 1):
        factorial *= k
        total += 12.0**k / factorial
    return abs(total - math.exp(12)) + x[1] ** 2


def test_an_overflow_near_the_minimum_does_not_change_the_result():
    expected, actual = (
        deatlas.minimize(sum_series, [(-5, 5)] * 2, "de", seed=0, budget=3000, compile=flag)
        for flag in (False, True)
    )
    assert actual.compiled
    assert actual.fun == pytest.approx(expected.fun, rel=1e-9)
