"""Runs pflacco in a subprocess, since its old pins need an environment of their own."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from uv import find_uv_bin

from deatlas.utils.errors import DeatlasError


def run_script(*arguments: str | Path) -> None:
    """Run pflacco_script.py under uv with `arguments`, and raise `DeatlasError` if it fails.

    On the first run, uv downloads its packages, and Python 3.11 if that is missing.
    """
    script = Path(__file__).with_name("pflacco_script.py")
    inherited = {key: value for key, value in os.environ.items() if key != "UV_PYTHON"}
    process = subprocess.run(
        [find_uv_bin(), "run", "--no-compile-bytecode", "--script", script, *arguments],
        env=inherited | {"PYTHONSAFEPATH": "1", "PYTHONPATH": ""},
    )
    if process.returncode:
        raise DeatlasError(
            "pflacco failed, for the reason above. Its first run downloads packages: on a machine"
            " that is offline, turn it off (in the workflow, with `--config pflacco=false`)"
        )


def compute_pflacco_features(
    samples: Mapping[str, np.ndarray], core_count: int = 1, cache_directory: Path | None = None
) -> pd.DataFrame:
    """Return a row for each sample: function, dim and pflacco's features.

    Args:
        samples: `functions`, `dims` and `free_dims` have an element for each sample. For each D in
            `free_dims`, `points_D` has the shared points, and `values_D` a row for each sample.
        core_count: The maximum number of worker processes.
        cache_directory: If given, only samples that are not yet in it are computed.
    """
    worker_count = min(core_count, np.unique_counts(samples["free_dims"]).counts.max())
    cache_arguments = ("--cache", cache_directory) if cache_directory else ()
    with TemporaryDirectory() as directory:
        samples_path, output_path = Path(directory, "samples.npz"), Path(directory, "features.csv")
        np.savez(samples_path, allow_pickle=False, **samples)
        run_script(samples_path, output_path, "--workers", str(worker_count), *cache_arguments)
        table = pd.read_csv(output_path)
    return table.assign(function=samples["functions"])
