"""The locations of the bundled directories, and atomic writing of files."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain, count
from pathlib import Path

from deatlas.utils.errors import DeatlasError

PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
# A wheel carries the Snakefile, workflow/, functions/ and data/; a checkout has them at its root.
BUNDLE_DIRECTORY = (
    PACKAGE_DIRECTORY / "shipped"
    if (PACKAGE_DIRECTORY / "shipped").is_dir()
    else PACKAGE_DIRECTORY.parents[1]
)
DATA_DIRECTORY = BUNDLE_DIRECTORY / "data"


def find_unused_path(path: Path) -> Path:
    """Return `path`, or if that exists, `path` with the first unused number in its stem."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    return next(
        candidate
        for candidate in chain([path], numbered)
        if not candidate.exists(follow_symlinks=False)
    )


def _find_standard_descriptor(path: Path) -> int | None:
    """Return 1 or 2 if `path` is our standard output or error, to which a shell may append."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def is_stream(path: Path) -> bool:
    """Return whether `path` is a pipe, a device, or this process's standard output or error."""
    is_special = path.exists() and not (path.is_file() or path.is_dir())
    return is_special or _find_standard_descriptor(path) is not None


def check_writable(path: Path) -> None:
    """Raise `DeatlasError` unless `path` can be created or replaced."""
    if is_stream(path):
        return
    target = path.resolve()
    if target.is_dir() or not target.parent.is_dir():
        raise DeatlasError(f"cannot write {path}: name a file in a directory that exists")
    # The mode counts too, since the system lets root write anything.
    if target.exists() and not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):
        raise DeatlasError(f"cannot write {path}: it is read-only")


class PartialFile:
    """A temporary file at `path`, which replaces `destination` once it is complete."""

    def __init__(self, destination: Path) -> None:
        """Check that `destination` is writable, and create an empty temporary file for it."""
        check_writable(destination)
        self._destination, self._is_stream = destination, is_stream(destination)
        # A symbolic link is kept, and its target is replaced.
        self._target = destination.resolve()
        directory = Path(tempfile.gettempdir()) if self._is_stream else self._target.parent
        name = destination.name if self._is_stream else self._target.name
        while True:
            self.path = find_unused_path(directory / f"{name}.partial")
            with suppress(FileExistsError):  # another writer created it first
                self.path.touch(exist_ok=False)
                return

    def publish(self) -> None:
        """Move the complete file to its destination, or copy it there if that is a stream."""
        if not self._is_stream:
            if self._target.exists():
                shutil.copymode(self._target, self.path)
            self.path.replace(self._target)
            return
        descriptor = _find_standard_descriptor(self._destination)
        with (
            self.path.open("rb") as partial_file,
            os.fdopen(os.dup(descriptor), "wb")
            if descriptor
            else self._destination.open("wb") as stream,
        ):
            shutil.copyfileobj(partial_file, stream)
        self.path.unlink()


@contextmanager
def stage_output_file(destination: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `destination` on success, and is deleted on failure."""
    partial_file = PartialFile(destination)
    try:
        yield partial_file.path
        partial_file.publish()
    except BaseException:
        partial_file.path.unlink(missing_ok=True)
        raise


def write_atomically(path: Path, content: bytes) -> None:
    """Create the parent directories of `path`, and replace it atomically with `content`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with temporary.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        temporary.unlink(missing_ok=True)
