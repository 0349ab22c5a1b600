"""The `Atlas`: one optimiser's statistics for each function, dimension and grid cell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from deatlas.analysis.cell_statistics import compute_wilson_interval, count_evaluations_to_success
from deatlas.problems.registry import sort_function_names
from deatlas.results.marks import format_marks
from deatlas.results.run_table import RunTable
from deatlas.utils.errors import DeatlasError

if TYPE_CHECKING:
    import xarray as xr

SUITE_NAMES = {"catalogue": "the catalogue", "bbob": "BBOB"}
METHOD_NAMES = {"de": "DE", "pso": "PSO", "l-shade": "L-SHADE", "cma-es": "CMA-ES"}


def summarize_cells(
    runs: pd.DataFrame, axes: Sequence[str], scores: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Return the convergence count, mean best value and ERT per function, dim and cell.

    Each row aggregates `runs` over seeds, and also has the run count and Wilson's interval.

    Each column of `scores`, which has a row per run, is averaged. One NaN makes its cell NaN.
    """
    to_threshold = runs["evaluations_to_threshold"].to_numpy()
    if "hitting_time" in runs:  # exact, whereas DE's `to_threshold` is the end of a generation
        to_threshold = np.where(runs["hitting_time"].isna(), to_threshold, runs["hitting_time"])
    outcomes = pd.DataFrame(
        {
            "best": runs["best"].to_numpy(),
            "converged": to_threshold > 0,
            "cost": count_evaluations_to_success(to_threshold, runs["evaluations"].to_numpy()),
        },
        runs.index,
    )
    score_names = [] if scores is None else list(scores)
    keys = [runs[key] for key in ("function", "dim", *axes)]
    groups = pd.concat([outcomes, scores], axis="columns").groupby(keys, dropna=False)
    cells = groups.agg(
        runs=("best", "size"), converged=("converged", "sum"), mean_best=("best", "mean")
    )
    cells["wilson_low"], cells["wilson_high"] = compute_wilson_interval(
        cells["converged"], cells["runs"]
    )
    cells["ert"] = groups["cost"].sum() / cells["converged"]
    for name in score_names:
        cells[name] = groups[name].mean(skipna=False)
    return cells.reset_index()


