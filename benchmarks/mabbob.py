"""MA-BBOB against `ioh.problem.ManyAffine`: values, speed, the cost of a new K, and memory.

uv run python benchmarks/mabbob.py compare [DIM ...]
uv run python benchmarks/mabbob.py memory [DIM]

Times are CPU times. `compare` takes K = 1 to 200, and 1,000 uniform points for each.
"""

import resource
import sys
import time

import ioh
import numpy as np

import deatlas
from deatlas.problems.bbob.many_affine import list_components

FUNCTION_COUNT, POINT_COUNT = 200, 1000
NEAR_DISTANCES = (1e-1, 1e-3, 1e-6)


def measure_call(function, *args, **kwargs):
    """Return the result of the call and its CPU seconds."""
    start_time = time.process_time()
    return function(*args, **kwargs), time.process_time() - start_time


def create_evaluated_problem(number, dim):
    """Return function `number` after its first evaluation, which builds its data and links it."""
    problem = deatlas.problem(f"mabbob:{number}", dim=dim)
    problem(np.zeros((32, dim)))
    return problem


def compile_all_factors(dim):
    """Evaluate functions beyond `FUNCTION_COUNT` until each BBOB function has been a component."""
    number, compiled_numbers = FUNCTION_COUNT, set()
    while len(compiled_numbers) < 24:
        create_evaluated_problem(number := number + 1, dim)
        compiled_numbers.update(component.function_number for component in list_components(number))


def compare_with_ioh(dim):
    rng = np.random.default_rng(dim)
    _, compilation_seconds = measure_call(compile_all_factors, dim)
    timings, box_errors, minimum_errors, near_errors, has_f7 = [], [], [], [], []
    for number in range(1, FUNCTION_COUNT + 1):
        problem, creation_seconds = measure_call(create_evaluated_problem, number, dim)
        oracle, points = ioh.problem.ManyAffine(number, dim), rng.uniform(-5, 5, (POINT_COUNT, dim))
        actual, seconds = measure_call(problem, points)
        # ioh reads lists faster than arrays, and the conversion is not timed.
        expected, ioh_seconds = measure_call(oracle, points.tolist())
        timings.append((creation_seconds, seconds, ioh_seconds))
        box_errors.append(np.abs(actual / expected - 1).max())
        minimum_errors.append(abs(problem.f_min / oracle.optimum.y - 1))
        offsets = rng.uniform(-1, 1, (len(NEAR_DISTANCES), 10, dim))
        near_points = oracle.optimum.x + offsets * np.reshape(NEAR_DISTANCES, (-1, 1, 1))
        near_errors.append([np.abs(problem(rows) / oracle(rows) - 1).max() for rows in near_points])
        has_f7.append(oracle.weights[6] > 0)
    creation_seconds, seconds, ioh_seconds = np.transpose(timings)
    box_errors, near_errors, has_f7 = map(np.array, (box_errors, near_errors, has_f7))
    print(f"D = {dim}: compiling all 24 factors takes {compilation_seconds:.1f} s")
    print(
        f"  a new K: median {1e3 * np.median(creation_seconds):.1f} ms,"
        f" mean {1e3 * creation_seconds.mean():.1f} ms,"
        f" {(creation_seconds < 5e-3).mean():.0%} under 5 ms"
    )
    print(
        f"  an evaluation: {1e9 * seconds.mean() / POINT_COUNT:.0f} ns, against"
        f" {1e9 * ioh_seconds.mean() / POINT_COUNT:.0f} ns in ioh;"
        f" {ioh_seconds.sum() / seconds.sum():.1f} times as fast,"
        f" and {(ioh_seconds / seconds).min():.1f} for the worst K"
    )
    print(f"  largest relative difference of f_min: {max(minimum_errors):.0e}")
    for label, mask in (("without f7", ~has_f7), ("with f7", has_f7)):
        near_text = ", ".join(
            f"{error:.0e} within {distance:g}"
            for distance, error in zip(NEAR_DISTANCES, near_errors[mask].max(axis=0), strict=True)
        )
        print(
            f"  of the values, for {mask.sum()} K {label}: {box_errors[mask].max():.0e} in the box;"
            f" {near_text} of the minimiser"
        )


def measure_memory(dim):
    """Print the peak memory of this process after sweeps of more and more functions."""
    for function_count in (200, 1000):
        _, seconds = measure_call(
            deatlas.sweep,
            f"mabbob:1-{function_count}",
            **{"dim": dim, "seeds": 1, "budget": 200, "F": 0.5, "cr": 0.9},
            cores=1,
            progress=False,
        )
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"D = {dim}, K = 1 to {function_count}: {megabytes:.0f} MB at most, {seconds:.1f} s")


if __name__ == "__main__":
    command, *dim_arguments = sys.argv[1:] or ["compare"]
    if command == "memory":
        measure_memory(int(dim_arguments[0]) if dim_arguments else 40)
    else:
        for dim in map(int, dim_arguments or (2, 5, 20, 40)):
            compare_with_ioh(dim)
