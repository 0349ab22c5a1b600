"""The contract that every method satisfies."""

from contextlib import suppress

import numpy as np
import pytest

import deatlas
from deatlas.engine.execution import run_grid
from deatlas.optimizers.neural.optimizers import ApWgnn
from deatlas.optimizers.objective import Objective, RunFinished
from deatlas.optimizers.registry import METHODS
from deatlas.optimizers.stopping import StoppingCriteria
from deatlas.optimizers.third_party.optimizers import Bfgs, NelderMead

BUDGET = 700
LOWER, UPPER = np.array([-1.0, 2.0, 10.0]), np.array([1.0, 2.5, 30.0])
SINGLE_STARTS = ("nelder-mead", "bfgs")
OPTIMIZERS = {
    **{name: optimizer_class(**implied) for name, (optimizer_class, implied) in METHODS.items()},
    "ap-wgnn, options": ApWgnn(
        generator_loss="squared", restart_generator=True, fill="clusters", archive=9, batch=40
    ),
    "ap-wgnn, unclustered": ApWgnn(clustering=False),
    "nelder-mead, restarts": NelderMead(restart=True),
    "bfgs, restarts": Bfgs(restart=True),
}
FUNCTIONS = {
    "slope": lambda x: float(x.sum()),
    "flat": lambda x: 1.0,
    "half NaN": lambda x: np.nan if x[0] < -0.2 else float(x @ x),
    "all NaN": lambda x: np.nan,
}

pytestmark = pytest.mark.parametrize("name", OPTIMIZERS)


def collect_points(name, function, budget=BUDGET, seed=0):
    points = []

    def record_point(point):
        points.append(point.copy())
        return function(point)

    objective = Objective(record_point, LOWER, UPPER, budget)
    with suppress(RunFinished):
        OPTIMIZERS[name].search(objective, seed)
    return np.array(points), objective


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_respects_the_budget_and_box_and_never_selects_nan(name, function):
    points, objective = collect_points(name, function)
    assert len(points) == objective.evaluations <= BUDGET
    assert len(points) == BUDGET or name in SINGLE_STARTS
    assert ((points >= LOWER) & (points <= UPPER)).all()
    assert objective.best == np.nanmin([np.inf, *map(function, points)])


@pytest.mark.parametrize("budget", [1, 7])
def test_a_budget_below_the_first_population_is_exact(name, budget):
    assert len(collect_points(name, FUNCTIONS["slope"], budget)[0]) == budget


def test_a_seed_reproduces_its_run(name):
    first, again, other = (
        collect_points(name, lambda x: x @ x, seed=seed)[0] for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_converges_independently_of_the_declared_minimum(name):
    optimizer, stopping = OPTIMIZERS[name], StoppingCriteria(budget=1000, stop=False, target=1)
    problems = (
        deatlas.problem(lambda x: float((x - 1) @ (x - 1)), bounds=[(-5, 5)] * 2, f_min=f_min)
        for f_min in (0, -50)
    )
    true_error, offset_error = (
        run_grid(optimizer, problem, stopping, [0])["best"][0] for problem in problems
    )
    assert true_error == pytest.approx(offset_error - 50, abs=1e-12)
    assert true_error < 0.2
