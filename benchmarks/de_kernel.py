"""Times the DE kernel beside its peers, on one core, in million evaluations per second.

    taskset -c 0 uv run --group benchmarks python benchmarks/de_kernel.py [FUNCTION ...]

Every run spends its whole budget, and compilation is left out. The kernel runs the whole grid for
one seed. The peers, and the column "one cell", sample it at F = 0.5 with cr = 0.1 and 0.9.
"""

import argparse
import time
from functools import partial

import de_peers as peers
import numpy as np
import pandas as pd

from deatlas.engine.execution import run_grid
from deatlas.optimizers.de.optimizer import DifferentialEvolution
from deatlas.optimizers.stopping import StoppingCriteria
from deatlas.problems.options import FunctionEntry
from deatlas.problems.resolver import resolve_functions

SAMPLE = ((0.5, 0.1), (0.5, 0.9))


def measure_speed(run, cells=SAMPLE):
    """`run` returns the best value of each run that it made."""
    start_time = time.process_time()
    runs = sum(len(run(*cell)) for cell in cells)
    return runs * peers.BUDGET / (time.process_time() - start_time) / 1e6


def run_kernel(problem, seeds, F, cr):
    axes = {"F": np.atleast_1d(F), "cr": np.atleast_1d(cr)}
    return run_grid(
        DifferentialEvolution(), problem, StoppingCriteria(stop=False), range(seeds), axes
    )["best"]


def measure_function(function):
    plain, grid = peers.prepare_plain(function), DifferentialEvolution.kernel_axes
    run_grid(
        DifferentialEvolution(), function.create_problem(16), StoppingCriteria(budget=200), [0]
    )
    for dim in (16, 32, 64):
        problem = function.create_problem(dim)
        row = {
            "function": function.name,
            "dim": dim,
            "kernel": measure_speed(partial(run_kernel, problem, 1), [(grid["F"], grid["cr"])]),
            "one cell": measure_speed(partial(run_kernel, problem, 8)),
            "plain": measure_speed(partial(plain, dim)),
            "jax": measure_speed(peers.prepare_jax(function, dim)),
            "scipy": measure_speed(peers.prepare_scipy(function, dim)),
        }
        print(
            *(f"{v:8.2f}" if isinstance(v, float) else f"{v:>24}" for v in row.values()), flush=True
        )
        yield row


def summarize_speeds(table):
    logs = np.log(table.set_index(["function", "dim"]))
    fastest = logs[["plain", "jax", "scipy"]].max(axis=1)
    print("\nGeometric means:", np.exp(logs.groupby("dim").mean()).round(2), sep="\n")
    for column in ("kernel", "one cell"):
        ratios = np.exp(logs[column] - fastest)
        print(
            f"{column}: {np.exp((logs[column] - logs['plain']).mean()):.1f}x the plain loop, "
            f"{np.exp(np.log(ratios).mean()):.1f}x the fastest peer, "
            f"at least {ratios.min():.1f}x {ratios.idxmin()}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("functions", nargs="*", default=["all"])
    parser.add_argument("--out", help="a CSV file for the table")
    arguments = parser.parse_args()
    functions = resolve_functions([FunctionEntry(name=name) for name in arguments.functions])
    print("function, dim, kernel, one cell, plain, jax, scipy")
    table = pd.DataFrame(row for function in functions for row in measure_function(function))
    summarize_speeds(table)
    if arguments.out:
        table.round(3).to_csv(arguments.out, index=False)
