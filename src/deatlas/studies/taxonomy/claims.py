"""The paper's claims beside our estimates. The rules were fixed before any result was seen."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import pandas as pd

from deatlas.analysis.hypothesis_tests import SIGNIFICANCE_LEVEL
from deatlas.engine.grid import Grid
from deatlas.optimizers.de.optimizer import STUDY_DIMS, DifferentialEvolution
from deatlas.reporting.claims import (
    Assessment,
    ClaimRegistry,
    JudgedClaim,
    combine_verdicts,
    judge_interval,
    tabulate_details,
)
from deatlas.reporting.estimates import EstimateTable
from deatlas.reporting.tables import Table
from deatlas.reporting.taxonomy.findings import MIN_SEEDS
from deatlas.results.loader import load_published_taxonomy
from deatlas.studies.taxonomy.catalogue_bootstrap import resample_catalogue
from deatlas.studies.taxonomy.results import TaxonomyResults

# For each unit: the accepted distance from the published value, and the format specification.
_TOLERANCES = {
    "share": (0.1, ".0%"),
    "ratio": (0.1, ".2f"),
    "grid": (0.1, ".2f"),
    "ari": (0.15, ".2f"),
    "functions": (7, ".0f"),
    "pairs": (20, ".0f"),
    "few": (2, ".0f"),
    "fact": (0, ""),
}
_ROUNDING_MARGIN = 1e-9
# The paper leaves the other settings open.
_STATED_SETTINGS = ("F", "cr", "population", "budget", "threshold", "target", "strategy", "ties")

# One of the `claims` in data/published/taxonomy.toml.
type ClaimEntry = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the paper's claims are tested on."""

    estimates: EstimateTable
    is_testable: bool
    catalogue_draws: pd.DataFrame
    """The statistics of the catalogue, then of each resample of its functions. May be empty."""

    @cached_property
    def catalogue_estimates(self) -> EstimateTable | None:
        """Estimates whose intervals resample the functions, not the seeds."""
        draws = self.catalogue_draws
        return EstimateTable.from_draws(draws) if len(draws) else None


def list_untestable_reasons(settings: dict[str, Any], functions: list[str]) -> list[str]:
    """List why a sweep of `functions` with `settings` cannot test the claims, if it cannot."""
    paper_settings = Grid.from_settings(DifferentialEvolution, {}).settings
    changed = [
        name for name in _STATED_SETTINGS if settings["de"].get(name) != paper_settings.get(name)
    ]
    changed += ["dims"] * (tuple(settings["dims"]) != STUDY_DIMS)
    changed += ["points_per_dim"] * (settings["analysis"]["points_per_dim"] != 50)
    missing_count = len(set(load_published_taxonomy()["catalogue"]) - set(functions))
    reasons = {
        f"it has fewer than {MIN_SEEDS} seeds": settings["seeds"] < MIN_SEEDS,
        f"it lacks {missing_count} of the catalogue's functions": missing_count,
        "it takes the catalogue's results from the shipped atlas": settings.get("from_atlas"),
        f"it departs from the study in {', '.join(changed)}": changed,
    }
    return [reason for reason, applies in reasons.items() if applies]


def judge_claims(results: TaxonomyResults) -> tuple[list[JudgedClaim], Table]:
    """Return the paper's claims as judged on `results`, and a table of their statistics."""
    estimates = results.estimates
    if "catalogue" in estimates.list_scopes():
        estimates = estimates.with_default_scope("catalogue")
    is_testable = not list_untestable_reasons(results.settings, results.names)
    draws = resample_catalogue(results) if is_testable else pd.DataFrame()
    registry = declare_claims(load_published_taxonomy()["claims"])
    claims = registry.judge_claims(Evidence(estimates, is_testable, draws))
    caption = (
        "The figures behind the claims, by their names in estimates.csv. 1 stands for a fact that"
        " holds. Our interval resamples the seeds."
    )
    if is_testable:
        caption += " The last column's draws the catalogue's functions again, with replacement."
    return claims, Table("claim_figures", caption, tabulate_details(claims))


