"""Summaries of a stage's arguments, from which a change can be reported in the user's terms."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from deatlas.engine.task import Task
from deatlas.optimizers.registry import get_user_code
from deatlas.problems.problem import Problem
from deatlas.studies.deferred_imports import DeferredFunction
from deatlas.utils.fingerprint import compute_digest
from deatlas.utils.validation import Settings

# Each value is readable text, such as "1000" for "budget", or a hash after `HASH_PREFIX`.
type Description = dict[str, str]

HASH_PREFIX = "#"
_MAX_READABLE_LENGTH = 24


def describe_arguments(arguments: Mapping[str, object]) -> Description:
    """Flatten `arguments` to entries that are named after settings, functions and code."""
    values_by_label: defaultdict[str, list[object]] = defaultdict(list)
    for name, argument in arguments.items():
        for label, value in _iterate_entries(name, argument):
            if value not in values_by_label[label][-1:]:
                values_by_label[label].append(value)
    description = {label: _format_values(values) for label, values in values_by_label.items()}
    ordered_arguments = list(map(_preserve_key_order, arguments.values()))
    return description | {"the order of the work": _format_hash(ordered_arguments)}


def _format_hash(*values: object) -> str:
    """Return the digest of `values`, prefixed with `HASH_PREFIX`."""
    return HASH_PREFIX + compute_digest(*values)


def _iterate_entries(name: str, value: object) -> Iterator[tuple[str, object]]:
    """Yield `(label, value)` for everything in the argument `name` that can affect the output."""
    if isinstance(value, Task):
        yield from value.grid.settings.items()
        yield from _iterate_problem_entries(value.problem)
        # A user's optimiser may request other points in each part of the grid.
        is_user_defined = get_user_code(value.optimizer) is not None
        methods = [part.method for _, part in value.parts] if is_user_defined else [value.method]
        yield "the optimiser's code or a library", _format_hash(value.code_fingerprint, methods)
    elif isinstance(value, Problem):
        # The landscape features read the minimisers, and no run does.
        yield from _iterate_problem_entries(value, value.spec.minimisers)
    elif isinstance(value, DeferredFunction):
        yield "its code", _format_hash(value)
    elif isinstance(value, Settings):
        yield from value.model_dump().items()
    elif isinstance(value, range):
        yield name, f"{value[0]}..{value[-1]}"
    elif isinstance(value, Mapping | list | tuple) and any(
        map(_is_composite, _get_elements(value))
    ):
        for item in _get_elements(value):
            yield from _iterate_entries(name, item)
    else:
        yield name, value


def _iterate_problem_entries(problem: Problem, *extras: object) -> Iterator[tuple[str, object]]:
    """Yield `(label, value)` for the dimension, and for a hash of `problem` and `extras`."""
    yield "dims", problem.dim
    yield f"the function {problem.name}", _format_hash(problem, *extras)


def _get_elements(
    container: Mapping[str, object] | list[object] | tuple[object, ...],
) -> Iterable[object]:
    """Return the values of a mapping, or the elements of a list or tuple."""
    return container.values() if isinstance(container, Mapping) else container


def _is_composite(value: object) -> bool:
    """Return whether `value` is a task, a problem or a container."""
    return isinstance(value, Task | Problem | Mapping | list | tuple)


def _preserve_key_order(value: object) -> object:
    """Convert nested mappings to lists of pairs, since a digest sorts a mapping's keys."""
    if isinstance(value, Mapping):
        return [(key, _preserve_key_order(item)) for key, item in value.items()]
    return list(map(_preserve_key_order, value)) if isinstance(value, list | tuple) else value


def _format_values(values: list[object]) -> str:
    """Join the distinct `values`, and hash the text if it is too long for a message."""
    text = ", ".join(dict.fromkeys(map(str, values)))
    return text if len(text) <= _MAX_READABLE_LENGTH else _format_hash(text)
