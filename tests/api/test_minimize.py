import math

import numpy as np
import pytest
from scipy.optimize import Bounds, OptimizeResult

import deatlas
from deatlas import problem as find_problem
from deatlas.api.minimization import minimize
from deatlas.engine.minimize_call import get_default_options
from deatlas.optimizers.registry import METHODS, resolve_method
from deatlas.tuning.measured_defaults import load_best_defaults
from deatlas.utils.errors import DeatlasError

BOX = [(-3, 3), (0, 5)]


def sphere(x):
    return np.sum((x - 1) ** 2)


def run_minimize(f=sphere, bounds=BOX, method="egl", **options):
    return minimize(f, bounds, method, **{"budget": 400, "seed": 0} | options)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dim", [1, 3])
def test_every_method_minimizes_a_sphere(method, dim):
    result = minimize(sphere, [(-3, 3)] * dim, method, budget=20_000, seed=0, target=1e-3)
    assert isinstance(result, OptimizeResult)
    assert result.success
    assert result.fun == sphere(result.x) <= 1e-3
    assert result.trace[-1].tolist() == [result.nfev, result.fun]


def test_the_callback_sees_each_improvement():
    reports = []
    result = run_minimize(callback=reports.append)
    assert [[step.nfev, sphere(step.x)] for step in reports] == result.trace.tolist()
    assert (result.nfev, result.success) == (400, True)


@pytest.mark.parametrize("callback", [lambda progress: True, lambda progress: next(iter(()))])
def test_the_callback_can_stop_the_run(callback):
    result = run_minimize(callback=callback)
    assert (result.nfev, result.success) == (1, False)
    assert "callback" in result.message


def test_a_missed_target_or_no_value_at_all_is_no_success():
    assert not run_minimize(target=-1).success
    result = run_minimize(lambda x: np.nan)
    assert (result.success, result.fun, result.trace.shape) == (False, np.inf, (0, 2))


def test_the_seed_that_was_drawn_reproduces_the_run():
    first = run_minimize(seed=None)
    assert np.array_equal(run_minimize(seed=first.seed).trace, first.trace)


def test_equivalent_functions_and_bounds_give_the_same_run():
    def modify_argument(x):
        x -= 1
        return np.array([np.sum(x**2)])

    result = run_minimize(modify_argument, Bounds([-3, 0], [3, 5]), "EGL", budget=np.int64(400))
    assert np.array_equal(result.x, run_minimize().x)


def test_an_error_in_the_function_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        run_minimize(lambda x: 1 / 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"f": 3}, "f should be callable"),
        ({"f": lambda x: x}, "one real number"),
        ({"f": lambda x: None}, "one real number, got None"),
        ({"callback": 3}, "callback should be callable"),
        ({"bounds": (-1, 1)}, "pair for each coordinate"),
        ({"bounds": []}, "such a pair"),
        ({"bounds": [(0, 1), (2,)]}, "such a pair"),
        ({"bounds": [(0, 1), (1, 0)]}, "lower <= upper, but item 1 is"),
        ({"bounds": [(0, np.inf)]}, "bounds should be a finite"),
        ({"bounds": [(0, None)]}, "bounds should be a valid number"),
        ({"bounds": [(0, 1e-320)]}, "at least 1e-150 wide"),
        ({"bounds": [(0, 1)] * 1001}, "1 to 1,000 pairs"),
        ({"method": "apwgnn"}, "did you mean 'ap-wgnn'"),
        ({"budget": 0}, "budget should be greater"),
        ({"budget": 10.5}, "budget should be a valid integer"),
        ({"seed": -1}, "seed should be greater"),
        ({"target": np.nan}, "target should be a finite"),
        ({"threshold": 0.1}, "threshold is a setting of sweeps"),
        ({"step": 3}, "did you mean 'steps'"),
        ({"method": "ap-wgnn", "archive": 10**6}, "archive should be less"),
    ],
)
def test_an_invalid_argument_raises_an_error_that_names_it(arguments, message):
    with pytest.raises(DeatlasError, match=message):
        run_minimize(**arguments)


def rosenbrock(x, steepness):
    return steepness * (x[1] - x[0] * x[0]) * (x[1] - x[0] * x[0]) + (1 - x[0]) * (1 - x[0])


@pytest.mark.parametrize("target", [None, 1e-3])
@pytest.mark.parametrize("method", ["auto", "de", "pso", "l-shade", "cma-es"])
def test_a_compiled_search_is_the_same_search(method, target):
    """The function has only sums and products, which every backend rounds alike."""
    reports, common = [], {"args": (100.0,), "budget": 1501, "seed": 1, "target": target}
    expected = minimize(rosenbrock, [(-2, 3)] * 2, method, **common)
    actual = minimize(
        rosenbrock, [(-2, 3)] * 2, method, compile=True, callback=reports.append, **common
    )
    assert (actual.pop("compiled"), expected.pop("compiled")) == (True, False)
    np.testing.assert_equal(dict(actual), dict(expected))
    assert [[report.nfev, report.fun] for report in reports] == expected.trace.tolist()


