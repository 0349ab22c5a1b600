"""A function's fingerprint changes with all that its values depend on."""

import os
from pathlib import Path

import pytest

from deatlas.pipeline.config import Config
from deatlas.pipeline.description import describe_arguments
from deatlas.problems.resolver import resolve_function

# Only the Python backend can run this. Its data matters only in a region that few points hit.
SOURCE_TEMPLATE = """
import os
import numpy as np
{module_code}
def f(x, y):
    if abs(x - 0.123) + abs(y - 0.456) > {radius}:
        return float(str(x * x + y * y))
    {call_code}
    return value
"""
CASES = {
    "data read on loading": ("TABLE = np.loadtxt('table.txt')", "value = TABLE[1]", 1e-9),
    "data read in a call": ("", "value = np.loadtxt('table.txt')[1]", 0.2),
    "an environment variable": ("", "value = float(os.environ['HEIGHT'])", 1e-9),
    "a helper imported in a call": ("", "from helper import value", 1e-9),
    "anything else, by its values": ("", "value = float(os.environ['height'.upper()])", 0.2),
}


@pytest.mark.parametrize("case", CASES)
def test_a_change_outside_the_file_changes_the_fingerprint(case, tmp_path, monkeypatch):
    def compute_fingerprint(height):
        Path("table.txt").write_text(f"1 {height}")
        os.utime("table.txt", (0, 0))
        Path("helper.py").write_text(f"value = {height}")
        monkeypatch.setenv("HEIGHT", str(height))
        return resolve_function("fit.py:f", bounds=(0, 1)).create_problem(2).fingerprint

    monkeypatch.chdir(tmp_path)
    module_code, call_code, radius = CASES[case]
    Path("fit.py").write_text(
        SOURCE_TEMPLATE.format(module_code=module_code, call_code=call_code, radius=radius)
    )
    assert compute_fingerprint(1) != compute_fingerprint(2) == compute_fingerprint(2)


def test_a_vector_function_is_fingerprinted_at_the_requested_dimension(tmp_path):
    def describe_problems(weight):
        source = f"def f(x):\n    return x @ x + {weight} * (x[20:21] ** 2).sum()\n"
        (tmp_path / "whole.py").write_text(source)
        entry = {"name": f"{tmp_path}/whole.py:f", "bounds": [-1, 1]}
        return describe_arguments(
            {"problems": Config(functions=[entry], dims=32).studies["taxonomy"].problems}
        )

    assert describe_problems(1) != describe_problems(2) == describe_problems(2)
