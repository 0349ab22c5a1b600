"""Compares each catalogue function, on the kernels' backend, with independently computed values."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize

from deatlas.compiler.runtime.compiled_objective import compile_objective
from deatlas.problems.catalogue import load_catalogue
from deatlas.problems.normalization import compute_errors, compute_extrema

BUNDLED = load_catalogue(include_user_directory=False)
LINES = (Path(__file__).parents[1] / "data" / "probes.jsonl").read_text().splitlines()
REFERENCE_DATA = {reference["name"]: reference for reference in map(json.loads, LINES)}


def test_there_are_67_tiled_functions():
    assert len(REFERENCE_DATA) == 67
    assert all(BUNDLED.functions[name].options.normalise for name in REFERENCE_DATA)


@pytest.mark.parametrize("name", REFERENCE_DATA)
def test_values_and_extrema_match_the_reference(name):
    reference, function = REFERENCE_DATA[name], BUNDLED.build_spec(name)
    assert [list(function.prototype.lower), list(function.prototype.upper)] == [
        reference["lower"],
        reference["upper"],
    ]
    assert (function.f_min, function.f_max) == (reference["f_min"], reference["f_max"])
    assert len(function.minimisers) == len(reference["minimisers"])
    assert function.source
    reference_points = [(probe["x"], probe["f"]) for probe in reference["probes"]]
    reference_points += [(reference["maximiser"], reference["f_max"])]
    reference_points += [
        (x, reference["f_min"]) for x in (*reference["minimisers"], *function.minimisers)
    ]
    points, values = map(np.array, zip(*reference_points, strict=True))
    value_range = reference["f_max"] - reference["f_min"]
    tolerance = 1e-7 if name == "shifted_weierstrass" else 1e-9

    problem = function.create_problem(16)
    unit_points = (points - function.prototype.lower) / problem.objective_function.width
    assert compile_objective(problem.objective_function).backend == "SIMD"
    errors = compute_errors(problem, np.tile(unit_points, 16 // function.tile))
    assert errors == pytest.approx(
        (values - reference["f_min"]) / value_range, abs=tolerance, rel=0
    )
    assert function.prototype.code(*points.T) == pytest.approx(
        values, abs=tolerance * value_range, rel=0
    )

    estimated_minimum = compute_extrema(replace(function, f_min=None).create_problem(16))[0]
    assert -1e-12 < (estimated_minimum - reference["f_min"]) / value_range < 1e-3


@pytest.mark.parametrize("dim", [2, 6, 16, 24, 64, 70])
def test_a_point_is_the_mean_of_its_consecutive_tiles(dim):
    function = BUNDLED.build_spec("branin")
    points = np.random.default_rng(dim).random((37, dim))
    values = function.prototype.code(points[:, ::2] * 15 - 5, points[:, 1::2] * 15)
    expected = (values - function.f_min) / (function.f_max - function.f_min)
    assert compute_errors(function.create_problem(dim), points) == pytest.approx(
        expected.mean(axis=1), rel=1e-13
    )


def reference_dixon_price(x):
    return (x[0] - 1) ** 2 + sum(
        (i + 1) * (2 * x[i] ** 2 - x[i - 1]) ** 2 for i in range(1, len(x))
    )


def reference_zakharov(x):
    weighted = sum(0.5 * i * value for i, value in enumerate(x, start=1))
    return x @ x + weighted**2 + weighted**4


def reference_ackley(x):
    waves = sum(np.cos(2 * np.pi * value) for value in x) / len(x)
    return 20 + np.e - 20 * np.exp(-0.2 * (x @ x / len(x)) ** 0.5) - np.exp(waves)


@pytest.mark.parametrize(
    ("name", "reference_function", "dim"),
    [
        ("rosenbrock_nd", optimize.rosen, 16),
        ("schwefel_1_2", lambda x: sum(x[:i].sum() ** 2 for i in range(len(x) + 1)), 9),
        ("dixon_price_nd", reference_dixon_price, 5),
        ("zakharov_nd", reference_zakharov, 32),
        ("ackley_nd", reference_ackley, 16),
        ("ackley_nd", reference_ackley, 4096),
    ],
)
def test_vector_functions_are_not_normalized(name, reference_function, dim):
    problem = BUNDLED.build_spec(name).create_problem(dim)
    points = np.random.default_rng(0).random((5, dim))
    assert compile_objective(problem.objective_function).backend != "Python"
    assert compute_errors(problem, points) == pytest.approx(
        [reference_function(x) for x in problem.objective_function.to_box_coordinates(points)]
    )
