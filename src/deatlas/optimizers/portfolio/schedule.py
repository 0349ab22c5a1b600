"""The method `auto`: three searches in sequence, each for the problems that the others miss."""

import numpy as np

from deatlas.optimizers import nelder_mead
from deatlas.optimizers.cmaes import kernel as cmaes
from deatlas.optimizers.kernel_optimizer import KernelRun
from deatlas.optimizers.modular_de import kernel as lshade

# Beyond these, the simplex is of little use, and a covariance matrix costs too much.
_MAX_SIMPLEX_DIM, _MAX_CMA_DIM = 40, 100
_MAX_POPULATION, _LOCAL_STEP = 2000, 0.01


def _run_lshade(run: KernelRun, restart_index: int, budget: int, population: int) -> np.ndarray:
    """Run L-SHADE with a seed derived from `restart_index`, and return its best point."""
    seed = (run.seed + (restart_index << 40)) % 2**63
    params = lshade.LShadeParams(run.dim, seed, budget, max(population, lshade.FINAL_POPULATION))
    return lshade.search(run.evaluator, params)


def _run_local_searches(run: KernelRun) -> int:
    """Alternate short L-SHADE runs with Nelder-Mead, and return the number of evaluations.

    This phase is for narrow valleys and a few basins, as in curve fits.
    """
    budget_fraction = min(0.6, 2.5 / run.dim) if run.dim <= _MAX_SIMPLEX_DIM else 0
    budget, evaluation_count, restart_index = int(budget_fraction * run.budget), 0, 1
    while evaluation_count < budget:
        lshade_budget = min(100 * run.dim, budget // 3)
        start = _run_lshade(run, restart_index, lshade_budget, 2 * run.dim)
        evaluation_count, restart_index = evaluation_count + lshade_budget, restart_index + 1
        evaluation_count += nelder_mead.search(
            run.evaluator, budget - evaluation_count, start, _LOCAL_STEP
        )
    return evaluation_count


def search(run: KernelRun) -> None:
    """Divide the budget of `run` among restarted local searches, L-SHADE and CMA-ES."""
    remaining_budget = run.budget - _run_local_searches(run)
    # For many basins. The population suits the evaluations that it gets.
    budget = remaining_budget if run.dim > _MAX_CMA_DIM else 2 * remaining_budget // 3
    best_point = _run_lshade(
        run, 0, budget, min(max(budget // 400, 10), 18 * run.dim, _MAX_POPULATION)
    )
    if run.dim <= _MAX_CMA_DIM:
        # For ill-conditioning: first around that point, and then from random points.
        population, remaining_budget = (
            cmaes.compute_default_population(run.dim),
            remaining_budget - budget,
        )
        rates = cmaes.compute_rates(run.dim, population, True)
        remaining_budget -= cmaes.search(
            run.evaluator, run.seed, 2**40, remaining_budget, best_point, _LOCAL_STEP, rates
        )[1]
        cmaes.search_with_restarts(
            run._replace(budget=remaining_budget), population, step=0.2, growth=2, active=True
        )
