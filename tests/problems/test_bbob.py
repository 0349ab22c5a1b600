import cocoex
import ioh
import numpy as np
import pytest

import deatlas
from deatlas.compiler.codegen import simd_emitter
from deatlas.compiler.frontend.tracer import MAX_PARAMETER
from deatlas.compiler.runtime.compiled_objective import compile_objective
from deatlas.problems.bbob.suite import BBOB, TITLES


def assert_equal_to_ioh_and_coco(number, dim, instance):
    rng = np.random.default_rng([number, dim])
    problem = deatlas.problem(f"bbob:{number}", dim=dim, instance=instance)
    ioh_problem = ioh.get_problem(number, instance, dim)
    assert problem.f_min == pytest.approx(ioh_problem.optimum.y, abs=1e-11)
    assert BBOB.compute_minimizer(number, dim, instance) == pytest.approx(ioh_problem.optimum.x)
    assert (
        max(np.abs(item).max() for item in problem.objective_function.parameters) <= MAX_PARAMETER
    )
    inside, outside = rng.uniform(-5, 5, (20, dim)), rng.uniform(-7, 7, (4, dim))
    points = np.vstack([inside, outside, np.sign(inside[:3]) * 5, ioh_problem.optimum.x])
    assert problem(points) == pytest.approx(ioh_problem(points), rel=1e-9)
    assert problem(points[0]) == problem(points)[0]
    assert compile_objective(problem.objective_function).backend == "SIMD"
    # On the lowest step of f7, ioh leaves out the slope that COCO has.
    near_points = (
        ioh_problem.optimum.x + rng.normal(size=(9, dim)) * np.logspace(-9, -1, 9)[:, None]
    )
    coco = cocoex.BareProblem("bbob", number, dim, instance)
    assert problem(near_points) == pytest.approx(list(map(coco, near_points)), rel=1e-9)


@pytest.mark.parametrize("number", TITLES)
def test_values_and_optima_agree_with_ioh_and_coco(number):
    for instance in (1, 16, 1234):
        assert_equal_to_ioh_and_coco(number, 2 + number % 7, instance)


@pytest.mark.slow
@pytest.mark.parametrize("number", TITLES)
def test_values_and_optima_agree_in_other_dimensions(number):
    for dim, instance in ((2, 99), (13, 500), (23, 3), (40, 71)):
        assert_equal_to_ioh_and_coco(number, dim, instance)


def test_a_new_instance_needs_no_compilation():
    first, *later = (BBOB.create_instance(21, 6, 300 + seed) for seed in range(4))
    compile_objective(first.objective_function)
    compilation_count = simd_emitter._compile_suite_program.cache_info().misses
    objectives = [compile_objective(problem.objective_function) for problem in later]
    assert len({objective.evaluate(np.zeros((1, 6)))[0] for objective in objectives}) == 3
    assert simd_emitter._compile_suite_program.cache_info().misses == compilation_count


def test_the_first_instance_changes_the_fingerprint():
    first, later = BBOB.create_problem(1, 2), BBOB.create_problem(1, 2, first_instance=4)
    assert later.select_instance(1).f_min == first.select_instance(4).f_min
    assert later.fingerprint != first.fingerprint
