"""The one or two axes of a grid on which argmins are classified, and where they are cut."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

# As many as the paper tries on F.
_MAX_CUTS_PER_AXIS = 5


@dataclass(frozen=True, eq=False)
class ArgminAxes:
    names: tuple[str, ...]
    cuts: np.ndarray
    """`[candidate, axis]`: the thresholds among which the most stable is searched."""
    center_index: int
    """The row of `cuts` that defines the argmin classes."""

    @classmethod
    def from_sizes(cls, value_counts: Mapping[str, int]) -> Self:
        """Return axes whose coordinates are the indices of their values, cut between two values."""
        axis_cuts, center = [], []
        for value_count in value_counts.values():
            center.append(value_count // 2 - 0.5)
            # A cut near the end of a long axis leaves one class, which is trivially stable.
            step = max(1, value_count // 8)
            cuts = center[-1] + step * (np.arange(_MAX_CUTS_PER_AXIS) - _MAX_CUTS_PER_AXIS // 2)
            axis_cuts.append(cuts[(cuts > 0) & (cuts < value_count - 1)])
        candidates = np.array(list(product(*axis_cuts)))
        return cls(tuple(value_counts), candidates, candidates.tolist().index(center))

    @property
    def center(self) -> np.ndarray:
        """The threshold on each axis of the central cut, which defines the argmin classes."""
        return self.cuts[self.center_index]

    @property
    def class_names(self) -> list[str]:
        """The name of each label of `descriptors.assign_quadrants`."""
        halves = [(f"low {name}", f"high {name}") for name in self.names]
        return list(map(", ".join, product(*halves)))


_PAPER_CUTS = [*product((0.2, 0.3, 0.4, 0.5, 0.6), (0.3, 0.5, 0.7)), (0.3, 0.2)]
# Its coordinates are the values of F and cr themselves.
PAPER_AXES = ArgminAxes(("F", "cr"), np.array(_PAPER_CUTS), _PAPER_CUTS.index((0.5, 0.5)))
PAPER_GRID = {"F": [step / 10 for step in range(1, 11)], "cr": [step / 10 for step in range(11)]}
