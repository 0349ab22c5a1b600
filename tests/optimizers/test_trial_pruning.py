"""DE's shortcuts change no run: trial pruning, and the early exit for a collapsed population."""

import math
import shutil

import numba
import numpy as np
import pandas as pd
import pytest
from reference import de as reference_de

import deatlas
from deatlas.compiler.ir.interval_bounds import compute_interval_bounds
from deatlas.compiler.runtime.compiled_objective import compile_objective
from deatlas.engine.execution import run_grid
from deatlas.engine.grid import Grid
from deatlas.optimizers.de import trial_pruning
from deatlas.optimizers.de.optimizer import DifferentialEvolution
from deatlas.optimizers.de.params import build_sweep_params
from deatlas.optimizers.de.random_block import allocate_random_block
from deatlas.optimizers.stopping import StoppingCriteria
from deatlas.problems.bundled import CATALOGUE_CHECKSUM, compute_catalogue_checksum
from deatlas.problems.catalogue import CATALOGUE_DIRECTORY
from deatlas.problems.normalization import compute_scale
from deatlas.problems.options import FunctionEntry
from deatlas.problems.resolver import resolve_function, resolve_functions

IRREGULAR_FUNCTIONS = [
    lambda x, y: np.where(x > y, np.log(2 + x * y), np.abs(x) ** 1.5) / (3 + np.sin(40 * y)),
    lambda x, y: np.tanh(3 * x) * np.floor(9 * y) - np.cos(1e9 * x) / (1.5 + y),
    lambda x, y: max(x, y * y) + np.sqrt(np.exp(-700 * x * x)),
    lambda x, y: x * x,
    lambda x, y: np.where(x > y, np.log(2.5 + x * y), np.abs(x)) / (3 + np.sin(40 * y)),
    lambda x, y: np.rint(3 * x) * np.floor(9 * y) - np.cos(1e9 * x) / (1.5 + y),
]


def check_interval_bounds(objective_function):
    """Assert that any bounds of `objective_function` hold, and return whether they are finite."""
    edges = np.linspace(0, 1, 33)
    if (
        bounds := compute_interval_bounds(objective_function.program, edges[:-1], edges[1:])
    ) is None:
        return False
    rng = np.random.default_rng(0)
    squares = rng.integers(32, size=(20_000, 2))
    # Half of the coordinates lie on an edge.
    points = (squares + rng.uniform(-0.5, 1.5, squares.shape).clip(0, 1)) / 32
    values, (low, high) = (
        compile_objective(objective_function).evaluate(points),
        (bound[*squares.T] for bound in bounds),
    )
    assert not ((values < low) | (values > high)).any(), objective_function.name
    return bool(np.isfinite(low).all())


def test_bounds_hold_for_the_compiled_values():
    catalogue = [spec for spec in resolve_functions([FunctionEntry(name="all")]) if spec.tile == 2]
    assert all(check_interval_bounds(spec.get_objective_function(2)) for spec in catalogue)
    irregular = [
        deatlas.problem(f, bounds=(-1, 1), dim=2).spec.get_objective_function(2)
        for f in IRREGULAR_FUNCTIONS
    ]
    assert list(map(check_interval_bounds, irregular)) == [False, False, True, True, True, True]


@pytest.mark.parametrize("F", [0.1, 0.77, 1, 2])
def test_the_square_of_a_quantized_mutant_contains_the_exact_mutant(F):
    """The table has a low bound only where the exact trials lie, so none may be pruned."""
    de, rng = DifferentialEvolution(population=8), np.random.default_rng(0)
    params = build_sweep_params(
        de, resolve_function("rastrigin").create_problem(16), StoppingCriteria()
    )
    block, squares = allocate_random_block(params), np.arange(256) * 32
    block.donor_indices[:3] = (
        np.arange(block.donor_indices.shape[1]) + np.arange(1, 4)[:, None]
    ) % 8
    block.crossover_mask[:] = -1
    for _ in range(200):
        x = rng.uniform(-0.1, 1.1, (8, 16)).clip(0, 1)
        trials = (np.roll(x, -1, 0) + F * (np.roll(x, -2, 0) - np.roll(x, -3, 0))).clip(0, 1)
        quantized = 8191 * trials.reshape(-1, 2, 1)
        is_in_square = (squares - trial_pruning._QUANTIZATION_ERROR <= quantized) & (
            quantized <= squares + 31 + trial_pruning._QUANTIZATION_ERROR
        )
        bounds = (
            np.where(is_in_square[:, 0].T @ is_in_square[:, 1], -1, 100).astype(np.float32).ravel()
        )
        pruning = trial_pruning.allocate_pruning_state(params, bounds)
        pruning.points[:] = np.floor(8191 * x.ravel() + 0.5)
        assert count_unpruned_trials(params, block, F, pruning) == 8
    pruning.bounds[:] = 1e-3
    assert count_unpruned_trials(params, block, F, pruning) == 0


