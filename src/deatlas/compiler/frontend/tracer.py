"""Traces a Python objective function into a `Program`.

The function runs on symbols, in a sandbox. Helpers, constants and data are inlined, so the program
is also an exact fingerprint. Both branches of each `if` are traced, and their results are merged by
a select instruction. Points whose branch raises an exception fall back to the interpreter.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from deatlas.compiler.frontend import element_references
from deatlas.compiler.frontend.elementwise_ops import TypedNode
from deatlas.compiler.frontend.sandbox import Sandbox
from deatlas.compiler.frontend.source_locations import locate_error
from deatlas.compiler.frontend.symbolic_values import (
    AnyFunction,
    Array,
    FormatError,
    Scalar,
    create_symbol,
    to_array,
    to_scalar_node,
)
from deatlas.compiler.ir.program import (
    Instruction,
    Node,
    Program,
    Tape,
    UnresolvedBranchError,
    UntraceableError,
    WorkLimitError,
    where,
)
from deatlas.compiler.ir.range_analysis import Range

MAX_PARAMETER = 1e4
_MAX_BRANCHES = 128
_BRANCH_LIMIT_REASON = "too many branches or loop iterations that depend on the point"
_FLOAT64 = frozenset({np.float64})
# Valid Python code raises these when it applies an operation that symbols do not support.
_UNSUPPORTED_OPERATION_ERRORS = (
    TypeError,
    AttributeError,
    NameError,
    NotImplementedError,
    ImportError,
)


def trace_function(
    function: AnyFunction,
    args: Sequence[object],
    takes_vector: bool,
    lower: np.ndarray,
    width: np.ndarray,
    parameter_shapes: Sequence[tuple[int, ...]] = (),
) -> Program | UntraceableError:
    """Trace `function` on a box, and return its `Program` or else an `UntraceableError`.

    Args:
        function: The objective function.
        args: The arguments that it takes after the point.
        takes_vector: Whether it takes the point as one array, and not as one scalar per coordinate.
        lower: The lower corner of the box.
        width: The side lengths of the box.
        parameter_shapes: The shapes of the run-time parameters that it takes after `args`. Their
            elements must be at most `MAX_PARAMETER` in magnitude.

    Returns:
        The program, or an `UntraceableError` with the reason why there is none.
    """
    tape, remaining_passes = Tape(), iter(range(2 * (_MAX_BRANCHES - 1)))
    never, always = tape.create_constant(0.0), tape.create_constant(1.0)

    sandbox = Sandbox(tape)
    # The first exception raised in a branch. It is the reported reason if all branches raise.
    first_branch_error: UntraceableError | None = None

    def trace_branch(
        path_conditions: dict[int, bool], origin: BaseException | None = None
    ) -> tuple[Node, Node]:
        """Trace all branches under `path_conditions`, and return the result and fallback nodes.

        `origin` is the exception that was raised at the most recently added condition.
        """
        nonlocal first_branch_error
        if origin and next(remaining_passes, None) is None:
            raise locate_error(_BRANCH_LIMIT_REASON, origin, sandbox.source_files)
        tape.path_conditions, tape.fallback_condition = path_conditions, never
        try:
            point = _create_point_symbols(tape, takes_vector, lower, width)
            value = cloned_function(*point, *extra_args)  # type: ignore[operator]
            return to_scalar_node(to_array(value, tape)).node, tape.fallback_condition
        except UnresolvedBranchError as branch:
            condition, origin = branch.condition, branch
        except WorkLimitError:
            # Each condition repeats the work before it, so a long chain of them is the cause.
            if origin and len(path_conditions) > _MAX_BRANCHES // 8:
                raise locate_error(_BRANCH_LIMIT_REASON, origin, sandbox.source_files) from None
            raise
        except Exception as error:
            writes_user_data = type(error) is ValueError and "read-only" in str(error)
            if isinstance(error, _UNSUPPORTED_OPERATION_ERRORS) or writes_user_data:
                raise
            first_branch_error = first_branch_error or _explain_error(error, sandbox)
            return never, always
        if_true, if_false = (
            trace_branch(path_conditions | {condition.index: truth_value}, origin)
            for truth_value in (True, False)
        )
        return where(condition, if_true[0], if_false[0]), where(condition, if_true[1], if_false[1])

    try:
        cloned_function, extra_args = sandbox(function), [sandbox(value) for value in args]
        extra_args += _create_parameter_symbols(tape, parameter_shapes)
        with np.errstate(all="ignore"):
            result, fallback_condition = trace_branch({})
    except (UntraceableError, RecursionError, ValueError, *_UNSUPPORTED_OPERATION_ERRORS) as error:
        # Such code runs on a slower backend, which also reports its errors.
        return _explain_error(error, sandbox)
    if fallback_condition.range.constant_truth:
        return first_branch_error or UntraceableError("an overflow or domain error at every point")
    return tape.build_program(len(lower), result, fallback_condition)


def _explain_error(error: BaseException, sandbox: Sandbox) -> UntraceableError:
    """Convert `error` to a new `UntraceableError` with the reason and the user's line.

    It has no traceback, which would keep the tape alive.
    """
    if isinstance(error, UntraceableError):
        if error.location:
            return UntraceableError(error.reason, error.location)
        reason = error.reason
    elif isinstance(error, FormatError):
        reason = "text formatting of a variable"
    else:
        reason = f"an operation that raises {type(error).__name__} when traced ({error!s:.120})"
    return locate_error(reason, error, sandbox.source_files)


def _create_parameter_symbols(tape: Tape, shapes: Sequence[tuple[int, ...]]) -> list[object]:
    """Return one symbol of each of `shapes`, which reads the program's run-time parameters."""
    value_range = Range(-MAX_PARAMETER, MAX_PARAMETER, nan=False)

    def record_element(offset: int, index: int) -> Node:
        return tape.record(Instruction("parameter", (), offset + index), value_range)

    symbols: list[object] = []
    offset = 0
    for shape in shapes:
        size = math.prod(shape)
        node = tape.record(
            Instruction("parameter", (), offset, size if size > 1 else 0), value_range
        )
        tape.element_factories[node.index] = partial(record_element, offset)
        symbols.append(create_symbol(TypedNode(node, _FLOAT64), shape))
        offset += size
    return symbols


def _create_point_symbols(
    tape: Tape, takes_vector: bool, lower: np.ndarray, width: np.ndarray
) -> list[object]:
    """Return the symbolic arguments that represent a point of the box."""
    unit_range = Range(0, 1, nan=False)

    def record_coordinate(index: int) -> Node:
        return (
            tape.record(Instruction("coordinate", (), index), unit_range) * width[index]
            + lower[index]
        )

    if not takes_vector:
        return [
            Scalar(TypedNode(record_coordinate(index), _FLOAT64)) for index in range(len(lower))
        ]
    vector = record_coordinate(0)
    if len(lower) > 1:
        vector = tape.record(Instruction("point", length=len(lower)), unit_range)
        vector = vector * tape.create_table(width) + tape.create_table(lower)
        vector.narrow_range(float(lower.min()), float((lower + width).max()), may_be_nan=False)
        tape.element_factories[vector.index] = record_coordinate
    return [Array(tape, element_references.build_references(vector, lower.shape), _FLOAT64)]
