"""Fingerprints of settings and of code, which decide what is stale."""

import ast
import hashlib
import json
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from importlib.util import resolve_name
from pathlib import Path, PurePath

from deatlas.utils.filesystem import PACKAGE_DIRECTORY

_LIBRARIES = ("numpy", "numba", "llvmlite", "scipy", "minionpy", "ioh", "pymoo", "cma")
# The coarsest resolution of file timestamps.
_TIMESTAMP_RESOLUTION_NS = 2 * 10**9


def compute_digest(*parts: object) -> str:
    """Hash JSON-like values, settings, paths, ranges and whatever has a `fingerprint`."""
    text = json.dumps(parts, sort_keys=True, default=_convert_to_json)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _convert_to_json(value: object) -> object:
    """Return a JSON-serialisable substitute for `value` in a digest, or raise `TypeError`."""
    if hasattr(value, "fingerprint"):
        return value.fingerprint
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if isinstance(value, PurePath):
        return value.as_posix()
    if isinstance(value, range):
        return repr(value)
    raise TypeError(f"cannot fingerprint a {type(value).__name__}")


@cache
def compute_code_fingerprint(*modules: str, excluded: tuple[str, ...] = ()) -> str:
    """Hash modules of this package with their parent packages and all that they import from it.

    Comments, docstrings, formatting and the `excluded` modules do not count. Nothing is imported.
    """
    fingerprints: dict[str, str] = {}
    pending = list(modules)
    while pending:
        module = pending.pop()
        if module not in fingerprints and module not in excluded:
            fingerprints[module], imported = _read_module(module)
            pending.extend(imported)
    return compute_digest(fingerprints)


@cache
def get_library_versions() -> dict[str, str]:
    """Return the versions of the installed libraries that a run's numbers can depend on."""
    versions = {}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return versions


def compute_file_fingerprint(path: Path) -> str:
    """Hash the bytes of the file at `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def compute_tree_fingerprint(tree: ast.Module) -> str:
    """Hash Python source, apart from its comments, docstrings and formatting."""
    return compute_digest(_normalize_tree(tree))


def compute_content_fingerprint(path: Path) -> str:
    """Hash a Python file by its syntax tree, and any other file by its bytes."""
    status = path.stat()
    # A recently modified file could change again and keep its timestamp.
    is_recent = time.time_ns() - status.st_ctime_ns < _TIMESTAMP_RESOLUTION_NS
    hash_content = _hash_content.__wrapped__ if is_recent else _hash_content
    return hash_content(path.absolute(), (status.st_ino, status.st_ctime_ns))


@cache
def _hash_content(path: Path, file_version: tuple[int, int]) -> str:
    """Hash the syntax tree or bytes of `path`. `file_version` serves only as a cache key."""
    if path.suffix == ".py":
        with suppress(SyntaxError):
            return compute_tree_fingerprint(ast.parse(path.read_bytes()))
    return compute_file_fingerprint(path)


def _locate_source(module: str) -> Path:
    path = PACKAGE_DIRECTORY.parent.joinpath(*module.split("."))
    package_file = path / "__init__.py"
    return package_file if package_file.is_file() else path.with_suffix(".py")


@cache
def _read_module(module: str) -> tuple[str, list[str]]:
    """Return the fingerprint of `module`, and this package's modules that importing it runs."""
    path = _locate_source(module)
    tree, parent = ast.parse(path.read_bytes()), module.rpartition(".")[0]
    is_package = path.name == "__init__.py"
    names = [parent, *_iterate_imports(tree, module if is_package else parent)]
    imported = [
        name
        for name in names
        if name.partition(".")[0] == "deatlas" and _locate_source(name).is_file()
    ]
    # The top-level package names every public function, but imports one only when it is used.
    return compute_tree_fingerprint(tree), imported if parent else []


def _iterate_imports(tree: ast.Module, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield module
            yield from (f"{module}.{alias.name}" for alias in node.names)


def _normalize_tree(node: object) -> object:
    """Return a syntax tree as nested lists, without docstrings, equal on all Python versions."""
    if isinstance(node, list):
        return [
            _normalize_tree(item)
            for item in node
            if not (isinstance(item, ast.Expr) and isinstance(item.value, ast.Constant))
        ]
    if isinstance(node, ast.AST):
        fields = {
            name: _normalize_tree(value)
            for name, value in ast.iter_fields(node)
            if value is not None and value != []
        }
        return [type(node).__name__, fields]
    return repr(node)
