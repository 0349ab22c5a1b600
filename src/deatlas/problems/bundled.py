"""Distinguishes the unmodified catalogue from users' functions, which may share its directory."""

from pathlib import Path
from types import FunctionType

from deatlas.utils.fingerprint import compute_digest, compute_file_fingerprint

_MODULE_NAMES = (
    "_terrain bowl_shaped many_local_minima other plate_shaped steep_ridges_and_drops "
    "valley_shaped whole_vector"
)
# The checksum of the catalogue whose extrema are tested. After an edit, a test prints the new one.
CATALOGUE_CHECKSUM = "0cfc52650131cc3b"


def _list_files(directory: Path) -> list[Path]:
    """Return the paths that the catalogue's modules would have in `directory`."""
    return [directory / f"{name}.py" for name in _MODULE_NAMES.split()]


def compute_catalogue_checksum(directory: Path) -> str:
    return compute_digest(
        [compute_file_fingerprint(path) for path in _list_files(directory) if path.is_file()]
    )


def is_catalogue_code(code: object) -> bool:
    """Return whether `code` is a function in an unmodified copy of the catalogue."""
    if not isinstance(code, FunctionType):
        return False
    path = Path(code.__code__.co_filename)
    is_listed = path in _list_files(path.parent)
    return is_listed and compute_catalogue_checksum(path.parent) == CATALOGUE_CHECKSUM
