"""What a user's callable depends on: source, data, environment, state and installed libraries."""

import ast
import os
import re
import sys
from collections.abc import Mapping
from functools import cache, cached_property, partial
from importlib.metadata import packages_distributions, version
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType

import numpy as np

from deatlas.problems import sources
from deatlas.problems.module_loader import find_origin, list_source_files
from deatlas.problems.origins import Origin, is_user_path
from deatlas.utils.fingerprint import compute_digest, compute_tree_fingerprint

# A shell, Snakemake or a scheduler sets these differently for each process or node.
_PROCESS_VARIABLE = re.compile(
    r".*(THREADS|PATH|VISIBLE_DEVICES)|(SLURM|PBS|LSB|SGE|SNAKEMAKE|CONDA|SSH|XDG|LC)_.*"
    r"|TE?MP(DIR)?|HOST(NAME)?|HOME|USER|LOGNAME|(OLD)?PWD|SHELL|SHLVL|TERM|DISPLAY|LANG|_"
)
# Their versions are part of every task, and they open files through Python.
_CORE_PACKAGES = frozenset({"deatlas", "numba", "numpy", "scipy"})
_NATIVE_CALL_NAMES = frozenset({"subprocess", "system", "ctypes"})


class LoadedCode:
    """The dependencies of the callable `name` in the file of `origin`."""

    def __init__(self, origin: Origin, name: str, files: list[Path]) -> None:
        """Parse `files`, and record the data files that their string literals name."""
        self.origin, self.name = origin, name
        self._trees = list(map(sources.parse_source, files))
        self._reachable_trees = [
            sources.remove_unreachable_code(self._trees[0], [name]),
            *self._trees[1:],
        ]
        self._reachable = ast.Module([n for tree in self._reachable_trees for n in tree.body], [])
        self._names = sources.collect_names(self._reachable)
        self._load_time_data = [
            path for path in origin.load_time_files or () if path.suffix != ".py"
        ]
        self._named_files = self._record_named_files()

    @cached_property
    def source_fingerprints(self) -> list[str]:
        return sorted(map(compute_tree_fingerprint, self._trees))

    @cached_property
    def data_fingerprints(self) -> list[str]:
        """The fingerprints of environment variables, and of data that is always read on loading.

        Libraries keep caches in hidden directories, which a process may or may not read.
        """
        roots = self.origin.file.parent, Path.cwd(), Path("/")
        paths = [
            path
            for path in self._load_time_data
            if any(
                path.is_relative_to(root) and "/." not in f"/{path.relative_to(root)}"
                for root in roots
            )
        ]
        return [
            *sorted(map(self.origin.file_access.compute_fingerprint, paths)),
            *self._environment_fingerprints,
        ]

    @cached_property
    def definition(self) -> str:
        """A fingerprint of the code and its data that ignores the file's unrelated functions."""
        paths = {*self._load_time_data, *self._named_files}
        return compute_digest(
            self.name,
            sorted(map(compute_tree_fingerprint, self._reachable_trees)),
            sorted(
                (path.name, self.origin.file_access.compute_fingerprint(path)) for path in paths
            ),
            self._environment_fingerprints,
        )

    @cached_property
    def library_versions(self) -> dict[str, str]:
        """The versions of the distributions that the sources import, except `_CORE_PACKAGES`."""
        return {
            name: version(name)
            for package in self._third_party_packages
            for name in _map_packages_to_distributions().get(package, ())
        }

    def collect_inputs(self) -> dict[Path, str]:
        """Return each file that the origin's code has read so far, with its fingerprint."""
        log = self.origin.file_access
        return {path: log.compute_fingerprint(path) for path in log.list_inputs()}

    @cached_property
    def _environment_fingerprints(self) -> list[str]:
        """A hash of each environment variable that the code names, except per-process ones."""
        if self._names.isdisjoint({"environ", "getenv"}):
            return []
        names = sorted(sources.collect_strings(self._reachable).intersection(os.environ))
        return [
            compute_digest(name, os.environ[name])
            for name in names
            if not _PROCESS_VARIABLE.fullmatch(name)
        ]

    @cached_property
    def _third_party_packages(self) -> set[str]:
        """The imported packages other than the standard library's, the core ones and the user's."""
        packages = sources.collect_imported_packages(self._reachable)
        return {
            package
            for package in packages - sys.stdlib_module_names - _CORE_PACKAGES
            if not sources.find_package_files(package, self.origin.search_path)
        }

    def _record_named_files(self) -> list[Path]:
        """Record and return the files that string literals name, if native code may read them.

        Native code raises no audit event.
        """
        if not self._third_party_packages and self._names.isdisjoint(_NATIVE_CALL_NAMES):
            return []
        log = self.origin.file_access
        paths = {
            log.record_read(str(directory / text), is_read_only=False)
            for text in sources.collect_strings(self._reachable)
            for directory in (self.origin.file.parent, Path.cwd())
            if not text.endswith(".log") and not text.startswith("results/")
        }
        return [path for path in log.list_inputs() if path in paths]


