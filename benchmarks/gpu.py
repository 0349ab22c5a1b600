"""Checks the GPU backend against the CPU, times the whole sweep on it, and times JAX beside it.

uv run --extra cuda --with "jax[cuda12]" python benchmarks/gpu.py [--seeds 200]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time

import numpy as np

from deatlas.engine.execution import run_grid
from deatlas.optimizers.de.optimizer import STUDY_DIMS, DifferentialEvolution
from deatlas.optimizers.stopping import StoppingCriteria
from deatlas.problems.options import FunctionEntry
from deatlas.problems.resolver import resolve_function, resolve_functions
from deatlas.utils.errors import exit_on_error
from deatlas.utils.filesystem import BUNDLE_DIRECTORY

ON_GPU = DifferentialEvolution(backend="cuda")
ON_CPU, GRID = DifferentialEvolution(), DifferentialEvolution.kernel_axes
STOPPING, NEVER_STOP = StoppingCriteria(), StoppingCriteria(stop=False)
JAX_RUNS = 2000


def time_call(call, *arguments):
    start_time = time.perf_counter()
    return call(*arguments), time.perf_counter() - start_time


def check_and_time(seeds):
    """One seed of every function and D must equal the CPU's. That also compiles the kernel."""
    total = 0.0
    for function in resolve_functions([FunctionEntry(name="all")]):
        for problem in map(function.create_problem, STUDY_DIMS):
            on_gpu, on_cpu = (run_grid(de, problem, STOPPING, [0], GRID) for de in (ON_GPU, ON_CPU))
            for name, column in on_cpu.items():
                np.testing.assert_array_equal(on_gpu[name], column, f"{function.name}: {name}")
            total += time_call(run_grid, ON_GPU, problem, STOPPING, range(seeds), GRID)[1]
        print(f"{function.name}: identical; {total:.1f} s of kernel time so far", flush=True)


def compare_with_jax():
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import de_peers as peers

    print("JAX runs on", peers.jax.devices()[0])
    cell = DifferentialEvolution(F=0.5, cr=0.9, backend="cuda")
    for name in ("sphere", "rastrigin", "shubert", "shekel"):
        function = resolve_function(name)
        problem, run_jax = function.create_problem(32), peers.prepare_jax(function, 32, JAX_RUNS)
        run_grid(cell, problem, NEVER_STOP, [0])
        ratio = (
            time_call(run_jax, 0.5, 0.9)[1]
            / time_call(run_grid, cell, problem, NEVER_STOP, range(JAX_RUNS))[1]
        )
        print(f"{name}: {ratio:.1f}x JAX")


def time_workflow(seeds):
    with tempfile.TemporaryDirectory() as scratch:
        command = [
            sys.executable,
            "-m",
            "snakemake",
            "-s",
            BUNDLE_DIRECTORY / "Snakefile",
            "-d",
            scratch,
        ]
        command += ["--cores", "all", "--until", "taxonomy_sweep", "--quiet", "all"]
        command += ["--config", "backend=cuda", f"seeds={seeds}"]
        print(f"through the workflow: {time_call(subprocess.check_call, command)[1]:.0f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    seeds = parser.parse_args().seeds
    with exit_on_error():
        ON_GPU.validate_backend()
    time_workflow(seeds)
    check_and_time(seeds)
    compare_with_jax()
