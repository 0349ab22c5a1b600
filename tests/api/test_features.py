"""`compute_features` against the bundled features and known landscapes, and its command."""

import io
import time

import numpy as np
import pandas as pd
import pytest

import deatlas
from deatlas.api.features import sample_for_mmd
from deatlas.cli import main
from deatlas.problems import normalization
from deatlas.results.loader import load_bundled_table


def compute_features(functions, **options):
    return deatlas.compute_features(functions, progress=False, **options)


def bowl(x, y):
    return (x - 1) ** 2 + (y + 2) ** 2


@pytest.mark.parametrize(
    ("study", "functions", "dim"),
    [("taxonomy", ["rastrigin", "easom"], 16), ("optimizers", "bbob:2-3", 5)],
)
def test_features_equal_the_bundled_ones(study, functions, dim):
    actual = compute_features(functions, dim=dim, cores=2).set_index(["function", "dim"])
    bundled = load_bundled_table(study, "features").set_index(["function", "dim"])
    assert actual.shape == (2, 15)
    expected = bundled.loc[actual.index].drop(columns="adjusted_r2")
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-7, atol=1e-10)


def test_rows_are_in_order_and_independent_of_the_backend_and_the_core_count():
    def interpreted_bowl(x, y):
        time.monotonic()
        return bowl(x, y)

    table = compute_features([interpreted_bowl, bowl], bounds=(-5, 5), dim=[2, 4], cores=2)
    assert table["function"].tolist() == ["interpreted_bowl"] * 2 + ["bowl"] * 2
    assert table["dim"].tolist() == [2, 4, 2, 4]
    assert table["convex_r2"].tolist() == pytest.approx([1] * 4)
    assert table["fdc"].min() > 0.95
    expected = compute_features(bowl, bounds=(-5, 5), dim=[2, 4], cores=1).iloc[:, 1:]
    np.testing.assert_allclose(table.iloc[:, 1:], np.tile(expected, (2, 1)), atol=1e-4)


def test_a_fixed_coordinate_is_not_sampled():
    def offset_bowl(x, z, y, offset):
        return bowl(x, y) + z + offset

    actual = compute_features(offset_bowl, bounds=[(-5, 5), (3, 3), (-5, 5)], args=(7,))
    expected = compute_features(bowl, bounds=[(-5, 5)] * 2)
    assert actual["dim"].tolist() == [3]
    np.testing.assert_allclose(actual.iloc[:, 2:], expected.iloc[:, 2:], atol=1e-4)


def test_features_do_not_need_a_reliable_estimate_of_the_minimum(monkeypatch):
    def rugged(x):
        return np.sum(np.sin(3001 * np.cumsum(x)) + (x - 0.3 * np.arange(6)) ** 2)

    monkeypatch.setattr(normalization, "list_budget_levels", lambda objective: range(1))
    problem = deatlas.problem(rugged, bounds=[(-2, 2)] * 6)
    with pytest.raises(deatlas.DeatlasError, match="is uncertain"):
        normalization.compute_extrema(problem)
    assert compute_features(problem).loc[0, "fdc"] > 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"points_per_dim": 3}, "points_per_dim"),
        ({"seed": -1}, "seed"),
        ({"f_min": 20}, "below its given minimum"),
    ],
)
def test_invalid_arguments_are_named(options, message):
    with pytest.raises(deatlas.DeatlasError, match=message):
        compute_features(bowl, bounds=(-5, 5), dim=2, **options)


def test_mmd_samples_are_normalized_values_at_the_nearest_valid_dimension():
    problem = deatlas.problem(bowl, bounds=(-5, 5), dim=8, f_min=0, f_max=85)
    points, values = sample_for_mmd([problem], dim=2, point_count=30)
    np.testing.assert_allclose(values, [bowl(*(10 * points.T - 5)) / 85])


def test_mabbob_is_scaled_by_a_sample_without_a_search(monkeypatch):
    monkeypatch.delattr(normalization, "search_extremum")
    problem = deatlas.problem("mabbob:7", dim=2)
    points, (values,) = sample_for_mmd([problem], dim=2)
    scales = (problem(10 * points - 5) - problem.f_min) / values
    np.testing.assert_allclose(scales, scales[0])
    assert 0.5 < values.max() < 2


def test_the_command_prints_or_writes_the_same_table(tmp_path, capsys):
    expected = compute_features(["sphere", "bbob:2-3"], dim=2, seed=1)
    arguments = ["features", "sphere", "bbob:2-3", "--dim", "2", "--seed", "1"]
    main(arguments)
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(capsys.readouterr().out)), expected)
    main([*arguments, "--out", str(tmp_path / "features.parquet")])
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "features.parquet"), expected)
    with pytest.raises(SystemExit, match=r"should end in \.csv"):
        main([*arguments, "--out", str(tmp_path / "features.txt")])


@pytest.mark.slow
def test_pflacco_features_are_joined_to_the_right_rows():
    table = compute_features(["rastrigin", "sphere"], dim=[2, 4], pflacco=True)
    assert table["function"].tolist() == ["rastrigin"] * 2 + ["sphere"] * 2
    np.testing.assert_allclose(table["ela_distr.skewness"], table["skewness"])
