"""Does the taxonomy hold for other optimisers, and on BBOB? See docs/open-questions.md."""

from deatlas.studies.optimizers.plan import OptimizersStudy


rule optimizers:
    input:
        "results/optimizers/report.html",
        SITE_INDEX,


use rule stage from base as optimizers_sweep with:
    """Run an optimiser over its grid."""
    output:
        shard_list_path=PLANNER.get_shard_list_pattern("optimizers"),
    params:
        stage=SweepStage(),
    resources:
        **PLANNER.get_sweep_resources("optimizers"),


use rule stage from base as optimizers_landscapes with:
    """Compute the landscape features of BBOB."""
    output:
        features_path="results/optimizers/features.csv",
        surfaces_path="results/optimizers/surfaces.parquet",
        samples_path="results/optimizers/samples.npz",
    params:
        stage=StudyStage(OptimizersStudy.bind_landscapes),


use rule stage from base as optimizers_cells with:
    """Score each cell."""
    input:
        PLANNER.require_sweeps("optimizers"),
        list_bundled_files("taxonomy"),
    output:
        table_directory=list_files(
            "results/optimizers",
            *("settings.json", "cells.parquet", "references.csv", "formulas.csv"),
        ),
    params:
        stage=StudyStage(OptimizersStudy.bind_cells),


use rule stage from base as optimizers_analysis with:
    """Answer the six questions, with intervals."""
    input:
        cell_directory=[
            rules.optimizers_cells.output,
            rules.optimizers_landscapes.output.features_path,
        ],
    output:
        table_directory=list_files("results/optimizers", "estimates.csv", "classes.csv"),
    params:
        stage=StudyStage(OptimizersStudy.bind_analysis),


use rule stage from base as optimizers_figures with:
    """Draw the optimisers' figures."""
    input:
        table_directory=[rules.optimizers_cells.output, rules.optimizers_analysis.output],
    output:
        figure_directory=declare_figures("results/optimizers/figures", "Optimisers: figures"),
    params:
        stage=StudyStage(ReportStudy.bind_figures),


use rule stage from base as optimizers_report with:
    """Write the report on the optimisers."""
    input:
        REPORT_DEPENDENCIES,
        table_directory=[rules.optimizers_cells.output, rules.optimizers_analysis.output],
        figure_directory=rules.optimizers_figures.output.figure_directory,
        bundled_directory=list_bundled_files("optimizers"),
    output:
        report_directory=declare_report("results/optimizers", "Optimisers"),
    params:
        stage=StudyStage(bind_report),
