import iohinspector
import numpy as np
import pandas as pd
import pytest

import deatlas
from deatlas.cli import main
from deatlas.utils.coco_targets import RUNTIME_COLUMNS, TARGETS


@pytest.fixture(scope="module")
def runs():
    return deatlas.sweep("bbob:8", method="pso", w=[0.4, 0.7], c=1.5, dim=2, seeds=4, budget=2000)


def load_export(directory):
    manager = iohinspector.DataManager()
    manager.add_folder(str(directory))
    return manager


def test_iohinspector_finds_the_same_runtimes(runs, tmp_path):
    deatlas.to_iohprofiler(runs, tmp_path)
    for w, cell_runs in runs.groupby("w"):
        selected = load_export(tmp_path).select(algorithms=[f"pso w={w}"], function_ids=[8])
        traces, entries = (
            selected.load(monotonic=False),
            selected.overview.sort("run_id").to_dicts(),
        )
        for run, entry in zip(cell_runs.to_dict("records"), entries, strict=True):
            assert (entry["instance"], entry["evals"]) == (run["seed"] + 1, run["evaluations"])
            trace = traces.filter(data_id=entry["data_id"]).to_pandas()
            runtimes = [
                min(trace.evaluations[trace.raw_y <= target], default=0) for target in TARGETS
            ]
            assert runtimes == [run[name] for name in RUNTIME_COLUMNS]


def test_an_export_replaces_nothing_and_keeps_names_as_text(runs, tmp_path):
    renamed_runs = runs.assign(function="../$x$")
    deatlas.to_iohprofiler({"../a": renamed_runs}, tmp_path / "in")
    deatlas.to_iohprofiler({"../a": renamed_runs}, tmp_path / "in")
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
    assert load_export(tmp_path / "in").overview["function_name"].to_list() == ["../$x$"] * 16


def test_restarts_follow_their_geometric_law():
    """One run of four succeeds, after 10 evaluations. The others fail after 100."""
    runs = pd.DataFrame({"function": "f", "dim": 2, "seed": range(4), "best": 0.0})
    runs["evaluations_to_threshold"] = runs[RUNTIME_COLUMNS[-1]] = [10, 0, 0, 0]
    curve = deatlas.runtime_distributions(runs.assign(evaluations=[10, 100, 100, 100]))
    starts = 1 + (curve.evaluations - 10) // 100
    np.testing.assert_allclose(curve.reached, 1 - 0.75**starts, atol=0.04)


@pytest.mark.parametrize("method", ["de", "cma-es", "nelder-mead"])
def test_any_sweep_has_the_targets_that_its_runs_could_reach(method):
    runs = deatlas.sweep("ackley", method=method, dim=2, seeds=2, budget=300, runtimes=True)
    assert list(runs.filter(like="to_1.0")) == ["to_1.0e+00", "to_1.0e-01", "to_1.0e-02"]
    assert ((runs["to_1.0e-02"] > 0) == (runs.evaluations_to_threshold > 0)).all()


def test_the_figure_names_the_cells_of_several_sweeps(runs):
    other = deatlas.sweep("bbob:8", method="auto", dim=2, seeds=4, budget=2000, target=1e-3)
    figure = deatlas.plot_runtimes({"swarm": runs, "auto": other})
    labels = [text.get_text() for text in figure.legends[0].get_texts()]
    assert labels[0] == "auto" and set(labels[1:3]) == {"swarm w=0.4", "swarm w=0.7"}
    assert "26 targets" in figure.get_suptitle()


def test_runs_without_runtimes_are_rejected(runs, tmp_path):
    with pytest.raises(deatlas.DeatlasError, match="runtimes=True"):
        deatlas.to_iohprofiler(runs.drop(columns=RUNTIME_COLUMNS), tmp_path)


def test_the_command_exports_and_draws(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sweep = "sweep sphere --dim 4 --F 0.5 --cr 0.1 0.9 --seeds 3 --budget 500 --out r.csv"
    main([*sweep.split(), "--iohprofiler", "ioh", "--runtimes", "r.png"])
    assert len(load_export("ioh").overview) == 6 and (tmp_path / "r.png").stat().st_size
    assert deatlas.runtime_distributions(pd.read_csv("r.csv"))["cell"].nunique() == 2
