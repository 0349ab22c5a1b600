"""Prunes trials that selection is certain to reject, without building or evaluating them.

Until a run nears convergence, most trials are far worse than their parents. A table holds a lower
bound on a tile's value for each square of a grid. Mutating a 16-bit copy of the population gives
the squares of a trial's changed tiles. The trial is pruned if their bounds sum to more than the
parent's values for the same tiles.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from deatlas.compiler.codegen.llvm_emitter import (
    INT32,
    INT64,
    emit_external_call,
    emit_vector_broadcast,
    emit_vector_load,
)
from deatlas.compiler.ir.interval_bounds import compute_interval_bounds
from deatlas.compiler.jit_cache import jit_inline
from deatlas.compiler.numba_internals import BaseContext, Signature, cgutils, trailing_zeros
from deatlas.compiler.runtime.compiled_objective import CompiledObjective
from deatlas.optimizers.de.params import RAND1, KernelParams
from deatlas.optimizers.de.random_block import RandomBlock
from deatlas.problems.tile_aggregation import Scale
from deatlas.utils.aligned_arrays import allocate_aligned
from deatlas.utils.memoization import cache_per_object

NO_BOUNDS = np.zeros(0, np.float32)
# Coordinates are quantised to integers from 0 to `_QUANTIZED_ONE`. A quantised mutant differs from
# the exact one by at most `_QUANTIZATION_ERROR`.
_QUANTIZED_ONE, _SQUARE_WIDTH, _QUANTIZATION_ERROR = 8191, 32, 5
_TILES_PER_VECTOR = 8
# For fewer tile evaluations than this, building the table costs more than it saves.
_MIN_TILE_EVALUATIONS = 10**7


class PruningState(NamedTuple):
    """The table of lower bounds, and the quantised population of the current run."""

    bounds: np.ndarray
    points: np.ndarray
    tile_values: np.ndarray
    """The run's tile values minus `f_min`, in float32."""
    unpruned_indices: np.ndarray
    """The indices of the trials that selection might accept."""


def allocate_pruning_state(params: KernelParams, bounds: np.ndarray) -> PruningState:
    """Allocate a `PruningState` for the table `bounds`, with empty buffers if that is empty."""
    size = params.population if bounds.size else 0
    points = allocate_aligned(size * params.dim, dtype=np.int16)
    values = allocate_aligned(size * params.tiles, dtype=np.float32)
    return PruningState(bounds, points, values, allocate_aligned(size, dtype=np.int64))


def select_pruning_bounds(
    params: KernelParams,
    evaluator: CompiledObjective,
    scale: Scale,
    run_count: int,
    trusts_f_min: bool = False,
) -> np.ndarray:
    """Return the table of lower bounds, or `NO_BOUNDS` if pruning is unsupported or too costly.

    Unless `trusts_f_min`, no trial is pruned that may have a tile clearly below `scale.f_min`.
    """
    is_supported = params.mutation == RAND1 and not (
        params.redraw or params.in_place or params.accept_ties
    )
    is_worthwhile = run_count * params.budget * params.tiles >= _MIN_TILE_EVALUATIONS
    if (
        is_supported
        and is_worthwhile
        and params.tiles % _TILES_PER_VECTOR == 0
        and evaluator.is_vectorized
    ):
        return _build_bounds_table(evaluator, scale, trusts_f_min)
    return NO_BOUNDS


@cache_per_object
def _build_bounds_table(
    evaluator: CompiledObjective, scale: Scale, trusts_f_min: bool
) -> np.ndarray:
    """Return a flat table of lower bounds on a tile's value minus `f_min`, or `NO_BOUNDS`."""
    square_starts = np.arange(0, _QUANTIZED_ONE, _SQUARE_WIDTH)
    sides = np.clip(
        np.array(
            [
                square_starts - _QUANTIZATION_ERROR,
                square_starts + _SQUARE_WIDTH - 1 + _QUANTIZATION_ERROR,
            ]
        )
        / _QUANTIZED_ONE,
        0,
        1,
    )
    if (
        evaluator.program is None
        or (interval_bounds := compute_interval_bounds(evaluator.program, *sides)) is None
    ):
        return NO_BOUNDS
    low, high = interval_bounds
    # Far larger than float32's rounding error, and than the increase from clamping a value to its
    # floor.
    margin = 1e-4 * (high.max() - scale.f_min) - scale.violation_threshold / scale.factor
    if not 1e-25 < margin < 1e25:
        return NO_BOUNDS
    bounds = np.fmax(low - scale.f_min, 0) - margin
    if not trusts_f_min:
        # One tile below the violation threshold makes its trial win, whatever the others.
        bounds[~((low - scale.f_min) * scale.factor >= scale.violation_threshold)] = -np.inf
    return bounds.astype(np.float32).ravel()


@jit_inline
def quantize_tiles(
    pruning: PruningState, points: np.ndarray, tile_values: np.ndarray, tiles: range, f_min: float
) -> None:
    """Store the range `tiles` of `points` and `tile_values` in `pruning`, at low precision."""
    for index in range(np.uint64(2 * tiles.start), np.uint64(2 * tiles.stop)):
        pruning.points[index] = np.int32(points[index] * _QUANTIZED_ONE + 0.5)
    for index in range(np.uint64(tiles.start), np.uint64(tiles.stop)):
        pruning.tile_values[index] = tile_values[index] - f_min


