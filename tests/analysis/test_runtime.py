import numpy as np
import pytest

from deatlas.analysis.runtime import (
    TARGETS,
    build_checkpoints,
    compute_runtime_ecdf,
    compute_runtimes,
    compute_target_fractions,
    find_best_values,
)


@pytest.mark.parametrize("seed", range(5))
def test_a_trace_tells_what_the_whole_history_does(seed):
    history = np.minimum.accumulate(10.0 ** np.random.default_rng(seed).uniform(-6, 3, 200))
    counts = np.flatnonzero(np.diff(history, prepend=np.inf)) + 1
    trace = counts, history[counts - 1]
    assert np.array_equal(find_best_values(*trace, np.arange(1, 201)), history)
    assert find_best_values(*trace, [0, 999]).tolist() == [np.inf, history[-1]]

    assert np.array_equal(compute_runtimes(*trace, trace[1]), counts)
    times = compute_runtimes(*trace, TARGETS)
    assert np.array_equal(np.isinf(times), history[-1] > TARGETS)
    distribution = [np.mean(times <= count) for count in range(1, 201)]
    assert compute_target_fractions(history) == pytest.approx(distribution)


def test_the_floor_of_the_error_meets_every_target():
    assert compute_target_fractions([1e-8, 100, 101]).tolist() == [1, 1 / 51, 0]


@pytest.mark.parametrize("budget", [1, 10, 1000, 50_000])
def test_checkpoints_rise_from_one_to_the_budget(budget):
    counts = build_checkpoints(budget)
    assert (counts[0], counts[-1]) == (1, budget)
    assert (np.diff(counts) > 0).all()


def test_simulated_restarts_follow_the_geometric_law():
    # One run in four succeeds after 10 evaluations, and the others stop after 100.
    times = np.array([[10, np.inf], *[[np.inf, np.inf]] * 3])
    counts = np.array([9, 10, 109, 110, 210, 310, 10_000])
    fractions = compute_runtime_ecdf(times, [10, 100, 100, 100], counts)
    tries = np.array([0, 1, 1, 2, 3, 4, 100])
    assert fractions[:3].tolist() == [0, 1 / 8, 1 / 8]
    assert fractions == pytest.approx((1 - 0.75**tries) / 2, abs=0.02)
