"""pflacco as the oracle of our features. Its first run downloads packages."""

import pandas as pd
import pytest

from deatlas.analysis.pflacco_runner import run_script
from deatlas.api.features import compute_features
from deatlas.results.table_io import read_table
from deatlas.utils.errors import DeatlasError


@pytest.fixture(scope="module")
def summary(analysed):
    return analysed(
        {landscape: landscape for landscape in ("easy", "hard", "steps", "constant")}, pflacco=True
    )


@pytest.mark.slow
def test_our_features_equal_pflacco_s_where_they_coincide(summary):
    oracle = summary.load_table("oracle")
    # pflacco has no skewness for the constant function.
    assert oracle["samples"].tolist() == [6, 8, 8, 8]
    assert oracle["difference"].max() < 1e-12
    assert summary.predictors.query("source == 'pflacco'")["best_value"].notna().sum() == 39


@pytest.mark.slow
def test_the_shortcuts_change_no_feature_of_pflacco(summary):
    run_script(summary.directory / "samples.npz", summary.directory / "stock.csv", "--stock")
    stock = read_table(summary.directory / "stock.csv").filter(regex="(?<!costs_runtime)$")
    pd.testing.assert_frame_equal(summary.load_table("pflacco"), stock, rtol=1e-10, atol=1e-12)


def test_a_failed_download_of_pflacco_names_the_setting(tmp_path, monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path))
    with pytest.raises(DeatlasError, match="pflacco=false"):
        compute_features("sphere", dim=2, pflacco=True)
