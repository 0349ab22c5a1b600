"""The two float32 matrix products of a dense layer, blocked for vector registers.

At these sizes a BLAS call spends much of its time packing its arguments. The order of every sum is
fixed here, so results do not depend on a BLAS build or on its thread count.
"""

import numpy as np
from llvmlite import ir

from deatlas.compiler.codegen.simd_intrinsics import (
    Vector,
    add_adjacent_lanes,
    build_broadcast,
    build_load,
    extract_lane,
    multiply_add,
    store,
)
from deatlas.compiler.jit_cache import jit_inline
from deatlas.compiler.numba_internals import get_cpu_features

LANES = 16
# `multiply_matrices` processes this many columns at once, so rows are padded to a multiple of it.
COLUMN_BLOCK_SIZE = 2 * LANES

# Eight accumulators need AVX-512's registers. With four, each sum keeps the same order.
_USES_EIGHT_ACCUMULATORS = "+avx512f" in get_cpu_features()

_FLOAT_VECTOR = Vector(ir.FloatType(), LANES)
_load, _splat = build_load(_FLOAT_VECTOR), build_broadcast(_FLOAT_VECTOR)


@jit_inline
def _compute_row_block(first: int, row_count: int) -> tuple[int, int, int, int]:
    """Return four consecutive row indices from `first`, clamped to `row_count - 1`."""
    # Repeating the last row avoids a remainder loop.
    return (
        first,
        min(first + 1, row_count - 1),
        min(first + 2, row_count - 1),
        min(first + 3, row_count - 1),
    )


@jit_inline
def multiply_matrices(
    left: np.ndarray, right: np.ndarray, out: np.ndarray, column_count: int
) -> None:
    """Set `out = left @ right` in the first `column_count` columns, in whole blocks."""
    for column in range(0, column_count, COLUMN_BLOCK_SIZE if _USES_EIGHT_ACCUMULATORS else LANES):
        for first in range(0, len(out), 4):
            a, b, c, d = _compute_row_block(first, len(out))
            a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = _splat(0)
            for inner in range(len(right)):
                low = _load(right, (inner, column))
                high = _load(right, (inner, column + LANES)) if _USES_EIGHT_ACCUMULATORS else low
                factor = _splat(left[np.uintp(a), inner])
                a0, a1 = multiply_add(factor, low, a0), multiply_add(factor, high, a1)
                factor = _splat(left[np.uintp(b), inner])
                b0, b1 = multiply_add(factor, low, b0), multiply_add(factor, high, b1)
                factor = _splat(left[np.uintp(c), inner])
                c0, c1 = multiply_add(factor, low, c0), multiply_add(factor, high, c1)
                factor = _splat(left[np.uintp(d), inner])
                d0, d1 = multiply_add(factor, low, d0), multiply_add(factor, high, d1)
            for row, low, high in ((a, a0, a1), (b, b0, b1), (c, c0, c1), (d, d0, d1)):
                store(out, (row, column), low)
                if _USES_EIGHT_ACCUMULATORS:
                    store(out, (row, column + LANES), high)


@jit_inline
def multiply_by_transpose(
    left: np.ndarray, right: np.ndarray, out: np.ndarray, column_count: int
) -> None:
    """Set `out = left[:, :n] @ right[:, :n].T`, where n is `column_count` rounded up to `LANES`."""
    for first in range(0, len(left), 4):
        a, b, c, d = _compute_row_block(first, len(left))
        for upper_row in range(0, len(right), 2 if _USES_EIGHT_ACCUMULATORS else 1):
            lower_row = (
                min(upper_row + 1, len(right) - 1) if _USES_EIGHT_ACCUMULATORS else upper_row
            )
            a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = _splat(0)
            for column in range(0, column_count, LANES):
                upper_vector = _load(right, (upper_row, column))
                lower_vector = _load(right, (lower_row, column))
                factor = _load(left, (a, column))
                a0 = multiply_add(factor, upper_vector, a0)
                a1 = multiply_add(factor, lower_vector, a1)
                factor = _load(left, (b, column))
                b0 = multiply_add(factor, upper_vector, b0)
                b1 = multiply_add(factor, lower_vector, b1)
                factor = _load(left, (c, column))
                c0 = multiply_add(factor, upper_vector, c0)
                c1 = multiply_add(factor, lower_vector, c1)
                factor = _load(left, (d, column))
                d0 = multiply_add(factor, upper_vector, d0)
                d1 = multiply_add(factor, lower_vector, d1)
            sums = add_adjacent_lanes(
                add_adjacent_lanes(add_adjacent_lanes(a0, a1), add_adjacent_lanes(b0, b1)),
                add_adjacent_lanes(add_adjacent_lanes(c0, c1), add_adjacent_lanes(d0, d1)),
            )
            sums = add_adjacent_lanes(sums, sums)
            for row_offset, row in enumerate((a, b, c, d)):
                out[np.uintp(row), np.uintp(upper_row)] = extract_lane(sums, 2 * row_offset)
                out[np.uintp(row), np.uintp(lower_row)] = extract_lane(sums, 2 * row_offset + 1)
