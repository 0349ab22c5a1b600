"""What a rule runs: its parameter `stage` is one of these objects.

Snakemake pickles the object for the job's process. It describes the job's arguments while the
workflow is planned, and runs the job on the rule's named inputs and outputs.
"""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Self, cast

from deatlas.pipeline.config import Config
from deatlas.pipeline.description import Description, describe_arguments
from deatlas.pipeline.manifest import compute_file_fingerprints
from deatlas.reporting.page import TEMPLATE_DIRECTORY
from deatlas.studies.deferred_imports import defer_imports
from deatlas.studies.registry import MENU_TITLES
from deatlas.studies.study import BoundStage, ReportStudy, Study
from deatlas.studies.taxonomy.plan import TaxonomyStudy
from deatlas.utils.fingerprint import compute_file_fingerprint

with defer_imports():
    from deatlas.pipeline.sweep_stage import run_sweep
    from deatlas.studies.report_writer import write_report
    from deatlas.studies.site import write_site

type NamedPaths = Mapping[str, Path]


@dataclass(frozen=True)
class JobKey:
    """A rule with the values of its wildcards."""

    rule_name: str
    wildcards: Mapping[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """The name of the job's manifest and of its directory of markers."""
        return ".".join([self.rule_name, *self.wildcards.values()])

    @property
    def study_name(self) -> str:
        """The wildcard `study`, or else the prefix of the rule's name, as in `aede_figures`."""
        return self.wildcards.get("study") or self.rule_name.rpartition("_")[0]


class Stage(ABC):
    @abstractmethod
    def describe_job(self, config: Config, job: JobKey) -> Description:
        """Return all that the outputs of `job` depend on, apart from its input files."""

    @abstractmethod
    def run_job(self, config: Config, job: JobKey, paths: NamedPaths) -> list[Path]:
        """Write the outputs in `paths`, and return any other files that must not change."""


@dataclass(frozen=True)
class StudyStage[StudyType: Study](Stage):
    """Calls the function that `bind` returns, with the rule's named paths as keyword arguments."""

    bind: Callable[[StudyType], BoundStage]

    @property
    def reference(self) -> str:
        """The importable name of `bind`, for the job's manifest."""
        return f"{self.bind.__module__}:{self.bind.__qualname__}"

    @classmethod
    def from_reference(cls, reference: str) -> Self:
        return cls(pkgutil.resolve_name(reference))

    def describe_study(self, study: StudyType) -> Description:
        """Describe the bound arguments and the code of the stage function."""
        bound_stage = self.bind(study)
        return describe_arguments({**bound_stage.keywords, "function": bound_stage.func})

    def describe_job(self, config: Config, job: JobKey) -> Description:
        return self.describe_study(cast("StudyType", config.studies[job.study_name]))

    def run_job(self, config: Config, job: JobKey, paths: NamedPaths) -> list[Path]:
        self.bind(cast("StudyType", config.studies[job.study_name]))(**paths)
        return []


def bind_report(study: ReportStudy) -> BoundStage:
    """Return `write_report` with the study's page builder and the site's menu titles bound.

    A plan cannot bind it, since the menu comes from the registry of plans.
    """
    return partial(write_report, build_page=study.report.build_page, menu_titles=MENU_TITLES)


def bind_method_report(study: TaxonomyStudy) -> BoundStage:
    """Bind the taxonomy's report stage for a method other than DE, as `bind_report` does."""
    return study.bind_method_report(MENU_TITLES)


class SweepStage(Stage):
    """Computes the missing runs of the study's job that the wildcard `job` names."""

    def describe_job(self, config: Config, job: JobKey) -> Description:
        # A task's description covers the code that its runs pass through.
        sweep_job = config.studies[job.study_name].jobs[job.wildcards["job"]]
        return describe_arguments({"seeds": sweep_job.seeds, "tasks": sweep_job.tasks})

    def run_job(self, config: Config, job: JobKey, paths: NamedPaths) -> list[Path]:
        name = job.wildcards["job"]
        return run_sweep(name, config.studies[job.study_name].jobs[name], paths["shard_list_path"])


@dataclass(frozen=True)
class SiteStage(Stage):
    """Writes the index and the interactive atlas of whichever studies `source_directory` holds."""

    source_directory: Path

    def describe_job(self, config: Config, job: JobKey) -> Description:
        """Describe the studies' tables, the templates, the menu and the code of `write_site`."""
        table_paths = [
            path
            for study_name in config.studies
            for pattern in ("*.csv", "*.json", "*.parquet", "tables/answer.csv")
            for path in sorted((self.source_directory / study_name).glob(pattern))
        ]
        template_paths = sorted(TEMPLATE_DIRECTORY.iterdir())
        arguments = {
            "a study's table": compute_file_fingerprints(table_paths),
            "a template": list(map(compute_file_fingerprint, template_paths)),
            "the menu": MENU_TITLES,
            "function": write_site,
        }
        return describe_arguments(arguments)

    def run_job(self, config: Config, job: JobKey, paths: NamedPaths) -> list[Path]:
        write_site(self.source_directory, paths["site_directory"], MENU_TITLES)
        return []
