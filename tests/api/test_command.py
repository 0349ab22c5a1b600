"""The command, and the Python calls behind it."""

import json
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

import deatlas
from deatlas.analysis.nearest_neighbors import compute_profile_distances, predict_robust
from deatlas.cli import main
from deatlas.results.loader import load_bundled_atlas

SMALL_SWEEP_ARGUMENTS = [
    "--dim",
    "16",
    "--F",
    "0.5",
    "0.9",
    "--cr",
    "0.1",
    "--seeds",
    "3",
    "--budget",
    "2e3",
]


@pytest.fixture(autouse=True)
def enter_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_functions_lists_the_catalogue(capsys):
    main(["functions"])
    names = {line.split()[0] for line in capsys.readouterr().out.splitlines()}
    assert names > {*deatlas.atlas()["function"].values, "rosenbrock_nd"}


def test_a_closed_pipe_prints_no_error():
    command = [sys.executable, "-u", "-c", "from deatlas.cli import main; main(['functions'])"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_sweep_writes_what_the_python_call_returns(tmp_path):
    main(
        [
            "sweep",
            "megacity",
            *SMALL_SWEEP_ARGUMENTS,
            "--no-stop",
            "--accept-ties",
            "--out",
            "runs.csv",
        ]
    )
    settings = {"dim": 16, "F": [0.5, 0.9], "cr": 0.1, "seeds": 3, "budget": 2000}
    runs = deatlas.sweep("megacity", **settings, stop=False, ties="accept")
    pd.testing.assert_frame_equal(pd.read_csv("runs.csv").astype(runs.dtypes), runs)
    assert list(runs)[:7] == ["function", "dim", "F", "cr", "seed", "best", "evaluations"]
    assert [path.name for path in tmp_path.iterdir()] == ["runs.csv"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("sphere --cr 1.5", "cr should be less than or equal to 1"),
        ("sphere --F 0,5", "F should be a number, got '0,5'"),
        ("sphere --F 1e-13", "F should be greater than 0"),
        ("sphere --target 1 --threshold 0.1", "but not both"),
        ("sphere --set ties maybe", "ties should be 'reject' or 'accept'"),
        ("sphere --method egl --F 0.5", "unknown setting 'F'"),
        ("bbob:10", "needs a dimension"),
        ("bbob:25 --dim 2", "functions 1 to 24"),
        ("bbob:1 --dim 2 --bounds 0 1", "bounds cannot be set for 'bbob:1'"),
        ("sphere --population 3", "population should be greater than or equal to 4"),
        ("sphere --population 5 --strategy rand2bin", "rand2bin needs a population above 5"),
        ("sphere --budget 10", "budget must be at least population=64, got 10"),
        ("sphere --budget 1e12", "budget should be less than"),
        ("sphere --seeds 0", "seeds should be greater than"),
        ("sphere --seeds 100000 --dim 2 4 6 8 10", "55,000,000 runs"),
        ("sphere --dim 5000", "dim should be less than or equal to 4096"),
        ("powell --dim 6", "D = 6 is not a multiple of powell's tile of 4"),
        ("rastrigan", "did you mean 'rastrigin'"),
        ("sphere --bounds -1e3", "pairs of LOW HIGH"),
        ("sphere --out nowhere/runs.csv", "a directory that exists"),
        ("absent.py:f", "there is no file absent.py"),
        ("my.py", "as in my.py:f"),
        ("my.py:g", "defines no 'g'"),
        ("my.py:f", "f needs bounds"),
        ("my.py:f --bounds 0 1 --f-min 0.5", "below its given minimum"),
        ("broken.py:f", "syntax error in .*broken.py, line 2"),
        ("failing.py:f", "failing.py, line 1, raised ModuleNotFoundError"),
    ],
)
def test_bad_input_gets_a_message_and_changes_no_file(tmp_path, arguments, message):
    files = {
        "my.py": "def f(x, y):\n    return x + y\n",
        "broken.py": "\ndef f(x, y)\n",
        "failing.py": "import not_installed\n",
        "runs.csv": "earlier work",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(SystemExit, match=message):
        main(["sweep", "--out", "runs.csv", *arguments.split()])
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


def test_run_names_a_configuration_that_cannot_be_read(tmp_path):
    with pytest.raises(SystemExit, match=r"No such file .*my\.yaml"):
        main(["run", "--configfile", "my.yaml"])
    (tmp_path / "my.yaml").write_text("seeds: 4", "utf-16")
    with pytest.raises(SystemExit, match=r"my\.yaml is not UTF-8"):
        main(["run", "--configfile", "my.yaml"])


@pytest.mark.slow
def test_ctrl_c_keeps_the_finished_runs(tmp_path):
    command = [sys.executable, "-c", "from deatlas.cli import main; main()"]
    arguments = ["sweep", "shubert", "--seeds", "5000", "--out", "runs.csv"]
    partial = tmp_path / "runs.csv.partial"
    with subprocess.Popen([*command, *arguments], stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not (partial.exists() and partial.stat().st_size):
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        error_output = process.communicate(timeout=30)[1]
    assert process.returncode == 130
    assert "finished runs are in" in error_output and "Traceback" not in error_output
    assert len(pd.read_csv(partial)) % 110 == 0


def test_classify_finds_a_users_copy_of_a_catalogue_function(tmp_path, capsys):
    source = "import math\r\nprint('loading')\r\ndef f(x):\r\n    return x[0] ** 2 + x[1] ** 2\r\n"
    (tmp_path / "my é.py").write_bytes(source.encode("utf-8-sig"))
    main(["classify", "my é.py:f", "--bounds", "-5", "5", "--json"])
    result = json.loads(capsys.readouterr().out)
    assert (result["class"], result["confidence"]) == ("robust", 1)
    assert result["nearest"][0] == "sphere"
    assert result["distances"] == sorted(result["distances"])
    assert result["region"][0]["success"] == 1
    assert (tmp_path / "f-maps.png").read_bytes().startswith(b"\x89PNG")


def test_classify_withholds_a_class_if_random_starts_converge():
    steep = deatlas.classify(lambda x, y: np.exp(40 * (x + y)), bounds=(0, 1), seeds=1)
    assert (steep.label, steep.confidence, len(steep.nearest)) == (None, None, 0)
    assert str(steep).startswith("In 100% of runs the random start")
    assert json.loads(json.dumps(steep.to_dict(), allow_nan=False))["class"] is None
    hard = deatlas.classify("eggholder", seeds=1)
    assert hard.label == "sensitive"
    assert json.loads(json.dumps(hard.to_dict(), allow_nan=False))["region"]
    assert len(hard.plot().axes) == 12


def test_each_atlas_function_gets_its_class_from_the_others():
    atlas = deatlas.atlas()
    distances, robust = (
        compute_profile_distances(load_bundled_atlas().profiles, load_bundled_atlas().profiles),
        atlas["class"] == "robust",
    )
    np.fill_diagonal(distances, np.inf)
    assert (predict_robust(distances, robust.values) == robust).all()


def test_a_grid_is_the_runs_summarized_in_any_order():
    runs = deatlas.sweep("sphere", dim=[16, 32], F=[0.3, 0.9], cr=[0, 0.5, 1], seeds=4, budget=5000)
    atlas = deatlas.grid(runs.sample(frac=1, random_state=0))
    converged = runs.assign(success=runs["best"] < 0.01).groupby(["dim", "F", "cr"])
    assert atlas["success"].to_series().equals(converged["success"].mean())
    assert atlas["mean_best"].to_series().values == pytest.approx(converged["best"].mean().values)
    with pytest.raises(deatlas.DeatlasError, match="twice"):
        deatlas.grid(pd.concat([runs, runs]))
