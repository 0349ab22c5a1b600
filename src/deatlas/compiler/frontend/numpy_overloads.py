"""Overloads of NumPy, SciPy, `math` and built-in functions for symbolic arguments.

An overload declares only the parameters that it supports, so any other argument rejects the
function. Traced code passes keywords to it, so its optional parameters have the library's names.
"""

import builtins
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from itertools import pairwise

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from deatlas.compiler.frontend import element_references
from deatlas.compiler.frontend.elementwise_ops import (
    FLOAT_TYPES,
    UFUNCS,
    TypedNode,
    cast_node,
    guard_integer_range,
    guard_math_errors,
    promote_types,
)
from deatlas.compiler.frontend.symbolic_values import (
    ALIASING_FUNCTIONS,
    OVERLOADS,
    AnyFunction,
    Array,
    Scalar,
    Symbol,
    broadcast_operands,
    convert_dtype,
    create_symbol,
    describe_call,
    dispatch_call,
    find_tape,
    is_constant,
    map_elementwise,
    require_single_type,
    to_array,
    to_concrete,
    to_scalar_node,
)
from deatlas.compiler.ir import math_functions
from deatlas.compiler.ir.program import Node, UntraceableError, load_from_table, reduce_rows, where

_Axis = int | tuple[int, ...] | None
_FLOAT64 = frozenset({np.float64})
# Sorting, and interpolation between variable knots, are unrolled into code for each value.
_MAX_UNROLLED_VALUES = 64


def _register_overload[Overload: AnyFunction](
    *functions: AnyFunction, aliasing: bool = False
) -> Callable[[Overload], Overload]:
    """Return a decorator that registers an overload of each of the library's `functions`.

    With `aliasing`, the overload also applies to constant arrays, since its result may be a view.
    """

    def register(overload: Overload) -> Overload:
        OVERLOADS.update(dict.fromkeys(functions, overload))
        ALIASING_FUNCTIONS.update(functions if aliasing else ())
        return overload

    return register


def _to_arrays(*values: object) -> list[Array]:
    """Convert `values`, of which at least one must contain a symbol, to symbolic arrays."""
    return [to_array(value, find_tape(values)) for value in values]


def _to_array(value: object) -> Array:
    return _to_arrays(value)[0]


# Array creation and rearrangement


@_register_overload(np.asarray, np.asanyarray, aliasing=True)
def _trace_asarray(values: object, dtype: object = None) -> Array:
    array = _to_array(values)
    if dtype is None or array.types == {np.dtype(to_concrete(dtype)).type}:  # type: ignore[call-overload]
        return array
    return _to_array(convert_dtype(array, dtype))


@_register_overload(np.array)
def _trace_array(values: object, dtype: object = None, *, copy: bool = True) -> object:
    if not copy:
        raise UntraceableError("`array` with `copy=False`")
    array = _trace_asarray(values, dtype)
    return array.wrap_references(array.references.copy())


@_register_overload(np.full)
def _trace_full(shape: tuple[int, ...], fill_value: object, dtype: object = None) -> object:
    array = _trace_asarray(fill_value, dtype)
    return array.wrap_references(np.full(shape, array.references))


@_register_overload(np.full_like)
def _trace_full_like(template: object, fill_value: object, dtype: object = None) -> object:
    prototype_array, fill_array = _to_arrays(template, fill_value)
    return _trace_full(
        prototype_array.shape, fill_array, prototype_array.dtype if dtype is None else dtype
    )


OVERLOADS[np.zeros_like] = OVERLOADS[np.empty_like] = lambda template, dtype=None: _trace_full_like(
    template, 0, dtype
)
OVERLOADS[np.ones_like] = lambda template, dtype=None: _trace_full_like(template, 1, dtype)


def _rearrange_array(
    function: Callable[..., object], value: object, *args: object, **keywords: object
) -> object:
    """Apply NumPy's `function`, which only moves elements, to the references of `value`."""
    array = _to_array(value)
    if keywords.keys() - {"axis", "axes", "shift", "k", "shape"} or not is_constant(
        [*keywords.values()]
    ):
        raise UntraceableError(describe_call(function, keywords))
    references = function(array.references, *map(to_concrete, args), **keywords)
    if isinstance(references, list):
        return [array.wrap_references(part) for part in references]
    return (
        array.wrap_references(references)
        if isinstance(references, np.ndarray | np.int64)
        else references
    )


