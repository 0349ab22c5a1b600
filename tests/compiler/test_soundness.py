"""Soundness of compilation, on code that a compiler could easily mistranslate."""

import math
import warnings
from dataclasses import dataclass
from itertools import pairwise
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import deatlas
from deatlas import DeatlasError
from deatlas.api.sweeps import prepare_sweep
from deatlas.compiler.frontend import elementwise_ops
from deatlas.compiler.runtime.compiled_objective import compile_objective
from deatlas.problems.normalization import compute_extrema
from deatlas.problems.resolver import resolve_function

SINGLE_CELL_OPTIONS = {
    "F": 0.5,
    "cr": 0.9,
    "seeds": 2,
    "budget": 3000,
    "cores": 1,
    "progress": False,
}
SIZES, PRICES = np.array([12.0, 7, 11, 8, 9]), np.array([24.0, 13, 23, 15, 16])
SHOCKS = 0.8 * np.random.default_rng(1).normal(size=60)
TABLE = pd.DataFrame({"t": [0.0, 1, 2], "y": [1.0, 0.5, 0.2]})
ROTATION = np.linalg.qr(np.random.default_rng(0).normal(size=(9, 9)))[0]


def knapsack(x):
    packed = np.array(x, dtype=int)
    return 0.0 if packed @ SIZES > 26 else -(packed @ PRICES)


def log_with_handler(x, y):
    try:
        return math.log((x - 1) ** 2 + (y - 1) ** 2 - 0.5) ** 2
    except ValueError:
        return 1000.0


def log_of_sqrt(x, y):
    return -np.log(1 + np.sqrt((x - 1) ** 2 + (y - 1) ** 2 - 0.5))


def garch_loss(p):
    variances = [SHOCKS.var()] * 2
    for older, last in pairwise(SHOCKS[:-1]):
        news = p[1] * last**2 + p[2] * older**2
        variances.append(p[0] + news + p[3] * variances[-1] + p[4] * variances[-2])
    return np.sum(np.log(variances) + SHOCKS**2 / np.array(variances)) / 2


def garch(p, slope=1e3):
    if p[0] <= 0 or p[1:].sum() >= 1:
        return 1e3 + slope * p[1:].sum()
    try:
        loss = garch_loss(p)
        return loss if np.isfinite(loss) else 1e4
    except Exception:
        return 1e4


def test_integer_conversion_truncates():
    function = resolve_function(knapsack, bounds=[(0, 3.99)] * 5)
    choices = np.indices([4] * 5).reshape(5, -1).T
    assert compute_extrema(function.create_problem(5))[0] == min(map(knapsack, choices)) == -51
    runs = deatlas.sweep(knapsack, bounds=[(0, 3.99)] * 5, f_min=-51, dim=5, **SINGLE_CELL_OPTIONS)
    assert runs["best_value"].tolist() == [-51, -51]


def test_an_except_branch_gives_its_value():
    problem = resolve_function(log_with_handler, bounds=(-5, 5)).create_problem(2)
    assert compile_objective(problem.objective_function).backend == "SIMD"
    assert compute_extrema(problem) == pytest.approx((0, 1000), abs=1e-9)


def test_nan_under_a_logarithm_never_wins():
    runs = deatlas.sweep(log_of_sqrt, bounds=(-5, 5), dim=2, stop=False, **SINGLE_CELL_OPTIONS)
    assert runs["best_value"].tolist() == pytest.approx([log_of_sqrt(-5, -5)] * 2)


@pytest.mark.parametrize("slope", [1e3, 0])
def test_a_small_feasible_region_inside_try_is_optimised(slope):
    stationary = optimize.LinearConstraint([0, 1, 1, 1, 1], ub=1)
    box = [(1e-6, 1), *[(0, 1)] * 4]
    reference = optimize.minimize(garch_loss, [0.1] * 5, bounds=box, constraints=stationary).fun
    problem = resolve_function(garch, bounds=[(0, 1)] * 5, args=slope).create_problem(5)
    assert compile_objective(problem.objective_function).backend == "SIMD"
    assert compute_extrema(problem)[0] == pytest.approx(reference, abs=1e-3)


