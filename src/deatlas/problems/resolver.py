"""Turns the ways to refer to a function into problems, for the API, commands and workflow."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import cast

from deatlas.problems.bounds import Dim
from deatlas.problems.catalogue import (
    Catalogue,
    collect_decorated_functions,
    load_catalogue,
    load_catalogue_for,
)
from deatlas.problems.module_loader import get_global_variable, load_file
from deatlas.problems.options import FunctionEntry, VariableName
from deatlas.problems.problem import FunctionSpec, Problem
from deatlas.problems.registry import SUITES, parse_range, parse_reference
from deatlas.problems.spec_builder import build_spec
from deatlas.utils.errors import DeatlasError
from deatlas.utils.progress import log_note
from deatlas.utils.validation import SeedCount, Settings, validate

# A catalogue name, a suite's function such as `bbob:10`, `file.py:name`, a problem or a callable.
FunctionReference = str | Problem | Callable[..., object]
_SelectionItem = FunctionReference | FunctionEntry | FunctionSpec
# One function, a suite's name, a range such as `bbob:1-5`, `all` for the catalogue with the user's
# additions, `file.py` for its decorated functions, a list of any of these, or callables by name.
FunctionSelection = _SelectionItem | Sequence[_SelectionItem] | Mapping[str, Callable[..., object]]

# Two functions of one name are compared at the dimension that is nearest to this one.
_COMPARISON_DIM = 16


def resolve_problems(
    functions: FunctionSelection,
    dims: Sequence[int] | None = None,
    default_dims: Sequence[int] = (),
    **overrides: object,
) -> list[Problem]:
    """Return a problem for each function and dimension, ordered by function.

    Args:
        functions: The functions. Repeated ones are omitted. A `Problem` keeps its dimension.
        dims: The requested dimensions, to which `FunctionSpec.adjust_dims` is applied. A suite's
            function requires them. Others default to the dimension that their bounds imply, then
            to `default_dims`, then to their tile.
        default_dims: See `dims`.
        **overrides: Fields of `FunctionOptions`, for every function. None means not specified.

    Raises:
        DeatlasError: If a function is unknown or invalid, lacks a dimension, or defines an
            overridden option itself.
    """
    problems: list[Problem] = []
    for function in _resolve_selection(functions, overrides):
        if isinstance(function, FunctionSpec):
            problems += map(function.create_problem, _select_dims(function, dims, default_dims))
        elif dims and list(dims) != [function.dim]:
            raise DeatlasError(
                f"dim must be {function.dim} for {function!r}, got {list(dims)}; "
                "for another dimension, pass its function instead"
            )
        else:
            problems.append(function.reload_data())
    return problems


def count_functions(functions: FunctionSelection) -> int:
    """Return the number of items in `functions`, with each range counted but not expanded."""
    ranges = (
        parse_range(item) if isinstance(item, str) else None for item in _list_items(functions)
    )
    return sum(len(suite_range.numbers) if suite_range else 1 for suite_range in ranges)


def validate_single_function(function: object) -> None:
    """Raise `DeatlasError` if `function` is a suite, a range or a collection of functions."""
    if isinstance(function, str):
        _reject_bare_file(function)
    is_set_name = isinstance(function, str) and (function == "all" or parse_range(function))
    if is_set_name or _is_collection(function):
        raise DeatlasError(
            f"`function` must be a single function, such as 'bbob:10', got {function!r:.60}"
        )


def resolve_function(function: str | Callable[..., object], **overrides: object) -> FunctionSpec:
    """Return the specification of a suite's function, catalogue name, `file.py:name` or callable.

    `overrides` and the errors are those of `resolve_problems`.
    """
    if isinstance(function, str):
        return _resolve_text(function, overrides, load_catalogue_for)
    default_name = getattr(getattr(function, "meta_data", None), "name", type(function).__name__)
    return build_spec(getattr(function, "__name__", default_name), function, **overrides)


def resolve_functions(functions: FunctionSelection) -> list[FunctionSpec]:
    """Return the specifications of the distinct `functions`.

    Raises:
        DeatlasError: If a function is invalid, or two different functions have the same name.
    """
    specs = map(_get_spec, _resolve_selection(functions, {}))
    return list({spec.name: spec for spec in specs}.values())


def _resolve_selection(
    functions: FunctionSelection, overrides: dict[str, object]
) -> list[FunctionSpec | Problem]:
    """Return the distinct functions and problems of `functions`, in order."""
    if not (items := _list_items(functions)):
        raise DeatlasError(f"at least one function is required, got {functions!r}")
    if isinstance(functions, Mapping):
        items = [build_spec(str(name), code, **overrides) for name, code in functions.items()]
    get_catalogue = cache(load_catalogue)
    distinct: dict[str, list[FunctionSpec | Problem]] = {}
    for item in items:
        for function in _expand_item(item, overrides, get_catalogue):
            namesakes = distinct.setdefault(function.name, [])
            if not any(_is_duplicate(function, other) for other in namesakes):
                namesakes.append(function)
    return [function for namesakes in distinct.values() for function in namesakes]


def _is_collection(value: object) -> bool:
    """Return whether `value` is iterable, and is not a string, an entry or a callable."""
    return isinstance(value, Iterable) and not (
        isinstance(value, str | FunctionEntry) or callable(value)
    )


def _list_items(functions: FunctionSelection) -> list[_SelectionItem]:
    """Return `functions` as a list, wrapping a single one. Raise for an iterator."""
    if isinstance(functions, Iterator):
        raise DeatlasError(f"the functions must be in a list, got {type(functions).__name__}")
    if _is_collection(functions):
        return list(cast("Iterable[_SelectionItem]", functions))
    return [cast("_SelectionItem", functions)]


def _get_spec(function: FunctionSpec | Problem) -> FunctionSpec:
    return function.spec if isinstance(function, Problem) else function


def _is_duplicate(function: FunctionSpec | Problem, namesake: FunctionSpec | Problem) -> bool:
    """Return whether `function` repeats `namesake`. Raise if they cannot share their name."""
    spec, other_spec = _get_spec(function), _get_spec(namesake)
    is_same_code = spec is other_spec or (spec.suite and spec.suite == other_spec.suite)
    if not is_same_code and _compute_key(spec) != _compute_key(other_spec):
        raise DeatlasError(
            f"two different functions are called {spec.name}; rename one, or in Python pass a "
            "dict of callables by name"
        )
    if isinstance(function, Problem) and isinstance(namesake, Problem):
        return (function.dim, spec.instance) == (namesake.dim, other_spec.instance)
    if isinstance(function, Problem) or isinstance(namesake, Problem):
        raise DeatlasError(f"{spec.name} is listed both as a function and as a problem; remove one")
    return True


def _expand_item(
    item: _SelectionItem, overrides: dict[str, object], get_catalogue: Callable[[], Catalogue]
) -> Iterable[FunctionSpec | Problem]:
    """Resolve `item` to its specifications or problem. An entry's options replace `overrides`."""
    if isinstance(item, FunctionSpec):
        return [item]
    if isinstance(item, Problem):
        _reject_overrides(item.name, overrides)
        return [item]
    if isinstance(item, FunctionEntry):
        name, overrides = item.name, item.model_dump(exclude_defaults=True, exclude={"name"})
    elif isinstance(item, str):
        name = item
    else:
        return [resolve_function(item, **overrides)]
    if suite_range := parse_range(name):
        _reject_overrides(name, overrides)
        return map(suite_range.suite.create_spec, suite_range.numbers)
    if name == "all":
        _reject_overrides(name, overrides)
        catalogue = get_catalogue()
        names = [key for key, value in catalogue.functions.items() if value.options.normalise]
        return map(catalogue.build_spec, names)
    if name.endswith(".py") and (decorated := collect_decorated_functions(Path(name).expanduser())):
        variables = getattr(next(iter(decorated.values())).code, "__globals__", {})
        overrides = _substitute_variables(overrides, name, variables)
        return [build_spec(key, value.code, **overrides) for key, value in decorated.items()]
    if isinstance(item, str):
        return [resolve_function(name, **overrides)]
    return [_resolve_text(name, overrides, lambda _: get_catalogue())]


