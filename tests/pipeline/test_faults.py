"""Short versions of the failures that benchmarks/faults.py injects."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import suppress

import psutil
import pytest
from workflow_runs import TINY_CONFIG, build_snakemake_command, run_snakemake

from deatlas.utils.filesystem import write_atomically

# Long enough for a signal to arrive during a sweep.
CONFIG = TINY_CONFIG | {"budget": 300_000, "stop": False, "seeds": 30}
UNTIL_ANALYSIS = ("--until", "taxonomy_analysis")


def read_tables(directory):
    return {path.name: path.read_bytes() for path in directory.glob("results/taxonomy/*.csv")}


def find_shards(directory):
    return set(directory.glob("results/runs/*/*/*.parquet"))


def start_workflow(directory, config):
    """Start the workflow, and return its process once it has stored another shard."""
    original_shards = find_shards(directory)
    process = subprocess.Popen(
        build_snakemake_command(directory, config, *UNTIL_ANALYSIS),
        cwd=directory,
        stderr=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
    )
    while find_shards(directory) == original_shards:
        assert process.poll() is None
        time.sleep(0.02)
    return process


def assert_jobs_exit_with_workflow(process, send_signal):
    jobs = psutil.Process(process.pid).children(recursive=True)
    send_signal()
    assert process.wait(timeout=60) != 0
    for job in jobs:
        with suppress(psutil.NoSuchProcess):
            deadline = time.monotonic() + 60
            while job.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline
                time.sleep(0.05)


@pytest.mark.slow
def test_faults_change_no_result_and_lose_no_shard(tmp_path):
    uninterrupted, interrupted = tmp_path / "uninterrupted", tmp_path / "interrupted"
    uninterrupted.mkdir(), interrupted.mkdir()
    run_snakemake(uninterrupted, CONFIG, *UNTIL_ANALYSIS)

    # With fewer seeds first, the second run has work to do however late the signal arrives.
    process = start_workflow(interrupted, CONFIG | {"seeds": 10})
    assert_jobs_exit_with_workflow(process, lambda: process.send_signal(signal.SIGINT))
    process = start_workflow(interrupted, CONFIG)
    assert_jobs_exit_with_workflow(process, process.kill)
    finished_shards = find_shards(interrupted)
    # The killed run leaves its lock, which blocks the next run as a concurrent one would.
    assert "cannot be locked" in run_snakemake(interrupted, CONFIG, *UNTIL_ANALYSIS, check=False)

    shutil.rmtree(interrupted / ".snakemake")
    truncated_shard = finished_shards.pop()
    truncated_shard.write_bytes(truncated_shard.read_bytes()[:-100])
    run_snakemake(interrupted, CONFIG, *UNTIL_ANALYSIS)
    assert read_tables(interrupted) == read_tables(uninterrupted) != {}
    assert finished_shards < find_shards(interrupted)


def test_a_full_disk_leaves_the_old_file_and_names_the_new(tmp_path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(28, "No space left on device")

    write_atomically(tmp_path / "shard", b"old")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match=r"No space left on device: .*shard"):
        write_atomically(tmp_path / "shard", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
