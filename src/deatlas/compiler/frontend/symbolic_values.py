"""Symbolic scalars and arrays, which record the operations applied to them on a tape.

An unsupported operation raises `UntraceableError`; it is never approximated.
"""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from types import EllipsisType, NoneType
from typing import NoReturn

import numpy as np

from deatlas.compiler.frontend import element_references
from deatlas.compiler.frontend.elementwise_ops import (
    EXACT_INTEGER_LIMIT,
    FLOAT_TYPES,
    INTEGER_TYPES,
    SUPPORTED_TYPES,
    TypedNode,
    TypeSet,
    apply_elementwise,
    cast_node,
    promote_types,
)
from deatlas.compiler.ir.program import Node, Tape, UntraceableError, load_from_table, where

AnyFunction = Callable[..., object]
# Maps a library function to its overload for symbols. `numpy_overloads` fills this and the next.
OVERLOADS: dict[AnyFunction, AnyFunction] = {}
# These overloads also apply to constant arrays, since they track which arrays share elements.
ALIASING_FUNCTIONS: set[AnyFunction] = set()

_CONCRETE_TYPES = (
    int,
    float,
    complex,
    str,
    range,
    slice,
    np.generic,
    np.dtype,
    NoneType,
    EllipsisType,
)
# Array methods that are forwarded to the NumPy function of the same name.
_FORWARDED_METHODS = (
    "all any argmax argmin argsort clip cumprod cumsum diagonal dot max mean min nonzero prod "
    "ravel repeat round searchsorted squeeze std sum swapaxes take trace var"
)
_LARGE_INTEGER_REASON = "an integer of magnitude 2**53 or more"


class FormatError(Exception):
    """The traced code formats a symbol as text, usually for an error message."""


def build_rejection(reason: str) -> Callable[..., NoReturn]:
    """Return a method that raises `UntraceableError(reason)`, whatever its arguments."""

    def reject(*_: object, **__: object) -> NoReturn:
        raise UntraceableError(reason)

    return reject


def describe_call(function: AnyFunction, keywords: Iterable[str] = ()) -> str:
    """Describe a call of `function` with the keyword arguments `keywords`, for a rejection."""
    keyword_list = ", ".join(f"`{keyword}=`" for keyword in keywords)
    return f"a call of `{function.__name__}`" + (f" with {keyword_list}" if keyword_list else "")


def _build_operator(function: AnyFunction, reflected: bool = False) -> Callable[..., Symbol]:
    """Return the special method that applies `function`, to swapped operands if `reflected`."""

    def apply_operator(*operands: object) -> object:
        if all(
            isinstance(operand, Scalar) or type(operand) in SUPPORTED_TYPES for operand in operands
        ):
            return map_elementwise(function, *(operands[::-1] if reflected else operands))
        if not any(isinstance(operand, Array | np.ndarray | np.generic) for operand in operands):
            # A list times a number, for example, is repetition and not arithmetic.
            raise UntraceableError(f"`{function.__name__}` with a non-numeric operand")
        return dispatch_call(
            find_tape(operands), function, operands[::-1] if reflected else operands, {}
        )

    return apply_operator  # type: ignore[return-value]


def _build_operator_pair(
    function: AnyFunction,
) -> tuple[Callable[..., Symbol], Callable[..., Symbol]]:
    """Return the special method for the binary operator `function`, and its reflected method."""
    return _build_operator(function), _build_operator(function, reflected=True)


