"""The base of every study's results: the compact tables that its figures and its report read."""

from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from deatlas.reporting.estimates import EstimateTable
from deatlas.results.atlas import Atlas
from deatlas.results.loader import load_atlases
from deatlas.results.table_io import read_settings, read_table


class StudyResults:
    """A study's directory in results/ or data/. Each file is read when it is first needed."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def load_table(self, name: str) -> pd.DataFrame:
        """Read the table `name`.csv."""
        return read_table(self.directory / f"{name}.csv")

    def load_parquet_table(self, name: str) -> pd.DataFrame:
        """Read the table `name`.parquet."""
        return pd.read_parquet(self.directory / f"{name}.parquet")

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The contents of settings.json."""
        return read_settings(self.directory)

    @cached_property
    def atlases(self) -> dict[str, Atlas]:
        """The atlases by name, in a study that sweeps grids."""
        return load_atlases(self.directory)

    @cached_property
    def estimates(self) -> EstimateTable:
        return EstimateTable(self.load_table("estimates"))

    @cached_property
    def classes(self) -> pd.DataFrame:
        """The class of each function, in a study that classifies functions."""
        return self.load_table("classes")
