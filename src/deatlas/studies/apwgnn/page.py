"""The study's page and its tables, from the compact tables and the figures."""

from functools import partial
from pathlib import Path

import pandas as pd

from deatlas.analysis.runtime import compute_target_fractions
from deatlas.reporting.claims import ClaimList, JudgedClaim, format_verdict_counts, tabulate_details
from deatlas.reporting.page import Image, Page, Section
from deatlas.reporting.tables import Table
from deatlas.studies import bundled_comparison, papers
from deatlas.studies.apwgnn import design, tables
from deatlas.studies.apwgnn.checks import DETAIL_COLUMNS, MIN_SEEDS, RESAMPLE_COUNT
from deatlas.studies.apwgnn.claims import CLAIMS
from deatlas.studies.apwgnn.results import ApwgnnResults
from deatlas.studies.settings_table import build_settings_table

_METHOD_TEXT = (
    "AP-WGNN is an optimiser made of two small neural networks. A world model learns the function"
    " from an archive of good points, and a generator learns to propose points that the model rates"
    " well. Affinity propagation (AP) clusters the archive to keep it diverse. Ours is rebuilt from"
    " the paper's prose, so a claim that fails here may still hold for the authors' code. Its"
    " baselines are particle swarm (PSO), a genetic algorithm (GA), Nelder-Mead, BFGS, and explicit"
    " gradient learning (EGL)."
)
_CHECKS_TEXT = (
    "A claim is reproduced if all its checks are, and not reproduced if any is not. A check is"
    f" decided when its interval ({RESAMPLE_COUNT:,} resamples of the seeds, 95% over a claim's"
    f" checks together) lies wholly inside or outside what is claimed, with at least {MIN_SEEDS}"
    " seeds."
)
_GAP_TEXT = (
    "A gap is AP-WGNN's mean log10 error minus another's, unless it names both ends. So a gap of 1"
    " is an error ten times as large. Nw and Ng are the two networks' training steps."
)


def build_page(
    table_directory: Path, figure_directory: Path, bundled_directory: Path | None = None
) -> Page:
    """Build the report from the tables in `table_directory` and the images in `figure_directory`.

    If `bundled_directory` is given, the report also compares these results with the ones there.
    """
    results = ApwgnnResults(table_directory)
    claims, verdict_tables = _build_claim_blocks(results, "")
    findings = [
        f"Of the paper's ten claims: {format_verdict_counts(claims)}.",
        *_describe_ranking(results),
    ]
    sections = [
        Section("Claims", [_GAP_TEXT, verdict_tables[0], _build_check_section(verdict_tables[1])]),
        Section("Comparison", _build_comparison_tables(results, "")),
        Section("Figures", _build_figure_blocks(results, figure_directory)),
        Section("Beyond the paper", _build_extra_blocks(results, figure_directory)),
    ]
    if set(design.NAMED_FUNCTIONS) < set(results.list_coordinates("function")):
        named_results = results.select_functions(design.NAMED_FUNCTIONS)
        claims, (claim_list, checks) = _build_claim_blocks(named_results, "_nine")
        findings.insert(
            1, f"On just the nine functions that the paper names: {format_verdict_counts(claims)}."
        )
        nested_section = Section(
            "Claims and tables",
            [claim_list, *_build_comparison_tables(named_results, "_nine"), checks],
        )
        reason = (
            "The paper's list of functions is lost. Its prose names "
            + _format_function_list(named_results)
            + "."
        )
        sections.append(Section("The nine named functions", [reason, nested_section]))
    comparison_findings, comparison_sections = bundled_comparison.compare_with_bundled_run(
        table_directory,
        bundled_directory,
        partial(bundled_comparison.compare_final_errors, column="error"),
    )
    sections += [*comparison_sections, Section("Settings", [build_settings_table(table_directory)])]
    title, scope = "Does AP-WGNN beat its baselines?", f"{_METHOD_TEXT} {_describe_scope(results)}"
    findings += comparison_findings
    return Page(title, papers.APWGNN, _format_answer(results), scope, findings, sections)


def _format_answer(results: ApwgnnResults) -> str:
    """Return the paragraph on whether AP-WGNN reaches more targets than every baseline."""
    fractions = _compute_mean_target_fractions(results).filter(design.PAPER_ALGORITHMS)
    apwgnn_fraction, baseline_fractions = fractions[design.AP_WGNN], fractions.drop(design.AP_WGNN)
    if results.seed_count < MIN_SEEDS:
        opening = "This run has too few seeds to tell."
    elif apwgnn_fraction > baseline_fractions.max():
        opening = "Yes, in our reconstruction."
    else:
        opening = "No, not in our reconstruction."
    return (
        f"{opening} AP-WGNN, an optimiser built on a generative neural network, reaches"
        f" {apwgnn_fraction:.0%} of the benchmark's targets. That is place"
        f" {1 + sum(baseline_fractions > apwgnn_fraction)} of {len(fractions)}; the best baseline,"
        f" {baseline_fractions.idxmax()}, reaches {baseline_fractions.max():.0%}."
    )


