"""The fingerprints of an objective function, which decide whether stored runs are reused."""

import json
from pathlib import Path

import numpy as np

from deatlas.compiler.objective_function import ObjectiveFunction
from deatlas.problems.user_code import LoadedCode, UserCode
from deatlas.utils.errors import DeatlasError
from deatlas.utils.fingerprint import compute_digest
from deatlas.utils.memoization import cache_per_object

_SAMPLE_SIZE = 256
_DESCENT_ROUND_COUNT, _POINTS_PER_ROUND = 8, 32
# This many points are evaluated twice, to detect noise.
_REPEATED_POINT_COUNT = 4
_fingerprinted_code: set[LoadedCode] = set()


def has_exact_program(function: ObjectiveFunction) -> bool:
    """Return whether the traced program covers all that the values of `function` depend on."""
    return function.program is not None and function.program.fallback_index is None


@cache_per_object
def compute_function_fingerprint(function: ObjectiveFunction) -> str:
    """Hash the exact program of `function`, or else its sources, data and sampled values.

    Other code is covered by what it depends on before it is called, and by its values. The files
    that it reads later are recorded with the results.
    """
    if has_exact_program(function):
        return compute_digest(function.program, function.lower, function.upper)
    user_code = UserCode(function.code)
    _fingerprinted_code.update(user_code.loaded)
    sources = [text for code in user_code.loaded for text in code.source_fingerprints]
    data = [text for code in user_code.loaded for text in code.data_fingerprints]
    return compute_digest(
        function.program,
        sources or [user_code.state],
        list(map(_describe_argument, function.args)),
        data,
        compute_values_fingerprint(function),
    )


@cache_per_object
def compute_definition_fingerprint(function: ObjectiveFunction) -> str:
    """Hash the user's source, state and sampled values, independently of the compiler."""
    user_code = UserCode((function.code, function.args))
    definitions = [code.definition for code in user_code.loaded]
    return compute_digest(user_code.state, definitions, compute_values_fingerprint(function))


def collect_process_inputs() -> dict[Path, str]:
    """Return the files read by the functions that this process fingerprinted without a program."""
    return {
        path: text for code in _fingerprinted_code for path, text in code.collect_inputs().items()
    }


def _describe_argument(argument: object) -> str:
    """Return `argument` as JSON, or its fingerprint if it has no JSON form."""
    try:
        return json.dumps(argument, default=np.ndarray.tolist)
    except TypeError, ValueError:
        return UserCode(argument).compute_fingerprint()


def compute_values_fingerprint(function: ObjectiveFunction) -> str:
    """Hash the values of `function` on a sample and a short descent, or raise if it is noisy.

    The descent samples the feasible region of a function that is mostly a constant penalty.

    Raises:
        DeatlasError: If `function` is noisy.
    """
    rng = np.random.default_rng(0)
    points = rng.random((_SAMPLE_SIZE, function.arity))
    values = function.evaluate_unit_points(points)
    for round_number in range(1, _DESCENT_ROUND_COUNT + 1):
        best_point = points[np.nan_to_num(values, nan=np.inf).argmin()]
        steps = rng.uniform(-1, 1, (_POINTS_PER_ROUND, function.arity)) / 2**round_number
        neighbors = np.clip(best_point + steps, 0, 1)
        points = np.vstack([points, neighbors])
        values = np.append(values, function.evaluate_unit_points(neighbors))
    repeated_values = function.evaluate_unit_points(points[-_REPEATED_POINT_COUNT:])
    if not np.array_equal(values[-_REPEATED_POINT_COUNT:], repeated_values, equal_nan=True):
        raise DeatlasError(
            f"{function.name} is noisy: it gives different values at the same point, so its runs "
            "cannot be stored; `deatlas sweep` takes such a function"
        )
    # Machines may differ in the last digits.
    return compute_digest(function.lower, function.upper, [f"{value:.6e}" for value in values])
