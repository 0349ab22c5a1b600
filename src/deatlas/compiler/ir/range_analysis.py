"""Range analysis: bounds that hold for a value at every point of the box.

They let the elementary functions omit special cases that cannot occur, and let the tracer skip
branches that are never taken.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Range(NamedTuple):
    """Bounds `low` and `high`, possibly infinite, that hold for a value unless it is NaN."""

    low: float = -math.inf
    high: float = math.inf
    nan: bool = True
    """Whether the value may be NaN."""
    is_integer: bool = False
    """Whether the value is always an integer."""

    @staticmethod
    def from_number(number: float) -> Range:
        if math.isnan(number):
            return Range()
        return Range(number, number, False, number.is_integer())

    @staticmethod
    def from_array(values: np.ndarray) -> Range:
        numbers = values[~np.isnan(values)]
        if not numbers.size:
            return Range()
        is_integer = bool((numbers == np.floor(numbers)).all())
        return Range(
            float(numbers.min()), float(numbers.max()), numbers.size < values.size, is_integer
        )

    @staticmethod
    def compute_hull(ranges: Sequence[Range]) -> Range:
        """Return the smallest range that contains all `ranges`."""
        lows, highs, nan_flags, integer_flags = zip(*ranges, strict=True)
        return Range(min(lows), max(highs), any(nan_flags), all(integer_flags))

    @property
    def constant_truth(self) -> bool | None:
        """The truth value in an `if` statement, or None if it may differ between points."""
        if self.low > 0 or self.high < 0:
            return True
        return False if self.low == self.high == 0 and not self.nan else None

    @property
    def magnitude(self) -> float:
        """The largest absolute value in the range."""
        return max(-self.low, self.high)

    def is_within(self, low: float, high: float) -> bool:
        """Return whether the value always lies in `[low, high]` and is never NaN."""
        return low <= self.low and self.high <= high and not self.nan

    def infer_reduction_range(self, operation: str, count: int) -> Range:
        """Return the range of a sum, product, minimum or maximum of up to `count` such values."""
        if operation in ("minimum", "maximum"):
            return self
        if operation == "multiply":
            return Range(0 if self.low >= 0 else -math.inf, math.inf, True, self.is_integer)
        # Rounding error may take a sum slightly beyond its exact bound.
        factor = count * (1 + 1e-6)
        low, high = min(self.low, self.low * factor), max(self.high, self.high * factor)
        return Range(
            low, high, self.nan or (low == -math.inf and high == math.inf), self.is_integer
        )


def infer_range(operation: str, operands: Sequence[Range], operands_identical: bool) -> Range:
    """Return the range of the result of `operation`, given the ranges of its `operands`.

    `operands_identical` states that all operands are the same instruction, as in `x * x`.
    """
    first, last = operands[0], operands[-1]
    if operation == "select":
        return Range.compute_hull(operands[1:])
    if operation in ("<", "<=", "==", "!="):
        truth = _fold_comparison(operation, first, last)
        return Range(0, 1, False, True) if truth is None else Range.from_number(float(truth))
    low, high, produces_nan = _compute_result_interval(operation, first, last, operands_identical)
    preserves_integers = operation in ("add", "subtract", "multiply", "negative", "fabs")
    is_integer = operation in ("floor", "rint") or (
        preserves_integers and first.is_integer and last.is_integer
    )
    if math.isnan(low) or math.isnan(high):
        return Range(is_integer=is_integer)
    return Range(low, high, produces_nan or first.nan or last.nan, is_integer)


def _fold_comparison(operation: str, left: Range, right: Range) -> bool | None:
    """Return the result of `left operation right` if the ranges determine it, otherwise None."""
    excludes_nan = not (left.nan or right.nan)
    match operation:
        case "<" if left.low >= right.high:
            return False
        case "<=" if left.low > right.high:
            return False
        case "<" if excludes_nan and left.high < right.low:
            return True
        case "<=" if excludes_nan and left.high <= right.low:
            return True
        case "==" | "!=" if left.high < right.low or right.high < left.low:
            return operation == "!="
        case "==" | "!=" if excludes_nan and left.low == left.high == right.low == right.high:
            return operation == "=="
    return None


def _compute_result_interval(
    operation: str, left: Range, right: Range, operands_identical: bool
) -> tuple[float, float, bool]:
    """Return the minimum and maximum result, and whether non-NaN operands can produce NaN."""
    # Rounding is monotonic, so the same operation on the endpoints bounds the rounded result too.
    a, b, c, d, inf = left.low, left.high, right.low, right.high, math.inf
    match operation:
        case "add":
            return a + c, b + d, (b == inf and c == -inf) or (a == -inf and d == inf)
        case "subtract":
            return a - d, b - c, b == d == inf or a == c == -inf
        case "negative":
            return -b, -a, False
        case "multiply" if operands_identical:
            min_magnitude, max_magnitude = max(a, -b, 0.0), left.magnitude
            return min_magnitude * min_magnitude, max_magnitude * max_magnitude, False
        case "multiply" if max(left.magnitude, right.magnitude) < inf:
            return min(a * c, a * d, b * c, b * d), max(a * c, a * d, b * c, b * d), False
        case "divide" if (c > 0 or d < 0) and left.magnitude < inf:
            return min(a / c, a / d, b / c, b / d), max(a / c, a / d, b / c, b / d), False
        case "multiply" if a >= 0 and c >= 0:
            return 0.0, inf, True
        case "fabs":
            return max(a, -b, 0.0), left.magnitude, False
        case "sqrt":
            return math.sqrt(max(a, 0)), math.sqrt(max(b, 0)), a < 0
        case "floor" | "rint":
            rounded = np.floor if operation == "floor" else np.rint
            return float(rounded(a)), float(rounded(b)), False
    return -inf, inf, True