def _resolve_text(
    reference: str, overrides: dict[str, object], get_catalogue: Callable[[str], Catalogue]
) -> FunctionSpec:
    """Return the specification for a suite's reference, `file.py:name` or a catalogue name.

    `get_catalogue` receives the name that is to be looked up, if any.
    """
    if suite_function := parse_reference(reference):
        _reject_overrides(reference, overrides)
        return suite_function.suite.create_spec(suite_function.number)
    _reject_bare_file(reference)
    file, _, name = reference.rpartition(":")
    if suite := SUITES.get(file.lower()):
        raise DeatlasError(
            f"{suite.name}: must be followed by a number or a range, as in {suite.name}:1 or "
            f"{suite.name}:1-5, got {reference!r}"
        )
    if file:
        variables = vars(load_file(Path(file).expanduser()))
        code = get_global_variable(name, file, variables)
        return build_spec(name, code, **_substitute_variables(overrides, file, variables))
    catalogue = get_catalogue(name)
    if function := catalogue.functions.get(name):
        variables = getattr(function.code, "__globals__", {})
        overrides = _substitute_variables(overrides, str(function.path), variables)
    return catalogue.build_spec(name, **overrides)


def _reject_bare_file(reference: str) -> None:
    """Raise `DeatlasError` if `reference` is a Python file without a function's name."""
    if reference.endswith(".py"):
        raise DeatlasError(f"name the function too, as in {reference}:f")


