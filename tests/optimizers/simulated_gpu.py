"""Runs the GPU backend's logic in numba's simulator. Start it with NUMBA_ENABLE_CUDASIM=1."""

import math
import operator
import sys
import threading
from types import SimpleNamespace
from typing import get_args

import numba
import numpy as np
import pytest
from numba import cuda

from deatlas.compiler import jit_cache

# The simulator calls the kernel's helpers from Python.
jit_cache.jit_inline = numba.njit(error_model="numpy")

from deatlas import DeatlasError  # noqa: E402
from deatlas.compiler.codegen.native_abi import FALLBACK_NAN_BITS, PADDING  # noqa: E402
from deatlas.compiler.codegen.simd_emitter import compile_simd  # noqa: E402
from deatlas.engine.grid import Grid  # noqa: E402
from deatlas.optimizers.de import cpu_driver as de_cpu  # noqa: E402
from deatlas.optimizers.de import cuda_driver as de_cuda  # noqa: E402
from deatlas.optimizers.de import cuda_kernel as de_cuda_kernel  # noqa: E402
from deatlas.optimizers.de.optimizer import DifferentialEvolution, Strategy  # noqa: E402
from deatlas.problems.resolver import resolve_function  # noqa: E402

NONDEFAULT_CONVENTIONS = {
    "donors": "repeat",
    "update": "in-place",
    "bounds": "redraw",
    "ties": "accept",
}
AXES = {"F": [0.8], "cr": [0.2, 0.9]}
SMALL_SETTINGS = {"population": 6, "budget": 40, "threshold": 0.7}
SHUFFLE_BUFFER = {}


def shuffle_xor(mask, value, distance):
    """Emulate CUDA's `shfl_xor_sync`, which the simulator lacks."""
    thread = threading.current_thread()
    SHUFFLE_BUFFER[thread.threadIdx.x] = value
    thread.syncthreads()
    other = SHUFFLE_BUFFER[thread.threadIdx.x ^ distance]
    thread.syncthreads()
    return other


def patch_driver(multiply, shared_memory=2**16):
    """Make the driver run in the simulator, with `multiply` and `shared_memory` bytes."""

    def build_kernel(program, params, lanes, uses_shared_memory):
        def evaluate_tile(tiles, start):
            point, value = np.zeros(2 + 2 * PADDING), np.zeros(1 + PADDING)
            point[:2] = tiles[start], tiles[start + 1]
            machine_code(point, 1, value)
            return (
                de_cuda._FALLBACK_SENTINEL
                if value.view(np.int64)[0] == FALLBACK_NAN_BITS
                else value[0]
            )

        machine_code = compile_simd(program)
        device_functions = evaluate_tile, multiply, shuffle_xor
        return cuda.jit(
            de_cuda_kernel.build_sweep_kernel(*device_functions, params, lanes, uses_shared_memory)
        )

    de_cuda.get_or_build_kernel, de_cuda.MAX_THREADS_PER_RUN, de_cuda.WARP_SIZE = build_kernel, 4, 4
    de_cuda._set_shared_memory_limit = lambda *_: None
    device = SimpleNamespace(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN=shared_memory)
    cuda.get_current_device = lambda: device


def run_backend(backend, problem, seeds, **settings):
    grid = Grid.from_settings(DifferentialEvolution, SMALL_SETTINGS | settings)
    return backend(grid.optimizer, problem, grid.stopping, seeds, AXES)


def assert_matches_cpu(problem, backend=de_cuda.run_on_device, **settings):
    on_gpu, on_cpu = (
        run_backend(run, problem, [1, 2], **settings) for run in (backend, de_cpu.run_sweep)
    )
    for name, column in on_cpu.items():
        np.testing.assert_array_equal(on_gpu[name], column)


sys.setswitchinterval(1e-5)  # the simulator waits for its threads in a busy loop
patch_driver(operator.mul)
megacity = resolve_function("megacity")
partly_nan = resolve_function(lambda x, y: math.nan if x < 0.3 else y, bounds=(0, 1))
for number, strategy in enumerate(get_args(Strategy)):
    conventions = dict(list(NONDEFAULT_CONVENTIONS.items())[number % 5 :])
    assert_matches_cpu(
        megacity.create_problem(6), strategy=strategy, stop=number % 3 == 0, **conventions
    )
assert_matches_cpu(resolve_function("hilly").create_problem(24), de_cuda.run_sweep, stop=False)
patch_driver(operator.mul, shared_memory=0)
assert_matches_cpu(partly_nan.create_problem(4), ties="accept", stop=False)


def sqrt_with_fallback(x, y):
    try:
        return math.sqrt(x - 0.1) + y
    except ValueError:
        return 2.0


assert_matches_cpu(
    resolve_function(sqrt_with_fallback, bounds=(0, 1)).create_problem(2),
    de_cuda.run_sweep,
    stop=False,
)

with pytest.raises(DeatlasError, match="below its given minimum"):
    run_backend(
        de_cuda.run_sweep,
        resolve_function("sphere", f_min=1e-3).create_problem(2),
        [1],
        budget=400,
        stop=False,
    )
with pytest.raises(DeatlasError, match="needs backend=cpu"):
    run_backend(
        de_cuda.run_sweep,
        resolve_function(lambda x, y: math.gamma(x + y), bounds=(1, 2)).create_problem(2),
        [1],
        budget=400,
        stop=False,
    )
patch_driver(lambda a, b: a * b * (1 + 1e-12))
with pytest.raises(DeatlasError, match="the GPU and the CPU disagree"):
    run_backend(de_cuda.run_sweep, resolve_function("sphere").create_problem(4), [1])
print("agreed")