def log_after_loop(x):
    steps = 0
    while steps < 100 * x[1]:
        steps += 1
    return steps / 1000 + math.log((x[0] - 1.1) ** 2 + (x[1] - 1) ** 2 - 0.001) ** 2


@pytest.mark.parametrize(
    ("code", "expected_backend"),
    [(log_after_loop, "numba"), (lambda x: math.sqrt((x[0] - 1.1) ** 2 + x[1] - 1e-4), "SIMD")],
)
def test_a_domain_error_in_a_small_region_stops_the_sweep(code, expected_backend):
    assert (
        compile_objective(
            resolve_function(code, bounds=[(0, 5)] * 2).get_objective_function(2)
        ).backend
        == expected_backend
    )
    with pytest.raises(DeatlasError, match="raised ValueError: expected a"):
        deatlas.sweep(
            code,
            bounds=[(0, 5)] * 2,
            f_min=0,
            f_max=1e3,
            dim=2,
            stop=False,
            **SINGLE_CELL_OPTIONS | {"seeds": 20},
        )


@dataclass
class Model:
    times: np.ndarray
    scale: float = 2.0

    @property
    def squares(self):
        return self.times**2

    def loss(self, x):
        return np.sum((x[0] * self.squares - self.scale * x[1]) ** 2)


class Pair(NamedTuple):
    low: float
    high: float


def modify_through_view(x):
    view = x[1:]
    view *= 2
    x[0] += x[2]
    return x.dot(x)


def catch_runtime_warning(x):
    with warnings.catch_warnings(action="error"):
        try:
            return np.log(x[0]) + x[2]
        except RuntimeWarning:
            return 7.0


def catch_floating_point_error(x):
    try:
        with np.errstate(invalid="raise"):
            return np.sqrt(x[0]) + x[2]
    except FloatingPointError:
        return 7.0


def branch_on_type(x):
    return x[0] if type(x[1]) is np.float64 else x[2]


PAIR, OPTIONS = Pair(0.1, 0.7), SimpleNamespace(weights={"a": [1, 2, 3]})


