"""The study's compact tables, which are all that its figures and its page read."""

from functools import cached_property

import pandas as pd

from deatlas.results.atlas import METHOD_NAMES, SUITE_NAMES, Atlas
from deatlas.studies.results import StudyResults


class OptimizersResults(StudyResults):
    @cached_property
    def ordered_atlases(self) -> list[Atlas]:
        """The catalogue's atlases, then BBOB's, each in the order of `METHOD_NAMES`."""
        names = (f"{suite}-{method}" for suite in SUITE_NAMES for method in METHOD_NAMES)
        return [self.atlases[name] for name in names if name in self.atlases]

    @cached_property
    def function_titles(self) -> pd.Series:
        """The title of each function in formulas.csv, indexed by its name."""
        return self.load_table("formulas").set_index("function")["title"]

    def select_atlases(
        self, suite: str | None = None, with_estimate: str | None = None
    ) -> list[Atlas]:
        """List the atlases on `suite` that have a value for `with_estimate`; by default all."""
        return [
            atlas
            for atlas in self.ordered_atlases
            if suite in (None, atlas.suite)
            and (with_estimate is None or self.estimates.has_value(with_estimate, atlas.name))
        ]
