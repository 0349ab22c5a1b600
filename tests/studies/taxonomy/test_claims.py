"""The rules that turn estimates into verdicts."""

import pandas as pd
import pytest

from deatlas.analysis.bootstrap import compute_intervals
from deatlas.engine.grid import Grid
from deatlas.optimizers.de.optimizer import DifferentialEvolution
from deatlas.reporting.estimates import EstimateTable
from deatlas.results.loader import load_published_taxonomy
from deatlas.studies.taxonomy.catalogue_bootstrap import resample_catalogue
from deatlas.studies.taxonomy.claims import Evidence, declare_claims, list_untestable_reasons
from deatlas.studies.taxonomy.results import TaxonomyResults
from deatlas.utils.filesystem import DATA_DIRECTORY

DRAWS = pd.DataFrame({"firm": [0.7, 0.65, 0.75], "loose": [0.7, 0.4, 0.9], "sure": 1, "not": 0})
ESTIMATES = EstimateTable.from_draws(DRAWS.assign(unsure=[1, 0, 1]))


def judge_claim(entry, estimates, testable):
    (claim,) = declare_claims([entry]).judge_claims(Evidence(estimates, testable, pd.DataFrame()))
    return claim


@pytest.mark.parametrize(
    ("unit", "values", "verdict"),
    [
        ("share", {"firm": 0.75}, "reproduced"),
        ("share", {"firm": 0.5}, "not reproduced"),
        ("share", {"firm": 0.7, "loose": 0.7}, "inconclusive"),
        ("share", {"firm": 0.5, "loose": 0.7}, "not reproduced"),
        ("share", {"absent": 0.5}, "inconclusive"),
        ("fact", {"sure": 1}, "reproduced"),
        ("fact", {"not": 1}, "not reproduced"),
        ("fact", {"unsure": 1}, "inconclusive"),
    ],
)
def test_verdicts(unit, values, verdict):
    claim = {"statement": "", "place": "", "unit": unit, "values": values}
    assert judge_claim(claim, ESTIMATES, testable=True).verdict == verdict
    assert judge_claim(claim, ESTIMATES, testable=False).verdict == "inconclusive"
    assert judge_claim(claim | {"our_definition": True}, ESTIMATES, True).verdict == "inconclusive"


def test_only_the_study_s_own_sweep_gives_verdicts():
    de, names = (
        Grid.from_settings(DifferentialEvolution, {}).settings,
        load_published_taxonomy()["catalogue"],
    )
    settings = {"de": de, "dims": [16, 32, 64], "seeds": 200, "analysis": {"points_per_dim": 50}}
    assert list_untestable_reasons(settings, [*names, "mine"]) == []
    assert list_untestable_reasons(
        settings | {"seeds": 4, "de": de | {"budget": 999}}, names[1:]
    ) == [
        "it has fewer than 20 seeds",
        "it lacks 1 of the catalogue's functions",
        "it departs from the study in budget",
    ]


def test_a_failed_claim_says_by_how_much():
    claim = {"statement": "", "place": "Table 1", "unit": "share", "values": {"firm": 0.5}}
    assert judge_claim(claim, ESTIMATES, True).facts["By how much"] == "Ours differs by +20%."
    assert not judge_claim(claim, ESTIMATES, False).facts["By how much"]


def test_other_catalogues_start_from_the_shipped_figures_and_move_them():
    results = TaxonomyResults(DATA_DIRECTORY / "taxonomy")
    results.settings["analysis"]["resamples"] = 20
    drawn = resample_catalogue(results)
    claimed = drawn.columns.intersection(
        [n for c in load_published_taxonomy()["claims"] for n in c["values"]]
    )
    assert {"robust.size", "local_minima.ari", "fdc.larger_side"} < set(claimed)
    assert drawn[claimed].iloc[0].tolist() == pytest.approx(
        [results.estimates[name].value for name in claimed]
    )
    assert drawn["robust.size"].nunique() > 5
    assert (drawn["robust.size"] + drawn["sensitive.size"] == 67).all()


def test_an_interval_holds_its_estimate():
    assert compute_intervals(pd.DataFrame([0.9, 0.5, 0.6])).loc[0].tolist() == [0.9, 0.5, 0.9]
