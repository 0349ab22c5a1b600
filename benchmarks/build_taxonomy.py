"""Times `build_taxonomy` and its report: `OMP_NUM_THREADS=1 python benchmarks/build_taxonomy.py`.

The runs and the 15 features are synthetic, on the paper's grid at three dimensions. Each function
has a difficulty and a preferred cell. Times are CPU seconds, and memory includes the run table.
"""

import argparse
import resource
import tempfile
import time

import numpy as np
import pandas as pd

from deatlas.analysis.argmin_axes import PAPER_GRID
from deatlas.analysis.landscape import FEATURE_NAMES
from deatlas.analysis.references import MmdSamples
from deatlas.api.taxonomy import build_taxonomy

DIMS = (16, 32, 64)


def simulate_inputs(function_count, seed_count):
    rng, names = np.random.default_rng(0), [f"f{index}" for index in range(function_count)]
    levels = {"function": pd.CategoricalIndex(names, names), "dim": DIMS, **PAPER_GRID}
    index = pd.MultiIndex.from_product(
        [*levels.values(), range(seed_count)], names=[*levels, "seed"]
    )
    runs, codes = index.to_frame(index=False), index.codes[0]
    difficulty = rng.normal(rng.choice([-2, 1], function_count), 0.7)
    best_weight, best_rate = rng.random((2, function_count))
    distance = np.hypot(runs["F"] - best_weight[codes], runs["cr"] - best_rate[codes])
    best = 0.01 * np.exp(rng.normal(difficulty[codes] + 3 * distance + runs["dim"] / 64 - 2))
    description = {
        "method": "de",
        "error_unit": "relative",
        "axes": '["F","cr"]',
        "settings": '{"threshold":0.01}',
    }
    runs = runs.assign(
        best=best,
        evaluations=1000,
        evaluations_to_threshold=1000 * (best < 0.01),
        instance=1,
        **{
            name: pd.Categorical.from_codes(np.zeros(len(runs), np.int8), [text])
            for name, text in description.items()
        },
    )
    features = {name: rng.normal(difficulty, 1 + rank) for rank, name in enumerate(FEATURE_NAMES)}
    points = rng.random((300, 4))
    samples = MmdSamples(names, points, points.mean(axis=1) ** np.exp(difficulty / 2)[:, None])
    return runs, pd.DataFrame({"function": names, "dim": DIMS[0], **features}), samples


def print_usage(label, start_time):
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{label}: {time.process_time() - start_time:.1f} s, peak so far {peak:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--functions", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=15)
    parser.add_argument("--out", help="the directory in which to keep the report")
    options = parser.parse_args()
    start_time = time.process_time()
    runs, features, samples = simulate_inputs(options.functions, options.seeds)
    print_usage(f"Simulating {len(runs):,} runs", start_time)
    start_time = time.process_time()
    taxonomy = build_taxonomy(runs, features=features, mmd=samples)
    print_usage("build_taxonomy", start_time)
    start_time = time.process_time()
    with tempfile.TemporaryDirectory() as directory:
        taxonomy.write_report(options.out or directory)
    print_usage("write_report", start_time)
    print(taxonomy)


if __name__ == "__main__":
    main()
