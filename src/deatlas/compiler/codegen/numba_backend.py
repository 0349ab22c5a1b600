"""The numba backend: a user's code, with interpreter fallback wherever the two could differ."""

import builtins
import math
import operator
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FunctionType, NoneType

import numba
import numpy as np
from numba import types

from deatlas.compiler.codegen import numba_substitutes as substitutes
from deatlas.compiler.codegen.callbacks import reraise_callback_errors
from deatlas.compiler.codegen.loop_interruption import is_interrupted
from deatlas.compiler.codegen.native_abi import FALLBACK_NAN_BITS, Closure
from deatlas.compiler.codegen.numba_pipeline import CheckedPipeline
from deatlas.compiler.frontend.function_cloning import FunctionCloner, is_pure_library_function
from deatlas.compiler.ir.program import UntraceableError
from deatlas.compiler.numba_internals import Dispatcher, keep_reference_counts, to_fixed_tuple
from deatlas.compiler.objective_function import ObjectiveFunction

_DOUBLE_POINTER = types.CPointer(types.float64)
_SIGNATURE = types.int64(_DOUBLE_POINTER, types.int64, _DOUBLE_POINTER, types.int64)
_MAX_SCALAR_PARAMETERS = 64
_SUPPORTED_BUILTINS = "abs all any divmod enumerate len list range reversed zip"
_CONSTANT_TYPES = (bool, int, float, complex, str, NoneType, np.generic)
_compile_checked = numba.njit(boundscheck=True, nogil=True, pipeline_class=CheckedPipeline)
_SUBSTITUTES: dict[object, object] = {
    sum: _compile_checked(substitutes.compute_sum),
    sorted: substitutes.sort_values,
    np.argsort: substitutes.argsort_values,
    np.linalg.norm: substitutes.compute_norm,
    math.copysign: substitutes.copy_sign,
    np.copysign: substitutes.copy_sign,
}
# Patterns that name the operation in numba's error messages, each with our phrase for it.
_ERROR_PATTERNS = {
    r"Untyped global name '(\w+)'": "`{}`",
    r"Unknown attribute '(\w+)'": "the attribute `{}`",
    r"[Mm]odule '(?:rebound )?([\w.]+)'.*attribute '(\w+)'": "`{}.{}`",
    r"Cannot unify (.+?) and (.+?) for '(\w+)": "the types {} and {} in the variable `{}`",
    r">>> (.+)": "the operation {}",
    r"unsupported opcode \((\w+)\)": "the instruction {}",
}


class _NumbaCloner(FunctionCloner):
    """Clones a user's functions as numba dispatchers that call the checked substitutes."""

    def __init__(self) -> None:
        super().__init__()
        # numba would miss an overload that first appears while it is compiling.
        self._polynomials = {
            name: substitutes.build_polynomial(name) for name in substitutes.POLYNOMIAL_RADII
        }

    def substitute(self, value: object) -> object:
        """Return `value`, its checked substitute, or an object that numba cannot type."""
        if isinstance(value, _CONSTANT_TYPES) or type(value) is np.ndarray:
            return value
        if isinstance(value, tuple):
            return tuple(map(self, value)) if type(value) is tuple else value
        if isinstance(value, type) and issubclass(value, BaseException | np.number | np.bool_):
            return ValueError if issubclass(value, BaseException) else value
        if value is bool or value is int or value is float:
            return np.dtype(value).type  # which numba also takes as a dtype
        if value is min or value is max:
            is_better = operator.lt if value is min else operator.gt
            return substitutes.build_extremum(is_better, CheckedPipeline)
        if any(value is function for function in (round, math.floor, math.ceil, math.trunc)):
            return substitutes.build_integer_conversion(value)
        if any(value is function for function in _SUBSTITUTES):
            return _SUBSTITUTES[value]
        if is_pure_library_function(value) and callable(value):
            name = getattr(value, "__name__", "")
            function = self._polynomials.get(name, value)
            is_from_math = value is getattr(math, name, None)
            return substitutes.build_finite_check(function) if is_from_math else function
        if any(value is getattr(builtins, name) for name in _SUPPORTED_BUILTINS.split()):
            return value
        return object()  # numba rejects code that uses this

    def wrap_clone(self, clone: FunctionType) -> Callable[..., object]:
        return _compile_checked(clone)

    def clone_callable(self, code: Callable[..., object]) -> Dispatcher:
        """Return the dispatcher for `code`, or raise `UntraceableError` if it has none."""
        if not isinstance(clone := self(code), Dispatcher):
            raise UntraceableError(f"a callable of type {type(code).__name__}")
        return clone

    def translate_error(self, error: Exception) -> UntraceableError:
        """Convert numba's `error` to an `UntraceableError` with the operation and user's line."""
        text = str(error)
        matches = [
            (match.start(), phrase.format(*match.groups()))
            for pattern, phrase in _ERROR_PATTERNS.items()
            if (match := re.search(pattern, text))
        ]
        lines = (line for line in text.splitlines() if line.strip() and "pipeline" not in line)
        reason = min(matches)[1] if matches else f"an operation ({next(lines, repr(error)):.160})"
        # numba shortens a path that lies below the working directory.
        locations = (
            f"{file}:{line}"
            for name, line in re.findall(r'File "(.+?)", line (\d+)', text)
            for file in self.source_files
            if Path(file).resolve() == Path(name).resolve()
        )
        return UntraceableError(reason, next(locations, None))


