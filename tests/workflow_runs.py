"""Runs the real workflow in a temporary directory."""

import json
import subprocess
import sys

from deatlas.utils.filesystem import BUNDLE_DIRECTORY


def build_snakemake_command(directory, config, *arguments, checkout=BUNDLE_DIRECTORY):
    (directory / "test.json").write_text(json.dumps(config))
    return [
        *(sys.executable, "-m", "snakemake", *arguments, "--cores", "2"),
        *("--snakefile", checkout / "Snakefile", "--configfile", "test.json"),
    ]


def run_snakemake(directory, config, *arguments, checkout=BUNDLE_DIRECTORY, env=None, check=True):
    """Run Snakemake with the settings in `config`, and return its output.

    It must succeed if `check` is true, and fail otherwise.
    """
    process = subprocess.run(
        build_snakemake_command(directory, config, *arguments, checkout=checkout),
        cwd=directory,
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert (process.returncode == 0) == check, process.stdout
    return process.stdout


def run_deatlas(directory, *arguments, env=None, check=True):
    """Run `deatlas run` with `arguments`, and return its output, as `run_snakemake` does."""
    command = [sys.executable, "-c", "from deatlas.cli import main; main()", "run", *arguments]
    process = subprocess.run(command, cwd=directory, env=env, capture_output=True, text=True)
    assert (process.returncode == 0) == check, process.stdout + process.stderr
    return process.stderr + process.stdout


TINY_CONFIG = {
    "functions": ["sphere", "trid"],
    "dims": [4, 8],
    "F": [0.5, 0.9],
    "cr": [0.1, 0.9],
    "budget": 1000,
    "population": 16,
    "seeds": 2,
    "pflacco": False,
    "analysis": {"resamples": 20, "permutations": 19, "mmd_points": 50},
}