def _emit_min_increase(
    builder: ir.IRBuilder, pointers: list[ir.Value], *scalars: ir.Value
) -> ir.Value:
    """Emit a lower bound on a trial's sum of tile values minus its parent's.

    It is the body of `_bound_increase`. `scalars` are the tile count and the fixed-point F.
    """
    a, b, c, parent, crossover_mask, parent_values, bounds = pointers
    tile_count, weight = scalars
    int16_vector, int32_vector = (
        ir.VectorType(ir.IntType(bits), 2 * _TILES_PER_VECTOR) for bits in (16, 32)
    )
    pair_vector = ir.VectorType(INT32, _TILES_PER_VECTOR)
    float_vector = ir.VectorType(ir.FloatType(), _TILES_PER_VECTOR)
    weights = emit_vector_broadcast(builder, builder.trunc(weight, INT32), int32_vector)
    weights = builder.sext(builder.trunc(weights, int16_vector), int32_vector)
    total = cgutils.alloca_once_value(builder, float_vector(0.0))

    def load(pointer: ir.Value, offset: ir.Value, vector_type: ir.VectorType) -> ir.Value:
        return emit_vector_load(builder, builder.gep(pointer, [offset]), vector_type, alignment=1)

    with cgutils.for_range_slice(builder, INT64(0), tile_count, INT64(_TILES_PER_VECTOR)) as (
        tile,
        _,
    ):
        offset = builder.add(tile, tile)
        difference = builder.shl(
            builder.sub(load(b, offset, int16_vector), load(c, offset, int16_vector)),
            int16_vector(2),
        )
        scaled_difference = builder.ashr(
            builder.mul(builder.sext(difference, int32_vector), weights), int32_vector(16)
        )
        mutant = builder.add(
            load(a, offset, int16_vector), builder.trunc(scaled_difference, int16_vector)
        )
        mutant = emit_external_call(builder, "llvm.smax.v16i16", [mutant, int16_vector(0)])
        mutant = emit_external_call(
            builder, "llvm.smin.v16i16", [mutant, int16_vector(_QUANTIZED_ONE)]
        )
        flags = builder.sext(
            load(crossover_mask, offset, ir.VectorType(ir.IntType(8), 2 * _TILES_PER_VECTOR)),
            int16_vector,
        )
        takes_mutant = builder.icmp_signed("<", flags, int16_vector(0))
        # A tile's two coordinates are the halves of one 32-bit number.
        trial = builder.bitcast(
            builder.select(takes_mutant, mutant, load(parent, offset, int16_vector)), pair_vector
        )
        row = builder.shl(builder.and_(trial, pair_vector(0x1FE0)), pair_vector(3))
        squares = builder.or_(row, builder.lshr(trial, pair_vector(21)))
        lower_bounds = float_vector(ir.Undefined)
        for lane in map(INT32, range(_TILES_PER_VECTOR)):
            square = builder.zext(builder.extract_element(squares, lane), INT64)
            lower_bounds = builder.insert_element(
                lower_bounds, builder.load(builder.gep(bounds, [square])), lane
            )
        is_changed = builder.icmp_signed("!=", builder.bitcast(flags, pair_vector), pair_vector(0))
        increase = builder.select(
            is_changed,
            builder.fsub(lower_bounds, load(parent_values, tile, float_vector)),
            float_vector(0.0),
        )
        builder.store(builder.fadd(builder.load(total), increase), total)
    operands = [ir.FloatType()(-0.0), builder.load(total)]
    summed = emit_external_call(builder, "llvm.vector.reduce.fadd.v8f32", operands)
    summed.fastmath.add("reassoc")
    return summed


# A lower bound on a trial's sum of tile values minus its parent's. `starts` has an offset into each
# of `arrays`.
@intrinsic
def _bound_increase(
    context: object, arrays: types.Tuple, starts: types.Type, tiles: types.Type, weight: types.Type
) -> tuple[Signature, Callable[..., ir.Value]]:
    def emit_call(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: list[ir.Value]
    ) -> ir.Value:
        array_values, offsets = (
            cgutils.unpack_tuple(builder, argument) for argument in arguments[:2]
        )
        pointers = [
            builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])
            for array_type, array, offset in zip(arrays, array_values, offsets, strict=True)
        ]
        return _emit_min_increase(builder, pointers, *arguments[2:])

    offsets_type = types.UniTuple(types.int64, len(arrays))
    return types.float32(arrays, offsets_type, types.int64, types.int64), emit_call


@jit_inline
def find_unpruned_trials(
    params: KernelParams,
    block: RandomBlock,
    generation_offset: int,
    trial_count: int,
    F: float,
    pruning: PruningState,
) -> int:
    """Write the trials that might win to `pruning.unpruned_indices`, and return their count.

    Only the first `trial_count` trials of the generation are considered.
    """
    dim, points, unpruned_count = params.dim, pruning.points, 0
    arrays = (
        points,
        points,
        points,
        points,
        block.crossover_mask,
        pruning.tile_values,
        pruning.bounds,
    )
    fixed_point_F = min(int(F * 2**14 + 0.5), 2**15 - 1)
    for first in range(0, trial_count, 64):
        # A bit mask, since a store whose address depends on a trial's outcome would stall the next
        # trial.
        unpruned_mask = 0
        for point in range(first, min(first + 64, trial_count)):
            trial = generation_offset * params.population + point
            sampled_indices = block.donor_indices[:, np.uint64(trial)]
            a = np.int64(sampled_indices[0])
            b = np.int64(sampled_indices[1])
            c = np.int64(sampled_indices[2])
            starts = a * dim, b * dim, c * dim, point * dim, trial * dim, point * params.tiles, 0
            unpruned_mask |= (
                not _bound_increase(arrays, starts, params.tiles, fixed_point_F) > 0
            ) << (point - first)
        while unpruned_mask:
            pruning.unpruned_indices[np.uint64(unpruned_count)] = first + trailing_zeros(
                unpruned_mask
            )
            unpruned_mask, unpruned_count = unpruned_mask & (unpruned_mask - 1), unpruned_count + 1
    return unpruned_count