def test_a_compiled_search_keeps_fixed_coordinates_and_takes_problems():
    result = minimize(lambda x: x @ x, [(2, 2), (-1, 1)], compile=True, seed=0)
    assert result.compiled and result.x == pytest.approx([2, 0], abs=1e-6)
    for name in ("bbob:10", "rastrigin"):
        problem = find_problem(name, dim=4)
        result = minimize(problem, problem.bounds, compile=True, seed=0)
        assert result.compiled and result.fun == problem(result.x) < problem.f_min + 1e-8


def test_what_cannot_be_compiled_runs_in_python_with_a_warning():
    calls = []

    def count_calls(x):
        calls.append(x)
        return x @ x

    for f, method, part in (
        (count_calls, "auto", "count_calls"),
        (np.sum, "l-srtde", "the method"),
    ):
        with pytest.warns(UserWarning, match=f"{part} cannot be compiled"):
            result = minimize(f, [(0, 1)] * 2, method, compile=True, budget=99)
        assert (result.compiled, result.nfev) == (False, 99)


@pytest.mark.parametrize("seed", range(3))
def test_the_default_solves_a_sum_of_decays(seed):
    """Its rosenbrock is long and bent, and swapping the two terms gives another."""
    times = np.linspace(0, 1.15, 24)
    heights = 0.9 * np.exp(-3 * times) + 1.6 * np.exp(-5 * times)

    def compute_residual(b):
        return np.sum((b[0] * np.exp(-b[1] * times) + b[2] * np.exp(-b[3] * times) - heights) ** 2)

    box = [(0, 4), (0, 12), (0, 6), (0, 20)]
    assert minimize(compute_residual, box, seed=seed, target=1e-14, compile=True).success


def test_compiling_changes_nothing_about_a_function_that_fails_somewhere():
    with pytest.warns(UserWarning, match="cannot be compiled"):
        result = minimize(
            lambda x: x[0] - math.log(x[0]), [(0, 3)], "l-shade", compile=True, seed=0
        )
    assert result.x == pytest.approx([1])
    with pytest.raises(ValueError, match="positive input") as caught:
        minimize(lambda x: math.log((x[0] - 0.123) ** 2 - 1e-12), [(0, 1)], compile=True, seed=0)
    assert type(caught.value) is ValueError


@pytest.mark.parametrize("method", ["de", "cma-es"])
def test_the_defaults_are_the_best_bundled_cell_and_options_override_them(method):
    def compute_minimum(**options):
        return minimize(lambda x: x @ x, [(-1, 2)] * 2, method, budget=300, seed=0, **options).fun

    defaults = get_default_options(resolve_method(method), 2)
    assert any(cell.items() <= defaults.items() for cell in load_best_defaults(method))
    assert compute_minimum() == compute_minimum(**defaults) != compute_minimum(population=10)


@pytest.mark.filterwarnings("ignore:The search runs in Python")
@pytest.mark.parametrize("compile", [False, True])
@pytest.mark.parametrize("wrap", [lambda peak: peak, deatlas.problem])
def test_a_maximization_problem_is_maximized(compile, wrap):
    import ioh

    ioh.wrap_problem(
        lambda x: 5 - float(np.sum(np.square(x))),
        "summit",
        ioh.ProblemClass.REAL,
        optimization_type=ioh.OptimizationType.MAX,
        lb=-3,
        ub=3,
    )
    peak = wrap(ioh.get_problem("summit", dimension=2, problem_class=ioh.ProblemClass.REAL))
    assert peak([1, 0]) == 4
    result = minimize(peak, peak.bounds, "de", seed=0, target=4.999, compile=compile)
    assert result.success
    assert 4.999 <= result.fun == result.trace[-1, 1] == peak(result.x)


@pytest.mark.parametrize("compile", [False, True])
def test_minus_infinity_is_never_the_best_value(compile):
    def compute_logarithm(x):
        return np.log(np.sum(np.maximum(np.abs(x) - 0.2, 0)))

    options = {"seed": 0, "budget": 500, "target": -50, "compile": compile}
    with np.errstate(divide="ignore"):
        result = minimize(compute_logarithm, [(-1, 1)] * 2, "de", **options)
    assert np.isfinite(result.fun) and not result.success


def test_a_budget_too_small_to_converge_is_no_success():
    result = minimize(lambda x: x @ x, [(-5, 5)] * 30, "de", budget=5, seed=0)
    assert not result.success and "too small" in result.message


def test_a_search_is_repeated_after_a_wrong_translation(monkeypatch):
    from deatlas.compiler.frontend import elementwise_ops

    def compute_dent(x):
        return abs(x[0] - 0.3) + abs(x[1]) + 0.1 * np.sign((x[0] - 0.3) ** 2 + x[1] ** 2 - 1e-3)

    monkeypatch.setitem(
        elementwise_ops.UFUNCS, "sign", lambda x: elementwise_ops.where(x < 0, -5.0, 1.0)
    )
    result = minimize(compute_dent, [(-1, 1)] * 2, "de", seed=0, target=-0.2, compile=True)
    assert result.compiled and not result.success
    assert result.fun == pytest.approx(-0.1) and result.trace[:, 1].min() >= -0.1
