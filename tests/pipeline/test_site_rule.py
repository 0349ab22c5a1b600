"""The site is an output like any other, and stored runs are not."""

import pytest
from workflow_runs import run_snakemake

CONFIG = {"seeds": 1, "budget": 100, "custom": {"functions": "bbob:1", "settings": {"w": 0.5}}}


@pytest.mark.slow
def test_the_site_is_rebuilt_and_deleted_while_stored_runs_stay(tmp_path):
    def read_shards():
        paths = tmp_path.glob("results/runs/*/*/*.parquet")
        return {path: path.stat().st_mtime_ns for path in paths}

    run_snakemake(tmp_path, CONFIG, "custom")
    shards, index = read_shards(), tmp_path / "results/index.html"
    expected_page = index.read_bytes()
    assert shards and "Nothing to be done" in run_snakemake(tmp_path, CONFIG, "custom", "-n")

    index.unlink()
    assert "custom_" not in run_snakemake(tmp_path, CONFIG, "custom")
    assert index.read_bytes() == expected_page
    (tmp_path / "results/atlas/cells-0.js").unlink()
    assert "cells-0.js is missing" in run_snakemake(tmp_path, CONFIG, "custom", "-n")

    run_snakemake(tmp_path, CONFIG | {"budget": 200}, "custom", "--touch")
    assert "budget changed" in run_snakemake(tmp_path, CONFIG | {"budget": 200}, "custom", "-n")
    run_snakemake(
        tmp_path, CONFIG, "results/sweeps/custom/bbob-f1.0.txt", "--forcerun", "custom_sweep"
    )
    assert "computed 0 runs" in (tmp_path / "results/logs/custom_sweep/bbob-f1.0.log").read_text()

    run_snakemake(tmp_path, CONFIG, "custom", "--delete-all-output")
    assert not index.exists() and not list(tmp_path.glob("results/atlas*"))
    assert read_shards() == shards
