"""The taxonomy under a `method` other than DE: `build_taxonomy` of the stored runs."""

from deatlas.pipeline.stages import bind_method_report

PLANNER.superseded_paths["taxonomy"] = [*PAPER_TABLES, "results/taxonomy/sheets"]


use rule stage from base as taxonomy_analysis with:
    """Collect the runs into tables."""
    input:
        PLANNER.require_sweeps("taxonomy"),
    output:
        table_directory=list_files(
            "results/taxonomy",
            *("runs.parquet", "cells.csv", "formulas.csv", "settings.json"),
        ),
    params:
        stage=StudyStage(TaxonomyStudy.bind_run_tables),
    resources:
        mem_mb=lambda wildcards: STUDIES["taxonomy"].estimate_analysis_memory_mb(),
        runtime=10,


use rule stage from base as taxonomy_report with:
    """Classify the functions, and write the report."""
    input:
        REPORT_DEPENDENCIES,
        runs_path="results/taxonomy/runs.parquet",
        landscape_directory=LANDSCAPE_FILES,
    output:
        classes_path="results/taxonomy/classes.csv",
        figure_directory=declare_figures("results/taxonomy/figures", "Taxonomy: figures"),
        report_directory=declare_report("results/taxonomy", "Taxonomy"),
    params:
        stage=StudyStage(bind_method_report),
    resources:
        mem_mb=lambda wildcards: STUDIES["taxonomy"].estimate_analysis_memory_mb(),
        runtime=30,