@cache
def _map_packages_to_distributions() -> Mapping[str, list[str]]:
    return packages_distributions()


_analyses: dict[tuple[Origin, str], LoadedCode] = {}


def _analyze_loaded_code(code: object) -> LoadedCode | None:
    """Return the cached `LoadedCode` of `code`, or None unless `load_file` defined it."""
    if (location := find_origin(code)) is None:
        return None
    if location not in _analyses:
        _analyses[location] = LoadedCode(*location, list_source_files(code))
    return _analyses[location]


class UserCode:
    """A description of any object, in which a loaded callable stands for its dependencies.

    The state of a loaded callable follows from those. It is not hashed itself, because it may hold
    a timestamp, a process id or a path, which differ between the jobs of one workflow.
    """

    def __init__(self, value: object) -> None:
        self.loaded: list[LoadedCode] = []
        self._visited: dict[int, tuple[int, object]] = {}
        self.state = compute_digest(self._describe(value))
        """The fingerprint of the code, closures, arguments and attributes outside `loaded`."""

    def compute_fingerprint(self) -> str:
        """Hash `state` with the source and data fingerprints of each loaded callable."""
        parts = [(code.source_fingerprints, code.data_fingerprints) for code in self.loaded]
        return compute_digest(self.state, parts)

    def collect_inputs(self) -> dict[Path, str]:
        """Return each file that the loaded callables have read so far, with its fingerprint."""
        return {path: text for code in self.loaded for path, text in code.collect_inputs().items()}

    def collect_library_versions(self) -> dict[str, str]:
        return {name: text for code in self.loaded for name, text in code.library_versions.items()}

    def _describe(self, value: object) -> object:
        """Return `value` as nested lists for hashing, and append its callables to `loaded`."""
        if value is None or isinstance(value, str | bytes | int | float | complex | np.generic):
            return repr(value)
        if id(value) in self._visited:
            return self._visited[id(value)][0]
        # Holding the value keeps its `id` from being reused.
        self._visited[id(value)] = len(self._visited), value
        if loaded := _analyze_loaded_code(value):
            self.loaded.append(loaded)
            return loaded.name
        return [self._describe(part) for part in _split_object(value)]


def _split_object(value: object) -> list[object]:
    """Return the parts that determine the behaviour of `value`."""
    match value:
        case np.ndarray() if value.dtype != object:
            return [value.dtype.str, *value.shape, compute_digest(value.tobytes().hex())]
        case np.ndarray():
            return [*value.shape, *value.flat]
        case list() | tuple():
            return list(value)
        case set() | frozenset():
            return [*sorted(UserCode(item).state for item in value)]
        case Mapping():
            return list(value.items())
        case partial():
            return [value.func, value.args, value.keywords]
        case MethodType():
            return [value.__func__, value.__self__]
        case CodeType():
            return [value.co_code, value.co_consts, value.co_names]
        case FunctionType() if _is_user_function(value):
            return _split_function(value)
        case type():
            members = (member for base in value.__mro__ for member in vars(base).values())
            return [member for member in members if _is_user_function(member)]
        case ModuleType() | FunctionType() | np.ufunc():
            return [value.__name__]
    try:
        return [type(value), *value.__reduce_ex__(2)[1:3]]
    except Exception:  # an object that cannot be pickled
        return [type(value).__name__, getattr(value, "__dict__", None)]


def _is_user_function(value: object) -> bool:
    return isinstance(value, FunctionType) and is_user_path(value.__code__.co_filename)


def _split_function(function: FunctionType) -> list[object]:
    """Return the code, defaults, closure values and referenced globals of `function`."""
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    names = sorted({name for code in codes for name in code.co_names} & function.__globals__.keys())
    return [
        function.__code__,
        function.__defaults__,
        function.__kwdefaults__,
        [cell.cell_contents for cell in function.__closure__ or ()],
        [function.__globals__[name] for name in names],
    ]
