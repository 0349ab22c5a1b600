"""A user's optimiser compiled by numba, with an `f` that calls an evaluator's machine code."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, overload_method

from deatlas.compiler.codegen.native_abi import PADDING
from deatlas.compiler.codegen.numba_backend import compile_copy
from deatlas.compiler.numba_internals import BaseContext, Signature
from deatlas.compiler.objective_function import compute_box_width
from deatlas.optimizers.kernel_optimizer import KernelRun
from deatlas.problems.tile_aggregation import call_evaluator
from deatlas.utils.errors import CompiledOperationError


class _FinishedError(Exception):
    """Ends a run. A compiled copy has no handlers, so nothing in it can catch this."""


class _CompiledFunction(NamedTuple):
    """What a compiled optimiser gets as `f`."""

    lower: np.ndarray
    upper: np.ndarray
    dim: int
    budget: int
    evaluator: int
    scratch: np.ndarray
    """The rows below. The box is there too, since the optimiser may change `lower` and `upper`."""


_UNIT_POINT, _VALUE, _LOWER, _UPPER, _WIDTH, _IS_FINISHED = range(6)
_EXAMPLE_RUN = KernelRun(0, np.ones((1, 2)), 1, 0)


def _build_function(run: KernelRun) -> _CompiledFunction:
    """Return the `f` of a compiled optimiser for `run`."""
    lower, upper = run.box.T.copy()
    scratch = np.zeros((6, run.dim * (1 + PADDING)))
    scratch[[_LOWER, _UPPER, _WIDTH], : run.dim] = lower, upper, compute_box_width(lower, upper)
    return _CompiledFunction(lower, upper, run.dim, run.budget, run.evaluator, scratch)


def _evaluate_point(f: _CompiledFunction, point: np.ndarray) -> float:
    """Evaluate `point`, clipped to the box, as compiled `f`; raise if the run has ended.

    `ValueError` makes Python repeat the run.
    """
    if len(point) != f.dim:
        raise ValueError
    rows = f.scratch
    for axis in range(f.dim):
        lower, upper = rows[_LOWER, axis], rows[_UPPER, axis]
        if np.isnan(point[axis]):
            raise ValueError
        coordinate = min(max(point[axis], lower), upper)
        fraction = rows[_UNIT_POINT, axis] = (coordinate - lower) / (upper - lower)
        # The evaluator maps the point back with rounding, which `int(x[0])` would magnify.
        if coordinate == np.floor(coordinate) != fraction * rows[_WIDTH, axis] + lower:
            raise ValueError
    if call_evaluator(f.evaluator, rows[_UNIT_POINT], 1, rows[_VALUE]) >= 0:
        rows[_IS_FINISHED, 0] = 1
        raise _FinishedError
    return rows[_VALUE, 0]


@overload_method(types.NamedTuple, "__call__", strict=False)
def _type_call(f: types.NamedTuple, point: types.Type) -> Callable[..., float] | None:
    """Return `_evaluate_point` as numba's overload of calling a `_CompiledFunction`."""
    return _evaluate_point if f.instance_class is _CompiledFunction else None


@lower_builtin(numba.typeof(_build_function(_EXAMPLE_RUN)), types.NamedTuple, types.Any)
def _lower_call(
    context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: list[ir.Value]
) -> ir.Value:
    """Emit the code of `f(point)`."""
    return context.compile_internal(builder, _evaluate_point, signature.as_function(), arguments)


def compile_optimizer(
    code: Callable[..., object], settings: Mapping[str, object]
) -> Callable[[KernelRun, Mapping[str, object]], None]:
    """Compile `code` for the types of `settings`, and return a function that launches a run.

    Returns:
        A function that makes one run. It raises `CompiledOperationError` if only Python can.

    Raises:
        UntraceableError: If `code` cannot be compiled.
    """
    arguments = _build_function(_EXAMPLE_RUN), np.random.default_rng(0)
    with compile_copy(code) as compiled_code:
        setting_types = {name: numba.typeof(value) for name, value in settings.items()}
        compiled_code.get_call_template(tuple(map(numba.typeof, arguments)), setting_types)

    def launch(run: KernelRun, settings: Mapping[str, object]) -> None:
        f = _build_function(run)
        try:
            compiled_code(f, np.random.default_rng(run.seed), **settings)
        except CompiledOperationError:
            if not f.scratch[_IS_FINISHED, 0]:
                raise

    return launch
