"""Measures from best-so-far traces: fixed-budget values, runtimes and their ECDF.

A trace is two arrays: the evaluations at which the best value improved, and the values then.
"""

import numpy as np
from numpy.typing import ArrayLike

from deatlas.utils.coco_targets import TARGETS

_SIMULATION_COUNT = 1000


def build_checkpoints(budget: int, per_decade: int = 10) -> np.ndarray:
    """Return evaluation counts from 1 to `budget`, evenly spaced on a log axis."""
    steps = np.arange(int(np.log10(budget) * per_decade) + 1)
    return np.union1d(np.round(10.0 ** (steps / per_decade)).astype(np.int64), [budget])


def find_best_values(evaluations: ArrayLike, values: ArrayLike, counts: ArrayLike) -> np.ndarray:
    """Return the best value after each of `counts` evaluations. A finished run keeps its last."""
    return np.append(np.inf, values)[np.searchsorted(evaluations, counts, side="right")]


def compute_runtimes(evaluations: ArrayLike, values: ArrayLike, targets: ArrayLike) -> np.ndarray:
    """Return the evaluations until the trace reaches each target, or infinity if it never does."""
    indices = np.searchsorted(np.negative(values), np.negative(targets))
    return np.append(evaluations, np.inf)[indices]


def compute_target_fractions(errors: ArrayLike) -> np.ndarray:
    """Return the fraction of `TARGETS` that each of `errors` reaches."""
    return np.searchsorted(-TARGETS, np.negative(errors), side="right") / len(TARGETS)


def compute_runtime_ecdf(
    times: np.ndarray, evaluation_counts: ArrayLike, counts: np.ndarray
) -> np.ndarray:
    """Return COCO's ECDF: the fraction of (run, target) pairs reached at each of `counts`.

    `times[run, target]` is infinite where a run missed the target, and `evaluation_counts` has each
    run's length. A run that missed is followed by others drawn at random, until one succeeds: these
    are simulated restarts. Every run comes first equally often.
    """
    rng, run_count, lengths = np.random.default_rng(0), len(times), np.asarray(evaluation_counts)
    first_runs = np.repeat(np.arange(run_count), -(-_SIMULATION_COUNT // run_count))
    target = np.repeat(np.arange(times.shape[1]), len(first_runs))
    run, total = np.tile(first_runs, times.shape[1]), np.zeros(len(target))
    active, solvable = np.arange(len(target)), np.isfinite(times).any(axis=0)
    while active.size:
        reached = times[run, target[active]]
        total[active] += np.where(np.isfinite(reached), reached, lengths[run])
        active = active[~np.isfinite(reached)]
        is_censored = ~solvable[target[active]] | (total[active] >= counts[-1])
        total[active[is_censored]] = np.inf
        active = active[~is_censored]
        run = rng.integers(run_count, size=len(active))
    return np.searchsorted(np.sort(total), counts, side="right") / len(total)


def compute_ecdf_areas(runtimes: np.ndarray, budget: ArrayLike) -> np.ndarray:
    """Return the area under each run's ECDF over log evaluations, from 1 to `budget`.

    `runtimes[run, target]` is 0 where a target was missed. The area is 1 if all fall at once.
    `budget` is one number, or one for each run.
    """
    fractions = 1 - np.log(np.maximum(runtimes, 1)) / np.log(np.maximum(budget, 2))[..., None]
    return np.where(runtimes > 0, fractions, 0).mean(axis=1)
