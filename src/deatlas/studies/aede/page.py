"""The study's report, and its tables as CSV and LaTeX."""

from functools import partial
from pathlib import Path

from deatlas.reporting.claims import ClaimList, format_verdict_counts
from deatlas.reporting.page import Image, Page, Section
from deatlas.studies import bundled_comparison, papers
from deatlas.studies.aede import design, tables
from deatlas.studies.aede.claims import CLAIMS, MIN_SEEDS, explain_untestable
from deatlas.studies.aede.results import FINAL_ERROR, AedeResults, count_outcomes, format_outcomes
from deatlas.studies.settings_table import build_settings_table


def build_page(
    table_directory: Path, figure_directory: Path, bundled_directory: Path | None = None
) -> Page:
    """Build the report from the tables in `table_directory` and the images in `figure_directory`.

    If `bundled_directory` is given, the report also compares these results with the ones there.
    """
    results = AedeResults(table_directory)
    claims = CLAIMS.judge_claims(results)
    sections = [
        Section("Claims", [ClaimList(claims)]),
        *_build_paper_sections(results, figure_directory),
    ]
    sections.append(_build_migrant_section(results, figure_directory))
    findings = [
        f"Of the paper's nine claims: {format_verdict_counts(claims)}."
        f" {explain_untestable(results)}",
        *(_describe_comparison(results, name, base) for name, base in design.PAIRS.items()),
        _describe_migrants(results),
    ]
    if design.PCA in results.algorithms:
        sections += _build_extra_sections(results)
        findings += [
            _describe_comparison(results, "L-AEDE", control) for control in design.CONTROLS
        ]
        variant_signs = tables.run_sensitivity_tests(results).holm_sign
        findings.append(
            f"Against L-AEDE as it is, a change of one choice {format_outcomes(variant_signs)}."
        )
    if results.seed_count < MIN_SEEDS:
        findings.append("With so few seeds, a tie says little: the tests have hardly any power.")
    comparison_findings, comparison_sections = bundled_comparison.compare_with_bundled_run(
        table_directory,
        bundled_directory,
        partial(bundled_comparison.compare_final_errors, column=FINAL_ERROR),
    )
    sections += [*comparison_sections, Section("Settings", [build_settings_table(table_directory)])]
    title = "Does an autoencoder help differential evolution?"
    findings += comparison_findings
    return Page(
        title, papers.AEDE, _format_answer(results), _describe_scope(results), findings, sections
    )


def _format_answer(results: AedeResults) -> str:
    """Return the paragraph on whether the autoencoder helps, with its wins, losses and ties."""
    signs = [
        results.compare_algorithms(name, base).holm_sign for name, base in design.PAIRS.items()
    ]
    wins, losses, ties = map(sum, zip(*map(count_outcomes, signs), strict=True))
    if results.seed_count < MIN_SEEDS:
        opening = "This run has too few seeds to tell."
    elif wins > losses:
        opening = "Yes, in our reconstruction."
    else:
        opening = "No, not in our reconstruction."
    return (
        f"{opening} In {wins + losses + ties} comparisons with the same optimiser without an"
        f" autoencoder, the one with it ends significantly ahead in {wins}, behind in {losses},"
        f" and level in {ties}."
    )


def _describe_scope(results: AedeResults) -> str:
    """Describe what was run, and define the page's terms."""
    return (
        "AEDE runs two searches side by side: one on the function's own coordinates, and one on the"
        " d codes of an autoencoder that is trained on the population. Its base optimiser is SRTDE,"
        " a differential evolution that adapts to its rate of success. The prefix L- marks a"
        " population that shrinks. Holm's correction allows for testing many problems at once."
        f" Seeds: {results.seed_count}. Evaluations in a run: {results.budget:,}. Functions are"
        " from CEC 2017 (f) and CEC 2022 (F). Errors below 1e-8 count as 0. The paper leaves"
        " several settings open, so a verdict concerns our reading of it."
    )


