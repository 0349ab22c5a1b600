"""L-SRTDE and SRTDE against their author's C++ code and his published results.

Run `python benchmarks/lsrtde_agreement.py`; it takes some minutes on one core. Each case gets two
tests, which allow for the reference's rounding: Welch's on the means, and an exceedance test on how
many of our runs lie on one side of the reference's median. It fails if Holm's procedure rejects.
"""

import sys
from decimal import Decimal

import numpy as np
import pandas as pd
from scipy import stats

from deatlas.analysis.hypothesis_tests import SIGNIFICANCE_LEVEL, apply_holm_correction
from deatlas.engine.execution import run_grid
from deatlas.optimizers.lsrtde.optimizers import LSrtde
from deatlas.optimizers.stopping import StoppingCriteria
from deatlas.problems.registry import SUITES
from deatlas.utils.filesystem import BUNDLE_DIRECTORY

# Each case gets as many runs as its reference, but for the costly ones other than f1.
COSTLY_DIM, COSTLY_RUNS = 30, 10


def compute_rounding_interval(printed):
    """The interval of the numbers that are printed like this."""
    half_width = 10.0 ** Decimal(printed).as_tuple().exponent / 2
    return float(printed) - half_width, float(printed) + half_width


def compare_means(errors, case):
    nearest = np.clip(errors.mean(), *compute_rounding_interval(case.mean_error))
    if nearest == errors.mean():
        return 1.0
    statistics = errors.mean(), errors.std(ddof=1), len(errors)
    return stats.ttest_ind_from_stats(
        *statistics, nearest, case.sd, case.runs, equal_var=False
    ).pvalue


def compare_medians(errors, case):
    low, high = compute_rounding_interval(case.median_error)
    one_side = max((errors < low).sum(), (errors > high).sum())
    # The share of a distribution that lies below a sample's median is beta distributed.
    shape = (case.runs + 1) / 2
    return min(1.0, 2 * stats.betabinom(len(errors), shape, shape).sf(one_side - 1))


def compare_case(case):
    problem = SUITES[f"cec{case.year}"].create_problem(case.number, case.dim)
    shrink = case.algorithm == "L-SRTDE"
    method = LSrtde(population=case.population, shrink=shrink)
    stopping = StoppingCriteria(budget=case.budget, target=1e-8)
    count = COSTLY_RUNS if case.dim >= COSTLY_DIM and case.number != 1 else case.runs
    runs = run_grid(method, problem, stopping, range(count))
    errors = np.array(runs["best"])
    errors[errors <= 1e-8] = 0
    return {
        "source": case.source,
        "algorithm": case.algorithm,
        "function": problem.name,
        "D": case.dim,
        "runs": count,
        "median": np.median(errors),
        "their median": float(case.median_error),
        "mean": errors.mean(),
        "their mean": float(case.mean_error),
        "p median": compare_medians(errors, case),
        "p mean": compare_means(errors, case),
        "median evaluations": int(np.median(runs["evaluations"])),
    }


if __name__ == "__main__":
    path = BUNDLE_DIRECTORY / "data/published/lsrtde_reference.csv"
    cases = pd.read_csv(path, dtype={"median_error": str, "mean_error": str})
    table = pd.DataFrame(map(compare_case, cases.itertuples()))
    print(table.to_string(index=False, float_format="{:.4g}".format))
    p_values = table[["p median", "p mean"]].to_numpy().ravel()
    rejected = int((apply_holm_correction(p_values) < SIGNIFICANCE_LEVEL).sum())
    print(
        f"Of {len(p_values)} tests, {(p_values < SIGNIFICANCE_LEVEL).sum()} reject;"
        f" {rejected} after Holm."
    )
    sys.exit(rejected > 0)
