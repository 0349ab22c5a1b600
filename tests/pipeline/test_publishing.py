"""The targets `publish` and `figures`, in a copy of the project whose full scale is tiny."""

import json
import shutil

import pytest
from workflow_runs import run_snakemake

SMALL_DEFAULTS = {
    "plan.py": {"default_seed_count = 15": "default_seed_count = 2"},
    "design.py": {
        "FUNCTIONS = tuple(sorted((*NAMED_FUNCTIONS, 8, 10, 17)))": "FUNCTIONS = (1,)",
        "DIMS = (2, 3, 5)": "DIMS = (3,)",
        "BUDGET = 50_000": "BUDGET = 200",
        "GRID_STEPS = (10, 25, 50, 100, 200)": "GRID_STEPS = (5, 10)",
    },
    "settings.py": {"= 10_000": "= 120", "extras: bool = True": "extras: bool = False"},
}


def read_files(directory):
    return {
        path.relative_to(directory): path.read_bytes()
        for path in directory.rglob("[!.]*")
        if path.is_file()
    }


@pytest.mark.slow
def test_only_a_full_default_run_is_published_and_figures_redraws_it(checkout):
    checkout_directory, environment = checkout
    for study in ("taxonomy", "robustness", "optimizers", "aede", "apwgnn"):
        shutil.rmtree(checkout_directory / "data" / study, ignore_errors=True)
    (checkout_directory / "workflow/config.yaml").write_text("seeds: null")
    (checkout_directory / "pyproject.toml").touch()
    for name, changes in SMALL_DEFAULTS.items():
        path = checkout_directory / "src/deatlas/studies/apwgnn" / name
        for old, new in changes.items():
            assert old in path.read_text()
            path.write_text(path.read_text().replace(old, new))

    def run(*arguments, check=True, **config):
        return run_snakemake(
            checkout_directory,
            config,
            *arguments,
            checkout=checkout_directory,
            env=environment,
            check=check,
        )

    run("--until", "apwgnn_summary", "--cores", "2", "apwgnn")
    assert "apwgnn: refreshed" in run("publish")
    data, figures = (
        read_files(checkout_directory / "data"),
        read_files(checkout_directory / "figures"),
    )
    record = json.loads((checkout_directory / "data/apwgnn/provenance.json").read_text())
    assert record["runs"] == 2 * (6 + 2 * 4)

    shutil.rmtree(checkout_directory / "figures")
    assert "_sweep" not in run("figures")
    assert read_files(checkout_directory / "figures") == figures != {}

    with (checkout_directory / "results/apwgnn/runs.csv").open("a") as table:
        table.write("\n")
    assert "runs.csv was altered" in run("publish", check=False)
    run("apwgnn", seeds=1)
    page = (checkout_directory / "results/apwgnn/report.html").read_text("utf-8")
    assert "6 of 6 runs of the same seed end alike" in page
    assert "it needs 2 seeds, and has 1" in run("publish", check=False)
    run("--until", "apwgnn_summary", "--cores", "2", "apwgnn", apwgnn={"grid_steps": 5})
    assert "not the defaults" in run("publish", check=False)
    assert (
        read_files(checkout_directory / "data"),
        read_files(checkout_directory / "figures"),
    ) == (data, figures)


@pytest.mark.slow
def test_nothing_is_published_from_another_directory(tmp_path):
    assert "at a checkout's top" in run_snakemake(tmp_path, {}, "publish", check=False)