def _describe_comparison(results: AedeResults, first: str, second: str) -> str:
    """Describe the error ratio and test outcomes of the algorithm `first` against `second`."""
    early, final = (
        format_outcomes(results.compare_algorithms(first, second, column).holm_sign)
        for column in ("error_10", "error_100")
    )
    return (
        f"{first} ends with {10 ** results.compute_log_ratios(first, second).mean():.2g} times the"
        f" error of {second}, in geometric mean over the ten problems. After Holm's correction it"
        f" {final}; at 10% of the budget it {early}."
    )


def _describe_migrants(results: AedeResults) -> str:
    """Return sentences on the mean counts of migrants that L-AEDE is offered and accepts."""
    counts = tables.count_migrants(results).query("Algorithm == 'L-AEDE'")
    offered_count, accepted_count, early_count = counts.iloc[:, 2:].mean()
    return (
        f"In an average run, the latent search offers L-AEDE's population {offered_count:.0f}"
        f" points, or migrants. It keeps {accepted_count:.0f}, {early_count:.0f} of them in the"
        " first quarter."
    )


def _build_paper_sections(results: AedeResults, figure_directory: Path) -> list[Section]:
    """Build the sections that repeat the paper's tables and figures."""
    band_caption = "Lines are medians over seeds, and bands reach to the quartiles."
    return [
        Section(
            "The four algorithms",
            [
                "L-SRTDE shrinks its population from 200 to 4, and SRTDE does not. L-AEDE and AEDE"
                " add to them a search among an autoencoder's codes, with d = 5 at D = 20 and"
                " d = 10 at D = 100.",
                Image(figure_directory / "convergence.png", f"The four algorithms. {band_caption}"),
                tables.build_outcome_count_table(results),
                "Some printed values are doubtful. An impossible one lies below the function's"
                " optimum, an inconsistent one contradicts another table, and a suspect one is"
                " possible but unlikely. data/published/aede_tables.csv gives each reason.",
                tables.build_algorithm_table(results, 4, "min"),
                tables.build_algorithm_table(results, 5, "mean"),
                "Cliff's delta is the chance that a run of the first algorithm beats one of the"
                " second, less the chance that it loses.",
                tables.build_significance_table(results),
            ],
        ),
        Section(
            "Latent size",
            [
                tables.build_latent_dim_table(results, 2, ("min", "median")),
                tables.build_latent_dim_table(results, 3, ("mean", "std")),
                Image(
                    figure_directory / "figure3.png",
                    "Figure 3. L-AEDE's two subpopulations before each merge: medians over seeds."
                    " On this log axis a steady distance is a steady ratio, not a steady gap.",
                ),
                Image(
                    figure_directory / "figure4.png",
                    f"Figure 4. L-AEDE by latent size. {band_caption}",
                ),
            ],
        ),
    ]


def _build_migrant_section(results: AedeResults, figure_directory: Path) -> Section:
    return Section(
        "Migrants",
        [
            "The latent search acts on a run only through the decoded points that enter the top"
            " population at a merge. In a cycle that keeps none, its evaluations are wasted.",
            Image(
                figure_directory / "migrants.png", "Migrants kept at each merge: means over seeds."
            ),
            tables.build_migrant_table(results),
        ],
    )


def _build_extra_sections(results: AedeResults) -> list[Section]:
    """Build the sections that the paper lacks: controls, and sensitivity to our settings."""
    return [
        Section(
            "Controls",
            [
                "Principal components of the same number replace the autoencoder. The network earns"
                " its training time only if it beats this linear map.",
                tables.build_control_table(results, "control_pca", design.PCA),
                "Without any latent search, L-AEDE is L-SRTDE from the same Latin hypercube. This"
                " separates the autoencoder's effect from that of the different start.",
                tables.build_control_table(results, "control_no_latent", design.NO_LATENT),
            ],
        ),
        Section(
            "Sensitivity to our choices",
            [
                "The paper gives neither the evaluations of a cycle nor the fraction of migrants,"
                " and its equation 10, the latent share, can be read with min or with max.",
                "By default the latent population ends with at most 12 points, so migrant_fraction"
                " matters only once it allows fewer. With latent_end_fraction=1 it keeps up to 50.",
                tables.build_sensitivity_table(results),
            ],
        ),
    ]
