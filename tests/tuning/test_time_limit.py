"""The time limit of a tuning, and its division into phases."""

import json
import math
import time

import pytest
from tuning.evaluation_clock import EvaluationClock, tune_reproducibly

import deatlas
from deatlas.compiler.runtime.validation import VALIDATION_CALL_COUNT
from deatlas.tuning import phases
from deatlas.tuning.clock import Stopwatch
from deatlas.tuning.scipy_target import ScipyTarget
from deatlas.tuning.session import Session
from deatlas.tuning.target_algorithm import RunRequest


def create_python_sphere():
    """Return a sphere function that cannot be compiled, and the list of its values so far."""
    values = []

    def sphere(x):
        time.sleep(0)
        values.append(float(x @ x))
        return values[-1]

    return sphere, values


@pytest.mark.parametrize(
    ("phase", "remaining_seconds", "elapsed_seconds", "expected"),
    [
        (phases.SEARCH, 10, 100, 5),
        (phases.RACE, 1, 0, 0.6),
        (phases.RACE, 60, 0, 58),
        (phases.RACE, math.inf, 0, math.inf),
        (phases.FOLLOW_UP, 4, 10, 1),
        (phases.FOLLOW_UP, 40, 10, 2.5),
        (phases.MAPS, math.inf, 20, 3),
    ],
)
def test_a_phase_gets_its_fraction_within_its_limits(
    phase, remaining_seconds, elapsed_seconds, expected
):
    assert phase.compute_time_limit(remaining_seconds, elapsed_seconds) == pytest.approx(expected)


def test_a_phase_ends_at_its_own_deadline_and_the_enclosing_phase_continues():
    clock = EvaluationClock(python_seconds=1, compiled_seconds=1e-4)
    session = Session([deatlas.problem("bbob:1", dim=2)], [], 1, Stopwatch(1000, clock=clock))
    evaluation_count = 0
    with session.start(101):
        with session.enter_phase(phases.SEARCH):
            while True:
                session.check_deadline()
                clock.record_evaluations(1, is_compiled=False)
                evaluation_count += 1
        assert evaluation_count == 51 and session.remaining_seconds == pytest.approx(50)


@pytest.mark.parametrize("method", ["scipy", "de"])
def test_a_tuning_that_times_out_is_reproducible_and_within_its_limit(method):
    clocks = [EvaluationClock(compiled_seconds=4e-6) for _ in range(2)]
    first, second = (
        tune_reproducibly("bbob:8", dim=3, method=method, time_limit=2, clock=clock)
        for clock in clocks
    )
    assert "The time limit ended the search" in first.notes[0]
    assert first.to_dict() == second.to_dict()
    assert 1 < clocks[0].elapsed_seconds == clocks[1].elapsed_seconds < 2.1


@pytest.mark.parametrize("method", ["scipy", "all"])
def test_the_time_limit_covers_validation(method):
    sphere, values = create_python_sphere()
    clock = EvaluationClock(python_seconds=0.05)
    result = tune_reproducibly(sphere, [(-1, 1)] * 3, method=method, time_limit=0.32, clock=clock)
    assert len(values) == 1 + 6 and result.fun == min(values) == result.x @ result.x
    assert result.verdict.startswith("Nothing could be learnt: an evaluation of sphere takes 0.05")
    assert result.settings == {} and not result.certain and "inf" not in str(result)
    json.dumps(result.to_dict(), allow_nan=False)


def test_the_default_clock_is_wall_time():
    """A loaded machine can only make fewer evaluations."""
    points = []

    def slow_sphere(x):
        time.sleep(0.02)
        points.append(x)
        return x @ x

    result = deatlas.tune(slow_sphere, [(-1, 1)] * 3, time_limit=0.1, progress=False)
    assert len(points) <= 1 + 5 and result.verdict.startswith("Nothing could be learnt")


def test_validation_makes_the_evaluations_that_the_time_limit_reserves():
    sphere, values = create_python_sphere()
    problem = deatlas.problem(sphere, bounds=[(-1, 1)] * 3)
    values.clear()
    session = Session([problem], [], 1, Stopwatch(1, clock=EvaluationClock()))
    assert 0 < len(values) - len(session.samples[0]) <= VALIDATION_CALL_COUNT


def test_a_slow_first_evaluation_does_not_count_towards_the_time_limit():
    clock, delays = EvaluationClock(), [0.6]

    def lazily_initialized(x):
        time.sleep(0)
        clock.elapsed_seconds += delays.pop() if delays else 0
        return x @ x

    problem = deatlas.problem(lazily_initialized, bounds=[(-1, 1)] * 2)
    assert delays and Session([problem], [], 1, Stopwatch(0.5, clock=clock)).objectives


def test_a_run_that_times_out_in_its_first_generation_keeps_its_best_value():
    clock, (sphere, values) = EvaluationClock(python_seconds=1), create_python_sphere()
    problem = deatlas.problem(sphere, bounds=[(0, 1)] * 3)
    session = Session([problem], [], 1, Stopwatch(math.inf, clock=clock))
    values.clear()
    session.best_values[:] = math.inf
    with session.start(9.5):
        request = RunRequest(ScipyTarget.default_candidate, range(1), cutoff=1000)
        ScipyTarget(session, None).run_requests([request])
    assert len(values) == 10 and session.best_values[0] == min(values)


def test_a_slow_objective_ends_in_time_and_the_verdict_reports_weak_evidence():
    sphere, values = create_python_sphere()
    clock = EvaluationClock(python_seconds=0.002)
    result = tune_reproducibly(sphere, [(-1, 1)] * 2, time_limit=2, clock=clock)
    assert len(values) <= 1.05 * 2 / 0.002
    assert "Little could be learnt" in result.verdict
    assert result.notes[0] == "sphere cannot be compiled, and takes 2 ms a call."
    assert result.settings == {} and result.fun < 0.1
    json.dumps(result.to_dict(), allow_nan=False)
