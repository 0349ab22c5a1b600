"""The base classes of a study's plan: its settings, its tasks and the arguments of its stages."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import ClassVar

from deatlas.engine.task import Task
from deatlas.reporting.page import Page
from deatlas.studies.directories import RESULTS_DIRECTORY
from deatlas.studies.partitioning import SweepJob, partition_tasks
from deatlas.studies.shared_settings import SharedSettings
from deatlas.utils.validation import Settings

# A stage function with all arguments bound except its rule's named inputs and outputs.
type BoundStage = partial[None]
type PageBuilder = Callable[[Path, Path, Path | None], Page]


class Study(ABC):
    """A study's plan under one configuration. Creating it is cheap: tasks are built on demand.

    A subclass has a `bind_*` method for each stage that takes values from the plan. The rule file
    workflow/rules/<name>.smk refers to those methods.
    """

    name: ClassVar[str]
    """The workflow target, the prefix of its rules and its directory in results/ and data/."""
    description: ClassVar[str]
    """One line for `deatlas run --help`."""
    default_seed_count: ClassVar[int]
    settings_class: ClassVar[type[Settings]]
    """The model of its section of the configuration."""

    def __init__(self, config: SharedSettings) -> None:
        self.config = config
        self.seed_count = config.seeds or self.default_seed_count
        self.settings = getattr(config, self.get_section_name())

    @classmethod
    def get_section_name(cls) -> str:
        """Return the key of the study's section in the configuration."""
        return cls.name

    @abstractmethod
    def iterate_tasks(self) -> Iterable[Task]:
        """Return every task whose runs a stage reads."""

    @cached_property
    def jobs(self) -> dict[str, SweepJob]:
        """The sweep jobs, by the value of the wildcard `job`."""
        # A GPU runs all seeds of a task at once, and is not faster with fewer.
        return partition_tasks(self.iterate_tasks(), self.seed_count, split_seeds=not self.uses_gpu)

    @property
    def uses_gpu(self) -> bool:
        return False

    @property
    def max_evaluation_count(self) -> int:
        """The evaluations of all runs if each uses its whole budget."""
        return self.seed_count * sum(task.evaluations_per_seed for task in self.iterate_tasks())

    @property
    def site_dependency(self) -> Path:
        """The output that must be up to date before the site is written."""
        return RESULTS_DIRECTORY / self.name / "cells.csv"

    def accepts_setting(self, name: str) -> bool:
        """Return whether the study reads `name`, one of `SharedSettings.sweep_settings`."""
        return False

    def describe_settings_source(self) -> str:
        """Return where the study's sweep is configured, for the message about an unused setting."""
        return f"the section {self.get_section_name()}"


@dataclass(frozen=True)
class Report:
    """The stages that turn a study's tables into its page, in results/ or from data/."""

    menu_title: str
    build_page: PageBuilder
    drawing_functions: Mapping[str, Callable[[Path, Path], None]]
    """Functions of `table_directory` and `figure_directory`, by the name of the latter."""


class ReportStudy(Study):
    """A study that ends in report.html, and whose tables `publish` copies to data/."""

    report: ClassVar[Report]

    @property
    def site_dependency(self) -> Path:
        return RESULTS_DIRECTORY / self.name / "report.html"

    def bind_figures(self) -> BoundStage:
        """Return the stage that draws the study's figures, with no argument bound."""
        return partial(self.report.drawing_functions["figures"])
