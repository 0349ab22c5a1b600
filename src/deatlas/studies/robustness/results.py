"""The study's compact tables."""

from functools import cached_property

import pandas as pd

from deatlas.reporting.estimates import EstimateTable
from deatlas.studies.results import StudyResults


class RobustnessResults(StudyResults):
    @cached_property
    def estimates(self) -> EstimateTable:
        """variants.csv, with each variant as a scope."""
        return EstimateTable(self.load_table("variants").rename(columns={"variant": "scope"}))

    @cached_property
    def argmins(self) -> pd.DataFrame:
        """The best cell of each variant, function and dimension."""
        return self.load_table("argmins")
