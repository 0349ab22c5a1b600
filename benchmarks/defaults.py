"""Evaluate settings that were chosen on BBOB on NIST's 27 fits, which were held out.

uv run python benchmarks/defaults.py DIRECTORY [defaults] [neighbours] [bounds]

DIRECTORY holds the regression files, as for compiler.py.
"""

import math
import sys
import warnings
from functools import cache, partial

import numpy as np
import pandas as pd
from compiler import MODELS
from minimize import FIRST_SEED, load_fit

import deatlas
from deatlas.analysis.bootstrap import compute_intervals, draw_function_indices
from deatlas.studies.optimizers.plan import REFERENCE_SETTINGS
from deatlas.studies.optimizers.questions import SELECTION_CRITERIA
from deatlas.tuning.de_target import DeTarget
from deatlas.tuning.measured_defaults import load_best_defaults
from deatlas.tuning.measurement import run_in_session
from deatlas.tuning.session import Session
from deatlas.tuning.similarity import find_neighbors
from deatlas.utils.validation import count_usable_cores

SEED_COUNT = 10


def score_settings(problem, target, method, settings):
    """Return the success rate, and the mean area: 1 for an immediate success, 0 for none."""
    options = {"target": target, "compile": True, **settings}
    runs = [
        deatlas.minimize(problem, problem.bounds, method, seed=FIRST_SEED + seed, **options)
        for seed in range(SEED_COUNT)
    ]
    areas = [run.success * (1 - math.log(run.nfev, 10_000 * problem.dim)) for run in runs]
    return pd.Series({"solved": np.mean([run.success for run in runs]), "area": np.mean(areas)})


def score_on_suite(suite, method, settings):
    """Return `score_settings` for each (problem, target) of `suite`."""
    return [score_settings(problem, target, method, settings) for problem, target in suite]


@cache
def load_nist_suite():
    """Return a (problem, target) pair for each NIST fit."""
    fits = map(load_fit, MODELS)
    return [(deatlas.problem(f, bounds=bounds), target) for f, bounds, target in fits]


def print_comparison(label, candidate_scores, baseline_scores):
    """Print the mean scores, and their difference with a bootstrap interval over the problems."""
    candidate, baseline = pd.DataFrame(candidate_scores), pd.DataFrame(baseline_scores)
    resampled_rows = draw_function_indices(len(candidate), 1000)
    gains = (candidate - baseline).to_numpy()[resampled_rows].mean(axis=1)
    table = compute_intervals(pd.DataFrame(gains, columns=candidate.columns)).add_prefix("gain ")
    table = table.assign(candidate=candidate.mean(), baseline=baseline.mean())
    print(label, table.round(3), sep="\n")


def compare_defaults():
    """Compare each method's best settings on BBOB with its reference settings, on the fits."""
    suite = load_nist_suite()
    for method, references in REFERENCE_SETTINGS.items():
        reference = next(iter(references.values()))
        if method == "pso":  # the study's rule, which is not the default of `minimize`
            reference = reference | {"out_of_bounds": "clip"}
        baseline_scores = score_on_suite(suite, method, reference)
        for criterion, cell in zip(SELECTION_CRITERIA, load_best_defaults(method), strict=True):
            print_comparison(
                f"{method}: the {criterion}, {cell}, against the usual default",
                score_on_suite(suite, method, reference | cell),
                baseline_scores,
            )


def compare_bound_rules():
    """Compare PSO's rule `rebound`, chosen on the odd-numbered BBOB functions, on the others."""
    suites = {"NIST": load_nist_suite()}
    for dim in (5, 10):
        problems = [deatlas.problem(f"bbob:{n}", dim=dim, instance=101) for n in range(2, 25, 2)]
        suites[f"BBOB at D = {dim}"] = [(problem, problem.f_min + 1e-2) for problem in problems]
    for name, suite in suites.items():
        scores = [
            score_on_suite(suite, "pso", {"out_of_bounds": rule}) for rule in ("rebound", "clip")
        ]
        print_comparison(f"PSO on {name}: rebound against clip", *scores)


def find_problem_neighbors(problem):
    session = Session([problem], [], count_usable_cores())
    return run_in_session(session, [DeTarget(session, None)], 60, partial(find_neighbors, session))


def evaluate_neighbors():
    """Score the nearest neighbour's settings, and count the instances that find their function."""
    default, suite, scores = load_best_defaults("de")[0], load_nist_suite(), []
    for problem, target in suite:
        neighbors = find_problem_neighbors(problem)
        settings = neighbors[0].settings if neighbors else default
        scores.append(score_settings(problem, target, "de", settings))
    print_comparison(
        "The nearest neighbour's settings against the quickest default",
        scores,
        score_on_suite(suite, "de", default),
    )
    first_count = listed_count = 0
    for name in (f"bbob:{number}" for number in range(1, 25)):
        neighbors = find_problem_neighbors(deatlas.problem(name, dim=5, instance=101))
        names = [neighbor.function for neighbor in neighbors]
        first_count += name in names[:1]
        listed_count += name in names
    print(
        f"Of 24 fresh BBOB instances, {first_count} name their own function first, and"
        f" {listed_count} at all"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sections = {
        "defaults": compare_defaults,
        "neighbours": evaluate_neighbors,
        "bounds": compare_bound_rules,
    }
    for section in sys.argv[2:]:
        sections[section]()
