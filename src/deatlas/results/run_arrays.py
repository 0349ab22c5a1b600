"""A run table as dense arrays, which the bootstrap of its seeds needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from deatlas.results.run_table import RunTable
from deatlas.utils.errors import DeatlasError


@dataclass(frozen=True, eq=False)
class RunLayout:
    """The position of each run in an array `[replicate, function, dim, cell]`.

    A replicate is a pair (instance, seed). Replicates and dimensions are counted for each function
    on its own, in ascending order.
    """

    functions: list[str]
    """In the order of their first rows."""
    dims: np.ndarray
    """`[function, dim]`."""
    axis_values: dict[str, list[object]]
    """The sorted values of each axis that has more than one."""
    cells: np.ndarray
    """`[cell, axis]`: indices into `axis_values`, in row-major order."""
    replicate_count: int
    flat_indices: np.ndarray
    """For each row of the table."""

    @classmethod
    def from_table(cls, table: RunTable) -> Self:
        """Index the rows of `table`.

        Raises:
            DeatlasError: If the functions differ in their number of dimensions or replicates, or if
                a run is missing.
        """
        rows = table.rows
        function_indices, names = pd.factorize(rows["function"])
        functions = list(map(str, names))
        dim_indices, first_rows = _rank_within_functions(rows, function_indices, ["dim"], functions)
        dims = rows["dim"].to_numpy()[first_rows]
        replicates, first_rows = _rank_within_functions(
            rows, function_indices, ["instance", "seed"], functions
        )
        axis_values, axis_indices = {}, []
        for axis in table.axes:
            indices, values = pd.factorize(rows[axis].to_numpy(), sort=True)
            if len(values) > 1:
                axis_values[axis] = values.tolist()
                axis_indices.append(indices)
        cell_indices, cell_rows = _rank_combinations(axis_indices, len(rows))
        cells = np.array([indices[cell_rows] for indices in axis_indices], int)
        shape = (first_rows.shape[1], *dims.shape, len(cell_rows))
        if len(rows) < np.prod(shape):
            counts = np.bincount(function_indices)
            raise DeatlasError(
                f"{functions[counts.argmin()]} has {counts.min():,} runs, but needs one for each of"
                f" {shape[3]:,} cells, {shape[2]} dimensions and {shape[0]:,} seeds; sweep every"
                " function with the same grid and seeds at each dimension"
            )
        flat_indices = np.ravel_multi_index(
            (replicates, function_indices, dim_indices, cell_indices), shape
        )
        cells = cells.reshape(-1, len(cell_rows)).T
        return cls(functions, dims, axis_values, cells, shape[0], flat_indices)

    def to_array(self, values: pd.Series) -> np.ndarray:
        """Return a value for each row of the table as `[replicate, function, dim, cell]`."""
        column = values.to_numpy()
        array = np.empty_like(column)
        array[self.flat_indices] = column
        return array.reshape(self.replicate_count, *self.dims.shape, -1)

    def select_axes(self, axes: Sequence[str]) -> np.ndarray:
        """Return the columns of `cells` for `axes`."""
        return self.cells[:, [list(self.axis_values).index(axis) for axis in axes]]

    def average_onto_axes(self, values: np.ndarray, axes: Sequence[str]) -> np.ndarray:
        """Average `values[row, cell]` over the other axes, into row-major cells of `axes`.

        A combination of values that was not run is NaN.
        """
        shape = [len(self.axis_values[axis]) for axis in axes]
        targets = self.select_axes(axes) @ np.cumprod([*shape, 1][::-1])[-2::-1]
        means = pd.DataFrame(values.T).groupby(targets).mean()
        return means.reindex(range(np.prod(shape, dtype=int))).to_numpy().T


def _rank_combinations(columns: list[np.ndarray], row_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's lexicographic rank among the distinct rows, and a row of each rank."""
    ranks = np.zeros(row_count, np.int64)
    for column in columns:
        indices, values = pd.factorize(column, sort=True)
        ranks = pd.factorize(ranks * len(values) + indices, sort=True)[0]
    example_rows = np.empty(ranks.max() + 1, np.int64)
    example_rows[ranks] = np.arange(row_count)
    return ranks, example_rows


def _rank_within_functions(
    rows: pd.DataFrame, function_indices: np.ndarray, keys: list[str], functions: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's rank by `keys` in its function, and a row for each `[function, rank]`."""
    columns = [function_indices, *(rows[key].to_numpy() for key in keys)]
    ranks, example_rows = _rank_combinations(columns, len(rows))
    counts = np.bincount(function_indices[example_rows])
    if counts.min() < counts.max():
        raise DeatlasError(
            f"every function must have equally many values of {' and '.join(keys)}, but"
            f" {functions[counts.argmin()]} has {counts.min():,} and {functions[counts.argmax()]}"
            f" has {counts.max():,}; select the runs that they share"
        )
    return ranks % counts[0], example_rows.reshape(len(functions), -1)
