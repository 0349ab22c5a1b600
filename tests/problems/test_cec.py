"""The CEC functions against values from the organisers' C code."""

import json
from pathlib import Path

import numpy as np
import pytest
from matplotlib import ft2font
from matplotlib.figure import Figure

import deatlas
from deatlas.problems.cec import CEC2022
from deatlas.problems.registry import SUITES
from deatlas.utils.errors import DeatlasError

CASES = json.loads(Path(__file__).with_name("cec_probes.json").read_text())["cases"]


def create_test_points(dim):
    j = np.arange(1.0, dim + 1)
    return [0 * j, 0 * j + 100, 37 * j % 201 - 100, 80 * np.sin(j), 10 * np.cos(3 * j)]


def test_values_match_when_evaluations_of_functions_interleave():
    problems = [
        SUITES[case["suite"]].create_problem(case["function"], case["dim"]) for case in CASES
    ]
    for point_index in range(5):
        for case, problem in zip(CASES, problems, strict=True):
            value = problem(create_test_points(case["dim"])[point_index])
            assert value == pytest.approx(case["values"][point_index], rel=1e-10)
            assert problem.f_min == case["f_opt"]


@pytest.mark.parametrize(
    ("reference", "dim", "message"),
    [
        ("cec2017:31", 10, "no cec2017:31.*1 to 30"),
        ("cec2017:29", 20, r"cec2017-f29 .* in \[10, 30, 50, 100\], got 20"),
        ("cec2022:1", 100, "cec2022-f1 .*got 100"),
    ],
)
def test_a_function_that_the_suites_lack_is_rejected(reference, dim, message):
    with pytest.raises(DeatlasError, match=message):
        deatlas.problem(reference, dim=dim)


def test_figures_can_be_saved_after_importing_minionpy(tmp_path):
    CEC2022.create_problem(1, 10)(np.zeros(10))
    assert not hasattr(ft2font, "__path__")
    Figure().savefig(tmp_path / "after.pdf")
