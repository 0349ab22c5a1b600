"""A task is a problem under a grid of settings, and an experiment is tasks with their seeds."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from deatlas.engine.grid import Cell, Grid
from deatlas.optimizers.base import Optimizer
from deatlas.optimizers.registry import get_optimizer_id, get_user_code
from deatlas.optimizers.stopping import StoppingCriteria
from deatlas.problems.fingerprint import compute_definition_fingerprint, has_exact_program
from deatlas.problems.problem import Problem
from deatlas.problems.user_code import UserCode
from deatlas.utils.errors import DeatlasError
from deatlas.utils.fingerprint import compute_code_fingerprint, compute_digest, get_library_versions

# The error at which COCO and CEC count a problem as solved.
SUITE_TARGET = 1e-8


def build_grid(
    optimizer_class: type[Optimizer], settings: dict[str, object], problems: list[Problem]
) -> Grid:
    """Build the grid of `settings`. For `problems` from suites, `target` has a default.

    Raises:
        DeatlasError: If `settings` are invalid, or have both `threshold` and `target`.
    """
    tolerance_names = [name for name in ("threshold", "target") if settings.get(name) is not None]
    if len(tolerance_names) > 1:
        raise DeatlasError(
            "give threshold, a share of the range, or target, an error, but not both"
        )
    are_all_in_suites = problems and all(problem.spec.suite for problem in problems)
    return Grid.from_settings(
        optimizer_class,
        settings | ({"target": SUITE_TARGET} if are_all_in_suites and not tolerance_names else {}),
    )


@dataclass(frozen=True)
class Task:
    problem: Problem
    grid: Grid

    @property
    def optimizer(self) -> Optimizer:
        return self.grid.optimizer

    @property
    def stopping(self) -> StoppingCriteria:
        return self.grid.stopping

    @property
    def parts(self) -> list[tuple[Cell, Task]]:
        """The subtasks that are run and stored separately, each with its cell on non-kernel axes.

        A longer axis thus reuses the runs of a shorter one.
        """
        parts = self.grid.parts
        return [(cell, Task(self.problem, grid) if cell else self) for cell, grid in parts]

    @cached_property
    def code_fingerprint(self) -> str:
        """The fingerprint of this package's code that a run executes, and of its libraries."""
        modules = ("deatlas.engine.runner", "deatlas.problems.resolver", *self.optimizer.modules)
        # The registry imports every optimiser, and no run passes through it.
        package_fingerprint = compute_code_fingerprint(
            *modules, excluded=("deatlas.optimizers.registry",)
        )
        return compute_digest(
            package_fingerprint, get_library_versions() | self._user_code.collect_library_versions()
        )

    @cached_property
    def method(self) -> str:
        """The id of a built-in optimiser, or the name and fingerprint of a user's."""
        return get_optimizer_id(self.optimizer, self.stopping.budget)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the problem, optimiser, settings and code, which names the shard directory."""
        problem = self.problem
        return compute_digest(
            problem.name,
            problem.dim,
            problem,
            self.method,
            self.grid.settings,
            self.code_fingerprint,
        )

    @cached_property
    def definition_fingerprint(self) -> str:
        """The fingerprint of the user's definition of the problem, independent of this package."""
        problem, function = self.problem, self.problem.spec
        code = (
            (
                function.name,
                function.instance_id,
                function.prototype.lower,
                function.prototype.upper,
            )
            if function.is_bundled
            else compute_definition_fingerprint(problem.objective_function)
        )
        return compute_digest(
            code, function.f_min, function.f_max, problem.normalise, problem.hints
        )

    @cached_property
    def _user_code(self) -> UserCode:
        """The user's code that no traced program covers."""
        problem = self.problem
        is_covered = problem.spec.is_bundled or has_exact_program(problem.objective_function)
        function = (
            None if is_covered else (problem.spec.prototype.code, problem.spec.prototype.args)
        )
        return UserCode((get_user_code(self.optimizer), function))

    def collect_inputs(self) -> dict[Path, str]:
        """Return the files that the user's code has read so far, with their fingerprints."""
        return self._user_code.collect_inputs()

    @property
    def evaluations_per_seed(self) -> int:
        """The maximum number of evaluations for one seed, summed over all cells."""
        return sum(grid.size * grid.stopping.budget for _, grid in self.grid.parts)


@dataclass(frozen=True)
class Experiment:
    tasks: tuple[Task, ...]
    seeds: range

    @property
    def parts(self) -> list[Task]:
        """The subtasks from `Task.parts` of all tasks, without their cells."""
        return [part for task in self.tasks for _, part in task.parts]
