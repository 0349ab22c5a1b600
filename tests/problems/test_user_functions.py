"""Functions as users write them, with their typical errors."""

import math
from functools import partial

import ioh
import numba
import numpy as np
import pytest
from scipy import optimize

import deatlas
from deatlas import DeatlasError
from deatlas.compiler.runtime import compiled_objective
from deatlas.compiler.runtime.compiled_objective import (
    Backend,
    CompiledObjective,
    compile_objective,
)
from deatlas.compiler.runtime.validation import Validator
from deatlas.problems.normalization import compute_errors, compute_extrema
from deatlas.problems.resolver import resolve_function

SHIFT, CENTER = 0.25, np.array([0.1, -0.2, 0.3])
QUICK_OPTIONS = {"F": 0.5, "cr": (0.1, 0.9), "seeds": 2, "budget": 2000, "progress": False}


def helper(t, scale=2):
    return math.sin(scale * t) + SHIFT


def with_helper(x1, x2):
    return helper(x1) * helper(x2, scale=3)


def with_branches(x, y):
    if x > 0 and y > 0:
        return math.log(1 + x * y)
    elif abs(x) < 0.5:
        return max(x, y, 0.1) ** 2
    return min(float(x) % 0.7, round(y))


def with_inner_import(x, y):
    from math import cos

    return cos(x) + math.pow(y, 2) + math.atan2(y, 3) + math.log(5 + x, 2)


def with_loop(x):
    total = 0.0
    for i in range(len(x) - 1):
        total += (x[i] - x[i + 1]) ** 2 + math.cos(x[i])
    return total


def with_arrays(x):
    x = np.asarray(x, dtype=float)
    work = np.zeros(len(x))
    work[:] = np.where(x > 0, x, -2 * x)
    work += np.clip(x, -0.5, 0.5) * (x < 0.2)
    return float(np.linalg.norm(work) + np.prod(np.cos(x)) + np.max(np.abs(x)) + x @ x)


def with_unpacking(v):
    x, y = v
    return x * x + 2 * y * y


def with_while(x, y):
    steps, value = 0, abs(x) + abs(y) + 1
    while value < 1e3:
        steps, value = steps + 1, value * 1.01
    return helper(steps * 0.01)


def with_bare_except(x, y):
    try:
        return math.gamma(x + 3) + y
    except:  # noqa: E722
        return 1e10


class Spring:
    stiffness = 5

    def __call__(self, x, y):
        return math.cos(self.stiffness * math.hypot(x, y))


class Simulator:
    def __call__(self, x):
        return float(str(x[0] ** 2 + x[1] ** 2))


@pytest.mark.parametrize(
    ("code", "tile", "backend"),
    [
        (with_helper, 2, "SIMD"),
        (with_branches, 2, "SIMD"),
        (with_inner_import, 2, "SIMD"),
        (with_loop, None, "SIMD"),
        (with_arrays, None, "SIMD"),
        (with_unpacking, 2, "SIMD"),
        (numba.njit(with_loop), None, "SIMD"),
        (partial(helper, scale=5), 1, "SIMD"),
        (lambda x: x[0] ** 2 + np.sin(x[1]), 2, "SIMD"),
        (lambda x: np.sum((x - CENTER) ** 2), 3, "SIMD"),
        (lambda x: sum(abs(t) ** 1.5 for t in x), None, "SIMD"),
        (lambda a, b, c, d, e: a * b + c * d + e, 5, "SIMD"),
        (lambda x: sum(int(5 * t) ** 2 for t in x[np.arange(len(x), dtype=int)]), None, "SIMD"),
        (Spring(), 2, "SIMD"),
        (with_while, 2, "numba"),
        (lambda x: np.cos(np.sort(x))[1] + np.exp(len(x)) * x[0], None, "SIMD"),
        (lambda x: x[np.argsort(x)[1]] + np.exp(len(x)) * x[0], None, "numba"),
        (with_bare_except, 2, "numba"),
        (Simulator(), 2, "Python"),
        (optimize.rosen, None, "SIMD"),
    ],
)
def test_selects_the_fastest_correct_backend(code, tile, backend):
    function = resolve_function(code, bounds=(-1, 1))
    objective_function = function.get_objective_function(12)
    objective = compile_objective(objective_function)
    assert (function.tile, objective.backend) == (tile, backend)
    points = np.random.default_rng(1).random((300, objective_function.arity))
    assert objective.evaluate(points) == pytest.approx(
        objective_function.evaluate_unit_points(points), rel=1e-11, abs=1e-13
    )


