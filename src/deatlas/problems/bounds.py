"""The validation of bounds in every form in which users specify them."""

import math
import re
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field

from deatlas.utils.validation import Integer, Number

MAX_DIM = 4096
Dim = Annotated[Integer, Field(ge=1, le=MAX_DIM)]
_Pairs = tuple[tuple[Number, Number], ...]


def _convert_to_pairs(bounds: object) -> object:
    """Return `bounds` as a list of pairs with multiples of pi parsed, or raise `ValueError`.

    It may be one pair, several pairs, or an object with `lb` and `ub`.
    """
    if hasattr(bounds, "lb") and hasattr(bounds, "ub"):  # SciPy's and ioh's bounds
        bounds = np.column_stack([bounds.lb, bounds.ub])
    table = np.array(bounds, dtype=object)
    is_ragged = any(np.ndim(item) for item in table.flat[:2])
    if is_ragged or table.shape[-1:] != (2,) or table.ndim > 2 or not 0 < table.size <= 2 * MAX_DIM:
        raise ValueError(f"should be (low, high), or such a pair for up to {MAX_DIM} coordinates")
    return [list(map(_parse_multiple_of_pi, pair)) for pair in table.reshape(-1, 2).tolist()]


def _parse_multiple_of_pi(bound: object) -> object:
    """Parse text such as -pi, 2pi, 2*pi or pi/2. Return any other `bound` unchanged."""
    match = isinstance(bound, str) and re.fullmatch(
        r"([-+]?)(\d*\.?\d+)?\*?pi(?:/([1-9]\d*))?", bound
    )
    if not match:
        return bound
    return float(match[1] + (match[2] or "1")) * math.pi / int(match[3] or 1)


def _validate_pairs(pairs: _Pairs) -> _Pairs:
    """Return `pairs`; raise if one is reversed or infinitely wide, or all have zero width."""
    for index, (low, high) in enumerate(pairs):
        if not 0 <= high - low < math.inf:
            rule = "satisfy lower <= upper" if low > high else "have a finite width"
            raise ValueError(f"must {rule}, but item {index} is ({low:g}, {high:g})")
    if all(low == high for low, high in pairs):
        raise ValueError("fix every coordinate, which leaves nothing to search")
    return pairs


Bounds = Annotated[_Pairs, BeforeValidator(_convert_to_pairs), AfterValidator(_validate_pairs)]
