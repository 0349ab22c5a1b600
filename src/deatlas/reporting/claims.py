"""A paper's claims: how a study declares them, and how their verdicts are computed."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import pandas as pd

from deatlas.reporting.tables import Table


class Verdict(StrEnum):
    REPRODUCED = "reproduced"
    NOT_REPRODUCED = "not reproduced"
    INCONCLUSIVE = "inconclusive"


def decide_verdict(holds: bool, fails: bool) -> Verdict:
    """Return "not reproduced" if `fails`, else "reproduced" if `holds`, else "inconclusive"."""
    if fails:
        return Verdict.NOT_REPRODUCED
    return Verdict.REPRODUCED if holds else Verdict.INCONCLUSIVE


def judge_interval(observed: tuple[float, float], accepted: tuple[float, float]) -> Verdict:
    """Return reproduced if `observed` is within `accepted`, not reproduced if disjoint.

    An interval that overlaps `accepted` only partly is inconclusive.
    """
    return decide_verdict(
        holds=accepted[0] <= observed[0] and observed[1] <= accepted[1],
        fails=observed[1] < accepted[0] or accepted[1] < observed[0],
    )


def combine_verdicts(verdicts: Iterable[Verdict]) -> Verdict:
    """Return the verdict of a conjunction: it fails if any part fails, and holds if all hold."""
    distinct = set(verdicts)
    return decide_verdict(distinct == {Verdict.REPRODUCED}, Verdict.NOT_REPRODUCED in distinct)


@dataclass(frozen=True)
class Assessment:
    """The outcome of testing one claim on a study's results."""

    verdict: Verdict
    observed: str
    """Our result."""
    discrepancy: str = ""
    """By how much the claim fails. It is shown only if the claim is not reproduced."""
    published: str = ""
    """The paper's numbers, if it gives any."""
    likely_cause: str = ""
    """Overrides the declared cause, for a cause that is computed from the results."""
    details: Sequence[Mapping[str, object]] = ()
    """One table row for each statistic behind the verdict. See `tabulate_details`."""


@dataclass(frozen=True)
class JudgedClaim:
    """A claim with its assessment, as a report shows it."""

    statement: str
    location: str
    rule: str
    assessment: Assessment

    @property
    def verdict(self) -> Verdict:
        return self.assessment.verdict

    @property
    def facts(self) -> dict[str, str]:
        """The texts below the statement, by label."""
        assessment, failed = self.assessment, self.verdict is Verdict.NOT_REPRODUCED
        return {
            "In the paper": self.location,
            "Published": assessment.published,
            "Ours": assessment.observed,
            "By how much": assessment.discrepancy if failed else "",
            "Likely cause": assessment.likely_cause if failed else "",
            "Rule": self.rule,
        }


type Assessor[Results] = Callable[[Results], Assessment]


class ClaimRegistry[Results]:
    """A paper's claims, in order of declaration. `Results` is the type that they are tested on."""

    def __init__(self) -> None:
        self._judges: list[Callable[[Results], JudgedClaim]] = []

    def declare(
        self,
        statement: str,
        *,
        location: str,
        rule: str,
        likely_cause: str = "",
        explain_untestable: Callable[[Results], str] = lambda results: "",
    ) -> Callable[[Assessor[Results]], Assessor[Results]]:
        """Return a decorator that registers a function as the test of a claim.

        Args:
            statement: What the paper claims.
            location: Where the paper makes the claim, such as "Table 5".
            rule: How the verdict follows from the numbers.
            likely_cause: The likely explanation, shown if the claim is not reproduced.
            explain_untestable: Returns why the results allow no verdict, or "" if they allow one.
                A reason makes the verdict inconclusive, and is shown instead of `rule`.
        """

        def register_claim(assess: Assessor[Results]) -> Assessor[Results]:
            def judge_claim(results: Results) -> JudgedClaim:
                assessment, reason = assess(results), explain_untestable(results)
                assessment = replace(
                    assessment,
                    verdict=Verdict.INCONCLUSIVE if reason else assessment.verdict,
                    likely_cause=assessment.likely_cause or likely_cause,
                )
                return JudgedClaim(statement, location, reason or rule, assessment)

            self._judges.append(judge_claim)
            return assess

        return register_claim

    def judge_claims(self, results: Results) -> list[JudgedClaim]:
        """Test every declared claim on `results`."""
        return [judge_claim(results) for judge_claim in self._judges]


def format_verdict_counts(claims: Iterable[JudgedClaim]) -> str:
    """Count the verdicts of `claims`, as in "3 reproduced, 1 not reproduced, 2 inconclusive"."""
    counts = Counter(claim.verdict for claim in claims)
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict)


def tabulate_details(claims: Iterable[JudgedClaim]) -> pd.DataFrame:
    """Stack the `details` rows of all `claims`, with each claim's number in the column "Claim"."""
    return pd.DataFrame(
        {"Claim": number, **row}
        for number, claim in enumerate(claims, 1)
        for row in claim.assessment.details
    )


@dataclass(frozen=True)
class ClaimList:
    """The block of a page that lists judged claims, numbered from 1."""

    claims: Sequence[JudgedClaim]
    name: str = "claims"
    """The file stem of the exported table."""

    @property
    def table(self) -> Table:
        """The claims as a table, with each one's number, statement, verdict and `facts`."""
        rows = [
            {"Number": number, "Claim": claim.statement, "Verdict": str(claim.verdict)}
            | claim.facts
            for number, claim in enumerate(self.claims, 1)
        ]
        caption = f"The paper's claims beside our results: {format_verdict_counts(self.claims)}."
        return Table(self.name, caption, pd.DataFrame(rows))
