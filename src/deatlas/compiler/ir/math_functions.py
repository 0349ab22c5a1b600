"""Elementary functions as branch-free arithmetic for SIMD code, with NumPy's special cases.

The coefficients are our own near-minimax fits. Explicit FMA makes the results bit-reproducible on
every machine.
"""

import math
import struct
from collections.abc import Callable
from functools import partial, wraps

import numpy as np

from deatlas.compiler.ir.program import Instruction, Node, Operand, apply_operation, where

# Adding this rounds to an integer, which then occupies the low mantissa bits of the sum.
_ROUNDING_OFFSET = 1.5 * 2**52
_PI_TAIL = 1.2246467991473532e-16
_LN2, _LN2_TAIL = 0.6931471805599453, 2.3190468138462996e-17
# For larger angles, the rounding error of x / pi would put the remainder outside the fitted range.
MAX_ANGLE = 4e12

# (sin(r) / r - 1) / r^2 in powers of r^2, for |r| <= pi / 2
_SIN_COEFFICIENTS = (
    -0.16666666666666666,
    0.008333333333333193,
    -0.00019841269841208478,
    2.7557319211006625e-06,
    -2.5052106860538006e-08,
    1.6058939075005652e-10,
    -7.642974714086317e-13,
    2.7209947412798578e-15,
)
# exp(r) in powers of r, for |r| <= ln(2) / 2
_EXP_COEFFICIENTS = (
    1.0,
    1.0,
    0.5000000000000001,
    0.16666666666666669,
    0.04166666666662374,
    0.008333333333330032,
    0.0013888888917406447,
    0.00019841269863201828,
    2.4801520996825697e-05,
    2.7557268229963227e-06,
    2.76202305675069e-07,
    2.5100494788905042e-08,
)
# (2 atanh(s) / s - 2) / s^2 in powers of s^2, for |s| <= 0.1716
_LOG_COEFFICIENTS = (
    0.6666666666666734,
    0.3999999999941355,
    0.2857142874266349,
    0.22222198542522087,
    0.18183566034904342,
    0.15314004032908396,
    0.14796441948021316,
)
# (atan(t) / t - 1) / t^2 in powers of t^2, for |t| <= tan(pi / 8)
_ATAN_COEFFICIENTS = (
    -0.3333333333333333,
    0.1999999999999549,
    -0.1428571428466014,
    0.11111111014741562,
    -0.09090904557214267,
    0.0769218270524632,
    -0.06664504610032648,
    0.05858089538610203,
    -0.05085139148706638,
    0.03922268882347632,
    -0.0191659065063043,
)
# Integer exponents up to this magnitude are computed by repeated multiplication.
_MAX_INTEGER_EXPONENT = 1024

_fma = partial(apply_operation, "fma")
sqrt, floor, rint = (partial(apply_operation, name) for name in ("sqrt", "floor", "rint"))


def call_libm(name: str, *operands: Operand) -> Node:
    """Record a call of the C maths library's function `name`, which runs one lane at a time."""
    return apply_operation("call", *operands, literal=name)


def _patch_with_libm(value: Node, is_special: Node, name: str, *operands: Operand) -> Node:
    """Return `value`, replaced by the C function `name` in the lanes where `is_special` is set.

    Only those lanes pay for the call.
    """
    if (truth := is_special.range.constant_truth) is not None:
        return call_libm(name, *operands) if truth else value
    return apply_operation("patch", value, is_special, *operands, literal=name)


def _record_as_elementary(function: Callable[[Node], Node]) -> Callable[[Node], Node]:
    """Wrap `function` to register its result in `Tape.elementary_calls`, for interval bounds."""

    @wraps(function)
    def record_call(x: Node) -> Node:
        result = function(x)
        if result.index > x.index:
            x.tape.elementary_calls[result.index] = Instruction(function.__name__, (x.index,))
        return result

    return record_call


def _evaluate_polynomial(x: Node, coefficients: tuple[float, ...]) -> Node:
    """Evaluate the polynomial with ascending `coefficients` at `x`, by Horner's method."""
    total = _fma(x, coefficients[-1], coefficients[-2])
    for coefficient in coefficients[-3::-1]:
        total = _fma(total, x, coefficient)
    return total


