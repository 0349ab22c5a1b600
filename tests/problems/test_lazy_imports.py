"""An import inside a user's optimiser or function finds the module beside that code."""

import math
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd
import pytest
from workflow_runs import run_deatlas

import deatlas
from deatlas.compiler.runtime.worker_pool import WorkerPool
from deatlas.problems.module_loader import load_file

OPTIMIZER = """
def search(f, rng):
    while True:
        {statement}
        f([value] * f.dim)
"""
FUNCTION = """
def f(x, y):
    {statement}
    return float(str(value)) * (x + y)
"""
# Each statement with the files that it needs, of which the first defines `value`.
IMPORTS = {
    "statement": ("from helper import value", {"helper.py": ""}),
    "import_module": (
        "import importlib; value = importlib.import_module('helper').value",
        {"helper.py": ""},
    ),
    "relative": (
        "from helper import get_value; value = get_value()",
        {
            "helper/inner.py": "",
            "helper/__init__.py": "def get_value():\n from .inner import value\n return value",
        },
    ),
    "namespace package": ("from helper.inner import value", {"helper/inner.py": ""}),
    "pickle": (
        "import pickle; value = pickle.loads(b'chelper\\nvalue\\n.')",
        {"helper.py": ""},
    ),
}
EXPECTED_ERROR = 10 * (0.25 + 0.25)


def write_projects(import_name):
    """Write the optimiser to the working directory, which may be on `sys.path`, and a function."""
    statement, files = IMPORTS[import_name]
    for directory, template, value in ((".", OPTIMIZER, 0.25), ("other", FUNCTION, 10)):
        sources = files | {next(iter(files)): f"value = {value}"}
        for name, source in (sources | {"main.py": template.format(statement=statement)}).items():
            Path(directory, name).parent.mkdir(parents=True, exist_ok=True)
            Path(directory, name).write_text(source)


def sweep_projects():
    options = {"bounds": (0, 1), "f_min": 0, "dim": 2, "seeds": 2, "budget": 3, "target": 1e-8}
    runs = deatlas.sweep(
        "other/main.py:f", method="main.py:search", cores=1, progress=False, **options
    )
    return runs["best"].tolist()


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.parametrize("import_name", IMPORTS)
def test_an_optimizer_and_its_objective_each_import_their_own_helper(import_name):
    write_projects(import_name)
    assert sweep_projects() == [EXPECTED_ERROR] * 2


def test_a_module_of_the_calling_program_neither_shadows_a_helper_nor_is_replaced(monkeypatch):
    write_projects("statement")
    module = ModuleType("helper")
    vars(module).update(__file__=str(Path("program/helper.py").absolute()), value=0.5)
    load_file(Path("helper.py"))  # which removes the helpers of earlier tests from sys.modules
    monkeypatch.setitem(sys.modules, "helper", module)
    assert sweep_projects() == [EXPECTED_ERROR] * 2
    assert sys.modules["helper"] is module


def test_an_addition_to_sys_path_serves_only_its_own_file():
    functions = {}
    for value in (1, 2):
        Path(f"library{value}").mkdir()
        Path(f"library{value}/helper.py").write_text(f"value = {value}")
        header = f"import sys\nsys.path.append('library{value}')"
        Path("main.py").write_text(header + FUNCTION.format(statement="from helper import value"))
        functions[value] = load_file(Path("main.py")).f
    assert [functions[value](1, 0) for value in (1, 2, 1)] == [1, 2, 1]


def test_a_neighbor_does_not_shadow_an_installed_module(monkeypatch):
    Path("other").mkdir()
    Path("other/colorsys.py").write_text("raise RuntimeError")
    statement = "from colorsys import ONE_THIRD as value"
    Path("other/main.py").write_text(FUNCTION.format(statement=statement))
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    assert load_file(Path("other/main.py")).f(3, 0) == 1


def test_a_helper_may_wait_for_a_thread_that_imports():
    Path("helper.py").write_text(
        "from concurrent.futures import ThreadPoolExecutor\n"
        "def get_value():\n    from math import e\n    return e\n"
        "value = ThreadPoolExecutor().submit(get_value).result(timeout=30)"
    )
    assert load_file(Path("helper.py")).value == math.e
    Path("main.py").write_text("from helper import value")
    assert load_file(Path("main.py")).value == math.e


@pytest.mark.slow
@pytest.mark.parametrize("import_name", ["statement", "import_module", "namespace package"])
def test_a_function_with_a_helper_runs_in_worker_processes(monkeypatch, tmp_path, import_name):
    write_projects(import_name)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry != str(tmp_path)])
    objective_function = deatlas.problem("other/main.py:f", bounds=(0, 1)).objective_function
    workers = WorkerPool(objective_function, 2, points := np.full((2, 2), 0.25))
    try:
        assert workers.evaluate(points, evaluation_seconds=1).tolist() == [EXPECTED_ERROR] * 2
    finally:
        workers.close()


@pytest.mark.slow
def test_the_target_custom_finds_both_helpers(tmp_path):
    write_projects("statement")
    Path("config.yaml").write_text(
        "seeds: 2\n"
        "custom: {method: 'main.py:search', dims: 2, settings: {budget: 3, target: 1e-8},\n"
        "  functions: [{name: 'other/main.py:f', bounds: [0, 1], f_min: 0}]}"
    )
    run_deatlas(tmp_path, "results/custom/runs.parquet", "--configfile", "config.yaml")
    assert pd.read_parquet("results/custom/runs.parquet")["best"].tolist() == [EXPECTED_ERROR] * 2