def _format_function_list(results: ApwgnnResults) -> str:
    """Return the function numbers in `results` as text, such as `f1, f2, f3`."""
    return ", ".join(f"f{number}" for number in results.list_coordinates("function"))


def _describe_scope(results: ApwgnnResults) -> str:
    """Return sentences on the runs' instances, functions, dimensions, budget and target."""
    seed_count, dims = results.seed_count, ", ".join(map(str, results.list_coordinates("dim")))
    runs_text = (
        f"{seed_count} runs, on instances 1 to {seed_count},"
        if seed_count > 1
        else "One run, on instance 1,"
    )
    return (
        f"{runs_text} of each algorithm on BBOB {_format_function_list(results)} at D = {dims},"
        f" with up to {int(results.runs.budget.max()):,} evaluations. A run ends at an error of"
        f" {design.ERROR_FLOOR:g}."
    )


def _compute_mean_target_fractions(results: ApwgnnResults) -> pd.Series:
    """Return each algorithm's mean fraction of COCO's targets reached, in descending order."""
    errors = results.runs.error
    fractions = errors.copy(data=compute_target_fractions(errors)).mean(["function", "dim", "seed"])
    return fractions.to_series().sort_values(ascending=False, kind="stable")


def _describe_ranking(results: ApwgnnResults) -> list[str]:
    """Describe the algorithms in descending order of targets reached."""
    fractions = _compute_mean_target_fractions(results)
    return [
        f"{opening}: "
        + "; ".join(f"{name} {fraction:.0%}" for name, fraction in group.items())
        + "."
        for opening, names in [
            ("Share of COCO's 51 targets reached, over all runs", design.PAPER_ALGORITHMS),
            ("The same for algorithms that the paper leaves out", design.EXTRAS),
        ]
        if len(group := fractions[fractions.index.isin(names)])
    ]


def _build_claim_blocks(
    results: ApwgnnResults, suffix: str
) -> tuple[list[JudgedClaim], tuple[ClaimList, Table]]:
    """Judge the claims, and return them with their page block and their table of checks."""
    claims = CLAIMS.judge_claims(results)
    checks = tabulate_details(claims).reindex(columns=["Claim", *DETAIL_COLUMNS])
    return claims, (
        ClaimList(claims, f"claims{suffix}"),
        Table(f"checks{suffix}", "Every check, with its interval.", checks),
    )


def _build_check_section(table: Table) -> Section:
    return Section("The checks behind the verdicts", [_CHECKS_TEXT, table])


def _build_comparison_tables(results: ApwgnnResults, suffix: str) -> list[Table]:
    """Build the paper's Tables 1 and 2, with `suffix` on their file names."""
    algorithms = design.PAPER_ALGORITHMS
    return [
        tables.build_success_table(f"table1_success{suffix}", "Table 1a.", results, algorithms),
        tables.build_rank_table(f"table1_ranks{suffix}", "Table 1b.", results),
        tables.build_significance_table(
            f"table2_tests{suffix}", "Table 2.", results, design.BASELINES
        ),
    ]


def _build_figure_blocks(results: ApwgnnResults, figure_directory: Path) -> list[Image | Section]:
    """Return the page blocks of Figures 3 to 5, and the table of final errors."""
    trajectory_image = Image(
        figure_directory / "figure3_paths.png",
        "Figure 3. The log10 error on instance 1, and the path of AP-WGNN's best point.",
    )
    first_image, *other_images = (
        Image(
            figure_directory / f"figure4_convergence_D{dim}.png",
            f"Figure 4. Median error at D = {dim}, with quartiles.",
        )
        for dim in results.list_coordinates("dim")
    )
    steps_image = Image(
        figure_directory / "figure5_training_steps.png",
        f"Figure 5. AP-WGNN's error after {int(results.grid.budget.max()):,} evaluations, by the"
        " training steps of its two networks.",
    )
    error_table = tables.build_error_table("errors", results, design.PAPER_ALGORITHMS)
    return [
        *([trajectory_image] if 2 in results.list_coordinates("dim") else []),
        first_image,
        Section("Other dimensions, and final errors", [*other_images, error_table]),
        steps_image,
    ]


def _build_extra_blocks(
    results: ApwgnnResults, figure_directory: Path
) -> list[Image | Table | Section]:
    """Build the figure and tables that the paper lacks."""
    runtimes = Image(
        figure_directory / "runtime_distributions.png",
        "Runtime distributions (ECDF) over all functions and runs, for 51 targets of the error from"
        " 100 down to 1e-8. As in COCO, a run that stops without reaching a target is followed by"
        " others drawn at random, as if it were restarted.",
    )
    if design.UNCLUSTERED not in results.list_coordinates("algorithm"):
        return [runtimes]
    names = (design.AP_WGNN, *design.EXTRAS)
    return [
        runtimes,
        tables.build_success_table("extras_success", "Extras.", results, names),
        tables.build_significance_table("extras_tests", "Extras.", results, design.EXTRAS),
        Section("Final errors", [tables.build_error_table("extras_errors", results, names)]),
    ]
