"""The stage that writes report.html, and its tables as CSV and LaTeX."""

from pathlib import Path

from deatlas.analysis.feature_tables import SELF_DEFINED_FEATURES
from deatlas.reporting.claims import ClaimList
from deatlas.reporting.page import Image, Link, Page, Section
from deatlas.reporting.tables import Table
from deatlas.reporting.taxonomy.findings import MIN_SEEDS
from deatlas.studies import bundled_comparison, papers
from deatlas.studies.settings_table import build_settings_table
from deatlas.studies.taxonomy import tables
from deatlas.studies.taxonomy.claims import judge_claims
from deatlas.studies.taxonomy.findings import format_answer, iterate_findings
from deatlas.studies.taxonomy.results import TaxonomyResults

_CAPTIONS = {
    "atlas": "Each function's convergence profile. In each class, the easiest comes first.",
    "axes": "The share of runs that converged along each further axis. Every map over (F, cr)"
    " shows the mean over these axes, or their least expected running time.",
    "class_maps": "The mean profile and the median expected running time (ERT) over functions and"
    " D. Grey cells solved fewer than half of them.",
    "dendrogram": "UPGMA on the profiles, each cell standardised over the functions.",
    "argmins": "The cells of least mean best value. Dotted lines part the four argmin classes.",
    "stability": "Stability with 95% intervals. The dotted line is the paper's bar. A taxonomy that"
    " puts nearly all functions in one class is stable for that reason alone: see the class sizes.",
    "predictors": "Single features, split at their best quantile or their median. A star marks"
    " our own definition, of a feature that the paper only names.",
    "features": "The 15 landscape (ELA) features, averaged over D. A star marks our own"
    " definition.",
    "trees": "Left: how trees that need no DE run agree with the profile classes. Right: the"
    " study's best predictor.",
    "mmd": "The maximum mean discrepancy (MMD) between every two functions, in the order of the"
    " atlas. Alike functions make dark squares on the diagonal.",
}
_CHOICES = (
    "The paper does not list its functions: the catalogue is a reconstruction. It also leaves open"
    " how DE picks donors, updates the population, treats the bounds and stops. The table gives"
    " what was used, and the target robustness tries the alternatives.",
    "A function's argmin class is its commonest over D, or else that of the middle D. k-means takes"
    " each function's mean argmin. For stability, each D is clustered alone and its clusters are"
    " matched one to one to the pooled classes. Nearest centre is the milder reading, and the one"
    " used for k-means.",
    "Contrast is averaged over functions and D. The plateau is the share of cells whose mean best"
    " value is below the threshold.",
    "MMD compares the points (x, f(x)), or f(x) alone, on one shared uniform sample. The paper only"
    " names nine of its 15 landscape features, and its NBC ratio does not depend on f. We defined"
    f" those ten, and mark them with a star: {', '.join(SELF_DEFINED_FEATURES)}.",
    "Intervals resample whole seeds, since all cells share them. They do not cover the choice of"
    " functions or of the landscape sample. Where resampling moves an interval off its estimate,"
    " the interval is widened to hold it. cells.csv has a Wilson interval for every cell.",
    "In choosing the quickest cell, a problem that a cell never solved costs it one budget more"
    " than all its runs spent. Problems that no cell solved are left out.",
)


