"""The taxonomy's sweep as it really runs, on one core: its CPU time, and a digest of its runs.

taskset -c 0 uv run python benchmarks/taxonomy_sweep.py [SEEDS]

It uses only what 0.1.0 had too, so that release's Python can run it for comparison.
"""

import csv
import hashlib
import sys
import time
from pathlib import Path

import deatlas

with (Path(__file__).parents[1] / "data/taxonomy/classes.csv").open() as file:
    NAMES = [row["function"] for row in csv.DictReader(file)]

if __name__ == "__main__":
    seeds, digest, total = int(sys.argv[1]) if sys.argv[1:] else 2, hashlib.sha256(), 0.0
    deatlas.sweep("sphere", seeds=1, budget=100, progress=False)  # compiles the kernel
    for name in NAMES:
        started = time.process_time()
        runs = deatlas.sweep(name, seeds=seeds, cores=1, progress=False)
        total += (seconds := time.process_time() - started)
        for column in ("best", "evaluations", "evaluations_to_threshold"):
            digest.update(runs[column].to_numpy(float).tobytes())
        print(f"{name:26}{seconds:6.2f} s", flush=True)
    print(f"{total:.1f} s; runs {digest.hexdigest()[:12]}")
