"""Does an autoencoder help DE? See docs/aede.md."""

from deatlas.studies.aede.plan import AedeStudy


rule aede:
    input:
        "results/aede/report.html",
        "results/aede/iohprofiler",
        SITE_INDEX,


use rule stage from base as aede_sweep with:
    """Run AEDE and its baselines."""
    output:
        shard_list_path=PLANNER.get_shard_list_pattern("aede"),
    params:
        stage=SweepStage(),
    resources:
        **PLANNER.get_sweep_resources("aede"),


use rule stage from base as aede_summary with:
    """Reduce the AEDE study's runs to tables."""
    input:
        PLANNER.require_sweeps("aede"),
    output:
        table_directory=list_files(
            "results/aede",
            *("settings.json", "runs.csv", "curves.csv", "cycles.csv"),
        ),
    params:
        stage=StudyStage(AedeStudy.bind_summary),


use rule stage from base as aede_iohprofiler with:
    """Export the AEDE study's runs for IOHanalyzer."""
    input:
        PLANNER.require_sweeps("aede"),
    output:
        export_directory=directory("results/aede/iohprofiler"),
    params:
        stage=StudyStage(AedeStudy.bind_export),


use rule stage from base as aede_figures with:
    """Draw the AEDE study's figures."""
    input:
        table_directory=rules.aede_summary.output,
    output:
        figure_directory=declare_figures("results/aede/figures", "AEDE: figures"),
    params:
        stage=StudyStage(ReportStudy.bind_figures),


use rule stage from base as aede_report with:
    """Write the report on AEDE."""
    input:
        REPORT_DEPENDENCIES,
        table_directory=rules.aede_summary.output,
        figure_directory=rules.aede_figures.output.figure_directory,
        bundled_directory=list_bundled_files("aede"),
    output:
        report_directory=declare_report("results/aede", "AEDE"),
    params:
        stage=StudyStage(bind_report),