class Symbol:
    """The base class of symbolic values, which overloads the operators."""

    tape: Tape
    types: TypeSet
    # Makes NumPy arrays and scalars delegate binary operators to the reflected methods below.
    __array_ufunc__ = None

    __add__, __radd__ = _build_operator_pair(operator.add)
    __sub__, __rsub__ = _build_operator_pair(operator.sub)
    __mul__, __rmul__ = _build_operator_pair(operator.mul)
    __truediv__, __rtruediv__ = _build_operator_pair(operator.truediv)
    __floordiv__, __rfloordiv__ = _build_operator_pair(operator.floordiv)
    __mod__, __rmod__ = _build_operator_pair(operator.mod)
    __pow__, __rpow__ = _build_operator_pair(operator.pow)
    __matmul__, __rmatmul__ = _build_operator_pair(np.matmul)
    __and__, __rand__ = _build_operator_pair(operator.and_)
    __or__, __ror__ = _build_operator_pair(operator.or_)
    __xor__, __rxor__ = _build_operator_pair(operator.xor)
    __lt__, __le__ = _build_operator(operator.lt), _build_operator(operator.le)
    __gt__, __ge__ = _build_operator(operator.gt), _build_operator(operator.ge)
    __eq__, __ne__ = _build_operator(operator.eq), _build_operator(operator.ne)  # type: ignore[assignment]
    __neg__, __pos__ = _build_operator(operator.neg), _build_operator(operator.pos)
    __abs__, __invert__ = _build_operator(operator.abs), _build_operator(operator.invert)
    __hash__ = build_rejection("a variable used as a dictionary key or set element")
    __int__ = __index__ = build_rejection("a variable used as an index, size or loop count")
    __float__ = __array__ = build_rejection("a variable passed to code that cannot be traced")

    def __bool__(self) -> bool:
        """Return the truth value on the current branch, or raise `UnresolvedBranchError`."""
        return self.tape.resolve_branch(to_scalar_node(self).node)

    def __repr__(self, *_: str) -> str:
        """Raise `FormatError`, since a symbol has no number to format."""
        raise FormatError

    __format__ = __repr__

    def __getattr__(self, name: str) -> object:
        """Return the attribute `name` that NumPy arrays and NumPy scalars have in common."""
        if name.startswith("__") or not self.types.isdisjoint({bool, int, float}):
            raise AttributeError(name)
        if name in _FORWARDED_METHODS.split():
            return partial(bind_to_tape(self.tape, getattr(np, name)), self)
        if name in ("shape", "size", "ndim"):
            return getattr(to_array(self, self.tape).references, name)
        if name == "dtype":
            return np.dtype(require_single_type(self.types))
        if name == "astype":
            return lambda dtype: convert_dtype(self, dtype)
        if name == "item":
            return lambda: Scalar(
                cast_node(to_scalar_node(self), type(require_single_type(self.types)(1).item()))
            )
        raise UntraceableError(f"the array attribute `{name}`")


class Scalar(Symbol):
    """A symbolic number, whose value depends on the point."""

    def __init__(self, typed_node: TypedNode) -> None:
        self.typed_node, self.tape, self.types = typed_node, typed_node.node.tape, typed_node.types


def _build_in_place_operator(function: AnyFunction) -> Callable[[Array, object], Array]:
    """Return the augmented assignment method, such as `__iadd__`, for the operator `function`."""

    def apply_in_place(self: Array, other: object) -> Array:
        result = to_array(_build_operator(function)(self, other), self.tape)
        if promote_types([self.types, result.types]) != self.types or result.shape != self.shape:
            raise UntraceableError(f"an in-place `{function.__name__}` that changes dtype or shape")
        self[...] = result
        return self

    return apply_in_place


