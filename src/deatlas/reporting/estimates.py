"""Estimates with confidence intervals, and the table in which reports look them up by name."""

from dataclasses import dataclass
from math import isnan, nan
from typing import Self

import pandas as pd

from deatlas.analysis.bootstrap import compute_intervals
from deatlas.reporting.tables import MISSING_TEXT, Interval

DEFAULT_SCOPE = "all"
ESTIMATE_COLUMNS = ["scope", "name", "value", "low", "high", "p", "detail"]


@dataclass(frozen=True)
class Estimate:
    """A point estimate with the bounds of its interval. A number that is unknown is NaN."""

    value: float = nan
    low: float = nan
    high: float = nan
    p: float = nan
    """The p-value of the estimate's test, if it has one."""
    detail: str = ""
    """A note, such as where a maximum lies or why `value` is NaN."""

    def to_interval(self, format_spec: str) -> Interval:
        """Return a table cell that prints the value and its bounds with `format_spec`."""
        return Interval(self.value, self.low, self.high, format_spec)

    def format(self, format_spec: str) -> str:
        """Format as "73% [70%, 79%]", or as "n/a" with the reason if there is no value."""
        if isnan(self.value):
            return f"{MISSING_TEXT} ({self.detail or 'not computed'})"
        return str(self.to_interval(format_spec))


class EstimateTable:
    """Estimates by name and scope. A scope is the subset of runs that an estimate describes."""

    def __init__(self, rows: pd.DataFrame, default_scope: str = DEFAULT_SCOPE) -> None:
        """Index `rows`, which has `name`, `value` and any of the other `ESTIMATE_COLUMNS`.

        `default_scope` applies to rows and lookups that give no scope.
        """
        rows = rows.reindex(columns=ESTIMATE_COLUMNS).astype({"scope": object, "detail": object})
        self._rows = rows.fillna({"scope": default_scope, "detail": ""})
        self._default_scope = default_scope
        self._estimates = {
            (scope, name): Estimate(*fields)
            for scope, name, *fields in self._rows.itertuples(index=False)
        }

    @classmethod
    def from_draws(cls, draws: pd.DataFrame) -> Self:
        """Return each column's row 0, with a 95% interval from the resamples in its other rows."""
        return cls(compute_intervals(draws).rename_axis("name").reset_index())

    def with_default_scope(self, scope: str) -> Self:
        """Return the same estimates, with `scope` as the default of lookups."""
        return type(self)(self._rows, scope)

    def __contains__(self, name: str) -> bool:
        return (self._default_scope, name) in self._estimates

    def __getitem__(self, name: str) -> Estimate:
        """Return the estimate `name` of the default scope. Raise `KeyError` if it is absent."""
        return self._estimates[self._default_scope, name]

    def get(self, name: str, scope: str | None = None) -> Estimate:
        """Return the estimate `name` of `scope`, or an all-NaN estimate if it is absent."""
        return self._estimates.get((scope or self._default_scope, name), Estimate())

    def has_value(self, name: str, scope: str | None = None) -> bool:
        """Return whether the estimate `name` of `scope` is present and not NaN."""
        return not isnan(self.get(name, scope).value)

    def list_scopes(self, prefix: str = "") -> list[str]:
        """List the scopes that start with `prefix`, in row order."""
        return [scope for scope in self._rows["scope"].unique() if scope.startswith(prefix)]

    def list_names(self, scope: str | None = None, prefix: str = "") -> list[str]:
        """List the names in `scope` that start with `prefix`, in row order."""
        return [name for name in self.select_scope(scope).index if name.startswith(prefix)]

    def select_scope(self, scope: str | None = None) -> pd.DataFrame:
        """Return the rows of `scope`, indexed by name."""
        rows = self._rows[self._rows["scope"] == (scope or self._default_scope)]
        return rows.drop(columns="scope").set_index("name")

    def select_name(self, name: str) -> pd.DataFrame:
        """Return the rows of the estimate `name`, indexed by scope."""
        return self._rows[self._rows["name"] == name].drop(columns="name").set_index("scope")
