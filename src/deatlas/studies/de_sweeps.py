"""What the taxonomy and its robustness study share: a sweep of functions and dimensions."""

from functools import cached_property

from deatlas.engine.grid import Grid
from deatlas.engine.task import Task
from deatlas.problems.bounds import MAX_DIM
from deatlas.problems.problem import FunctionSpec, Problem
from deatlas.problems.resolver import resolve_functions, resolve_problems
from deatlas.studies.study import ReportStudy
from deatlas.utils.errors import DeatlasError


class DeStudy(ReportStudy):
    """A study of the sweep that the top level of the configuration describes."""

    @property
    def dims(self) -> list[int]:
        return sorted(self.config.dims)

    @property
    def uses_gpu(self) -> bool:
        return self.config.uses_gpu

    @property
    def grid(self) -> Grid:
        return self.config.grid

    def accepts_setting(self, name: str) -> bool:
        return True

    @cached_property
    def functions(self) -> list[FunctionSpec]:
        return resolve_functions(self.config.functions)

    @cached_property
    def problems(self) -> dict[str, list[Problem]]:
        """The problems by function name, in order of dimension."""
        problems = {}
        for spec in self.functions:
            problems[spec.name] = resolve_problems([spec], self.dims)
            if len(problems[spec.name]) < len(self.dims):
                raise DeatlasError(
                    f"{spec.name} has {spec.tile} coordinates, so {len(self.dims)} "
                    f"dimensions would pass the limit of {MAX_DIM:,}: give fewer dims"
                )
        return problems

    def create_tasks(self, grid: Grid) -> dict[str, list[Task]]:
        """Return a task for each problem under `grid`, by function name."""
        return {
            name: [Task(problem, grid) for problem in problems]
            for name, problems in self.problems.items()
        }

    def estimate_analysis_memory_mb(self) -> int:
        """Estimate the memory for all runs of one sweep and some hundred resampled maps."""
        cell_count = len(self.problems) * len(self.dims) * self.grid.size
        return 1000 + cell_count * (56 * self.seed_count + 4000) // 10**6
