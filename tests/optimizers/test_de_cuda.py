"""The GPU backend: its PTX and its logic on any machine, and its runs where there is a GPU."""

import math
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import get_args

import numpy as np
import pytest

import deatlas
from deatlas.engine.grid import Grid
from deatlas.optimizers.de.optimizer import DifferentialEvolution, Strategy
from deatlas.optimizers.stopping import StoppingCriteria
from deatlas.problems.bbob.suite import BBOB
from deatlas.problems.options import FunctionEntry
from deatlas.problems.resolver import resolve_function, resolve_functions

pytest.importorskip("numba_cuda", reason="needs the extra `cuda`")

from cuda.core import Linker, LinkerOptions, ObjectCode
from numba import cuda
from numba.cuda.typing.typeof import typeof

from deatlas.optimizers.de import cpu_driver as de_cpu
from deatlas.optimizers.de import cuda_driver as de_cuda

HAS_GPU, HOPPER = cuda.is_available(), SimpleNamespace(compute_capability=(9, 0))
FUNCTIONS = [
    *resolve_functions([FunctionEntry(name="all")]),
    resolve_function("ackley_nd"),
    BBOB.create_spec(15),
    resolve_function(lambda x, y: np.tanh(x) + np.arctan2(x, y) + np.round(x), bounds=(1, 3)),
    resolve_function(lambda x: np.sum(np.tanh(np.tri(6) @ x) ** 2), bounds=[(-1, 1)] * 6),
    resolve_function(
        lambda x, y: np.interp(x, [0, 1, 3], [2, 0, 1]) + math.log(x + y) ** x, bounds=(1, 3)
    ),
]


def compile_objective_to_ptx(program):
    evaluate_tile = de_cuda.build_device_objective(program)

    def evaluate_in_place(tiles):
        tiles[0] = evaluate_tile(tiles, 0)

    return cuda.compile_ptx(evaluate_in_place, (typeof(np.zeros(1)),), cc=(9, 0))[0]


def count_rounding_fmas(ptx):
    """Count the FMAs in `ptx`, except those by a power of two, whose product is exact."""
    assert ".entry" in ptx
    factors = re.findall(r"fma\.rn\.f64\s+[^,]+,([^,]+,[^,]+),", ptx)
    return sum(not re.search(r"0d[0-9A-F]{3}0{13}", pair) for pair in factors)


def replace_fmas(program):
    """Return the program with a selection for each step that is, or may contain, an FMA."""
    instructions = [
        step._replace(operation="select", operands=(step.operands * 3)[:3])
        if step.operation in ("fma", "call", "patch")
        else step
        for step in program.instructions
    ]
    return replace(program, instructions=instructions)


def assert_nothing_is_fused(compile_to_ptx, program):
    instructions, fma_count = program.instructions, count_rounding_fmas(compile_to_ptx(program))
    if any(step.length or step.operation in ("call", "patch") for step in instructions):
        # Loops get unrolled, and the library has FMAs of its own, so no other count is known.
        assert count_rounding_fmas(compile_to_ptx(replace_fmas(program))) == 0
    else:
        exact_constants = {
            index
            for index, step in enumerate(instructions)
            if step.operation == "constant" and "0x1.0000000000000p" in step.literal
        }
        assert fma_count == sum(
            step.operation == "fma" and exact_constants.isdisjoint(step.operands[:2])
            for step in instructions
        )


@pytest.fixture
def hopper(monkeypatch):
    monkeypatch.setattr(cuda.dispatcher, "get_current_device", lambda: HOPPER)


@pytest.mark.usefixtures("hopper")
@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda function: function.name)
def test_each_objective_compiles_to_ptx_that_rounds_like_the_cpu(function):
    assert_nothing_is_fused(compile_objective_to_ptx, function.get_objective_function(16).program)


@pytest.mark.usefixtures("hopper")
@pytest.mark.parametrize("name", ["rastrigin", "ackley_nd"])
def test_the_check_detects_a_fused_product(name, monkeypatch):
    monkeypatch.delattr(de_cuda._DeviceEmitter, "emit_arithmetic")
    with pytest.raises(AssertionError, match=r"assert \d+ == \d+"):
        assert_nothing_is_fused(
            compile_objective_to_ptx, resolve_function(name).get_objective_function(16).program
        )


