"""Recompute a few runs of each study, so that the code and data/ cannot diverge."""

import json

import numpy as np
import pytest

import deatlas
from deatlas.engine.execution import run_grid
from deatlas.engine.runner import compute_runs
from deatlas.engine.store import get_processor_name
from deatlas.pipeline.config import Config
from deatlas.results.table_io import read_settings, read_table
from deatlas.studies.aede import design as aede
from deatlas.studies.aede.summary import summarize_runs
from deatlas.studies.apwgnn import design as apwgnn
from deatlas.studies.apwgnn.problems import IOH_BBOB
from deatlas.utils.filesystem import DATA_DIRECTORY

SEEDS = range(3)


def recompute_runs(study, algorithm, problem):
    problem_key = problem.name, problem.dim
    tasks = Config().studies[study].tasks[algorithm]
    (task,) = (task for task in tasks if (task.problem.name, task.problem.dim) == problem_key)
    return compute_runs(task, SEEDS).to_pandas()


def assert_matches_bundled_runs(study, actual, column, **labels):
    runs = read_table(DATA_DIRECTORY / study / "runs.csv").set_index(list(labels)).sort_index()
    expected = runs.loc[tuple(labels.values())].set_index("seed")[column]
    provenance = json.loads((DATA_DIRECTORY / study / "provenance.json").read_text())
    if [get_processor_name()] == list(provenance["core_hours_by_processor"]):
        assert list(actual) == pytest.approx(list(expected[SEEDS]), rel=1e-9)
    # Another processor may round differently, which changes the course of a run.
    margin = np.ptp(expected) / 2
    assert expected.min() - margin <= np.median(actual) <= expected.max() + margin


@pytest.mark.slow
def test_taxonomy_matches_its_bundled_results():
    cells = read_table(DATA_DIRECTORY / "taxonomy/cells.csv")
    cells = cells.query("dim == 16 and F == 0.5 and cr in (0.2, 0.9)")
    for name, expected in list(cells.groupby("function"))[::6]:
        seeds = expected["runs"].max()
        grids = deatlas.grid(deatlas.sweep(name, dim=16, F=0.5, cr=[0.2, 0.9], seeds=seeds))
        assert grids["converged"].values.ravel().tolist() == expected["converged"].tolist()
        assert grids["mean_best"].values.ravel() == pytest.approx(expected["mean_best"], rel=1e-9)


@pytest.mark.parametrize("algorithm", [*aede.ALGORITHMS, aede.PCA])
@pytest.mark.slow
def test_aede_matches_its_bundled_results(algorithm):
    problem = aede.PROBLEMS[0]
    actual = summarize_runs(recompute_runs("aede", algorithm, problem))["runs"]["mean_log_error"]
    labels = {"algorithm": algorithm, "function": problem.name, "dim": problem.dim}
    assert_matches_bundled_runs("aede", actual, "mean_log_error", **labels)


@pytest.mark.parametrize("algorithm", [*apwgnn.PAPER_ALGORITHMS, apwgnn.CMA_ES])
def test_apwgnn_matches_its_bundled_results(algorithm):
    # On the slope every run ends early, so this is quick.
    actual = recompute_runs("apwgnn", algorithm, IOH_BBOB.create_problem(5, 3))["evaluations"]
    assert_matches_bundled_runs(
        "apwgnn", actual, "evaluations", algorithm=algorithm, function="5", dim=3
    )


def test_robustness_matches_its_bundled_results():
    seeds = range(read_settings(DATA_DIRECTORY / "robustness")["seeds"])
    argmins = read_table(DATA_DIRECTORY / "robustness/argmins.csv").query(
        "function == 'ackley' and dim == 16"
    )
    variants = Config(functions="ackley").studies["robustness"].variants
    for (variant, tasks), expected in zip(variants.items(), argmins.itertuples(), strict=True):
        task, cell = tasks["ackley"][0], {"F": [expected.F], "cr": [expected.cr]}
        best = run_grid(task.optimizer, task.problem, task.stopping, seeds, cell)["best"]
        assert (variant, np.mean(best)) == (expected.variant, pytest.approx(expected.mean_best))


def test_catalogue_definitions_match_the_bundled_atlas():
    expected = dict(read_table(DATA_DIRECTORY / "taxonomy/functions.csv").to_numpy())
    assert Config().studies["taxonomy"].definitions == expected


@pytest.mark.parametrize("method", ["de", "pso", "l-shade", "cma-es"])
@pytest.mark.parametrize(("suite", "name"), [("bbob", "bbob:8"), ("catalogue", "levy")])
def test_one_cell_of_each_bundled_atlas_is_reproduced(suite, name, method):
    atlas = deatlas.atlas(suite=suite, method=method)
    assert atlas.sizes["function"] == {"bbob": 24, "catalogue": 67}[suite]
    axes = atlas["success"].dims[1:]
    middle = {axis: atlas.sizes[axis] // 2 for axis in axes[1:]}
    expected = atlas.sel(function=name.replace(":", "-f")).isel(dim=0, **middle)
    cell = {axis: expected[axis].item() for axis in axes}
    options = {"budget": 50_000} if suite == "bbob" else {}
    if (suite, method) == ("catalogue", "pso"):
        options["population"] = atlas.attrs["settings"]["population"]
    runs = deatlas.sweep(name, method=method, seeds=expected["runs"].item(), **cell, **options)
    actual = deatlas.grid(runs)
    for score in ("converged", "mean_best", "ert"):
        assert actual[score].item() == pytest.approx(expected[score].item(), rel=1e-6)


def test_an_unknown_atlas_is_rejected_with_the_valid_methods():
    with pytest.raises(deatlas.DeatlasError, match="use one of de, pso, l-shade, cma-es"):
        deatlas.atlas("bbob", "ga")
