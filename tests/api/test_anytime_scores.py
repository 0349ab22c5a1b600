"""AOCC, the errors at fixed budgets, `area`, `targets` and ERT, against each run's every value."""

import json
import shutil
from pathlib import Path

import iohinspector
import numpy as np
import pandas as pd
import pytest
import yaml
from iohinspector import metrics

import deatlas
from deatlas.engine.runner import compute_missing_runs, read_run_table
from deatlas.engine.store import Store
from deatlas.engine.task import Experiment
from deatlas.pipeline.config import Config
from deatlas.reporting.iohprofiler import Trace, write_algorithm
from deatlas.studies.custom.summary import write_run_tables
from deatlas.utils.coco_targets import RUNTIME_COLUMNS, TARGETS

BUDGET = 1000
OPTIONS = {"dim": 2, "budget": BUDGET, "cores": 1, "progress": False}
CELLS = {
    "de": {"method": "de", "F": 0.5, "cr": 0.9, "population": 10},
    "de in place": {"method": "de", "F": 0.5, "cr": 0.9, "population": 12, "update": "in-place"},
    "pso": {"method": "pso", "w": 0.5, "c": 1.5},
    "python": {"method": "l-srtde", "population": 20},
}


def sweep_and_log(**settings):
    """Return one run on a sphere, and its least error after each of `BUDGET` evaluations."""
    values = []

    def compute_sphere(x):
        values.append(float(x @ x))
        return values[-1]

    settings = {"bounds": (-30, 20), "f_min": 0, "target": 3e-7, "seeds": 1} | OPTIONS | settings
    runs = deatlas.sweep(compute_sphere, **settings)
    run = runs.iloc[0]
    # Validation points come before and after the run, whose first value is recorded.
    start = len(values) - 1 - values[::-1].index(run["error_at_1"])
    errors = np.minimum.accumulate(values[start : start + run["evaluations"]])
    assert errors[-1] == run["best"]
    return runs, np.pad(errors, (0, BUDGET - len(errors)), "edge")


def compute_aocc(errors, lower=1e-8, upper=1e2):
    return 1 - np.mean(np.log(np.clip(errors, lower, upper) / lower) / np.log(upper / lower))


def load_export(directory):
    manager = iohinspector.DataManager()
    manager.add_folder(str(directory))
    return manager.load(monotonic=True, include_meta_data=True)


@pytest.fixture(scope="module", params=CELLS)
def logged_run(request):
    return sweep_and_log(**CELLS[request.param])


def test_columns_and_scores_follow_from_all_evaluations(logged_run):
    runs, errors = logged_run
    run, scores = runs.iloc[0], deatlas.grid(runs)
    assert run["aocc"] == scores["aocc"].item() == pytest.approx(compute_aocc(errors), abs=1e-12)
    budgets = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000]
    assert run.filter(like="error_at_").to_dict() == {
        f"error_at_{n}": errors[n - 1] for n in budgets
    }
    assert run["evaluations_to_best"] == errors.argmin() + 1
    is_reached = errors[:, None] <= TARGETS[TARGETS >= 3e-7]
    assert scores["targets"].item() == is_reached[-1].mean()
    log_widths = np.diff(np.log(np.arange(1, BUDGET + 1))) / np.log(BUDGET)
    assert scores["area"].item() == pytest.approx(log_widths @ is_reached[:-1].mean(axis=1))
    hitting_time = np.argmax(errors < 3e-7) + 1 if errors[-1] < 3e-7 else np.inf
    assert scores["ert"].item() == hitting_time


