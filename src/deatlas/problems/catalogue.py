"""The decorated functions in functions/: the bundled ones, and those of the working directory."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from deatlas.problems.decorator import get_declared_options
from deatlas.problems.module_loader import list_source_files, load_file
from deatlas.problems.options import FunctionOptions
from deatlas.problems.problem import FunctionSpec
from deatlas.problems.spec_builder import build_spec
from deatlas.utils.errors import DeatlasError
from deatlas.utils.filesystem import BUNDLE_DIRECTORY
from deatlas.utils.validation import format_suggestion

CATALOGUE_DIRECTORY = BUNDLE_DIRECTORY / "functions"
USER_DIRECTORY = Path("functions")
_FUNCTION_FILE_PATTERN = "[!._]*.py"


class DecoratedFunction(NamedTuple):
    path: Path
    code: object
    options: FunctionOptions


@dataclass(frozen=True)
class Catalogue:
    functions: dict[str, DecoratedFunction]

    def build_spec(self, name: str, **overrides: object) -> FunctionSpec:
        """Return the specification of the function `name`. Its file gives the default family."""
        if name not in self.functions:
            suggestion = format_suggestion(name, list(self.functions))
            raise DeatlasError(
                f"unknown function {name!r}{suggestion}: `deatlas functions` lists the catalogue, "
                "and your own is given as file.py:name"
            )
        path, code, options = self.functions[name]
        family = overrides.pop("family", "") or options.family or path.stem.replace("_", " ")
        spec = build_spec(name, code, family=family, **overrides)
        # A bundled function's bounds are those of a tile, and imply no dimension.
        is_bundled = path.parent == _locate_bundled_functions().resolve()
        return replace(spec, default_dim=None) if is_bundled else spec


def load_catalogue(include_user_directory: bool = True) -> Catalogue:
    """Run the files of the bundled functions/ and of ./functions, and collect their functions.

    Raises:
        DeatlasError: If a file fails, two files define the same name, or a file has no decorated
            function and is not imported by one that has.
    """
    directories = [_locate_bundled_functions()] + [USER_DIRECTORY] * include_user_directory
    paths = {
        path.resolve()
        for directory in directories
        for path in directory.glob(_FUNCTION_FILE_PATTERN)
    }
    functions: dict[str, DecoratedFunction] = {}
    for path in sorted(paths):
        for name, function in collect_decorated_functions(path).items():
            if name in functions:
                raise DeatlasError(f"{name} is defined in both {functions[name].path} and {path}")
            functions[name] = function
    code_by_path = {function.path: function.code for function in functions.values()}
    undecorated_paths = paths - code_by_path.keys()
    imported_paths = map(list_source_files, code_by_path.values()) if undecorated_paths else ()
    for path in undecorated_paths.difference(*imported_paths):
        raise DeatlasError(
            f"{path} has no function marked with @deatlas.function(bounds=(LOW, HIGH)); "
            "mark one, or start the file's name with an underscore"
        )
    return Catalogue(functions)


def collect_decorated_functions(path: Path) -> dict[str, DecoratedFunction]:
    """Run the file at `path`, and return the decorated functions that it defines, by name."""
    module = load_file(path)
    return {
        name: DecoratedFunction(path, code, options)
        for name, code in vars(module).items()
        if (options := get_declared_options(code)) is not None
        and code.__module__ == module.__name__
    }


def load_catalogue_for(name: str) -> Catalogue:
    """Load the catalogue, but run ./functions only if it may define the function `name`.

    The user may have an unrelated directory of that name.
    """
    catalogue = load_catalogue(include_user_directory=False)
    sources = (path.read_bytes() for path in USER_DIRECTORY.glob(_FUNCTION_FILE_PATTERN))
    if name not in catalogue.functions or any(f"def {name}(".encode() in text for text in sources):
        return load_catalogue()
    return catalogue


def _locate_bundled_functions() -> Path:
    """Return ./functions if it is a copy of the catalogue, as in a clone, or else the bundled one.

    A copy is recognised by the catalogue's helper modules, since its functions may be edited.
    """
    helpers = CATALOGUE_DIRECTORY.glob("_[!_]*.py")
    is_copy = all((USER_DIRECTORY / helper.name).is_file() for helper in helpers)
    return USER_DIRECTORY if is_copy else CATALOGUE_DIRECTORY
