"""How long users' functions take to compile, and how fast they then run.

uv run python benchmarks/compiler.py [DIRECTORY]

DIRECTORY holds the 27 nonlinear regression files of NIST's Statistical Reference Datasets, such as
Misra1a.dat. Without it, only the compile times are measured.
"""

import re
import sys
import time
import timeit
from pathlib import Path

import numpy as np
from numpy import arctan, cos, exp, pi, sin

from deatlas.compiler.runtime.compiled_objective import compile_objective
from deatlas.problems.resolver import resolve_function


def saturation(b, x):
    return b[0] * (1 - exp(-b[1] * x))


def chwirut(b, x):
    return exp(-b[0] * x) / (b[1] + b[2] * x)


def two_peaks(b, x):
    first = b[2] * exp(-((x - b[3]) ** 2) / b[4] ** 2)
    return b[0] * exp(-b[1] * x) + first + b[5] * exp(-((x - b[6]) ** 2) / b[7] ** 2)


def three_decays(b, x):
    return b[0] * exp(-b[1] * x) + b[2] * exp(-b[3] * x) + b[4] * exp(-b[5] * x)


def cubic_ratio(b, x):
    above = b[0] + b[1] * x + b[2] * x**2 + b[3] * x**3
    return above / (1 + b[4] * x + b[5] * x**2 + b[6] * x**3)


def three_cycles(b, x):
    yearly = b[1] * cos(2 * pi * x / 12) + b[2] * sin(2 * pi * x / 12)
    second = b[4] * cos(2 * pi * x / b[3]) + b[5] * sin(2 * pi * x / b[3])
    third = b[7] * cos(2 * pi * x / b[6]) + b[8] * sin(2 * pi * x / b[6])
    return b[0] + yearly + second + third


MODELS = {
    "Bennett5": lambda b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD": saturation,
    "Chwirut1": chwirut,
    "Chwirut2": chwirut,
    "DanWood": lambda b, x: b[0] * x ** b[1],
    "ENSO": three_cycles,
    "Eckerle4": lambda b, x: b[0] / b[1] * exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "Gauss1": two_peaks,
    "Gauss2": two_peaks,
    "Gauss3": two_peaks,
    "Hahn1": cubic_ratio,
    "Kirby2": lambda b, x: (b[0] + b[1] * x + b[2] * x**2) / (1 + b[3] * x + b[4] * x**2),
    "Lanczos1": three_decays,
    "Lanczos2": three_decays,
    "Lanczos3": three_decays,
    "MGH09": lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH10": lambda b, x: b[0] * exp(b[1] / (x + b[2])),
    "MGH17": lambda b, x: b[0] + b[1] * exp(-x * b[3]) + b[2] * exp(-x * b[4]),
    "Misra1a": saturation,
    "Misra1b": lambda b, x: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda b, x: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
    "Misra1d": lambda b, x: b[0] * b[1] * x * (1 + b[1] * x) ** -1,
    "Nelson": lambda b, x, heat: b[0] - b[1] * x * exp(-b[2] * heat),
    "Rat42": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)),
    "Rat43": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Roszman1": lambda b, x: b[0] - b[1] * x - arctan(b[2] / (x - b[3])) / pi,
    "Thurber": cubic_ratio,
}


def load_nist_fit(path):
    """The residual sum of squares, each parameter's box, and the certified parameters and sum."""
    text, model = path.read_text(), MODELS[path.stem]
    certified = np.array(re.findall(r"^ *b\d+ = +\S+ +\S+ +(\S+)", text, re.MULTILINE), float)
    certified_sum = float(re.search(r"Residual Sum of Squares: +(\S+)", text)[1])
    y, *predictors = np.loadtxt(path, skiprows=60).T.copy()
    y = np.log(y) if path.stem == "Nelson" else y

    def compute_residual_sum(b):
        return np.sum((y - model(b, *predictors)) ** 2)

    return (
        compute_residual_sum,
        np.sort([0 * certified, 4 * certified], axis=0).T,
        certified,
        certified_sum,
    )


def compile_timed(code, bounds, dim):
    """The evaluator, and the seconds from the callable to it."""
    start_time = time.perf_counter()
    evaluator = compile_objective(resolve_function(code, bounds=bounds).get_objective_function(dim))
    return evaluator, time.perf_counter() - start_time


def time_fits(directory):
    print(f"{'fit':10} {'compile s':>9} {'Python ns':>10} {'compiled ns':>11} {'ratio':>6}")
    ratios = []
    for name in MODELS:
        code, bounds, certified, certified_sum = load_nist_fit(directory / f"{name}.dat")
        evaluator, seconds = compile_timed(code, bounds, len(bounds))
        certified_value = evaluator.evaluate(
            ((certified - bounds[:, 0]) / evaluator.objective_function.width)[None]
        )[0]
        assert np.isclose(certified_value, certified_sum, rtol=1e-6, atol=1e-18), name
        unit = np.random.default_rng(0).random((4096, len(bounds)))
        points = list(evaluator.objective_function.to_box_coordinates(unit))
        with np.errstate(all="ignore"):
            python = min(timeit.repeat(lambda: list(map(code, points)), number=1, repeat=5))  # noqa: B023
        compiled_time = min(timeit.repeat(lambda: evaluator.evaluate(unit), number=1, repeat=25))  # noqa: B023
        ratios.append(python / compiled_time)
        python, compiled_time = (1e9 * time / len(unit) for time in (python, compiled_time))
        print(f"{name:10} {seconds:9.2f} {python:10.0f} {compiled_time:11.1f} {ratios[-1]:6.0f}")
    print(f"geometric mean {np.exp(np.mean(np.log(ratios))):.0f}, least {min(ratios):.0f}")


def build_decay_fit(count):
    times = np.linspace(0, 1, count)
    heights = 2 * np.exp(-1.3 * times)
    return lambda a, b: np.sum((a * np.exp(-b * times) - heights) ** 2)


def build_unrolled_loop(steps):
    def run_loop(a, b):
        for _ in range(steps):
            a, b = b, 0.5 * a + 0.1 * sin(b)
        return b

    return run_loop


def time_compilation():
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(250, 250)))[0]
    cases = {
        **{f"sum(x * x), D = {dim}": (lambda x: np.sum(x * x), dim) for dim in (64, 512, 4096)},
        **{
            f"fit to {count:,} points": (build_decay_fit(count), 2)
            for count in (10**3, 10**5, 10**6)
        },
        "rotated sphere, D = 250": (lambda x: np.sum((rotation @ x) ** 2), 250),
        **{
            f"Python loop of {steps:,} steps": (build_unrolled_loop(steps), 2)
            for steps in (50, 200, 500, 5000)
        },
    }
    for name, (code, dim) in cases.items():
        evaluator, seconds = compile_timed(code, (0, 5), dim)
        print(f"{name:28} {seconds:5.2f} s  {evaluator.backend}")


if __name__ == "__main__":
    time_compilation()
    if sys.argv[1:]:
        time_fits(Path(sys.argv[1]))
