"""The study of four optimisers: its plan, its rules on synthetic atlases, and the real workflow."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from workflow_runs import run_snakemake

import deatlas
from deatlas.analysis import stability_bounds
from deatlas.pipeline.config import Config
from deatlas.pipeline.earlier_results import has_catalogue_runs
from deatlas.results.atlas import Atlas
from deatlas.results.loader import load_atlases, load_published_taxonomy
from deatlas.studies.directories import STORE_DIRECTORY
from deatlas.studies.optimizers import questions

TENTHS = np.arange(1, 11) / 10


def create_synthetic_atlas(compute_success, function_count=12):
    """Create an atlas of DE on BBOB, with each cell's success rate from `compute_success`."""
    coordinates = product(range(1, function_count + 1), (5, 10), TENTHS, (0, 0.5, 1))
    cells = pd.DataFrame(coordinates, columns=["function", "dim", "F", "cr"])
    success = np.asarray(compute_success(cells), float)
    cells = cells.assign(runs=10, converged=10 * success, mean_best=1.001 - success, area=success)
    cells["function"] = "bbob-f" + cells["function"].astype(str)
    return Atlas(
        cells.assign(targets=success),
        ("F", "cr"),
        "de",
        {"population": 8, "threshold": 0.01},
        "bbob",
    )


def index_estimate_values(tables):
    return pd.concat(tables).set_index(["scope", "name"])["value"]


def test_an_argmin_that_moves_with_the_dimension_is_unstable():
    def compute_success(cells):
        return cells["cr"] == ((cells["function"] <= 3) & (cells["dim"] == 10))

    estimates = index_estimate_values(
        questions.estimate_argmin_stability([create_synthetic_atlas(compute_success)], 20)
    )
    assert estimates["contrast 1", "argmin.stability"] == 0.75
    assert estimates["contrast 0.01", "cases"] == 12
    assert estimates["contrast 0.0001", "cases"] == 0


@pytest.mark.parametrize("margin", [0, 0.3])
def test_a_synthetic_edge_is_measured_at_its_distance_from_the_bound(margin):
    atlas = create_synthetic_atlas(
        lambda cells: (
            cells["F"]
            > stability_bounds.compute_critical_weight(cells["cr"], 8, cells["dim"]) + margin
        )
    )
    estimates = index_estimate_values(questions.estimate_edge_distances(atlas, 20))["bbob-de"]
    assert margin < estimates["edge.inside"] < margin + 0.1
    assert estimates["beyond.runs"] == 0 < estimates["beyond.cells"]


def test_rotation_is_measured_on_the_pairs():
    atlas = create_synthetic_atlas(lambda cells: cells["cr"] == cells["function"].isin([9, 10]))
    estimates = index_estimate_values(questions.estimate_rotation_effect(atlas, 20))["rotation"]
    assert (estimates["cr.shift"], estimates["F.shift"]) == pytest.approx((1, 0))


def test_nearest_neighbor_gains_only_if_functions_form_clusters():
    def estimate_gain(compute_success):
        return index_estimate_values(
            questions.estimate_nearest_neighbor_gain(create_synthetic_atlas(compute_success), 20)
        ).item()

    assert (
        estimate_gain(lambda cells: np.where(cells["function"] <= 4, cells["F"], 1.1 - cells["F"]))
        > 0.25
    )
    assert estimate_gain(lambda cells: cells["F"]) == 0


def test_de_on_the_catalogue_is_swept_only_if_the_bundled_atlas_lacks_it():
    def includes_de_sweep(**catalogue):
        study = Config(optimizers={"catalogue": {"functions": "sphere"} | catalogue})
        return "catalogue-de" in study.studies["optimizers"].sweeps

    assert not includes_de_sweep()
    assert (
        includes_de_sweep(budget=500)
        and includes_de_sweep(dims=8)
        and includes_de_sweep(grids={"de": {"F": 0.5}})
    )


def test_the_bbob_section_rejects_other_functions():
    study = Config(optimizers={"bbob": {"functions": "sphere", "dims": 4}}).studies["optimizers"]
    with pytest.raises(deatlas.DeatlasError, match="takes only BBOB's, not sphere"):
        _ = study.jobs


@pytest.mark.slow
def test_the_workflow_scores_the_runs_of_a_sweep(tmp_path):
    bbob = {"functions": ["bbob:1", "bbob:2", "bbob:10"], "dims": [2, 3], "budget_per_dim": 500}
    catalogue = {"functions": "sphere", "dims": 4, "budget": 500}
    settings = {"methods": ["de", "cma-es"], "bbob": bbob, "catalogue": catalogue, "resamples": 20}
    run_snakemake(tmp_path, {"seeds": 2, "optimizers": settings}, "optimizers")
    directory = tmp_path / "results/optimizers"
    cells = load_atlases(directory)["bbob-cma-es"].cells.query(
        "function == 'bbob-f10' and dim == 3"
    )
    direct = deatlas.grid(deatlas.sweep("bbob:10", method="cma-es", dim=3, budget=1500, seeds=2))
    assert cells["mean_best"].tolist() == direct["mean_best"].values.ravel().tolist()
    page = (directory / "report.html").read_text("utf-8")
    assert page.index("6. Which settings matter") < page.index("<table")
    assert "too few functions" in page
    assert "CMA-ES on BBOB" in (tmp_path / "results/index.html").read_text("utf-8")


def test_other_optimisers_runs_do_not_count_as_a_sweep_of_the_catalogue(tmp_path, monkeypatch):
    """Otherwise adding one function would start hours of DE runs."""
    monkeypatch.chdir(tmp_path)
    for columns, expected in (("w c", False), ("F cr", True)):
        for name in load_published_taxonomy()["catalogue"]:
            (directory := STORE_DIRECTORY / name / columns).mkdir(parents=True)
            pd.DataFrame(columns=columns.split()).to_parquet(directory / "runs.parquet")
            (directory / "corrupt.parquet").write_text("x")
        assert has_catalogue_runs() is expected