class Array(Symbol):
    """A symbolic array. It stores element references, so that NumPy itself tracks its views."""

    def __init__(self, tape: Tape, references: np.ndarray, types: TypeSet) -> None:
        self.tape, self.references, self.types = tape, references, types

    __iadd__ = _build_in_place_operator(operator.add)
    __isub__ = _build_in_place_operator(operator.sub)
    __imul__ = _build_in_place_operator(operator.mul)
    __itruediv__ = _build_in_place_operator(operator.truediv)
    __ipow__ = _build_in_place_operator(operator.pow)
    __imod__ = _build_in_place_operator(operator.mod)
    __iand__ = _build_in_place_operator(operator.and_)
    __ior__ = _build_in_place_operator(operator.or_)
    __ifloordiv__ = _build_in_place_operator(operator.floordiv)
    __ixor__ = _build_in_place_operator(operator.xor)
    __imatmul__ = build_rejection("the operator `@=`")
    __contains__ = build_rejection("the operator `in` on an array")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.references.shape

    @property
    def node(self) -> Node:
        """The elements in row-major order, or a scalar node if all are the same element."""
        return element_references.resolve_node(self.tape, self.references)

    @property
    def constant_values(self) -> np.ndarray | None:
        """A read-only copy of the values, or None if any depends on the point."""
        values = (
            element_references.resolve_constants(self.tape, self.references)
            if len(self.types) == 1
            else None
        )
        if values is not None:
            values = values.astype(require_single_type(self.types))
            values.flags.writeable = False
        return values

    def wrap_references(self, references: np.ndarray | np.int64) -> object:
        """Return the array, or the single element, at `references`, with this array's types."""
        self.tape.count_work(references.size if references.base is None else 0)
        if isinstance(references, np.ndarray):
            return Array(self.tape, references, self.types)
        node = element_references.resolve_element(self.tape, int(references))
        if node.constant_values is not None and len(self.types) == 1:
            return require_single_type(self.types)(node.constant_values[0])
        return Scalar(TypedNode(node, self.types))

    def __len__(self) -> int:
        return len(self.references)

    def __iter__(self) -> Iterator[object]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: object) -> object:
        if isinstance(index, Symbol) and index.types <= INTEGER_TYPES and not is_constant(index):
            return self._index_by_variable(to_array(index, self.tape))
        if isinstance(index, Symbol | tuple | list) and not is_constant(index):
            raise UntraceableError("indexing with a variable mask or with several variable indices")
        return self.wrap_references(self.references[to_concrete(index)])  # type: ignore[call-overload]

    def _index_by_variable(self, index: Array) -> object:
        """Record a lookup in this constant vector, with a fallback for `index` out of range."""
        if (values := self.constant_values) is None or values.ndim != 1 or not values.size:
            raise UntraceableError("a variable index into an array that is not a constant vector")
        index_node = index.node
        self.tape.add_fallback((index_node < -values.size) | (index_node >= values.size))
        element = load_from_table(
            values, where(index_node < 0, index_node + values.size, index_node)
        )
        return create_symbol(TypedNode(element, self.types), index.shape)

    def __setitem__(self, index: object, value: object) -> None:
        if not self.references.flags.writeable:
            raise UntraceableError("a write to a captured or read-only array")
        new_values = to_array(value, self.tape)
        if new_values.types != self.types or len(self.types) > 1:
            new_values = to_array(convert_dtype(new_values, self.dtype), self.tape)
        if isinstance(index, Array) and not is_constant(index):
            if index.types != {np.bool_} or index.shape != self.shape or new_values.shape:
                raise UntraceableError("an assignment through a variable index or mask")
            selected = where(index.node, new_values.node, self.node)
            self.references[...] = element_references.build_references(selected, self.shape)
        else:
            self.references[to_concrete(index)] = new_values.references  # type: ignore[call-overload]

    def __getattr__(self, name: str) -> object:
        if name == "T":
            return self.wrap_references(self.references.T)
        if name in ("copy", "flatten", "reshape", "transpose"):
            return lambda *shape: self.wrap_references(getattr(self.references, name)(*shape))
        if name == "sort":
            return lambda: self.__setitem__(..., dispatch_call(self.tape, np.sort, [self], {}))
        return super().__getattr__(name)


class ScalarTypeProxy:
    """A substitute for a scalar type such as `float`, which also converts symbols."""

    def __init__(self, scalar_type: type) -> None:
        self.scalar_type, self.dtype = scalar_type, np.dtype(scalar_type)

    def __call__(self, value: object = 0) -> object:
        if is_constant(value):
            return self.scalar_type(to_concrete(value))
        if isinstance(value, Scalar) or (isinstance(value, Array) and not value.shape):
            return Scalar(cast_node(to_scalar_node(value), self.scalar_type))
        raise UntraceableError(f"a conversion of an array by `{self.scalar_type.__name__}`")

    __eq__ = __hash__ = __bool__ = build_rejection("a comparison of types")


