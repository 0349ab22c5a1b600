"""The stage that computes pflacco's features of the landscape stage's samples."""

import os
from pathlib import Path

import numpy as np

from deatlas.analysis.pflacco_runner import compute_pflacco_features
from deatlas.results.table_io import escape_csv_formulas


def run_pflacco(samples_path: Path, features_path: Path) -> None:
    """Write pflacco's features of the samples in `samples_path` to `features_path`."""
    # Snakemake gives a job's share of the cores in this variable.
    core_count = int(os.environ.get("OMP_NUM_THREADS", "1"))
    cache_directory = features_path.parent.with_name(".pflacco")
    with np.load(samples_path) as samples:
        table = compute_pflacco_features(samples, core_count, cache_directory)
    escape_csv_formulas(table).to_csv(features_path, index=False)
