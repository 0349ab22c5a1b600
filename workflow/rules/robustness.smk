"""Does the taxonomy survive variants of DE? See docs/taxonomy.md."""

from deatlas.studies.robustness.plan import RobustnessStudy


rule robustness:
    input:
        "results/robustness/report.html",
        SITE_INDEX,


use rule stage from base as robustness_sweep with:
    """Run each variant of DE over the grid."""
    output:
        shard_list_path=PLANNER.get_shard_list_pattern("robustness"),
    params:
        stage=SweepStage(),
    resources:
        **PLANNER.get_sweep_resources("robustness"),


use rule stage from base as robustness_analysis with:
    """Classify the functions under each variant."""
    input:
        PLANNER.require_sweeps("robustness"),
        PUBLISHED_VALUES,
        list_bundled_files("taxonomy"),
    output:
        table_directory=list_files(
            "results/robustness",
            *("settings.json", "variants.csv", "classes.csv", "argmins.csv", "profiles.csv"),
        ),
    params:
        stage=StudyStage(RobustnessStudy.bind_analysis),
    resources:
        mem_mb=lambda wildcards: STUDIES["robustness"].estimate_analysis_memory_mb(),
        runtime=10,


use rule stage from base as robustness_figures with:
    """Draw the variants' figures."""
    input:
        table_directory=rules.robustness_analysis.output,
    output:
        figure_directory=declare_figures("results/robustness/figures", "Robustness: figures"),
    params:
        stage=StudyStage(ReportStudy.bind_figures),


use rule stage from base as robustness_report with:
    """Write the report on robustness."""
    input:
        REPORT_DEPENDENCIES,
        table_directory=rules.robustness_analysis.output,
        figure_directory=rules.robustness_figures.output.figure_directory,
        bundled_directory=list_bundled_files("robustness"),
    output:
        report_directory=declare_report("results/robustness", "Robustness"),
    params:
        stage=StudyStage(bind_report),
