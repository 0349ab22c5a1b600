"""The origin of user code: its file, and the modules and data files that belong to it.

Two directories may each contain a `helper.py`, so only the active origin's modules are in
`sys.modules`. Each of these modules has its own `__builtins__`, whose `__import__` activates the
origin, and by which a stack frame is attributed to it.
"""

import builtins
import importlib
import sys
import sysconfig
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.abc import Loader
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import ClassVar

from deatlas.problems.file_access import FILE_EVENTS, FileAccessLog
from deatlas.utils.filesystem import BUNDLE_DIRECTORY, PACKAGE_DIRECTORY

_ORIGIN_KEY = "__deatlas_origin__"
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()
_activation_lock = threading.RLock()


class Origin:
    """One execution of a user's file."""

    active: ClassVar[Origin | None] = None

    def __init__(self, file: Path) -> None:
        """Create an inactive origin for `file`, and install the import and audit hooks once."""
        _install_hooks()
        self.file = file
        self.search_path = [str(file.parent)]
        """The entries that the file added to `sys.path`, and its directory."""
        self.modules: dict[str, ModuleType] = {}
        self.file_access = FileAccessLog()
        self.load_time_files: list[Path] | None = None
        """The modules and data files that were read during loading; None until that ends."""
        self._builtins = vars(builtins) | {"__import__": _import_in_origin, _ORIGIN_KEY: self}
        self._appended_paths: list[str] = []

    def add_module(self, module: ModuleType) -> None:
        """Register `module`, and give it the `__builtins__` that import through this origin."""
        vars(module)["__builtins__"] = self._builtins
        self.modules[module.__name__] = module

    def activate(self) -> None:
        """Replace the active origin's entries in `sys.modules` and `sys.path` with this one's."""
        with _activation_lock:
            if Origin.active is self:
                return
            if Origin.active is not None:
                Origin.active.deactivate()
            Origin.active = self
            for name, module in self.modules.items():
                sys.modules.setdefault(name, module)
            # Worker processes import through `sys.path` alone.
            self._appended_paths = [entry for entry in self.search_path if entry not in sys.path]
            sys.path += self._appended_paths

    def deactivate(self) -> None:
        """Remove this origin's entries from `sys.modules` and `sys.path`, and clear `active`."""
        Origin.active = None
        for name, module in self.modules.items():
            if sys.modules.get(name) is module:
                del sys.modules[name]
        sys.path[:] = [entry for entry in sys.path if entry not in self._appended_paths]

    @contextmanager
    def import_context(self, name: str) -> Iterator[None]:
        """Activate this origin, and inside the block hide a module that shadows its `name`."""
        # The lock is not held meanwhile, since a module may wait for a thread that imports.
        self.activate()
        hidden_modules = {}
        if self._is_shadowed(package := name.partition(".")[0]):
            names = [key for key in list(sys.modules) if key.partition(".")[0] == package]
            hidden_modules = {key: sys.modules.pop(key) for key in names}
            for key, module in self.modules.items():
                sys.modules.setdefault(key, module)
        try:
            yield
        finally:
            sys.modules.update(hidden_modules)

    def _is_shadowed(self, name: str) -> bool:
        """Return whether `sys.modules[name]` is a user's module that hides this origin's."""
        module = sys.modules.get(name)
        if module is None or module is self.modules.get(name):
            return False
        file = getattr(module, "__file__", None)
        if not file or not is_user_path(file):
            return False
        spec = PathFinder.find_spec(name, self.search_path)
        return bool(spec and spec.origin and Path(spec.origin).resolve() != Path(file).resolve())

    def find_spec(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        """Find module `name` where an import statement of this origin would."""
        search_path = path
        if path is None and self.load_time_files is not None:
            # An import inside a function must not shadow an installed package.
            search_path = sorted(map(str, [*self.search_path, *sys.path]), key=is_user_path)
        # Editable installs append their finders.
        later_finders = sys.meta_path[sys.meta_path.index(PathFinder) + 1 :]
        return PathFinder.find_spec(name, search_path) or next(
            filter(None, (finder.find_spec(name, path) for finder in later_finders)), None
        )


@cache
def is_user_path(path: str) -> bool:
    """Return whether `path` is in the catalogue, or outside Python and installed packages."""
    location = Path(path).resolve()
    if location.is_relative_to(BUNDLE_DIRECTORY / "functions"):
        return True
    return not (
        path.startswith("<frozen")
        or not {"site-packages", "dist-packages"}.isdisjoint(location.parts)
        or any(map(location.is_relative_to, (_STANDARD_LIBRARY, PACKAGE_DIRECTORY)))
    )


def _iterate_calling_frames() -> Iterator[FrameType]:
    """Yield the callers outside this module, innermost first, up to the nearest deatlas frame."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        module_name = str(frame.f_globals.get("__name__"))
        if module_name != __name__:
            if module_name.startswith("deatlas."):
                return
            yield frame
        frame = frame.f_back


def _find_calling_origin() -> Origin | None:
    """Return the origin of the innermost calling frame that has one, or None."""
    origins = (frame.f_builtins.get(_ORIGIN_KEY) for frame in _iterate_calling_frames())
    return next(filter(None, origins), None)


def _import_in_origin(
    name: str,
    globals: Mapping[str, object] | None = None,
    locals: Mapping[str, object] | None = None,
    fromlist: Sequence[str] = (),
    level: int = 0,
) -> ModuleType:
    """Import for the calling module's origin. This replaces `__import__` in its modules."""
    origin = sys._getframe(1).f_builtins.get(_ORIGIN_KEY)
    if origin is None:
        return builtins.__import__(name, globals, locals, fromlist, level)
    with origin.import_context(str((globals or {}).get("__package__")) if level else name):
        module = builtins.__import__(name, globals, locals, fromlist, level)
    return _IMPORTLIB_PROXY if module is importlib else module


def _import_module_in_origin(name: str, package: str | None = None) -> ModuleType:
    """Replace `importlib.import_module` in an origin's modules, since it bypasses `__import__`."""
    if (origin := _find_calling_origin()) is None:
        return importlib.import_module(name, package)
    with origin.import_context(package if package and name.startswith(".") else name):
        return importlib.import_module(name, package)


_IMPORTLIB_PROXY = ModuleType("importlib")
vars(_IMPORTLIB_PROXY).update(
    import_module=_import_module_in_origin, __getattr__=lambda name: getattr(importlib, name)
)


class _SourceLoader(SourceFileLoader):
    def __init__(self, name: str, path: str, origin: Origin) -> None:
        super().__init__(name, path)
        self._origin = origin

    def __reduce__(self) -> tuple[type[Loader], tuple[str, str]]:
        """Pickle as a plain `SourceFileLoader`, so that no worker process gets the origin."""
        return SourceFileLoader, (self.name, self.path)

    def get_code(self, fullname: str) -> CodeType:
        """Compile the source, never cached bytecode, and record it as an input file."""
        # Bytecode is validated by size and whole second, and would hide a quick edit.
        self._origin.file_access.record_read(self.path, is_read_only=True)
        return self.source_to_code(self.get_data(self.path), self.path)

    def exec_module(self, module: ModuleType) -> None:
        """Add `module` to the origin and run it, removing it again if that fails."""
        self._origin.add_module(module)
        try:
            super().exec_module(module)
        except BaseException:
            del self._origin.modules[self.name]
            raise
        # A module may replace its own entry.
        self._origin.modules[self.name] = sys.modules.get(self.name, module)


class _NamespaceLoader(Loader):
    def __init__(self, origin: Origin) -> None:
        self._origin = origin

    def __reduce__(self) -> tuple[type[Loader], tuple[()]]:
        return Loader, ()

    def exec_module(self, module: ModuleType) -> None:
        """Add the namespace package `module`, which has no code, to the origin."""
        self._origin.add_module(module)


class _OriginFinder:
    """Gives the user's modules a loader that adds them to the importing origin."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None, /
    ) -> ModuleSpec | None:
        """Return the spec of a user's module with the origin's loader, and activate the origin.

        Any other module gives None.
        """
        if name.partition(".")[0] == "deatlas":
            return None
        calling_origin = _find_calling_origin()
        # The compiler's copies of a function have no origin, and import for the active one.
        origin = calling_origin or Origin.active
        if origin is None:
            return None
        if calling_origin is None:
            if any(is_user_path(frame.f_code.co_filename) for frame in _iterate_calling_frames()):
                return None  # the calling program's own import
            if name.partition(".")[0] not in origin.modules and not PathFinder.find_spec(
                name.partition(".")[0], origin.search_path
            ):
                return None
        if (spec := origin.find_spec(name, path)) is None:
            return None
        directories = list(spec.submodule_search_locations or ())
        if spec.origin and type(spec.loader) is SourceFileLoader and is_user_path(spec.origin):
            spec.loader = _SourceLoader(name, spec.origin, origin)
        elif spec.loader is None and directories and all(map(is_user_path, directories)):
            spec.loader, spec.submodule_search_locations = _NamespaceLoader(origin), directories
        else:
            return None
        origin.activate()
        return spec


def _handle_audit_event(event: str, arguments: tuple[object, ...]) -> None:
    """Record a file access in the log of the origin whose code caused it."""
    if event in FILE_EVENTS:
        for frame in _iterate_calling_frames():
            if origin := frame.f_builtins.get(_ORIGIN_KEY):
                origin.file_access.record_event(event, arguments)
                return
            # A library reads its own files only when it is first imported.
            if frame.f_code.co_name == "<module>" and not is_user_path(frame.f_code.co_filename):
                return


@cache
def _install_hooks() -> None:
    """Install `_OriginFinder` and the audit hook for file access, once per process."""
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _OriginFinder())
    sys.addaudithook(_handle_audit_event)
