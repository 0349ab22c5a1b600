"""A grid of an optimiser's settings. Any setting that is given several values is an axis."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Self, get_origin

import numpy as np
import pyarrow as pa

from deatlas.optimizers.base import KernelAxes, Optimizer
from deatlas.optimizers.stopping import RECORDING_SETTINGS, StoppingCriteria
from deatlas.utils.errors import DeatlasError
from deatlas.utils.validation import validate, validate_element_count

MAX_CELL_COUNT = 40_000
Cell = dict[str, object]


@dataclass(frozen=True)
class Grid:
    optimizer: Optimizer
    """The hyperparameters of the first cell."""
    stopping: StoppingCriteria = field(default_factory=StoppingCriteria)
    """The stopping criteria of the first cell."""
    axes: Mapping[str, tuple[object, ...]] = field(default_factory=dict)
    """The kernel's own axes come first. Cells are in row-major order."""

    @classmethod
    def from_settings(
        cls, optimizer_class: type[Optimizer], settings: Mapping[str, object]
    ) -> Self:
        """Build a grid from a user's flat `settings`, in which a list makes an axis.

        Raises:
            DeatlasError: If a cell is invalid, or there are more than `MAX_CELL_COUNT` cells.
        """
        values_by_name = {
            name: _list_values(optimizer_class, name, value)
            for name, value in {**optimizer_class.get_default_axes(settings), **settings}.items()
        }
        if (size := math.prod(map(len, values_by_name.values()))) > MAX_CELL_COUNT:
            raise DeatlasError(
                f"the grid has {size:,} cells; the limit is {MAX_CELL_COUNT:,}. Give fewer values"
            )
        first_values = {name: values[0] for name, values in values_by_name.items()}
        axes = {}
        for name, values in values_by_name.items():
            validated_values = {
                cls._from_first_cell(
                    optimizer_class, first_values | {name: value}, {}
                )._get_setting(name)
                for value in values
            }
            if name in RECORDING_SETTINGS and len(validated_values) > 1:
                raise DeatlasError(
                    f"{name} takes one value, since it changes no run; got {values!r:.60}"
                )
            if None in validated_values and len(validated_values) > 1:
                raise DeatlasError(
                    f"{name} should be given in every cell or in none, got {values!r:.60}"
                )
            if len(validated_values) > 1 or (
                name in optimizer_class.kernel_axes and None not in validated_values
            ):
                axes[name] = tuple(sorted(validated_values))  # type: ignore[type-var]
        first_cell = {name: values[0] for name, values in axes.items()}
        grid = cls._from_first_cell(optimizer_class, first_values | first_cell, axes)
        _ = grid.parts  # validates each combination of values
        return grid

    @classmethod
    def _from_first_cell(
        cls,
        optimizer_class: type[Optimizer],
        settings: Mapping[str, object],
        axes: Mapping[str, tuple[object, ...]],
    ) -> Self:
        """Return a grid of `axes`, with the optimiser and criteria validated from `settings`."""
        hyperparameters = dict(settings)
        criteria = {
            name: hyperparameters.pop(name)
            for name in StoppingCriteria.model_fields
            if name in settings
        }
        optimizer = validate(optimizer_class, hyperparameters)
        stopping = validate(StoppingCriteria, criteria)
        optimizer.validate_stopping(stopping)
        return cls(optimizer, stopping, axes)

    def _get_setting(self, name: str) -> object:
        return getattr(
            self.stopping if name in StoppingCriteria.model_fields else self.optimizer, name
        )

    @property
    def records_runtimes(self) -> bool:
        return self.stopping.records_runtimes and self.optimizer.supports_runtimes

    @property
    def size(self) -> int:
        """The number of cells."""
        return math.prod(map(len, self.axes.values()))

    @property
    def cells(self) -> list[Cell]:
        """A dictionary of axis values for each cell, in row-major order."""
        return _list_cells(self.axes)

    @property
    def settings(self) -> dict[str, object]:
        """The flat settings of users and shards, with a list for each axis."""
        axis_lists = {name: list(values) for name, values in self.axes.items()}
        return (
            self.stopping.model_dump(exclude_none=True)
            | self.optimizer.model_dump(exclude_none=True)
            | axis_lists
        )

    @property
    def kernel_axes(self) -> KernelAxes:
        """The axes that the optimiser's grid kernel sweeps in one call."""
        names = self.axes.keys() & self.optimizer.kernel_axes.keys()
        return {
            name: np.array(values).tolist() for name, values in self.axes.items() if name in names
        }

    @cached_property
    def parts(self) -> list[tuple[Cell, Grid]]:
        """The subgrids that one `run_grid` call can run, each with its values on the other axes."""
        optimizer_class = type(self.optimizer)
        kernel_axes = {
            name: values
            for name, values in self.axes.items()
            if name in optimizer_class.kernel_axes
        }
        other_axes = {name: values for name, values in self.axes.items() if name not in kernel_axes}
        if not other_axes:
            return [({}, self)]
        base_settings = self.stopping.model_dump() | self.optimizer.model_dump()
        return [
            (cell, self._from_first_cell(optimizer_class, base_settings | cell, kernel_axes))
            for cell in _list_cells(other_axes)
        ]

    def compute_cell_indices(self, runs: pa.Table) -> np.ndarray:
        """Return the row-major index of the cell of each row of `runs`."""
        axis_indices = [
            np.searchsorted(np.array(self.axes[name]), runs[name]) for name in self.axes
        ]
        return np.ravel_multi_index(axis_indices, [len(values) for values in self.axes.values()])


def _list_cells(axes: Mapping[str, tuple[object, ...]]) -> list[Cell]:
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def _list_values(optimizer_class: type[Optimizer], name: str, value: object) -> list[object]:
    """Return `value` as a list of the values of the setting `name`; reject an empty or huge one."""
    validate_element_count(name, value)
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if not isinstance(value, list | tuple | range):
        return [value]
    if not value:
        raise DeatlasError(f"{name} should hold at least one value, got {value!r}")
    # A setting such as the sizes of hidden layers is a list itself.
    is_sequence_setting = (
        name in optimizer_class.model_fields
        and get_origin(optimizer_class.model_fields[name].annotation) is tuple
    )
    return (
        [value] if is_sequence_setting and not isinstance(value[0], list | tuple) else list(value)
    )
