"""How fast a user's own function runs on each backend, and how well `classify` classes it.

uv run --group benchmarks python benchmarks/own_function.py [backends] [classes]
"""

import math
import sys
import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path
from unittest import mock

import de_peers as peers
import numba
import numpy as np
from de_kernel import measure_speed, run_kernel

import deatlas
from deatlas.analysis.nearest_neighbors import compute_profile_distances, predict_robust
from deatlas.compiler.runtime import compiled_objective
from deatlas.compiler.runtime.compiled_objective import Backend, CompiledObjective
from deatlas.engine.execution import run_grid
from deatlas.optimizers.de.optimizer import DifferentialEvolution
from deatlas.optimizers.stopping import StoppingCriteria
from deatlas.problems.catalogue import CATALOGUE_DIRECTORY
from deatlas.problems.resolver import resolve_function
from deatlas.results.loader import load_bundled_atlas


def sphere(x, y):
    return x * x + y * y


def rastrigin(x, y):
    return 20 + x * x + y * y - 10 * (math.cos(2 * math.pi * x) + math.cos(2 * math.pi * y))


def shubert(x, y):
    first = second = 0.0
    for j in range(1, 6):
        first += j * math.cos((j + 1) * x + j)
        second += j * math.cos((j + 1) * y + j)
    return first * second


def vector_rastrigin(x):
    total = 0.0
    for value in x:
        total += 10 + value * value - 10 * math.cos(2 * math.pi * value)
    return total


def measure_grid_speed(function):
    grid, problem = DifferentialEvolution.kernel_axes, function.create_problem(32)
    run_grid(DifferentialEvolution(), problem, StoppingCriteria(budget=200), [0])
    return measure_speed(partial(run_kernel, problem, 1), [(grid["F"], grid["cr"])])


def time_backends():
    """Million evaluations per second at D = 32. All columns cover every cr."""
    print(f"{'':16}  catalogue  user's copy  numba backend  plain loop")
    every_cr = [(0.5, cr) for cr in DifferentialEvolution.kernel_axes["cr"]]
    compiled_rastrigin = numba.njit(vector_rastrigin)
    for code in (sphere, rastrigin, shubert, vector_rastrigin):
        bundled = resolve_function(code.__name__.removeprefix("vector_"))
        bounds = bundled.prototype.lower[0], bundled.prototype.upper[0]
        copy = resolve_function(code, bounds=bounds)
        speeds = [measure_grid_speed(bundled), measure_grid_speed(copy)]
        with mock.patch.object(
            compiled_objective,
            "_compile_fastest",
            lambda validator, _: CompiledObjective(validator, Backend.NUMBA),
        ):
            speeds.append(measure_grid_speed(resolve_function(code, bounds=bounds)))
        if copy.tile:
            plain = peers.prepare_plain(bundled)
        else:
            plain = peers.build_plain_loop(
                numba.njit(lambda x: compiled_rastrigin(x * 10.24 - 5.12))
            )
        speeds.append(measure_speed(partial(plain, 32), every_cr))
        print(f"{code.__name__:16}", *(f"{value:11.2f}" for value in speeds))


def score_classification():
    """Each catalogue function as a user's file with only its bounds, at four seeds."""
    atlas, misclassified, unclassified = deatlas.atlas(), [], []
    names, classes = atlas["function"].values.tolist(), atlas["class"].values == "robust"
    for name, robust in zip(names, classes, strict=True):
        bundled = resolve_function(name)
        Path("copy_of.py").write_text(
            f"import sys; sys.path.append({str(CATALOGUE_DIRECTORY)!r})\n"
            f"from {bundled.family.replace(' ', '_').replace('-', '_')} import {name} as f\n"
            "del f.deatlas\n"
        )
        bounds = list(zip(bundled.prototype.lower, bundled.prototype.upper, strict=True))
        result = deatlas.classify("copy_of.py:f", bounds=bounds, seeds=4, progress=False)
        if result.label is None:
            unclassified.append(name)
        elif (result.label == "robust") != robust:
            misclassified.append(f"{name} (confidence {result.confidence:.2f})")
    print(
        f"{len(unclassified)} get no class, since most random starts have converged:", *unclassified
    )
    classified_count = len(names) - len(unclassified)
    correct_count = classified_count - len(misclassified)
    print(f"{correct_count} of the other {classified_count} are in their own class", *misclassified)
    distances = compute_profile_distances(
        load_bundled_atlas().profiles, load_bundled_atlas().profiles
    )
    np.fill_diagonal(distances, np.inf)
    agreed = (predict_robust(distances, classes) == classes).sum()
    print(f"{agreed} get their class from the others when left out of the atlas")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("backends", "classes"):
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            {"backends": time_backends, "classes": score_classification}[part]()
