"""The plan of the study of four optimisers."""

from collections.abc import Iterable, Mapping
from functools import cached_property, partial

from deatlas.engine.grid import Grid
from deatlas.engine.task import Task, build_grid
from deatlas.optimizers.registry import find_method
from deatlas.problems.bbob.suite import BBOB
from deatlas.problems.problem import Problem
from deatlas.problems.resolver import resolve_functions, resolve_problems
from deatlas.results.loader import load_bundled_settings
from deatlas.studies.deferred_imports import defer_imports
from deatlas.studies.directories import STORE_DIRECTORY
from deatlas.studies.optimizers.settings import Method, OptimizersSettings
from deatlas.studies.study import BoundStage, Report, ReportStudy
from deatlas.studies.taxonomy.plan import compute_definition_id, find_unchanged_functions
from deatlas.studies.taxonomy.settings import SamplingSettings
from deatlas.utils.errors import DeatlasError

with defer_imports():
    from deatlas.studies.optimizers.cells import write_cell_tables
    from deatlas.studies.optimizers.figures import draw_figures
    from deatlas.studies.optimizers.page import build_page
    from deatlas.studies.optimizers.summary import write_summary_tables
    from deatlas.studies.taxonomy.landscapes import measure_landscapes

# Each method's well-known default settings.
# Our kernel cannot dither F in [0.5, 1] as SciPy does.
REFERENCE_SETTINGS: dict[Method, dict[str, dict[str, object]]] = {
    "de": {
        "DE/rand/1/bin": {"F": 0.5, "cr": 0.9, "population": 64},
        "SciPy": {
            **{"F": 0.75, "cr": 0.7, "population_factor": 15, "strategy": "best1bin"},
            **{"update": "in-place", "bounds": "redraw", "ties": "accept"},
        },
    },
    "pso": {"Clerc and Kennedy": {"w": 0.7298, "c": 1.49618, "population": 40}},
    "l-shade": {"Tanabe and Fukunaga": {"population_factor": 18, "p": 0.11}},
    "cma-es": {
        "Hansen": {"population_factor": 1, "step": 0.2},
        "IPOP": {"population_factor": 1, "step": 0.2, "growth": 2},
    },
}


class OptimizersStudy(ReportStudy):
    name = "optimizers"
    description = "repeat it with PSO, L-SHADE and CMA-ES, and on BBOB"
    default_seed_count = 15
    settings_class = OptimizersSettings
    report = Report("Four optimisers", build_page, {"figures": draw_figures})
    settings: OptimizersSettings

    def describe_settings_source(self) -> str:
        return "optimizers.bbob and optimizers.catalogue"

    @cached_property
    def bbob_problems(self) -> list[Problem]:
        problems = resolve_problems(self.settings.bbob.functions, sorted(self.settings.bbob.dims))
        if other_names := [problem.name for problem in problems if problem.spec.suite != BBOB]:
            raise DeatlasError(f"optimizers.bbob.functions takes only BBOB's, not {other_names[0]}")
        return problems

    def _create_bbob_tasks(self, method: str, settings: Mapping[str, object]) -> list[Task]:
        """Return a task for each BBOB problem, with a budget in proportion to its dimension."""
        tasks = []
        for problem in self.bbob_problems:
            options = {**settings, "budget": self.settings.bbob.budget_per_dim * problem.dim}
            if method == "de" and isinstance(factor := options.pop("population_factor", None), int):
                options["population"] = factor * problem.dim
            tasks.append(Task(problem, build_grid(*find_method(method, options), [problem])))
        return tasks

    @cached_property
    def catalogue_problems(self) -> list[Problem]:
        return resolve_problems(
            self.settings.catalogue.functions, sorted(self.settings.catalogue.dims)
        )

    @cached_property
    def reused_function_names(self) -> list[str]:
        """The functions on which DE is not swept, since the taxonomy's atlas has them all."""
        catalogue = self.settings.catalogue
        if "de" not in self.settings.methods or "de" in catalogue.grids:
            return []
        bundled = load_bundled_settings("taxonomy")
        if (catalogue.budget, sorted(catalogue.dims)) != (bundled["de"]["budget"], bundled["dims"]):
            return []
        functions = resolve_functions(catalogue.functions)
        definitions = {spec.name: compute_definition_id(spec) for spec in functions}
        is_unchanged = len(find_unchanged_functions(definitions)) == len(definitions)
        return list(definitions) if is_unchanged else []

    @cached_property
    def sweeps(self) -> dict[str, list[Task]]:
        """The tasks of each atlas, by `suite-method`."""
        bbob, catalogue, sweeps = self.settings.bbob, self.settings.catalogue, {}
        for method in self.settings.methods:
            sweeps[f"bbob-{method}"] = self._create_bbob_tasks(method, bbob.grids.get(method, {}))
            if not (method == "de" and self.reused_function_names):
                options = {**catalogue.grids.get(method, {}), "budget": catalogue.budget}
                grid = Grid.from_settings(*find_method(method, options))
                sweeps[f"catalogue-{method}"] = [
                    Task(problem, grid) for problem in self.catalogue_problems
                ]
        return sweeps

    @cached_property
    def references(self) -> dict[str, dict[str, list[Task]]]:
        """The BBOB tasks of each entry of `REFERENCE_SETTINGS`, by method and then by name."""
        return {
            method: {
                name: self._create_bbob_tasks(method, cell)
                for name, cell in REFERENCE_SETTINGS[method].items()
            }
            for method in self.settings.methods
        }

    def iterate_tasks(self) -> Iterable[Task]:
        for tasks_by_name in (self.sweeps, *self.references.values()):
            for tasks in tasks_by_name.values():
                yield from tasks

    def bind_landscapes(self) -> BoundStage:
        """Bind the stage that measures features and surfaces of BBOB's first instances."""
        first_instances: dict[str, list[Problem]] = {}
        for problem in self.bbob_problems:
            first_instances.setdefault(problem.name, []).append(problem.select_instance(0))
        planes = resolve_problems(self.settings.bbob.functions, [2])
        return partial(
            measure_landscapes,
            problems=first_instances,
            surface_problems=[problem.select_instance(0) for problem in planes],
            sampling=SamplingSettings(),
        )

    def bind_cells(self) -> BoundStage:
        return partial(
            write_cell_tables,
            sweeps=self.sweeps,
            references=self.references,
            bundled_function_names=self.reused_function_names,
            seed_count=self.seed_count,
            store_directory=STORE_DIRECTORY,
        )

    def bind_analysis(self) -> BoundStage:
        return partial(write_summary_tables, resample_count=self.settings.resamples)
