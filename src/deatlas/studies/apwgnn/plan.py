"""The plan of the AP-WGNN study."""

from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from itertools import chain

from deatlas.engine.grid import Grid
from deatlas.engine.task import Task
from deatlas.optimizers.base import Optimizer
from deatlas.optimizers.neural.optimizers import ApWgnn, Egl
from deatlas.optimizers.third_party import optimizers as baselines
from deatlas.problems.problem import Problem
from deatlas.problems.resolver import resolve_problems
from deatlas.studies.algorithm_comparison import ComparisonStudy
from deatlas.studies.apwgnn import design
from deatlas.studies.apwgnn.problems import IOH_BBOB
from deatlas.studies.apwgnn.settings import ApwgnnSettings
from deatlas.studies.deferred_imports import defer_imports
from deatlas.studies.directories import STORE_DIRECTORY
from deatlas.studies.study import BoundStage, Report

with defer_imports():
    from deatlas.studies.apwgnn.figures import draw_figures
    from deatlas.studies.apwgnn.page import build_page
    from deatlas.studies.apwgnn.summary import write_summary_tables


class ApwgnnStudy(ComparisonStudy):
    name = "apwgnn"
    description = "the study of a generative optimiser"
    default_seed_count = 15
    settings_class = ApwgnnSettings
    report = Report("AP-WGNN", build_page, {"figures": draw_figures})
    settings: ApwgnnSettings

    @cached_property
    def tasks(self) -> dict[str, list[Task]]:
        settings, apwgnn_options = self.settings, self.settings.method.model_dump()
        algorithms: dict[str, tuple[type[Optimizer], dict[str, object]]] = {
            design.AP_WGNN: (ApWgnn, apwgnn_options),
            design.EGL: (Egl, settings.egl.model_dump()),
            design.NELDER_MEAD: (baselines.NelderMead, {}),
            design.BFGS: (baselines.Bfgs, {}),
            design.PSO: (baselines.ParticleSwarm, {}),
            design.GA: (baselines.GeneticAlgorithm, {}),
        }
        if settings.extras:
            algorithms |= {
                design.UNCLUSTERED: (ApWgnn, apwgnn_options | {"clustering": False}),
                design.RESTARTED_NELDER_MEAD: (baselines.NelderMead, {"restart": True}),
                design.RESTARTED_BFGS: (baselines.Bfgs, {"restart": True}),
                design.CMA_ES: (baselines.IpopCmaEs, {}),
            }

        def create_task(name: str, problem: Problem) -> Task:
            optimizer_class, options = algorithms[name]
            options = options | {"budget": settings.budget, "target": design.ERROR_FLOOR}
            # Only these trajectories are drawn.
            if name == design.AP_WGNN and problem.dim == 2:
                options["keep_path"] = True
            return Task(problem, Grid.from_settings(optimizer_class, options))

        problems = _resolve_on_ioh(settings.functions, settings.dims)
        return {name: [create_task(name, problem) for problem in problems] for name in algorithms}

    @cached_property
    def step_tasks(self) -> list[Task]:
        """The tasks of Figure 5, which crosses the two numbers of training steps."""
        settings = self.settings
        axes = dict.fromkeys(("world_steps", "generator_steps"), settings.grid_steps)
        stopping = {"budget": settings.grid_budget, "target": design.ERROR_FLOOR}
        grid = Grid.from_settings(ApWgnn, settings.method.model_dump() | axes | stopping)
        problems = _resolve_on_ioh(settings.grid_functions, [settings.grid_dim])
        return [Task(problem, grid) for problem in problems]

    def iterate_tasks(self) -> Iterable[Task]:
        return chain(super().iterate_tasks(), self.step_tasks)

    def bind_summary(self) -> BoundStage:
        return partial(
            write_summary_tables,
            tasks=self.tasks,
            step_tasks=self.step_tasks,
            seed_count=self.seed_count,
            settings=self.settings,
            store_directory=STORE_DIRECTORY,
        )


def _resolve_on_ioh(numbers: Sequence[int], dims: Sequence[int]) -> list[Problem]:
    """Return BBOB's functions `numbers` as `ioh` computes them, sorted by number and dimension."""
    return resolve_problems(list(map(IOH_BBOB.create_spec, sorted(numbers))), sorted(dims))