def copysign(x: Node, y: Node) -> Node:
    signed = apply_operation("xor", abs(x), apply_operation("and", y, -0.0))
    return signed.narrow_range(-x.range.magnitude, x.range.magnitude, x.range.nan)


def trunc(x: Node) -> Node:
    return where(x < 0, -floor(-x), floor(x))


def minimum(x: Node, y: Node) -> Node:
    """Record the smaller of `x` and `y`, or NaN if either is NaN."""
    return where(x.is_nan(), x, where(x < y, x, y))


def maximum(x: Node, y: Node) -> Node:
    """Record the larger of `x` and `y`, or NaN if either is NaN."""
    return where(x.is_nan(), x, where(x > y, x, y))


def _compute_shifted_sine(name: str, x: Node, half_turns: Node, rounded: Node) -> Node:
    """Record sin(x - half_turns * pi), negated where the integer in `rounded` is odd.

    Above `MAX_ANGLE`, the C function `name` replaces it.
    """
    reduced = _fma(half_turns, -_PI_TAIL, _fma(half_turns, -math.pi, x))
    square = reduced * reduced
    sine = _fma(reduced * square, _evaluate_polynomial(square, _SIN_COEFFICIENTS), reduced)
    result = apply_operation("xor", sine, apply_operation("shift_left", rounded, literal=63))
    result = _patch_with_libm(result, abs(x) > MAX_ANGLE, name, x)
    # The polynomial may exceed 1 in its last digit.
    return result.narrow_range(-1 - 1e-15, 1 + 1e-15, x.range.nan or x.range.magnitude == math.inf)


@_record_as_elementary
def sin(x: Node) -> Node:
    rounded = _fma(x, 1 / math.pi, _ROUNDING_OFFSET)
    return _compute_shifted_sine("sin", x, rounded - _ROUNDING_OFFSET, rounded)


@_record_as_elementary
def cos(x: Node) -> Node:
    rounded = _fma(x, 1 / math.pi, 0.5) + _ROUNDING_OFFSET
    return _compute_shifted_sine("cos", x, rounded - _ROUNDING_OFFSET - 0.5, rounded)


def _reduce_exp_argument(x: Node, bias: int) -> tuple[Node, Node]:
    """Split `x` as k ln 2 + r. Return r, and the integer k + `bias` in a float's low bits."""
    biased = _fma(x, 1 / _LN2, _ROUNDING_OFFSET + bias)
    exponent = biased - (_ROUNDING_OFFSET + bias)
    return _fma(exponent, -_LN2_TAIL, _fma(exponent, -_LN2, x)), biased


@_record_as_elementary
def exp(x: Node) -> Node:
    low, high, may_be_nan, _ = x.range
    if high < 660:
        # A power of two moves into the coefficients, so that the scale is never subnormal.
        reduced, biased = _reduce_exp_argument(x, 1023 + 64)
        result = _evaluate_polynomial(
            reduced, tuple(coefficient * 2.0**-64 for coefficient in _EXP_COEFFICIENTS)
        )
        result *= apply_operation("shift_left", biased, literal=52)
    else:
        reduced, biased = _reduce_exp_argument(x, 1023)
        is_negative = x < 0
        scale = apply_operation("shift_left", biased + where(is_negative, 64.0, -64.0), literal=52)
        result = (
            _evaluate_polynomial(reduced, _EXP_COEFFICIENTS)
            * where(is_negative, 2.0**-64, 2.0**64)
            * scale
        )
    result = where(x > 710, math.inf, where(x < -746, 0.0, result))
    return result.narrow_range(
        0.0 if low < -708 else 0.99 * math.exp(min(low, 709)),
        math.inf if high > 709 else 1.01 * math.exp(max(high, -708)),
        may_be_nan,
    )


def expm1(x: Node) -> Node:
    reduced, biased = _reduce_exp_argument(where(x < -40, -40.0, x), 1023)
    scale = apply_operation("shift_left", biased, literal=52)
    result = _fma(
        scale,
        _fma(reduced * reduced, _evaluate_polynomial(reduced, _EXP_COEFFICIENTS[2:]), reduced),
        scale - 1,
    )
    return _patch_with_libm(result, x > 709, "expm1", x).narrow_range(-1, math.inf, x.range.nan)


def tanh(x: Node) -> Node:
    expm1_value = expm1(2 * where(abs(x) > 20, 20.0, abs(x)).narrow_range(0, 20, True))
    return copysign(expm1_value / (expm1_value + 2), x).narrow_range(-1, 1, x.range.nan)


