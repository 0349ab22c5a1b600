"""The result of a tuning, as values, text and JSON."""

import math
import textwrap
from collections.abc import Hashable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from deatlas.analysis.bootstrap import draw_seed_counts
from deatlas.analysis.cell_statistics import compute_wilson_interval
from deatlas.optimizers.user_defined.optimizer import get_method_name
from deatlas.tuning.similarity import Neighbor

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

_RESAMPLE_COUNT = 1000
# Fewer runs give no bootstrap interval.
_MIN_BOOTSTRAP_RUN_COUNT = 5


@dataclass(frozen=True)
class Estimate:
    """The success rate and mean evaluations of one call on held-out seeds, with 95% intervals."""

    runs: int
    success: float
    success_interval: tuple[float, float]
    evaluations: float
    evaluations_interval: tuple[float, float]

    @classmethod
    def from_runs(cls, evaluations: np.ndarray, is_solved: np.ndarray) -> Self:
        """Return the runs' success rate and mean evaluations, each with a 95% interval.

        The intervals are Wilson's and a bootstrap's. The latter is NaN for fewer than 5 runs.
        """
        run_count, interval = len(is_solved), (math.nan, math.nan)
        if not run_count:
            return cls(0, math.nan, (0, 1), math.nan, interval)
        if run_count >= _MIN_BOOTSTRAP_RUN_COUNT:
            low, high = np.quantile(bootstrap_means(evaluations), [0.025, 0.975]).tolist()
            interval = low, high
        low, high = map(float, compute_wilson_interval(np.array(is_solved.sum()), run_count))
        return cls(
            run_count, float(is_solved.mean()), (low, high), float(evaluations.mean()), interval
        )

    @property
    def evaluations_per_success(self) -> float:
        """The mean evaluations over the success rate (ERT); infinite without a success."""
        return self.evaluations / self.success if self.success > 0 else math.inf

    def format_row(self, label: str, label_width: int = 10) -> str:
        """Return a text row of `label`, success rate, mean evaluations and run count."""
        if not self.runs:
            return f"{label:{label_width}}no call ended in time"
        success = "{:.0%} [{:.0%}, {:.0%}]".format(self.success, *self.success_interval)
        evaluations = f"{self.evaluations:,.0f}"
        if self.runs >= _MIN_BOOTSTRAP_RUN_COUNT:
            evaluations += " [{:,.0f}, {:,.0f}]".format(*self.evaluations_interval)
        return f"{label:{label_width}}{success:20}{evaluations:32}{self.runs}"


def bootstrap_means(values: np.ndarray) -> np.ndarray:
    """Return the mean of each bootstrap resample of `values`."""
    return draw_seed_counts(len(values), _RESAMPLE_COUNT) @ values / len(values)


