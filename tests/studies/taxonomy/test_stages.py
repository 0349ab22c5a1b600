"""From runs to tables and the page, on planted classes and on degenerate sweeps."""

import html
import re

import numpy as np
import pytest
from pytest import approx

from deatlas.reporting.page import write_page
from deatlas.studies.taxonomy.claims import judge_claims
from deatlas.studies.taxonomy.figures import draw_figures
from deatlas.studies.taxonomy.findings import iterate_findings
from deatlas.studies.taxonomy.page import build_page
from deatlas.studies.taxonomy.sheets import draw_sheets

PLANTED = {
    f"{function_class}_{copy}": function_class
    for function_class in ("easy", "hard")
    for copy in range(6)
}


def write_report(table_directory, output_directory):
    draw_figures(table_directory, output_directory / "figures")
    draw_sheets(table_directory, output_directory / "sheets")
    write_page(output_directory, build_page(table_directory, output_directory / "figures"))


@pytest.fixture(scope="module")
def planted(analysed):
    return analysed(PLANTED)


def test_planted_classes_are_found_with_full_support(planted):
    assert planted.classes["class"].tolist() == ["robust"] * 6 + ["sensitive"] * 6
    assert planted.classes["support"].eq(1).all()
    assert planted.classes["mean_profile"].tolist() == approx([1] * 6 + [1 / 3] * 6)
    assert (
        planted.estimates.select_scope()
        .loc["profile.stability", ["value", "low", "high"]]
        .eq(1)
        .all()
    )


def test_cells_and_the_fastest_of_them(planted):
    cell = planted.atlas.cells.set_index(["function", "dim", "F", "cr"])
    assert cell.loc[("hard_0", 4, 0.75, 0), ["runs", "converged", "ert"]].tolist() == [3, 3, 4250]
    assert cell.loc[("hard_0", 4, 0.75, 1), ["mean_best", "ert"]].tolist() == [0.5, np.inf]
    fastest = planted.load_table("fastest").set_index("name")[["F", "cr", "ert", "solved"]]
    assert fastest.loc["robust"].tolist() == [0.75, 1, 3250, 12]
    assert fastest.loc["all"].tolist() == [0.75, 0, 4250, 24]
    assert planted.load_table("fastest")["support"].eq(1).all()


def test_a_perfect_predictor_is_significant_and_faces_the_right_way(planted):
    r2 = planted.predictors.set_index("feature").loc["convex_r2"]
    assert (r2["best_value"], r2["robust_side"], r2["left_out_accuracy"]) == (1, "high", 1)
    assert r2["p"] <= r2["p_any"] < 0.05
    assert planted.estimates["convex_r2.high_is_robust"].value == 1


def test_every_claim_finds_its_estimates(planted):
    assert not [claim for claim in judge_claims(planted)[0] if "n/a" in claim.assessment.observed]


def test_claims_use_only_the_catalogue_functions(analysed):
    summary = analysed({"sphere": "easy", "ackley": "hard", "mine": "easy"})
    sizes = next(claim for claim in judge_claims(summary)[0] if "robust and" in claim.statement)
    assert summary.estimates["robust.size"].value == 2
    assert sizes.assessment.observed == "1 [1, 1]; 1 [1, 1]"


@pytest.mark.parametrize(
    ("kinds", "settings", "output"),
    [
        ({"a": "easy", "b": "hard"}, {"seeds": 1}, "One seed gives no intervals"),
        ({"a": "easy", "b": "hard"}, {"dims": (2,)}, "one dimension gives none"),
        ({"a": "constant", "b": "constant", "c": "constant"}, {}, "† goes with each of a, b, c"),
        ({"null": "steps", "b": "steps"}, {}, "‡ goes with each of b, null"),
    ],
)
def test_degenerate_sweeps_explain_every_gap(analysed, kinds, settings, output):
    summary = analysed(kinds, **settings)
    text = " ".join(iterate_findings(summary, judge_claims(summary)[0]))
    assert output in text
    assert not re.search(r"\bnan\b", text)
    assert summary.estimates.select_scope()[["value", "detail"]].notna().any(axis=1).all()
    assert np.isfinite(summary.features).all(axis=None)


def test_the_report_of_one_oddly_named_constant_function_with_one_seed_and_one_dim(analysed):
    name = r"=<i>$\odd$"
    directory = analysed({name: "constant"}, seeds=1, dims=(2,)).directory
    write_report(directory, directory / "elsewhere")
    page = re.sub(r'src="data:.*?"', "", (directory / "elsewhere/report.html").read_text("utf-8"))
    assert html.escape(name) in page
    assert "<i>" not in page
    assert "All these functions are DE-robust" in page
    assert not re.search(r"\bnan\b", page)
    assert f"'{name}" in (directory / "elsewhere/tables/functions.csv").read_text()


def test_under_other_terms_the_classes_are_those_of_the_functions_own_tree(analysed):
    # The bundled atlas would call all three sensitive.
    results = analysed({"a": "hard", "b": "hard", "c": "steps"})
    assert results.classes["class"].tolist() == ["robust", "robust", "sensitive"]
    assert "own tree" in " ".join(iterate_findings(results, judge_claims(results)[0]))


def test_two_functions_are_not_split_by_their_tree(analysed):
    assert analysed({"a": "hard", "b": "steps"}).classes["class"].tolist() == ["sensitive"] * 2


@pytest.mark.slow
def test_further_axes_reach_the_tables_and_the_page(analysed):
    results = analysed({"a": "easy", "b": "hard"}, population=[8, 16], ties=["accept", "reject"])
    cells = results.atlas.cells.set_index(["function", "dim", "F", "cr", "population", "ties"])
    assert len(cells) == 2 * 2 * 6 * 4
    assert cells.loc[("b", 4, 0.75, 0, 16, "accept"), "ert"] == 4250
    assert results.get_score_maps("success")[1, 0].tolist() == [1, 0, 0] * 2
    assert results.load_table("fastest").loc[0, ["F", "cr", "population"]].tolist() == [0.75, 0, 8]
    write_report(results.directory, results.directory)
    assert "along each further axis" in (results.directory / "report.html").read_text("utf-8")
