"""The box must not trap a local search that would succeed without one."""

import pytest

from deatlas.engine.execution import run_grid
from deatlas.optimizers.stopping import StoppingCriteria
from deatlas.optimizers.third_party.optimizers import Bfgs, NelderMead
from deatlas.problems.bbob.suite import BBOB


@pytest.mark.parametrize("method", [NelderMead, Bfgs], ids=["nelder-mead", "bfgs"])
@pytest.mark.parametrize("function", [1, 2, 5], ids=["sphere", "ellipsoid", "slope"])
def test_one_start_solves_a_convex_function(method, function):
    runs = run_grid(
        method(),
        BBOB.create_problem(function, 3),
        StoppingCriteria(budget=5000, target=1e-4),
        range(1000, 1010),
    )
    assert all(runs["evaluations_to_threshold"])
