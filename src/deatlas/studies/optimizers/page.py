"""The study's report."""

from pathlib import Path

from deatlas.reporting.page import Block, Image, Link, Page, Section
from deatlas.studies import bundled_comparison, papers
from deatlas.studies.optimizers import tables
from deatlas.studies.optimizers.answers import QUESTIONS, format_answers, format_summary
from deatlas.studies.optimizers.results import OptimizersResults

_SCOPE_TEXT = (
    "The paper ends by asking whether its result holds for other algorithms, and at what contrast"
    " the best setting becomes a usable guide. We swept each optimiser over a grid of its settings"
    " on two suites, which gives an atlas for each pair. The paper's catalogue has means of small"
    " tiles of coordinates, solved to 1% of their range. BBOB has shifted and mostly rotated"
    " functions, solved to 1e-8. A function's profile is the share of runs that converge at each"
    " setting, and its argmin the setting of least mean error. Contrast is that error over the mean"
    " of all settings, so a lower contrast is a sharper one. Stability is the share of functions"
    " with one class in every dimension D. The adjusted Rand index (ARI) is 1 for equal classes and"
    " 0 for chance. Area is the share of BBOB's 51 targets reached, averaged over log evaluations."
    " Brackets hold 95% intervals from drawing the functions again."
)
_CAPTIONS = {
    "maps": "Each atlas, as the mean over its functions, dimensions and any third setting.",
    "contrast": "Stability of the argmin's class among ever sharper contrasts. The dotted line is"
    " the paper's bar.",
    "continuum": "Each function's place on the first principal component of the profiles, from"
    " hard to easy. Classes would show as clumps.",
    "rotation": "DE's area on three functions, and below on the same ones rotated. Each map is the"
    " mean over D and populations, as a share of its best cell.",
    "edges": "The outermost setting at which half the runs converge on BBOB, as a mean over"
    " functions and D, beside the bound from theory. Each point rests only on the functions that"
    " are solved there, which at the ends of an axis can be one or two.",
}
_DEFAULTS_TEXT = (
    "The other defaults are settings of our own kernels. DE/rand/1/bin has F = 0.5, cr = 0.9 and 64"
    " points. SciPy's is best1bin with cr = 0.7 and 15 D points, updated in place; F is 0.75, where"
    " SciPy draws it from 0.5 to 1, and there is no early stop or polish. Clerc and Kennedy's swarm"
    " has w = 0.7298, c = 1.496 and 40 particles. Tanabe and Fukunaga's L-SHADE has 18 D points and"
    " p = 0.11. Hansen's CMA-ES has 4 + 3 ln D points and here a first step of 0.2; IPOP doubles"
    " them at each restart."
)


def build_page(
    table_directory: Path, figure_directory: Path, bundled_directory: Path | None = None
) -> Page:
    """Build the report from the tables in `table_directory` and the images in `figure_directory`.

    If `bundled_directory` is given, the report also compares these results with the ones there.
    """
    results = OptimizersResults(table_directory)
    images: dict[str, list[Block]] = {
        name: [Image(path, caption)] if (path := figure_directory / f"{name}.png").exists() else []
        for name, caption in _CAPTIONS.items()
    }
    comparison_findings, comparison_sections = bundled_comparison.compare_with_bundled_run(
        table_directory, bundled_directory, bundled_comparison.compare_atlases
    )
    class_section = Section("Each function's class", tables.build_class_tables(results))
    atlas_link = Link("Explore every function's maps, definition and numbers", "../atlas.html")
    sections = [
        Section("The atlases", [atlas_link, *images["maps"]]),
        Section("1. Contrast", [*images["contrast"], *tables.build_contrast_tables(results)]),
        Section(
            "2. Stability and agreement", [*tables.build_stability_tables(results), class_section]
        ),
        Section(
            "3. Classes or a continuum",
            [*images["continuum"], tables.build_continuum_table(results)],
        ),
        Section(
            "4. Landscapes and rotation",
            [*tables.build_landscape_tables(results), *images["rotation"]],
        ),
        Section("5. Theory", [*images["edges"], tables.build_edge_table(results)]),
        Section(
            "6. Settings and defaults",
            [
                tables.build_defaults_table(results),
                _DEFAULTS_TEXT,
                *_describe_nearest_neighbor_gain(results),
                tables.build_effect_table(results),
            ],
        ),
        *comparison_sections,
        Section("Settings", [tables.build_settings_table(results)]),
    ]
    numbered = enumerate(zip(QUESTIONS, format_answers(results), strict=True), 1)
    findings = [
        f"Question {number}. {question} {answer}" for number, (question, answer) in numbered
    ]
    question = "Does the taxonomy hold for other optimisers, and on rotated functions?"
    return Page(
        question,
        papers.TAXONOMY,
        format_summary(results),
        _SCOPE_TEXT,
        findings + comparison_findings,
        sections,
    )


def _describe_nearest_neighbor_gain(results: OptimizersResults) -> list[str]:
    """Return a paragraph, if estimated, on the gain from the most similar function's settings."""
    if not results.estimates.has_value("area.gain", "neighbour"):
        return []
    gain = results.estimates.get("area.gain", "neighbour").to_interval("+.3f")
    return [
        "Could a function borrow its settings from a like one? Giving each the best DE settings of"
        f" the other function whose map is most like its own changes its area by {gain} against"
        f" the single best default, which is {'a' if gain.low > 0 else 'no'} clear gain. BBOB has"
        " near twins, which favours borrowing; docs/open-questions.md judges this, and the"
        " defaults above, on real fits."
    ]
