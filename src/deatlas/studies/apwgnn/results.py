"""The study's compact tables and statistics, on arrays by algorithm, function, dim and seed."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property
from typing import Self, override

import numpy as np
import pandas as pd
import xarray as xr
from scipy.stats import rankdata

from deatlas.analysis.hypothesis_tests import TwoSampleResult, format_test_sign
from deatlas.studies.apwgnn.design import AP_WGNN, PAPER_ALGORITHMS, PRECISIONS
from deatlas.studies.results import StudyResults

_PRECISIONS = xr.DataArray(list(PRECISIONS), coords={"precision": list(PRECISIONS)})


class ApwgnnResults(StudyResults):
    @override
    def load_table(self, name: str) -> pd.DataFrame:
        """Read `name`.csv exactly, with `function` as BBOB's function number."""
        # The default parser has a rounding error, which could put an error above `ERROR_FLOOR`.
        return pd.read_csv(self.directory / f"{name}.csv", float_precision="round_trip")

    @cached_property
    def runs(self) -> xr.Dataset:
        """The columns of runs.csv, by algorithm, function, dim and seed."""
        return self._load_dataset("runs", "algorithm", "function", "dim", "seed")

    @cached_property
    def grid(self) -> xr.Dataset:
        """The columns of grid.csv, by function, world_steps, generator_steps and seed."""
        return self._load_dataset("grid", "function", "world_steps", "generator_steps", "seed")

    @cached_property
    def trajectories(self) -> pd.DataFrame:
        """Each improvement of AP-WGNN's best point at D = 2."""
        return self.load_parquet_table("paths")

    @property
    def seed_count(self) -> int:
        return self.runs.sizes["seed"]

    def _load_dataset(self, name: str, *axes: str) -> xr.Dataset:
        """Read `name`.csv as arrays over `axes`, with coordinates in the file's order."""
        table = self.load_table(name)
        dataset = table.set_index(list(axes)).to_xarray()
        return dataset.reindex({axis: list(table[axis].unique()) for axis in axes})

    def select_functions(self, functions: Sequence[int]) -> Self:
        """Return a copy whose `runs` has only the BBOB function numbers `functions`."""
        subset = copy(self)
        subset.runs = self.runs.sel(function=list(functions))
        return subset

    def list_coordinates(self, axis: str) -> list:
        """List the coordinates of `runs` along `axis`."""
        return self.runs[axis].values.tolist()


def rank_values(values: xr.DataArray, axis: str) -> xr.DataArray:
    """Rank `values` along `axis`, from 1 for the lowest. Ties get the mean of their ranks."""
    return values.copy(data=rankdata(values, axis=values.get_axis_num(axis)))


def compute_success_rates(errors: xr.DataArray) -> xr.DataArray:
    """Return the fraction of runs that reach each precision, over all functions and seeds."""
    return (errors <= _PRECISIONS).mean(["function", "seed"])


def compute_mean_ranks(errors: xr.DataArray) -> xr.DataArray:
    """Rank the paper's algorithms by mean max(error, precision), and average over functions."""
    errors = errors.sel(algorithm=list(PAPER_ALGORITHMS))
    # Measured from the precision, so that all algorithms that reach it tie at exactly 0.
    excess = (errors - _PRECISIONS).clip(min=0).mean("seed", skipna=False)
    return rank_values(excess, "algorithm").mean("function")


def count_wins_ties_losses(
    errors: xr.DataArray, baseline: str, dim: int, run_test: Callable[..., TwoSampleResult]
) -> tuple[int, int, int]:
    """Count the functions on which AP-WGNN beats, ties with and loses to `baseline` at `dim`."""
    samples = (np.asarray(errors.sel(algorithm=name, dim=dim)) for name in (AP_WGNN, baseline))
    signs = [format_test_sign(*run_test(*pair)) for pair in zip(*samples, strict=True)]
    return signs.count("+"), signs.count("="), signs.count("-")
