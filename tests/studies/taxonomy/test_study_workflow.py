"""Both targets through the real workflow, on a tiny sweep."""

import re

import pytest
from workflow_runs import TINY_CONFIG, run_snakemake

from deatlas.results.table_io import read_table

CONFIG = TINY_CONFIG | {
    "functions": ["sphere", "eggholder"],
    "cr": [0.5, 0.9],
    "robustness": {"variants": ["threshold=0.1"]},
}


@pytest.mark.slow
def test_a_real_sweep_ends_in_classes_and_reports(tmp_path):
    run_snakemake(tmp_path, CONFIG, "taxonomy", "robustness")
    taxonomy, robustness = tmp_path / "results/taxonomy", tmp_path / "results/robustness"
    classes = read_table(taxonomy / "classes.csv")
    assert classes["class"].tolist() == ["robust", "sensitive"]
    default = read_table(robustness / "classes.csv").query("variant == 'default'")
    assert default["mean_profile"].tolist() == classes["mean_profile"].tolist()
    page = (taxonomy / "report.html").read_text("utf-8")
    assert page.count("<img") == len(list(taxonomy.glob("figures/*.pdf"))) == 9
    for address in re.findall(r'(?:src|href)="(?!data:|#)(.*?)"', page):
        assert (taxonomy / address).is_file()
    assert 'href="robustness/report.html"' in (tmp_path / "results/index.html").read_text("utf-8")

    run_snakemake(tmp_path, CONFIG, "--report", "workflow.html")
    assert "dendrogram" in (tmp_path / "workflow.html").read_text("utf-8")
