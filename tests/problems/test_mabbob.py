import math
import weakref
from collections import deque
from itertools import islice

import cocoex
import ioh
import numpy as np
import pandas as pd
import pytest
from workflow_runs import run_deatlas

import deatlas
from deatlas.compiler.codegen import simd_emitter
from deatlas.compiler.codegen.native_abi import PADDING
from deatlas.compiler.runtime import compiled_objective
from deatlas.compiler.runtime.compiled_objective import compile_objective
from deatlas.problems.bbob.compiled_instances import CompiledInstance
from deatlas.problems.bbob.instances import Instance
from deatlas.problems.bbob.many_affine import list_components
from deatlas.problems.bbob.suite import TITLES, collect_parameters
from deatlas.utils.errors import DeatlasError

SWEEP_OPTIONS = {"dim": 5, "F": 0.5, "cr": 0.9, "budget": 640, "progress": False}


def get_function_numbers(number):
    return {component.function_number for component in list_components(number)}


def assert_equal_to_ioh(number, dim):
    rng = np.random.default_rng([number, dim])
    problem = deatlas.problem(f"mabbob:{number}", dim=dim)
    oracle = ioh.problem.ManyAffine(number, dim)
    assert problem.f_min == pytest.approx(oracle.optimum.y, rel=1e-12, abs=0)
    # The mapping to the unit cube rounds the minimiser, which a steep component can show.
    assert -1e-20 < problem([oracle.optimum.x] * 9)[0] - problem.f_min < 1e-11
    # At a corner, the shifted point is furthest outside BBOB's box. The last row is outside ours.
    inside = rng.uniform(-5, 5, (12, dim))
    points = np.vstack([inside, 5 * np.sign(inside[:4]), np.full(dim, 6)])
    assert problem(points) == pytest.approx(oracle(points), rel=1e-9, abs=0)
    if 7 not in get_function_numbers(number):
        near_points = oracle.optimum.x + rng.uniform(-1e-2, 1e-2, (9, dim))
        assert problem(near_points) == pytest.approx(oracle(near_points), rel=1e-7, abs=0)


@pytest.mark.parametrize("number", [1, 2])
def test_values_and_minimum_equal_those_of_ioh(number):
    assert_equal_to_ioh(number, 5)


@pytest.mark.slow
def test_200_functions_equal_those_of_ioh():
    for number in [*range(1, 201), 214_648]:
        assert_equal_to_ioh(number, 5)


@pytest.mark.slow
@pytest.mark.parametrize("dim", [2, 40])
def test_the_extreme_dimensions_equal_those_of_ioh(dim):
    assert_equal_to_ioh(1, dim)


def test_the_lowest_step_of_f7_follows_coco():
    number = next(number for number in range(1, 99) if 7 in get_function_numbers(number))
    oracle = ioh.problem.ManyAffine(number, 5)
    offset, exponent = np.full(5, 1e-3), -8
    for index in np.flatnonzero(oracle.weights).tolist():
        component = cocoex.BareProblem("bbob", index + 1, 5, number)
        error = component(component.best_parameter() + offset) - component.best_value()
        scale_factor = oracle.scale_factors[index]
        exponent += 10 * oracle.weights[index] * (math.log10(error) + 8) / scale_factor
    point = oracle.optimum.x + offset
    actual = deatlas.problem(f"mabbob:{number}", dim=5).objective_function.evaluate(point)
    assert actual == pytest.approx(10**exponent, rel=1e-5)
    assert actual > 1.1 * oracle(point)


def test_compiled_instances_have_the_same_bits():
    for number in TITLES:
        arguments = number, 2 + number, 1000 * number
        actual, expected = (
            [array.tobytes() for array in (instance.x_opt, *collect_parameters(instance))]
            for instance in (CompiledInstance(*arguments), Instance(*arguments))
        )
        assert actual == expected


def test_the_single_program_for_a_gpu_has_the_same_bits_as_the_linked_factors():
    objective = compile_objective(deatlas.problem("mabbob:2", dim=5).objective_function)
    point_count = 601
    points = np.random.default_rng(0).random((point_count + PADDING, 5))
    expected = np.empty(len(points))
    simd_emitter.compile_simd(objective.program)(points, point_count, expected)
    assert objective.evaluate(points[:point_count]).tolist() == expected[:point_count].tolist()