def build_page(
    table_directory: Path, figure_directory: Path, bundled_directory: Path | None = None
) -> Page:
    """Return the taxonomy's report, compared with `bundled_directory` if that is given."""
    results = TaxonomyResults(table_directory)
    settings, (claims, figures) = results.settings, judge_claims(results)
    de, estimates = settings["de"], results.estimates
    image = {
        name: Image(figure_directory / f"{name}.png", caption)
        for name, caption in _CAPTIONS.items()
    }
    extra_images = [image["axes"]] if results.extra_axes else []
    best_cuts = estimates["best_cuts.stability"]
    agreement, compared = bundled_comparison.compare_with_bundled_run(
        table_directory,
        bundled_directory,
        bundled_comparison.compare_cells,
        bundled_comparison.compare_classes,
    )
    sections = [
        Section(
            "Atlas",
            [
                Link("Explore every function's maps, definition and numbers", "../atlas.html"),
                image["atlas"],
                *extra_images,
                tables.tabulate_classes(results),
                Section("The tree of profiles", [image["dendrogram"]]),
                Section(
                    "Each function's class and its support", [tables.tabulate_functions(results)]
                ),
            ],
        ),
        Section(
            "Speed of convergence",
            [
                image["class_maps"],
                tables.tabulate_fastest_cells(results, per_function=False),
                Section(
                    "For each function", [tables.tabulate_fastest_cells(results, per_function=True)]
                ),
            ],
        ),
        Section(
            "Argmins",
            [
                f"The best cell's mean is {estimates['contrast'].format('.2f')} of the mean of all"
                f" cells (the contrast; 1 is none), and {estimates['plateau'].format('.0%')} of"
                " cells have a mean below the threshold."
                + " Runs stop at the threshold, so among cells that always converge the argmin is"
                " decided by how far the last step overshoots it." * (de["stop"] is True),
                image["argmins"],
                Section(
                    "The argmin taxonomies against the bars",
                    [tables.tabulate_local_descriptors(results)],
                ),
                Section("For each function", [tables.tabulate_argmins(results)]),
            ],
        ),
        Section(
            "Stability",
            [
                image["stability"],
                f"The most stable cut reaches {estimates['best_cuts.stability'].format('.0%')}."
                + f" Shuffling the functions at each D gives p = {best_cuts.p:.3f} for that"
                " maximum." * (len(settings["dims"]) > 1),
                Section("Argmins against profiles", [tables.tabulate_local_and_global(results)]),
                Section("The 16 threshold pairs", [tables.tabulate_cut_pairs(results)]),
            ],
        ),
        Section(
            "Landscapes",
            [
                image["predictors"],
                Section(
                    "Each feature as a predictor", [tables.tabulate_predictors(results, "ela")]
                ),
                Section(
                    "Features, trees and MMD", [image["features"], image["trees"], image["mmd"]]
                ),
                _build_pflacco_section(results),
            ],
        ),
        Section(
            "Claims",
            [
                "A claim is reproduced if our whole 95% interval lies within the tolerance of every"
                " published value, and not reproduced if one lies wholly outside. Verdicts need"
                f" the whole catalogue, the paper's settings and {MIN_SEEDS} seeds, and use no"
                " other function. A quantity that we had to define is always inconclusive.",
                ClaimList(claims),
                Section("The figures behind the claims", [figures]),
            ],
        ),
        *compared,
        Section(
            "Sheets to print",
            [Section("Each function's surface and maps, as PDF", _list_sheet_links(results))],
        ),
        Section(
            "Settings and our choices",
            [*_CHOICES, Section("Every setting", [build_settings_table(table_directory)])],
        ),
    ]
    tolerance = _format_values(results.tolerance, "g")
    converged = f"its value, scaled to the function's range, is below {tolerance}"
    if "target" in de:
        converged = f"its error, f - f_min, is below {tolerance}"
    scope = (
        f"DE ({_format_values(de['strategy'], '')}) on {len(results.names)} functions at D ="
        f" {', '.join(map(str, settings['dims']))}, for {len(results.grid)} settings of the"
        f" differential weight F and the crossover rate cr, with {settings['seeds']} seeds and at"
        f" most {_format_values(de['budget'], ',')} evaluations a run. A run has converged once"
        f" {converged}. Each function of the catalogue is the mean of a formula in 2 or 4"
        " coordinates over separate tiles of coordinates, which favours a low cr. A function's"
        " profile is the share of runs that converge at each setting, and its argmin the setting"
        " of least mean error. Brackets hold 95% bootstrap intervals. The adjusted Rand index"
        " (ARI) is 1 for equal classes and 0 for chance."
    )
    question = "Which functions behave alike under differential evolution?"
    findings = [*iterate_findings(results, claims), *agreement]
    return Page(question, papers.TAXONOMY, format_answer(results), scope, findings, sections)


def _format_values(setting: object, format_spec: str) -> str:
    values = setting if isinstance(setting, list) else [setting]
    return " or ".join(format(value, format_spec) for value in values)


def _build_pflacco_section(results: TaxonomyResults) -> str | Section:
    if not results.settings["pflacco"]:
        return "pflacco was turned off."
    note = "Where pflacco has no value for a function, the median of the others stands in."
    blocks: list[str | Table] = [
        tables.tabulate_pflacco_differences(results),
        note,
        tables.tabulate_predictors(results, "pflacco"),
    ]
    return Section("pflacco: a check of our features, and its own as predictors", blocks)


def _list_sheet_links(results: TaxonomyResults) -> list[Link]:
    return [
        Link(", ".join(results.labels[row] for row in functions), f"sheets/{name}.pdf")
        for name, functions in results.sheets.items()
    ]
