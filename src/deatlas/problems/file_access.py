"""The input files of user code, as Python's audit events report them."""

import os
import sys
import time
from contextlib import suppress
from importlib.util import source_from_cache
from pathlib import Path

from deatlas.utils.filesystem import PACKAGE_DIRECTORY
from deatlas.utils.fingerprint import compute_content_fingerprint

FILE_EVENTS = frozenset({"open", "os.rename", "sqlite3.connect", "ctypes.dlopen"})
# Their content depends on the machine, and a cluster's nodes must agree on the inputs.
_SYSTEM_DIRECTORIES = ("/dev", "/etc", "/proc", "/run", "/sys", "/usr/lib", "/usr/share")
_LIBRARY_DIRECTORIES = (
    str(PACKAGE_DIRECTORY),
    *(f"{prefix}/{name}" for prefix in (sys.prefix, sys.base_prefix) for name in ("lib", "share")),
)
_WRITE_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
# No content has this fingerprint.
_MODIFIED = "modified after reading"


class FileAccessLog:
    """A log of the files that user code accesses. An input is one that is read and not written."""

    def __init__(self) -> None:
        self._start_time_ns = time.time_ns()
        self._change_times_ns: dict[Path, int] = {}
        self._read_only_paths: set[Path] = set()
        self._written_paths: set[Path] = set()
        self._fingerprints: dict[Path, str] = {}

    def record_event(self, event: str, arguments: tuple[object, ...]) -> None:
        """Record the file of the audit `event` as written or as read, by its open flags."""
        name = arguments[1] if event == "os.rename" else arguments[0]
        if isinstance(name, str | bytes | os.PathLike):
            flags = arguments[2] if event == "open" and isinstance(arguments[2], int) else os.O_RDWR
            if event == "os.rename" or flags & _WRITE_FLAGS:
                self._written_paths.add(_make_absolute(os.fsdecode(name)))
            else:
                self.record_read(os.fsdecode(name), is_read_only=not flags & os.O_RDWR)

    def record_read(self, name: str, *, is_read_only: bool) -> Path | None:
        """Record a read of `name`. Return its absolute path, or None if it cannot be an input."""
        with suppress(OSError, ValueError):
            # Loading cached bytecode does not open the source.
            path = _make_absolute(source_from_cache(name) if name.endswith(".pyc") else name)
            if path not in self._change_times_ns:
                if not path.is_file() or _is_system_file(path):
                    return None
                change_time_ns = self._change_times_ns[path] = path.stat().st_ctime_ns
                # A subprocess or native code writes without an audit event.
                if path.suffix != ".py" and self._start_time_ns < change_time_ns <= time.time_ns():
                    self._written_paths.add(path)
            if is_read_only and (path in self._read_only_paths or self._is_unchanged(path)):
                self._read_only_paths.add(path)
            return path
        return None

    def list_inputs(self) -> list[Path]:
        """Return the input files. One that was opened writable counts as output once it changes."""
        paths = sorted(self._change_times_ns.keys() - self._written_paths)
        return [path for path in paths if path in self._read_only_paths or self._is_unchanged(path)]

    def compute_fingerprint(self, path: Path) -> str:
        """Return the fingerprint of the content that was read from the input `path`."""
        if path not in self._fingerprints:
            is_unchanged = self._is_unchanged(path)
            self._fingerprints[path] = (
                compute_content_fingerprint(path) if is_unchanged else _MODIFIED
            )
        return self._fingerprints[path]

    def _is_unchanged(self, path: Path) -> bool:
        """Return whether `path` exists with the change time that it had when first read."""
        return path.is_file() and path.stat().st_ctime_ns == self._change_times_ns[path]


def _make_absolute(name: str) -> Path:
    """Return an absolute path that keeps symbolic links, since their targets may be changed."""
    path = Path(name).absolute()
    return path.resolve() if ".." in path.parts else path


def _is_system_file(path: Path) -> bool:
    """Return whether `path` is cached bytecode, or in a system or library directory."""
    return "__pycache__" in path.parts or any(
        map(path.is_relative_to, (*_SYSTEM_DIRECTORIES, *_LIBRARY_DIRECTORIES))
    )