def test_all_backends_give_the_same_runs(monkeypatch):
    def run_sweep():
        return deatlas.sweep(
            with_unpacking, bounds=[(-1, 2), (0, 3)], f_min=0, f_max=22, **QUICK_OPTIONS
        )

    simd_result = run_sweep()
    for backend in (Backend.NUMBA, Backend.PYTHON):
        monkeypatch.setattr(
            compiled_objective,
            "_compile_fastest",
            lambda validator, _, backend=backend: CompiledObjective(validator, backend),
        )
        assert run_sweep().equals(simd_result)


def test_the_numba_and_simd_backends_share_their_math_functions():
    def code(x, y):
        return math.cos(9 * x) * np.sin(y) + exp(x * y) + math.sin(1e20 * y)

    exp = np.exp
    objective_function = resolve_function(code, bounds=(-3, 3)).get_objective_function(2)
    points = np.random.default_rng(0).random((500, 2))
    simd_result = CompiledObjective(Validator(objective_function), Backend.SIMD).evaluate(points)
    assert (
        CompiledObjective(Validator(objective_function), Backend.NUMBA).evaluate(points)
        == simd_result
    ).all()


def test_a_copy_of_a_catalogue_function_has_the_same_program():
    def copy(x, y):
        return 20 + x**2 + y**2 - 10 * math.cos(2 * math.pi * x) - 10 * math.cos(2 * math.pi * y)

    copied, original = resolve_function(copy, bounds=(-5.12, 5.12)), resolve_function("rastrigin")
    assert (
        copied.get_objective_function(2).program.instructions
        == original.get_objective_function(2).program.instructions
    )
    assert compute_extrema(copied.create_problem(2)) == pytest.approx((0, original.f_max), abs=1e-9)


def test_an_ioh_problem_provides_its_bounds_and_dimension():
    problem = ioh.get_problem(1, 1, 5)
    runs = deatlas.sweep(problem, **QUICK_OPTIONS | {"budget": 300})
    assert runs["dim"].unique().tolist() == [5]
    assert compute_extrema(resolve_function(problem).create_problem(5))[0] == pytest.approx(
        problem.optimum.y, abs=1e-3
    )


def test_odd_tiles_use_the_nearest_dimension_and_log_it(capsys):
    runs = deatlas.sweep(
        lambda a, b, c: a + b * c, bounds=(0, 1), **QUICK_OPTIONS | {"progress": True}
    )
    assert runs["dim"].unique().tolist() == [15, 33, 63]
    assert "tile of 3 coordinates, so it runs at D = 15, 33, 63" in capsys.readouterr().err


def test_code_that_runs_in_python_gets_a_time_estimate(capsys):
    deatlas.sweep(Simulator(), bounds=(0, 1), dim=2, **QUICK_OPTIONS | {"progress": True})
    assert "runs in Python on one core: roughly" in capsys.readouterr().err


def test_a_wrong_estimate_is_corrected_and_the_sweep_repeated(monkeypatch, capsys):
    from deatlas.problems import normalization

    expected = deatlas.sweep(with_unpacking, bounds=(-1, 1), dim=2, stop=False, **QUICK_OPTIONS)
    search = normalization.search_extremum

    def search_with_bias(objective, sign, level, hints):
        extremum = search(objective, sign, level, hints)
        return extremum._replace(value=extremum.value + 0.1 * (sign == 1 and not hints))

    monkeypatch.setattr(normalization, "search_extremum", search_with_bias)
    options = QUICK_OPTIONS | {"progress": True}
    assert deatlas.sweep(with_unpacking, bounds=(-1, 1), dim=2, stop=False, **options).equals(
        expected
    )
    assert "below its estimated minimum of 0.1; starting again" in capsys.readouterr().err


