from itertools import chain, product

import pandas as pd
import pytest
from workflow_runs import run_snakemake

import deatlas
from deatlas.api.plots import MAX_MAPS
from deatlas.engine.runner import compute_missing_runs
from deatlas.engine.store import Store
from deatlas.pipeline.config import Config
from deatlas.studies.custom import summary

OPTIMIZER_SOURCE = """
def search(f, rng, shrink=0.5):
    print("numba gives up on this at once")
    while True:
        point = rng.uniform(f.lower, f.upper)
        f(point * shrink if point[0] > {edge} else point)
"""


def create_custom_study(backend="cpu", **custom):
    return Config(seeds=3, backend=backend, custom=custom).studies["custom"]


def test_any_edit_to_a_user_optimizer_invalidates_its_stored_runs(tmp_path):
    """This includes an edit that does not change the run of the first seed."""
    file, computed_counts = tmp_path / "mine.py", []
    for edge in ("0", "0  ", "1e-9"):
        file.write_text(OPTIMIZER_SOURCE.format(edge=edge))
        study = create_custom_study(
            method=f"{file}:search", functions="bbob:1", settings={"budget": 20}
        )
        computed_counts += [
            compute_missing_runs(job, Store(tmp_path / "runs")) for job in study.jobs.values()
        ]
    assert computed_counts == [3, 0, 3]


def test_suite_and_catalogue_functions_share_one_naming_syntax():
    study = create_custom_study(functions=["bbob", "sphere", "cec2022:5"], dims=[10])
    assert [task.problem.name for task in study.tasks][22:] == [
        *("bbob-f23", "bbob-f24", "sphere", "cec2022-f5")
    ]
    assert [
        problem.dim for problem in create_custom_study(functions=["bbob:1", "sphere"]).problems
    ] == [5, 6]
    assert create_custom_study().tasks[0].stopping.target == 1e-8
    with pytest.raises(deatlas.DeatlasError, match="only DE runs on a GPU"):
        _ = create_custom_study("cuda").jobs


def test_top_level_settings_apply_unless_the_section_overrides_them():
    def list_tasks(**custom):
        top_level = {"functions": "sphere", "dims": 4, "budget": 500, "threshold": 0.1}
        return Config(**top_level, custom=custom).studies["custom"].tasks

    (task,) = list_tasks()
    assert (task.problem.name, task.problem.dim) == ("sphere", 4)
    assert (task.stopping.budget, task.stopping.tolerance) == (500, 0.1)
    (task,) = list_tasks(dims=2, settings={"budget": 80, "target": 1e-3, "runtimes": False})
    assert (task.problem.name, task.problem.dim) == ("sphere", 2)
    assert (task.stopping.budget, task.stopping.tolerance) == (80, 1e-3)
    assert not task.grid.records_runtimes


@pytest.mark.parametrize(
    ("custom", "min_job_count"),
    [
        ({"dims": [10, 20, 40]}, 3),
        ({"dims": 40}, 3),
        ({"method": "cma-es", "dims": 160, "settings": {"growth": [1, 2]}}, 6),
    ],
)
def test_jobs_partition_one_functions_runs_without_overlap(custom, min_job_count):
    study = create_custom_study(functions="bbob:10", **custom)
    jobs = study.jobs.values()
    actual = [(part.fingerprint, seed) for job in jobs for part in job.parts for seed in job.seeds]
    parts = [part for task in study.tasks for _, part in task.parts]
    assert sorted(actual) == sorted((part.fingerprint, seed) for part in parts for seed in range(3))
    assert len(jobs) >= min_job_count


def test_the_requested_time_covers_a_long_seed():
    """One seed of CMA-ES's grid takes about two hours at D = 640."""
    for job in create_custom_study(method="cma-es", functions="rastrigin", dims=640).jobs.values():
        assert 2 * 120 <= job.time_limit_minutes / len(job.seeds) <= 5 * 120
    taxonomy = Config(functions="sphere", budget=10**9, seeds=1).studies["taxonomy"]
    assert sum(job.time_limit_minutes for job in taxonomy.jobs.values()) > 1000
    default_jobs = Config(functions="sphere").studies["taxonomy"].jobs.values()
    assert {job.time_limit_minutes for job in default_jobs} == {30}


def test_every_map_of_a_large_grid_is_on_exactly_one_page(tmp_path, monkeypatch):
    axes = {"dim": [2, 3, 4], "a": [1, 2], "b": [1, 2], "c": range(13), "d": range(7), "seed": [0]}
    runs = pd.MultiIndex.from_product(axes.values(), names=axes).to_frame(index=False)
    runs = runs.assign(function="f", best=1.0, evaluations=9, evaluations_to_threshold=0)
    runs.to_parquet(tmp_path / "runs.parquet")
    pages = {}
    monkeypatch.setattr(summary, "plot", lambda page, path: pages.update({path: page}))
    summary.draw_figures(tmp_path / "runs.parquet", tmp_path / "figures")
    maps = [list(product(*(page[n].values for n in ("dim", "c", "d")))) for page in pages.values()]
    assert max(map(len, maps)) <= MAX_MAPS
    assert sorted(chain(*maps)) == list(product(axes["dim"], axes["c"], axes["d"]))


@pytest.mark.slow
def test_a_sweep_without_runtimes_gets_its_maps_on_several_pages(tmp_path):
    """The GPU backend records no runtimes either."""
    settings = {"F": [0.5, 0.9], "cr": [0.1, 0.9], "population": list(range(8, 19))}
    top_level = {"seeds": 1, "functions": "sphere", "dims": 4, "budget": 50, "population": 8}
    custom = {"method": "de", "settings": settings | {"runtimes": False}}
    run_snakemake(tmp_path, top_level | {"custom": custom}, "custom")
    names = sorted(path.name for path in tmp_path.glob("results/custom/figures/*.png"))
    assert names == ["sphere-maps-1.png", "sphere-maps-2.png"]
    runs = pd.read_parquet(tmp_path / "results/custom/runs.parquet")
    assert (set(runs["dim"]), runs["evaluations"].max()) == ({4}, 50)


@pytest.mark.slow
def test_the_workflow_gives_the_runs_of_a_sweep_and_reuses_them(tmp_path):
    settings = {"budget": 500, "population": [8, 12], "p": 0.2}
    config = {"custom": {"method": "l-shade", "functions": ["bbob:3"], "settings": settings}}
    run_snakemake(tmp_path, config | {"seeds": 2}, "custom")
    run_snakemake(tmp_path, config | {"seeds": 3}, "custom")
    results = tmp_path / "results"
    assert "computed 2 runs" in (results / "logs/custom_sweep/bbob-f3.0.log").read_text()
    direct = deatlas.sweep("bbob:3", method="l-shade", dim=5, seeds=3, **settings)
    pd.testing.assert_frame_equal(pd.read_parquet(results / "custom/runs.parquet"), direct)
    assert len(list(results.glob("custom/iohprofiler/*/*.json"))) == 2
    assert len(list(results.glob("custom/figures/*.png"))) == 2


@pytest.mark.slow
def test_the_taxonomy_classifies_bbob_functions(tmp_path):
    config = {"seeds": 2, "budget": 2000, "dims": [4, 8], "pflacco": False}
    run_snakemake(tmp_path, config | {"functions": ["bbob:1", "bbob:23", "ackley"]})
    classes = pd.read_csv(tmp_path / "results/taxonomy/classes.csv", index_col="function")["class"]
    assert (classes["bbob-f1"], classes["bbob-f23"]) == ("robust", "sensitive")
