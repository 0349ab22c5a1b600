"""Drawing figures/ from the bundled results in data/, and refreshing both from results/."""

from deatlas.studies.taxonomy.plan import TaxonomyStudy
from deatlas.utils.filesystem import DATA_DIRECTORY


rule figures:
    input:
        "figures/index.html",


use rule stage from base as shipped_site with:
    """Write the index and the interactive atlas."""
    input:
        [f"figures/{name}/report.html" for name in REPORTS if list_bundled_files(name)],
    output:
        site_directory=declare_site("figures"),
    params:
        stage=SiteStage(DATA_DIRECTORY),


use rule stage from base as shipped_figures with:
    """Redraw the figures."""
    input:
        table_directory=lambda wildcards: list_bundled_files(wildcards.study),
    output:
        figure_directory=directory("figures/{study}/figures"),
    params:
        stage=StudyStage(ReportStudy.bind_figures),


use rule stage from base as shipped_sheets with:
    """Redraw each function's surface and maps."""
    input:
        table_directory=lambda wildcards: list_bundled_files(wildcards.study),
    output:
        figure_directory=directory("figures/{study}/sheets"),
    params:
        stage=StudyStage(TaxonomyStudy.bind_sheets),


use rule stage from base as shipped_report with:
    """Rewrite the report."""
    input:
        REPORT_DEPENDENCIES,
        branch(evaluate("{study} == 'taxonomy'"), then=rules.shipped_sheets.output),
        table_directory=lambda wildcards: list_bundled_files(wildcards.study),
        figure_directory=rules.shipped_figures.output.figure_directory,
    output:
        report_directory=declare_report("figures/{study}"),
    params:
        stage=StudyStage(bind_report),


# Snakemake deletes a rule's outputs before it runs, so data/ must not be declared as one.
rule publish:
    localrule: True
    log:
        "results/logs/publish.log",
    conda:
        lambda wildcards: WORKFLOW.conda_environment
    script:
        "../scripts/publish.py"
