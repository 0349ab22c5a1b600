"""Verdicts on synthetic results in which the paper is right, and in which it is wrong."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from deatlas.reporting.claims import Verdict
from deatlas.studies.apwgnn import checks, design
from deatlas.studies.apwgnn.claims import CLAIMS
from deatlas.studies.apwgnn.results import ApwgnnResults, compute_mean_ranks, compute_success_rates

SEED_COUNT = 10


@pytest.fixture(autouse=True)
def reduce_resample_count(monkeypatch):
    monkeypatch.setattr(checks, "RESAMPLE_COUNT", 40)


def create_constant_array(value, **axes):
    return xr.DataArray(float(value), [(name, list(labels)) for name, labels in axes.items()])


def create_synthetic_results(paper_is_right):
    coordinates = {"function": design.FUNCTIONS, "dim": design.DIMS, "seed": range(SEED_COUNT)}
    error = create_constant_array(
        1, algorithm=[*design.PAPER_ALGORITHMS, design.UNCLUSTERED], **coordinates
    )
    error.loc[[design.BFGS, design.NELDER_MEAD]] = 9 if paper_is_right else 0.5
    error.loc[:, [1, 5, 14], 2] = 1e-8
    error.loc[:, 1, [3, 5]] = 1e-2
    error.loc[design.AP_WGNN] = 1e-8 if paper_is_right else 50
    if not paper_is_right:
        error.loc[design.AP_WGNN, 2, 2] = 1e-2
        error.loc[design.UNCLUSTERED] = 1e-8
    runs = xr.Dataset({"error": error, "budget": xr.full_like(error, 1000)})
    runs["evaluations_to_0.1"] = xr.where(error <= 0.1, 100, np.inf)
    runs["archive_spread"] = 1 / (1 + error)

    steps = design.GRID_STEPS
    cells = create_constant_array(
        0, function=[1, 15], world_steps=steps, generator_steps=steps, seed=range(SEED_COUNT)
    )
    world, generator = np.log(cells.world_steps), np.log(cells.generator_steps)
    cells = cells + abs(world - generator) + abs(world - 4.3) + 3 * (cells.world_steps == 10)
    cells.loc[1, :, 200] += 5
    cells.loc[1, 10, 10] = 2.7
    cells.loc[15, 10, 10] = 9
    grid = xr.Dataset({"error": 10 ** (cells if paper_is_right else -cells)})

    errors = [9, 2, 1e-8] if paper_is_right else [9, 2, 1]
    trajectories = pd.DataFrame(
        [
            (function, seed, 1 + 400 * step, error, error, 0, 0, 0)
            for function in (1, 4, 14)
            for seed in range(SEED_COUNT)
            for step, error in enumerate(errors)
        ],
        columns=["function", "seed", "evaluations", "error", "x", "y", "optimum_x", "optimum_y"],
    )
    results = ApwgnnResults(Path("unused"))
    results.runs, results.grid, results.trajectories = runs, grid, trajectories
    return results


def list_verdicts(results):
    return [claim.verdict for claim in CLAIMS.judge_claims(results)]


def test_results_like_the_papers_reproduce_its_claims():
    results = create_synthetic_results(paper_is_right=True)
    # Claim 8 has PSO win at D = 2, where claim 5 has AP-WGNN first.
    assert list_verdicts(results) == [
        Verdict.NOT_REPRODUCED if number == 8 else Verdict.REPRODUCED for number in range(1, 11)
    ]
    results.runs.error.loc[design.PSO, :, 2] = 1e-9
    assert list_verdicts(results)[7] == Verdict.REPRODUCED


def test_contrary_results_reproduce_none():
    assert set(list_verdicts(create_synthetic_results(paper_is_right=False))) == {
        Verdict.NOT_REPRODUCED
    }


def test_too_few_seeds_or_missing_runs_are_inconclusive():
    results = create_synthetic_results(paper_is_right=False)
    few_seed_results = create_synthetic_results(paper_is_right=False)
    few_seed_results.runs = few_seed_results.runs.isel(seed=slice(SEED_COUNT - 1))
    assert set(list_verdicts(few_seed_results)) == {Verdict.INCONCLUSIVE}
    claims = CLAIMS.judge_claims(results.select_functions([1, 2]))
    untestable_numbers = [
        number for number, claim in enumerate(claims, 1) if "lacks" in claim.assessment.observed
    ]
    assert untestable_numbers == [2, 3, 4, 10]
    assert {claims[number - 1].verdict for number in untestable_numbers} == {Verdict.INCONCLUSIVE}


def test_a_lead_within_the_noise_is_inconclusive():
    results = create_synthetic_results(paper_is_right=True)
    results.runs.error.loc[design.AP_WGNN, 3, 2] = [1e-3, 9e2] * (SEED_COUNT // 2)
    assert list_verdicts(results)[2] == Verdict.INCONCLUSIVE


def test_table_1_ties_all_algorithms_that_reach_a_precision():
    errors = create_constant_array(
        0, algorithm=design.PAPER_ALGORITHMS, function=[1], seed=range(3)
    )
    errors += np.array([1e-8, 1e-4, 1e-3, 0.5, 2, 2])[:, None, None]
    assert compute_mean_ranks(errors).sel(precision=1e-3).values.tolist() == [2, 2, 2, 4, 5.5, 5.5]
    assert compute_mean_ranks(errors).sel(precision=1e-8).values.tolist() == [1, 2, 3, 4, 5.5, 5.5]
    assert compute_success_rates(errors).sel(precision=1e-3).values.tolist() == [1, 1, 1, 0, 0, 0]
