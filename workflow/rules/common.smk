"""Validates the configuration, and defines what the rule files share."""

from pathlib import Path

from deatlas.pipeline.config_validation import validate_config_file
from deatlas.pipeline.planner import SITE_INDEX, Planner
from deatlas.pipeline.snakemake_internals import WorkflowAdapter, make_interpreter_shell_safe
from deatlas.pipeline.stages import SiteStage, StudyStage, SweepStage, bind_report
from deatlas.reporting.page import TEMPLATE_DIRECTORY
from deatlas.results.loader import list_bundled_files
from deatlas.studies.registry import DEFAULT_STUDY_NAME, REPORTS
from deatlas.studies.study import ReportStudy
from deatlas.utils.errors import exit_on_error

WORKFLOW = WorkflowAdapter(workflow)
DEFAULT_CONFIG_PATH = Path(workflow.basedir, "workflow", "config.yaml")
with exit_on_error():
    for config_path in (DEFAULT_CONFIG_PATH, *WORKFLOW.config_paths):
        validate_config_file(config_path)


configfile: DEFAULT_CONFIG_PATH


make_interpreter_shell_safe()
PLANNER = Planner(WORKFLOW, config)
STUDIES = PLANNER.config.studies
PUBLISHED_VALUES = list_bundled_files("published")
REPORT_DEPENDENCIES = [*sorted(TEMPLATE_DIRECTORY.iterdir()), *PUBLISHED_VALUES]


module base:
    snakefile:
        "base.smk"
    config:
        config


wildcard_constraints:
    study="|".join(STUDIES),


def list_files(directory_path, *names):
    return [f"{directory_path}/{name}" for name in names]


def declare_figures(directory_path, category):
    """Return a directory output whose images `snakemake --report` lists under `category`."""
    return report(directory(directory_path), patterns=["{name}.png"], category=category)


def declare_report(directory_path, category=None):
    """Return a report's outputs. With a `category`, `snakemake --report` includes the page."""
    page = f"{directory_path}/report.html"
    tables = directory(f"{directory_path}/tables")
    return [report(page, category=category) if category else page, tables]


def declare_site(directory_path):
    pages = list_files(directory_path, "index.html", "atlas.html")
    return [*pages, directory(f"{directory_path}/atlas")]


onstart:
    PLANNER.handle_start(logger.info)


onsuccess:
    PLANNER.handle_success(logger.info)
