"""The environment of traced code: symbolic maths functions, read-only data, and nothing else."""

import builtins
import functools
import inspect
import itertools
import operator
import sys
from collections import namedtuple
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from types import FunctionType, MemberDescriptorType, MethodType, NoneType
from typing import NoReturn

import numpy as np

from deatlas.compiler.frontend import numpy_overloads
from deatlas.compiler.frontend.function_cloning import (
    FunctionCloner,
    is_jitted,
    is_pure_library_function,
    is_user_code,
)
from deatlas.compiler.frontend.symbolic_values import (
    AnyFunction,
    Array,
    ScalarTypeProxy,
    Symbol,
    build_rejection,
    dispatch_call,
    to_array,
    to_concrete,
)
from deatlas.compiler.ir.program import Tape, UntraceableError

_IMMUTABLE_TYPES = (bool, int, float, complex, str, range, slice, NoneType, frozenset)
# These access a value only through its operators, which symbols overload.
_ALLOWED_FUNCTIONS = {
    builtins: (
        "abs dict enumerate filter iter len list map next pow range reversed set slice tuple zip"
    ),
    functools: "partial reduce",
    itertools: "accumulate chain combinations islice pairwise permutations product repeat",
    operator: "add itemgetter mul neg pow sub truediv",
}


class _FrozenList(list[object]):
    append = extend = insert = pop = remove = build_rejection("a write to a captured list")
    clear = sort = reverse = __setitem__ = __delitem__ = __iadd__ = __imul__ = append


class _FrozenDict(dict[object, object]):
    pop = popitem = clear = update = build_rejection("a write to a captured dictionary")
    setdefault = __setitem__ = __delitem__ = __ior__ = pop


def _is_instance(value: object, classinfo: object) -> bool:
    """Implement `isinstance` for symbols, proxies and scalar type proxies."""
    classes = tuple(
        cls.scalar_type
        if isinstance(cls, ScalarTypeProxy)
        else _unwrap_proxy(cls)
        if isinstance(cls, _Proxy)
        else cls
        for cls in (classinfo if isinstance(classinfo, tuple) else (classinfo,))
    )
    if isinstance(value, _Proxy):
        return isinstance(_unwrap_proxy(value), classes)  # type: ignore[arg-type]
    if not isinstance(value, Symbol):
        return isinstance(value, classes)  # type: ignore[arg-type]
    possible_types = {np.ndarray} if isinstance(value, Array) else value.types
    results = {issubclass(cls, classes) for cls in possible_types}  # type: ignore[arg-type]
    if len(results) != 1:
        raise UntraceableError("`isinstance` of a value whose type depends on the point")
    return results.pop()


def _create_errstate(**actions: str) -> nullcontext[None]:
    """Implement `np.errstate`, for which only the action "ignore" can be traced."""
    if set(actions.values()) - {"ignore"}:
        raise UntraceableError("`errstate` with an action other than 'ignore'")
    return nullcontext()


