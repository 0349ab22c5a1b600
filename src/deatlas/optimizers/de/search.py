"""Differential evolution on an `Objective`, as a single run of the CPU kernel."""

import math

import numpy as np

from deatlas.optimizers.de.cpu_driver import KernelObjective, evolve_cells
from deatlas.optimizers.de.optimizer import DifferentialEvolution
from deatlas.optimizers.de.params import build_kernel_params
from deatlas.optimizers.objective import Objective
from deatlas.problems.tile_aggregation import IDENTITY_SCALE
from deatlas.utils import progress


def run_de(objective: Objective, settings: DifferentialEvolution, rng: np.random.Generator) -> None:
    """Minimise `objective` with DE until its budget is exhausted, seeding the kernel from `rng`."""
    dim = objective.dim
    params = build_kernel_params(
        settings, dim, dim, objective.budget, threshold=-math.inf, stop=False
    )
    cell, seeds = (np.array([settings.F]), np.array([settings.cr])), [int(rng.integers(2**62))]
    with (
        objective.open_evaluator(settings.get_batch_size(dim)) as address,
        progress.suspend_counting(),
    ):
        next(
            evolve_cells(
                params, KernelObjective(address, reuses_tiles=False), IDENTITY_SCALE, *cell, seeds
            )
        )