def _substitute_variables(
    overrides: dict[str, object], file: str, variables: dict[str, object]
) -> dict[str, object]:
    """Replace each `VariableName` in the `args` of `overrides` with its value in `variables`."""
    if not isinstance(args := overrides.get("args"), list | tuple):
        return overrides
    values = [
        get_global_variable(arg, file, variables) if isinstance(arg, VariableName) else arg
        for arg in args
    ]
    return overrides | {"args": values}


def _reject_overrides(reference: str, overrides: Mapping[str, object]) -> None:
    """Raise if any option is specified for `reference`, which defines all of them itself."""
    names = [
        name
        for name, value in overrides.items()
        if value is not None and not (isinstance(value, tuple) and not value)
    ]
    if names:
        raise DeatlasError(
            f"{' and '.join(names)} cannot be set for {reference!r}, which defines its own; "
            f"remove {'them' if len(names) > 1 else 'the argument'}"
        )


def _select_dims(
    spec: FunctionSpec, dims: Sequence[int] | None, default_dims: Sequence[int]
) -> list[int]:
    """Return the dimensions at which `spec` runs, and log a note if they had to be adjusted."""
    if spec.suite and not dims:
        reference = spec.suite.format_reference(spec.number)
        raise DeatlasError(f"{reference} needs a dimension: give it with --dim, or as dim")
    requested_dims = list(dims or ([spec.default_dim] if spec.default_dim else default_dims))
    if not requested_dims:
        if spec.tile is None:
            raise DeatlasError(f"{spec.name} takes any number of coordinates, so it needs dim")
        requested_dims = [spec.tile]
    adjusted_dims = spec.adjust_dims(requested_dims)
    if adjusted_dims != requested_dims:
        log_note(spec.describe_adjusted_dims(requested_dims))
    return adjusted_dims


def _compute_key(spec: FunctionSpec) -> tuple[object, ...]:
    """Return a value that is equal for specifications that give the same results."""
    problem = spec.create_problem(spec.round_dim(_COMPARISON_DIM))
    return problem.fingerprint, spec.minimisers, spec.family


class _ProblemRequest(Settings):
    dim: Dim | None
    instance: SeedCount


def problem(
    function: FunctionReference,
    *,
    dim: int | None = None,
    instance: int = 1,
    bounds: object = None,
    args: object = (),
    f_min: float | None = None,
    f_max: float | None = None,
) -> Problem:
    """Return one instance of a function at one dimension, as a callable `Problem`.

    Args:
        function: One function as for `sweep`, which also describes the last four arguments.
        dim: By default the function's own number of coordinates.
        instance: The number, from 1, of a BBOB function's shift and rotation.

    Returns:
        A callable on a point or on rows of points, with the attributes `bounds` and `f_min`.

    Raises:
        DeatlasError: If the function is unknown or invalid, or lacks `dim` or `instance`.
    """
    validate_single_function(function)
    request = validate(_ProblemRequest, {"dim": dim, "instance": instance})
    dims = [request.dim] if request.dim else None
    (result,) = resolve_problems(function, dims, bounds=bounds, args=args, f_min=f_min, f_max=f_max)
    if request.dim not in (None, result.dim):
        return result.spec.create_problem(request.dim)  # raises, and names the tile
    return select_instances([result], [request.instance])[0]


def select_instances(problems: Iterable[Problem], numbers: Sequence[int]) -> list[Problem]:
    """Return the instances `numbers`, from 1, of each of `problems`. They do not vary by seed.

    Raises:
        DeatlasError: If a problem has a single instance, and `numbers` has another than 1.
    """
    instances = []
    for problem in problems:
        if max(numbers) > 1 and not problem.varies_by_seed:
            raise DeatlasError(f"{problem.name} has only one instance, got instance={max(numbers)}")
        instances += [problem.select_instance(number - 1) for number in numbers]
    return instances