def list_compiled_numbers(count):
    """Compile K = 1 and 2, and return `count` other K that have only their components."""
    for number in (1, 2):
        compile_objective(deatlas.problem(f"mabbob:{number}", dim=5).objective_function)
    components = get_function_numbers(1) | get_function_numbers(2)
    return list(
        islice((k for k in range(3, 10**5) if get_function_numbers(k) <= components), count)
    )


def test_new_functions_share_machine_code_and_release_their_data():
    numbers = list_compiled_numbers(40)
    compilation_count = simd_emitter._compile_suite_program.cache_info().misses
    functions = [deatlas.problem(f"mabbob:{k}", dim=5).objective_function for k in numbers]
    first_objective = compile_objective(functions[0])
    references = [weakref.ref(compile_objective(function)) for function in functions[1:]]
    assert references[0]() is None
    assert compile_objective(functions[0]) is first_objective
    center_value = compile_objective(functions[1]).evaluate(np.full((1, 5), 0.5))[0]
    assert center_value == pytest.approx(ioh.problem.ManyAffine(numbers[1], 5)([0] * 5))
    assert simd_emitter._compile_suite_program.cache_info().misses == compilation_count


def test_a_sweep_keeps_a_bounded_number_of_functions_linked(monkeypatch):
    references = [f"mabbob:{number}" for number in list_compiled_numbers(12)]
    live_objectives, live_counts = weakref.WeakSet(), []
    cache_objective = compiled_objective._cache_objective

    def record_objective(objective):
        cache_objective(objective)
        live_objectives.add(objective)
        live_counts.append(len(live_objectives))

    monkeypatch.setattr(compiled_objective, "_recent_products", deque(maxlen=2))
    monkeypatch.setattr(compiled_objective, "_cache_objective", record_objective)
    runs = deatlas.sweep(references, seeds=1, cores=2, **SWEEP_OPTIONS)
    assert runs["function"].nunique() == 12
    assert max(live_counts) <= 6


def test_seeds_vary_only_the_optimizer():
    runs = deatlas.sweep("mabbob:1", seeds=3, **SWEEP_OPTIONS)
    assert runs["function"].tolist() == ["mabbob-f1"] * 3
    assert runs["instance"].tolist() == [1] * 3
    assert runs["best"].nunique() == 3
    minima = runs["best_value"] - runs["best"]
    assert minima.tolist() == pytest.approx([ioh.problem.ManyAffine(1, 5).optimum.y] * 3, abs=1e-14)


@pytest.mark.parametrize(
    ("reference", "options", "message"),
    [
        ("mabbob", {"dim": 5}, "range, such as mabbob:1-100"),
        ("mabbob:0", {"dim": 5}, "there is no mabbob:0"),
        ("mabbob:1", {"dim": 41}, "D from 2 to 40, got 41"),
        ("mabbob:1", {"dim": 5, "instance": 2}, "only one instance"),
    ],
)
def test_invalid_references_are_rejected(reference, options, message):
    with pytest.raises(DeatlasError, match=message):
        deatlas.problem(reference, **options)


@pytest.mark.slow
def test_minimize_reports_the_value_of_ioh():
    problem = deatlas.problem("mabbob:1", dim=5)
    result = deatlas.minimize(problem, problem.bounds, budget=2000, seed=0)
    assert result.fun == pytest.approx(ioh.problem.ManyAffine(1, 5)(result.x), rel=1e-6)


@pytest.mark.slow
def test_the_workflow_gives_the_runs_of_sweep(tmp_path):
    (tmp_path / "config.yaml").write_text(
        "seeds: 2\n"
        "custom: {method: de, functions: ['mabbob:1-2'], dims: 5,\n"
        "  settings: {budget: 640, F: 0.5, cr: 0.9}}"
    )
    run_deatlas(tmp_path, "results/custom/runs.parquet", "--configfile", "config.yaml")
    actual = pd.read_parquet(tmp_path / "results/custom/runs.parquet")["best"].tolist()
    sweeps = [deatlas.sweep(f"mabbob:{number}", seeds=2, **SWEEP_OPTIONS) for number in (1, 2)]
    assert actual == pd.concat(sweeps)["best"].tolist()
