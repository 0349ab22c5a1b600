"""The plan of the taxonomy study."""

from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from itertools import chain

from deatlas.analysis.taxonomy_settings import MIN_FUNCTION_COUNT
from deatlas.engine.grid import Grid
from deatlas.engine.task import Task, build_grid
from deatlas.optimizers.de.optimizer import STUDY_SEED_COUNT
from deatlas.optimizers.registry import find_method
from deatlas.problems.fingerprint import compute_values_fingerprint
from deatlas.problems.problem import FunctionSpec, Problem
from deatlas.results.loader import (
    get_bundled_directory,
    has_bundled_terms,
    load_bundled_table,
    load_published_taxonomy,
)
from deatlas.results.run_table import validate_axis_names
from deatlas.studies.de_sweeps import DeStudy
from deatlas.studies.deferred_imports import defer_imports
from deatlas.studies.directories import STORE_DIRECTORY
from deatlas.studies.shared_settings import validate_single_backend
from deatlas.studies.study import BoundStage, Report
from deatlas.studies.taxonomy.settings import AnalysisSettings, SamplingSettings
from deatlas.utils.errors import DeatlasError
from deatlas.utils.fingerprint import compute_digest

with defer_imports():
    from deatlas.studies.custom.summary import write_run_tables
    from deatlas.studies.taxonomy.figures import draw_figures
    from deatlas.studies.taxonomy.landscapes import measure_landscapes
    from deatlas.studies.taxonomy.method_report import write_method_report
    from deatlas.studies.taxonomy.page import build_page
    from deatlas.studies.taxonomy.pflacco_stage import run_pflacco
    from deatlas.studies.taxonomy.sheets import draw_sheets
    from deatlas.studies.taxonomy.summary import write_summary_tables


class TaxonomyStudy(DeStudy):
    name = "taxonomy"
    description = (
        "class the functions by how DE, or another `method`, behaves on them (the default)"
    )
    default_seed_count = STUDY_SEED_COUNT
    settings_class = AnalysisSettings
    report = Report("Taxonomy", build_page, {"sheets": draw_sheets, "figures": draw_figures})
    settings: AnalysisSettings

    @classmethod
    def get_section_name(cls) -> str:
        return "analysis"

    @cached_property
    def grid(self) -> Grid:
        """The paper's grid for DE. Another method has the defaults that `sweep` gives it."""
        if self.config.uses_de:
            return self.config.grid
        if len(self.functions) < MIN_FUNCTION_COUNT:
            raise DeatlasError(
                f"a taxonomy under method={self.config.method} requires at least "
                f"{MIN_FUNCTION_COUNT} functions, got {len(self.functions)}; the target custom "
                "sweeps fewer"
            )
        optimizer_class, settings = find_method(self.config.method, self.config.model_extra or {})
        problems = list(chain.from_iterable(self.problems.values()))
        grid = build_grid(optimizer_class, settings, problems)
        if grid.records_runtimes and settings.get("aocc") is None:
            # Only an explicit request excludes stored runs that lack AOCC.
            grid = build_grid(optimizer_class, settings | {"aocc": True}, problems)
        validate_axis_names(grid.axes)
        validate_single_backend(grid)
        return grid

    @cached_property
    def definitions(self) -> dict[str, str]:
        """The definition ids by function name, which tell whether a bundled atlas still applies."""
        return {spec.name: compute_definition_id(spec) for spec in self.functions}

    @cached_property
    def _reused_function_names(self) -> list[str]:
        """The functions that are not swept, because the user's only extend the bundled atlas."""
        if self.config.sweep_catalogue or not get_bundled_directory(self.name).is_dir():
            return []
        if not (self.config.uses_de and has_bundled_terms(self.grid.settings, self.dims)):
            return []
        extends_catalogue = self.definitions.keys() > set(load_published_taxonomy()["catalogue"])
        return find_unchanged_functions(self.definitions) if extends_catalogue else []

    @cached_property
    def tasks(self) -> dict[str, list[Task]]:
        """The tasks of the swept functions, by function name."""
        tasks = self.create_tasks(self.grid)
        return {name: tasks[name] for name in tasks if name not in self._reused_function_names}

    def iterate_tasks(self) -> Iterable[Task]:
        return chain.from_iterable(self.tasks.values())

    def _create_problems_near(self, dim: int) -> list[Problem]:
        """Return each function at the valid dimension that is nearest to `dim`."""
        return [spec.create_problem(spec.round_dim(dim)) for spec in self.functions]

    def bind_landscapes(self) -> BoundStage:
        return partial(
            measure_landscapes,
            problems=self.problems,
            mmd_problems=self._create_problems_near(self.settings.mmd_dim),
            surface_problems=self._create_problems_near(2),
            sampling=SamplingSettings(
                **self.settings.model_dump(include=set(SamplingSettings.model_fields))
            ),
        )

    def bind_pflacco(self) -> BoundStage:
        return partial(run_pflacco)

    def bind_analysis(self) -> BoundStage:
        return partial(
            write_summary_tables,
            families={spec.name: spec.family for spec in self.functions},
            definitions=self.definitions,
            problems=self.problems,
            tasks=self.tasks,
            seeds=self.seed_count,
            dims=self.dims,
            analysis=self.settings,
            pflacco=self.config.pflacco,
            store=STORE_DIRECTORY,
        )

    def bind_run_tables(self) -> BoundStage:
        return partial(
            write_run_tables,
            tasks=list(self.iterate_tasks()),
            seed_count=self.seed_count,
            method=self.config.method,
            store_directory=STORE_DIRECTORY,
        )

    def bind_method_report(self, menu_titles: Mapping[str, str]) -> BoundStage:
        return partial(
            write_method_report,
            analysis=self.settings,
            pflacco=self.config.pflacco,
            menu_titles=menu_titles,
        )

    def estimate_analysis_memory_mb(self) -> int:
        """For a method other than DE, add a few copies of the run table."""
        run_count = self.seed_count * len(self.problems) * len(self.dims) * self.grid.size
        table_mb = 0 if self.config.uses_de else run_count * 1500 // 10**6
        return super().estimate_analysis_memory_mb() + table_mb

    def bind_sheets(self) -> BoundStage:
        return partial(draw_sheets)


def find_unchanged_functions(definitions: Mapping[str, str]) -> list[str]:
    """Return the bundled atlas's functions whose id in `definitions` equals the recorded one."""
    rows = load_bundled_table("taxonomy", "functions").to_numpy()
    return [name for name, definition_id in rows if definitions.get(name) == definition_id]


def compute_definition_id(spec: FunctionSpec) -> str:
    """Hash the values and the scale of `spec`, as the column `definition` of functions.csv does."""
    values = compute_values_fingerprint(spec.get_objective_function(spec.round_dim(16)))
    return f"v{compute_digest(values, spec.f_min, spec.f_max, spec.normalise)}"
