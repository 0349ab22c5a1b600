"""`deatlas.minimize` at its default budget: the choice of its default method, and two peers.

uv run --group benchmarks --group biteopt python benchmarks/minimize.py DIRECTORY [choice] [peers]

DIRECTORY holds NIST's 27 regression files, as for compiler.py. `peers` measures time: use one core.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from compiler import MODELS, load_nist_fit
from scipy import optimize, stats

import deatlas

# The default was chosen on these fits. The other 14 are held out.
TRAINING_FITS = list(MODELS)[:13]
CANDIDATE_OPTIONS = {
    "auto": {},
    "l-shade": {},
    "cma-es": {"growth": 2},
    "de": {},
    "pso": {},
    "l-srtde": {},
    "l-aede": {},
}
FIRST_SEED, FIRST_INSTANCE = 1000, 201


def load_fit(name):
    """Return the objective function, the bounds and the target value of the NIST fit `name`."""
    f, bounds, _, minimum = load_nist_fit(Path(sys.argv[1]) / f"{name}.dat")
    return f, bounds, 1e-12 if name == "Lanczos1" else minimum * (1 + 1e-4)


def is_solved(method, f, bounds, target, seed):
    """Return whether one compiled run of `method` reaches `target`."""
    options = {"seed": FIRST_SEED + seed, "target": target, **CANDIDATE_OPTIONS[method]}
    return deatlas.minimize(f, bounds, method, compile=True, **options).success


def compare_methods(seed_count=3):
    """Print each candidate method's successes on the training fits and on BBOB."""
    for method in CANDIDATE_OPTIONS:
        success_count = sum(
            is_solved(method, *load_fit(name), seed)
            for name in TRAINING_FITS
            for seed in range(seed_count)
        )
        print(f"{method:8} NIST {success_count} of {seed_count * len(TRAINING_FITS)}", end="")
        for dim in (5, 10):
            success_count = 0
            for index, seed in np.ndindex(24, seed_count):
                f = deatlas.problem(f"bbob:{index + 1}", dim=dim, instance=FIRST_INSTANCE + seed)
                success_count += is_solved(method, f, f.bounds, f.f_min + 1e-8, seed)
            print(f"; BBOB at D = {dim}: {success_count} of {24 * seed_count}", end="", flush=True)
        print()


def run_deatlas(f, bounds, seed):
    return deatlas.minimize(f, bounds, seed=seed, compile=True)


def run_biteopt(f, bounds, seed):
    from fcmaes import bitecpp

    rng, budget = np.random.default_rng(seed), 10_000 * len(bounds)
    return bitecpp.minimize(f, optimize.Bounds(*bounds.T), max_evaluations=budget, rg=rng)


def run_scipy_defaults(f, bounds, seed):
    return optimize.differential_evolution(f, bounds, rng=seed)


def run_scipy_to_the_budget(f, bounds, seed):
    return optimize.differential_evolution(f, bounds, rng=seed, tol=0, maxiter=10_000 // 15 - 1)


def compare_peers(seed_count=3):
    """Print the successes and CPU seconds of `minimize` and its peers on all fits.

    Each call of `minimize` compiles its function again, and the first also loads numba's cache.
    """
    rows = []
    for seed in range(FIRST_SEED, FIRST_SEED + seed_count):
        for name in MODELS:
            for run in (run_deatlas, run_biteopt, run_scipy_defaults, run_scipy_to_the_budget):
                f, bounds, target = load_fit(name)
                start_time = time.process_time()
                success = run(f, bounds, seed).fun <= target
                seconds = time.process_time() - start_time
                rows.append((run.__name__.removeprefix("run_"), name, success, seconds))
    runs = pd.DataFrame(rows, columns=["search", "fit", "solved", "seconds"])
    is_training = runs.fit.isin(TRAINING_FITS).rename("chosen on")
    print(runs.pivot_table("solved", "search", is_training, "sum"))
    print(runs.groupby("search")[["solved", "seconds"]].sum())
    success_counts, seconds = (
        runs.pivot_table(column, "fit", "search", "sum") for column in ("solved", "seconds")
    )
    print(success_counts[success_counts.min(axis=1) < seed_count])
    time_ratios = (seconds.deatlas / seconds.biteopt).sort_values()
    print(time_ratios.round(2).to_dict(), f"geometric mean {stats.gmean(time_ratios):.2f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for section in sys.argv[2:]:
        {"choice": compare_methods, "peers": compare_peers}[section]()