def require_single_type(types: TypeSet) -> type:
    """Return the only member of `types`, or raise `UntraceableError` if there are several."""
    if len(types) != 1:
        raise UntraceableError("a value whose type depends on the point")
    return next(iter(types))


def iterate_leaves(value: object) -> Iterator[object]:
    """Yield the items of nested lists and tuples, or `value` itself if it is neither."""
    if isinstance(value, list | tuple):
        for item in value:
            yield from iterate_leaves(item)
    else:
        yield value


def find_tape(values: object) -> Tape:
    """Return the tape of the first symbol in the possibly nested `values`."""
    return next(leaf.tape for leaf in iterate_leaves(values) if isinstance(leaf, Symbol))


def is_constant(value: object) -> bool:
    """Return whether the possibly nested `value` is independent of the point."""
    symbols = (leaf for leaf in iterate_leaves(value) if isinstance(leaf, Symbol))
    return all(isinstance(leaf, Array) and leaf.constant_values is not None for leaf in symbols)


def to_concrete(value: object) -> object:
    """Convert the constant `value` to Python or NumPy objects, or raise `UntraceableError`."""
    if isinstance(value, (*_CONCRETE_TYPES, np.ndarray)):
        return value
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(to_concrete, value))
    if isinstance(value, ScalarTypeProxy):
        return value.scalar_type
    if isinstance(value, Array) and (values := value.constant_values) is not None:
        return values
    if isinstance(value, Symbol):
        raise UntraceableError("a variable where an index, shape or option must be constant")
    raise UntraceableError("an operand that is neither a number nor an array")


def to_scalar_node(value: Symbol) -> TypedNode:
    """Return the node of a scalar or of a one-element array, or raise `UntraceableError`."""
    if isinstance(value, Scalar):
        return value.typed_node
    if not isinstance(value, Array) or value.references.size != 1:
        raise UntraceableError("an array where one number is required")
    return TypedNode(value.node, value.types)


def to_array(value: object, tape: Tape) -> Array:
    """Convert `value` to a symbolic array on `tape`, as `np.asarray` would."""
    if isinstance(value, Array):
        return value
    if isinstance(value, Scalar):
        return Array(
            tape,
            element_references.build_references(value.typed_node.node, ()),
            promote_types([value.types]),
        )
    if isinstance(value, list | tuple) and not is_constant(value):
        items = [to_array(item, tape) for item in value]
        references = np.array([item.references for item in items])
        return Array(tape, references, promote_types([item.types for item in items]))
    values = np.asarray(to_concrete(value))
    if values.dtype.type not in SUPPORTED_TYPES:
        raise UntraceableError(f"a value of dtype {values.dtype}")
    if values.dtype == int and (abs(values) >= EXACT_INTEGER_LIMIT).any():
        raise UntraceableError(_LARGE_INTEGER_REASON)
    node = tape.create_table(values) if values.size else tape.create_constant(0.0)
    return Array(
        tape,
        element_references.build_references(node, values.shape),
        frozenset({values.dtype.type}),
    )


def create_symbol(value: TypedNode, shape: tuple[int, ...]) -> Symbol:
    """Wrap `value` in an `Array` of `shape`, or in a `Scalar` if `shape` is empty."""
    if not shape:
        return Scalar(value)
    return Array(
        value.node.tape, element_references.build_references(value.node, shape), value.types
    )


def convert_dtype(value: Symbol, dtype: object) -> Symbol:
    """Convert `value` to `dtype`, as `astype` would."""
    scalar_type = np.dtype(to_concrete(dtype)).type  # type: ignore[call-overload]
    if not isinstance(value, Array):
        return Scalar(cast_node(to_scalar_node(value), scalar_type))
    node, types = cast_node(TypedNode(value.node, value.types), scalar_type)
    return Array(value.tape, element_references.build_references(node, value.shape), types)


