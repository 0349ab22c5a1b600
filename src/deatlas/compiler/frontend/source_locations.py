"""Locates the line of user code that made a backend reject an objective function."""

import inspect
import textwrap
import traceback
from collections.abc import Container
from functools import partial

from deatlas.compiler.frontend.function_cloning import is_user_code
from deatlas.compiler.ir.program import UntraceableError


def locate_error(reason: str, error: BaseException, files: Container[str]) -> UntraceableError:
    """Return an `UntraceableError` for `reason`, at the innermost line of `error` in `files`."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename in files:
            source = f" in `{textwrap.shorten(frame.line, 80)}`" if frame.line else ""
            return UntraceableError(reason + source, f"{frame.filename}:{frame.lineno}")
    return UntraceableError(reason)


def locate_definition(code: object) -> str | None:
    """Return `file:line` of the user's function behind a callable, or None for a library's."""
    while isinstance(code, partial):
        code = code.func
    # The function itself, or that of a method, a numba dispatcher or a callable object.
    candidates = [getattr(code, name, None) for name in ("__wrapped__", "__func__")]
    for function in (*candidates, code, inspect.getattr_static(type(code), "__call__", None)):
        if inspect.isfunction(function) and is_user_code(function):
            return f"{function.__code__.co_filename}:{function.__code__.co_firstlineno}"
    return None
