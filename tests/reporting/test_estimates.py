"""Lookup and formatting of estimates."""

import numpy as np
import pandas as pd
import pytest

from deatlas.reporting.estimates import EstimateTable

TABLE = EstimateTable(
    pd.DataFrame(
        [
            ("all", "stability", 0.73, 0.7, 0.79, None),
            ("all", "halves", np.nan, np.nan, np.nan, "needs two seeds"),
            ("catalogue", "stability", 0.5, 0.4, 0.6, None),
        ],
        columns=["scope", "name", "value", "low", "high", "detail"],
    )
)


def test_lookup_uses_the_default_scope_unless_one_is_given():
    assert TABLE["stability"].format(".0%") == "73% [70%, 79%]"
    assert TABLE.get("stability", "catalogue").value == 0.5
    assert TABLE.with_default_scope("catalogue")["stability"].value == 0.5


def test_an_estimate_without_a_value_is_formatted_with_the_reason():
    assert "halves" in TABLE and not TABLE.has_value("halves")
    assert TABLE["halves"].format(".2f") == "n/a (needs two seeds)"
    assert TABLE.get("halves", "catalogue").format(".2f") == "n/a (not computed)"


def test_indexing_rejects_an_unknown_name():
    with pytest.raises(KeyError, match="stabilty"):
        TABLE["stabilty"]


def test_listings_and_selections_keep_the_row_order():
    assert TABLE.list_scopes() == ["all", "catalogue"]
    assert TABLE.list_names() == ["stability", "halves"]
    assert TABLE.list_names("all", prefix="h") == ["halves"]
    assert TABLE.select_name("stability")["low"].to_dict() == {"all": 0.7, "catalogue": 0.4}


def test_draws_give_the_first_row_as_the_value_and_the_others_as_the_interval():
    estimate = EstimateTable.from_draws(pd.DataFrame({"size": [5, 3, 4, 8]}))["size"]
    assert (estimate.value, estimate.low, estimate.high) == (5, 3, 8)
