"""The SIMD implementations of elementary functions, against the C library."""

import math

import numpy as np
import pytest

from deatlas.compiler.objective_function import ObjectiveFunction
from deatlas.compiler.runtime.evaluators import SimdEvaluator
from deatlas.compiler.runtime.validation import Validator


def compile_scalar_function(code, low, high):
    objective_function = ObjectiveFunction("f", code, False, (low,), (high,))
    return objective_function, SimdEvaluator(
        Validator(objective_function), lambda *_: None, narrow=False
    )


@pytest.mark.parametrize(
    ("code", "low", "high", "max_ulps"),
    [
        *(
            (function, -radius, radius, 2)
            for function in (math.sin, math.cos)
            for radius in (1e-3, 7, 1e4)
        ),
        *(
            (function, -radius, radius, 3)
            for function in (math.sin, math.cos)
            for radius in (4e12, 1e25)
        ),
        (math.exp, -1, 1, 1),
        (math.exp, -708, 709, 1),
        (math.log, 0.5, 2, 1),
        (np.log, 0, 1e-310, 1),
        (np.log, 0, 1e308, 1),
        (np.exp, -745, -700, 1),
        *(
            (code, -radius, radius, 4)
            for code in (math.tanh, math.atan, math.expm1, math.sinh, math.cosh)
            for radius in (1e-6, 3, 600)
        ),
        (math.log1p, -0.9, 3, 2),
        (lambda x: math.atan2(x, x - 1), -9, 9, 3),
        (lambda x: math.hypot(x, 1e200), -1e201, 1e201, 1),
        (lambda x: x % 0.1 + x // 0.3, -1e9, 1e9, 0),
        (math.tan, -20, 20, 5),
        (lambda x: x**7, -3, 3, 6),
        (lambda x: x**-2, 1, 3, 2),
        (lambda x: x**0.1, 1, 1e40, 20),
    ],
)
def test_error_in_ulps(code, low, high, max_ulps):
    objective_function, evaluator = compile_scalar_function(code, low, high)
    unit_points = np.random.default_rng(0).random((20_000, 1))
    expected = objective_function.evaluate_unit_points(unit_points)
    # `evaluate` would let Python supply the values marked for interpreter fallback.
    actual = evaluator.evaluate_without_fallback(unit_points)
    assert (np.abs(actual - expected) / np.spacing(np.abs(expected))).max() <= max_ulps


@pytest.mark.parametrize(
    "code",
    [
        lambda x: np.exp(x * 1e6),
        lambda x: np.exp(1 / x),
        lambda x: np.exp(np.sqrt(x)),
        lambda x: np.log(x),
        lambda x: np.log(1 / x),
        lambda x: np.sin(1 / x),
        lambda x: np.cos(np.sqrt(x)),
        lambda x: x**1.5,
        lambda x: x**x,
        lambda x: np.maximum(np.sqrt(x), 0.5) + np.minimum(0.5, np.sqrt(x)),
    ],
)
def test_zero_infinity_and_nan_match_numpy(code):
    objective_function, evaluator = compile_scalar_function(code, -1, 1)
    unit_points = np.linspace(0, 1, 5)[:, None]
    np.testing.assert_allclose(
        evaluator.evaluate(unit_points),
        objective_function.evaluate_unit_points(unit_points),
        rtol=1e-14,
    )


def test_the_extrema_of_cosine_are_exact():
    unit_points = np.linspace(0, 1, 5)[:, None]
    _, evaluator = compile_scalar_function(lambda x: math.cos(math.pi * x), -2, 2)
    assert evaluator.evaluate(unit_points).tolist() == [1, -1, 1, -1, 1]