def _join_arrays(
    function: Callable[..., np.ndarray], values: Iterable[object], *axis: int, **keywords: int
) -> Array:
    """Apply NumPy's concatenating or stacking `function` to the references of `values`."""
    arrays = _to_arrays(*values)
    if len(axis) > 1 or keywords.keys() - {"axis"}:
        raise UntraceableError(describe_call(function, keywords))
    references = function([array.references for array in arrays], *axis, **keywords)
    return Array(arrays[0].tape, references, promote_types([array.types for array in arrays]))


_REARRANGING_FUNCTIONS = (
    "array_split atleast_1d atleast_2d broadcast_to copy delete diag diagonal expand_dims flip "
    "fliplr flipud moveaxis ndim ravel repeat reshape roll shape size split squeeze swapaxes take "
    "tile transpose tril triu"
)
for _function in (getattr(np, name) for name in _REARRANGING_FUNCTIONS.split()):
    _register_overload(_function, aliasing=True)(partial(_rearrange_array, _function))
for _function in (np.concatenate, np.stack, np.hstack, np.vstack, np.column_stack):
    OVERLOADS[_function] = partial(_join_arrays, _function)
OVERLOADS[np.append] = lambda first, second: _join_arrays(
    lambda both: np.append(*both), [first, second]
)
OVERLOADS[np.pad] = lambda values, width: _rearrange_array(np.pad, values, width)


# Reductions


def _reduce_array(
    operation: str, value: object, axis: _Axis = None, *, keepdims: bool = False
) -> object:
    """Reduce `value` along `axis` with the ufunc named `operation`."""
    array = _to_array(value)
    references = array.references
    axes = normalize_axis_tuple(
        tuple(range(references.ndim)) if axis is None else axis, references.ndim
    )
    shape = tuple(
        size for axis_index, size in enumerate(references.shape) if axis_index not in axes
    )
    row_count, types = math.prod(shape), array.types
    if keepdims:
        shape = tuple(
            1 if axis_index in axes else size for axis_index, size in enumerate(references.shape)
        )
    if not references.size:
        return getattr(np, operation).reduce(
            np.zeros(references.shape, require_single_type(types)), axes, keepdims=keepdims
        )
    if references.size == row_count:
        node = array.node + 0.0 if operation == "add" else array.node
    else:
        row_references = np.moveaxis(references, axes, range(-len(axes), 0))
        node = reduce_rows(
            operation, element_references.gather_vector(array.tape, row_references), row_count
        )
    if operation in ("add", "multiply"):
        types = promote_types([types, frozenset({int})])
    return create_symbol(TypedNode(guard_integer_range(node, types), types), shape)


def _accumulate_array(operation: str, value: object, axis: int | None = None) -> object:
    """Return the cumulative results of the ufunc named `operation` along `axis` of `value`."""
    array = _to_array(value)
    references = (
        array.references.ravel() if axis is None else np.moveaxis(array.references, axis, -1)
    )
    types, node = array.types, array.node
    if operation in ("add", "multiply"):
        types = promote_types([types, frozenset({int})])
    if references.size > 1:
        vector = element_references.gather_vector(array.tape, references)
        node = reduce_rows(
            operation, vector, references.size // references.shape[-1], cumulative=True
        )
    result = element_references.build_references(guard_integer_range(node, types), references.shape)
    return Array(array.tape, np.moveaxis(result, -1, axis or 0), types)


_trace_sum = _register_overload(np.sum)(partial(_reduce_array, "add"))
_trace_max = _register_overload(np.max, np.amax)(partial(_reduce_array, "maximum"))
_trace_min = _register_overload(np.min, np.amin)(partial(_reduce_array, "minimum"))
OVERLOADS[np.prod] = partial(_reduce_array, "multiply")
OVERLOADS[np.cumsum], OVERLOADS[np.cumprod] = (
    partial(_accumulate_array, name) for name in ("add", "multiply")
)
OVERLOADS[np.any] = lambda values, axis=None: _trace_max(_trace_asarray(values, "bool"), axis)
OVERLOADS[np.all] = lambda values, axis=None: _trace_min(_trace_asarray(values, "bool"), axis)
OVERLOADS[np.count_nonzero] = lambda values, axis=None: _trace_sum(
    _trace_asarray(values, "bool"), axis
)
OVERLOADS[np.ptp] = lambda values, axis=None: map_elementwise(
    np.subtract, _trace_max(values, axis), _trace_min(values, axis)
)
OVERLOADS[np.trace] = lambda values: _trace_sum(_rearrange_array(np.diagonal, values), -1)
for _function in (np.add, np.multiply, np.minimum, np.maximum):
    OVERLOADS[_function.reduce] = partial(
        lambda name, values, axis=0: _reduce_array(name, values, axis), _function.__name__
    )
    OVERLOADS[_function.accumulate] = partial(
        lambda name, values, axis=0: _accumulate_array(name, values, axis), _function.__name__
    )