def test_one_tile_below_a_given_minimum_stops_the_sweep_and_is_named():
    with pytest.raises(
        DeatlasError, match=r"sphere is 0\.\d+ at x = \(.*below its given minimum of 1"
    ):
        deatlas.sweep("sphere", f_min=1, dim=64, **QUICK_OPTIONS)


def raises_in_a_corner(x, y):
    if x > 0.99 and y < -0.99:
        raise RuntimeError("the solver diverged")
    return y - x


def raises_near_the_minimum(x, y):
    if x * x + y * y < 1e-6:
        raise RuntimeError("too close")
    return x * x + y * y


@pytest.mark.parametrize(
    ("code", "overrides", "message"),
    [
        (raises_in_a_corner, {}, r"raised RuntimeError: the solver diverged at x = \(1, -1\)"),
        (raises_near_the_minimum, {"f_min": 0, "f_max": 2}, r"RuntimeError: too close at x = \("),
        (lambda x, y: math.sqrt(x) + y, {}, r"got -1.0 at x = \(-1, -1\)"),
        (lambda x: x**2, {}, "must return one real number, but returned 2 values"),
        (lambda x, y: None, {}, "returned None"),
        (lambda x, y: [x, [y]], {}, "returned 2 values"),
        (lambda x, y: x * 1j, {}, "must return one real number"),
        (lambda x, y: 3, {}, r"is constant \(3\)"),
        (lambda x, y: math.sin(x) ** 2 + math.cos(x) ** 2, {}, "is constant"),
        (lambda x, y: math.nan, {}, "NaN or infinite at every sampled point"),
        (with_unpacking, {"bounds": (5, -5)}, r"lower <= upper, but item 0 is \(5, -5\)"),
        (with_unpacking, {"bounds": (0, math.inf)}, "bounds should be a finite number"),
        (with_unpacking, {"bounds": None}, "needs bounds"),
        (with_unpacking, {"bounds": (1, 2, 3)}, r"bounds should be \(low, high\)"),
        (with_helper, {"bounds": [(0, 1)] * 3}, "2 coordinates, but 3 pairs of bounds"),
        (with_unpacking, {"f_min": 3, "f_max": 1}, "must be below f_max"),
        (with_unpacking, {"f_min": 30}, "must be below f_max"),
    ],
)
def test_an_error_message_names_the_cause(code, overrides, message):
    with pytest.raises(DeatlasError, match=message):
        deatlas.sweep(code, dim=2, stop=False, **{"bounds": (-1, 1)} | overrides | QUICK_OPTIONS)


@pytest.mark.parametrize("body", ["SCALE * x + y", "float(str(SCALE * x + y))"])
def test_an_edit_invalidates_every_cache(tmp_path, monkeypatch, body):
    monkeypatch.setattr("sys.dont_write_bytecode", False)
    main, helpers = tmp_path / "my.py", tmp_path / "my_helpers.py"

    def load_and_evaluate(scale, extra=""):
        helpers.write_text(f"SCALE = {scale}\n")
        main.write_text(f"from my_helpers import SCALE\ndef f(x, y):\n    return {body}{extra}\n")
        problem = resolve_function(f"{main}:f", bounds=(0, 1), f_min=0, f_max=10).create_problem(2)
        return problem.fingerprint, compute_errors(problem, np.ones((1, 2)))[0]

    first, helper_edited, file_edited = (
        load_and_evaluate(1),
        load_and_evaluate(4),
        load_and_evaluate(4, " + 1"),
    )
    assert [first[1], helper_edited[1], file_edited[1]] == pytest.approx([0.2, 0.5, 0.6])
    assert len({first[0], helper_edited[0], file_edited[0]}) == 3
    assert load_and_evaluate(1, "  # a comment") == first
