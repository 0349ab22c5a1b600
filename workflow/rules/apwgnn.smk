"""Does a generative optimiser beat the classic ones? See docs/apwgnn.md."""

from deatlas.studies.apwgnn.plan import ApwgnnStudy


rule apwgnn:
    input:
        "results/apwgnn/report.html",
        "results/apwgnn/iohprofiler",
        SITE_INDEX,


use rule stage from base as apwgnn_sweep with:
    """Run AP-WGNN and its baselines."""
    output:
        shard_list_path=PLANNER.get_shard_list_pattern("apwgnn"),
    params:
        stage=SweepStage(),
    resources:
        **PLANNER.get_sweep_resources("apwgnn"),


use rule stage from base as apwgnn_summary with:
    """Reduce the AP-WGNN study's runs to tables."""
    input:
        PLANNER.require_sweeps("apwgnn"),
    output:
        table_directory=list_files(
            "results/apwgnn",
            *("settings.json", "runs.csv", "grid.csv", "curves.parquet", "paths.parquet"),
            *("surfaces.parquet",),
        ),
    params:
        stage=StudyStage(ApwgnnStudy.bind_summary),


use rule stage from base as apwgnn_iohprofiler with:
    """Export the AP-WGNN study's runs for IOHanalyzer."""
    input:
        PLANNER.require_sweeps("apwgnn"),
    output:
        export_directory=directory("results/apwgnn/iohprofiler"),
    params:
        stage=StudyStage(ApwgnnStudy.bind_export),


use rule stage from base as apwgnn_figures with:
    """Draw the AP-WGNN study's figures."""
    input:
        table_directory=rules.apwgnn_summary.output,
    output:
        figure_directory=declare_figures("results/apwgnn/figures", "AP-WGNN: figures"),
    params:
        stage=StudyStage(ReportStudy.bind_figures),


use rule stage from base as apwgnn_report with:
    """Write the report on AP-WGNN."""
    input:
        REPORT_DEPENDENCIES,
        table_directory=rules.apwgnn_summary.output,
        figure_directory=rules.apwgnn_figures.output.figure_directory,
        bundled_directory=list_bundled_files("apwgnn"),
    output:
        report_directory=declare_report("results/apwgnn", "AP-WGNN"),
    params:
        stage=StudyStage(bind_report),
