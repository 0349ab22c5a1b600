"""Reduces the values of tiles to the error of a point, in one fixed order of operations."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from deatlas.compiler.codegen.native_abi import PADDING, emit_closure_call
from deatlas.compiler.codegen.simd_intrinsics import (
    LANES,
    Vector,
    add_adjacent_lanes,
    broadcast,
    load,
    select,
    store,
)
from deatlas.compiler.jit_cache import jit, jit_inline
from deatlas.compiler.numba_internals import BaseContext, Signature


class Scale(NamedTuple):
    """A tile's error is (f - f_min) * factor, and at least `floor` unless it is a violation."""

    f_min: float
    factor: float
    floor: float
    violation_threshold: float
    """An error below this disproves `f_min`."""
    violation_factor: float = 1e100
    """Multiplies such an error, so that no other tile can compensate for it."""


IDENTITY_SCALE = Scale(f_min=0.0, factor=1.0, floor=-math.inf, violation_threshold=-math.inf)


@intrinsic
def call_evaluator(
    context: object, address: types.Type, tiles: types.Array, count: types.Type, values: types.Array
) -> tuple[Signature, Callable[..., ir.Value]]:
    """Evaluate `count` of `tiles` into `values` by the evaluator at `address`. See `native_abi`."""

    def emit_call(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: list[ir.Value]
    ) -> ir.Value:
        tile_pointer, value_pointer = (
            context.make_array(signature.args[index])(context, builder, arguments[index]).data
            for index in (1, 3)
        )
        return emit_closure_call(builder, arguments[0], [tile_pointer, arguments[2], value_pointer])

    return types.int64(types.int64, tiles, types.int64, values), emit_call


@jit_inline
def normalize_tiles(
    values: Vector,
    f_min: Vector,
    factor: Vector,
    floor: Vector,
    violation_threshold: Vector,
    violation_factor: Vector,
) -> Vector:
    """Convert `values` to errors as `Scale` defines. A violation makes its point the best one."""
    error = (values - f_min) * factor
    return select(
        error < violation_threshold, error * violation_factor, select(error < floor, floor, error)
    )


@jit_inline
def _load_errors(values: np.ndarray, offset: int, scale: Scale) -> Vector:
    """Return the errors of the `LANES` tiles from `offset`."""
    return normalize_tiles(
        load(values, offset),
        broadcast(scale.f_min),
        broadcast(scale.factor),
        broadcast(scale.floor),
        broadcast(scale.violation_threshold),
        broadcast(scale.violation_factor),
    )


@jit_inline
def _sum_error_pairs(values: np.ndarray, offset: int, scale: Scale) -> Vector:
    """Return the sums of adjacent errors among the 2 * `LANES` tiles from `offset`."""
    return add_adjacent_lanes(
        _load_errors(values, offset, scale), _load_errors(values, offset + LANES, scale)
    )


@jit_inline
def average_tiles(
    values: np.ndarray, point_count: int, tile_count: int, scale: Scale, means: np.ndarray
) -> None:
    """Write each point's mean error over its `tile_count` tiles to the start of `means`.

    `means` is also scratch space, as long as `values`. Adjacent terms are added while their number
    is even, and the rest from left to right. A mean that is not finite becomes NaN, which loses
    every comparison.
    """
    if tile_count % 4 == 0:
        term_count = tile_count // 4
        for offset in range(0, point_count * term_count, LANES):
            first = _sum_error_pairs(values, 4 * offset, scale)
            second = _sum_error_pairs(values, 4 * offset + 2 * LANES, scale)
            store(means, offset, add_adjacent_lanes(first, second))
    else:
        term_count = tile_count
        for offset in range(0, point_count * term_count, LANES):
            store(means, offset, _load_errors(values, offset, scale))
    while term_count % 2 == 0:
        term_count //= 2
        for offset in range(0, point_count * term_count, LANES):
            sums = add_adjacent_lanes(load(means, 2 * offset), load(means, 2 * offset + LANES))
            store(means, offset, sums)
    if term_count > 1:
        for point in range(point_count):
            total = means[point * term_count]
            for offset in range(1, term_count):
                total += means[point * term_count + offset]
            means[point] = total
    for offset in range(0, point_count, LANES):
        mean = load(means, offset) / broadcast(tile_count)
        store(means, offset, mean + (mean - mean))


@jit
def compute_tile_means(values: np.ndarray, tile_count: int, scale: Scale) -> np.ndarray:
    """Return the mean error of each group of `tile_count` unpadded `values`, under `scale`."""
    padded = np.zeros(values.size + 4 * LANES)
    for index in range(values.size):
        padded[index] = values[index]
    average_tiles(padded, values.size // tile_count, tile_count, scale, padded)
    return padded[: values.size // tile_count]


@jit
def evaluate_in_cube(address: int, half_width: float, points: np.ndarray) -> np.ndarray:
    """Return the objective value of each row of `points`, from the evaluator at `address`.

    A row with a coordinate beyond +-`half_width`, the evaluator's box, gives NaN.
    """
    point_count, dim = points.shape
    batch_size = min(point_count, 4 * PADDING)
    unit_coordinates = np.zeros((batch_size + PADDING) * dim)
    values = np.empty(point_count + PADDING)
    for start in range(0, point_count, max(1, batch_size)):
        rows = points[start : start + batch_size]
        coordinates, is_inside = rows.reshape(-1), True
        for index in range(coordinates.size):
            unit_coordinates[index] = (coordinates[index] + half_width) / (2 * half_width)
            is_inside &= abs(coordinates[index]) <= half_width
        call_evaluator(address, unit_coordinates, len(rows), values[start:])
        for row_index in range(0 if is_inside else len(rows)):
            for coordinate in rows[row_index]:
                if not abs(coordinate) <= half_width:
                    values[start + row_index] = np.nan
    return values[:point_count]
