"""A run table describes its sweep, so combined tables are kept apart or rejected."""

import json
from pathlib import Path

import pandas as pd
import pytest

import deatlas
from deatlas.cli import main
from deatlas.results.run_table import DESCRIPTION_COLUMNS, migrate_legacy_table

RELEASED_TABLES = Path(__file__).parents[1] / "released/0.2.0/expected"


def run_de(function="bbob:1", **options):
    defaults = {"F": 0.5, "cr": 0.9, "dim": 2, "seeds": 2, "budget": 200}
    return deatlas.sweep(function, cores=1, progress=False, **defaults | options)


def sample_randomly(f, rng, step=1.0, ert=0, spent=0):
    print(end="")  # keeps the search in Python, which saves compiling it
    while True:
        f(step * rng.uniform(f.lower, f.upper))


def run_random_search(**options):
    defaults = {"dim": 2, "seeds": 2, "budget": 200, "cores": 1, "progress": False}
    return deatlas.sweep("bbob:1", method=sample_randomly, **defaults | options)


def round_trip(runs, path):
    if path.suffix == ".csv":
        runs.to_csv(path, index=False)
        return pd.read_csv(path)
    runs.to_parquet(path)
    return pd.read_parquet(path)


def test_the_description_follows_the_other_columns_and_is_small():
    runs = run_de(population=[8, 16], out_of_bounds="redraw", seeds=15, budget=16)
    assert list(runs)[-6:] == ["hitting_time", *DESCRIPTION_COLUMNS]
    run = runs.iloc[-1]
    assert run[["method", "instance", "error_unit"]].tolist() == ["de", 15, "absolute"]
    assert json.loads(run["axes"]) == ["F", "cr", "population"]
    settings = json.loads(run["settings"])
    assert settings.items() >= {"budget": 16, "target": 1e-8, "out_of_bounds": "redraw"}.items()
    assert not settings.keys() & {"F", "population", "threshold"}
    usage = pd.concat([runs] * 100)[list(DESCRIPTION_COLUMNS)].memory_usage(index=False, deep=True)
    assert usage.sum() < 9 * 100 * len(runs)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_axes_survive_concatenation_a_file_and_any_column_order(tmp_path, suffix):
    parts = [run_de("sphere", population=[16, 32]), run_de("sphere", ties="accept")]
    runs = round_trip(pd.concat(parts), tmp_path / f"runs{suffix}")
    atlas = deatlas.grid(runs[sorted(runs)].assign(note="not an axis"))
    assert dict(atlas.sizes) == {"dim": 1, "F": 1, "cr": 1, "population": 3, "ties": 2}
    assert atlas["runs"].sum() == len(runs)
    mean_best = atlas["mean_best"].sel(population=64, ties="accept").item()
    assert mean_best == pytest.approx(parts[1]["best"].mean())


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_the_command_writes_the_table_of_sweep(tmp_path, suffix):
    arguments = "sweep bbob:1 --F 0.5 --cr 0.9 --dim 2 3 --seeds 2 --budget 200 --out"
    main([*arguments.split(), str(path := tmp_path / f"runs{suffix}")])
    actual = pd.read_csv(path) if suffix == ".csv" else pd.read_parquet(path)
    expected = run_de(dim=[2, 3])
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, check_categorical=False)


def test_a_setting_that_follows_the_dimension_is_no_axis():
    runs = pd.concat(run_de(dim=dim, budget=100 * dim) for dim in (2, 3))
    assert dict(deatlas.grid(runs).sizes) == {"dim": 2, "F": 1, "cr": 1}
    assert set(deatlas.runtime_distributions(runs)["cell"]) == {"de"}


def test_methods_and_budgets_get_their_own_curves():
    sweeps = {
        "de budget=100": run_de(budget=100),
        "de budget=200": run_de(),
        "sample_randomly": run_random_search(),
    }
    runs = pd.concat(sweeps.values())
    actual, expected = map(deatlas.runtime_distributions, (runs, sweeps))
    pd.testing.assert_frame_equal(actual, expected)
    with pytest.raises(deatlas.DeatlasError, match=r"2 methods \(de, sample_randomly\)"):
        deatlas.grid(runs)


def test_runs_that_are_not_comparable_are_rejected(tmp_path):
    absolute = run_de("sphere", target=1e-3)
    relative = run_de("sphere", threshold=1e-3, runtimes=True)
    for sweeps, message in [
        ({"a": absolute, "b": relative}, "absolute on sphere and relative on sphere"),
        (pd.concat([absolute, relative]), "target=0.001 and others have no"),
        (pd.concat([absolute, absolute]), r"twice \(function=sphere, dim=2, F=0.5"),
        (absolute.assign(F=[0.5, None]), "1 of the runs have no value of `F`"),
        (absolute.assign(axes="F"), "`axes` must hold the JSON"),
        (absolute.drop(columns="cr"), "lacks the columns cr"),
    ]:
        with pytest.raises(deatlas.DeatlasError, match=message):
            deatlas.runtime_distributions(sweeps)
        with pytest.raises(deatlas.DeatlasError, match=message):
            deatlas.to_iohprofiler(sweeps, tmp_path)
    assert not list(tmp_path.iterdir())
    with pytest.raises(deatlas.DeatlasError, match=r"only one of 'a' and 'b' has runs of bbob-f1;"):
        deatlas.plot_runtimes({"a": absolute, "b": pd.concat([absolute, run_de(target=1e-3)])})


def test_the_export_names_the_instance_that_was_run(tmp_path):
    runs = pd.concat(run_de(deatlas.problem("bbob:1", dim=2, instance=n)) for n in (7, 9))
    deatlas.to_iohprofiler(runs, tmp_path)
    (scenario,) = json.loads(next(tmp_path.glob("*/*.json")).read_text())["scenarios"]
    assert [run["instance"] for run in scenario["runs"]] == [7, 7, 9, 9]


def test_an_axis_with_the_name_of_a_result_is_rejected_before_the_sweep():
    with pytest.raises(deatlas.DeatlasError, match="'ert' cannot be an axis"):
        run_random_search(ert=[1, 2], budget=10**9)
    assert deatlas.grid(run_random_search(spent=[1, 2], ert=1))["spent"].values.tolist() == [1, 2]


@pytest.mark.parametrize(("method", "axes"), [("de", ["F", "cr"]), ("pso", ["w", "c"])])
def test_a_table_of_release_0_2_0_is_migrated(method, axes):
    runs = pd.read_parquet(RELEASED_TABLES / f"{method}.parquet")
    migrated = migrate_legacy_table(runs)
    assert migrated["instance"].equals(runs["seed"] + 1)
    (description,) = migrated[["method", "error_unit", "axes"]].drop_duplicates().to_numpy()
    assert (*description[:2], json.loads(description[2])) == (method, "absolute", axes)
    assert deatlas.grid(runs)["success"].dims == ("function", "dim", *axes)
    with pytest.raises(deatlas.DeatlasError, match=r"0\.2\.0"):
        deatlas.grid(pd.concat([runs, run_de()]))


def test_concatenated_tables_of_release_0_2_0_lose_no_row_silently():
    runs = pd.concat(pd.read_parquet(RELEASED_TABLES / f"{name}.parquet") for name in ("de", "pso"))
    with pytest.raises(deatlas.DeatlasError, match="24 of the runs have no value of `F`"):
        deatlas.grid(runs)