_SUBSTITUTES: dict[int, object] = {
    id(getattr(module, name)): getattr(module, name)
    for module, names in _ALLOWED_FUNCTIONS.items()
    for name in names.split()
} | {
    id(sum): numpy_overloads.trace_builtin_sum,
    id(min): partial(numpy_overloads.trace_builtin_extremum, min),
    id(max): partial(numpy_overloads.trace_builtin_extremum, max),
    id(any): partial(numpy_overloads.trace_builtin_any_all, any),
    id(all): partial(numpy_overloads.trace_builtin_any_all, all),
    id(sorted): numpy_overloads.trace_builtin_sorted,
    id(divmod): lambda x, y: (x // y, x % y),
    id(isinstance): _is_instance,
    id(np.errstate): _create_errstate,
    # With a seed, the generator yields the same numbers at every call.
    id(np.random.default_rng): lambda seed: np.random.default_rng(operator.index(seed)),
}


class _LibraryFunction:
    """A wrapper of a pure library function, which also accepts symbols."""

    def __init__(self, tape: Tape, function: AnyFunction) -> None:
        self._tape, self._function = tape, np.zeros if function is np.empty else function

    def __call__(self, *values: object, **options: object) -> object:
        return dispatch_call(self._tape, self._function, values, options)

    def __getattr__(self, name: str) -> _LibraryFunction:
        if name not in ("reduce", "accumulate", "outer"):
            raise AttributeError(name)
        return _LibraryFunction(self._tape, getattr(self._function, name))

    __eq__ = __hash__ = build_rejection("a comparison of functions")


def _describe_object(value: object) -> str:
    if inspect.isroutine(value) or isinstance(value, type):
        return f"`{getattr(value, '__name__', type(value).__name__)}`"
    return f"an object of type {type(value).__name__}"


def _build_proxy_rejection(operation: str) -> Callable[..., NoReturn]:
    """Return a `_Proxy` method that rejects `operation` and names the wrapped object."""

    def reject(proxy: _Proxy, *_: object, **__: object) -> NoReturn:
        raise UntraceableError(f"{operation} {_describe_object(_unwrap_proxy(proxy))}")

    return reject


class _Proxy:
    """Wraps any other object. Allows only reading attributes and calling user-defined methods."""

    def __init__(self, sandbox: Sandbox, original: object) -> None:
        object.__setattr__(self, "_target", (sandbox, original))

    def __getattribute__(self, name: str) -> object:
        if name.startswith("__"):
            return object.__getattribute__(self, name)
        return _read_attribute(self, name)

    def __call__(self, *values: object, **options: object) -> object:
        return _bind_special_method(self, "__call__")(*values, **options)

    def __getitem__(self, key: object) -> object:
        sandbox, original = object.__getattribute__(self, "_target")
        if _is_pandas(original, "DataFrame") and isinstance(key, str):
            return sandbox(original[key])
        return _bind_special_method(self, "__getitem__")(key)

    def __len__(self) -> int:
        original = object.__getattribute__(self, "_target")[1]
        if not _is_pandas(original, "DataFrame", "Series"):
            raise UntraceableError(f"`len` of {_describe_object(original)}")
        return len(original)

    __iter__ = _build_proxy_rejection("iteration over")
    __bool__ = _build_proxy_rejection("the truth value of")
    __eq__ = __hash__ = _build_proxy_rejection("a comparison with")
    __repr__ = _build_proxy_rejection("text formatting of")
    __array__ = _build_proxy_rejection("an array made from")
    __add__ = __sub__ = __mul__ = __truediv__ = _build_proxy_rejection("arithmetic on")
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __pow__ = __neg__ = __matmul__ = __add__


def _unwrap_proxy(proxy: _Proxy) -> object:
    return object.__getattribute__(proxy, "_target")[1]


def _is_pandas(value: object, *class_names: str) -> bool:
    """Return whether the type of `value` is one of pandas's `class_names`, without an import."""
    return any(
        type(value) is getattr(sys.modules.get("pandas"), name, None) for name in class_names
    )


def _bind_special_method(proxy: _Proxy, name: str) -> Callable[..., object]:
    """Return the clone of the user-defined method `name`, bound to `proxy`."""
    sandbox, original = object.__getattribute__(proxy, "_target")
    function = inspect.getattr_static(type(original), name, None)
    if not is_user_code(function):
        operation = "a call" if name == "__call__" else "indexing"
        raise UntraceableError(f"{operation} of {_describe_object(original)}")
    return partial(sandbox(function), proxy)


def _read_attribute(proxy: _Proxy, name: str) -> object:
    """Return the sandboxed attribute `name` of the object that `proxy` wraps."""
    sandbox, original = object.__getattribute__(proxy, "_target")
    if _is_pandas(original, "DataFrame", "Series") and name in ("values", "to_numpy"):
        values = sandbox(original.to_numpy())
        return values if name == "values" else lambda: values
    if _is_pandas(original, "DataFrame") and not hasattr(type(original), name):
        return proxy[name]
    if isinstance(type(original).__getattribute__, FunctionType):
        raise UntraceableError(f"the `__getattribute__` method of {_describe_object(original)}")
    attribute = inspect.getattr_static(original, name)
    if isinstance(attribute, staticmethod):
        return sandbox(attribute.__func__)
    if isinstance(attribute, classmethod):
        return sandbox(getattr(original, name))
    if isinstance(attribute, property) and is_user_code(attribute.fget):
        return sandbox(attribute.fget)(proxy)
    if isinstance(attribute, MemberDescriptorType | FunctionType | MethodType) or is_jitted(
        attribute
    ):
        return sandbox(getattr(original, name))
    # Any other descriptor would run code outside the sandbox.
    if hasattr(type(attribute), "__get__"):
        raise UntraceableError(f"the attribute `{name}` of {_describe_object(original)}")
    return sandbox(attribute)


class Sandbox(FunctionCloner):
    """Clones functions for tracing, replacing what they reference by symbols and proxies."""

    def __init__(self, tape: Tape) -> None:
        super().__init__()
        self._tape = tape

    def substitute(self, value: object) -> object:
        """Return `value` if it is immutable, and otherwise a read-only copy or a proxy."""
        if type(value) in _IMMUTABLE_TYPES or isinstance(value, np.generic | np.dtype):
            return value
        if type(value) is np.ndarray and value.dtype.kind in "biuf":
            return self._freeze_array(value)
        if type(value) is list:
            return _FrozenList(map(self, value))
        if type(value) is dict:
            return _FrozenDict({to_concrete(key): self(item) for key, item in value.items()})
        if type(value) is tuple:
            return tuple(map(self, value))
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return self._copy_named_tuple(value, value._fields)
        return self._substitute_callable(value) if callable(value) else _Proxy(self, value)

    def _freeze_array(self, values: np.ndarray) -> object:
        """Return a read-only copy of `values`, which is symbolic if its dtype is float64."""
        if values.dtype != float:
            self._tape.count_work(values.size)
            copy = values.copy()
            copy.flags.writeable = False
            return copy
        array = to_array(values, self._tape)
        array.references.flags.writeable = False
        return array

    def _copy_named_tuple(self, value: tuple[object, ...], fields: list[str]) -> object:
        """Return a plain named tuple of the sandboxed items of `value`, without its methods."""
        tuple_class: AnyFunction = namedtuple("Fields", fields, rename=True)  # type: ignore[misc]
        return tuple_class(*map(self, value))

    def _substitute_callable(self, value: AnyFunction) -> object:
        """Return the replacement for `value`, a callable other than a user's plain function."""
        if id(value) in _SUBSTITUTES:
            return _SUBSTITUTES[id(value)]
        if value is round or is_pure_library_function(value):
            return _LibraryFunction(self._tape, value)
        if value is getattr(sys.modules.get("scipy.optimize"), "rosen", None):
            return numpy_overloads.trace_rosen
        if isinstance(value, type) and issubclass(value, BaseException):
            return Exception  # clones have no handlers, so the class is irrelevant
        if isinstance(value, type) and (
            value in (bool, int, float) or issubclass(value, np.generic)
        ):
            return ScalarTypeProxy(value)
        if type(value) is partial:
            return self._bind_arguments(value.func, *value.args, **value.keywords)
        if isinstance(value, MethodType):
            return self._bind_arguments(value.__func__, value.__self__)
        return _Proxy(self, value)

    def _bind_arguments(
        self, function: AnyFunction, /, *values: object, **keywords: object
    ) -> AnyFunction:
        """Return a `partial` of the replacements of `function`, `values` and `keywords`."""
        if not callable(clone := self(function)):
            raise UntraceableError(f"a call of {_describe_object(function)}")
        return partial(
            clone, *map(self, values), **{key: self(item) for key, item in keywords.items()}
        )
