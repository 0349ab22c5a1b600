"""The plan of the robustness study: the taxonomy's sweep again, with one change at a time."""

from collections.abc import Iterable
from functools import cached_property, partial

from deatlas.engine.grid import Grid
from deatlas.engine.task import Task
from deatlas.studies.de_sweeps import DeStudy
from deatlas.studies.deferred_imports import defer_imports
from deatlas.studies.directories import STORE_DIRECTORY
from deatlas.studies.robustness.settings import RobustnessSettings, apply_variant
from deatlas.studies.study import BoundStage, Report
from deatlas.studies.taxonomy.plan import TaxonomyStudy
from deatlas.utils.errors import DeatlasError

with defer_imports():
    from deatlas.studies.robustness.figures import draw_figures
    from deatlas.studies.robustness.page import build_page
    from deatlas.studies.robustness.summary import write_summary_tables


class RobustnessStudy(DeStudy):
    name = "robustness"
    description = "repeat the taxonomy with variants of DE"
    default_seed_count = 4
    settings_class = RobustnessSettings
    report = Report("Variants of DE", build_page, {"figures": draw_figures})
    settings: RobustnessSettings

    def _resolve_variant(self, variant: str) -> Grid | str:
        """Return the grid of `variant`, or the reason for skipping it."""
        try:
            grid = apply_variant(self.config.grid, variant)
        except DeatlasError as error:
            return str(error)
        return "it is the default already" if grid == self.config.grid else grid

    @cached_property
    def _variant_outcomes(self) -> dict[str, Grid | str]:
        """The grid of each variant, or the reason for skipping it."""
        return {variant: self._resolve_variant(variant) for variant in self.settings.variants}

    @property
    def skip_reasons(self) -> dict[str, str]:
        """The reason for each variant that changes nothing or conflicts with the other settings."""
        outcomes = self._variant_outcomes.items()
        return {variant: outcome for variant, outcome in outcomes if isinstance(outcome, str)}

    @cached_property
    def variants(self) -> dict[str, dict[str, list[Task]]]:
        """The tasks by variant, the default first, and then by function name."""
        grids = {"default": self.config.grid, **self._variant_outcomes}
        return {
            name: self.create_tasks(grid) for name, grid in grids.items() if isinstance(grid, Grid)
        }

    def iterate_tasks(self) -> Iterable[Task]:
        for tasks_by_function in self.variants.values():
            for tasks in tasks_by_function.values():
                yield from tasks

    def bind_analysis(self) -> BoundStage:
        analysis_settings = TaxonomyStudy(self.config).settings
        return partial(
            write_summary_tables,
            variants=self.variants,
            skip_reasons=self.skip_reasons,
            seed_count=self.seed_count,
            dims=self.dims,
            cut_is_high=analysis_settings.cut_is_high,
            resample_count=analysis_settings.resamples,
            store_directory=STORE_DIRECTORY,
        )
