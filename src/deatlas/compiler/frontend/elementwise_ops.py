"""Elementwise operations on nodes, with the result types and errors of Python and NumPy."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np

from deatlas.compiler.ir import math_functions
from deatlas.compiler.ir.program import Node, UntraceableError, where

TypeSet = frozenset[type]
BOOL_TYPES: TypeSet = frozenset({bool, np.bool_})
INTEGER_TYPES: TypeSet = frozenset({int, np.int64})
FLOAT_TYPES: TypeSet = frozenset({float, np.float64})
SUPPORTED_TYPES = BOOL_TYPES | INTEGER_TYPES | FLOAT_TYPES
PYTHON_TYPES: TypeSet = frozenset({bool, int, float})
# Integers are stored as float64, which is exact below this magnitude.
EXACT_INTEGER_LIMIT = 2.0**53


class TypedNode(NamedTuple):
    """A node with the Python or NumPy scalar types that its value may have."""

    node: Node
    types: TypeSet
    """There can be several: `max(0, x)` is an integer or a float, depending on the point."""


def _compute_sign(x: Node) -> Node:
    return where(x.is_nan(), x, (x > 0) - (x < 0))


def _copy_sign(magnitude: Node, sign: Node) -> Node:
    """Record `copysign(magnitude, sign)`, with a fallback where `sign` is NaN."""
    sign.tape.add_fallback(sign.is_nan())  # a program does not keep the sign of a NaN
    return math_functions.copysign(magnitude, sign)


def _compute_logaddexp(x: Node, y: Node) -> Node:
    correction = math_functions.log1p(math_functions.exp(-abs(x - y)))
    return where(x.is_equal(y), x + math.log(2), math_functions.maximum(x, y) + correction)


_MATH_FUNCTION_NAMES = (
    "sqrt floor rint trunc minimum maximum sin cos exp expm1 tanh sinh cosh log log1p "
    "power arctan arctan2 hypot fmod remainder floor_divide"
)
_LIBM_FUNCTION_NAMES = "arcsin arccos arcsinh arccosh arctanh cbrt exp2 erf erfc"
# Implementations on nodes, keyed by the name of the NumPy or SciPy ufunc.
UFUNCS: dict[str, Callable[..., Node]] = {
    **{name: getattr(math_functions, name) for name in _MATH_FUNCTION_NAMES.split()},
    **{
        name: partial(math_functions.call_libm, name.replace("arc", "a"))
        for name in _LIBM_FUNCTION_NAMES.split()
    },
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "positive": lambda x: x,
    "absolute": abs,
    "fabs": abs,
    "square": lambda x: x * x,
    "sign": _compute_sign,
    "copysign": _copy_sign,
    "ceil": lambda x: -math_functions.floor(-x),
    "tan": lambda x: math_functions.sin(x) / math_functions.cos(x),
    "log2": partial(math_functions.compute_log_base, 2),
    "log10": partial(math_functions.compute_log_base, 10),
    "float_power": math_functions.power,
    "logaddexp": _compute_logaddexp,
    "expit": lambda x: 1 / (1 + math_functions.exp(-x)),
    "fmin": lambda x, y: where(y.is_nan() | (x < y), x, y),
    "fmax": lambda x, y: where(y.is_nan() | (x > y), x, y),
    "heaviside": lambda x, at_zero: where(x.is_nan(), x, where(x.is_equal(0), at_zero, x > 0)),
    **dict.fromkeys(("radians", "deg2rad"), lambda x: x * (math.pi / 180)),
    **dict.fromkeys(("degrees", "rad2deg"), lambda x: x * (180 / math.pi)),
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": Node.is_equal,
    "not_equal": Node.is_unequal,
    "isnan": Node.is_nan,
    "isinf": Node.is_infinite,
    "isfinite": Node.is_finite,
    **dict.fromkeys(("logical_and", "bitwise_and"), lambda x, y: x.is_unequal(0) & y.is_unequal(0)),
    **dict.fromkeys(("logical_or", "bitwise_or"), lambda x, y: x.is_unequal(0) | y.is_unequal(0)),
    **dict.fromkeys(("logical_xor", "bitwise_xor"), lambda x, y: (~x).is_unequal(~y)),
    **dict.fromkeys(("logical_not", "invert"), operator.invert),
}
# The ufunc name for each function of `operator` whose name differs from it.
_OPERATOR_UFUNCS = {
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "power",
    "neg": "negative",
    "pos": "positive",
    "abs": "absolute",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "eq": "equal",
    "ne": "not_equal",
    "and_": "bitwise_and",
    "or_": "bitwise_or",
    "xor": "bitwise_xor",
}
_DIVISIONS = ("divide", "floor_divide", "remainder", "fmod")


@cache
def _infer_result_types(
    function: Callable[..., object], operand_types: tuple[TypeSet, ...]
) -> TypeSet:
    """Return the possible result types of `function`, by calling it on samples of each type."""
    samples = product(*([scalar_type(1) for scalar_type in types] for types in operand_types))
    types = frozenset(type(function(*sample)) for sample in samples)
    if unsupported := sorted(scalar_type.__name__ for scalar_type in types - SUPPORTED_TYPES):
        raise UntraceableError(f"`{function.__name__}` with a result of type {unsupported[0]}")
    return types


def apply_elementwise(function: Callable[..., object], operands: Sequence[TypedNode]) -> TypedNode:
    """Record a ufunc or `operator` function on `operands`, with its types and fallbacks.

    Points at which Python would raise or give another value fall back to the interpreter.

    Raises:
        UntraceableError: If `function` is unsupported for the types of `operands`.
    """
    name = _OPERATOR_UFUNCS.get(function.__name__, function.__name__)
    types = _infer_result_types(function, tuple(operand.types for operand in operands))
    nodes, last_operand = [operand.node for operand in operands], operands[-1]
    tape = last_operand.node.tape
    if name == "add" and np.bool_ in types:
        name = "bitwise_or"
    if name not in UFUNCS:
        raise UntraceableError(f"a call of `{name}`")
    if name.startswith(("bitwise", "invert")) and not types <= BOOL_TYPES:
        raise UntraceableError(f"`{name}` on integers")
    if name == "power" and np.bool_ in operands[0].types:
        # NumPy squares a mask into int8, though one boolean into int64.
        raise UntraceableError("a power of NumPy booleans")
    result = UFUNCS[name](*nodes)

    if name in _DIVISIONS and types & (PYTHON_TYPES | INTEGER_TYPES):
        tape.add_fallback(last_operand.node.is_equal(0))
    if name in ("divide", "power", "arctan2", "copysign"):
        # These distinguish 0.0 from -0.0, and a value that may be an integer has lost that sign.
        for operand in {"divide": operands[1:], "power": operands[:1]}.get(name, operands):
            ignores_zero_sign = name == "power" and last_operand.node.range.low >= 0
            if (
                operand.types & FLOAT_TYPES
                and operand.types - FLOAT_TYPES
                and not ignores_zero_sign
            ):
                tape.add_fallback(operand.node.is_equal(0))
    if name == "power" and types & INTEGER_TYPES:
        tape.add_fallback(last_operand.node < 0)
    if name == "power" and types & PYTHON_TYPES:
        guard_math_errors(result, nodes)
    return TypedNode(guard_integer_range(result, types), types)


def guard_integer_range(node: Node, types: TypeSet) -> Node:
    """Add a fallback where an integer `node` reaches 2**53, and return `node` without -0.

    From there on float64 would round the integer, and NumPy may wrap it around.
    """
    if types <= INTEGER_TYPES or np.int64 in types:
        node.tape.add_fallback(abs(node) >= EXACT_INTEGER_LIMIT)
    return node + 0.0 if types <= INTEGER_TYPES else node  # an integer has no -0


def guard_math_errors(result: Node, operands: Sequence[Node]) -> None:
    """Add a fallback where `result` is not finite and none of `operands` is NaN.

    The module `math` and Python's floats may raise there.
    """
    may_raise = ~result.is_finite()
    for operand in operands:
        may_raise &= ~operand.is_nan()
    result.tape.add_fallback(may_raise)


def cast_node(value: TypedNode, scalar_type: type) -> TypedNode:
    """Convert `value` to `scalar_type`, with a fallback where an integer would be inexact."""
    node = value.node
    if scalar_type in BOOL_TYPES and not value.types <= BOOL_TYPES:
        node = node.is_unequal(0)
    elif scalar_type in INTEGER_TYPES and value.types & FLOAT_TYPES:
        node.tape.add_fallback(~(abs(node) < EXACT_INTEGER_LIMIT))
        node = math_functions.trunc(node) + 0.0
    elif scalar_type not in SUPPORTED_TYPES:
        raise UntraceableError(f"a conversion to {scalar_type.__name__}")
    return TypedNode(node, frozenset({scalar_type}))


def promote_types(operand_types: Sequence[TypeSet]) -> TypeSet:
    """Return the dtypes that an array may have if its elements have `operand_types`."""
    promotion_order: list[type] = [np.bool_, np.int64, np.float64]
    ranks = [
        {promotion_order.index(np.dtype(scalar_type).type) for scalar_type in types}
        for types in set(operand_types)
    ]
    min_rank = max(map(min, ranks))
    return frozenset(promotion_order[rank] for rank in set().union(*ranks) if rank >= min_rank)
