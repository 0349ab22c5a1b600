"""The benchmark suites, and the only parsers of their functions' names."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from deatlas.problems.bbob.many_affine import MA_BBOB
from deatlas.problems.bbob.suite import BBOB
from deatlas.problems.cec import CEC2017, CEC2022
from deatlas.problems.problem import Suite
from deatlas.utils.errors import DeatlasError

SUITES: dict[str, Suite] = {suite.name: suite for suite in (BBOB, MA_BBOB, CEC2017, CEC2022)}
# The maximum length of a range. A suite with more functions cannot be selected by its name alone.
MAX_RANGE_LENGTH = 100_000


class SuiteRange(NamedTuple):
    suite: Suite
    numbers: range


class SuiteFunction(NamedTuple):
    suite: Suite
    number: int


def parse_reference(reference: str) -> SuiteFunction | None:
    """Parse `bbob:10`, `BBOB:f10` or `bbob-f10`. Return None outside the suites."""
    return _parse_suite_and_number(r"(\w+)(?::f?|-f)(\d{1,30})", reference.lower())


def parse_range(reference: str) -> SuiteRange | None:
    """Parse a suite's name, or an inclusive range such as `bbob:1-5`. Return None for other text.

    Raises:
        DeatlasError: If the range is descending, exceeds the suite, or is too long.
    """
    match = re.fullmatch(r"(\w+)(?::f?(\d{1,30})-f?(\d{1,30}))?", reference.lower())
    if match is None or (suite := SUITES.get(match[1])) is None:
        return None
    first, last = (int(match[2]), int(match[3])) if match[2] else (1, suite.function_count)
    if not 1 <= first <= last <= suite.function_count:
        raise DeatlasError(
            f"the range {suite.name}:FIRST-LAST must satisfy "
            f"1 <= FIRST <= LAST <= {suite.function_count}, got {reference!r}"
        )
    if last - first >= MAX_RANGE_LENGTH:
        raise DeatlasError(
            f"{reference!r} has more than the limit of {MAX_RANGE_LENGTH:,} functions; "
            f"select a range, such as {suite.name}:1-100"
        )
    return SuiteRange(suite, range(first, last + 1))


def sort_function_names(names: Iterable[str]) -> list[str]:
    """Sort `names` with their digit sequences compared as numbers, so that f2 precedes f10."""

    def compute_sort_key(name: str) -> list[str | int]:
        parts = re.split(r"(\d+)", name)
        return [int(part) if index % 2 else part for index, part in enumerate(parts)]

    return sorted(names, key=compute_sort_key)


def parse_function_name(name: str) -> SuiteFunction | None:
    """Parse a name from a table, such as `bbob-f10`. Return None outside the suites."""
    return _parse_suite_and_number(r"(\w+)-f(\d+)", name)


def parse_function_number(name: str) -> int:
    """Return the number in `name`, which must be the name of a suite's function."""
    if (function := parse_function_name(name)) is None:
        raise ValueError(f"name must be that of a suite's function, got {name!r}")
    return function.number


def _parse_suite_and_number(pattern: str, text: str) -> SuiteFunction | None:
    match = re.fullmatch(pattern, text)
    if match is None or match[1] not in SUITES:
        return None
    return SuiteFunction(SUITES[match[1]], int(match[2]))
