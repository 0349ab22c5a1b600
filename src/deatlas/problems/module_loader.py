"""Loads a user's Python file, always from its current source and that of its helper modules."""

import importlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

from deatlas.compiler.objective_function import skip_activation
from deatlas.problems.origins import Origin, is_user_path
from deatlas.problems.sources import find_import_closure
from deatlas.utils.errors import DeatlasError, format_failure
from deatlas.utils.validation import format_suggestion

# By `id`, each loaded callable with its origin and its global name there.
_loaded_callables: dict[int, tuple[object, Origin, str]] = {}


def load_file(path: Path) -> ModuleType:
    """Run `path` as the module of a new active `Origin`, register its callables, and return it.

    Raises:
        DeatlasError: If the file does not exist, or running it fails.
    """
    if not path.is_file():
        raise DeatlasError(f"there is no file {path}")
    origin = Origin(path.resolve())
    module = ModuleType(f"deatlas_user_{path.stem}")
    module.__file__ = str(origin.file)
    origin.add_module(module)
    origin.activate()
    importlib.invalidate_caches()
    previous_path = list(sys.path)
    sys.path.insert(0, str(origin.file.parent))
    try:
        exec(compile(path.read_bytes(), module.__file__, "exec"), vars(module))
    except DeatlasError as error:
        raise DeatlasError(f"{path}: {error}") from None
    except (Exception, SystemExit) as error:
        raise DeatlasError(_format_load_error(path, error)) from error
    finally:
        _move_added_paths(origin, previous_path)
        origin.load_time_files = origin.file_access.list_inputs()
    for name, item in vars(module).items():
        if callable(item):
            _loaded_callables[id(item)] = item, origin, name
    return module


def _move_added_paths(origin: Origin, previous_path: list[str]) -> None:
    """Move the user's additions from `sys.path` to `origin.search_path`, and reactivate it."""
    added_entries = list(sys.path)
    for entry in previous_path:
        if entry in added_entries:
            added_entries.remove(entry)
    user_entries = [entry for entry in added_entries if is_user_path(os.fspath(entry))]
    for entry in user_entries:
        sys.path.remove(entry)
    if Origin.active is not None:
        Origin.active.deactivate()
    directories = map(os.path.abspath, [*user_entries, *origin.search_path])
    origin.search_path = list(dict.fromkeys(directories))
    origin.activate()


def get_global_variable(name: str, file: str, variables: dict[str, object]) -> object:
    """Return `name` from `variables`, the globals of `file`, or raise `DeatlasError`."""
    if name not in variables:
        suggestion = format_suggestion(name, list(variables))
        raise DeatlasError(f"{file} defines no {name!r}{suggestion}")
    return variables[name]


def find_origin(code: object) -> tuple[Origin, str] | None:
    """Return the origin of a loaded callable, with its global name there."""
    return _loaded_callables[id(code)][1:] if id(code) in _loaded_callables else None


def list_source_files(code: object) -> list[Path]:
    """Return the file that `code` was loaded from, then the user's modules that it may import."""
    if (location := find_origin(code)) is None:
        return []
    origin = location[0]
    modules = [path for path in origin.load_time_files or () if path.suffix == ".py"]
    return find_import_closure([origin.file, *modules], origin.search_path)


def get_import_activator(code: object) -> Callable[[], None]:
    """Return the function that activates the origin of `code`, or a no-op if it has none.

    Call that before `code` is copied for a compiler or a worker process.

    The import statements of `code` itself find its modules whichever origin is active.
    """
    location = find_origin(code)
    return location[0].activate if location else skip_activation


def _format_load_error(path: Path, error: BaseException) -> str:
    if isinstance(error, SyntaxError):
        return f"syntax error in {error.filename or path}, line {error.lineno}: {error.msg}"
    return f"{path}{format_failure(error, str(path.resolve()))}"
