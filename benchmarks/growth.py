"""CPU time and peak memory of the workflow's jobs at ten times the usual sizes.

uv run python benchmarks/growth.py [sweeps] [functions] [cores]
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np

from deatlas.engine.runner import compute_missing_runs
from deatlas.engine.store import Store
from deatlas.pipeline.config import Config
from deatlas.pipeline.stages import bind_report
from deatlas.pipeline.sweep_stage import run_sweep
from deatlas.studies.directories import STORE_DIRECTORY
from deatlas.studies.partitioning import SweepJob
from deatlas.utils.filesystem import BUNDLE_DIRECTORY
from deatlas.utils.validation import validate

BASE = {"functions": "sphere", "dims": 64, "seeds": 4, "stop": False, "pflacco": False}
SIZES = {
    "start-up alone": {"seeds": 1, "budget": 64},
    "D = 64, 4 seeds": {},
    "D = 640": {"dims": 640},
    "1,100 cells": {"F": np.linspace(0.01, 1, 100).tolist()},
    "budget 1,000,000": {"budget": 10**6},
    "200 short seeds": {"seeds": 200, "budget": 2000},
    "2,000 short seeds": {"seeds": 2000, "budget": 2000},
}


STEPS = ("landscapes", "analysis", "figures", "sheets", "report")


def run_step(settings, name):
    """Run one of STEPS, the whole "sweep" as one job, or else the sweep job `name`."""
    config, tables = validate(Config, settings), Path("results/taxonomy")
    study = config.studies["taxonomy"]
    tables.mkdir(parents=True, exist_ok=True)
    match name:
        case "landscapes":
            study.bind_landscapes()(
                features_path=tables / "features.csv",
                samples_path=tables / "samples.npz",
                surfaces_path=tables / "surfaces.parquet",
            )
        case "analysis":
            study.bind_analysis()(landscape_directory=tables, table_directory=tables)
        case "figures" | "sheets":
            study.report.drawing_functions[name](tables, tables / name)
        case "report":
            bind_report(study)(
                table_directory=tables, figure_directory=tables / "figures", report_directory=tables
            )
        case "sweep":
            job = SweepJob(tuple(study.iterate_tasks()), range(study.seed_count))
            run_sweep(name, job, tables / "sweep.txt")
        case _:
            run_sweep(name, study.jobs[name], tables / "sweep.txt")


def measure_job(config, name):
    """CPU seconds and peak MB of one step in a process of its own."""
    code = f"import sys; sys.path[0] = {str(Path(__file__).resolve().parent)!r}; import growth"
    command = [sys.executable, "-c", f"{code}; growth.run_step({config!r}, {name!r})"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def measure_sweeps():
    run_step(BASE | {"dims": 2, "seeds": 1}, "sweep")  # compiles
    for name, size in SIZES.items():
        print("{:22}{:7.1f} s{:7.0f} MB".format(name, *measure_job(BASE | size, "sweep")))


def measure_function_counts():
    """The catalogue, and ten times as many functions, at a small budget."""
    config = {"seeds": 4, "budget": 640, "threshold": 0.1, "pflacco": False}
    for extra in (0, 603):
        shutil.rmtree(STORE_DIRECTORY, ignore_errors=True)
        Path("functions").mkdir(exist_ok=True)
        if extra:
            Path("functions/many.py").write_text(
                "import deatlas\nfrom math import cos\n"
                + "".join(
                    f"@deatlas.function(bounds=(-1, 1), f_min=0, f_max={2 + 2 * n / extra})\n"
                    f"def f{n}(x, y): return x*x + y*y + {n / extra} * (1 - cos({n % 20} * x))\n"
                    for n in range(extra)
                )
            )
        study = validate(Config, config).studies["taxonomy"]
        jobs, count = study.jobs, len(study.functions)
        measurements = {"one sweep": measure_job(config, next(iter(jobs)))}
        for sweep in jobs.values():
            compute_missing_runs(sweep, Store(STORE_DIRECTORY))
        measurements |= {name: measure_job(config, name) for name in STEPS}
        for name, (seconds, megabytes) in measurements.items():
            print(f"{count:4} functions: {name:22}{seconds:7.1f} s{megabytes:7.0f} MB")


def measure_core_scaling():
    names = "[shubert_3,shubert_4]"  # two jobs of about equal length
    workflow = [
        "-m",
        "snakemake",
        "-s",
        BUNDLE_DIRECTORY / "Snakefile",
        "--until",
        "taxonomy_sweep",
        "--config",
    ]
    seconds = []
    for count in ("1", "2"):
        start_time = time.perf_counter()
        subprocess.run(
            [sys.executable, *workflow, f"functions={names}", "seeds=30", "-c", count, "-d", count],
            check=True,
            capture_output=True,
        )
        seconds.append(time.perf_counter() - start_time)
    print(f"one core {seconds[0]:.1f} s, two {seconds[1]:.1f} s: {seconds[0] / seconds[1]:.2f}x")


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    for part in sys.argv[1:] or ("sweeps", "functions", "cores"):
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            {
                "sweeps": measure_sweeps,
                "functions": measure_function_counts,
                "cores": measure_core_scaling,
            }[part]()
