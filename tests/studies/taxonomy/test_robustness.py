"""The variants of the robustness study, and their comparison with the default."""

from functools import partial

import pytest

from deatlas.pipeline.config import Config
from deatlas.reporting.page import write_page
from deatlas.results.table_io import read_table
from deatlas.studies.robustness.figures import draw_figures
from deatlas.studies.robustness.page import build_page
from deatlas.studies.robustness.summary import write_summary_tables
from deatlas.utils.errors import DeatlasError
from deatlas.utils.validation import validate


def test_a_variant_that_regroups_the_functions_is_told_from_one_that_does_not(
    planted_tasks, tmp_path
):
    kinds = dict(zip("abcdef", ["easy"] * 3 + ["hard"] * 3, strict=True))
    tasks = partial(planted_tasks, store=tmp_path / "runs", seeds=2)
    variants = {
        "default": tasks(kinds),
        "same": tasks(kinds, ties="accept"),
        "regrouped": tasks(kinds | {"a": "hard", "f": "easy"}, stop=False),
    }
    write_summary_tables(variants, {"odd": "no"}, 2, (2, 4), True, 20, tmp_path / "runs", tmp_path)
    draw_figures(tmp_path, tmp_path / "figures")
    write_page(tmp_path, build_page(tmp_path, tmp_path / "figures"))
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "above 0.6) under same (1.00)." in page
    assert "change under regrouped (-0.11)." in page
    assert read_table(tmp_path / "tables/moves.csv").to_numpy().tolist() == [
        ["regrouped", "sensitive", "a"],
        ["regrouped", "robust", "f"],
    ]


@pytest.mark.parametrize(
    ("variant", "message"),
    [("tie=accept", "did you mean 'ties'"), ("ties=maybe", "'reject' or"), ("F=1", "other than F")],
)
def test_a_bad_variant_is_refused_by_name(variant, message):
    with pytest.raises(DeatlasError, match=f"robustness.variants.*{message}"):
        validate(Config, {"robustness": {"variants": [variant]}})


def test_variants_that_change_nothing_or_cannot_run_are_skipped():
    config = validate(Config, {"functions": "sphere", "ties": "accept", "population": 4})
    study = config.studies["robustness"]
    assert list(study.skip_reasons) == ["ties=accept", "strategy=rand2bin"]
    assert len({tasks["sphere"][0].fingerprint for tasks in study.variants.values()}) == 10
