"""Infers how a callable takes its coordinates: as one vector or separately, and how many."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deatlas.compiler.ir.program import Program
from deatlas.compiler.objective_function import ObjectiveFunction
from deatlas.utils.errors import DeatlasError

# The vector length at which a function is tried first, if its bounds imply none.
_TEST_LENGTH = 64
# The largest length that is tried for a function that fails at `_TEST_LENGTH`.
_MAX_FIXED_LENGTH = 256
_MAX_TILE = 16
# The larger sample is for a function that is constant on the smaller one.
_SAMPLE_SIZE, _LARGE_SAMPLE_SIZE = 8, 512
_ARGS_HINT = (
    "Every parameter without a default counts as a coordinate: give the others with --args, or "
    "as args="
)


class CallSignature(NamedTuple):
    takes_vector: bool
    tile: int | None
    """The number of coordinates, or None if any number is valid."""


class _CoordinateParameters(NamedTuple):
    """The positional parameters that remain for coordinates after `args`."""

    names: list[str]
    required_count: int
    is_variadic: bool


def infer_signature(
    function: ObjectiveFunction, length: int, has_minimizers: bool
) -> CallSignature:
    """Infer from its parameters and from trial calls how `function` takes its coordinates.

    Args:
        function: The callable with the user's bounds. Its `takes_vector` is ignored.
        length: The number of coordinates that the bounds imply, or 1 if they imply none.
        has_minimizers: Whether the user has specified complete points, which confirms that no
            parameter is mistaken for a coordinate.

    Raises:
        DeatlasError: If no signature works, or a parameter seems to lack its value in `args`.
    """
    names, required_count, is_variadic = _list_coordinate_parameters(function)
    if required_count > 1:
        accepts_length = length > required_count and (is_variadic or length <= len(names))
        tile = length if accepts_length else required_count
        if not has_minimizers:
            _reject_missing_args(function, names, tile)
        return CallSignature(False, tile)

    # If both forms are possible, the likelier one comes first, and its error is the one reported.
    candidates = [CallSignature(True, length if length > 1 else None)]
    if not required_count and is_variadic:
        candidates.insert(0, CallSignature(False, candidates[0].tile))
    elif not required_count and not function.args and len(names) > 1 and length in (1, len(names)):
        candidates.insert(0, CallSignature(False, len(names)))
    elif 1 < length <= len(names) or (length > 1 and is_variadic):
        candidates.append(CallSignature(False, length))
    if len(candidates) == 1 and length > 1:
        return candidates[0]
    results = [_evaluate_sample(_apply_signature(function, candidate)) for candidate in candidates]
    for candidate, result in zip(candidates, results, strict=True):
        if isinstance(result, np.ndarray):
            if candidate.tile:
                return candidate
            return _infer_tile(_apply_signature(function, candidate), result)
    assert isinstance(results[0], DeatlasError)
    return _search_fixed_length(function, candidates[0], results[0])


def _list_coordinate_parameters(function: ObjectiveFunction) -> _CoordinateParameters:
    """Return the positional parameters that `args` leave, or raise if they leave none."""
    code: Callable[..., object] = getattr(function.code, "py_func", function.code)
    try:
        parameters = list(inspect.signature(code).parameters.values())
    except TypeError, ValueError:  # compiled callables may have no signature
        return _CoordinateParameters(["x"], 1, False)
    positional = [item for item in parameters if item.kind <= item.POSITIONAL_OR_KEYWORD]
    is_variadic = any(item.kind == item.VAR_POSITIONAL for item in parameters)
    arg_count = len(function.args)
    if arg_count and arg_count >= len(positional) and not is_variadic:
        raise DeatlasError(
            f"{function.name} has {len(positional)} parameters, so {arg_count} args leave "
            "none for the point"
        )
    names = [item.name for item in positional[: len(positional) - arg_count]]
    required_count = sum(item.default is item.empty for item in positional) - arg_count
    return _CoordinateParameters(names, max(required_count, 0), is_variadic)


def _apply_signature(function: ObjectiveFunction, signature: CallSignature) -> ObjectiveFunction:
    """Return a copy of `function` that is called as `signature` specifies."""
    return function.resize(signature.tile or _TEST_LENGTH, signature.takes_vector)


def _evaluate_sample(
    function: ObjectiveFunction, sample_size: int = _SAMPLE_SIZE
) -> np.ndarray | DeatlasError:
    """Return the values at `sample_size` fixed random points, or the `DeatlasError`.

    The leading coordinates of the points are the same for every arity.
    """
    unit_points = np.random.default_rng(0).random((function.arity, _LARGE_SAMPLE_SIZE)).T
    try:
        return function.evaluate_unit_points(unit_points[:sample_size])
    except DeatlasError as error:
        return error


def _reject_missing_args(function: ObjectiveFunction, names: list[str], tile: int) -> None:
    """Raise if the parameters `names` seem to be a vector and its data, not `tile` coordinates."""
    if function.arity not in (1, tile):
        raise DeatlasError(
            f"{function.name} has {tile} coordinates, but {function.arity} pairs of bounds. "
            + _ARGS_HINT
        )
    # The code is traced and not called, so that no vector can end up in its own state.
    args = (*[np.float64(function.upper[-1])] * (tile - 1), *function.args)
    programs = (replace(function.resize(length, True), args=args).program for length in (7, 11))
    if all(program and _find_required_length(program) > 1 for program in programs):
        raise DeatlasError(f"{function.name} treats {names[0]} as a whole vector. {_ARGS_HINT}")
    result = _evaluate_sample(function.resize(tile, False), 1)
    if isinstance(result, DeatlasError) and isinstance(result.__cause__, IndexError | TypeError):
        raise DeatlasError(f"{result}. {_ARGS_HINT}") from result.__cause__


def _find_required_length(program: Program) -> int:
    """Return the length of the shortest point that has every coordinate that `program` reads."""
    if any(item.operation == "point" for item in program.instructions):
        return program.arity
    indices = (item.literal for item in program.instructions if item.operation == "coordinate")
    return max((int(str(index)) + 1 for index in indices), default=0)


def _infer_tile(function: ObjectiveFunction, values: np.ndarray) -> CallSignature:
    """Return a signature whose tile is the number of leading coordinates that `function` reads.

    `values` are its sample at `_TEST_LENGTH` coordinates.

    Code that reads only x[0] and x[1] has a tile of 2, whatever length it accepts.
    """
    if (program := function.program) and program.fallback_index is None:
        length = _find_required_length(program)
        if 0 < length <= _MAX_TILE:
            tile_program = function.resize(length).program
            if tile_program and tile_program.instructions == program.instructions:
                return CallSignature(function.takes_vector, length)
        if length and len(np.unique(values)) == 1:
            return CallSignature(function.takes_vector, None)
    return _infer_tile_from_values(function, values)


def _infer_tile_from_values(
    function: ObjectiveFunction, values: np.ndarray | DeatlasError
) -> CallSignature:
    """Infer the tile as the smallest number of leading coordinates that reproduces `values`."""
    sample_size = _SAMPLE_SIZE
    if isinstance(values, np.ndarray) and len(np.unique(values)) == 1:
        sample_size, values = _LARGE_SAMPLE_SIZE, _evaluate_sample(function, _LARGE_SAMPLE_SIZE)
    if isinstance(values, DeatlasError):
        raise values
    for length in range(1, _MAX_TILE + 1):
        result = _evaluate_sample(function.resize(length), sample_size)
        if isinstance(result, np.ndarray) and np.array_equal(result, values, equal_nan=True):
            if len(np.unique(values)) > 1:
                return CallSignature(function.takes_vector, length)
            if length > 1:
                raise DeatlasError(
                    f"{function.name} is {values[0]:g} at every sampled point, so the number of "
                    "its coordinates is unclear: give a pair of bounds for each"
                )
            break
    return CallSignature(function.takes_vector, None)


def _search_fixed_length(
    function: ObjectiveFunction, failed_signature: CallSignature, error: DeatlasError
) -> CallSignature:
    """Return the first fixed-length signature at which `function` evaluates, or raise.

    `error` is what `failed_signature` raised.
    """
    if failed_signature.tile:
        raise error
    takes_vector = failed_signature.takes_vector
    if error.__cause__ is not None:
        lengths = range(2, _MAX_FIXED_LENGTH + 1)
        candidates = [CallSignature(takes_vector, length) for length in lengths]
        if not takes_vector:  # a decorator's *args may forward one vector
            candidates += [CallSignature(True, length) for length in lengths]
        for candidate in [*candidates, CallSignature(False, 1)]:
            if isinstance(_evaluate_sample(_apply_signature(function, candidate)), np.ndarray):
                return candidate
    # The message quotes the point, so it is easier to read for a short one.
    result = _evaluate_sample(function.resize(2, takes_vector))
    raise result if isinstance(result, DeatlasError) else error
