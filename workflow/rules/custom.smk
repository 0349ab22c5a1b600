"""Any optimiser on any functions. See docs/optimizers.md."""

from deatlas.studies.custom.plan import CustomStudy


rule custom:
    input:
        "results/custom/figures",
        "results/custom/iohprofiler",
        SITE_INDEX,


use rule stage from base as custom_sweep with:
    """Run the optimiser over its grid."""
    output:
        shard_list_path=PLANNER.get_shard_list_pattern("custom"),
    params:
        stage=SweepStage(),
    resources:
        **PLANNER.get_sweep_resources("custom"),


use rule stage from base as custom_tables with:
    """Collect the runs into tables."""
    input:
        PLANNER.require_sweeps("custom"),
    output:
        table_directory=list_files(
            "results/custom",
            *("runs.parquet", "cells.csv", "formulas.csv", "settings.json"),
        ),
    params:
        stage=StudyStage(CustomStudy.bind_tables),
    resources:
        mem_mb=lambda wildcards: STUDIES["custom"].estimate_table_memory_mb(),
        runtime=10,


use rule stage from base as custom_figures with:
    """Draw the maps and runtime distributions."""
    input:
        runs_path="results/custom/runs.parquet",
    output:
        figure_directory=directory("results/custom/figures"),
    params:
        stage=StudyStage(CustomStudy.bind_figures),
    resources:
        mem_mb=lambda wildcards: STUDIES["custom"].estimate_table_memory_mb(),
        runtime=30,


use rule stage from base as custom_iohprofiler with:
    """Export the runs for IOHanalyzer."""
    input:
        runs_path="results/custom/runs.parquet",
    output:
        export_directory=directory("results/custom/iohprofiler"),
    params:
        stage=StudyStage(CustomStudy.bind_export),
    resources:
        mem_mb=lambda wildcards: STUDIES["custom"].estimate_table_memory_mb(),
        runtime=30,