@_register_overload(np.mean)
def _trace_mean(
    values: object, axis: _Axis = None, *, keepdims: bool = False, ddof: int = 0
) -> Symbol:
    """Trace `np.mean`, dividing by the element count minus `ddof`, which `np.var` passes."""
    array = _trace_asarray(values, "float64")
    total = _to_array(_trace_sum(array, axis, keepdims=keepdims))
    count = array.references.size // total.references.size
    return map_elementwise(np.divide, total, max(count - ddof, 0))


OVERLOADS[np.average] = lambda values, axis=None: _trace_mean(values, axis)


@_register_overload(np.var)
def _trace_var(values: object, axis: _Axis = None, *, ddof: int = 0) -> Symbol:
    deviations = _to_array(values) - _trace_mean(values, axis, keepdims=True)
    return _trace_mean(deviations * deviations, axis, ddof=ddof)


@_register_overload(np.std)
def _trace_std(values: object, axis: _Axis = None, *, ddof: int = 0) -> Symbol:
    return map_elementwise(np.sqrt, _trace_var(values, axis, ddof=ddof))


@_register_overload(np.linalg.norm)
def _trace_norm(values: object, ord: float | None = None, axis: int | None = None) -> object:
    array = _trace_asarray(values, "float64")
    if not isinstance(axis, int | None) or (ord is not None and axis is None and array.ndim != 1):
        raise UntraceableError("`norm` of a matrix")
    if ord in (None, 2):
        return map_elementwise(np.sqrt, _trace_sum(array * array, axis))
    if ord not in (1, math.inf):
        raise UntraceableError(f"`norm` with `ord={ord!r}`")
    return (_trace_sum if ord == 1 else _trace_max)(abs(array), axis)


@_register_overload(np.diff)
def _trace_diff(values: object, n: int = 1, axis: int = -1) -> Array:
    array = _to_array(values)
    leading_slices = (slice(None),) * range(len(array.shape))[axis]
    for _ in range(n):
        array = _to_array(array[*leading_slices, 1:]) - array[*leading_slices, :-1]  # type: ignore[assignment]
    return array


# Products


@_register_overload(np.matmul)
def _trace_matmul(first: object, second: object) -> object:
    left, right = _to_arrays(first, second)
    if {len(left.shape), len(right.shape)} - {1, 2} or left.shape[-1] != right.shape[0]:
        raise UntraceableError(f"a matrix product of shapes {left.shape} and {right.shape}")
    if np.bool_ in promote_types([left.types, right.types]):
        raise UntraceableError("a matrix product of booleans")
    if len(right.shape) == 2:
        left, right = _to_array(left[..., None, :]), _to_array(right.T)
    return _trace_sum(left * right, -1)


@_register_overload(np.dot)
def _trace_dot(first: object, second: object) -> object:
    left, right = _to_arrays(first, second)
    return _trace_matmul(left, right) if left.shape and right.shape else left * right


@_register_overload(np.inner)
def _trace_inner(first: object, second: object) -> object:
    left, right = _to_arrays(first, second)
    return _trace_dot(left, right.T)


@_register_overload(np.outer)
def _trace_outer(first: object, second: object) -> Symbol:
    left, right = _to_arrays(first, second)
    return map_elementwise(
        np.multiply,
        left.wrap_references(left.references.reshape(-1, 1)),
        right.wrap_references(right.references.ravel()),
    )


@_register_overload(np.polyval)
def _trace_polyval(coefficients: object, x: object) -> Symbol:
    factors, points = _to_arrays(coefficients, x)
    total = _to_array(_trace_full_like(points, 0))
    return reduce(lambda partial_sum, factor: partial_sum * points + factor, factors, total + total)


# Selection, rounding, sorting and interpolation


@_register_overload(np.where)
def _trace_where(condition: object, if_true: object, if_false: object) -> Array:
    (mask, true_values, false_values), shape = broadcast_operands(
        *_to_arrays(condition, if_true, if_false)
    )
    selected = where(mask.node, true_values.node, false_values.node)
    return Array(
        selected.tape,
        element_references.build_references(selected, shape),
        promote_types([true_values.types, false_values.types]),
    )


