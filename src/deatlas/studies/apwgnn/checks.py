"""Checks, which compare a bootstrapped statistic with a bound, and their combined verdict."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Literal

import numpy as np
import xarray as xr

from deatlas.analysis.bootstrap import draw_seed_indices
from deatlas.analysis.hypothesis_tests import SIGNIFICANCE_LEVEL
from deatlas.reporting.claims import (
    Assessment,
    Assessor,
    Verdict,
    combine_verdicts,
    judge_interval,
)
from deatlas.studies.apwgnn.results import ApwgnnResults

RESAMPLE_COUNT = 1000
MIN_SEEDS = 10
DETAIL_COLUMNS = ["Verdict", "Check", "Ours", "Low", "High", "Claimed"]
# A value that equals its bound up to rounding error is treated as equal to it.
_ROUNDING_MARGIN = 1e-9
# A claim with more checks than this is summarized by counts.
_MAX_QUOTED_CHECKS = 3

type Checks = Iterator[Check]


def resample_seeds(values: xr.DataArray) -> xr.DataArray:
    """Return `values` with a new axis `draw`: the sample, then bootstrap resamples of seeds.

    Algorithms and settings keep sharing their seeds, since a seed is also an instance.
    """
    axes = {axis: values.sizes[axis] for axis in ("function", "dim", "seed") if axis in values.dims}
    indices = draw_seed_indices(tuple(axes.values()), RESAMPLE_COUNT)
    return values.drop_vars("seed").isel(seed=xr.DataArray(indices, dims=["draw", *axes]))


@dataclass(frozen=True)
class Check:
    """A statistic, and the relation to `bound` that a claim requires of it."""

    label: str
    statistic: xr.DataArray | float
    """A value for each draw of `resample_seeds`, or a plain count."""
    relation: Literal["<", "≤", ">", "within ±"]
    bound: float

    @property
    def value(self) -> float:
        """The statistic of the original sample."""
        return float(np.ravel(self.statistic)[0])

    @property
    def requirement(self) -> str:
        """The relation and the bound as text, such as "> 0.5"."""
        return f"{self.relation} {self.bound:g}".replace("± ", "±")

    @property
    def accepted_range(self) -> tuple[float, float]:
        """The `(low, high)` range that satisfies `relation`, allowing for rounding error."""
        return {
            "<": (-inf, self.bound - _ROUNDING_MARGIN),
            "≤": (-inf, self.bound + _ROUNDING_MARGIN),
            ">": (self.bound + _ROUNDING_MARGIN, inf),
            "within ±": (-self.bound - _ROUNDING_MARGIN, self.bound + _ROUNDING_MARGIN),
        }[self.relation]

    def compute_interval(self, check_count: int) -> tuple[float, float]:
        """Return the percentile interval, Bonferroni-corrected for `check_count` checks."""
        tail = SIGNIFICANCE_LEVEL / 2 / check_count
        low, high = np.quantile(np.asarray(self.statistic), [tail, 1 - tail])
        return float(low), float(high)


def assess_by_checks(
    has_runs: Callable[[ApwgnnResults], bool],
) -> Callable[[Callable[[ApwgnnResults], Checks]], Assessor[ApwgnnResults]]:
    """Return a decorator that converts a generator of checks to the test of a claim.

    `has_runs` returns whether the results have the functions, dimensions and algorithms that the
    generator reads. If they do not, it is not called and the verdict is inconclusive.
    """

    def assess_claim(
        generate_checks: Callable[[ApwgnnResults], Checks], results: ApwgnnResults
    ) -> Assessment:
        if not has_runs(results):
            reason = "This run lacks a function, dimension or algorithm that the claim is about."
            return Assessment(Verdict.INCONCLUSIVE, reason)
        return _assess_checks(list(generate_checks(results)), results.seed_count >= MIN_SEEDS)

    return lambda generate_checks: partial(assess_claim, generate_checks)


def _assess_checks(checks: Sequence[Check], has_enough_seeds: bool) -> Assessment:
    """Judge `checks` by Bonferroni-corrected intervals, and return one combined assessment.

    Without `has_enough_seeds`, every verdict is inconclusive.
    """
    verdicts, rows, failures = [], [], []
    for check in checks:
        verdict, low, high = Verdict.INCONCLUSIVE, None, None
        if has_enough_seeds:
            low, high = check.compute_interval(len(checks))
            verdict = judge_interval((low, high), check.accepted_range)
        if verdict is Verdict.NOT_REPRODUCED:
            failures.append(
                f"{check.label} is {check.value:.2g}, where the claim needs {check.requirement}"
            )
        verdicts.append(verdict)
        fields = str(verdict), check.label, check.value, low, high, check.requirement
        rows.append(dict(zip(DETAIL_COLUMNS, fields, strict=True)))
    if len(checks) <= _MAX_QUOTED_CHECKS:
        observed = "; ".join(f"{check.label} = {check.value:.2g}" for check in checks) + "."
    else:
        counts = Counter(verdicts)
        observed = (
            f"Of {len(checks)} checks, {counts[Verdict.REPRODUCED]} hold, {len(failures)} fail and"
            f" {counts[Verdict.INCONCLUSIVE]} are open."
        )
    if not has_enough_seeds:
        observed += f" A verdict needs {MIN_SEEDS} seeds."
    discrepancy = "; ".join(failures[:_MAX_QUOTED_CHECKS])
    discrepancy += (
        "; and more among the checks below." if len(failures) > _MAX_QUOTED_CHECKS else "."
    )
    return Assessment(combine_verdicts(verdicts), observed, discrepancy, details=rows)
