"""Injects faults into the real workflow, and checks that each leaves the results as they would be.

    uv run python benchmarks/faults.py [--kills 20] [--small-disk DIRECTORY]

DIRECTORY is empty, on a file system of a few tens of MB such as a tmpfs. It is filled up.
"""

import argparse
import contextlib
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from deatlas.utils.filesystem import BUNDLE_DIRECTORY

CONFIG = {
    "functions": ["sphere", "rastrigin", "shubert", "easom"],
    "dims": [16, 32],
    "seeds": 4,
    "pflacco": False,
    "analysis": {"resamples": 50, "permutations": 19},
}
# The first is what Ctrl-C does.
KILLS = ("SIGINT to all", "SIGKILL to all", "SIGINT to Snakemake", "SIGKILL to Snakemake")
COMMAND = [
    *(sys.executable, "-m", "snakemake", "--snakefile", BUNDLE_DIRECTORY / "Snakefile"),
    *("--cores", "2", "--configfile", "faults.json"),
]


def start_workflow(directory, *arguments):
    directory.mkdir(exist_ok=True)
    if not (directory / "faults.json").exists():
        (directory / "faults.json").write_text(json.dumps(CONFIG))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen([*COMMAND, *arguments], cwd=directory, start_new_session=True, **pipes)


def run_workflow(directory, *arguments):
    process = start_workflow(directory, *arguments)
    output = process.communicate()[0]
    assert process.returncode == 0, output


def read_results(directory):
    files = (path for path in (directory / "results/taxonomy").rglob("*") if path.is_file())
    return {
        path.relative_to(directory): path.read_bytes()
        for path in files
        if path.name != ".snakemake_timestamp"
    }


def list_shards(directory):
    return set(directory.glob("results/runs/*/*/*.parquet"))


def list_remaining_processes(directory):
    processes = psutil.process_iter(["cwd"])
    return [process for process in processes if process.info["cwd"] == str(directory)]


def kill_workflow(directory, delay, method):
    """Returns the seconds until no process was left, or None if the run had ended by itself."""
    process = start_workflow(directory)
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.communicate(timeout=delay)
        return None
    signal_time = time.monotonic()
    (os.killpg if method.endswith("all") else os.kill)(
        process.pid, getattr(signal, method.split()[0])
    )
    process.communicate()
    while list_remaining_processes(directory):
        time.sleep(0.02)
    return time.monotonic() - signal_time


def fill_disk(directory, expected):
    for free_bytes in (0, 60_000, 400_000, 1_500_000):
        start_workflow(directory, "--version").communicate()
        filler = directory / "filler"
        filler.write_bytes(bytes(max(0, shutil.disk_usage(directory).free - free_bytes)))
        process = start_workflow(directory)
        output = process.communicate()[0]
        filler.unlink()
        finished = list_shards(directory)
        assert process.returncode and "No space left on device" in output, output
        run_workflow(directory, "--unlock")
        run_workflow(directory)
        assert read_results(directory) == expected and finished <= list_shards(directory)
        print(f"full disk, {free_bytes:,} bytes spare: named the cause; then identical", flush=True)
        shutil.rmtree(directory)


def main(scratch, kills, small_disk):
    start_time = time.monotonic()
    run_workflow(scratch / "uninterrupted")
    duration, expected = time.monotonic() - start_time, read_results(scratch / "uninterrupted")

    rng = random.Random(0)
    for number in range(kills):
        directory = scratch / f"kill-{number}"
        method = KILLS[number % len(KILLS)]
        delay = rng.uniform(0, 0.9 * duration)
        while (exit_seconds := kill_workflow(directory, delay, method)) is None:
            shutil.rmtree(directory)
            delay *= 0.8
        finished = list_shards(directory)
        if method.startswith("SIGKILL"):
            run_workflow(directory, "--unlock")
        run_workflow(directory)
        assert read_results(directory) == expected and finished <= list_shards(directory)
        print(
            f"{method} at {delay:.1f} s: no process after {exit_seconds:.2f} s; identical",
            flush=True,
        )

    directory = scratch / "twice"
    processes = [start_workflow(directory), start_workflow(directory)]
    output = [process.communicate()[0] for process in processes]
    for process, text in zip(processes, output, strict=True):
        assert process.returncode == 0 or "cannot be locked" in text, text
    run_workflow(directory)
    assert read_results(directory) == expected
    print(
        f"two runs at once: exit codes {[process.returncode for process in processes]}; identical"
    )

    shard = min(list_shards(directory))
    shard.write_bytes(shard.read_bytes()[:500])
    shutil.rmtree(directory / ".snakemake")
    shutil.rmtree(directory / "results/taxonomy")
    run_workflow(directory)
    assert read_results(directory) == expected and shard.with_suffix(".damaged").exists()
    print("a truncated shard, and no .snakemake/: identical")

    if small_disk:
        fill_disk(small_disk / "run", expected)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--small-disk", type=Path)
    arguments = parser.parse_args()
    # A shell starts background jobs with SIGINT ignored, which Snakemake would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch).resolve(), arguments.kills, arguments.small_disk)