def test_aocc_equals_iohinspectors_up_to_its_end_points(logged_run, tmp_path):
    runs, errors = logged_run
    write_algorithm(
        tmp_path,
        "a",
        [Trace("f", 2, 1, dict(enumerate(errors.tolist(), 1)), BUDGET, errors[-1], 1)],
    )
    data = metrics.transform_fval(load_export(tmp_path), lb=1e-8, ub=1e2)
    # iohinspector averages over evaluations 0 to B - 1, with the first error at 0.
    end_correction = (data["eaf"].max() - data["eaf"].min()) / BUDGET
    expected = metrics.get_aocc(data, BUDGET)["AOCC"].item() + end_correction
    assert runs["aocc"].item() == pytest.approx(expected, abs=1e-12)


def test_each_exported_row_is_an_error_that_the_run_had(logged_run, tmp_path):
    runs, errors = logged_run
    deatlas.to_iohprofiler(runs, tmp_path)
    counts, values = np.loadtxt(next(tmp_path.rglob("*.dat")), skiprows=1).T
    assert values.tolist() == errors[counts.astype(int) - 1].tolist()
    for budget in (1, 20, 500):
        assert values[counts <= budget][-1] == errors[budget - 1]
    (entry,) = json.loads(next(tmp_path.rglob("*.json")).read_text())["scenarios"][0]["runs"]
    assert entry["best"]["evals"] == errors.argmin() + 1


def test_iohinspector_finds_the_same_ert_and_fixed_budget_means(tmp_path):
    runs = deatlas.sweep("bbob:3", seeds=8, target=1e-3, **OPTIONS, **CELLS["de"])
    deatlas.to_iohprofiler(runs, tmp_path)
    data, scores = load_export(tmp_path), deatlas.grid(runs)
    assert 0 < scores["success"].item() < 1
    table = metrics.aggregate_running_time(data, f_min=1e-3, f_max=1, eval_max=BUDGET)
    assert table["ERT"].iloc[0] == pytest.approx(scores["ert"].item())
    means = metrics.aggregate_convergence(data, eval_min=100, eval_max=100)
    assert means["mean"].item() == pytest.approx(runs["error_at_100"].mean())


def test_a_run_with_no_finite_value_is_exported_as_valid_json(tmp_path):
    def compute_loss(x):
        return x @ x if x @ x < 1e-3 else np.inf

    settings = {"bounds": (-5, 5), "f_min": 0, "target": 1e-8, "seeds": 1} | OPTIONS | CELLS["pso"]
    runs = deatlas.sweep(compute_loss, **settings | {"budget": 50})
    assert runs[["best", "aocc", "evaluations_to_best"]].values.tolist() == [[np.inf, 0, 0]]
    deatlas.to_iohprofiler(runs, tmp_path)
    json.loads(next(tmp_path.rglob("*.json")).read_text(), parse_constant=pytest.fail)


def test_the_bounds_are_settings():
    runs, errors = sweep_and_log(aocc_lower=1e-3, aocc_upper=1e4, **CELLS["de"])
    assert runs["aocc"].item() == pytest.approx(compute_aocc(errors, 1e-3, 1e4), abs=1e-12)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"aocc_lower": 100}, "aocc_lower must be below aocc_upper"),
        ({"aocc_upper": 0}, "aocc_upper"),
        ({"aocc": True, "runtimes": False}, "runtimes=False excludes"),
        ({"aocc": [True, False]}, "aocc takes one value"),
        ({"aocc": True, "backend": "cuda"}, "AOCC needs backend=cpu"),
    ],
)
def test_invalid_settings_are_rejected(settings, message):
    with pytest.raises(deatlas.DeatlasError, match=message):
        deatlas.sweep("sphere", dim=2, seeds=1, **settings)


def test_recording_changes_no_run_and_is_off_under_a_threshold():
    options = OPTIONS | {"dim": 16, "F": 0.5, "cr": [0.1, 0.9], "seeds": 2, "budget": [500, 2000]}
    plain, recorded = (deatlas.sweep("ackley", aocc=aocc, **options) for aocc in (None, True))
    assert "aocc" not in plain
    pd.testing.assert_frame_equal(recorded[plain.columns], plain)
    assert (recorded["error_at_1000"].isna() == (recorded["budget"] == 500)).all()
    with pytest.raises(deatlas.DeatlasError, match="sweep with aocc=True"):
        deatlas.plot(plain, score="aocc")


