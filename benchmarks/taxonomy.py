"""Times the taxonomy's stages: `OMP_NUM_THREADS=1 python benchmarks/taxonomy.py [--seeds 200]`.

The analysis gets made-up seeds, each cell drawn from the four real ones in results/runs, which
are computed if they are missing. Times are CPU seconds, in this order in one process.
"""

import argparse
import resource
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
from growth import run_step

from deatlas.analysis.pflacco_runner import run_script
from deatlas.engine.runner import compute_missing_runs, read_run_table
from deatlas.engine.store import Store
from deatlas.engine.task import Experiment
from deatlas.pipeline.config import Config
from deatlas.studies.directories import STORE_DIRECTORY
from deatlas.studies.taxonomy.pflacco_stage import run_pflacco

REAL_SEEDS = 4
COINCIDING_SETS = ["ela_distr.costs_runtime", "disp.costs_runtime", "ic.costs_runtime"]


def get_cpu_seconds():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def simulate_seeds(tasks, seeds, store):
    rng = np.random.default_rng(0)
    for task in (task for function_tasks in tasks.values() for task in function_tasks):
        compute_missing_runs(Experiment((task,), range(REAL_SEEDS)), Store(STORE_DIRECTORY))
        real, cells = (
            read_run_table(task, range(REAL_SEEDS), Store(STORE_DIRECTORY)),
            task.grid.size,
        )
        rows = rng.integers(REAL_SEEDS, size=(seeds, cells)) * cells + np.arange(cells)
        runs = real.take(rows.ravel()).drop_columns(["function", "dim", "seed"])
        runs = runs.add_column(2, "seed", [np.repeat(np.arange(seeds), cells)])
        store.write_shard(task, range(seeds), runs, seconds=0)


def time_stock_pflacco(directory, stride):
    """Seconds per function that pflacco, as released, needs for the sets that we share with it."""
    samples = dict(np.load(directory / "samples.npz"))
    is_selected = np.isin(samples["functions"], pd.unique(samples["functions"])[::stride])
    samples |= {name: rows[::stride] for name, rows in samples.items() if name.startswith("values")}
    samples |= {name: samples[name][is_selected] for name in ("functions", "dims", "free_dims")}
    np.savez(directory / "some.npz", **samples)
    run_script(directory / "some.npz", directory / "stock.csv", "--stock")
    timings = pd.read_csv(directory / "stock.csv")
    return timings[COINCIDING_SETS].sum(axis=None) / timings["function"].nunique()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument(
        "--every", type=int, default=17, help="stock pflacco takes every nth function"
    )
    options = parser.parse_args()
    config, seconds = {"seeds": options.seeds}, {}
    study = Config(**config).studies["taxonomy"]
    with tempfile.TemporaryDirectory() as scratch:
        simulate_seeds(study.tasks, options.seeds, Store(Path(scratch) / STORE_DIRECTORY))
        directory = Path(scratch, "results/taxonomy")
        with chdir(scratch):
            for name in ("landscapes", "pflacco", "analysis", "figures", "sheets", "report"):
                start_time = get_cpu_seconds()
                run_pflacco(
                    directory / "samples.npz", directory / "pflacco.csv"
                ) if name == "pflacco" else run_step(config, name)
                seconds[name] = get_cpu_seconds() - start_time
                peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
                print(f"{name:22}{seconds[name]:7.1f} s, peak so far {peak:5.0f} MB")
        pflacco_seconds = time_stock_pflacco(directory, options.every)
    deatlas_seconds = seconds["landscapes"] / len(study.functions)
    print(
        f"Per function, all 15 features take {deatlas_seconds:.2f} s with compilation. pflacco's"
        f" sets that hold the four coinciding ones take {pflacco_seconds:.2f} s:"
        f" {pflacco_seconds / deatlas_seconds:.0f} times as long."
    )


if __name__ == "__main__":
    main()
