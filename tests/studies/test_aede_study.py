"""The aede study: its design, its verdicts on synthetic runs, and a tiny run of the workflow."""

import numpy as np
import pandas as pd
import pytest
from workflow_runs import run_snakemake

from deatlas.api.minimization import minimize
from deatlas.pipeline.config import Config
from deatlas.problems.cec import CEC2017
from deatlas.reporting.claims import Verdict
from deatlas.studies.aede import design, published
from deatlas.studies.aede.claims import CLAIMS
from deatlas.studies.aede.plan import build_algorithm_grids
from deatlas.studies.aede.results import AedeResults, count_outcomes
from deatlas.studies.aede.settings import AedeSettings

PAPER_SETTINGS = AedeSettings(extras=False)


def test_the_papers_design_has_1470_distinct_runs():
    jobs = Config(aede=PAPER_SETTINGS).studies["aede"].jobs.values()
    runs = [(task.fingerprint, seed) for job in jobs for task in job.tasks for seed in job.seeds]
    assert len(runs) == len(set(runs)) == 1470


def test_published_signs_match_the_published_outcome_counts():
    assert [count_outcomes(published.list_signs(base)) for base in ("L-SRTDE", "SRTDE")] == [
        (3, 2, 5),
        (0, 5, 5),
    ]


def simulate_supporting_error(name, problem, column):
    """Return log10 of a typical error if all of the paper's claims are true."""
    index = design.PROBLEMS.index(problem)
    if column == "late_gap":
        return -2
    if column in ("error_5", "error_10"):
        return -1 if name == "L-AEDE" else 0
    if name in ("L-SRTDE", "SRTDE"):
        level = 0 if name == "L-SRTDE" else 3
        return level + {"+": -0.5, "-": 0.5, "=": 0}[published.list_signs(name)[index]]
    return {"L-AEDE": 0, "AEDE": 3}.get(name, (-1) ** index)


def simulate_contradicting_error(name, problem, column):
    """Return log10 of a typical error if all of the paper's claims are false."""
    if name.startswith("L-AEDE d=") and problem.dim == 20:
        return 1
    if name.startswith("L-AEDE"):
        return 0
    return {"L-SRTDE": 4 if problem.dim == 20 else 1, "AEDE": -1, "SRTDE": -2}[name] - 5 * (
        name == "L-SRTDE" and column in ("error_5", "error_10")
    )


def judge_synthetic_runs(directory, simulate_error, seed_count=30, budget=design.PAPER_BUDGET):
    """Write runs with the errors of `simulate_error` to `directory`, and return the verdicts."""
    noise = np.linspace(-0.1, 0.1, seed_count)
    columns = [
        *(f"error_{percentage}" for percentage in design.CHECKPOINT_PERCENTAGES),
        "early_gap",
        "late_gap",
    ]
    runs = pd.concat(
        pd.DataFrame(
            {"algorithm": name, "function": problem.name, "dim": problem.dim}
            | {"evaluations": budget, "mean_log_error": simulate_error(name, problem, "") + noise}
            | {column: 10 ** (simulate_error(name, problem, column) + noise) for column in columns}
        )
        for problem in design.PROBLEMS
        for name in build_algorithm_grids(problem, PAPER_SETTINGS)
    )
    for table in ("runs", "curves", "cycles"):
        runs.to_csv(directory / f"{table}.csv")
    return [claim.verdict for claim in CLAIMS.judge_claims(AedeResults(directory))]


def test_every_claim_can_be_reproduced_and_can_fail(tmp_path):
    assert judge_synthetic_runs(tmp_path, simulate_supporting_error) == [Verdict.REPRODUCED] * 9
    assert (
        judge_synthetic_runs(tmp_path, simulate_contradicting_error) == [Verdict.NOT_REPRODUCED] * 9
    )


@pytest.mark.parametrize("scale", [{"seed_count": 1}, {"budget": 50_000}])
def test_a_short_run_gives_no_verdicts(tmp_path, scale):
    assert (
        judge_synthetic_runs(tmp_path, simulate_supporting_error, **scale)
        == [Verdict.INCONCLUSIVE] * 9
    )


@pytest.mark.slow
def test_workflow_tables_match_direct_minimize_calls(tmp_path):
    choices = {"first_epochs": 20, "epochs": 10}
    run_snakemake(tmp_path, {"seeds": 2, "aede": {"budget": 2000, **choices}}, "aede")
    directory = tmp_path / "results/aede"

    problem = CEC2017.create_problem(6, 100)
    runs = [
        minimize(
            problem, problem.bounds, "l-aede", budget=2000, seed=seed, latent_dim=10, **choices
        )
        for seed in range(2)
    ]
    final_values = [run.fun for run in runs]

    def read_values(file, query, column):
        return pd.read_csv(directory / file).query(query)[column].tolist()

    source_query, problem_query = "Source == 'ours'", "Problem == 'f6, D = 100'"
    assert read_values(
        "tables/table2.csv", f"{problem_query} and d == 10", "Median"
    ) == pytest.approx([np.median(final_values)])
    assert read_values("tables/table3.csv", f"{problem_query} and d == 10", "SD") == pytest.approx(
        [np.std(final_values, ddof=1)]
    )
    assert read_values(
        "tables/table4.csv", f"{problem_query} and {source_query}", "L-AEDE"
    ) == pytest.approx([min(final_values)])
    assert read_values("tables/table5.csv", problem_query, "L-AEDE") == pytest.approx(
        [np.mean(final_values), 622.6]
    )

    task_query = "algorithm == 'L-AEDE' and function == 'cec2017-f6' and dim == 100"
    halfway_errors = [run.trace[run.trace[:, 0] <= 1000][-1, 1] - problem.f_min for run in runs]
    assert read_values("runs.csv", task_query, "error_50") == pytest.approx(halfway_errors)
    mean_migrant_counts = np.mean([run.migrants_kept for run in runs], axis=0)
    assert read_values("cycles.csv", task_query, "migrants_kept") == pytest.approx(
        mean_migrant_counts
    )
    assert read_values("tables/claims.csv", "Claim != ''", "Verdict") == ["inconclusive"] * 9
    assert (directory / "report.html").read_text().count("<img") == 4
