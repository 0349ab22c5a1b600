"""Stored runs of a user's optimiser or function are reused exactly while its code is the same."""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from workflow_runs import run_deatlas

from deatlas.compiler.frontend import elementwise_ops
from deatlas.compiler.ir.program import Program
from deatlas.engine import runner, task
from deatlas.engine.runner import compute_missing_runs, read_run_table
from deatlas.engine.store import Store
from deatlas.engine.task import Experiment
from deatlas.optimizers.registry import find_method, get_optimizer_id
from deatlas.pipeline.config import Config
from deatlas.pipeline.description import describe_arguments
from deatlas.pipeline.manifest import JobManifest, load_manifest
from deatlas.utils.errors import DeatlasError

# Each uses `expression` only where no short run and no sample of values reaches it.
OPTIMIZER = """
import os
from functools import cache
from pathlib import Path
{header}
@cache
def get_value():
    return float({expression})

def search(f, rng):
    for _ in range(300):
        f([1.0] * f.dim)
    f([get_value()] * f.dim)
"""
FUNCTION = """
import os
from functools import cache
from pathlib import Path
{header}
@cache
def get_value():
    return float({expression})

def f(x, y):
    return 2 * get_value() if (x, y) == (0.25, 0.25) else float(str(2 + x + y))
"""
FIXED_OPTIMIZER = "def search(f, rng):\n    f([float('0.25')] * f.dim)"
FIXED_FUNCTION = "def f(x, y):\n    return x + y"
DEPENDENCIES = {
    "file": ("", "Path('value.txt').read_text()"),
    "hidden file": ("", "Path('.value').read_text()"),
    "outside file": ("", "(Path(__file__).parents[1] / 'data/value.txt').read_text()"),
    "outside file on loading": ("TEXT = Path('../data/value.txt').read_text()", "TEXT"),
    "file of a C library": ("import pyarrow.parquet", "pyarrow.parquet.read_table('v.pq')[0][0]"),
    "computed import": (
        "from importlib import import_module",
        "import_module('help' + 'er').value",
    ),
    "outside module": ("import sys; sys.path.append('../data')", "__import__('outside').value"),
    "environment": ("", "os.environ['STEP_SIZE']"),
}


