"""Clones a user's functions so that they can reach only objects that a backend supports.

A clone's global and closure names are bound to substitutes, so it cannot modify the user's objects.
It has no exception handlers: wherever it raises, the interpreter must compute the value.
"""

import builtins
import dis
import math
import sys
import sysconfig
from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType

import numpy as np

from deatlas.compiler.ir.program import UntraceableError
from deatlas.utils.filesystem import PACKAGE_DIRECTORY

_LIBRARY_DIRECTORIES = {Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")}
# These opcodes store state that outlives the call, or inspect a value's type.
_REJECTED_OPCODES = {
    "STORE_GLOBAL": "an assignment to the global variable `{}`",
    "DELETE_GLOBAL": "the deletion of the global variable `{}`",
    "STORE_ATTR": "an assignment to the attribute `{}`",
    "DELETE_ATTR": "the deletion of the attribute `{}`",
    **dict.fromkeys(("MATCH_CLASS", "MATCH_MAPPING", "MATCH_SEQUENCE"), "a `match` on a type"),
}
_PURE_NUMPY_FUNCTIONS = (
    "arange array asanyarray asarray empty eye finfo full identity iinfo indices isscalar ones "
    "tri tril_indices triu_indices zeros"
)


@cache
def _is_user_file(file: str) -> bool:
    directories = Path(file).parents
    # The catalogue and BBOB are compiled like a user's code, wherever they are installed.
    return PACKAGE_DIRECTORY in directories or (
        not file.startswith("<frozen") and _LIBRARY_DIRECTORIES.isdisjoint(directories)
    )


def is_user_code(value: object) -> bool:
    """Return whether `value` is a function or module outside Python and its installed packages."""
    file = vars(value).get("__file__", "") if isinstance(value, ModuleType) else ""
    if isinstance(value, FunctionType):
        file = value.__code__.co_filename
    return bool(file) and _is_user_file(file)


def is_jitted(value: object) -> bool:
    """Return whether `value` is a numba dispatcher, without importing numba."""
    return type(value).__name__ == "CPUDispatcher"


def is_pure_library_function(value: object) -> bool:
    """Return whether `value` is a library function whose result depends only on its arguments."""
    if isinstance(value, type(np.sum)):
        return not value.__name__.startswith("save")
    if isinstance(value, np.ufunc):
        libraries = np, sys.modules.get("scipy.special")
        return any(getattr(library, value.__name__, None) is value for library in libraries)
    pure_functions = [
        *vars(math).values(),
        *(getattr(np, name) for name in _PURE_NUMPY_FUNCTIONS.split()),
    ]
    return callable(value) and any(value is function for function in pure_functions)


def _iterate_global_names(code: CodeType) -> Iterator[str]:
    """Yield the global names that `code`, or code nested in it, may look up."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_global_names(constant)


@cache
def _remove_exception_handlers(code: CodeType, nonlocal_names: frozenset[str]) -> CodeType:
    """Return a copy of `code` without exception handlers, or reject unsupported opcodes.

    Raises:
        UntraceableError: If `code` has a rejected opcode, uses `is` other than with None, or
            assigns to one of `nonlocal_names`, which outlive a call.
    """
    for previous, instruction in pairwise(dis.get_instructions(code)):
        reason = _REJECTED_OPCODES.get(instruction.opname)
        if (
            instruction.opname in ("STORE_DEREF", "DELETE_DEREF")
            and instruction.argval in nonlocal_names
        ):
            reason = "an assignment to the nonlocal variable `{}`"
        if instruction.opname == "IS_OP" and (previous.opname, previous.argval) != (
            "LOAD_CONST",
            None,
        ):
            reason = "the operator `is`"
        if reason:
            location = f"{code.co_filename}:{instruction.line_number}"
            raise UntraceableError(reason.format(instruction.argval), location)
    constants = tuple(
        _remove_exception_handlers(constant, nonlocal_names)
        if isinstance(constant, CodeType)
        else constant
        for constant in code.co_consts
    )
    return code.replace(co_consts=constants, co_exceptiontable=b"")


class FunctionCloner:
    """Clones a function with the helpers that it calls, without modifying the originals."""

    def __init__(self) -> None:
        # Keyed by `id`. Each entry keeps the original alive, so that its `id` is not reused.
        self._replacements: dict[int, tuple[object, object]] = {}
        self._scopes: list[dict[str, object]] = []
        self.source_files: set[str] = set()

    def substitute(self, value: object) -> object:
        """Return the replacement for `value`, which is neither a module nor a user's function."""
        raise NotImplementedError

    def wrap_clone(self, clone: FunctionType) -> Callable[..., object]:
        """Return the callable that replaces a user's function, given its `clone`."""
        return clone

    def __call__(self, value: object) -> object:
        """Return the clone or substitute of `value`, creating it on first use."""
        if is_jitted(value):
            value = vars(value)["py_func"]
        if id(value) not in self._replacements:
            if isinstance(value, ModuleType):
                self._replacements[id(value)] = value, self._clone_module(value)
            elif isinstance(value, FunctionType) and is_user_code(value):
                self._clone_function(value)
            else:
                self._replacements[id(value)] = value, self.substitute(value)
        return self._replacements[id(value)][1]

    def detach_values(self) -> object:
        """Clear the clones' globals and the replacement table, and return the former table.

        numba never frees the globals. The table keeps alive the data that compiled code reads.
        """
        values, self._replacements = self._replacements, {}
        for scope in self._scopes:
            scope.clear()
        return values

    def _clone_module(self, module: ModuleType) -> ModuleType:
        """Return a module whose attributes are the replacements of those of `module`."""

        def get_attribute(name: str) -> object:
            if name.startswith("__"):
                raise AttributeError(name)
            return self(getattr(module, name))

        # With the original's name, `from module import name` could reach the original.
        clone = ModuleType(f"rebound {module.__name__}")
        vars(clone)["__getattr__"] = get_attribute
        return clone

    def _clone_function(self, function: FunctionType) -> None:
        """Register a clone of `function` without exception handlers, bound to substitutes.

        Its globals, defaults and closure cells are replaced.
        """
        code, original_cells = function.__code__, function.__closure__ or ()
        self.source_files.add(code.co_filename)
        cells = tuple(CellType() for _ in original_cells)
        imports = {"__import__": lambda *arguments: self(__import__(*arguments))}
        scope: dict[str, object] = {"__builtins__": imports}
        self._scopes.append(scope)
        stripped_code = _remove_exception_handlers(code, frozenset(code.co_freevars))
        clone = FunctionType(stripped_code, scope, None, None, cells)
        clone.__defaults__ = tuple(map(self, function.__defaults__ or ())) or None
        keyword_defaults = function.__kwdefaults__ or {}
        clone.__kwdefaults__ = {
            name: self(value) for name, value in keyword_defaults.items()
        } or None
        # Registered before its globals are filled, since it may be recursive.
        self._replacements[id(function)] = function, self.wrap_clone(clone)
        visible_globals = vars(builtins) | function.__globals__
        for name in visible_globals.keys() & {
            *_iterate_global_names(code),
            "__name__",
            "__package__",
        }:
            scope[name] = self(visible_globals[name])
        for cell, original_cell in zip(cells, original_cells, strict=True):
            cell.cell_contents = self(original_cell.cell_contents)
