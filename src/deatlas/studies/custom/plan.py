"""The plan of the target `custom`."""

from collections.abc import Iterable
from functools import cached_property, partial

from deatlas.engine.task import Task, build_grid
from deatlas.optimizers.base import Optimizer
from deatlas.optimizers.registry import find_method
from deatlas.problems.problem import Problem
from deatlas.problems.resolver import resolve_functions, resolve_problems
from deatlas.results.run_table import validate_axis_names
from deatlas.studies.custom.settings import DEFAULT_DIM, DEFAULT_FUNCTIONS, CustomSettings
from deatlas.studies.deferred_imports import defer_imports
from deatlas.studies.directories import STORE_DIRECTORY
from deatlas.studies.shared_settings import validate_single_backend
from deatlas.studies.study import BoundStage, Study

with defer_imports():
    from deatlas.studies.custom.summary import draw_figures, export_runtimes, write_run_tables

_CONVERGENCE_SETTINGS = {"threshold", "target"}


class CustomStudy(Study):
    name = "custom"
    description = "sweep any optimiser on any functions, as the settings under `custom` say"
    default_seed_count = 15
    settings_class = CustomSettings
    settings: CustomSettings

    @property
    def _top_level_settings(self) -> dict[str, object]:
        """The optimiser settings that the user specified outside the section `custom`."""
        return self.config.model_extra or {}

    @cached_property
    def problems(self) -> list[Problem]:
        """The problems from the section `custom`, else the top level, else the defaults."""
        config, specified = self.config, self.config.sweep_settings
        entries = self.settings.functions or (
            config.functions if "functions" in specified else DEFAULT_FUNCTIONS
        )
        dims = self.settings.dims or (config.dims if "dims" in specified else None)
        return [
            problem
            for spec in resolve_functions(entries)
            for problem in resolve_problems([spec], dims or [spec.round_dim(DEFAULT_DIM)])
        ]

    @cached_property
    def _optimizer_class(self) -> type[Optimizer]:
        return find_method(self.settings.method, {})[0]

    def accepts_setting(self, name: str) -> bool:
        # The registry rejects a backend that the method lacks.
        return name in ("functions", "dims", "backend", *self._optimizer_class.list_valid_keys())

    def describe_settings_source(self) -> str:
        return f"custom.settings, and runs the method {self.settings.method}"

    @cached_property
    def _optimizer_settings(self) -> dict[str, object]:
        """The top-level settings that the method accepts, overridden by `custom.settings`."""
        section = self.settings.settings
        overridden = _CONVERGENCE_SETTINGS if section.keys() & _CONVERGENCE_SETTINGS else ()
        inherited = {
            name: value
            for name, value in self._top_level_settings.items()
            if self.accepts_setting(name) and name not in overridden
        }
        return inherited | section

    @property
    def uses_gpu(self) -> bool:
        # Every target asks for this, so it must not load the user's method.
        options = {**self._top_level_settings, **self.settings.settings}
        return options.get("backend") in ("cuda", ["cuda"])

    @cached_property
    def tasks(self) -> list[Task]:
        """A task for each problem on one validated grid, with runtimes by default on a CPU."""
        options = dict(self._optimizer_settings)
        if options.get("runtimes") is None and not self.uses_gpu:  # the GPU kernel records none
            options["runtimes"] = True
        grid = build_grid(*find_method(self.settings.method, options), self.problems)
        validate_axis_names(grid.axes)
        validate_single_backend(grid)
        return [Task(problem, grid) for problem in self.problems]

    def iterate_tasks(self) -> Iterable[Task]:
        return self.tasks

    def estimate_table_memory_mb(self) -> int:
        """Estimate the memory for a few copies of the run table, which has about 130 columns."""
        return 4000 + self.seed_count * sum(task.grid.size for task in self.tasks) * 4000 // 10**6

    def bind_tables(self) -> BoundStage:
        return partial(
            write_run_tables,
            tasks=self.tasks,
            seed_count=self.seed_count,
            method=self.settings.method,
            store_directory=STORE_DIRECTORY,
        )

    def bind_figures(self) -> BoundStage:
        return partial(draw_figures)

    def bind_export(self) -> BoundStage:
        """Bind the stage that exports the runtimes in IOHprofiler's format."""
        return partial(export_runtimes)
