"""Comparison with the bundled run: sampling noise passes, and a real difference does not."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact

from deatlas.analysis.hypothesis_tests import run_fisher_tests
from deatlas.results.table_io import write_settings, write_tables
from deatlas.studies import bundled_comparison

AXES = {"F": (np.arange(500) / 500).tolist(), "cr": [1.0]}


def write_study_directory(directory, settings=(), **tables):
    directory.mkdir()
    write_tables(directory, {name: pd.DataFrame(table) for name, table in tables.items()})
    write_settings(directory, {"seeds": 200, "de": AXES | {"ties": "reject"}} | dict(settings))
    return directory


def test_fishers_test_is_twice_scipys_smaller_tail():
    rng = np.random.default_rng(0)
    small_sample_counts, large_sample_counts = rng.integers(0, 5, 40), rng.integers(0, 201, 40)
    tails = [
        min(fisher_exact([[a, 4 - a], [b, 200 - b]], side).pvalue for side in ("less", "greater"))
        for a, b in zip(small_sample_counts, large_sample_counts, strict=True)
    ]
    assert run_fisher_tests(
        small_sample_counts, [4] * 40, large_sample_counts, [200] * 40
    ) == pytest.approx(np.minimum(1, 2 * np.array(tails)))


def test_only_the_changed_cell_differs_significantly(tmp_path):
    rng = np.random.default_rng(0)
    rates = np.append(1, rng.random(499))
    cells = {"function": "f", "dim": 16, "F": np.arange(500) / 500, "cr": 1}
    bundled_directory = write_study_directory(
        tmp_path / "shipped", cells=cells | {"runs": 200, "converged": rng.binomial(200, rates)}
    )
    rates[0] = 0
    user_directory = write_study_directory(
        tmp_path / "ours",
        {"seeds": 4, "de": AXES | {"ties": "accept"}},
        cells=cells | {"runs": 4, "converged": rng.binomial(4, rates)},
    )
    (finding,), (section,) = bundled_comparison.compare_with_bundled_run(
        user_directory, bundled_directory, bundled_comparison.compare_cells
    )
    assert "Of 500 shared cells" in finding and "and 1 after Holm" in finding
    assert finding.endswith("other settings: ties = accept.")
    assert section.blocks[-1].frame.iloc[0][["F", "ours", "shipped"]].tolist() == [0, 0, 1]


def test_a_changed_class_counts_only_with_high_support_in_both_runs(tmp_path):
    def build_class_table(labels, support):
        return {"function": list("abc"), "class": labels, "support": support}

    bundled_directory = write_study_directory(
        tmp_path / "shipped", classes=build_class_table(["robust"] * 3, 1)
    )
    user_directory = write_study_directory(
        tmp_path / "ours", classes=build_class_table(["robust", *["sensitive"] * 2], [1, 1, 0.6])
    )
    finding, table = bundled_comparison.compare_classes(user_directory, bundled_directory)
    assert finding.startswith("1 of 3 classes are the same. Of the others, 1 have")
    assert table.frame["function"].tolist() == ["b", "c"]


def test_errors_are_compared_by_rank_and_seed_by_seed(tmp_path):
    def build_run_rows(seeds, **shifts):
        return [
            {"algorithm": name, "function": 1, "dim": 2, "seed": seed, "error": seed % 5 + shift}
            for name, shift in shifts.items()
            for seed in range(seeds)
        ]

    bundled_directory = write_study_directory(
        tmp_path / "shipped", runs=build_run_rows(30, same=0, worse=0)
    )
    user_directory = write_study_directory(
        tmp_path / "ours", runs=build_run_rows(5, same=0, worse=9, new=0)
    )
    finding, table = bundled_comparison.compare_final_errors(
        user_directory, bundled_directory, "error"
    )
    assert "Of 2 shared" in finding and "5 of 10 runs of the same seed" in finding
    assert table.frame["algorithm"].tolist() == ["worse"]
