"""The base class of the studies that compare named algorithms and export their traces."""

from abc import abstractmethod
from collections.abc import Iterable
from functools import cached_property, partial
from itertools import chain

from deatlas.engine.task import Task
from deatlas.studies.deferred_imports import defer_imports
from deatlas.studies.directories import STORE_DIRECTORY
from deatlas.studies.study import BoundStage, ReportStudy

with defer_imports():
    from deatlas.studies.iohprofiler import export_traces


class ComparisonStudy(ReportStudy):
    @cached_property
    @abstractmethod
    def tasks(self) -> dict[str, list[Task]]:
        """The tasks of the comparison, by algorithm name."""

    def iterate_tasks(self) -> Iterable[Task]:
        return chain.from_iterable(self.tasks.values())

    def bind_export(self) -> BoundStage:
        """Bind the stage that exports the runs of `tasks` in IOHprofiler's format."""
        return partial(
            export_traces,
            tasks=self.tasks,
            seed_count=self.seed_count,
            store_directory=STORE_DIRECTORY,
        )
