"""Operations on a population whose points are consecutive in a flat array."""

import numpy as np

from deatlas.compiler.codegen.native_abi import PADDING
from deatlas.compiler.codegen.simd_intrinsics import LANES, load, store
from deatlas.compiler.jit_cache import jit_inline
from deatlas.optimizers import counter_rng


@jit_inline
def allocate_points(count: int, dim: int) -> np.ndarray:
    """Return zeros for `count` points, padded for SIMD accesses and evaluators that overrun."""
    return np.zeros((count + PADDING) * dim)


@jit_inline
def draw_positions(seed: int, generation: int, positions: np.ndarray, count: int) -> None:
    """Fill the first `count` elements of `positions` from the `POSITION` stream of `generation`."""
    stream_state = counter_rng.create_stream(seed, generation, counter_rng.POSITION)
    for offset in range(count):
        positions[offset] = counter_rng.draw_uniform(stream_state, offset)


@jit_inline
def draw_initial_points(seed: int, count: int, dim: int) -> np.ndarray:
    """Return `count` uniform points of the unit cube: DE's initial population for `seed`."""
    points = allocate_points(count, dim)
    draw_positions(seed, 0, points, count * dim)
    return points


@jit_inline
def copy_elements(
    source: np.ndarray, source_offset: int, target: np.ndarray, target_offset: int, count: int
) -> None:
    """Copy `count` elements from `source[source_offset:]` to `target[target_offset:]`."""
    if count >= LANES:
        for offset in range(0, count - LANES, LANES):
            store(target, target_offset + offset, load(source, source_offset + offset))
        store(target, target_offset + count - LANES, load(source, source_offset + count - LANES))
    else:
        for offset in range(count):
            target[np.uint64(target_offset + offset)] = source[np.uint64(source_offset + offset)]


@jit_inline
def argsort_smallest(values: np.ndarray, order: np.ndarray) -> None:
    """Fill `order` with the indices of the smallest `values`, ascending. Ties keep their order."""
    selected_count, one = np.uint64(order.size), np.uint64(1)
    for index in range(values.size):
        slot, value = np.uint64(index), values[index]
        if slot >= selected_count:
            slot = selected_count - one
            if value >= values[np.uint64(order[slot])]:
                continue
        while slot and value < values[np.uint64(order[slot - one])]:
            order[slot] = order[slot - one]
            slot -= one
        order[slot] = index
