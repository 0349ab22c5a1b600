"""A user's optimiser makes the same runs whether or not it is compiled."""

import inspect
import re

import numpy as np
import pandas as pd
import pytest

import deatlas

BOX = [(-5, 5)] * 2
QUIET = {"cores": 1, "progress": False}


def force_python(search):
    def search_in_python(f, rng):
        print(end="")
        search(f, rng)

    return search_in_python


def find_line(function, text):
    lines, first = inspect.getsourcelines(function)
    offset = next(index for index, line in enumerate(lines) if text in line)
    return f"test_user_defined_compiled.py:{first + offset}"


def count_steps(x):
    return np.sum(np.floor(np.abs(x))) + 0.01 * abs(x[0] - 1.5)


def narrow_box(f, rng):
    best, best_value = f.lower.copy(), np.inf
    while True:
        for _ in range(1100):
            point = f.lower + (f.upper - f.lower) * rng.random(f.dim)
            value = f(point)
            if value < best_value:
                best, best_value = point, value
        radius = (f.upper - f.lower) / 8
        f.lower[:], f.upper[:] = best - radius, best + radius


def run_unsupported_step(f, rng, change=0):
    """Each `change` does what numba cannot, after the trial run that validates compiling."""
    point, state, scale = np.zeros(f.dim), 1, 1.0
    value = f(point)
    for step in range(f.budget):
        trial = point + scale * rng.normal(0.0, 0.3, f.dim)
        if step > 1200:
            if change == 0:
                try:
                    scale = 1 / (step - 1300)
                except ZeroDivisionError:
                    scale = 0.5
            elif change == 1:
                state *= 3
                scale = 1e-3 * (1 + state % 7)
            elif change == 2:
                trial[0] = np.nan if step % 2 else trial[0]
            else:
                rng.normal(0.0, 1300.0 - step)
        trial_value = f(trial)
        if trial_value < value:
            point, value = trial, trial_value


def test_changing_the_box_in_place_does_not_move_the_points():
    options = {"dim": 2, "seeds": 2, "budget": 5000} | QUIET
    actual = deatlas.sweep("bbob:1", method=narrow_box, **options)
    expected = deatlas.sweep("bbob:1", method=force_python(narrow_box), **options)
    actual, expected = (runs.drop(columns="method") for runs in (actual, expected))
    pd.testing.assert_frame_equal(actual, expected, atol=1e-12, check_dtype=False)


def test_a_sweep_repeats_in_python_the_runs_that_numba_cannot_finish(capsys):
    def run_unsupported_step_in_python(f, rng, change=0):
        print(end="")
        run_unsupported_step(f, rng, change)

    options = {"change": [0, 1, 2], "dim": 2, "seeds": 2, "budget": 2000}
    actual = deatlas.sweep("bbob:8", method=run_unsupported_step, **options)
    notes = capsys.readouterr().err
    expected = deatlas.sweep("bbob:8", method=run_unsupported_step_in_python, **options | QUIET)
    actual, expected = (runs.drop(columns="method") for runs in (actual, expected))
    pd.testing.assert_frame_equal(actual, expected, atol=1e-12, check_dtype=False)
    for operation, text in (("`/`", "1 / "), ("`*`", "state *= "), ("`f`", "= f(trial)")):
        assert re.search(
            f"{re.escape(operation)} at .*{find_line(run_unsupported_step, text)}", notes
        )


def test_minimize_repeats_a_run_and_reports_pythons_error():
    options = {"budget": 1500, "seed": 3}
    expected = deatlas.minimize(count_steps, BOX, run_unsupported_step, **options)
    with pytest.warns(UserWarning, match=find_line(run_unsupported_step, "1 / ")):
        actual = deatlas.minimize(count_steps, BOX, run_unsupported_step, compile=True, **options)
    assert not actual.compiled
    assert (actual.nfev, actual.trace.tolist()) == (1500, expected.trace.tolist())


@pytest.mark.slow
def test_an_invalid_distribution_is_an_error_as_in_python():
    with pytest.raises(deatlas.DeatlasError, match="scale < 0"):
        deatlas.minimize(
            count_steps, BOX, run_unsupported_step, change=3, budget=1500, compile=True
        )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The search runs in Python")
def test_an_integer_coordinate_reaches_the_function_exactly():
    def try_integers(f, rng):
        for value in range(50):
            f(np.full(f.dim, float(value)))

    result = deatlas.minimize(lambda x: abs(int(x[0]) - 1), [(0, 49)], try_integers, compile=True)
    assert (result.fun, result.x.tolist()) == (0, [1])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The search runs in Python")
def test_an_optimizer_catches_the_functions_errors_when_compiled_too():
    def skip_failures(f, rng):
        while True:
            try:
                f(f.lower + (f.upper - f.lower) * rng.random(f.dim))
            except Exception:
                continue

    def raise_in_interval(x):
        if 1 < x[0] < 1.05:
            raise ValueError("in the strip")
        return x @ x

    expected, actual = (
        deatlas.minimize(raise_in_interval, BOX, skip_failures, budget=900, seed=0, compile=flag)
        for flag in (False, True)
    )
    assert (actual.fun, actual.nfev) == (expected.fun, 900)


def choose_point(f, rng):
    f(f.lower + rng.choice(3))


def print_value(f, rng):
    print(f(f.lower), end="")


def call_helper(f, rng):
    f(f.lower)
    choose_point(f, rng)


def store_attribute(f, rng):
    f.best = f(f.lower)


@pytest.mark.parametrize(
    ("method", "operation", "location"),
    [
        (choose_point, "`choice`", find_line(choose_point, "choice")),
        (print_value, "`print`", find_line(print_value, "print(f")),
        (call_helper, "`choice`", find_line(choose_point, "choice")),
        (store_attribute, "`best`", find_line(store_attribute, "best")),
    ],
)
def test_a_fallback_names_the_operation_and_its_line(method, operation, location):
    with pytest.warns(UserWarning, match=f"{operation}.* at .*{location}"):
        deatlas.minimize(count_steps, BOX, method, compile=True)
