"""The workflow's taxonomy under a method other than DE."""

import pandas as pd
import pytest
import yaml
from workflow_runs import run_snakemake

import deatlas
from deatlas.pipeline.config import Config, drop_unspecified_defaults
from deatlas.results.loader import load_atlases
from deatlas.utils.filesystem import BUNDLE_DIRECTORY

SETTINGS = {"method": "pso", "w": [0.4, 0.7], "c": [1.0, 1.5], "budget": 600, "seeds": 3}
SOURCE = """
import numpy as np
import deatlas

@deatlas.function(bounds=(-5, 5), f_min=0, f_max=25)
def bowl(x, y):
    return 0.5 * (x * x + y * y)

@deatlas.function(bounds=(-5, 5), f_min=0, f_max=10)
def cone(x, y):
    return abs(x) + abs(y)

@deatlas.function(bounds=(-5, 5), f_min=0, f_max=1)
def needle(x, y):
    return 1 - np.exp(-40 * ((x - 3) ** 2 + (y + 2) ** 2))
"""


def plan_taxonomy(**overrides):
    defaults = yaml.safe_load((BUNDLE_DIRECTORY / "workflow/config.yaml").read_text())
    return Config(**drop_unspecified_defaults(defaults | overrides, overrides)).studies["taxonomy"]


def test_another_method_inherits_none_of_the_defaults_of_de():
    settings = plan_taxonomy(method="cma-es", functions="bbob:1-3", dims=2, step=0.3).grid.settings
    assert (settings["target"], settings["step"]) == (1e-8, [0.3])
    assert not {"F", "cr", "strategy"} & settings.keys()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"method": "pos"}, "unknown method 'pos'"),
        ({"F": 0.5}, "unknown setting 'F'"),
        ({"functions": "bbob:1-2"}, "at least 3 functions, got 2"),
    ],
)
def test_an_invalid_plan_is_rejected(overrides, message):
    with pytest.raises(deatlas.DeatlasError, match=message):
        _ = plan_taxonomy(**{"method": "pso", "functions": "bbob:1-3", "dims": 2} | overrides).jobs


def test_the_robustness_study_rejects_another_method():
    with pytest.raises(deatlas.DeatlasError, match="sweeps DE, but method is 'pso'"):
        _ = Config(method="pso").studies["robustness"].jobs


@pytest.mark.slow
def test_the_workflow_gives_the_runs_and_classes_of_the_api(tmp_path):
    (path := tmp_path / "my.py").write_text(SOURCE)
    directory = tmp_path / "results/taxonomy"
    (directory / "sheets").mkdir(parents=True)
    analysis = {"resamples": 20, "permutations": 19}
    config = {"functions": "my.py", "dims": [2, 4], "pflacco": False, "analysis": analysis}
    run_snakemake(tmp_path, SETTINGS | config)

    runs = deatlas.sweep(str(path), dim=[2, 4], progress=False, **SETTINGS)
    keys = ["function", "dim", "w", "c", "seed"]
    pd.testing.assert_frame_equal(
        *(
            table.set_index(keys).sort_index()
            for table in (pd.read_parquet(directory / "runs.parquet"), runs)
        )
    )
    (atlas,) = load_atlases(directory).values()
    expected = {"bowl": "robust", "cone": "robust", "needle": "sensitive"}
    assert atlas.classes["class"].to_dict() == expected
    assert deatlas.build_taxonomy(runs, **analysis).classes.to_dict() == expected
    assert "Your taxonomy" in (tmp_path / "results/atlas/contents.js").read_text()
    assert not (directory / "sheets").exists()