def sinh(x: Node) -> Node:
    expm1_value = expm1(abs(x))
    return _patch_with_libm(
        copysign(0.5 * (expm1_value + expm1_value / (expm1_value + 1)), x), abs(x) > 709, "sinh", x
    )


def cosh(x: Node) -> Node:
    exp_value = exp(abs(x))
    return _patch_with_libm(0.5 * exp_value + 0.5 / exp_value, abs(x) > 709, "cosh", x)


@_record_as_elementary
def log(x: Node) -> Node:
    low, high, may_be_nan, _ = x.range
    needs_scaling = x < 1e-300
    result = _compute_normal_log(
        where(needs_scaling, x * 2.0**100, x), where(needs_scaling, 100.0, 0.0)
    )
    result = where(x < math.inf, result, x)
    result = where(x > 0, result, where(x.is_equal(0), -math.inf, math.nan))
    return result.narrow_range(
        math.log(low) - 1e-9 if low > 0 else -math.inf,
        math.log(high) + 1e-9 if high > 0 else math.inf,
        may_be_nan or low < 0,
    )


def _compute_normal_log(x: Node, scale_exponent: Node) -> Node:
    """Return log(x / 2^scale_exponent) for a positive `x` that is not subnormal."""
    mantissa_mask = struct.unpack("d", struct.pack("Q", 2**52 - 1))[0]
    exponent = apply_operation("xor", apply_operation("shift_right", x, literal=52), 2.0**52) - (
        2.0**52 + 1023
    )
    mantissa = apply_operation("xor", apply_operation("and", x, mantissa_mask), 1.0)
    exceeds_sqrt2 = mantissa > math.sqrt(2)
    exponent = exponent + exceeds_sqrt2 - scale_exponent
    reduced = where(exceeds_sqrt2, mantissa * 0.5, mantissa) - 1
    ratio = reduced / (reduced + 2)
    square = ratio * ratio
    logarithm = _fma(
        ratio, square * _evaluate_polynomial(square, _LOG_COEFFICIENTS) - reduced, reduced
    )
    return _fma(exponent, _LN2, _fma(exponent, _LN2_TAIL, logarithm))


def compute_log_base(base: int, x: Node) -> Node:
    """Return the logarithm of `x` to `base`, which is 2 or 10."""
    # An integer may be a power of `base`, whose logarithm must be exact.
    return call_libm(f"log{base}", x) if x.range.is_integer else log(x) / math.log(base)


def log1p(x: Node) -> Node:
    rounded = 1 + x
    correction = where(rounded.is_finite() & (rounded > 0), (x - (rounded - 1)) / rounded, 0.0)
    return log(rounded) + correction


def power(base: Node, exponent: Node) -> Node:
    """Record `base ** exponent`, by multiplication for small integers, else by exp and log."""
    is_constant = exponent.instruction.operation == "constant"
    if exponent.range.is_integer and exponent.range.is_within(
        -_MAX_INTEGER_EXPONENT, _MAX_INTEGER_EXPONENT
    ):
        return (
            _compute_constant_power(base, int(exponent.range.low))
            if is_constant
            else _compute_variable_power(base, exponent)
        )
    if is_constant and exponent.range.is_within(0.5, 0.5):
        base.tape.add_fallback(
            base.is_equal(-math.inf)
        )  # NumPy's arrays and scalars disagree there
        return sqrt(base)
    if is_constant and base.range.is_integer:
        return call_libm("pow", base, exponent)
    logarithm = (
        log(base)
        if base.constant_values is None
        else base.tape.create_table(np.log(base.constant_values))
    )
    # Integer exponents must give exact results, and are the only ones valid for a negative base.
    is_special = exponent.is_equal(floor(exponent)) | exponent.is_nan() | base.is_equal(-math.inf)
    result = _patch_with_libm(exp(logarithm * exponent), is_special, "pow", base, exponent)
    return result.narrow_range(0, math.inf, True) if base.range.low > 0 else result


