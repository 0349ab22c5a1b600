"""What a user waits for: wall time and peak memory of each feature, start-up included.

uv run python benchmarks/interfaces.py [WORD ...]

Words choose the rows whose names hold one of them. A row with two times ran first with an empty
cache of compiled code. All use every core, and no input is one that the code was tuned on.
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

USER_SOURCE = """
import numpy as np
from scipy.special import j0

T = np.linspace(0, 4, 80)

def tile(x, y):
    return np.log(1 + (x - 1) ** 2 + (y + x) ** 2) + 0.2 * np.sin(5 * x) * np.sin(4 * y)

def branching(x, y):
    steps = 0
    while x * x + y * y > 0.01 and steps < 20:
        x, y, steps = 0.7 * x + 0.1 * y, 0.6 * y, steps + 1
    return steps + x * x + y * y

def bessel(x, y):
    return j0(3 * x) * j0(2 * y)

def growth(p):
    return p[0] / (1 + np.exp(-p[1] * (T - p[2]))) + p[3] * T

Y = growth([3, 4, 1.5, 0.2]) + 0.1 * np.random.default_rng(1).normal(size=T.size)

def fit(p):
    return np.sum((growth(p) - Y) ** 2)

def walk(f, rng, step=0.5):
    point = f.lower + rng.random(f.dim) * (f.upper - f.lower)
    value = f(point)
    while True:
        trial = point + step * rng.normal(0.0, 1.0, f.dim)
        new = f(trial)
        if new < value:
            point, value = trial, new
"""
SWEEP, BOX = "deatlas sweep --out r.parquet", "--bounds -4 4"
CELL, EXTREMA = "--F 0.6 --cr 0.8", "--f-min -0.41 --f-max 22"
FIT, FIT_BOX = "my.py:fit --bounds 0 9 0 9 0 4 -1 1", "[(0, 9), (0, 9), (0, 4), (-1, 1)]"
ON_BBOB = f"{SWEEP} bbob:13 --dim 8 --budget 20000"
CUSTOM = "deatlas run custom --config custom.functions=[bbob:13] custom.settings.budget=20000"


def build_python_command(code):
    return f"python -c {shlex.quote('import deatlas, my; ' + code)}"


COLD = {
    "DE, one cell, D = 2": f"{SWEEP} my.py:tile {BOX} {CELL} --dim 2",
    "classify": f"deatlas classify my.py:tile {BOX}",
    "tune SciPy": f"deatlas tune {FIT}",
    "minimize": build_python_command(f"deatlas.minimize(my.fit, {FIT_BOX})"),
    "minimize, compiled": build_python_command(
        f"deatlas.minimize(my.fit, {FIT_BOX}, compile=True)"
    ),
    **{
        f"{method} on BBOB, grid, 5 seeds": f"{ON_BBOB} --method {method} --seeds 5"
        for method in ("de", "pso", "l-shade", "cma-es")
    },
}
WARM = {
    **{
        f"{method} on BBOB, grid, 50 seeds": f"{ON_BBOB} --method {method} --seeds 50"
        for method in ("de", "pso", "l-shade", "cma-es")
    },
    "pso on BBOB, 5 seeds, from Python": build_python_command(
        "deatlas.sweep('bbob:13', method='pso', dim=8, budget=20000, seeds=5)"
    ),
    "pso on BBOB, 5 seeds, workflow": f"{CUSTOM} custom.dims=8 seeds=5",
    "pso on BBOB, 5 seeds, with exports": f"{ON_BBOB} --method pso --seeds 5 --runtimes r.png"
    " --iohprofiler ioh",
    "pso on BBOB, 50 seeds, with exports": f"{ON_BBOB} --method pso --seeds 50 --runtimes r.png"
    " --iohprofiler ioh",
    "DE on BBOB, one cell, 2,000 seeds": f"{ON_BBOB} {CELL} --seeds 2000",
    "DE, one cell, 2,000 seeds, D = 16": f"{SWEEP} my.py:tile {BOX} {CELL} --dim 16 --seeds 2000",
    "DE, grid, D = 2, no stop": f"{SWEEP} my.py:tile {BOX} --dim 2 --seeds 20 --no-stop",
    "DE, grid, D = 32": f"{SWEEP} my.py:tile {BOX} --dim 32 --seeds 10",
    "DE, grid, D = 32, in place": f"{SWEEP} my.py:tile {BOX} --dim 32 --seeds 10 --in-place",
    "DE, grid, D = 2, no stop, in place": f"{SWEEP} my.py:tile {BOX} --dim 2 --seeds 4 --no-stop"
    " --in-place",
    "DE, numba backend": f"{SWEEP} my.py:branching {BOX} --f-min 0 --f-max 22 --dim 8 --seeds 4",
    "DE, Python backend": f"{SWEEP} my.py:bessel {BOX} {EXTREMA} {CELL} --dim 8 --seeds 4",
    "own optimiser, 50 seeds": f"{ON_BBOB} --method my.py:walk --seeds 50",
    "l-srtde on BBOB, 50 seeds": f"{ON_BBOB} --method l-srtde --seeds 50",
    "tune cma-es": f"deatlas tune {FIT} --method cma-es",
    "the site, from data/": "deatlas run figures",
    "tune SciPy, from Python": build_python_command(f"deatlas.tune(my.fit, {FIT_BOX})"),
}


def measure_command(command, cache):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    start_time, environment = (
        time.perf_counter(),
        os.environ | {"DEATLAS_CACHE": cache, "PATH": path},
    )
    with Path("log").open("w") as log:
        process = subprocess.Popen(shlex.split(command), env=environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, Path("log").read_text()
    return f"{time.perf_counter() - start_time:6.1f} s {usage.ru_maxrss / 1024:5.0f} MB"


def main(words):
    Path("my.py").write_text(USER_SOURCE)
    Path("warm").mkdir()
    for number, (name, command) in enumerate((COLD | WARM).items()):
        if words and not any(word in name for word in words):
            continue
        if name in COLD:
            print(f"{name:38}{measure_command(command, f'cold{number}')}, then", end="")
            for file in Path(f"cold{number}").iterdir():
                file.move_into("warm")
        else:
            print(f"{name:61}", end="")
        print(measure_command(command, "warm"), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        main(sys.argv[1:])
