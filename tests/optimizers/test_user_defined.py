import json
import re
from contextlib import suppress
from types import SimpleNamespace
from typing import Annotated

import numpy as np
import pandas as pd
import psutil
import pytest
from tuning.evaluation_clock import tune_reproducibly

import deatlas
from deatlas.cli import main
from deatlas.engine.execution import BoundedFunction, is_compiled, run_grid, run_once
from deatlas.optimizers.stopping import StoppingCriteria
from deatlas.optimizers.user_defined.optimizer import create_optimizer_class
from deatlas.utils.filesystem import BUNDLE_DIRECTORY

BOX = [(-1, 2), (-3, 1)]


def sphere(x):
    return 1 + x @ x


def run_hill_climber(f, rng, step: Annotated[float, [0.03, 0.3]] = 1e-4, shrink=0.9, label=None):
    point = rng.uniform(f.lower, f.upper)
    value = f(point)
    while True:
        trial = np.clip(point + step * rng.normal(size=f.dim), f.lower, f.upper)
        if (trial_value := f(trial)) < value:
            point, value, step = trial, trial_value, 1.5 * step
        else:
            step *= shrink


def test_a_run_equals_a_direct_call_of_the_function():
    history = []

    def evaluate_point(point):
        if len(history) == 50:
            raise StopIteration
        history.append(sphere(point))
        return history[-1]

    evaluate_point.lower, evaluate_point.upper = np.transpose(BOX)
    evaluate_point.dim = 2
    with suppress(StopIteration):
        run_hill_climber(evaluate_point, np.random.default_rng(1), step=0.3)
    result = deatlas.minimize(sphere, BOX, run_hill_climber, step=0.3, budget=50, seed=1)
    assert (result.fun, result.nfev) == (min(history), 50)
    runs = deatlas.sweep(
        sphere, bounds=BOX, method=run_hill_climber, step=[0.1, 0.3], seeds=2, budget=50, stop=False
    )
    assert runs.set_index(["step", "seed"])["best_value"][0.3, 1] == pytest.approx(min(history))


def test_an_optimizer_that_catches_errors_respects_the_budget_and_box():
    def ignore_errors(f, rng):
        f.lower -= 100
        while True:
            with suppress(Exception):
                f(rng.normal(0, 50, f.dim))

    history = []
    deatlas.minimize(lambda x: history.append(x) or 0.0, [*BOX, (7, 7)], ignore_errors, budget=40)
    assert len(history) == 40
    assert (np.clip(history, [-1, -3, 7], [2, 1, 7]) == history).all()


def test_ask_and_tell_gets_its_values_and_is_restarted():
    samplers = []

    class Sampler:
        def __init__(self, f, rng, size=3):
            self.draw, self.checks = lambda: rng.uniform(f.lower, f.upper, (size, f.dim)), []
            samplers.append(self)

        def ask(self):
            return self.draw()

        def tell(self, points, values):
            self.checks.append(values == [sphere(point) for point in points])

        def stop(self):
            return len(self.checks) == 2

    assert deatlas.minimize(sphere, BOX, Sampler, size=5, budget=27).nfev == 27
    assert [sampler.checks for sampler in samplers] == [[True, True], [True, True], [True]]


@pytest.mark.slow
def test_the_manuals_variant_runs_compiled_from_its_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page = (BUNDLE_DIRECTORY / "docs/own-optimizer.md").read_text("utf-8")
    (tmp_path / "Variant.py").write_text(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0])
    settings = "--population 10 20 --set renewal 0.1 1 --dim 2 --seeds 2 --budget 3000"
    main(f"sweep bbob:1 --method Variant.py:jde {settings} --out runs.csv".split())
    runs = pd.read_csv("runs.csv")
    assert runs.groupby(["population", "renewal"]).size().tolist() == [2] * 4
    assert runs["best"].median() < 1e-8
    assert "runs in Python" not in capsys.readouterr().err


def test_tuning_finds_a_better_step_that_holds_on_other_seeds():
    result = tune_reproducibly(sphere, BOX, method=run_hill_climber, budget=400, time_limit=20)
    assert result.improves and "method=run_hill_climber" in result.call
    assert json.loads(json.dumps(result.to_dict()))["settings"]["method"] == "run_hill_climber"
    runs = [deatlas.minimize(sphere, BOX, seed=n, **result.settings) for n in range(9000, 9040)]
    assert np.mean([end.fun <= 1.0001 for end in runs]) >= 0.85


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        (lambda f: f, {}, "should take f and rng"),
        (lambda f, rng, step: f, {}, "should take f and rng.*step"),
        (lambda f, rng, budget=5: f, {}, "rename budget"),
        (lambda f, rng: None, {}, "without evaluating f"),
        (lambda f, rng: f(np.zeros((4, 2))), {}, r"line \d+.*one point of 2 coordinates"),
        (lambda f, rng: f(f.lower) / len({}.pop(1)), {}, r"line \d+, raised KeyError"),
        (run_hill_climber, {"shrnk": 1}, "did you mean 'shrink'"),
        (run_hill_climber, {"step": "wide"}, "step should be a number"),
        ("nowhere.py:search", {}, "no file nowhere.py"),
    ],
)
def test_an_invalid_optimizer_raises_an_error_that_names_the_cause(method, options, message):
    with pytest.raises(deatlas.DeatlasError, match=message):
        deatlas.minimize(sphere, BOX, method, **options)


