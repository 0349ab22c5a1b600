"""Declaring claims and judging them."""

from deatlas.reporting.claims import (
    Assessment,
    ClaimRegistry,
    Verdict,
    decide_verdict,
    tabulate_details,
)

CLAIMS = ClaimRegistry[int]()


@CLAIMS.declare("It is even.", location="Table 1", rule="By parity.", likely_cause="Declared.")
def _assess_parity(number):
    verdict = decide_verdict(number % 2 == 0, number % 2 == 1)
    return Assessment(verdict, str(number), "Off by 1.", details=[{"Remainder": number % 2}])


@CLAIMS.declare(
    "It is below 10.",
    location="Table 2",
    rule="By size.",
    likely_cause="Declared.",
    explain_untestable=lambda number: "It is negative." if number < 0 else "",
)
def _assess_size(number):
    verdict = decide_verdict(number < 10, number >= 10)
    return Assessment(verdict, str(number), likely_cause="Computed.", details=[{"Size": number}])


def test_only_a_failed_claim_shows_its_discrepancy_and_cause():
    parity, size = CLAIMS.judge_claims(11)
    assert (parity.facts["By how much"], parity.facts["Likely cause"]) == ("Off by 1.", "Declared.")
    assert size.facts["Likely cause"] == "Computed."
    parity, _ = CLAIMS.judge_claims(4)
    assert parity.verdict is Verdict.REPRODUCED
    assert (parity.facts["By how much"], parity.facts["Likely cause"]) == ("", "")


def test_an_untestable_claim_is_inconclusive_and_shows_the_reason_instead_of_its_rule():
    assert [(claim.verdict, claim.rule) for claim in CLAIMS.judge_claims(-2)] == [
        (Verdict.REPRODUCED, "By parity."),
        (Verdict.INCONCLUSIVE, "It is negative."),
    ]


def test_details_are_numbered_by_claim():
    table = tabulate_details(CLAIMS.judge_claims(3)).fillna(0)
    assert table.to_dict("list") == {"Claim": [1, 2], "Remainder": [1, 0], "Size": [0, 3]}
