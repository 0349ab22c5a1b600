"""Our model of SciPy's differential evolution, against SciPy itself."""

import math
import sys

import numpy as np
import pytest
from scipy import optimize, stats

import deatlas
from deatlas.tuning import scipy_target
from deatlas.tuning.scipy_target import STRATEGIES, ScipyTarget
from deatlas.tuning.session import Session
from deatlas.tuning.target_algorithm import CompleteCall, RunRequest

BOUNDS = [(-1, 3), (0, 1), (2, 2), (-4, 0.5)]
CUTOFF = 10**6


def valley(x):
    """Its minimum is near two faces of the box, so that redrawing matters."""
    return 1 + (x[0] - x[1] - 1.9) ** 2 + 20 * (x[1] - 0.95) ** 2 + abs(x[3] - 0.4) * x[2]


def run_model(function, bounds, configuration, seeds, core_count=1):
    """Return the target algorithm, and its results for `configuration` on `seeds`."""
    session = Session([deatlas.problem(function, bounds=bounds)], [], core_count)
    with session.start(math.inf):
        algorithm = ScipyTarget(session, None)
        (results,) = algorithm.run_requests([RunRequest(configuration, seeds, CUTOFF)])
    return algorithm, results


def assert_matches_scipy(function, bounds, run_count=40, **keywords):
    """Compare the distributions of `nfev` and `fun` in the model and in SciPy, by rank tests."""
    _, results = run_model(function, bounds, CompleteCall(keywords), range(20 * run_count))
    scipy_results = [
        optimize.differential_evolution(function, bounds, rng=seed, **keywords)
        for seed in range(run_count)
    ]
    for column, name in ((results.evaluations, "nfev"), (results.best_values, "fun")):
        expected = np.nan_to_num([result[name] for result in scipy_results], nan=np.inf)
        actual = np.nan_to_num(column.ravel(), nan=np.inf)
        # If every value is the same, the rank test has no p-value. Otherwise NaN must fail.
        if np.unique([*actual, *expected]).size > 1:
            assert stats.mannwhitneyu(actual, expected).pvalue >= 0.001


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_each_strategy_has_the_evaluations_and_values_of_scipy(strategy):
    assert_matches_scipy(valley, BOUNDS, strategy=strategy, popsize=4, tol=0.03, polish=False)


def test_the_comparison_detects_a_wrong_strategy(monkeypatch):
    monkeypatch.setitem(scipy_target.MUTATIONS, "best1", 0)
    with pytest.raises(AssertionError):
        assert_matches_scipy(valley, BOUNDS, popsize=4, tol=0.03, polish=False)


def test_a_fixed_mutation_atol_and_maxiter_act_as_in_scipy():
    stopping_rule = {"tol": 0, "atol": 0.05, "maxiter": 12, "polish": False}
    assert_matches_scipy(valley, BOUNDS, popsize=1, mutation=0.8, recombination=1, **stopping_rule)


@pytest.mark.slow
def test_the_polish_has_the_evaluations_and_values_of_scipy():
    assert_matches_scipy(optimize.rosen, [(-2, 2)] * 2, run_count=10, popsize=3, maxiter=2)


def test_nan_stalls_a_run_as_in_scipy():
    def partly_nan(x):
        return np.sqrt(x[0] - 0.01) + x[1] ** 2

    with np.errstate(invalid="ignore"):
        assert_matches_scipy(
            partly_nan, [(0, 1)] * 2, popsize=20, maxiter=15, atol=0.1, polish=False
        )


@pytest.mark.parametrize("tol", [0.01, 0])
@pytest.mark.parametrize("penalty", [sys.float_info.max, 6e307, 1e200])
def test_an_overflowing_mean_stops_a_run_as_in_scipy(penalty, tol):
    def penalized(x):
        return penalty if x[0] + x[1] > 0.9 else 1 + x[0] ** 2 + x[1] ** 2

    stopping_rule = {"tol": tol, "atol": 0.01, "maxiter": 6, "polish": False}
    with np.errstate(over="ignore", invalid="ignore"):
        assert_matches_scipy(penalized, [(0, 1)] * 2, run_count=25, popsize=4, **stopping_rule)


@pytest.mark.parametrize("feasible_radius", [0, 0.12])
def test_an_infinite_population_is_evaluated_twice_as_in_scipy(feasible_radius):
    def disk(x):
        distance = np.sqrt(np.sum((x - 0.3) ** 2))
        return 1 + distance if distance < feasible_radius else np.inf

    assert_matches_scipy(disk, [(0, 1)] * 2, popsize=3, maxiter=5, polish=False)


def test_each_stopping_rule_of_a_candidate_equals_its_complete_call_on_any_number_of_cores():
    candidate, seeds = ScipyTarget.initial_candidates[0], range(100)
    algorithm, expected = run_model(valley, BOUNDS, candidate, seeds, core_count=2)
    algorithm.session.best_values[:] = 1
    for rule_index in (0, 4):
        call = algorithm.build_call(candidate, CUTOFF, rule_index)
        _, actual = run_model(valley, BOUNDS, call, seeds[50:])
        assert (actual.evaluations[:, 0] == expected.evaluations[50:, rule_index]).all()
        assert (actual.best_values[:, 0] == expected.best_values[50:, rule_index]).all()