@pytest.mark.parametrize(
    ("code", "expected_backend"),
    [
        (lambda x: (x[0] > 0) + (x[1] > 0) + x[2], "SIMD"),
        (lambda x: (float(x[0]) > 0) + (float(x[1]) > 0) + x[2], "SIMD"),
        (lambda x: np.sum(x > 0) + np.sum((x > 0) + (x < 0.5)), "SIMD"),
        (lambda x: np.sum((9 * x).astype(int) // 2), "SIMD"),
        (
            lambda x: np.sum(np.zeros_like(np.arange(3)) + np.full_like(np.arange(3), 9 * x[0])),
            "SIMD",
        ),
        (lambda x: np.var(x, ddof=1) + np.outer(x, x).max(axis=0)[1], "SIMD"),
        (lambda x: np.nansum(np.sqrt(x)) + np.nan_to_num(np.log(x[0]), nan=3), "SIMD"),
        (lambda x: max(np.sqrt(x[0]), 0.5) + np.fmax(np.sqrt(x[1]), x[2]), "SIMD"),
        (lambda x: np.interp(3 * x, [-2, 0, 1, 2], [1, 0, 4, 2]).sum(), "SIMD"),
        (lambda x: np.sum(np.interp(SHOCKS, [-1, 0, 1], x) ** 2), "SIMD"),
        (lambda x: np.sort(x) @ [1, 2, 4] + np.median(x) + sorted(x)[0], "SIMD"),
        (lambda x: np.tanh(ROTATION @ np.tile(x, 3)) @ np.arctan(ROTATION[0] * x[0]), "SIMD"),
        (lambda x: np.sum(np.abs(x) ** x[0]) * np.isfinite(1 / np.floor(x[1])), "SIMD"),
        (lambda x: PRICES[int(4 * x[0])] + special.expit(x[1]) + special.erf(x[2]), "SIMD"),
        (lambda x: np.sum((TABLE.y.values - x[0] * TABLE["t"].to_numpy()) ** 2), "SIMD"),
        (lambda x: np.dot(OPTIONS.weights["a"], x) * PAIR.high, "SIMD"),
        (Model(np.arange(4.0)).loss, "SIMD"),
        (modify_through_view, "SIMD"),
        (lambda x: np.sum(x[x > 0]), "numba"),
        (lambda x: np.sum(x, where=x > 0), "Python"),
        (lambda x: np.sum(x.astype(np.float32) ** 2), "Python"),
        (lambda x: np.sum((TABLE["y"] - np.sqrt(x)) ** 2), "Python"),
        (catch_runtime_warning, "Python"),
        (catch_floating_point_error, "Python"),
        (branch_on_type, "Python"),
    ],
)
def test_selects_the_fastest_backend_with_the_same_semantics(code, expected_backend):
    objective_function = resolve_function(code, bounds=[(-1, 1)] * 3).get_objective_function(3)
    # No wrong program is traced, even one that validation would reject.
    assert (objective_function.program is not None) == (expected_backend == "SIMD")
    objective = compile_objective(objective_function)
    assert objective.backend == expected_backend
    unit_points = np.random.default_rng(1).random((200, 3))
    with np.errstate(all="warn"), warnings.catch_warnings(action="ignore"):
        expected = [code(point) for point in objective_function.to_box_coordinates(unit_points)]
    np.testing.assert_allclose(objective.evaluate(unit_points), expected, rtol=1e-12, atol=1e-14)


def test_numpys_error_mode_raise_is_respected():
    def sqrt_with_handler(x, y):
        try:
            return np.sqrt(x) + y
        except FloatingPointError:
            return 9.0

    with np.errstate(all="raise"):
        objective_function = resolve_function(
            sqrt_with_handler, bounds=(-1, 1)
        ).get_objective_function(2)
        assert compile_objective(objective_function).evaluate(np.zeros((1, 2))).tolist() == [9]


class StatefulModel:
    def __init__(self):
        self.best, self.history, self.last = math.inf, [], np.zeros(2)
        self.parameters = {"a": SimpleNamespace(value=0.0)}

    def record_best(self, x):
        value = (x[0] - 1) ** 2 + x[1] ** 2
        if value < self.best:
            self.best = value
            print(f"{value:.4f}")
        return value

    def append_value(self, x):
        self.history.append(x[0] + x[1])
        return self.history[-1]

    def fill_array(self, x):
        self.last[:] = x
        return self.last.sum()

    def assign_attribute(self, x):
        self.parameters["a"].value = x[0]
        return self.parameters["a"].value + x[1]


@pytest.mark.parametrize(
    "method", ["record_best", "append_value", "fill_array", "assign_attribute"]
)
def test_the_users_objects_hold_no_symbolic_values(method):
    model = StatefulModel()
    code = getattr(model, method)
    first, second = (
        deatlas.sweep(code, bounds=[(0, 5)] * 2, dim=2, **SINGLE_CELL_OPTIONS) for _ in range(2)
    )
    assert first.equals(second)
    recorded_values = [model.best, *model.history, *model.last, model.parameters["a"].value]
    assert all(isinstance(value, float) for value in recorded_values)
    assert (
        compile_objective(
            resolve_function(code, bounds=[(0, 5)] * 2).get_objective_function(2)
        ).backend
        == "Python"
    )


def test_a_counter_counts_every_call():
    call_count = 0

    def count_calls(x, y):
        nonlocal call_count
        call_count += 1
        return x * x + y * y

    runs = deatlas.sweep(
        count_calls, bounds=(-1, 1), f_min=0, f_max=2, dim=2, stop=False, **SINGLE_CELL_OPTIONS
    )
    assert call_count >= runs["evaluations"].sum() == 6000


def low_noise_rosenbrock(x):
    return optimize.rosen(x) + np.random.rand()


def test_low_noise_is_not_compiled_to_a_constant():
    objective = compile_objective(
        resolve_function(low_noise_rosenbrock, bounds=(-100, 100)).get_objective_function(8)
    )
    assert objective.is_noisy
    assert len(set(objective.evaluate(np.full((20, 8), 0.5)))) == 20


@pytest.mark.parametrize("radius", [math.inf, 0.1], ids=["everywhere", "near the minimum"])
def test_a_noisy_function_runs_and_is_reported_as_noisy(capsys, radius):
    rng = np.random.default_rng(0)

    def noisy_sphere(x, y):
        return x * x + y * y + (rng.normal() if x * x + y * y < radius else 0)

    runs = deatlas.sweep(
        noisy_sphere, bounds=(-5, 5), dim=4, **SINGLE_CELL_OPTIONS | {"progress": True}
    )
    assert len(runs) == 2
    notes = capsys.readouterr().err
    assert "noisy_sphere is noisy" in notes
    assert "below its estimated minimum" not in notes


def step_objective(x, y):
    return abs(x - 0.3) + abs(y) + 0.1 * np.sign((x - 0.3) ** 2 + y * y - 1e-3)


@pytest.mark.parametrize("wrong_value", [-5.0, math.nan], ids=["a false optimum", "a false NaN"])
@pytest.mark.parametrize("extrema", [{}, {"f_min": -0.1, "f_max": 2.4}], ids=["searched", "given"])
def test_a_miscompilation_is_detected_and_the_sweep_repeated(monkeypatch, wrong_value, extrema):
    options = {"bounds": (-1, 1), "dim": 2, "stop": False} | extrema | SINGLE_CELL_OPTIONS
    expected_runs = deatlas.sweep(step_objective, **options)
    monkeypatch.setitem(
        elementwise_ops.UFUNCS, "sign", lambda x: elementwise_ops.where(x < 0, wrong_value, 1.0)
    )
    sweep = prepare_sweep(
        step_objective, **{name: options[name] for name in options.keys() - {"progress"}}
    )
    actual_runs = sweep.compute_run_table()
    assert compile_objective(sweep.sweeps[0].problems[0].objective_function).backend == "numba"
    assert actual_runs["best_value"].tolist() == pytest.approx(
        expected_runs["best_value"].tolist(), abs=1e-6
    )


@pytest.mark.parametrize("count", [100, 100_000])
def test_array_operations_are_not_unrolled(count):
    times = np.linspace(0, 1, count)
    heights = 2 * np.exp(-1.3 * times)
    fit = resolve_function(
        lambda a, b: np.sum((a * np.exp(-b * times) - heights) ** 2), bounds=(0, 5)
    )
    sphere = resolve_function(lambda x: np.sum(x * x), bounds=(-5, 5))
    for objective_function in (
        fit.get_objective_function(2),
        sphere.get_objective_function(min(count, 4096)),
    ):
        assert len(objective_function.program.instructions) < 70
        unit_points = np.random.default_rng(0).random((5, objective_function.arity))
        assert compile_objective(objective_function).backend == "SIMD"
        assert compile_objective(objective_function).evaluate(unit_points) == pytest.approx(
            objective_function.evaluate_unit_points(unit_points), rel=1e-12
        )


@pytest.mark.parametrize("count", [2, 3, 5, 6, 7, 11, 17, 64])
def test_sorts_up_to_64_values(count):
    objective_function = resolve_function(
        lambda x: np.sort(x) @ np.arange(count) ** 2, bounds=[(0, 1)] * count
    ).get_objective_function(count)
    unit_points = np.random.default_rng(0).random((100, count))
    assert compile_objective(objective_function).backend == "SIMD"
    assert compile_objective(objective_function).evaluate(unit_points) == pytest.approx(
        objective_function.evaluate_unit_points(unit_points), rel=1e-13
    )
