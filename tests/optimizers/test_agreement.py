"""The kernels against other libraries and COCO's archive. benchmarks/optimizers.py does more."""

import cma
import ioh
import numpy as np
import pytest
from scipy import stats

import deatlas
from deatlas.problems.cec import import_minionpy

SEED_COUNT, DIM = 15, 5


def run_pygmo_pso(problem, budget, seed):
    pygmo = pytest.importorskip("pygmo", reason="it has builds only for Linux")

    class PygmoProblem:
        def fitness(self, x):
            return [problem(x)]

        def get_bounds(self):
            return [-5] * DIM, [5] * DIM

    algorithm = pygmo.pso_gen(budget // 40 - 1, 0.5, 2, 2, variant=1, neighb_type=1, seed=seed)
    pygmo.algorithm(algorithm).evolve(pygmo.population(PygmoProblem(), 40, seed=seed))


def run_minionpy_lshade(problem, budget, seed):
    options = {"population_size": 30, "x_tol": 0.0}
    import_minionpy().LSHADE(
        problem, [(-5, 5)] * DIM, maxevals=budget, seed=seed, options=options
    ).optimize()


def run_pycma(problem, budget, seed):
    start = np.random.default_rng(seed).uniform(-5, 5, DIM)
    search = cma.CMAEvolutionStrategy(start, 2, {"seed": seed, "verbose": -9})
    while problem.state.evaluations < budget:
        # With our penalty for leaving the box, which pycma lacks.
        points = np.array(search.ask())
        values = np.array(problem(points.clip(-5, 5)))
        excess = np.mean(((points - points.clip(-5, 5)) / search.stds) ** 2, axis=1)
        search.tell(list(points), values + np.ptp(np.sort(values)[[2, 6]]) * excess)


@pytest.mark.parametrize("number", [2, 14])
@pytest.mark.parametrize(
    ("peer", "settings"),
    [
        (run_pygmo_pso, {"method": "pso", "w": 0.5, "c": 2, "budget": 2000}),
        (run_minionpy_lshade, {"method": "l-shade", "population": 30, "p": 0.11, "budget": 1000}),
        (run_pycma, {"method": "cma-es", "population": 8, "step": 0.2, "budget": 560}),
    ],
    ids=["pygmo", "minionpy", "pycma"],
)
def test_intermediate_errors_match_the_other_library(peer, settings, number):
    actual = deatlas.sweep(f"bbob:{number}", dim=DIM, seeds=SEED_COUNT, **settings)["best"]
    expected = []
    for seed in range(1, SEED_COUNT + 1):
        peer(problem := ioh.get_problem(number, seed, DIM), settings["budget"], seed)
        expected.append(problem.state.current_best.y - problem.optimum.y)
    assert stats.mannwhitneyu(actual, expected).pvalue > 0.005


# IPOP-aCMA-ES to 1e-7, by Hansen and Ros (2010), from COCO's archive: numbbo/ppdata-archive.
@pytest.mark.parametrize(
    ("number", "dim", "published"), [(1, 20, 2495), (2, 5, 1692), (8, 20, 17748), (10, 20, 13082)]
)
def test_cma_es_runtimes_match_the_coco_archive(number, dim, published):
    settings = {"population_factor": 1, "step": 0.2, "growth": 2, "target": 1e-7}
    runs = deatlas.sweep(f"bbob:{number}", method="cma-es", dim=dim, seeds=SEED_COUNT, **settings)
    assert deatlas.grid(runs)["ert"].item() == pytest.approx(published, rel=0.2)
