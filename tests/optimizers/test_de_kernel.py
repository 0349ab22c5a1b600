"""The DE kernel against the reference implementation, published runs and SciPy."""

import itertools
import math
import os
import subprocess
import sys
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from reference import de as reference_de
from scipy import optimize, stats

import deatlas
from deatlas.engine.execution import run_grid
from deatlas.engine.grid import Grid
from deatlas.optimizers.de import cpu_driver as de_cpu
from deatlas.optimizers.de.optimizer import DifferentialEvolution, Strategy
from deatlas.optimizers.stopping import StoppingCriteria
from deatlas.problems.resolver import resolve_function

CONVENTIONS = {
    "donors": ("distinct", "repeat"),
    "update": ("generation", "in-place"),
    "bounds": ("clip", "redraw"),
    "ties": ("reject", "accept"),
    "stop": (True, False),
}
EVERY_CONVENTION = [
    dict(zip(CONVENTIONS, values, strict=True))
    for values in itertools.product(*CONVENTIONS.values())
]
PUBLISHED = pd.read_csv(Path(__file__).parents[1] / "data" / "de_runs.csv")
# Plateaus make ties matter, and its cost makes the kernel skip unchanged tiles at low cr.
MEGACITY = resolve_function("megacity")


def assert_matches_reference(problem, seeds=(3,), **settings):
    grid = Grid.from_settings(
        DifferentialEvolution, {"F": 0.8, "cr": (0.1, 0.9), "threshold": 1e-3} | settings
    )
    de = grid.optimizer
    runs = pd.DataFrame(run_grid(de, problem, grid.stopping, seeds, grid.kernel_axes))
    for run in runs.itertuples():
        expected = reference_de.run_de(de, problem, grid.stopping, run.F, run.cr, run.seed)
        assert (run.best, run.evaluations, run.evaluations_to_threshold) == expected
    return runs


@pytest.mark.parametrize("strategy", get_args(Strategy))
def test_every_setting_matches_the_reference(strategy):
    stopped = []
    for seed, conventions in enumerate(EVERY_CONVENTION):
        settings = {"strategy": strategy, "population": 7, "budget": 150, "threshold": 0.7}
        runs = assert_matches_reference(
            MEGACITY.create_problem(6), [seed], **settings, **conventions
        )
        stopped += list(runs["evaluations"] < 150)
    assert any(stopped) and not all(stopped)


@pytest.mark.parametrize(
    ("name", "dim", "population", "budget"),
    [
        ("rastrigin", 16, 64, 1500),
        ("shubert", 32, 64, 700),
        ("shekel", 64, 64, 700),
        ("sphere", 2, 4, 4),
        ("sphere", 2, 4, 90),
        ("hilly", 24, 130, 500),
        ("hartmann_4", 20, 9, 400),
        ("ackley", 4096, 5, 17),
        ("rosenbrock_nd", 7, 11, 300),
    ],
)
def test_every_size_matches_the_reference(name, dim, population, budget):
    assert_matches_reference(
        resolve_function(name).create_problem(dim),
        cr=(0, 0.2, 1),
        population=population,
        budget=budget,
    )


@pytest.mark.parametrize("tile", [1, 3, 5, 6, 9])
@pytest.mark.parametrize("update", CONVENTIONS["update"])
def test_every_tile_size_matches_the_reference_on_the_python_backend(tile, update):
    code = (lambda x: sum(v * v for v in x.tobytes()[6::8])) if tile > 1 else math.gamma
    function = resolve_function(code, bounds=[(1, 2)] * tile, f_min=0, f_max=1e6)
    assert_matches_reference(
        function.create_problem(4 * tile), population=6, budget=100, update=update, stop=False
    )


@pytest.mark.parametrize("nonfinite_value", [math.nan, math.inf, -math.inf])
@pytest.mark.parametrize("ties", CONVENTIONS["ties"])
def test_nonfinite_values_are_never_selected(nonfinite_value, ties):
    function = resolve_function(
        lambda x, y: nonfinite_value if x < 0.3 else x + y, bounds=(0, 1), f_min=0, f_max=2
    )
    runs = assert_matches_reference(function.create_problem(4), population=8, budget=400, ties=ties)
    assert runs["best"].between(0.15, 1).all()