@dataclass(frozen=True, repr=False)
class Tuning:
    """The recommendation for one problem. Printing it gives a summary."""

    function: str
    method: str
    verdict: str
    """The conclusion, which starts with any reason to doubt it."""
    settings: dict[str, Hashable]
    """The keywords of the recommended call: the defaults, if nothing is clearly better."""
    call: str
    """The recommended call as source code."""
    advised: Estimate
    """The performance of the recommended call, and `default` that of the default call."""
    default: Estimate
    improves: bool
    repeats: int
    """The number of such calls whose best result is reliable; 0 if none solves the problem."""
    x: np.ndarray
    """The best point that was found, and `fun` its value, on the first data set."""
    fun: float
    marks: list[float]
    """For each data set, the target value that a call had to reach."""
    solved_means: str
    """The first data set's success criterion, as text."""
    certain: bool
    """Whether `marks` are the user's targets, or were reached by independent runs."""
    importance: dict[str, float]
    """For each setting, the factor by which its default multiplies the cost of a success."""
    notes: list[str]
    maps: list[xr.Dataset]
    """`success` and `evaluations` over pairs of settings, around the best unpolished call."""
    neighbours: list[Neighbor] = field(default_factory=list)
    """The BBOB functions whose maps under DE are most similar to this problem's."""
    ranking: list[Tuning] = field(default_factory=list)
    """With `method="all"`, the result of each measured method, the best first."""

    @property
    def success(self) -> float:
        """The fraction of recommended calls that solve the problem."""
        return self.advised.success

    @property
    def evaluations(self) -> float:
        """The mean evaluations of a recommended call."""
        return self.advised.evaluations

    def plot(self, path: str | Path | None = None) -> Figure:
        """Draw `maps`.

        Args:
            path: The file to save the figure in, if any.

        Returns:
            The figure.

        Raises:
            DeatlasError: If `maps` is empty.
        """
        from deatlas.tuning.figure import draw_tuning_maps

        return draw_tuning_maps(self.function, self.maps, path)

    def to_dict(self) -> dict[str, object]:
        """Return all fields but `maps` as JSON values, with None for NaN and infinity."""
        values = {name: value for name, value in vars(self).items() if name != "maps"}
        values |= {"success": self.success, "evaluations": self.evaluations}
        values |= {"advised": asdict(self.advised), "default": asdict(self.default)}
        values["neighbours"] = [neighbor._asdict() for neighbor in self.neighbours]
        values["ranking"] = [result.to_dict() for result in self.ranking]
        return {name: _convert_to_json(value) for name, value in values.items()}

    def __repr__(self) -> str:
        rows = [f"{'':10}{'calls that solve':20}{'evaluations of a call':32}fresh seeds"]
        rows += [self.advised.format_row("tuned")] if self.improves else []
        paragraphs = [
            _wrap_text(self.verdict),
            textwrap.indent(self.call, "    "),
            "\n".join([*rows, self.default.format_row("defaults")]),
            _wrap_text(f"Solved means {self.solved_means}."),
        ]
        if math.isfinite(self.fun):
            point = ", ".join(f"{coordinate:.8g}" for coordinate in self.x)
            paragraphs.append(
                _wrap_text(f"The best point found has f = {self.fun:.10g}, at [{point}].")
            )
        if self.importance:
            paragraphs.append(_wrap_text(_describe_importance(self.importance)))
        if self.neighbours:
            paragraphs.append(_wrap_text(_describe_neighbors(self.neighbours)))
        if self.ranking:
            rows = [result.advised.format_row(result.method, 12) for result in self.ranking]
            paragraphs.append("\n".join(["The measured methods, each at its best:", *rows]))
        return "\n\n".join([*paragraphs, *(_wrap_text(f"Note: {note}") for note in self.notes)])


def _describe_importance(importance: dict[str, float]) -> str:
    """Return a sentence that lists the cost factor of each setting's default."""
    factors = ", ".join(
        f"{name} {factor:.1f}" if math.isfinite(factor) else f"{name} (no call solves)"
        for name, factor in importance.items()
    )
    return (
        "What matters. Left at its default, each setting multiplies the evaluations for a success"
        f" by: {factors}."
    )


def _describe_neighbors(neighbors: list[Neighbor]) -> str:
    """Return a sentence that lists the similar BBOB functions with their rank correlations."""
    names = ", ".join(
        f"{neighbor.function} {neighbor.title} ({neighbor.correlation:.2f})"
        for neighbor in neighbors
    )
    return (
        f"DE's settings act on it most as on these BBOB functions at D = {neighbors[0].dim}, by"
        f" rank correlation: {names}. That describes it, and is no advice on settings."
    )


def _wrap_text(text: str) -> str:
    return textwrap.fill(text, 100, break_on_hyphens=False)


def _convert_to_json(value: object) -> object:
    """Return `value` with lists for arrays, names for functions and None for NaN or infinity."""
    if callable(value):
        return get_method_name(value)
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, dict):
        return {name: _convert_to_json(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_convert_to_json, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
