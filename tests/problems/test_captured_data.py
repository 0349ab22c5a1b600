"""Each call sees the data that a user's function captures as it is now, and then releases it."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest
from tuning.evaluation_clock import tune_reproducibly

import deatlas

BOUNDS = [(-5, 5)] * 2
QUIET = {"cores": 1, "progress": False}
ONE_CELL = {"F": 0.5, "cr": 0.9, "seeds": 2, "budget": 3000, **QUIET}


def build_function():
    """Return a function, and the array that sets the depth of a step away from its minimum."""
    depth = np.zeros(1)
    return lambda x: np.sum((x - 1) ** 2) - (depth[0] if x[0] > 3 else 0.0), depth


def test_sweep_sees_edited_data():
    function, depth = build_function()
    problem = deatlas.problem(function, bounds=BOUNDS)
    before = deatlas.sweep(problem, stop=False, **ONE_CELL)
    depth[0] = 50
    after = deatlas.sweep(problem, stop=False, **ONE_CELL)
    assert before["best_value"].tolist() == pytest.approx([0, 0], abs=0.1)
    assert after["best_value"].tolist() == pytest.approx([-46, -46], abs=0.1)
    assert after.equals(deatlas.sweep(function, bounds=BOUNDS, stop=False, **ONE_CELL))


def test_sweep_sees_edited_args_and_rescales():
    height = np.zeros(1)
    problem = deatlas.problem(lambda x, c: x @ x + c[0] * (x[0] > 4), bounds=BOUNDS, args=(height,))
    deatlas.sweep(problem, **ONE_CELL)
    height[0] = 30
    runs = deatlas.sweep(problem, **ONE_CELL)
    # The extremes are now 0 and 80.
    assert runs["best_value"].tolist() == pytest.approx((80 * runs["best"]).tolist())


@pytest.mark.slow
def test_tune_sees_edited_data():
    function, depth = build_function()
    problem = deatlas.problem(function, bounds=BOUNDS)
    deatlas.sweep(problem, **ONE_CELL)
    depth[0] = 50
    assert tune_reproducibly(problem, time_limit=0.5).fun == pytest.approx(-46, abs=0.1)


@pytest.mark.parametrize("name", ["rastrigin", "bbob:3"])
def test_a_bundled_problem_keeps_its_machine_code(name):
    problem = deatlas.problem(name, dim=2)
    assert problem.reload_data() is problem


@pytest.mark.parametrize(
    "function",
    [
        pytest.param(lambda x, data: x @ x + data[0], id="vector"),
        pytest.param(lambda x, data: print(end="") or x @ x + data[0], id="python"),
        pytest.param(lambda x, data: np.sum(x[x > 0]) + x @ x + data[0], id="scalar"),
    ],
)
def test_a_finished_sweep_releases_the_data(function):
    data = np.zeros(200_000)
    reference = weakref.ref(data)
    deatlas.sweep(function, bounds=BOUNDS, args=(data,), **ONE_CELL | {"budget": 64})
    del data
    gc.collect()
    assert reference() is None


def test_a_finished_sweep_keeps_no_copy_of_the_data():
    data = np.random.default_rng(0).random(300_000)
    options = {"bounds": BOUNDS, "f_min": 0, "f_max": 1e7, **ONE_CELL, "budget": 64}
    deatlas.sweep(lambda x: x @ x, **options)
    tracemalloc.start()
    try:
        deatlas.sweep(lambda x: np.sum((x[0] - data) ** 2) + x[1] ** 2, **options)
        gc.collect()
        retained_bytes = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert retained_bytes < data.nbytes / 2