def test_an_exception_of_the_objective_propagates_unchanged():
    with pytest.raises(KeyError):
        deatlas.minimize(lambda x: {}[0], BOX, run_hill_climber)


def evaluate_trial(f, point):
    return f(point)


def run_walk(f, rng, step=0.3, array_size=1, failing_step=-1):
    """numba compiles this one, with its helper."""
    point, ones = f.lower + rng.random(f.dim) * (f.upper - f.lower), np.ones(array_size)
    value = evaluate_trial(f, point)
    for count in range(f.budget + 1):
        trial = (
            point + step * rng.normal(0.0, 1.0, f.dim) * ones[array_size * (count == failing_step)]
        )
        trial_value = evaluate_trial(f, trial)
        if trial_value < value:
            point, value = np.clip(trial, f.lower, f.upper), trial_value


@pytest.fixture(scope="module")
def compiled_walk():
    optimizer_class = create_optimizer_class(run_walk)
    assert is_compiled(optimizer_class(), deatlas.problem("bbob:8", dim=3))
    return optimizer_class


def test_a_compiled_optimizer_makes_the_same_runs_as_python(compiled_walk):
    problem, stopping = deatlas.problem("bbob:8", dim=3), StoppingCriteria(budget=3000, target=2.0)
    compiled = run_grid(compiled_walk(), problem, stopping, range(4))
    for seed in range(4):
        instance = problem.select_instance(seed)
        function = BoundedFunction.from_problem(instance)
        expected = run_once(compiled_walk(), function, stopping, seed, compile="never")
        assert compiled["best"][seed] == pytest.approx(expected.best - instance.f_min, rel=1e-9)
        assert compiled["evaluations"][seed] == expected.evaluations
    assert 0 < min(compiled["evaluations"]) < 3000


def test_the_end_of_a_compiled_run_frees_its_arrays(compiled_walk):
    """numba's own code would keep 80 MB for each run."""
    problem, process = deatlas.problem("bbob:8", dim=3), psutil.Process()
    before = process.memory_info().rss
    run_grid(
        compiled_walk(array_size=10**7), problem, StoppingCriteria(budget=5, target=1e-8), range(20)
    )
    assert process.memory_info().rss - before < 800e6


def test_an_error_in_compiled_code_reports_its_line(compiled_walk):
    with pytest.raises(deatlas.DeatlasError, match=r"walk, line \d+, raised IndexError"):
        run_grid(
            compiled_walk(failing_step=2000),
            deatlas.problem("bbob:8", dim=3),
            StoppingCriteria(target=1e-8),
            [0],
        )


def create_cmaes(f, rng):
    import cmaes

    bounds = np.transpose([f.lower, f.upper])
    return cmaes.CMA(bounds.mean(axis=1), 0.5, bounds, seed=int(rng.integers(2**31)))


def create_nevergrad(f, rng):
    import nevergrad

    parameter = nevergrad.p.Array(lower=f.lower, upper=f.upper, shape=(f.dim,))
    parameter.random_state.seed(rng.integers(2**31))
    return nevergrad.optimizers.OnePlusOne(parameter, budget=f.budget)


@pytest.mark.parametrize(
    "method", [create_cmaes, pytest.param(create_nevergrad, marks=pytest.mark.slow)]
)
def test_other_libraries_ask_and_tell_objects_converge(method):
    result = deatlas.minimize(sphere, BOX, method, budget=400, seed=0)
    assert (result.nfev, result.fun) == (400, pytest.approx(1, abs=1e-6))


@pytest.mark.parametrize("request_", [[0.0, 0.0], {"x": 1}, None, [[1, 2, 3]], 4.0])
def test_an_unknown_ask_convention_is_named(request_):
    search = SimpleNamespace(ask=lambda: request_, tell=print)
    with pytest.raises(deatlas.DeatlasError, match=r"ask\(\) must return a list of points of 2"):
        deatlas.minimize(sphere, BOX, lambda f, rng: search)


def test_a_point_with_nan_costs_an_evaluation_and_has_the_worst_value():
    values = []

    def evaluate_nan(f, rng):
        while True:
            values.append(f([np.nan, 0.0]))

    result = deatlas.minimize(lambda x: x @ x, [(0, 1)] * 2, evaluate_nan, budget=7, target=1e-8)
    assert (result.nfev, result.success, values) == (7, False, [np.inf] * 7)
