"""Stored atlases are read by their coordinates and their recorded settings."""

import shutil

import numpy as np
import pandas as pd
import pytest

from deatlas import DeatlasError
from deatlas.results.atlas import Atlas
from deatlas.results.loader import get_bundled_directory, load_atlases, load_bundled_atlas
from deatlas.results.table_io import write_settings, write_tables


def test_the_order_of_rows_and_columns_does_not_matter(tmp_path):
    source, expected = get_bundled_directory("taxonomy"), load_bundled_atlas()
    shutil.copy(source / "settings.json", tmp_path)
    for name in ("cells.csv", "classes.csv"):
        table = pd.read_csv(source / name).sample(frac=1, random_state=0)
        table[sorted(table, key=lambda column: column != "F")].to_csv(tmp_path / name, index=False)
    actual = load_atlases(tmp_path)["catalogue-de"].select_functions(expected.functions)
    np.testing.assert_array_equal(actual.to_array("ert"), expected.to_array("ert"))
    assert actual.to_dataset().equals(expected.to_dataset())


def test_text_on_an_axis_stays_text(tmp_path):
    tags = ["", "01", "1", "1e3"]
    cells = pd.DataFrame({"function": "f", "dim": 2, "tag": tags, "out_of_bounds": "clip"})
    write_tables(tmp_path, {"cells": cells.assign(runs=1, converged=1, extra=0)})
    settings = {"tag": tags, "bounds": ["clip"], "hidden": [4, 4]}
    write_settings(tmp_path, {"method": "mine", "settings": settings})
    atlas = load_atlases(tmp_path)["custom-mine"]
    assert atlas.axis_values == {"tag": tags, "out_of_bounds": ["clip"]}


def test_arrays_index_each_functions_own_dimensions_and_need_every_cell():
    problems = [("b", 8), ("b", 4), ("a", 3), ("a", 9)]
    rows = [
        (name, dim, x, y, dim * x + y) for name, dim in problems for x in (2, 1) for y in (0, 1)
    ]
    cells = pd.DataFrame(rows, columns=["function", "dim", "x", "y", "ert"])
    atlas = Atlas(cells, ("x", "y"), "mine", {})
    assert atlas.to_array("ert")[0, 1].tolist() == [8, 9, 16, 17]
    assert atlas.to_array("ert", ["x"], "min").tolist() == [[[4, 8], [8, 16]], [[3, 6], [9, 18]]]
    with pytest.raises(DeatlasError, match="15 of its 16 cells"):
        Atlas(cells[1:], ("x", "y"), "mine", {}).to_array("ert")
    with pytest.raises(DeatlasError, match="several rows for one cell"):
        Atlas(cells, ("x",), "mine", {})