def broadcast_operands(*values: object) -> tuple[list[TypedNode], tuple[int, ...]]:
    """Broadcast `values` to nodes of one length, and return them with the result's shape."""
    tape = find_tape(values)
    # NumPy promotes a constant operand of any real type if another operand is float64.
    promotes_to_float = any(
        isinstance(value, Symbol) and value.types == {np.float64} for value in values
    )
    operands: list[TypedNode | Array] = []
    for value in values:
        if (
            promotes_to_float
            and isinstance(value, np.ndarray | np.generic)
            and value.dtype.kind in "biuf"
        ):
            value = value.astype(float, casting="safe")
        if isinstance(value, Scalar):
            operands.append(value.typed_node)
        elif (
            isinstance(value, int | float | np.number | np.bool_) and type(value) in SUPPORTED_TYPES
        ):
            if (
                type(value) not in FLOAT_TYPES
                and abs(int(value)) >= EXACT_INTEGER_LIMIT
                and not promotes_to_float
            ):
                raise UntraceableError(_LARGE_INTEGER_REASON)
            operands.append(TypedNode(tape.create_constant(float(value)), frozenset({type(value)})))
        else:
            operands.append(to_array(value, tape))
    shapes = [operand.shape for operand in operands if isinstance(operand, Array)]
    shape = np.broadcast_shapes(*shapes) if shapes else ()
    tape.count_work(math.prod(shape))
    return [
        TypedNode(
            element_references.resolve_node(tape, np.broadcast_to(operand.references, shape)),
            operand.types,
        )
        if isinstance(operand, Array)
        else operand
        for operand in operands
    ], shape


def map_elementwise(function: AnyFunction, *values: object) -> Symbol:
    """Broadcast `values`, and apply the ufunc or operator `function` to their elements."""
    operands, shape = broadcast_operands(*values)
    return create_symbol(apply_elementwise(function, operands), shape)


def bind_to_tape(tape: Tape, function: AnyFunction) -> AnyFunction:
    """Return a version of the library `function` that accepts symbols of `tape`."""
    return lambda *values, **options: dispatch_call(tape, function, values, options)


def dispatch_call(
    tape: Tape, function: AnyFunction, values: Sequence[object], options: Mapping[str, object]
) -> object:
    """Call the pure `function`: its overload for symbolic `values`, or itself for constants."""
    arguments = [*values, *options.values()]
    has_symbols = any(isinstance(leaf, Symbol) for leaf in iterate_leaves(arguments))
    if has_symbols and (function in ALIASING_FUNCTIONS or not is_constant(arguments)):
        try:
            return OVERLOADS.get(function, partial(_call_without_overload, function))(
                *values, **options
            )
        except TypeError:
            # The overload lacks a parameter, or does not accept an argument's type.
            raise UntraceableError(describe_call(function, options)) from None
    concrete_values = [to_concrete(value) for value in values]
    result = function(
        *concrete_values, **{name: to_concrete(value) for name, value in options.items()}
    )
    arrays = [value for value in concrete_values if isinstance(value, np.ndarray)]
    return _wrap_library_result(tape, result, arrays, has_symbols)


def _call_without_overload(function: AnyFunction, *values: object) -> Symbol:
    """Apply `function` elementwise if it is an operator or a ufunc, and reject it otherwise."""
    is_operator = getattr(operator, function.__name__, None) is function
    if not (is_operator or (isinstance(function, np.ufunc) and function.nin == len(values))):
        raise UntraceableError(describe_call(function))
    return map_elementwise(function, *values)


def _wrap_library_result(
    tape: Tape, result: object, argument_arrays: list[np.ndarray], arguments_copied: bool
) -> object:
    """Return `result` with its new float arrays made symbolic; reject a view of a copy.

    Only a symbolic array accepts the assignment of a symbol.
    """
    if type(result) in (list, tuple) and isinstance(result, list | tuple):
        return type(result)(
            _wrap_library_result(tape, item, argument_arrays, arguments_copied) for item in result
        )
    if not isinstance(result, np.ndarray):
        return result
    if any(np.may_share_memory(result, array) for array in argument_arrays):
        # A view of a copy would miss later assignments to the array itself.
        if arguments_copied:
            raise UntraceableError("a library function that returns a view of its argument")
        return result
    if result.dtype == object:
        raise UntraceableError("an array of dtype object")
    return to_array(result, tape) if result.dtype == float else result
