"""The parameters and the output columns that the CPU and GPU kernels have in common."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deatlas.compiler.jit_cache import jit_inline
from deatlas.optimizers.base import KernelAxes
from deatlas.optimizers.de.optimizer import DifferentialEvolution
from deatlas.optimizers.stopping import StoppingCriteria
from deatlas.problems.problem import Problem

RAND1, BEST1, CURRENT_TO_BEST1, RAND2, RAND_TO_BEST1, BEST2 = range(6)
MUTATIONS = {
    "rand1": RAND1,
    "best1": BEST1,
    "currenttobest1": CURRENT_TO_BEST1,
    "rand2": RAND2,
    "randtobest1": RAND_TO_BEST1,
    "best2": BEST2,
}


class KernelParams(NamedTuple):
    """DE's hyperparameters and stopping criteria, as numbers that compiled code can read."""

    population: int
    dim: int
    tile: int
    """The coordinates in a tile: the arity of the objective function."""
    tiles: int
    """The tiles in a point."""
    budget: int
    threshold: float
    mutation: int
    exponential: bool
    distinct: int
    """1 if a trial's donors must be distinct, otherwise 0."""
    in_place: bool
    redraw: bool
    accept_ties: bool
    stop: bool
    """Whether a run ends when its best value is below `threshold`."""


def build_kernel_params(
    settings: DifferentialEvolution, dim: int, tile: int, budget: int, threshold: float, stop: bool
) -> KernelParams:
    """Return the kernel parameters for `settings` on `dim` coordinates, in tiles of `tile`."""
    return KernelParams(
        population=settings.population,
        dim=dim,
        tile=tile,
        tiles=dim // tile,
        budget=budget,
        threshold=threshold,
        mutation=MUTATIONS[settings.mutation],
        exponential=settings.strategy.endswith("exp"),
        distinct=int(settings.donors == "distinct"),
        in_place=settings.update == "in-place",
        redraw=settings.bounds == "redraw",
        accept_ties=settings.ties == "accept",
        stop=stop,
    )


def build_sweep_params(
    settings: DifferentialEvolution, problem: Problem, stopping: StoppingCriteria
) -> KernelParams:
    """Return the kernel parameters for sweeping `problem` with `settings` and `stopping`."""
    tile = problem.objective_function.arity
    return build_kernel_params(
        settings, problem.dim, tile, stopping.budget, stopping.tolerance, stopping.stop
    )


@jit_inline
def select_donor_indices(
    mutation: int, point: int, best_index: int, sampled_indices: tuple[int, ...]
) -> tuple[int, ...]:
    """Return the indices a to e in the mutant a + F (b - c), or a + F ((b - c) + (d - e))."""
    if mutation == BEST1:
        return best_index, sampled_indices[0], sampled_indices[1], point, point
    if mutation == CURRENT_TO_BEST1:
        return point, best_index, point, sampled_indices[0], sampled_indices[1]
    if mutation == RAND_TO_BEST1:
        return (
            sampled_indices[0],
            best_index,
            sampled_indices[0],
            sampled_indices[1],
            sampled_indices[2],
        )
    if mutation == BEST2:
        return (
            best_index,
            sampled_indices[0],
            sampled_indices[2],
            sampled_indices[1],
            sampled_indices[3],
        )
    return sampled_indices


def count_completed_evaluations(
    params: KernelParams, evaluations: np.ndarray, to_threshold: np.ndarray
) -> int:
    """Return the total of `evaluations` for progress, counting a stopped run's full budget."""
    return int(np.where(params.stop & (to_threshold > 0), params.budget, evaluations).sum())


def build_run_columns(
    axes: KernelAxes,
    seeds: Sequence[int],
    best: np.ndarray,
    evaluations: np.ndarray,
    to_threshold: np.ndarray,
    **extra_columns: np.ndarray,
) -> dict[str, np.ndarray]:
    """Return the columns of the run table, from arrays indexed by seed, cr and F."""
    seed, F, cr = np.meshgrid(seeds, axes["F"], axes["cr"], indexing="ij")
    outcomes = {"best": best, "evaluations": evaluations, "evaluations_to_threshold": to_threshold}
    outcomes |= extra_columns
    shape = len(seeds), len(axes["cr"]), len(axes["F"])
    return {"F": F.ravel(), "cr": cr.ravel(), "seed": seed.ravel()} | {
        name: values.reshape(shape).transpose(0, 2, 1).ravel() for name, values in outcomes.items()
    }