@numba.njit
def count_unpruned_trials(params, block, F, pruning):
    return trial_pruning.find_unpruned_trials(params, block, 0, 8, F, pruning)


@pytest.mark.parametrize(
    ("name", "dim", "settings"),
    [
        ("shubert", 16, {}),
        ("megacity", 32, {"population": 130, "budget": 9001}),
        ("holder_table", 48, {"population": 9, "strategy": "rand1exp", "donors": "repeat"}),
        ("eggholder", 64, {"target": 1e-3, "stop": False}),
    ],
)
def test_pruning_changes_no_run(name, dim, settings, monkeypatch):
    grid = Grid.from_settings(DifferentialEvolution, {"budget": 9000} | settings)
    de, problem = grid.optimizer, resolve_function(name).create_problem(dim)
    axes, runs = {"F": [0.1, 0.5, 1.0, 2.0], "cr": [0.0, 0.3, 0.9, 1.0]}, []
    for min_tile_evaluations in (0, np.inf):
        monkeypatch.setattr(trial_pruning, "_MIN_TILE_EVALUATIONS", min_tile_evaluations)
        runs.append(pd.DataFrame(run_grid(de, problem, grid.stopping, range(2), axes)))
        arguments = (
            build_sweep_params(de, problem, grid.stopping),
            compile_objective(problem.objective_function),
            compute_scale(problem, 0.01),
        )
        assert bool(trial_pruning.select_pruning_bounds(*arguments, run_count=1).size) == (
            min_tile_evaluations == 0
        )
    pd.testing.assert_frame_equal(*runs, check_exact=True)


def sphere_with_narrow_well(x, y):
    return x * x + y * y - 60 * math.exp(-((x - 3.3) ** 2 + (y + 3.7) ** 2) / 0.02**2)


def sweep_with_and_without_pruning(monkeypatch, function, **options):
    """Return the runs, or else the error's message, of both sweeps."""
    outcomes = []
    options |= {"dim": 16, "F": [0.3, 0.5, 0.9], "cr": [0.1, 0.5, 0.9], "seeds": 2}
    for minimum_tile_count in (0, math.inf):
        monkeypatch.setattr(trial_pruning, "_MIN_TILE_EVALUATIONS", minimum_tile_count)
        try:
            outcomes.append(deatlas.sweep(function, cores=1, progress=False, **options).to_dict())
        except deatlas.DeatlasError as error:
            outcomes.append(str(error))
    return outcomes


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (sphere_with_narrow_well, {"bounds": (-5, 5), "f_min": 0}),
        ("eggholder", {"f_min": -959}),
        ("easom", {"f_min": -0.5}),
    ],
)
def test_pruning_skips_no_trial_that_disproves_f_min(monkeypatch, function, options):
    pruned, expected = sweep_with_and_without_pruning(monkeypatch, function, **options)
    assert "below its given minimum" in expected
    assert pruned == expected


def test_pruning_changes_no_run_of_a_users_function(monkeypatch):
    pruned, expected = sweep_with_and_without_pruning(
        monkeypatch, lambda x, y: x * np.sin(x) + y * np.cos(x - y), bounds=(-9, 9), budget=20_000
    )
    assert len(expected["best"]) == 18
    assert pruned == expected


def test_only_the_unmodified_catalogue_is_trusted(tmp_path):
    assert compute_catalogue_checksum(CATALOGUE_DIRECTORY) == CATALOGUE_CHECKSUM
    assert all(function.is_bundled for function in resolve_functions([FunctionEntry(name="all")]))
    assert not resolve_function("sphere", bounds=(-9, 9), f_min=0).is_bundled
    copy = shutil.copytree(CATALOGUE_DIRECTORY, tmp_path / "functions")
    shutil.copy(copy / "bowl_shaped.py", copy / "mine.py")
    assert resolve_function(f"{copy}/bowl_shaped.py:sphere").is_bundled
    assert not resolve_function(f"{copy}/mine.py:sphere").is_bundled
    with (copy / "_terrain.py").open("a") as file:
        file.write("bump = None\n")
    assert not resolve_function(f"{copy}/many_local_minima.py:hilly").is_bundled


def test_a_collapsed_run_ends_early_with_the_reference_result():
    de = DifferentialEvolution(F=0.1, cr=1, population=4, ties="accept")
    stopping = StoppingCriteria(budget=4000)
    problem = resolve_function("rastrigin").create_problem(2)
    (best,), (evaluations,) = (
        run_grid(de, problem, stopping, [0])[name] for name in ("best", "evaluations")
    )
    assert (best, evaluations, 0) == reference_de.run_de(de, problem, stopping, 0.1, 1.0, 0)
    longest = run_grid(de, problem, StoppingCriteria(budget=10**9), [0])
    assert (longest["best"][0], longest["evaluations"][0]) == (best, 10**9)