@pytest.fixture(autouse=True)
def create_project(tmp_path, monkeypatch):
    for name in ("project", "data"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("STEP_SIZE", "")
    Path("optimizer.py").write_text(FIXED_OPTIMIZER)
    Path("function.py").write_text(FIXED_FUNCTION)


def write_value(value):
    for name in ("value.txt", ".value", "../data/value.txt"):
        Path(name).write_text(str(value))
    for name in ("helper.py", "../data/outside.py"):
        Path(name).write_text(f"value = {value}")
    pq.write_table(pa.table({"value": [value]}), "v.pq")
    os.environ["STEP_SIZE"] = str(value)


def write_code(role, header, expression):
    template = {"optimizer": OPTIMIZER, "function": FUNCTION}[role]
    Path(f"{role}.py").write_text(template.format(header=header, expression=expression))


CUSTOM = {
    "method": "optimizer.py:search",
    "functions": [{"name": "function.py:f", "bounds": [0, 1], "f_min": 0}],
    "dims": 2,
    "settings": {"budget": 400, "target": 1e-8},
}


def load_task(**changes):
    return Config(custom=CUSTOM | changes).studies["custom"].tasks[0]


def fill_store(**changes):
    """Return the number of runs computed for two seeds, and the error of the last."""
    loaded_task, store = load_task(**changes), Store(Path("results/runs"))
    run_count = compute_missing_runs(Experiment((loaded_task,), range(2)), store)
    return run_count, read_run_table(loaded_task, range(2), store)["best"][-1].as_py()


def upgrade_library(monkeypatch, version):
    monkeypatch.setattr(task, "get_library_versions", lambda: {"numpy": version})


def compute_id(method):
    return get_optimizer_id(find_method(method, {})[0](), 1000)


@pytest.mark.parametrize("role", ["optimizer", "function"])
@pytest.mark.parametrize(
    "dependency",
    [
        pytest.param(name, marks=[] if name.startswith("outside") else [pytest.mark.slow])
        for name in DEPENDENCIES
    ],
)
def test_a_dependency_that_is_used_late_in_a_run_counts(monkeypatch, role, dependency):
    monkeypatch.setattr(runner, "_SHARD_BYTES", 0)  # so that the second shard uses a cached value
    write_code(role, *DEPENDENCIES[dependency])
    outcomes = []
    for value in (0.125, 0.5, 0.125):
        write_value(value)
        outcomes.append(fill_store())
    assert outcomes == [(2, 0.25), (2, 1.0), (0, 0.25)]


@pytest.mark.parametrize("role", ["optimizer", "function"])
def test_reused_runs_of_other_code_still_depend_on_their_data(monkeypatch, role):
    write_code(role, *DEPENDENCIES["file"])
    write_value(0.125)
    fill_store()
    upgrade_library(monkeypatch, "99")
    assert fill_store() == (0, 0.25)
    write_value(0.5)
    assert fill_store() == (2, 1.0)


@pytest.mark.parametrize("role", ["optimizer", "function"])
def test_an_edit_that_no_run_reveals_is_not_bridged_by_an_upgrade(monkeypatch, role):
    write_code(role, "", "0.125")
    fill_store()
    upgrade_library(monkeypatch, "99")
    write_code(role, "", "0.125 if os.name else 1")
    assert fill_store() == (2, 0.25)


def test_another_compiler_keeps_the_runs_of_an_unchanged_function_only(monkeypatch):
    fill_store()
    monkeypatch.setattr(Program, "fingerprint", property(lambda self: ("new", *self.code)))
    upgrade_library(monkeypatch, "99")
    Path("function.py").write_text(f"{FIXED_FUNCTION}  # comment\ndef unrelated(x):\n    return x")
    assert fill_store() == (0, 0.5)
    upgrade_library(monkeypatch, "100")
    Path("function.py").write_text(f"{FIXED_FUNCTION} + (x == 0.75)")
    assert fill_store() == (2, 0.5)


def test_a_new_file_in_a_directory_that_is_read_on_loading_counts():
    header = "TOTAL = sum(float(path.read_text()) for path in Path('../data').glob('*.txt'))"
    write_code("optimizer", header, "TOTAL")
    write_value(0.125)
    fill_store()
    Path("../data/more.txt").write_text("0.375")
    assert fill_store() == (2, 1.0)


@pytest.mark.slow
def test_values_that_python_contradicts_are_never_stored(monkeypatch):
    Path("function.py").write_text(
        "import numpy as np\ndef f(x, y):\n"
        "    return x * x + y * y + 0.1 * np.sign(x * x + y * y - 1e-3)"
    )
    function = {"name": "function.py:f", "bounds": [-1, 1], "f_min": -0.1, "f_max": 3}
    settings = {"F": 0.5, "cr": 0.9, "budget": 3000, "stop": False, "target": 1e-8}
    # Compiled with this fault, the function cannot come within 0.05 of its minimum.
    monkeypatch.setitem(
        elementwise_ops.UFUNCS, "sign", lambda x: elementwise_ops.where(x < 0, -0.5, 1.0)
    )
    run_count, error = fill_store(method="de", functions=[function], settings=settings)
    assert (run_count, error) == (2, pytest.approx(0, abs=1e-6))
    assert len(list(Path("results/runs").rglob("*.parquet"))) == 1


def test_a_copied_project_depends_on_its_own_data(tmp_path, monkeypatch):
    write_code("optimizer", *DEPENDENCIES["outside file"])
    write_value(0.125)
    fill_store()
    for name in ("project", "data"):
        shutil.copytree(tmp_path / name, tmp_path / "copy" / name)
    monkeypatch.chdir(tmp_path / "copy/project")
    assert fill_store() == (0, 0.25)
    write_value(0.5)
    assert fill_store() == (2, 1.0)


@pytest.mark.parametrize(
    "statement",
    [
        "Path('scratch.txt').write_text(os.urandom(8).hex())",
        "os.system(f'echo {os.urandom(8).hex()} > scratch.txt')",
    ],
)
def test_a_file_that_the_code_writes_is_no_input(statement):
    Path("scratch.txt").write_text("")
    write_code("optimizer", "", f"({statement}, Path('scratch.txt').read_text(), 0.125)[-1]")
    assert [fill_store(), fill_store()] == [(2, 0.25), (0, 0.25)]


def test_data_that_changes_during_a_sweep_is_reported():
    write_code("optimizer", *DEPENDENCIES["file"])
    write_value(0.125)
    loaded_task, store = load_task(), Store(Path("results/runs"))
    compute_missing_runs(Experiment((loaded_task,), range(2)), store)
    write_value(0.5)
    with pytest.raises(DeatlasError, match="changed while the workflow was running"):
        store.list_files(loaded_task, range(2))


def test_a_new_version_of_an_imported_library_is_checked(tmp_path, monkeypatch):
    write_code("optimizer", "import yaml", "0.125")
    original_task = load_task()
    original_description = describe_arguments({"tasks": [original_task]})
    (metadata := tmp_path / "upgrade/PyYAML-99.dist-info").mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: PyYAML\nVersion: 99\n")
    monkeypatch.syspath_prepend(metadata.parent)
    assert describe_arguments({"tasks": [load_task()]}) != original_description
    assert load_task().method == original_task.method


def test_a_step_that_calls_a_function_depends_on_the_files_that_it_read():
    write_code("function", *DEPENDENCIES["outside file"])
    write_value(0.125)
    problem = load_task().problem
    description = describe_arguments({"problems": [problem]})
    problem([0.25, 0.25])
    create_manifest = partial(
        JobManifest, description=description, marker_path="", max_evaluation_count=0
    )
    create_manifest(file_fingerprints={}).save("job")
    fingerprint = load_manifest("job").file_fingerprints["../data/value.txt"]
    manifest = create_manifest(file_fingerprints={"../data/value.txt": fingerprint})
    assert manifest.find_stale_reason(description) == ""
    write_value(0.5)
    assert manifest.find_stale_reason(description) == "value.txt was altered"


VARIANTS = """
import os, random, time
from functools import partial
import numpy as np

START = time.time(), os.getpid(), os.environ.get("OMP_NUM_THREADS"), {"a", "b", "c"}

def run_walk(step, f, rng):
    for index in range(1000):
        f(rng.normal(size=f.dim) * (step if index > 500 else 1))

def create_search(step):
    return lambda f, rng: run_walk(step, f, rng)

class Walker:
    def __init__(self, step):
        self.step, self.start = step, START
    def __call__(self, f, rng):
        run_walk(self.step, f, rng)

closure_1, closure_2 = create_search(1), create_search(2)
partial_1, partial_2 = partial(run_walk, 1), partial(run_walk, 2)
instance_1, instance_2 = Walker(1), Walker(2)
method_1, method_2 = instance_1.__call__, instance_2.__call__

def unseeded(f, rng):
    run_walk(1, f, np.random.default_rng())

def globally_seeded(f, rng):
    f(np.random.random(f.dim) * random.random())

def sensitive_to_rounding(f, rng):
    x = 0.1 + f.upper[0] / 100 + float(os.environ.get("OMP_NUM_THREADS", 0)) * 1e-15
    while True:
        x = 3.99 * x * (1 - x)
        f([x] * f.dim)

def configured(f, rng):
    f([float(os.environ["step_size".upper()] or 0)] * f.dim)
"""
VARIANT_NAMES = [
    f"{callable_type}_{step}"
    for callable_type in ("closure", "partial", "instance", "method")
    for step in (1, 2)
]


def test_optimizers_from_one_file_have_different_ids():
    Path("variants.py").write_text(VARIANTS)
    ids = [compute_id(f"variants.py:{name}") for name in VARIANT_NAMES]
    assert len(set(ids)) == len(ids)
    assert ids == [compute_id(f"variants.py:{name}") for name in VARIANT_NAMES]


def test_the_points_of_a_short_run_reveal_any_other_change(monkeypatch):
    Path("variants.py").write_text(VARIANTS)
    original_id = compute_id("variants.py:configured")
    monkeypatch.setenv("STEP_SIZE", "0.5")
    assert compute_id("variants.py:configured") != original_id


def run_walk(step, f, rng):
    for index in range(1000):
        f(rng.normal(size=f.dim) * (step if index > 500 else 1))


class Walker:
    def __init__(self, step):
        self.step = step

    def __call__(self, f, rng):
        run_walk(self.step, f, rng)


@pytest.mark.parametrize(
    "create_search",
    [lambda step: lambda f, rng: run_walk(step, f, rng), partial(partial, run_walk), Walker],
)
def test_the_state_of_a_callable_without_a_file_counts(create_search):
    first, second, third = (compute_id(create_search(step)) for step in (1, 2, 1))
    assert first == third != second


@pytest.mark.slow
def test_an_id_is_the_same_in_another_process_and_directory(tmp_path):
    Path("variants.py").write_text(VARIANTS)
    names = "instance_1", "unseeded", "globally_seeded", "sensitive_to_rounding"
    methods = [f"variants.py:{name}" for name in names]
    program = (
        "from deatlas.optimizers.registry import find_method\n"
        f"for method in {methods[::-1]}: print(find_method(method, {{}})[0]().compute_id(1000))"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", program],
        cwd=shutil.copytree(Path.cwd(), tmp_path / "node"),
        env=os.environ | {"OMP_NUM_THREADS": "7", "PYTHONHASHSEED": "1"},
        text=True,
    )
    assert output.splitlines()[::-1] == list(map(compute_id, methods))


@pytest.mark.slow
@pytest.mark.parametrize("role", ["optimizer", "function"])
def test_the_workflow_reruns_after_data_changes_and_not_after_a_comment(role):
    def run_workflow():
        return run_deatlas(Path.cwd(), "results/custom/runs.parquet", "--configfile", "config.yaml")

    write_code(role, "", "__import__('helper').value + float(open('../data/value.txt').read())")
    Path("config.yaml").write_text(str({"seeds": 2, "custom": CUSTOM}))
    write_value(0.125)
    run_workflow()
    Path("helper.py").write_text("value = 0.125  # comment")
    assert "Nothing to be done" in run_workflow()
    Path("../data/value.txt").write_text("0.25")
    assert "value.txt was altered" in run_workflow()
    assert pd.read_parquet("results/custom/runs.parquet")["best"].tolist() == [0.75, 0.75]
