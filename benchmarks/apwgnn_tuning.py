"""Chooses AP-WGNN's defaults on BBOB instances that the study does not use.

Round 1 changes one thing at a time on short runs. Round 2 gives the study's whole budget, on new
instances, to combinations of the changes that helped. The default is the best of them that is
affordable and solves the 2-D sphere on 15 further instances. A run's score is the share of COCO's
51 targets that it reaches.

    python benchmarks/apwgnn_tuning.py [--seeds N]

Runs are kept in the workflow's store, so a second call computes only what is missing.
"""

import argparse

import numpy as np
from scipy.stats import sem

from deatlas.analysis.runtime import compute_target_fractions
from deatlas.engine.grid import Grid
from deatlas.engine.runner import compute_missing_runs, read_run_table
from deatlas.engine.store import Store
from deatlas.engine.task import Experiment, Task
from deatlas.optimizers.neural.optimizers import ApWgnn
from deatlas.optimizers.stopping import StoppingCriteria
from deatlas.studies.apwgnn.design import FUNCTIONS
from deatlas.studies.apwgnn.problems import IOH_BBOB
from deatlas.studies.directories import STORE_DIRECTORY

DIMS = (2, 5)
# The settings of the same group's OPT-GAN, and the plainest reading of the paper.
START = {
    "archive": 150,
    "width": 50,
    "depth": 1,
    "world_rate": 5e-3,
    "generator_rate": 1e-4,
    "generator_loss": "mean",
    "restart_generator": False,
    "fill": "clusters",
}
CHANGES = [
    {"generator_loss": "squared"},
    {"fill": "value"},
    {"restart_generator": True, "generator_rate": 1e-3},
    {"generator_rate": 1e-3},
    {"generator_rate": 2e-5},
    {"world_rate": 1e-3},
    {"world_rate": 2e-2},
    {"width": 20},
    {"width": 100},
    {"depth": 2},
    {"archive": 75},
]
# The two changes to selection, with the networks left alone.
SELECTION = {"archive": 75, "fill": "value"}


def load_runs(problem, change, budget, seeds):
    task = Task(
        problem, Grid(ApWgnn(**START | change), StoppingCriteria(budget=budget, target=1e-8))
    )
    compute_missing_runs(Experiment((task,), seeds), Store(STORE_DIRECTORY))
    return read_run_table(task, seeds, Store(STORE_DIRECTORY))


def compute_scores(change, budget, first_instance, seeds):
    problems = [IOH_BBOB.create_problem(f, dim, first_instance) for f in FUNCTIONS for dim in DIMS]
    errors = [load_runs(problem, change, budget, range(seeds))["best"] for problem in problems]
    return compute_target_fractions(np.concatenate(errors))


def compare(changes, budget, first_instance, seeds):
    """Print each change's score, and return (gain over START, its error, change), best first."""
    print(f"\n{budget:,} evaluations, instances from {first_instance}")
    start = compute_scores({}, budget, first_instance, seeds)
    print(f"{start.mean():.3f}{'':19}start", flush=True)
    gains = [(0.0, 0.0, {})]
    for change in changes:
        score = compute_scores(change, budget, first_instance, seeds)
        gain = score - start
        print(f"{score.mean():.3f}  {gain.mean():+.3f} +- {sem(gain):.3f}  {change}", flush=True)
        gains.append((gain.mean(), sem(gain), change))
    return sorted(gains, key=lambda entry: -entry[0])


def merge_changes(changes):
    """All of `changes` at once, but for those that clash with an earlier one."""
    merged = {}
    for change in changes:
        if not merged.keys() & change.keys():
            merged |= change
    return merged


def is_affordable(change):
    """Two layers of 100 units make a run several times as long."""
    settings = START | change
    return settings["width"] * settings["depth"] <= 100


def can_solve_sphere(change):
    for seed in range(15):
        (run,) = load_runs(
            IOH_BBOB.create_problem(1, 2, 3001), change, 50_000, range(seed, seed + 1)
        ).to_pylist()
        if not run["evaluations_to_threshold"]:
            print(f"Misses the sphere on instance {3001 + seed}: {change or 'start'}")
            return False
    return True


def main(seeds):
    first_round = compare(CHANGES, 10_000, 1001, seeds)
    improvements = [change for gain, _, change in first_round if gain > 0]
    clear_improvements = [change for gain, error, change in first_round if gain > error]
    narrow = [change for change in improvements if "width" not in change]
    finalists = [
        *map(
            merge_changes,
            [improvements[:1], improvements, narrow, clear_improvements, clear_improvements[1:]],
        ),
        SELECTION,
    ]
    ranked = (change for _, _, change in compare(finalists, 50_000, 2001, seeds))
    ranked = filter(is_affordable, ranked)
    print("\nDefaults:", START | next(filter(can_solve_sphere, ranked), {}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=1, help="instances per function and dimension")
    main(parser.parse_args().seeds)