def _compute_constant_power(base: Node, exponent: int) -> Node:
    """Return `base ** exponent` for a constant integer `exponent`, by repeated squaring."""
    if exponent < 0:
        divisor = _compute_constant_power(base, -exponent)
        return _invert_power(divisor, base, exponent) if exponent < -1 else 1 / divisor
    if exponent <= 1:
        return base if exponent else base.tape.create_constant(1.0)
    half_power = _compute_constant_power(base, exponent // 2)
    return half_power * half_power * base if exponent % 2 else half_power * half_power


def _invert_power(divisor: Node, base: Node, exponent: Operand) -> Node:
    """Record `1 / divisor`, or `pow(base, exponent)` where `divisor` has overflowed."""
    # A subnormal power is the reciprocal of a number that overflows.
    return _patch_with_libm(1 / divisor, divisor.is_infinite(), "pow", base, exponent)


def _compute_variable_power(base: Node, exponent: Node) -> Node:
    """Return `base ** exponent` for a variable integer `exponent`, by binary exponentiation."""
    result, square, remaining_exponent = base.tape.create_constant(1.0), base, abs(exponent)
    for _ in range(int(exponent.range.magnitude).bit_length()):
        half = floor(remaining_exponent * 0.5)
        result = where(remaining_exponent.is_unequal(2 * half), result * square, result)
        square, remaining_exponent = square * square, half
    return where(exponent < 0, _invert_power(result, base, exponent), result)


def arctan(x: Node) -> Node:
    magnitude = abs(x)
    in_upper_range, above_lower_range = magnitude > 1 + math.sqrt(2), magnitude > math.sqrt(2) - 1
    reduced = where(in_upper_range, -1.0, where(above_lower_range, magnitude - 1, magnitude))
    reduced /= where(in_upper_range, magnitude, where(above_lower_range, magnitude + 1, 1.0))
    octant_count = in_upper_range + above_lower_range
    square = reduced * reduced
    angle = _fma(
        reduced * square,
        _evaluate_polynomial(square, _ATAN_COEFFICIENTS),
        _fma(octant_count, _PI_TAIL / 4, reduced),
    )
    angle = _fma(octant_count, math.pi / 4, angle)
    return copysign(angle, x).narrow_range(-math.pi / 2, math.pi / 2, x.range.nan)


def arctan2(y: Node, x: Node) -> Node:
    slope = y / x
    angle = arctan(slope)
    angle = where(x < 0, angle + copysign(x.tape.create_constant(math.pi), y), angle)
    angle = _patch_with_libm(angle, slope.is_nan() | x.is_equal(0), "atan2", y, x)
    return angle.narrow_range(-math.pi, math.pi, x.range.nan or y.range.nan)


def hypot(x: Node, y: Node) -> Node:
    squared_length = x * x + y * y
    is_special = (squared_length < 1e-290) | ~squared_length.is_finite()
    length = _patch_with_libm(sqrt(squared_length), is_special, "hypot", x, y)
    return length.narrow_range(0, math.inf, x.range.nan or y.range.nan)


def fmod(x: Node, y: Node) -> Node:
    """Return the exact remainder of `x / y`, with the sign of `x`."""
    dividend, divisor = abs(x), abs(y)
    quotient = floor(dividend / divisor)
    residue = _fma(-quotient, divisor, dividend)
    residue = copysign(where(residue < 0, residue + divisor, residue), x)
    return _patch_with_libm(residue, ~(quotient < 2.0**52) | y.is_infinite(), "fmod", x, y)


def _needs_sign_correction(residue: Node, y: Node) -> Node:
    """Record a node that is 1 where `residue` is nonzero and differs in sign from `y`."""
    return residue.is_unequal(0) & (residue < 0).is_unequal(y < 0)


def remainder(x: Node, y: Node) -> Node:
    """Record Python's `x % y`, which has the sign of `y`."""
    residue = fmod(x, y)
    result = where(_needs_sign_correction(residue, y), residue + y, copysign(residue, y))
    is_defined = x.range.is_within(-1e308, 1e308) and y.range.constant_truth and not y.range.nan
    return result.narrow_range(min(y.range.low, 0.0), max(y.range.high, 0.0), not is_defined)


def floor_divide(x: Node, y: Node) -> Node:
    """Return `x // y` with the rounding of Python and NumPy, for which `1 // 0.1` is 9."""
    residue = fmod(x, y)
    exact = (x - residue) / y - _needs_sign_correction(residue, y)
    quotient = floor(exact) + (exact - floor(exact) > 0.5)
    return floor(where(y.is_equal(0), x / y, copysign(quotient, x / y)))