def test_an_error_at_a_fixed_budget_is_the_best_of_a_run_with_that_budget():
    """At D = 16 on a compiled function, DE prunes trials and evaluates only changed tiles."""
    options = OPTIONS | {"dim": 16, "seeds": 3, "budget": [2000, 20_000], "F": [0.3, 0.9]}
    runs = deatlas.sweep("eggholder", aocc=True, **options)
    short_runs, long_runs = (rows for _, rows in runs.groupby("budget"))
    assert long_runs["error_at_2000"].tolist() == short_runs["best"].tolist()
    assert long_runs["error_at_20000"].tolist() == long_runs["best"].tolist()


def test_a_cell_has_no_aocc_if_one_of_its_runs_lacks_it():
    runs = deatlas.sweep("bbob:1", seeds=2, **OPTIONS, F=[0.4, 0.8], cr=0.9)
    runs.loc[0, "aocc"] = np.nan
    assert deatlas.grid(runs)["aocc"].isnull().values.ravel().tolist() == [True, False]


def test_released_shards_are_recomputed_only_if_aocc_is_requested(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parents[1] / "released/0.2.0", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    config, store = yaml.safe_load(Path("de.yaml").read_text()), Store(Path("results/runs"))
    config["custom"]["functions"] = ["bbob:2"]
    (task,) = Config(**config).studies["custom"].tasks
    assert compute_missing_runs(Experiment((task,), range(7)), store) == 4
    write_run_tables([task], 7, "de", store.root, tmp_path)
    runs = pd.read_parquet("runs.parquet")
    assert (runs["aocc"].notna() == (runs["seed"] == 6)).all()
    assert (runs["hitting_time"] == runs[RUNTIME_COLUMNS[-1]]).all()
    deatlas.to_iohprofiler(runs, "export")
    assert load_export("export")["data_id"].n_unique() == len(runs)

    config["custom"]["settings"]["aocc"] = True
    (task,) = Config(**config).studies["custom"].tasks
    assert compute_missing_runs(Experiment((task,), range(6)), store) == 24
    assert read_run_table(task, range(6), store)["aocc"].null_count == 0


@pytest.mark.slow
def test_every_named_sweep_is_in_a_legend_beside_the_curves():
    runs = deatlas.sweep("bbob:1", seeds=1, **OPTIONS, F=[0.4, 0.8], cr=0.9)
    names = [f"algorithm {index} " + "with a long name " * (index % 4) for index in range(9)]
    figure = deatlas.plot_runtimes(dict.fromkeys(names, runs))
    figure.draw_without_rendering()
    labels = [" ".join(text.get_text().split()) for text in figure.legends[0].get_texts()]
    assert all(any(label.startswith(name) for label in labels) for name in names)
    legend_box, panel_box = figure.legends[0].get_window_extent(), figure.axes[0].bbox
    assert panel_box.width > 2 * figure.dpi and panel_box.x1 < legend_box.x0
    assert 0 <= legend_box.y0 < legend_box.y1 <= figure.bbox.y1


@pytest.mark.slow
def test_row_labels_of_many_axes_do_not_overlap():
    axes = {"strategy": ["rand1bin", "currenttobest1bin"], "out_of_bounds": ["clip", "redraw"]}
    axes |= {"F": [0.5, 0.7], "cr": [0.5, 0.9], "update": ["generation", "in-place"]}
    figure = deatlas.plot(deatlas.sweep("bbob:1", seeds=1, **OPTIONS, **axes), score="aocc")
    figure.draw_without_rendering()
    boxes = [panel.yaxis.label.get_window_extent() for panel in figure.axes[:-1:2]]
    assert len(boxes) == 4 and all(box.count_overlaps(boxes) == 1 for box in boxes)
