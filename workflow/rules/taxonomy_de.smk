"""The taxonomy under DE, with the paper's claims and each function's sheet."""

PLANNER.superseded_paths["taxonomy"] = ["results/taxonomy/runs.parquet"]


use rule stage from base as taxonomy_analysis with:
    """Classify the functions, with intervals."""
    input:
        PLANNER.require_sweeps("taxonomy"),
        PUBLISHED_VALUES,
        list_bundled_files("taxonomy"),
        landscape_directory=LANDSCAPE_FILES,
    output:
        table_directory=PAPER_TABLES,
    params:
        stage=StudyStage(TaxonomyStudy.bind_analysis),
    resources:
        mem_mb=lambda wildcards: STUDIES["taxonomy"].estimate_analysis_memory_mb(),
        runtime=10,


use rule stage from base as taxonomy_figures with:
    """Draw the taxonomy's figures."""
    input:
        table_directory=[rules.taxonomy_analysis.output, rules.taxonomy_landscapes.output],
    output:
        figure_directory=declare_figures("results/taxonomy/figures", "Taxonomy: figures"),
    params:
        stage=StudyStage(ReportStudy.bind_figures),


use rule stage from base as taxonomy_sheets with:
    """Draw each function's surface and maps."""
    input:
        table_directory=[rules.taxonomy_analysis.output, rules.taxonomy_landscapes.output],
    output:
        figure_directory=declare_figures("results/taxonomy/sheets", "Taxonomy: sheets"),
    params:
        stage=StudyStage(TaxonomyStudy.bind_sheets),


use rule stage from base as taxonomy_report with:
    """Write the report on the taxonomy."""
    input:
        REPORT_DEPENDENCIES,
        rules.taxonomy_sheets.output,
        table_directory=rules.taxonomy_analysis.output,
        figure_directory=rules.taxonomy_figures.output.figure_directory,
        bundled_directory=list_bundled_files("taxonomy"),
    output:
        report_directory=declare_report("results/taxonomy", "Taxonomy"),
    params:
        stage=StudyStage(bind_report),
