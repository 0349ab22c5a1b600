"""The stages of the target `custom` that follow its sweep."""

import pandas as pd

from deatlas.engine.runner import compute_missing_runs
from deatlas.engine.store import Store
from deatlas.pipeline.config import Config
from deatlas.results.loader import load_atlases
from deatlas.studies.custom import summary


def test_each_error_unit_gets_its_own_runtime_figure(tmp_path, monkeypatch):
    functions = ["sphere", {"name": "ackley", "normalise": False}]
    settings = {"F": 0.5, "cr": 0.9, "budget": 200, "out_of_bounds": ["clip", "redraw"]}
    custom = {"method": "de", "functions": functions, "dims": 2, "settings": settings}
    study, store = Config(seeds=2, custom=custom).studies["custom"], tmp_path / "runs"
    for job in study.jobs.values():
        compute_missing_runs(job, Store(store))
    summary.write_run_tables(study.tasks, 2, "de", store, tmp_path)
    units = pd.read_parquet(tmp_path / "runs.parquet").groupby("function")["error_unit"].first()
    assert units.to_dict() == {"ackley": "absolute", "sphere": "relative"}
    assert load_atlases(tmp_path)["custom-de"].axes == ("F", "cr", "out_of_bounds")

    monkeypatch.setattr(summary, "plot", lambda atlas, path: None)
    summary.draw_figures(tmp_path / "runs.parquet", tmp_path)
    names = {path.name for path in tmp_path.glob("*.png")}
    assert names == {"runtimes-absolute.png", "runtimes-relative.png"}
    summary.export_runtimes(tmp_path / "runs.parquet", tmp_path / "export")
    assert len(list(tmp_path.glob("export/*/*.json"))) == 4
