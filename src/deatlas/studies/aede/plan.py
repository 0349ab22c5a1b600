"""The plan of the AEDE study."""

from collections import defaultdict
from functools import cached_property, partial

from deatlas.engine.grid import Grid
from deatlas.engine.task import Task
from deatlas.optimizers.lsrtde.optimizers import Aede, AedeHyperparameters, LSrtde
from deatlas.studies.aede import design
from deatlas.studies.aede.settings import AedeSettings
from deatlas.studies.algorithm_comparison import ComparisonStudy
from deatlas.studies.deferred_imports import defer_imports
from deatlas.studies.directories import STORE_DIRECTORY
from deatlas.studies.study import BoundStage, Report

with defer_imports():
    from deatlas.studies.aede.figures import draw_figures
    from deatlas.studies.aede.page import build_page
    from deatlas.studies.aede.summary import write_summary_tables


def build_algorithm_grids(problem_id: design.ProblemId, settings: AedeSettings) -> dict[str, Grid]:
    """Return the one-cell grid of each algorithm that runs on `problem_id`, by algorithm name."""
    stopping = {"budget": settings.budget, "target": design.ERROR_FLOOR, "stop": False}
    baseline_options = stopping | {"population": design.POPULATION}
    aede_options = stopping | settings.model_dump(include=set(AedeHyperparameters.model_fields))
    aede_options["latent_dim"] = design.LATENT_DIM[problem_id.dim]
    variants: dict[str, dict[str, object]] = {"L-AEDE": {}, "AEDE": {"shrink": False}}
    if problem_id in design.LATENT_DIM_PROBLEMS:
        names = design.name_latent_dim_variants(problem_id)
        variants |= {name: {"latent_dim": latent_dim} for latent_dim, name in names.items()}
    if settings.extras:
        variants |= design.CONTROLS
        variants |= design.VARIANTS if problem_id in design.VARIANT_PROBLEMS else {}
    return {
        "L-SRTDE": Grid.from_settings(LSrtde, baseline_options),
        "SRTDE": Grid.from_settings(LSrtde, baseline_options | {"shrink": False}),
        **{
            name: Grid.from_settings(Aede, aede_options | overrides)
            for name, overrides in variants.items()
        },
    }


class AedeStudy(ComparisonStudy):
    name = "aede"
    description = "the study of DE with an autoencoder"
    default_seed_count = 30
    settings_class = AedeSettings
    report = Report("AEDE", build_page, {"figures": draw_figures})
    settings: AedeSettings

    @cached_property
    def tasks(self) -> dict[str, list[Task]]:
        tasks = defaultdict(list)
        for problem_id in design.PROBLEMS:
            problem = problem_id.resolve()
            for name, grid in build_algorithm_grids(problem_id, self.settings).items():
                tasks[name].append(Task(problem, grid))
        return dict(tasks)

    def bind_summary(self) -> BoundStage:
        return partial(
            write_summary_tables,
            tasks=self.tasks,
            seed_count=self.seed_count,
            settings=self.settings,
            store_directory=STORE_DIRECTORY,
        )
