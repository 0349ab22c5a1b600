"""BBOB and the four kernels beside other libraries. Run the parts that time on one core.

taskset -c 0 uv run --group benchmarks python benchmarks/optimizers.py evaluation runs
uv run --group benchmarks python benchmarks/optimizers.py agreement coco=coco_ert.csv

The file for `coco` has COCO's expected running times, in the columns algorithm, function, dim,
target, ert and reached_1e-8.
"""

import sys
import time
from itertools import product

import ioh
import numpy as np
import pandas as pd
import peers_on_ioh as peers
from scipy import stats

import deatlas
from deatlas.utils.coco_targets import TARGETS

PROBLEMS = list(product(range(1, 25), (5, 10, 20)))
# For each method: its peer, the cell with the peer's settings, and a grid of 16 cells.
METHODS = {
    "de": (
        peers.run_modde,
        {"F": 0.5, "cr": 0.9},
        {"F": [0.3, 0.5, 0.7, 0.9], "cr": [0, 0.3, 0.6, 0.9]},
    ),
    "pso": (
        peers.run_pygmo,
        {"w": 0.7298, "c": 1.49618},
        {"w": [0.2, 0.4, 0.6, 0.8], "c": [0.5, 1, 1.5, 2]},
    ),
    "l-shade": (
        peers.run_minionpy,
        {"population_factor": 18, "p": 0.11},
        {"population_factor": [4, 10, 18, 30], "p": [0.05, 0.1, 0.2, 0.4]},
    ),
    "cma-es": (
        peers.run_modcma,
        {"population_factor": 1, "step": 0.2},
        {"population_factor": [1, 2, 4, 8], "step": [0.05, 0.1, 0.2, 0.4]},
    ),
}


def measure_seconds(call, *arguments, **options):
    start_time = time.process_time()
    call(*arguments, **options)
    return time.process_time() - start_time


def sweep_bbob(method, number, dim, **settings):
    settings = {"budget": 10_000 * dim, "cores": 1, "progress": False} | settings
    return deatlas.sweep(f"bbob:{number}", method=method, dim=dim, **settings)


def format_ratios(ratios):
    slowest = PROBLEMS[np.argmin(ratios)]
    return f"{stats.gmean(ratios):.1f}x, least {min(ratios):.1f}x (f{slowest[0]}, D = {slowest[1]})"


def time_evaluation():
    """Both get the batch in the form that they take quickest: an array, and lists."""
    ratios, errors = [], []
    for number, dim in PROBLEMS:
        problem = deatlas.problem(f"bbob:{number}", dim=dim, instance=77)
        ioh_problem = ioh.get_problem(number, 77, dim)
        points = np.random.default_rng(number).uniform(-5, 5, (4096, dim))
        errors.append(np.max(np.abs(problem(points) / ioh_problem(points) - 1)))
        ioh_seconds = min(
            measure_seconds(ioh_problem, batch) for batch in (points, points.tolist()) * 2
        )
        ratios.append(ioh_seconds / min(measure_seconds(problem, points) for _ in range(4)))
    print(
        f"evaluation: {format_ratios(ratios)}; the largest relative difference is {max(errors):.0e}"
    )


def time_runs():
    """Time for each evaluation of whole runs, through `deatlas.sweep` with no stop."""
    for method, (peer, cell, grid) in METHODS.items():
        sweep_bbob(method, 1, 2, seeds=1, **cell)
        peer(ioh.get_problem(1, 1, 2), 1000, 1)
        rows = []
        for number, dim in PROBLEMS:
            budget, problem = 10_000 * dim, ioh.get_problem(number, 1, dim)
            peer_time = measure_seconds(peer, problem, budget, 1) / problem.state.evaluations
            deatlas_times = [
                measure_seconds(
                    sweep_bbob, method, number, dim, seeds=seeds, stop=False, **settings
                )
                / count
                for settings, seeds, count in ((cell, 15, 15), (cell, 5, 5), (grid, 1, 16))
            ]
            rows.append([peer_time, *np.divide(deatlas_times, budget)])
        peer_time, *deatlas_times = np.transpose(rows)
        peer_name = peer.__name__.removeprefix("run_")
        print(f"{method}: {peer_name} takes {stats.gmean(peer_time) * 1e9:.0f} ns")
        for name, times in zip(("first cell", "cell again", "grid"), deatlas_times, strict=True):
            print(
                f"  {name}: {stats.gmean(times) * 1e9:.0f} ns, {format_ratios(peer_time / times)}",
                flush=True,
            )