@contextmanager
def compile_copy(code: Callable[..., object]) -> Iterator[Dispatcher]:
    """Yield a numba dispatcher for a copy of `code`, to be compiled inside the block.

    Raises:
        UntraceableError: If the block fails, with the operation and line that numba rejected.
    """
    cloner = _NumbaCloner()
    with _translate_numba_errors(cloner):
        yield cloner.clone_callable(code)


@contextmanager
def _translate_numba_errors(cloner: _NumbaCloner) -> Iterator[None]:
    """Compile inside the block without warnings, converting errors to `UntraceableError`.

    It also applies `keep_reference_counts`.
    """
    try:
        with warnings.catch_warnings(action="ignore"), keep_reference_counts():
            yield
    except Exception as error:
        # numba rejects code with many types of exception.
        raise cloner.translate_error(error) from None


class _InterruptibleClosure(Closure):
    """A closure whose loops poll Python, so that a call may end with an exception."""

    def __call__(self, unit_points: np.ndarray, point_count: int, values: np.ndarray) -> int:
        with reraise_callback_errors():
            return super().__call__(unit_points, point_count, values)


def compile_with_numba(objective_function: ObjectiveFunction) -> Closure:
    """Return an evaluator of `objective_function` with the signature that `native_abi` describes.

    Raises:
        UntraceableError: If numba cannot compile the code with the meaning that it has in Python.
    """
    arity, width = objective_function.arity, objective_function.width
    lower = np.array(objective_function.lower, float)
    if objective_function.raises_float_errors:
        raise UntraceableError("NumPy's setting to raise on floating-point errors")
    if arity > _MAX_SCALAR_PARAMETERS and not objective_function.takes_vector:
        raise UntraceableError(f"{arity} scalar parameters (limit {_MAX_SCALAR_PARAMETERS})")
    cloner = _NumbaCloner()
    code = cloner.clone_callable(objective_function.code)
    args = tuple(map(cloner, objective_function.args + objective_function.parameters))
    if objective_function.takes_vector:
        call_function = numba.njit(lambda point: code(point, *args))
    else:
        call_function = numba.njit(lambda point: code(*(to_fixed_tuple(point, arity) + args)))

    def evaluate(unit_points: np.ndarray, count: int, values: np.ndarray, closure: int) -> int:
        point, fallback_marker = np.empty(arity), np.int64(FALLBACK_NAN_BITS).view(np.float64)
        for row in range(count):
            for index in range(arity):
                point[index] = unit_points[row * arity + index] * width[index] + lower[index]
            try:
                values[row] = call_function(point)
            except Exception:
                values[row] = fallback_marker
                if is_interrupted():
                    return 0
        return -1

    with objective_function.evaluation_context(), _translate_numba_errors(cloner):
        c_function = numba.cfunc(_SIGNATURE)(evaluate)
    return _InterruptibleClosure(c_function.address, owner=(c_function, cloner.detach_values()))