@dataclass(frozen=True, eq=False)
class Atlas:
    """One optimiser's statistics on a set of functions."""

    cells: pd.DataFrame
    """A row for each function, dimension and cell, with the columns of `summarize_cells`.

    The rows are sorted by those coordinates. Functions keep the order of their first rows.
    """
    axes: tuple[str, ...]
    """The columns of `cells` that are swept settings."""
    method: str
    settings: Mapping[str, Any]
    """The optimiser's settings, as the sweep recorded them."""
    suite: str = "custom"
    classes: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The rows of classes.csv, indexed by function; empty if the functions are not classified."""

    def __post_init__(self) -> None:
        """Sort `cells` by function, dimension and axes, and reject duplicate cells."""
        keys = self.cells[["function", "dim", *self.axes]].reset_index(drop=True)
        if keys.duplicated().any():
            raise DeatlasError(f"the atlas {self.name} has several rows for one cell")
        keys["function"] = pd.factorize(keys["function"])[0]
        cells = self.cells.iloc[keys.sort_values(list(keys)).index].reset_index(drop=True)
        object.__setattr__(self, "cells", cells)

    @classmethod
    def from_runs(cls, runs: pd.DataFrame) -> Self:
        """Validate the run table `runs` of one method, and aggregate it over seeds."""
        table = RunTable.from_frame(runs)
        cells = summarize_cells(table.rows, table.axes, table.compute_scores())
        atlas = cls(cells, table.axes, table.method, table.settings)
        return atlas.select_functions(sort_function_names(atlas.functions))

    @property
    def name(self) -> str:
        return f"{self.suite}-{self.method}"

    @property
    def method_title(self) -> str:
        return METHOD_NAMES.get(self.method, self.method)

    @property
    def title(self) -> str:
        return f"{self.method_title} on {SUITE_NAMES.get(self.suite, 'your functions')}"

    @property
    def tolerance(self) -> float:
        """The error below which a run has converged, if that is not an axis."""
        return self.settings.get("target") or self.settings["threshold"]

    @cached_property
    def functions(self) -> list[str]:
        return self.cells["function"].unique().tolist()

    @property
    def dims(self) -> list[int]:
        """The first function's dimensions. A function with a long tile may have others."""
        return self.cells["dim"][self.cells["function"] == self.functions[0]].unique().tolist()

    @cached_property
    def axis_values(self) -> dict[str, list[float]]:
        """The values on each axis, in ascending order."""
        return {axis: sorted(self.cells[axis].unique().tolist()) for axis in self.axes}

    @cached_property
    def grid(self) -> pd.DataFrame:
        """The settings of each cell, in the order of the last index of `to_array`."""
        cells = self.cells[list(self.axes)].drop_duplicates()
        return cells.sort_values(list(self.axes), ignore_index=True)

    @property
    def profiles(self) -> np.ndarray:
        """The success rate as `[function, cell]`, averaged over each function's dimensions."""
        return self.to_array("success").mean(axis=1)

    def select_functions(self, functions: Sequence[str]) -> Self:
        """Return the atlas of `functions`, in that order."""
        cells = self.cells.set_index("function").loc[list(functions)].reset_index()
        return replace(self, cells=cells)

    def to_array(
        self, score: str, axes: Sequence[str] | None = None, aggregate: str = "mean"
    ) -> np.ndarray:
        """Return a column of `cells`, or `success`, as `[function, dim, cell]`.

        The second index counts each function's own dimensions, in ascending order.

        Args:
            score: The column's name.
            axes: The axes to keep, with cells in row-major order; by default all.
            aggregate: How to reduce the other axes: "mean" or "min".

        Raises:
            DeatlasError: If a function lacks a cell, or has fewer dimensions than another.
        """
        cells, axes = self.cells, self.axes if axes is None else axes
        values = cells["converged"] / cells["runs"] if score == "success" else cells[score]
        function_indices, dim_indices = self._problem_indices
        indices = [
            function_indices,
            dim_indices,
            *(pd.Index(self.axis_values[axis]).get_indexer(cells[axis]) for axis in axes),
        ]
        shape = [index.max() + 1 for index in indices]
        values = values.groupby(np.ravel_multi_index(indices, shape)).agg(aggregate)
        if len(values) < np.prod(shape):
            raise DeatlasError(
                f"the atlas {self.name} has {len(values):,} of its {np.prod(shape):,} cells;"
                " run its study again"
            )
        return values.to_numpy().reshape(*shape[:2], -1)

    @cached_property
    def _problem_indices(self) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the index of its function and that of its dimension in the function."""
        function_indices = pd.factorize(self.cells["function"])[0]
        dim_ranks = self.cells["dim"].groupby(function_indices).rank("dense")
        return function_indices, dim_ranks.to_numpy(int) - 1

    def to_dataset(self) -> xr.Dataset:
        """Return `cells` and `success` as an xarray dataset, with NaN for cells not run.

        If the functions are classified, `class`, `family` and `marks` are coordinates.
        """
        cells = self.cells.drop(columns="converged_at_start", errors="ignore")
        dataset = cells.set_index(["function", "dim", *self.axes]).to_xarray()
        dataset["success"] = dataset["converged"] / dataset["runs"]
        dataset = dataset.sel(function=self.functions)
        if self.classes.empty:
            return dataset
        classes = self.classes.loc[self.functions]
        labels = classes[["class", "family"]].assign(marks=format_marks(classes))
        return dataset.assign_coords(
            {name: ("function", column.to_numpy(str)) for name, column in labels.items()}
        )
