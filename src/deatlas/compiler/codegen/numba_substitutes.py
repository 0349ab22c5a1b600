"""Substitutes for library functions that numba implements otherwise than Python or NumPy do.

A substitute raises where it cannot give their result, and the caller then runs the Python.
"""

import math
from collections.abc import Callable, Iterable
from functools import cache, reduce

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from deatlas.compiler.codegen.llvm_emitter import INT32
from deatlas.compiler.codegen.simd_emitter import SimdEmitter
from deatlas.compiler.ir import math_functions
from deatlas.compiler.ir.program import Instruction, Tape
from deatlas.compiler.ir.range_analysis import Range
from deatlas.compiler.numba_internals import cgutils

type _ScalarFunction = Callable[..., float]

# The polynomials are used up to these absolute arguments, and the C library beyond them.
POLYNOMIAL_RADII = {"sin": math_functions.MAX_ANGLE, "cos": math_functions.MAX_ANGLE, "exp": 708}


@cache
def build_polynomial(name: str) -> _ScalarFunction:
    """Return the SIMD backend's `sin`, `cos` or `exp`, which is faster than the C library's."""
    radius, library, tape = POLYNOMIAL_RADII[name], getattr(np, name), Tape()
    x = tape.record(Instruction("coordinate", (), 0), Range(-radius, radius, nan=False))
    program = tape.build_program(1, getattr(math_functions, name)(x), tape.create_constant(0.0))

    def emit_polynomial(
        context: object, builder: ir.IRBuilder, signature: object, arguments: list[ir.Value]
    ) -> ir.Value:
        emitter = SimdEmitter(builder, program, lane_count=1)
        point = cgutils.alloca_once_value(builder, emitter.emit_broadcast(arguments[0]))
        return builder.extract_element(emitter.emit_program(point, point)[0], INT32(0))

    polynomial = intrinsic(lambda context, x: (types.float64(types.float64), emit_polynomial))

    def substitute(x: float) -> float:
        return library(x)

    overload(substitute, strict=False, jit_options={"forceinline": True})(
        lambda x: (
            (lambda x: polynomial(x) if abs(x) <= radius else library(x))
            if x == types.float64
            else substitute
        )
    )
    return substitute


@cache
def build_finite_check(function: _ScalarFunction) -> _ScalarFunction:
    """Return `function` with a check that raises for NaN and infinity, as `math` does."""

    def call_checked(*values: float) -> float:
        result = function(*values)
        if not math.isfinite(result):
            raise ValueError
        return result

    return numba.njit(call_checked, forceinline=True)


@cache
def build_integer_conversion(function: _ScalarFunction) -> _ScalarFunction:
    """Return the rounding `function` with a check that raises if int64 may overflow."""

    def call_checked(value: float) -> float:
        if not abs(value) < 2.0**62:
            raise ValueError
        return function(value)

    return numba.njit(call_checked, forceinline=True)


@cache
def build_extremum(is_better: Callable[[float, float], bool], pipeline: type) -> _ScalarFunction:
    """Return `min` or `max` with Python's treatment of NaN, which numba's own lack."""

    def substitute(*values: float) -> float:
        return reduce(lambda best, other: other if is_better(other, best) else best, values)

    def reduce_iterable(*values: list[float]) -> float:
        best = values[0][0]
        for other in values[0]:
            best = other if is_better(other, best) else best
        return best

    def reduce_pair(*values: float) -> float:
        return values[1] if is_better(values[1], values[0]) else values[0]

    def reduce_arguments(*values: float) -> float:
        return substitute(substitute(values[0], values[1]), *values[2:])

    options = {"boundscheck": True, "pipeline_class": pipeline}
    overload(substitute, strict=False, jit_options=options)(
        lambda *values: {1: reduce_iterable, 2: reduce_pair}.get(len(values), reduce_arguments)
    )
    return substitute


@numba.njit(forceinline=True)
def copy_sign(magnitude: float, sign: float) -> float:
    """Return `math.copysign(magnitude, sign)`, or raise if `sign` is NaN."""
    if math.isnan(sign):
        raise ValueError  # LLVM is free to change the sign of a NaN
    return math.copysign(magnitude, sign)


@numba.njit
def compute_norm(x: np.ndarray, ord: float | None = None) -> float:
    """Return `np.linalg.norm` of a contiguous copy of `x`."""
    # numba passes a reversed array to BLAS in a way that makes it read out of bounds.
    return np.linalg.norm(np.ascontiguousarray(x), ord)


def compute_sum(values: Iterable[float], start: float = 0) -> float:
    """Return `sum(values, start)`, in code that is compiled with overflow checks."""
    for value in values:
        start = start + value
    return start


@numba.njit
def sort_values(values: Iterable[float], reverse: bool = False) -> list[float]:
    """Return `sorted(values)`, or raise for NaN. numba's sort is not stable, so it has no `key`."""
    items = list(values)
    for item in items:
        if item != item:
            raise ValueError
    items.sort(reverse=reverse)
    return items


@numba.njit
def argsort_values(values: np.ndarray, kind: str = "quicksort") -> np.ndarray:
    """Return `np.argsort(values)`. Raise for NaN, and for ties unless `kind` is stable."""
    order = np.argsort(values, kind="mergesort")
    for index in range(1, len(order)):
        lower, upper = values[order[index - 1]], values[order[index]]
        if upper != upper or (lower == upper and kind != "stable" and kind != "mergesort"):
            raise ValueError
    return order


def copy_if_array(value: object) -> object:
    """Return `value`. In compiled code, the overload below copies an array."""
    return value


@overload(copy_if_array, strict=False)
def _compile_copy_if_array(value: types.Type) -> Callable[..., object]:
    return (lambda value: value.copy()) if isinstance(value, types.Array) else (lambda value: value)