def compare_with_peers(dim=5, seeds=15, budget=10_000):
    """Rank tests on the targets that a run reached, and then on when it reached the last."""
    for method, peer in {
        "pso": peers.run_pygmo,
        "l-shade": peers.run_minionpy,
        "cma-es": peers.run_pycma,
    }.items():
        results = {}
        for number in range(1, 25):
            runs = sweep_bbob(method, number, dim, seeds=seeds, budget=budget, **METHODS[method][1])
            scores = [score_run(row.best, row.evaluations) for row in runs.itertuples()]
            peer_scores = [score_peer_run(peer, number, dim, seed, budget) for seed in range(seeds)]
            test = stats.mannwhitneyu(scores, peer_scores)
            results[number] = test.pvalue, 1 - test.statistic / seeds**2
        p_values = np.sort([p for p, _ in results.values()])
        rejected = np.cumprod(p_values < 0.05 / np.arange(24, 0, -1)).sum()
        differing = {
            number: f"{p:.1g} {wins:.0%}" for number, (p, wins) in results.items() if p < 0.05
        }
        wins = np.mean([wins for _, wins in results.values()])
        print(
            f"{method}: wins {wins:.0%} of pairs; {rejected} of 24 differ after Holm; {differing}"
        )


def score_run(error, evaluations):
    """Less is better."""
    return evaluations / 1e9 if error < 1e-8 else np.count_nonzero(error > TARGETS)


def score_peer_run(peer, number, dim, seed, budget):
    problem = ioh.get_problem(number, seed + 1, dim)
    solved = []

    class Watch(ioh.logger.AbstractLogger):
        def __call__(self, step):
            if step.raw_y_best < 1e-8:
                solved.append(step.evaluations)

    watch = Watch(triggers=[ioh.logger.trigger.ON_IMPROVEMENT])
    problem.attach_logger(watch)
    peer(problem, budget, seed + 1)
    return score_run(problem.state.current_best.y - problem.optimum.y, min(solved, default=budget))


def compare_with_coco(path):
    """IPOP-CMA-ES, active and not, wherever COCO's 15 runs all succeeded with an ERT under 1e5."""
    published = pd.read_csv(path).query(
        "`reached_1e-8` == '15/15' and target == 1e-7 and ert < 1e5"
    )
    unimodal = [1, 2, 6, 8, 9, 10, 11, 12, 13, 14]
    for algorithm, active in (("IPOP-aCMA-ES", True), ("IPOP-CMA-ES", False)):
        ratios, rows = {}, published[published.algorithm == algorithm]
        for row in rows.itertuples():
            settings = {"growth": 2, "active": active, "budget": max(10**5, int(10 * row.ert))}
            runs = sweep_bbob(
                "cma-es", row.function, row.dim, seeds=15, **METHODS["cma-es"][1], **settings
            )
            times = runs["to_1.0e-07"]
            ert = times.where(times > 0, runs.evaluations).sum() / (times > 0).sum()
            ratios[row.function, row.dim] = round(float(ert / row.ert), 2)
        plain = [ratio for (number, _), ratio in ratios.items() if number in unimodal]
        print(f"{algorithm}: our ERT over COCO's, by (function, D): {ratios}")
        print(f"  unimodal: {stats.gmean(plain):.2f}, from {min(plain)} to {max(plain)}")


if __name__ == "__main__":
    parts = {
        "evaluation": time_evaluation,
        "runs": time_runs,
        "agreement": compare_with_peers,
        "coco": compare_with_coco,
    }
    for name, *arguments in (word.split("=") for word in sys.argv[1:]):
        parts[name](*arguments)
