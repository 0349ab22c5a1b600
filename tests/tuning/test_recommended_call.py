"""`tune` measures the very call that it recommends."""

import numpy as np
import pytest
from tuning.evaluation_clock import EvaluationClock, tune_reproducibly

import deatlas
from deatlas.api import tuning as tuning_api
from deatlas.optimizers.registry import METHODS
from deatlas.tuning.measurement import build_result
from deatlas.tuning.scipy_target import ScipyTarget
from deatlas.tuning.session import Session
from deatlas.tuning.target_algorithm import Candidate, CompleteCall, RunRequest
from deatlas.tuning.validation import HELD_OUT_SEED_OFFSET

BOUNDS = [(-2, 2), (-1, 3), (0, 4)]
# The others take seconds to compile or to run.
FAST_METHODS = ("de", "pso", "nelder-mead")


def basin(x):
    """Its wide floor is quick to reach, and has a slope, so that runs end at different values."""
    distance = (x[0] - 0.3) ** 2 + 5 * (x[1] - x[0]) ** 2 + 2 * (x[2] - 1) ** 2
    return 1 + 10 * max(distance - 2, 0) + 1e-5 * distance


def search_randomly(f, rng, step=0.3):
    """A user's optimiser."""
    best_point = rng.uniform(f.lower, f.upper)
    best_value = f(best_point)
    while True:
        point = best_point + step * rng.normal(size=f.dim)
        if (value := f(point)) < best_value:
            best_point, best_value = point, value


@pytest.fixture
def measurements(monkeypatch):
    """The held-out runs behind each result that `tune` builds."""
    captured = []

    def capture_measurement(measurement, reliability):
        captured.append(measurement)
        return build_result(measurement, reliability)

    monkeypatch.setattr(tuning_api, "build_result", capture_measurement)
    return captured


def get_recommended_history(result, measurement):
    """Return the runs from which `result` reports the performance of its `settings`."""
    history = measurement.tuned if result.improves else measurement.default
    assert history.configuration == CompleteCall(result.settings)
    assert (result.advised.runs, result.evaluations) == (
        history.run_count,
        history.evaluations.mean(),
    )
    return history


def assert_minimize_reproduces(result, measurement, bounds):
    """Compare the first held-out runs of the tuned and the default call with `minimize`."""
    assert get_recommended_history(result, measurement).run_count >= 2
    for history in (measurement.tuned, measurement.default):
        for row in range(min(2, history.run_count)):
            keywords = history.configuration.settings
            run = deatlas.minimize(basin, bounds, seed=HELD_OUT_SEED_OFFSET + row, **keywords)
            assert run.nfev == history.evaluations[row, 0]
            assert run.fun == pytest.approx(history.best_values[row, 0], rel=1e-12)


@pytest.mark.parametrize(
    "method",
    [
        pytest.param(method, marks=() if method in FAST_METHODS else pytest.mark.slow)
        for method in [*METHODS, search_randomly]
    ],
)
def test_minimize_reproduces_the_held_out_runs(method, measurements):
    clock = EvaluationClock(python_seconds=1e-4, compiled_seconds=2e-5)
    result = tune_reproducibly(
        basin, BOUNDS, method=method, budget=200, target=1.001, time_limit=0.5, clock=clock
    )
    assert_minimize_reproduces(result, *measurements, BOUNDS)


@pytest.mark.parametrize("method", ["de", "pso"])
@pytest.mark.parametrize("bounds", [BOUNDS, [(-2, 2), (1, 1), (0, 4)]], ids=["free", "fixed"])
def test_minimize_reproduces_runs_without_a_target(method, bounds, measurements):
    clock = EvaluationClock(python_seconds=1e-4, compiled_seconds=2e-5)
    result = tune_reproducibly(
        basin, bounds, method=method, budget=200, reliability=0.5, time_limit=1, clock=clock
    )
    assert measurements[0].tuned.run_count >= 2
    assert_minimize_reproduces(result, *measurements, bounds)


def test_a_slow_default_call_of_de_is_shortened_without_changing_its_outcome(measurements):
    clock = EvaluationClock(compiled_seconds=1e-5)
    result = tune_reproducibly(basin, BOUNDS, method="de", budget=6000, clock=clock)
    history = measurements[0].default
    keywords = {"seed": HELD_OUT_SEED_OFFSET, **history.configuration.settings}
    run = deatlas.minimize(basin, BOUNDS, **keywords)
    first_solving_value = run.trace[run.trace[:, 1] <= result.marks[0], 1][0]
    assert history.evaluations[0, 0] == run.nfev == 6000
    assert history.best_values[0, 0] == pytest.approx(first_solving_value, rel=1e-12)


def test_the_scipy_model_reproduces_the_held_out_runs_from_the_keywords_alone(measurements):
    """The model draws other random numbers than SciPy, so no seed of SciPy's gives its runs.

    test_scipy_target.py compares their distributions, and test_tune.py makes the real call.
    """
    result = tune_reproducibly(basin, BOUNDS, time_limit=1)
    history = get_recommended_history(result, *measurements)
    seeds = range(HELD_OUT_SEED_OFFSET, HELD_OUT_SEED_OFFSET + 8)
    algorithm = ScipyTarget(Session([deatlas.problem(basin, bounds=BOUNDS)], [], 1), None)
    (results,) = algorithm.run_requests([RunRequest(CompleteCall(result.settings), seeds)])
    assert result.improves
    np.testing.assert_array_equal(results.evaluations, history.evaluations[:8])
    np.testing.assert_array_equal(results.best_values, history.best_values[:8])


def test_a_complete_call_is_not_taken_for_a_candidate_with_the_same_keys():
    settings = ScipyTarget.default_candidate.settings
    assert len({Candidate(settings), Candidate(dict(settings)), CompleteCall(settings)}) == 2
