"""The definitions that the atlas shows."""

import numpy as np
import pytest

import deatlas
from deatlas.pipeline.config import Config
from deatlas.reporting.function_descriptions import describe_functions
from deatlas.results.table_io import read_table
from deatlas.utils.filesystem import DATA_DIRECTORY


def test_the_bundled_code_of_each_function_runs_and_gives_its_values():
    problems = [
        function_problems[0] for function_problems in Config().studies["taxonomy"].problems.values()
    ]
    bundled = read_table(DATA_DIRECTORY / "taxonomy/formulas.csv")
    columns = ["function", "meaning", "code"]
    assert bundled[columns].equals(describe_functions(problems)[columns])
    for problem, code in zip(problems, bundled["code"], strict=True):
        tile = problem.spec.create_problem(problem.spec.tile)
        scope = {}
        exec(f"from numpy import *\nfrom builtins import *\nfrom itertools import *\n{code}", scope)
        point = np.random.default_rng(0).uniform(*tile.bounds.T)
        assert scope[problem.name](*point) == pytest.approx(tile(point)), problem.name


def test_bbob_shows_its_helpers_and_a_librarys_problem_no_code():
    problems = [deatlas.problem(name, dim=10) for name in ("bbob:10", "cec2022:5")]
    bbob, cec = describe_functions(problems).itertuples()
    assert "def oscillated(x):" in bbob.code and bbob.family == "ill-conditioned"
    assert not cec.code and "tiles" not in cec.meaning
