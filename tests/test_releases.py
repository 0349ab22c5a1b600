"""The two promises: a release's programs keep working, and its stored results are reused."""

import hashlib
import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest
import yaml
from workflow_runs import run_deatlas

import deatlas
from deatlas.cli import main
from deatlas.compiler.ir.program import Program
from deatlas.engine import runner
from deatlas.engine.runner import compute_missing_runs, compute_runs, read_run_table
from deatlas.engine.store import Store
from deatlas.engine.task import Experiment
from deatlas.pipeline.config import Config

FORMAT_1_RELEASE = Path(__file__).parent / "released/0.1.0"
# It has the shards of BBOB's f2 only, and the expected tables of f2 and f15.
FORMAT_2_RELEASE = FORMAT_1_RELEASE.with_name("0.2.0")
FORMAT_2_METHODS = ["de", "pso", "l-shade", "cma-es"]


def read_shards(directory):
    paths = (directory / "results/runs").rglob("*.parquet")
    return {path: path.read_bytes() for path in paths}


@pytest.fixture
def format_1_directory(tmp_path, monkeypatch):
    shutil.copytree(FORMAT_1_RELEASE, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def format_2_directory(tmp_path, monkeypatch):
    shutil.copytree(FORMAT_2_RELEASE, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def computed_seeds(monkeypatch):
    seeds = []

    def record_seeds(task, requested_seeds):
        seeds.extend(requested_seeds)
        return compute_runs(task, requested_seeds)

    monkeypatch.setattr(runner, "compute_runs", record_seeds)
    return seeds


def load_ridge_experiment(config_file):
    settings = yaml.safe_load(Path(config_file).read_text())
    settings |= {"functions": settings["functions"][-1:], "dims": 16}
    tasks = Config(**settings).studies["taxonomy"].tasks["ridge"]
    return Experiment(tuple(tasks), range(settings["seeds"]))


@pytest.mark.slow
def test_a_format_1_results_directory_is_reused_unchanged(format_1_directory):
    original_shards = read_shards(format_1_directory)
    run_deatlas(format_1_directory, "--configfile", "config.yaml", "--until", "taxonomy_analysis")
    assert read_shards(format_1_directory) == original_shards
    cells = pd.read_csv("results/taxonomy/cells.csv")
    pd.testing.assert_frame_equal(cells, pd.read_csv("expected_cells.csv"), rtol=1e-9)


def test_runs_of_the_other_optimisers_are_migrated_and_reused(format_1_directory):
    settings = {"functions": 5, "dims": 2, "budget": 60}
    (task,) = Config(apwgnn=settings).studies["apwgnn"].tasks["Nelder-Mead"]
    store = Store(format_1_directory / "results/runs")
    assert compute_missing_runs(Experiment((task,), range(3)), store) == 0
    stored = read_run_table(task, range(3), store).drop_columns(["function", "dim"])
    assert stored.to_pydict() == compute_runs(task, range(3)).to_pydict()


@pytest.mark.parametrize("method", FORMAT_2_METHODS)
def test_format_2_runs_are_reused_after_one_seed(format_2_directory, computed_seeds, method):
    settings = yaml.safe_load(Path(f"{method}.yaml").read_text())
    settings["custom"]["functions"] = ["bbob:2"]
    (task,) = Config(**settings).studies["custom"].tasks
    store, original_shards = Store(Path("results/runs")), read_shards(format_2_directory)
    assert compute_missing_runs(Experiment((task,), range(6)), store) == 0
    assert (computed_seeds, read_shards(format_2_directory)) == ([0], original_shards)
    expected = pd.read_parquet(f"expected/{method}.parquet").query("function == 'bbob-f2'")
    assert read_run_table(task, range(6), store)["best"].to_pylist() == expected["best"].tolist()


@pytest.mark.parametrize(
    ("fixture", "config_file"),
    [("format_1_directory", "config.yaml"), ("format_2_directory", "taxonomy.yaml")],
)
def test_a_users_function_is_reused_under_another_compiler_until_it_is_edited(
    request, monkeypatch, computed_seeds, fixture, config_file
):
    directory = request.getfixturevalue(fixture)
    monkeypatch.setattr(Program, "fingerprint", property(lambda self: ("new", *self.code)))
    store, original_shards = Store(Path("results/runs")), read_shards(directory)
    assert compute_missing_runs(load_ridge_experiment(config_file), store) == 0
    assert (computed_seeds, read_shards(directory)) == ([0], original_shards)

    # The edit is in a region that no run meets, so recomputing cannot reveal it.
    branch = "def ridge(x, y):\n    if abs(x - 1.234) + abs(y) < 1e-9:\n        return 1.0\n"
    Path("mine.py").write_text(Path("mine.py").read_text().replace("def ridge(x, y):\n", branch))
    assert (
        compute_missing_runs(Experiment(load_ridge_experiment(config_file).tasks, range(1)), store)
        == 110
    )


def rewrite_in_format_2(directory):
    """Remove from each shard what format 3 added, and attribute it to other code."""
    for path in read_shards(directory):
        table = pq.read_table(path)
        record = json.loads(table.schema.metadata[b"deatlas"]) | {"format": 2, "code": "0.2.0"}
        del record["definition"], record["inputs"]
        pq.write_table(table.replace_schema_metadata({"deatlas": json.dumps(record)}), path)
        checksum = hashlib.sha256(path.read_bytes()).hexdigest()[:12]
        path.rename(path.with_stem(f"{path.stem[:-12]}{checksum}"))
    for task_directory in list(directory.glob("results/runs/*/*")):
        task_directory.rename(task_directory.with_name(f"{task_directory.name}0"))


def test_an_edit_made_with_the_upgrade_is_noticed_although_seed_0_agrees(tmp_path, monkeypatch):
    def compute_errors(expression, store_directory):
        Path("my.py").write_text(f"def f(x, y):\n    return {expression}\n")
        function = {"name": "my.py:f", "bounds": [-5, 5], "f_min": 0, "f_max": 50}
        custom = {"functions": [function], "dims": 2, "settings": {"F": 0.5, "cr": 0.9}}
        (task,) = Config(custom=custom | {"method": "de"}).studies["custom"].tasks
        compute_missing_runs(Experiment((task,), range(12)), store := Store(Path(store_directory)))
        return read_run_table(task, range(12), store)["best"].to_pylist()

    monkeypatch.chdir(tmp_path)
    old_errors = compute_errors("x * x + y * y", "results/runs")
    rewrite_in_format_2(tmp_path)
    edited = "min(x * x + y * y, (x + 2) ** 2 + (y + 2) ** 2)"
    expected = compute_errors(edited, "empty")
    assert expected[0] == old_errors[0]
    assert compute_errors(edited, "results/runs") == expected != old_errors


@pytest.mark.slow
def test_the_workflow_reuses_a_format_2_directory(format_2_directory):
    original_shards = read_shards(format_2_directory)
    run_deatlas(format_2_directory, "--configfile", "taxonomy.yaml", "--until", "taxonomy_analysis")
    cells = pd.read_csv("results/taxonomy/cells.csv")
    pd.testing.assert_frame_equal(cells, pd.read_csv("expected/taxonomy.csv"), rtol=1e-9)
    arguments = "--configfile", "pso.yaml", "--config", "custom.functions=[bbob:2]"
    run_deatlas(format_2_directory, "results/custom/runs.parquet", *arguments)
    expected = pd.read_parquet("expected/pso.parquet").query("function == 'bbob-f2'")
    runs = pd.read_parquet("results/custom/runs.parquet")
    pd.testing.assert_frame_equal(runs[expected.columns], expected, check_categorical=False)
    assert read_shards(format_2_directory) == original_shards


@pytest.mark.slow
@pytest.mark.parametrize("method", FORMAT_2_METHODS)
def test_saved_run_tables_still_open(tmp_path, method):
    runs = pd.read_parquet(FORMAT_2_RELEASE / f"expected/{method}.parquet")
    assert deatlas.grid(runs)["success"].size == len(runs) // 6
    deatlas.plot(runs, tmp_path / "maps.png")
    deatlas.plot_runtimes(runs, tmp_path / "runtimes.png")
    assert {path.name for path in tmp_path.iterdir()} == {"maps.png", "runtimes.png"}


@pytest.mark.slow
def test_the_manuals_python_examples_run(format_1_directory):
    examples = re.findall(r"```python\n(.*?)```", Path("manual.md").read_text(), re.DOTALL)
    scope = {"__name__": "example"}
    exec(compile("\n".join(examples), "example.py", "exec"), scope)
    assert scope["result"].success


@pytest.mark.slow
def test_the_manuals_commands_run(format_1_directory, capsys):
    Path("my.py").write_text("def f(x, y): return x*x + abs(x*y) + y**4")
    Path("my.yaml").write_text('functions: [sphere, {name: "my.py:f", bounds: [-5, 5]}]')
    commands = re.search(r"```sh\n(.*?)```", Path("manual.md").read_text(), re.DOTALL)[1]
    for line in commands.splitlines():
        program, *arguments = line.split()
        if program == "snakemake" or arguments[0] == "run":
            assert "Job stats" in run_deatlas(
                format_1_directory, "-n", *arguments[program == "deatlas" :]
            )
        else:
            main(arguments)
    assert "f is DE-robust" in capsys.readouterr().out
    assert len(pd.read_csv("runs.csv")) == 3 * 110 * 8
