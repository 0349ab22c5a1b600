"""`sweep` of several functions and instances, compared with sweeps of each one alone."""

import threading

import numpy as np
import pandas as pd
import pytest

import deatlas
from deatlas import DeatlasError
from deatlas.cli import main
from deatlas.engine import runner

OPTIONS = {"dim": 2, "F": 0.5, "cr": [0.1, 0.9], "budget": 640, "seeds": 3, "progress": False}


def assert_same_runs(actual, expected_tables):
    expected = pd.concat(expected_tables, ignore_index=True)
    pd.testing.assert_frame_equal(
        actual.astype(object), expected.astype(object), check_like=True, check_exact=True
    )


def test_a_range_equals_its_functions_alone():
    runs = deatlas.sweep("bbob:9-10", cores=2, **OPTIONS)
    assert_same_runs(runs, [deatlas.sweep(f"bbob-f{n}", cores=1, **OPTIONS) for n in (9, 10)])
    assert deatlas.grid(runs)["function"].values.tolist() == ["bbob-f9", "bbob-f10"]


def test_functions_with_one_run_each_share_the_cores(monkeypatch):
    barrier, compute_runs = threading.Barrier(2, timeout=60), runner.compute_runs

    def compute_concurrently(task, seeds):
        barrier.wait()
        return compute_runs(task, seeds)

    monkeypatch.setattr(runner, "compute_runs", compute_concurrently)
    assert len(deatlas.sweep("bbob:9-10", cores=2, **OPTIONS | {"seeds": 1, "cr": 0.9})) == 2


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_each_function_of_a_mixed_list_keeps_its_default_tolerance(tmp_path, suffix):
    path, names = tmp_path / f"runs.{suffix}", ["sphere", "bbob:9"]
    flags = ["--dim", "2", "--F", "0.5", "--cr", "0.1", "0.9", "--budget", "640", "--seeds", "3"]
    main(["sweep", *names, *flags, "--out", str(path)])
    runs = pd.read_csv(path) if suffix == "csv" else pd.read_parquet(path)
    assert_same_runs(runs, [deatlas.sweep(name, **OPTIONS) for name in names])


def test_each_instance_gets_every_seed():
    runs = deatlas.sweep("bbob:10", instances=[4, 2], **OPTIONS)
    problems = [deatlas.problem("bbob:10", dim=2, instance=number) for number in (4, 2)]
    assert_same_runs(runs, [deatlas.sweep(problem, **OPTIONS) for problem in problems])
    assert runs.groupby("instance")["seed"].agg(set).to_dict() == {2: {0, 1, 2}, 4: {0, 1, 2}}
    assert (deatlas.grid(runs)["runs"] == 6).all()


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        ("sphere", {"instances": [1, 2]}, "sphere has only one instance"),
        ("bbob:1", {"instances": [0]}, "instances"),
        ("bbob:1", {"instances": []}, "instances"),
        ("bbob", {"instances": range(1, 1001), "seeds": 2000}, "96,000,000 runs"),
        ("bbob:1", {"out_of_bounds": "midpoint"}, "^out_of_bounds"),
    ],
)
def test_invalid_arguments_are_named(function, options, message):
    with pytest.raises(DeatlasError, match=message):
        deatlas.sweep(function, **OPTIONS | options)


def evaluate_bowl(x, y):
    return (x - 0.3) ** 2 + y**2


def evaluate_in_python(x, y):
    return float(f"{np.hypot(x, y):.6f}")


@pytest.mark.slow
def test_a_corrected_minimum_and_a_python_function_affect_no_other_function(monkeypatch):
    from deatlas.problems import normalization

    search_extremum = normalization.search_extremum

    def overestimate_minimum(compiled, sign, level, hints):
        result = search_extremum(compiled, sign, level, hints)
        is_wrong = sign > 0 and not hints and compiled.objective_function.name == "wrong"
        return result._replace(value=result.value + 1e-3) if is_wrong else result

    monkeypatch.setattr(normalization, "search_extremum", overestimate_minimum)
    functions = dict.fromkeys(["first", "wrong", "third"], evaluate_bowl)
    functions["python"] = evaluate_in_python
    options = OPTIONS | {"bounds": (-1, 1), "stop": False, "cores": 2}
    runs = deatlas.sweep(functions, **options)
    assert_same_runs(runs, [deatlas.sweep(dict([item]), **options) for item in functions.items()])
    assert runs.query("function == 'wrong'")["best_value"].min() < 1e-3
