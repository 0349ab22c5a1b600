"""After each kind of change, the real workflow reruns what depends on it and nothing else."""

import re
import shutil
from contextlib import contextmanager

import pytest
from workflow_runs import TINY_CONFIG, run_snakemake

import deatlas
from deatlas.pipeline.config import Config
from deatlas.results.table_io import read_table

DRAWING_RULES = {"taxonomy_figures", "taxonomy_sheets", "taxonomy_report"}
ANALYSIS_RULES = {"taxonomy_analysis", *DRAWING_RULES}
SPHERE_CONFIG = TINY_CONFIG | {"functions": "sphere"}


@contextmanager
def edit_temporarily(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))
    yield
    path.write_text(text)


def parse_rule_names(output):
    return set(re.findall(r"^(taxonomy_\w+) +\d+$", output, re.MULTILINE))


def find_shards(directory):
    return set(directory.glob("results/runs/*/*/*.parquet"))


@pytest.mark.slow
def test_settings_and_outputs_that_change_are_detected_and_reported(tmp_path):
    def plan(*arguments, **changes):
        return run_snakemake(tmp_path, SPHERE_CONFIG | changes, "-n", *arguments)

    output, directory = run_snakemake(tmp_path, SPHERE_CONFIG), tmp_path / "results/taxonomy"
    assert "The report is in results/taxonomy/report.html" in output[-400:]
    path_target_output = plan("results/taxonomy/report.html", budget=2000)
    assert parse_rule_names(path_target_output) == {"taxonomy_sweep", *ANALYSIS_RULES}
    assert "budget changed from 1000 to 2000" in path_target_output
    assert (
        parse_rule_names(plan(analysis=TINY_CONFIG["analysis"] | {"max_clusters": 5}))
        == ANALYSIS_RULES
    )
    assert "Nothing to be done" in plan()

    # Neither needs Snakemake's records.
    shutil.rmtree(tmp_path / ".snakemake")
    (directory / "figures/atlas.png").unlink()
    output = plan()
    assert parse_rule_names(output) == {"taxonomy_figures", "taxonomy_report"}
    assert "atlas.png is missing" in output
    with edit_temporarily(directory / "cells.csv", "sphere,4,0.5", "sphere,4,0.6"):
        assert "cells.csv was altered" in plan()
    min(find_shards(tmp_path)).unlink()
    output = plan()
    assert parse_rule_names(output) == {"taxonomy_sweep", *ANALYSIS_RULES}
    assert "a file of stored runs is missing" in output

    report = (directory / "report.html").read_bytes()
    output = run_snakemake(tmp_path, SPHERE_CONFIG | {"seeds": 1}, "--until", "taxonomy_analysis")
    backup_path = re.search(r"earlier run is kept in (\S+)", output)[1]
    assert (tmp_path / backup_path / "report.html").read_bytes() == report
    assert not parse_rule_names(plan("--until", "taxonomy_analysis", seeds=1))


@pytest.mark.slow
def test_a_code_change_invalidates_runs_only_if_it_changes_their_results(tmp_path, checkout):
    checkout_directory, environment = checkout
    source, catalogue_path = (
        checkout_directory / "src/deatlas",
        checkout_directory / "functions/bowl_shaped.py",
    )

    def sweep(*arguments, **changes):
        """Return the number of new shards, or None if no job was needed."""
        original_shards, until = find_shards(tmp_path), ("--until", "taxonomy_sweep", *arguments)
        output = run_snakemake(
            tmp_path, SPHERE_CONFIG | changes, *until, checkout=checkout_directory, env=environment
        )
        return len(find_shards(tmp_path) - original_shards) if parse_rule_names(output) else None

    assert sweep() == 2
    with (
        edit_temporarily(
            source / "optimizers/de/cpu_kernel.py", '"""Differential', '# Hm.\n"""Our differential'
        ),
        edit_temporarily(
            catalogue_path,
            "def sphere(x1, x2):",
            'def sphere(x1, x2):\n    """Round."""  # and plain',
        ),
        edit_temporarily(catalogue_path, "x1**2 + x2**6", "x1**2 + x2**4"),
    ):
        assert sweep("-n") is None
    with edit_temporarily(
        source / "problems/normalization.py", "give a lower f_min", "lower f_min"
    ):
        assert sweep() == 0
    # This helper is in another file than the kernel, which numba's own cache would miss.
    with edit_temporarily(
        source / "problems/tile_aggregation.py",
        "broadcast(tile_count)",
        "broadcast(2 * tile_count)",
    ):
        assert sweep() == 2
    with edit_temporarily(
        source / "compiler/jit_cache.py", '"nogil": True', '"fastmath": True, "nogil": True'
    ):
        assert sweep("-n") == 0
    assert sweep(seeds=5, population=[16, 20]) == 4
    assert sorted(path.name[:3] for path in find_shards(tmp_path)) == sorted(
        ["0-1"] * 4 + ["2-4", "0-4"] * 2
    )


USER_FUNCTION_SOURCE = """
import math
import deatlas

@deatlas.function(bounds=(-2, 2))
def ripple(a, b, c):
    return a * a + math.cos(5 * b) + abs(c)
"""


@pytest.mark.slow
def test_a_users_function_extends_the_bundled_atlas_in_an_empty_directory(tmp_path):
    (tmp_path / "functions").mkdir()
    (tmp_path / "functions/mine.py").write_text(USER_FUNCTION_SOURCE)
    analysis = TINY_CONFIG["analysis"] | {"points_per_dim": 25}
    config = {"seeds": 2, "pflacco": False, "analysis": analysis}
    run_snakemake(tmp_path, config, "--until", "taxonomy_analysis")
    assert [path.name for path in (tmp_path / "results/runs").iterdir()] == ["ripple"]
    classes = read_table(tmp_path / "results/taxonomy/classes.csv").set_index("function")["class"]
    assert classes.drop("ripple").to_dict() == deatlas.atlas()["class"].to_series().to_dict()
    assert classes["ripple"] == deatlas.classify(f"{tmp_path}/functions/mine.py:ripple").label


def test_the_catalogue_is_swept_unless_the_bundled_atlas_applies(tmp_path, monkeypatch):
    def count_swept_functions(**settings):
        return len(Config(**settings).studies["taxonomy"].tasks)

    monkeypatch.chdir(tmp_path)
    assert count_swept_functions() == 67
    (tmp_path / "functions").mkdir()
    (tmp_path / "functions/mine.py").write_text(USER_FUNCTION_SOURCE)
    assert (
        count_swept_functions(),
        count_swept_functions(budget=5000),
        count_swept_functions(sweep_catalogue=True),
    ) == (1, 68, 68)