@_register_overload(np.nansum)
def _trace_nansum(values: object, axis: _Axis = None) -> object:
    return _trace_sum(_trace_where(map_elementwise(np.isnan, values), False, values), axis)


@_register_overload(np.clip)
def _trace_clip(values: object, a_min: object = None, a_max: object = None) -> object:
    tape = find_tape([values, a_min, a_max])
    if a_min is None and a_max is None:
        raise UntraceableError("`clip` without a bound")
    # Given 0.0 and -0.0, NumPy returns the value if both bounds are scalars, otherwise the bound.
    bounds = [to_array(bound, tape) for bound in (a_min, a_max) if bound is not None]
    order = -1 if len(bounds) == 2 and not any(bound.shape for bound in bounds) else 1
    for clamp, bound in ((np.maximum, a_min), (np.minimum, a_max)):
        if bound is not None:
            values = dispatch_call(tape, clamp, [values, bound][::order], {})
    return values


@_register_overload(np.nan_to_num)
def _trace_nan_to_num(
    values: object, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Symbol:
    array, max_float = _to_array(values), float(np.finfo(float).max)
    x = array.node
    result = where(x.is_equal(math.inf), max_float if posinf is None else posinf, x)
    result = where(x.is_equal(-math.inf), -max_float if neginf is None else neginf, result)
    return create_symbol(TypedNode(where(x.is_nan(), nan, result), array.types), array.shape)


@_register_overload(np.round, np.around)
def _trace_round(values: object, decimals: int = 0) -> Symbol:
    array, scale = _to_array(values), 10.0 ** abs(operator.index(decimals))
    if array.types != _FLOAT64 or abs(decimals) > 15:
        raise UntraceableError("`round` of values other than float64, or to more than 15 decimals")
    if decimals < 0:
        return map_elementwise(np.rint, array / scale) * scale
    return map_elementwise(np.rint, array * scale) / scale


def _sort_nodes(nodes: list[Node]) -> list[Node]:
    """Sort `nodes` in place by Batcher's branch-free odd-even merge sort, with NaN last."""
    count = len(nodes)
    if count > _MAX_UNROLLED_VALUES:
        raise UntraceableError(f"a sort of {count:,} values (limit {_MAX_UNROLLED_VALUES})")
    for size in (2**power for power in range((count - 1).bit_length())):
        for gap in (size >> power for power in range(size.bit_length())):
            for start in range(gap % size, count - gap, 2 * gap):
                for index in range(start, min(start + gap, count - gap)):
                    if index // (2 * size) == (index + gap) // (2 * size):
                        low, high = nodes[index], nodes[index + gap]
                        swap = low.is_nan() | (high < low)
                        nodes[index], nodes[index + gap] = (
                            where(swap, high, low),
                            where(swap, low, high),
                        )
    return nodes


@_register_overload(np.sort)
def _trace_sort(values: object, axis: int = -1) -> Array:
    array = _to_array(values)
    tape, references = array.tape, np.moveaxis(array.references, axis, -1).copy()
    for row in references.reshape(-1, references.shape[-1]):
        sorted_nodes = _sort_nodes(
            [element_references.resolve_element(tape, reference) for reference in row.tolist()]
        )
        row[:] = [element_references.build_references(node, ()) for node in sorted_nodes]
    return Array(tape, np.moveaxis(references, -1, axis), array.types)


@_register_overload(np.median)
def _trace_median(values: object) -> Symbol:
    sorted_values = _trace_sort(_rearrange_array(np.ravel, values))
    middle = _trace_mean(sorted_values[(len(sorted_values) - 1) // 2 : len(sorted_values) // 2 + 1])
    last = to_scalar_node(_to_array(sorted_values[-1:])).node
    return Scalar(TypedNode(where(last.is_nan(), last, to_scalar_node(middle).node), _FLOAT64))


@_register_overload(np.interp)
def _trace_interp(
    x: object, xp: object, fp: object, left: float | None = None, right: float | None = None
) -> Symbol:
    points, knots, heights = _to_arrays(x, xp, fp)
    if len(knots.shape) != 1 or knots.shape != heights.shape or len(knots) < 2:
        raise UntraceableError(
            f"`interp` with `xp` of shape {knots.shape} and `fp` of {heights.shape}"
        )
    query, tape = points.node, points.tape
    first_x, last_x, first_y, last_y = (
        element_references.resolve_element(tape, int(array.references[end]))
        for array in (knots, heights)
        for end in (0, -1)
    )
    if knots.constant_values is not None and heights.constant_values is not None:
        start, height, slope = _find_constant_segment(
            query, knots.constant_values, heights.constant_values
        )
    else:
        start, height, slope = _find_variable_segment(query, knots, heights)
    result = where(query.is_equal(start), height, slope * (query - start) + height)
    result = where(query >= last_x, last_y, result)
    result = where(query > last_x, last_y if right is None else right, result)
    result = where(query < first_x, first_y if left is None else left, result)
    tape.add_fallback(
        result.is_nan() & ~query.is_nan()
    )  # NumPy retries from the segment's other end
    return create_symbol(TypedNode(result, _FLOAT64), points.shape)


def _find_constant_segment(x: Node, knots: np.ndarray, heights: np.ndarray) -> tuple[Node, ...]:
    """Return the start, height and slope of the segment that contains `x`, by bisection."""
    knots, heights = knots.astype(float), heights.astype(float)
    if not (np.diff(knots) >= 0).all():
        raise UntraceableError("`interp` with an unsorted `xp`")
    index, count = x.tape.create_constant(0.0), len(knots) - 1
    while count > 1:
        half = count // 2
        index = where(load_from_table(knots[half:], index) <= x, index + half, index)
        count -= half
    slopes = np.diff(heights) / np.diff(knots)
    return tuple(load_from_table(table, index) for table in (knots, heights, slopes))


def _find_variable_segment(x: Node, knots: Array, heights: Array) -> tuple[Node, ...]:
    """Select the start, height and slope of the segment of `x`; unsorted knots fall back."""
    if len(knots) > _MAX_UNROLLED_VALUES:
        raise UntraceableError(
            f"`interp` with {len(knots):,} variable knots (limit {_MAX_UNROLLED_VALUES})"
        )
    xs, ys = (
        [
            element_references.resolve_element(x.tape, reference)
            for reference in array.references.tolist()
        ]
        for array in (knots, heights)
    )
    selected: tuple[Node, ...] = ()
    for (x0, y0), (x1, y1) in pairwise(zip(xs, ys, strict=True)):
        x.tape.add_fallback(~(x0 <= x1))
        segment = x0, y0, (y1 - y0) / (x1 - x0)
        selected = tuple(
            where(x0 <= x, *pair) for pair in zip(segment, selected or segment, strict=True)
        )
    return selected


def trace_rosen(x: object) -> object:
    """Trace `scipy.optimize.rosen` at `x`."""
    array = _trace_asarray(x, "float64")
    head, tail = _to_array(array[:-1]), _to_array(array[1:])
    return _trace_sum(100.0 * (tail - head**2.0) ** 2.0 + (1 - head) ** 2.0, 0)


# The module `math`, and built-in functions


def _to_scalar_nodes(values: Sequence[object]) -> list[TypedNode]:
    """Convert `values` to typed scalar nodes, or raise `UntraceableError` for an array."""
    operands, shape = broadcast_operands(*values)
    if shape:
        raise UntraceableError("a function of scalars applied to an array")
    return operands


def _trace_math_function(
    operation: Callable[..., Node], result_type: type, *values: object
) -> Scalar:
    """Apply `operation` to scalar `values`, with a fallback where the `math` module would raise."""
    nodes = [number.node for number in _to_scalar_nodes(values)]
    result = operation(*nodes)
    guard_math_errors(result, nodes)
    return Scalar(cast_node(TypedNode(result, FLOAT_TYPES), result_type))


def _trace_math_log(x: Node, base: Node | None = None) -> Node:
    """Record `math.log(x, base)`, with a fallback where a given `base` would make it raise."""
    if base is None:
        return math_functions.log(x)
    x.tape.add_fallback((x <= 0) | (base <= 0) | base.is_equal(1))
    return math_functions.call_libm("log", x) / math_functions.call_libm("log", base)


_MATH_RESULT_TYPES = dict.fromkeys(("floor", "ceil", "trunc"), int) | dict.fromkeys(
    ("isnan", "isinf", "isfinite"), bool
)
_MATH_OPERATIONS = {name.replace("arc", "a"): operation for name, operation in UFUNCS.items()}
_MATH_OPERATIONS |= {"pow": math_functions.power, "log": _trace_math_log}
_MATH_OPERATIONS["hypot"] = lambda first, *rest: reduce(math_functions.hypot, rest, abs(first))
del _MATH_OPERATIONS["remainder"]  # unlike NumPy's, it rounds to the nearest multiple
for _name in _MATH_OPERATIONS.keys() & vars(math).keys():
    OVERLOADS[getattr(math, _name)] = partial(
        _trace_math_function, _MATH_OPERATIONS[_name], _MATH_RESULT_TYPES.get(_name, float)
    )


@_register_overload(math.fsum)
def _trace_fsum(values: Iterable[object]) -> Scalar:
    """Trace `math.fsum` as a compensated sum, with a fallback where that is not finite."""

    def sum_compensated(total: Node, *terms: Node) -> Node:
        compensation = total.tape.create_constant(0.0)
        for term in terms:
            rounded = total + term
            rounded_term = rounded - total
            total, compensation = (
                rounded,
                compensation + ((total - (rounded - rounded_term)) + (term - rounded_term)),
            )
        total.tape.add_fallback(~total.is_finite())
        return total + compensation

    return _trace_math_function(sum_compensated, float, *values)


@_register_overload(builtins.round)
def _trace_builtin_round(value: Symbol, ndigits: int | None = None) -> Symbol:
    if not isinstance(value, Scalar) or np.bool_ in value.types:
        raise UntraceableError("`round` of an array or a boolean")
    if ndigits is None:
        return _trace_math_function(math_functions.rint, int, value)
    if value.types != _FLOAT64:
        # Python's floats round through their decimal digits.
        raise UntraceableError("`round` of a Python number with `ndigits`")
    return _trace_round(value, ndigits)


def _is_vector(values: object) -> bool:
    """Return whether `values` is a non-empty symbolic array of one dimension."""
    return isinstance(values, Array) and len(values.shape) == 1 and len(values) > 0


def trace_builtin_sum(values: Iterable[object], start: object = 0) -> object:
    """Trace the built-in `sum`, as one reduction if `values` is a symbolic vector."""
    if _is_vector(values):
        return operator.add(start, dispatch_call(find_tape(values), np.sum, [values], {}))
    return sum(values, start)  # type: ignore[call-overload]


def trace_builtin_extremum(
    builtin: Callable[..., object], *values: Iterable[object], **options: object
) -> object:
    """Trace `builtin`, `min` or `max`, with selects in place of a branch at each comparison."""
    if len(values) == 1 and _is_vector(values[0]) and not options:
        array = _to_array(values[0])
        array.tape.add_fallback(array.node.is_nan())  # Python's result then depends on the order
        # Python keeps the first of equal values, and NumPy the last.
        return dispatch_call(array.tape, np.min if builtin is min else np.max, [array[::-1]], {})
    candidates = list(values[0] if len(values) == 1 else values)
    if options or not _is_symbolic_scalar_list(candidates):
        return builtin(candidates, **options)
    best, *others = _to_scalar_nodes(candidates)
    for other in others:
        is_better = other.node < best.node if builtin is min else other.node > best.node
        best = TypedNode(where(is_better, other.node, best.node), best.types | other.types)
    return Scalar(best)


def trace_builtin_sorted(
    values: Iterable[object], *, key: None = None, reverse: bool = False
) -> list[object]:
    """Trace the built-in `sorted`, as a sorting network if `values` are symbolic scalars."""
    items = list(values)
    if key is not None or not _is_symbolic_scalar_list(items):
        return sorted(items, key=key, reverse=reverse)  # type: ignore[type-var]
    numbers = _to_scalar_nodes(items)
    for number in numbers:
        number.node.tape.add_fallback(number.node.is_nan())
    types = frozenset().union(*(number.types for number in numbers))
    sorted_nodes = _sort_nodes([number.node for number in numbers])
    return [Scalar(TypedNode(node, types)) for node in sorted_nodes[:: -1 if reverse else 1]]


def trace_builtin_any_all(
    builtin: Callable[[Iterable[object]], bool], values: Iterable[object]
) -> object:
    """Trace `builtin`, `any` or `all`, as one reduction if `values` is a symbolic vector."""
    if _is_vector(values):
        result = dispatch_call(
            find_tape(values), np.any if builtin is any else np.all, [values], {}
        )
        return (
            Scalar(cast_node(to_scalar_node(result), bool))
            if isinstance(result, Symbol)
            else bool(result)
        )
    return builtin(values)


def _is_symbolic_scalar_list(values: Sequence[object]) -> bool:
    """Return whether all `values` are scalars, and at least one of them is symbolic."""
    all_scalars = all(isinstance(value, Scalar | int | float | np.generic) for value in values)
    return all_scalars and not is_constant(values)