def test_a_run_does_not_depend_on_the_other_runs_of_its_sweep(monkeypatch):
    common = {"dim": 16, "budget": 3000, "progress": False}
    all_runs = deatlas.sweep("shubert", seeds=5, cores=1, **common)
    assert all_runs.equals(deatlas.sweep("shubert", seeds=5, cores=2, **common))
    single_cell_runs = deatlas.sweep("shubert", seeds=3, F=0.7, cr=3 * 0.1, **common)
    assert single_cell_runs.equals(
        all_runs.query("F == 0.7 and cr == 0.3 and seed < 3").reset_index(drop=True)
    )
    monkeypatch.setattr(de_cpu, "_MAX_COORDINATES_IN_MEMORY", 7000)
    monkeypatch.setattr(de_cpu, "_MAX_COORDINATES_PER_CALL", 1)
    assert all_runs.equals(deatlas.sweep("shubert", seeds=5, **common))


@pytest.mark.slow
def test_a_cpu_without_vectors_or_fma_gives_the_same_bits():
    script = (
        "import deatlas\n"
        "for name in ('cross_in_tray', 'hilly'):\n"
        "    runs = deatlas.sweep(name, dim=16, seeds=1, budget=640, F=0.5, progress=False)\n"
        "    print(runs['best'].tolist())"
    )
    native, generic = (
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | cpu)
        for cpu in ({}, {"NUMBA_CPU_NAME": "generic"})
    )
    assert native == generic != b""


@pytest.mark.parametrize(
    "row", list(PUBLISHED.itertuples()), ids=lambda row: f"{row.function}{row.dim}"
)
def test_agrees_with_the_published_runs(row):
    de = DifferentialEvolution(F=row.F, cr=row.cr, ties="accept")
    stopping = StoppingCriteria(budget=row.budget)
    seeds = 200 if row.dim < 1000 else 20
    to_threshold = run_grid(
        de, resolve_function(row.function).create_problem(row.dim), stopping, range(seeds)
    )["evaluations_to_threshold"]
    converged = np.count_nonzero(to_threshold)
    table = [[converged, seeds - converged], [row.converged, row.runs - row.converged]]
    assert stats.fisher_exact(table).pvalue > 0.001
    quartiles = [row.evaluations_q25, row.evaluations_median, row.evaluations_q75]
    # Evaluations come in generations of 64.
    assert np.quantile(to_threshold[to_threshold > 0], [0.25, 0.5, 0.75]) == pytest.approx(
        quartiles, rel=0.03, abs=64
    )


@pytest.mark.parametrize(
    ("strategy", "update"),
    [("rand1bin", "in-place"), *((strategy, "generation") for strategy in get_args(Strategy))],
)
def test_agrees_with_scipy(strategy, update):
    problem, size, generations, runs = resolve_function("sphere").create_problem(8), 16, 30, 40
    settings = {"F": 0.6, "cr": 0.6, "population": size}
    stopping = StoppingCriteria(budget=size * (generations + 1), stop=False)
    de = DifferentialEvolution(
        **settings, strategy=strategy, update=update, bounds="redraw", ties="accept"
    )
    scipy_best_values = [
        optimize.differential_evolution(
            lambda x: np.mean((2 * x - 1) ** 2, axis=0),
            [(0, 1)] * problem.dim,
            strategy=strategy,
            mutation=0.6,
            recombination=0.6,
            init=rng.random((size, problem.dim)),
            maxiter=generations,
            tol=0,
            polish=False,
            updating="deferred" if update == "generation" else "immediate",
            vectorized=update == "generation",
            rng=rng,
        ).fun
        for rng in map(np.random.default_rng, range(runs))
    ]
    assert (
        stats.mannwhitneyu(
            run_grid(de, problem, stopping, range(1000))["best"], scipy_best_values
        ).pvalue
        > 0.001
    )
