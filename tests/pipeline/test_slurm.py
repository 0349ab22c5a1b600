"""The manual's SLURM command, as far as a mock `sbatch`. A dry run never builds these requests."""

import os
import re
import shlex
import signal
import subprocess
import sys
import time

import pytest

pytest.importorskip("snakemake_executor_plugin_slurm")
pytestmark = pytest.mark.slow

STUDIES = ("taxonomy", "robustness", "optimizers", "aede", "apwgnn", "custom")
SMALL_CONFIG = [
    *("seeds=1", "functions=[sphere,trid]", "dims=4", "budget=2000000"),
    *("optimizers.bbob.functions=bbob:1", "optimizers.catalogue.functions=sphere"),
    *("optimizers.methods=pso", "apwgnn.functions=1", "aede.budget=2000"),
]
TIMEOUT_SECONDS = 300


def collect_requests(directory, arguments, expected_rules, node_cpus=64):
    """Return sbatch's options for each rule or group, once all `expected_rules` are submitted."""
    mock_directory, call_log = directory / "bin", directory / "sbatch.log"
    scripts = dict.fromkeys(("srun", "sacct", "sacctmgr", "squeue", "scancel", "sshare"), "") | {
        "sinfo": f'case "$*" in *%c*) echo {node_cpus};; esac',
        "scontrol": "echo 'AccountingStorageType   = accounting_storage/none'",
        "sbatch": f'echo "$*" | sed "s/--wrap.*//" >> {shlex.quote(str(call_log))}; echo $$',
    }
    mock_directory.mkdir()
    call_log.touch()
    for name, body in scripts.items():
        (mock_directory / name).write_text(f"#!/bin/sh\n{body}\n")
        (mock_directory / name).chmod(0o755)

    def read_requests():
        lines = call_log.read_text().splitlines()
        pattern = r"slurm_logs/(?:rule|group)_([a-z]+_[a-z]+?)s?[/_]"
        return {re.search(pattern, line)[1]: line for line in lines if "slurm_logs" in line}

    command = [sys.executable, "-c", "from deatlas.cli import main; main()", "run", *arguments]
    command += ["--workflow-profile", "slurm"]
    command += ["--default-resources", "slurm_partition=main", "slurm_account=ours"]
    environment = os.environ | {"PATH": f"{mock_directory}{os.pathsep}{os.environ['PATH']}"}
    with (directory / "output.log").open("w") as log:
        process = subprocess.Popen(
            command, cwd=directory, env=environment, stdout=log, stderr=log, process_group=0
        )
    deadline = time.monotonic() + TIMEOUT_SECONDS
    try:
        while not read_requests().keys() >= set(expected_rules):
            is_waiting = process.poll() is None and time.monotonic() < deadline
            assert is_waiting, (directory / "output.log").read_text() + call_log.read_text()
            time.sleep(0.1)
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    return read_requests()


def test_every_target_reaches_sbatch(tmp_path):
    sweeps = [f"{study}_sweep" for study in STUDIES]
    arguments = ["studies", "custom", "figures", "--config", *SMALL_CONFIG]
    requests = collect_requests(tmp_path, arguments, [*sweeps, "shipped_figure"])
    assert all("slurm_logs/group_" in requests[rule] for rule in sweeps)
    assert all("-p main" in request and "--gres" not in request for request in requests.values())
    assert "--cpus-per-task=2" in requests["taxonomy_sweep"]


def test_only_the_de_sweeps_request_a_gpu_and_groups_fit_the_node(tmp_path):
    gpu_rules = {"taxonomy_sweep", "robustness_sweep", "custom_sweep"}
    arguments = ["taxonomy", "robustness", "apwgnn", "custom", "--config", *SMALL_CONFIG]
    arguments += ["backend=cuda", "custom.method=de"]
    expected_rules = [*gpu_rules, "apwgnn_sweep", "taxonomy_landscape"]
    requests = collect_requests(tmp_path, arguments, expected_rules, node_cpus=1)
    assert {rule for rule in requests if "--gres=gpu:1 " in requests[rule]} == gpu_rules
    assert all("--cpus-per-task=1" in request for request in requests.values())