def declare_claims(entries: Iterable[ClaimEntry]) -> ClaimRegistry[Evidence]:
    """Return a registry with one testable claim of the paper for each of `entries`."""
    registry = ClaimRegistry[Evidence]()
    for entry in entries:
        registry.declare(
            entry["statement"],
            location=entry["place"],
            rule=_describe_rule(entry),
            likely_cause="Perhaps our list of functions, which is a reconstruction. We have not"
            " tested that.",
            explain_untestable=partial(_explain_untestable, entry),
        )(partial(_assess_claim, entry))
    return registry


def _describe_rule(entry: ClaimEntry) -> str:
    if entry["unit"] == "fact":
        return "holds in the whole interval"
    tolerance, format_spec = _TOLERANCES[entry["unit"]]
    return f"within ±{tolerance:{format_spec}}"


def _explain_untestable(entry: ClaimEntry, evidence: Evidence) -> str:
    if entry.get("our_definition"):
        return "no verdict, since we had to define this quantity ourselves"
    return "" if evidence.is_testable else f"{_describe_rule(entry)}; not testable on this sweep"


def _assess_claim(entry: ClaimEntry, evidence: Evidence) -> Assessment:
    """Compare each published value of `entry` with the 95% interval of our estimate."""
    tolerance, format_spec = _TOLERANCES[entry["unit"]]
    pairs = [(evidence.estimates.get(name), value) for name, value in entry["values"].items()]
    radius = tolerance + _ROUNDING_MARGIN
    verdict = combine_verdicts(
        judge_interval((estimate.low, estimate.high), (value - radius, value + radius))
        for estimate, value in pairs
    )
    if entry["unit"] == "fact":
        estimate = pairs[0][0]
        published_text, discrepancy = "yes", "It fails in every resample of the seeds."
        observed = "yes" if estimate.value else "no"
        if estimate.low < estimate.high:
            observed += ", but not in all resamples"
    else:
        published_spec = "g" if entry["unit"] == "ari" else format_spec
        published_text = "; ".join(format(value, published_spec) for _, value in pairs)
        observed = "; ".join(estimate.format(format_spec) for estimate, _ in pairs)
        differences = (f"{estimate.value - value:+z{format_spec}}" for estimate, value in pairs)
        discrepancy = f"Ours differs by {'; '.join(differences)}."
    return Assessment(
        verdict,
        observed,
        discrepancy,
        published=published_text,
        likely_cause=_describe_catalogue_effect(entry, evidence),
        details=_list_statistics(entry, evidence),
    )


def _list_statistics(entry: ClaimEntry, evidence: Evidence) -> list[dict[str, object]]:
    """Return a table row for each published value of `entry`, with our estimates beside it."""
    format_spec = _TOLERANCES[entry["unit"]][1] or ".0f"
    tables = {"Ours": evidence.estimates, "With other functions": evidence.catalogue_estimates}
    return [
        {"Figure": name, "Published": value}
        | {
            heading: table[name].to_interval(format_spec)
            for heading, table in tables.items()
            if table is not None and name in table
        }
        for name, value in entry["values"].items()
    ]


def _describe_catalogue_effect(entry: ClaimEntry, evidence: Evidence) -> str:
    """Describe whether another choice of functions explains the published values, if known."""
    values, (tolerance, format_spec) = entry["values"], _TOLERANCES[entry["unit"]]
    estimates = evidence.catalogue_estimates
    if estimates is None or not all(name in estimates for name in values):
        return ""
    distances = (evidence.catalogue_draws[list(values)][1:] - pd.Series(values)).abs()
    fraction = (distances <= tolerance + _ROUNDING_MARGIN).all(axis=1).mean()
    observed = "; ".join(estimates[name].format(format_spec) for name in values)
    cause = (
        "Our list of functions"
        if fraction >= SIGNIFICANCE_LEVEL
        else "Not chance in our list of functions"
    )
    return (
        f"{cause}. With the functions drawn again, ours becomes {observed}, and the claim holds in"
        f" {fraction:.0%} of such catalogues."
    )