@pytest.mark.usefixtures("hopper")
@pytest.mark.parametrize(
    ("name", "uses_shared_memory"),
    [("rastrigin", True), pytest.param("ackley_nd", False, marks=pytest.mark.slow)],
)
def test_the_linked_kernel_rounds_like_the_cpu(name, uses_shared_memory):
    problem = resolve_function(name).create_problem(16)
    params = de_cuda.build_sweep_params(DifferentialEvolution(), problem, StoppingCriteria())
    layout = de_cuda.compute_layout(params, de_cuda.THREADS_PER_POINT)
    integers = np.zeros(1, int)
    floats = np.zeros(1)
    state = np.zeros((1, 1)), np.zeros((1, 1), np.int32)
    runs = de_cuda.DeviceRuns(integers, floats, floats, floats, integers, integers, *state)
    signature = tuple(map(typeof, (params, de_cuda.compute_scale(problem, 0.01), layout, runs, 1)))

    def link_kernel(program):
        kernel = de_cuda.get_or_build_kernel(
            program, params, layout.lanes, uses_shared_memory
        ).py_func
        code, _ = cuda.compile(
            kernel, signature, cc=(9, 0), output="ltoir", device=False, abi="numba"
        )
        options = LinkerOptions(arch="sm_90", link_time_optimization=True, ptx=True)
        return Linker(ObjectCode.from_ltoir(code), options=options).link("ptx").code.decode()

    assert_nothing_is_fused(link_kernel, problem.objective_function.program)


@pytest.mark.slow
def test_simulated_runs_match_the_cpu():
    script = Path(__file__).with_name("simulated_gpu.py")
    environment = os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}
    assert subprocess.check_output([sys.executable, script], env=environment) == b"agreed\n"


@pytest.mark.skipif(HAS_GPU, reason="there is a GPU")
def test_reports_a_missing_gpu():
    with pytest.raises(deatlas.DeatlasError, match="needs an NVIDIA GPU"):
        deatlas.sweep("sphere", backend="cuda")


@pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")
@pytest.mark.parametrize("name", ["hilly", "shekel", "rosenbrock_nd"])
def test_device_runs_match_the_cpu(name):
    on_gpu, on_cpu = (deatlas.sweep(name, seeds=2, backend=backend) for backend in ("cuda", "cpu"))
    assert on_gpu.equals(on_cpu)


def sqrt_with_fallback(x, y):
    try:
        return math.sqrt(x - 0.1) + y
    except ValueError:
        return 2.0


NONDEFAULT_CONVENTIONS = {
    "donors": "repeat",
    "update": "in-place",
    "bounds": "redraw",
    "ties": "accept",
}
CASES = [
    *(("megacity", 16, {"strategy": strategy}) for strategy in get_args(Strategy)),
    *(("rastrigin", 24, {name: value}) for name, value in NONDEFAULT_CONVENTIONS.items()),
    ("rastrigin", 128, NONDEFAULT_CONVENTIONS | {"strategy": "currenttobest1exp"}),
    ("hilly", 14, {"population": 37, "stop": False}),
    ("sphere", 2, {"population": 4}),
    ("ackley_nd", 33, {"population": 300}),
    ("sphere", 1024, {}),  # too large for shared memory
    (lambda x, y: math.nan if x < 0.3 else y, 4, {"stop": False}),
    (sqrt_with_fallback, 4, {}),
]


@pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")
@pytest.mark.parametrize(("function", "dim", "settings"), CASES)
def test_every_convention_and_size_on_the_device(function, dim, settings):
    problem = resolve_function(
        function, bounds=(0, 1) if callable(function) else None
    ).create_problem(dim)
    grid = Grid.from_settings(DifferentialEvolution, {"budget": 5000, **settings})
    axes = {"F": [0.3, 0.9], "cr": [0, 0.5, 1.0]}
    on_gpu, on_cpu = (
        backend.run_sweep(grid.optimizer, problem, grid.stopping, range(3), axes)
        for backend in (de_cuda, de_cpu)
    )
    for name, column in on_cpu.items():
        np.testing.assert_array_equal(on_gpu[name], column)
