"""`scipy.optimize.differential_evolution` without its polishing step, with other random numbers.

SciPy applies selection after each trial, so a run has only one trial to evaluate at a time. SIMD
vectors are filled by assigning one lane to each of many runs. Tolerances only determine when a run
ends, so one run gives its outcome under several of them.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import uint64

from deatlas.compiler.codegen.simd_intrinsics import select
from deatlas.compiler.jit_cache import jit, jit_inline
from deatlas.optimizers import counter_rng
from deatlas.optimizers.de.params import CURRENT_TO_BEST1, select_donor_indices
from deatlas.problems.tile_aggregation import call_evaluator

FINISHED, PAUSED, OBJECTIVE_RAISED = range(3)

# A run's settings and state in one record, so that a step touches only a few cache lines.
RUN_STATE_DTYPE = np.dtype(
    [
        *((name, np.int64) for name in ("seed", "mutation", "exponential", "size", "maxiter")),
        *((name, np.float64) for name in ("F_low", "F_high", "cr", "F")),
        *((name, np.int64) for name in ("lane", "generation", "member", "rule_index", "finished")),
        *((name, np.int64) for name in ("donor_stream", "j_rand_stream")),
        *((name, np.int64) for name in ("crossover_stream", "position_stream")),
        ("evaluation_count", np.int64),
        # Whether the members are being evaluated again, which SciPy does if all are infinite.
        ("reevaluating", np.int64),
    ]
)


class RunArrays(NamedTuple):
    """Arrays with a row for each run. The kernel fills the last four."""

    states: np.ndarray
    """Records of `RUN_STATE_DTYPE`."""
    tol: np.ndarray
    """A column for each stopping rule, from loosest to tightest, as in the next three arrays."""
    atol: np.ndarray
    evaluations: np.ndarray
    best: np.ndarray
    best_so_far: np.ndarray
    """The best value so far, which is that of `best_point`."""
    best_point: np.ndarray


class LaneBuffers(NamedTuple):
    """The objective function, and the populations of the runs that currently occupy a lane."""

    evaluator_address: int
    nan_is_worst: bool
    """Whether NaN counts as infinity. In SciPy, an initial point with NaN stays the best.

    If true, a mean that overflows does not stop the run either.
    """
    active_runs: np.ndarray
    """The indices of the runs in progress."""
    run_counts: np.ndarray
    """Two elements: the number of runs in progress, and the number started."""
    points: np.ndarray
    """For each lane, the coordinates of its population."""
    values: np.ndarray
    trials: np.ndarray
    trial_values: np.ndarray


@jit_inline
def _initialize_population(run: np.void, points: np.ndarray, dim: int) -> None:
    """Fill `points` with a Latin hypercube sample, shuffling its strata as they are written."""
    size = run["size"]
    position_stream = counter_rng.create_stream(run["seed"], 0, counter_rng.POSITION)
    shuffle_stream = counter_rng.create_stream(run["seed"], 0, counter_rng.DONOR)
    for coordinate in range(size * dim):
        member, index = divmod(coordinate, dim)
        swap_index = counter_rng.draw_index(shuffle_stream, coordinate, member + 1) * dim + index
        points[coordinate] = points[swap_index]
        points[swap_index] = (member + counter_rng.draw_uniform(position_stream, coordinate)) / size


@jit_inline
def _is_evaluating_members(run: np.void) -> bool:
    """Return whether `run` is evaluating its population members, and not trials."""
    return (run["generation"] == 0) | (run["reevaluating"] != 0)


@jit_inline
def _build_trial(
    run: np.void, points: np.ndarray, trials: np.ndarray, trial_offset: int, dim: int
) -> None:
    """Write the next trial of `run` at `trial_offset`, or its member if that is to be evaluated."""
    member, mutation = run["member"], run["mutation"]
    member_offset = member * dim
    if _is_evaluating_members(run):
        for index in range(dim):
            trials[uint64(trial_offset + index)] = points[uint64(member_offset + index)]
        return
    a, b, c, d, e = select_donor_indices(
        mutation,
        member,
        0,
        counter_rng.draw_donor_indices(run["donor_stream"], member, run["size"], 1),
    )
    if mutation < CURRENT_TO_BEST1:
        d = e = member
    F = run["F"]
    crossover_stream = run["crossover_stream"]
    limit = int(run["cr"] * counter_rng.RESOLUTION)
    j_rand, length = counter_rng.draw_index(run["j_rand_stream"], member, dim), 1
    if run["exponential"]:
        while (
            length < dim
            and counter_rng.draw_integer(crossover_stream, member_offset + length) < limit
        ):
            length += 1
        limit = 0
    for index in range(dim):
        difference = points[uint64(b * dim + index)] - points[uint64(c * dim + index)]
        difference += points[uint64(d * dim + index)] - points[uint64(e * dim + index)]
        mutant = points[uint64(a * dim + index)] + F * difference
        j_rand_distance = index - j_rand + dim * (index < j_rand)
        takes_mutant = (j_rand_distance < length) | (
            counter_rng.draw_integer(crossover_stream, member_offset + index) < limit
        )
        x = select(takes_mutant, mutant, points[uint64(member_offset + index)])
        if (x < 0) | (x > 1):
            x = counter_rng.draw_uniform(run["position_stream"], member_offset + index)
        trials[uint64(trial_offset + index)] = x


@jit_inline
def _swap_with_best(points: np.ndarray, values: np.ndarray, member: int, dim: int) -> None:
    """Swap `member` with member 0, where SciPy keeps the best."""
    values[0], values[member] = values[member], values[0]
    for index in range(dim):
        member_coordinate = member * dim + index
        points[index], points[member_coordinate] = points[member_coordinate], points[index]


@jit_inline
def _find_best_member(values: np.ndarray, size: int) -> int:
    """Return the index of the minimum of `values[:size]`, or of the first NaN, as `np.argmin`."""
    best = 0
    for member in range(size):
        if math.isnan(values[member]):
            return member
        if values[member] < values[best]:
            best = member
    return best


@jit_inline
def _compute_mean_and_std(values: np.ndarray, size: int) -> tuple[float, float]:
    mean = square_sum = 0.0
    for member in range(size):
        mean += values[member]
    mean /= size
    for member in range(size):
        square_sum += (values[member] - mean) ** 2
    return mean, math.sqrt(square_sum / size)


@jit_inline
def _are_all_infinite(values: np.ndarray, size: int) -> bool:
    member = 0
    while member < size and math.isinf(values[member]):
        member += 1
    return member == size


@jit_inline
def _finish_generation(
    runs: RunArrays, run_index: int, points: np.ndarray, values: np.ndarray, nan_is_worst: bool
) -> None:
    """Record the best point and each satisfied stopping rule, and prepare the next generation."""
    run, dim, rule_count = runs.states[run_index], runs.best_point.shape[1], runs.tol.shape[1]
    size, generation = run["size"], run["generation"]
    run["evaluation_count"] += size
    if _is_evaluating_members(run):
        _swap_with_best(points, values, _find_best_member(values, size), dim)
    else:
        # An infinite value makes `std` NaN. If finite values overflow the sum, both `std` and
        # `tolerance` are infinite, which SciPy treats as convergence.
        mean, std = _compute_mean_and_std(values, size)
        for rule_index in range(run["rule_index"], rule_count):
            tolerance = runs.atol[run_index, rule_index] + runs.tol[run_index, rule_index] * abs(
                mean
            )
            converged = std <= tolerance and not (nan_is_worst and math.isinf(tolerance))
            if generation < run["maxiter"] and not converged:
                break
            runs.evaluations[run_index, rule_index] = run["evaluation_count"]
            runs.best[run_index, rule_index], run["rule_index"] = values[0], rule_index + 1
    runs.best_so_far[run_index] = values[0]
    for index in range(dim):
        runs.best_point[run_index, index] = points[index]
    run["finished"], run["member"] = run["rule_index"] == rule_count, 0
    if run["reevaluating"]:
        run["reevaluating"] = False
        return
    run["generation"], run["reevaluating"] = generation + 1, _are_all_infinite(values, size)
    run["donor_stream"] = counter_rng.create_stream(run["seed"], generation + 1, counter_rng.DONOR)
    run["j_rand_stream"] = counter_rng.create_stream(
        run["seed"], generation + 1, counter_rng.J_RAND
    )
    run["crossover_stream"] = counter_rng.create_stream(
        run["seed"], generation + 1, counter_rng.CROSSOVER
    )
    run["position_stream"] = counter_rng.create_stream(
        run["seed"], generation + 1, counter_rng.POSITION
    )
    run["F"] = run["F_low"] + (run["F_high"] - run["F_low"]) * counter_rng.draw_uniform(
        run["j_rand_stream"], size
    )


@jit_inline
def _apply_selection(runs: RunArrays, lanes: LaneBuffers, position: int) -> None:
    """Apply selection to the trial at `position`, record a new best, and advance its run."""
    run_index, dim = lanes.active_runs[position], runs.best_point.shape[1]
    run, value = runs.states[run_index], lanes.trial_values[position]
    points, values, member = lanes.points[run["lane"]], lanes.values[run["lane"]], run["member"]
    if lanes.nan_is_worst and not math.isfinite(value):
        value = math.inf
    # Updated at once, since the time limit may end a run within a generation.
    if value < runs.best_so_far[run_index]:
        runs.best_so_far[run_index] = value
        for index in range(dim):
            runs.best_point[run_index, index] = lanes.trials[uint64(position * dim + index)]
    if _is_evaluating_members(run):
        values[member] = value
    elif value <= values[member]:
        values[member] = value
        for index in range(dim):
            points[uint64(member * dim + index)] = lanes.trials[uint64(position * dim + index)]
        if value < values[0]:
            _swap_with_best(points, values, member, dim)
    run["member"] += 1
    if run["member"] == run["size"]:
        _finish_generation(runs, run_index, points, values, lanes.nan_is_worst)


@jit_inline
def _start_next_run(runs: RunArrays, lanes: LaneBuffers, position: int, lane: int) -> None:
    """Start the next pending run in `lane`, and list it in `lanes.active_runs` at `position`."""
    run_index = lanes.run_counts[1]
    lanes.active_runs[position], lanes.run_counts[1], runs.states[run_index]["lane"] = (
        run_index,
        run_index + 1,
        lane,
    )
    _initialize_population(runs.states[run_index], lanes.points[lane], runs.best_point.shape[1])


@jit(_nrt=False)
def advance_runs(runs: RunArrays, lanes: LaneBuffers, step_count: int) -> int:
    """Advance each active run by `step_count` evaluations, start pending ones, and return a status.

    Returns:
        `FINISHED`, `PAUSED` if runs may need more steps, or `OBJECTIVE_RAISED`.
    """
    dim, active, counts = runs.best_point.shape[1], lanes.active_runs, lanes.run_counts
    if counts[1] == 0:
        counts[0] = min(len(active), len(runs.states))
        for lane in range(counts[0]):
            _start_next_run(runs, lanes, lane, lane)
    for _ in range(step_count):
        if counts[0] == 0:
            return FINISHED
        for position in range(counts[0]):
            run = runs.states[active[position]]
            _build_trial(run, lanes.points[run["lane"]], lanes.trials, position * dim, dim)
        if (
            call_evaluator(lanes.evaluator_address, lanes.trials, counts[0], lanes.trial_values)
            >= 0
        ):
            return OBJECTIVE_RAISED
        for position in range(counts[0] - 1, -1, -1):
            _apply_selection(runs, lanes, position)
            run = runs.states[active[position]]
            if run["finished"] and counts[1] < len(runs.states):
                _start_next_run(runs, lanes, position, run["lane"])
            elif run["finished"]:
                counts[0] -= 1
                active[position] = active[counts[0]]
    return PAUSED
