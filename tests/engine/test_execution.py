"""`run_once` and `run_grid`: pinned results, the choice of backend, and the code fingerprint."""

import subprocess
import sys

import numpy as np
import pytest

import deatlas
from deatlas.engine.execution import BoundedFunction, run_once
from deatlas.engine.minimize_call import parse_minimize_call
from deatlas.optimizers.registry import METHODS, resolve_method
from deatlas.utils.fingerprint import compute_code_fingerprint

# For each method whose runs are the same on every processor: a cell, `fun` of `minimize`, and the
# errors and evaluations of a sweep. A change of these values invalidates users' seeded results.
PINNED_RESULTS = {
    "de": (
        {"F": 0.5, "cr": 0.9},
        0.021714520482716382,
        [0.12026450498583785, 0.02482915865786135],
        [400, 320],
    ),
    "pso": (
        {"w": 0.7, "c": 1.5},
        0.16275188666278495,
        [0.04111368701859155, 0.06540308724458432],
        [248, 400],
    ),
    "l-shade": (
        {"population_factor": 6, "p": 0.2},
        0.12490789103979624,
        [0.0360470062669214, 0.0008746245823507654],
        [235, 174],
    ),
    "cma-es": (
        {"population_factor": 2, "step": 0.2},
        0.0006149027714030921,
        [1.5091482445736297, 0.016528900605566676],
        [400, 101],
    ),
}


def rosenbrock(x):
    """Uses only sums and products, which every backend rounds alike."""
    return 100 * (x[1] - x[0] * x[0]) * (x[1] - x[0] * x[0]) + (1 - x[0]) * (1 - x[0])


@pytest.fixture(scope="module")
def problem():
    return deatlas.problem(rosenbrock, bounds=[(-2, 3)] * 2, f_min=0, f_max=12109)


@pytest.mark.parametrize("method", PINNED_RESULTS)
def test_seeded_runs_keep_their_results(problem, method):
    cell, expected_minimum, expected_errors, expected_evaluations = PINNED_RESULTS[method]
    for compile in (False, True):
        options = {"budget": 400, "seed": 1, "compile": compile}
        result = deatlas.minimize(problem, problem.bounds, method, **options)
        assert (result.fun, result.compiled) == (pytest.approx(expected_minimum, 1e-9), compile)
    runs = deatlas.sweep(problem, method=method, seeds=2, budget=400, target=0.05, **cell)
    assert runs["best"].tolist() == pytest.approx(expected_errors, 1e-9)
    assert runs["evaluations"].tolist() == expected_evaluations


@pytest.mark.parametrize(("last_bounds", "is_compiled"), [((-2, 3), True), ((1, 1), False)])
def test_an_equivalent_run_is_that_of_minimize_also_with_equal_bounds(last_bounds, is_compiled):
    problem = deatlas.problem(rosenbrock, bounds=[(-2, 3), last_bounds])
    keywords = {"budget": 300, "target": 1e-3, "w": 0.5}
    optimizer, stopping = parse_minimize_call(resolve_method("pso"), problem.dim, keywords)
    function = BoundedFunction.from_problem(problem)
    actual = run_once(optimizer, function, stopping, 2, compile="if_equivalent")
    expected = deatlas.minimize(problem, problem.bounds, "pso", seed=2, **keywords)
    assert actual.in_python != is_compiled
    trace = np.column_stack([actual.trace_evaluations, actual.trace_values])
    np.testing.assert_array_equal(trace, expected.trace)


@pytest.mark.parametrize("method", METHODS)
def test_the_code_fingerprint_covers_the_module_of_an_entry_point(method):
    optimizer = METHODS[method][0]()
    entry_point = getattr(optimizer, "entry_point", type(optimizer).__module__)
    module = entry_point.partition(":")[0]
    fingerprint = compute_code_fingerprint(*optimizer.modules)
    assert fingerprint != compute_code_fingerprint(*optimizer.modules, excluded=(module,))


def test_planning_imports_no_kernel():
    code = (
        "import sys\n"
        "from deatlas.engine import execution, minimize_call\n"
        "from deatlas.optimizers.registry import METHODS, resolve_method\n"
        "for name in METHODS: minimize_call.parse_minimize_call(resolve_method(name), 2, {})\n"
        "assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_python_run_does_not_deadlock_with_a_compilation_on_another_thread():
    code = """
import threading, time, deatlas
from deatlas.compiler.runtime.compiled_objective import compile_objective

problem, other = deatlas.problem("bbob:1", dim=2), deatlas.problem("sphere", dim=2)
thread = threading.Thread(target=compile_objective, args=[other.objective_function])
with problem.objective_function.evaluation_context():
    thread.start()
    time.sleep(0.5)  # until the thread waits to evaluate its function
    problem([0.0, 0.0])
thread.join()
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
