"""Interval arithmetic: bounds on a program of two coordinates over each square of a grid.

The bounds also hold for the rounded results: rounding is monotonic, so applying an operation to the
endpoints of an interval bounds it. Elementary functions get a margin far above their error.
"""

from functools import reduce

import numpy as np

from deatlas.compiler.ir.program import Instruction, Program

# A value that depends on one coordinate is bounded on this many subintervals of each square's side.
_SUBINTERVAL_COUNT, _MARGIN = 16, 1e-9
_MAX_INSTRUCTIONS = 400

# Lower and upper bounds. NaN marks an unknown bound.
type Interval = tuple[np.ndarray, np.ndarray]


def compute_interval_bounds(
    program: Program, starts: np.ndarray, ends: np.ndarray
) -> Interval | None:
    """Return lower and upper bounds on `program` over each square of a grid.

    Args:
        program: The traced objective function.
        starts: The lower endpoints of the grid's intervals, which are the same on both axes.
        ends: Their upper endpoints.

    Returns:
        Two square arrays, or None unless `program` is short, finite, scalar and of arity 2.
    """
    if (
        program.arity != 2
        or not program.is_finite
        or any(instruction.length for instruction in program.instructions)
    ):
        return None
    instructions = [
        program.elementary_calls.get(other_index, instruction)
        for other_index, instruction in enumerate(program.instructions)
    ]
    last_use = {program.result: len(instructions)}
    for index in reversed(range(len(instructions))):
        if index in last_use:
            last_use = dict.fromkeys(instructions[index].operands, index) | last_use
    if len(last_use) > _MAX_INSTRUCTIONS:
        return None
    intervals: dict[int, Interval] = {}
    edges = np.linspace(starts, ends, _SUBINTERVAL_COUNT + 1, axis=1)
    grid_shape = (len(starts),) * 2
    subintervals = edges[:, :-1].reshape(-1, 1), edges[:, 1:].reshape(-1, 1)
    with np.errstate(all="ignore"):
        for index in sorted(last_use):
            instruction = instructions[index]
            operands = [intervals[other_index] for other_index in instruction.operands]
            if all(any(low.shape[axis] > 1 for low, _ in operands) for axis in (0, 1)):
                operands = [_merge_subintervals(operand, len(starts)) for operand in operands]
            if instruction.operation == "coordinate":
                intervals[index] = (
                    (subintervals[0].T, subintervals[1].T) if instruction.literal else subintervals
                )
            else:
                intervals[index] = _bound_instruction(instruction, operands)
            intervals = {
                other_index: interval
                for other_index, interval in intervals.items()
                if last_use[other_index] > index
            }
    low, high = _merge_subintervals(intervals[program.result], len(starts))
    return np.broadcast_to(low, grid_shape), np.broadcast_to(high, grid_shape)


def _merge_subintervals(interval: Interval, side_count: int) -> Interval:
    """Return the hull of the subintervals' bounds for each of the `side_count` grid intervals."""
    low, high = interval
    if side_count * _SUBINTERVAL_COUNT not in low.shape:
        return interval
    shape = [min(length, side_count) for length in low.shape]
    low = low.reshape(-1, _SUBINTERVAL_COUNT).min(axis=1)
    high = high.reshape(-1, _SUBINTERVAL_COUNT).max(axis=1)
    return low.reshape(shape), high.reshape(shape)


def _compute_hull(*values: np.ndarray) -> Interval:
    """Return the elementwise minimum and maximum of `values`."""
    return reduce(np.minimum, values), reduce(np.maximum, values)


def _bound_magnitude(low: np.ndarray, high: np.ndarray) -> Interval:
    """Return bounds on the absolute value of a number in `[low, high]`."""
    return np.maximum(np.maximum(low, -high), 0), np.maximum(-low, high)


def _bound_instruction(instruction: Instruction, operands: list[Interval]) -> Interval:
    """Return bounds on the result of `instruction`, or NaN if its operation is unsupported."""
    match instruction.operation, operands:
        case "constant", _:
            return (np.full((1, 1), float.fromhex(str(instruction.literal))),) * 2
        case "add", [(a, b), (c, d)]:
            return a + c, b + d
        case "subtract", [(a, b), (c, d)]:
            return a - d, b - c
        case "negative", [(a, b)]:
            return -b, -a
        case "fabs", [(a, b)]:
            return _bound_magnitude(a, b)
        case "multiply", [(a, b), _] if len(set(instruction.operands)) == 1:
            min_magnitude, max_magnitude = _bound_magnitude(a, b)
            return min_magnitude * min_magnitude, max_magnitude * max_magnitude
        case "multiply", [(a, b), (c, d)]:
            return _compute_hull(a * c, a * d, b * c, b * d)
        case "divide", [(a, b), (c, d)]:
            c = np.where((c > 0) | (d < 0), c, np.nan)
            return _compute_hull(a / c, a / d, b / c, b / d)
        case "sqrt", [(a, b)]:
            return np.sqrt(np.maximum(a, 0)), np.sqrt(b)
        case "floor" | "rint", [(a, b)]:
            return getattr(np, instruction.operation)(a), getattr(np, instruction.operation)(b)
        case "exp", [(a, b)]:
            return np.exp(a) * (1 - _MARGIN) - 1e-300, np.exp(b) * (1 + _MARGIN) + 1e-300
        case "log", [(a, b)]:
            return np.log(a) - _MARGIN, np.log(b) + _MARGIN
        case "sin" | "cos", [(a, b)]:
            midpoint = (a + b) / 2
            radius = (b - a) / 2 + 1e-15 * np.abs(midpoint)
            value = getattr(np, instruction.operation)(midpoint)
            # A second-order Taylor bound, with a margin for the rounding error of the derivative.
            max_change = (np.sqrt(1 - value * value) + 1e-7) * radius + radius * radius / 2
            return np.fmax(value - max_change, -1) - _MARGIN, np.fmin(
                value + max_change, 1
            ) + _MARGIN
        case "select", [_, (a, b), (c, d)]:
            return np.minimum(a, c), np.maximum(b, d)
    return (np.full((1, 1), np.nan),) * 2
