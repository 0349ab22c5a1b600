"""Each fallback to a slower backend names the operation, the file and the line."""

import functools
import inspect
import math

import numpy as np
import pandas as pd
import pytest
from scipy import special

import deatlas
from deatlas.compiler.frontend import elementwise_ops
from deatlas.compiler.objective_function import ObjectiveFunction
from deatlas.compiler.runtime.compiled_objective import compile_objective

SWEEP_OPTIONS = {
    "bounds": [(-1, 1)] * 3,
    "F": 0.5,
    "cr": 0.9,
    "seeds": 1,
    "budget": 640,
    "cores": 1,
}
SERIES, HISTORY, INTEGERS = pd.Series([1.0, 2, 3]), [], np.arange(3)


def find_location(function, fragment=""):
    """Return `file:line` of the first line of `function` that contains `fragment`."""
    lines, first_line = inspect.getsourcelines(function)
    offset = next(index for index, line in enumerate(lines) if fragment in line)
    return f"{__file__}:{first_line + offset}"


def build_objective_function(function):
    return ObjectiveFunction("f", function, True, (-1.0,) * 3, (1.0,) * 3)


@pytest.mark.parametrize(
    ("function", "operation"),
    [
        (lambda x: np.sum(x[x > 0]), "variable mask"),
        (lambda x: np.sum(x, where=x > 0), "`sum` with `where=`"),
        (lambda x: np.sum(x.astype(np.float32)), "conversion to float32"),
        (lambda x: np.linalg.det(np.outer(x, x)), "call of `det`"),
        (lambda x: np.linalg.norm(x, 3), "`ord=3`"),
        (lambda x: special.gammaln(x[0]), "call of `gammaln`"),
        (lambda x: math.gamma(x[0]), "call of `gamma`"),
        (lambda x: np.random.rand() + x[0], "`rand`"),
        (lambda x: print(x) or x[0], "call of `print`"),
        (lambda x: len(f"{x[0]:.2f}"), "text formatting"),
        (lambda x: np.sum(SERIES**2) + x[0], "arithmetic on an object of type Series"),
        (lambda x: HISTORY.append(x), "write to a captured list"),
        (lambda x: INTEGERS.fill(1), "read-only"),
        (lambda x: sum(range(int(9 * x[0]))), "loop count"),
        (lambda x: np.sort(np.tile(x, 30))[0], "sort of 90 values"),
        (lambda x: x.tolist()[0], "attribute `tolist`"),
        (lambda x: int(9 * x[0]) & 3, "`bitwise_and` on integers"),
        (lambda x: sum(x[0] * k for k in range(10**4)), "more than 12,000 operations"),
        (lambda x: np.sum(np.ones(10**7) * x[0]), "10,000,000 elements"),
        (lambda x: x[7], "IndexError"),
    ],
)
def test_the_tracer_names_the_operation_and_its_line(function, operation):
    error = build_objective_function(function).trace_result
    assert operation in error.reason.partition(" in `lambda")[0].partition(" in `(lambda")[0]
    assert error.location == f"{__file__}:{function.__code__.co_firstlineno}"


def count_halvings(value):
    count = 0
    while value > 1e-3:
        value, count = value / 2, count + 1
    return count


def loop_objective(x):
    return np.sum(x * x) + count_halvings(abs(x[0]) * 1e50) / 1000


def test_sweep_reports_the_innermost_line_once(capsys):
    deatlas.sweep(loop_objective, f_min=0, f_max=4, **SWEEP_OPTIONS)
    notes = capsys.readouterr().err
    assert notes.count("loop_objective falls back to the numba backend") == 1
    assert f"`while value > 1e-3:` at {find_location(count_halvings, 'while')}" in notes


def noisy_objective(x):
    value = np.sum(x * x)
    return value + np.random.normal()


def test_a_noisy_function_has_a_reason_for_each_backend():
    simd_reason, numba_reason = compile_objective(
        build_objective_function(noisy_objective)
    ).fallback_reasons
    assert "`normal`" in simd_reason
    assert simd_reason.endswith(find_location(noisy_objective, "normal"))
    assert "noise" in numba_reason
    assert numba_reason.endswith(find_location(noisy_objective))


class NoisyModel:
    def __call__(self, x):
        return noisy_objective(x)


@pytest.mark.parametrize(
    ("function", "definition"),
    [
        (functools.partial(noisy_objective), noisy_objective),
        (NoisyModel(), NoisyModel.__call__),
        (NoisyModel().__call__, NoisyModel.__call__),
    ],
)
def test_a_reason_without_a_line_names_the_definition(function, definition):
    reasons = compile_objective(build_objective_function(function)).fallback_reasons
    assert reasons[1].endswith(find_location(definition))


@pytest.mark.slow
@pytest.mark.parametrize(
    "squared_radius", [9, 1e-2], ids=["at the validation points", "during a run"]
)
def test_a_mismatch_is_reported_with_both_values(monkeypatch, capsys, squared_radius):
    def step_objective(x):
        return x @ x + 0.1 * np.sign(x @ x - squared_radius)

    monkeypatch.setitem(
        elementwise_ops.UFUNCS, "sign", lambda x: elementwise_ops.where(x < 0, -0.5, 1.0)
    )
    deatlas.sweep(
        step_objective, f_min=-0.1, f_max=4, stop=False, **SWEEP_OPTIONS | {"budget": 3000}
    )
    (reason,) = (line for line in capsys.readouterr().err.splitlines() if "rejected" in line)
    assert "The SIMD backend rejected a compiled value of" in reason
    assert "where Python gives" in reason
    assert reason.endswith(find_location(step_objective))


@pytest.mark.slow
def test_classify_keeps_the_reason_in_its_notes():
    def masked_objective(x):
        return np.sum(x[x > 0])

    result = deatlas.classify(
        masked_objective, bounds=[(-1, 1)] * 4, seeds=1, cores=1, progress=False
    )
    assert sum(find_location(masked_objective, "return") in note for note in result.notes) == 1


def test_the_simd_backend_has_no_reason(capsys):
    deatlas.sweep(lambda x: x @ x, f_min=0, f_max=3, **SWEEP_OPTIONS)
    assert "backend" not in capsys.readouterr().err
