import pandas as pd
import pytest
from workflow_runs import run_snakemake

from deatlas.engine.execution import run_grid
from deatlas.optimizers.neural.optimizers import ApWgnn
from deatlas.optimizers.stopping import StoppingCriteria
from deatlas.pipeline.config import Config
from deatlas.studies.apwgnn import design
from deatlas.studies.apwgnn.problems import IOH_BBOB
from deatlas.utils.errors import DeatlasError
from deatlas.utils.validation import validate

TINY_SETTINGS = {
    "functions": 1,
    "dims": 2,
    "budget": 400,
    "grid_steps": [5, 10],
    "grid_functions": 15,
    "grid_budget": 200,
}


@pytest.mark.slow
def test_a_tiny_study_runs_to_its_report(tmp_path):
    run_snakemake(tmp_path, {"seeds": 2, "apwgnn": TINY_SETTINGS}, "apwgnn")
    directory = tmp_path / "results" / "apwgnn"

    runs = pd.read_csv(directory / "runs.csv").set_index(["algorithm", "seed"])
    assert len(runs) == 2 * len(design.PAPER_ALGORITHMS + design.EXTRAS)
    direct_runs = run_grid(
        ApWgnn(), IOH_BBOB.create_problem(1, 2), StoppingCriteria(budget=400, target=1e-8), range(2)
    )
    assert runs.error[design.AP_WGNN].to_numpy() == pytest.approx(direct_runs["best"])

    success_rates = pd.read_csv(directory / "tables" / "table1_success.csv").set_index("Precision")
    assert success_rates.loc[1e-8, [design.BFGS, design.GA]].tolist() == [1, 0]
    assert (
        pd.read_csv(directory / "tables" / "claims.csv").Verdict.tolist() == ["inconclusive"] * 10
    )
    assert (directory / "report.html").read_text().count("data:image/png") == 4
    assert len(list(directory.glob("iohprofiler/*/*.json"))) == 10


def test_the_default_plan_has_the_papers_runs_and_the_extras():
    runs = sum(len(job.parts) * len(job.seeds) for job in Config().studies["apwgnn"].jobs.values())
    assert runs == (10 * 12 * 3 + 2 * 25) * 15


@pytest.mark.parametrize(
    "section", [{"functions": 25}, {"dims": 1}, {"grid_steps": list(range(1, 14))}, {"budget": 1e9}]
)
def test_invalid_settings_are_rejected(section):
    with pytest.raises(DeatlasError, match=f"apwgnn.{next(iter(section))}"):
        validate(Config, {"apwgnn": section})
