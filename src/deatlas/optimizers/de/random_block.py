"""The random numbers of a block of generations, generated once and shared by all cells of a seed.

Arrays are flat, and ordered by generation, point and coordinate.
"""

import math
from typing import NamedTuple

import numpy as np

from deatlas.compiler.codegen.simd_intrinsics import LANES
from deatlas.compiler.jit_cache import jit_inline
from deatlas.optimizers import counter_rng
from deatlas.optimizers.de.params import RAND2, KernelParams
from deatlas.optimizers.populations import draw_positions
from deatlas.utils.aligned_arrays import allocate_aligned

# This many generations amortise loading a cell's population, if their random numbers fit in memory.
MAX_BLOCK_GENERATIONS, _MAX_COORDINATES = 8, 2**22
_MASK_SET = -1


class RandomBlock(NamedTuple):
    """The random numbers of `generation_count` generations, and the masks derived from them."""

    generation_count: int
    donor_indices: np.ndarray
    """Five rows of point indices, with a column for each trial."""
    crossover_uniforms: np.ndarray
    """For each coordinate, a uniform integer below `counter_rng.RESOLUTION`."""
    j_rand: np.ndarray
    """For each trial, the coordinate that always comes from the mutant."""
    redraw_positions: np.ndarray
    """For each coordinate, its replacement if the mutant leaves the box."""
    crossover_mask: np.ndarray
    """For the current cr, `_MASK_SET` where a coordinate comes from the mutant, otherwise 0."""
    changed_tiles: np.ndarray
    """For the current cr, the tiles with such a coordinate, indexed within their generation."""
    changed_tile_offsets: np.ndarray
    """For each trial, the offset of its first entry in `changed_tiles`."""


def allocate_random_block(params: KernelParams) -> RandomBlock:
    """Allocate a `RandomBlock` for the population size and dimension in `params`."""
    generation_count = max(
        1, min(MAX_BLOCK_GENERATIONS, _MAX_COORDINATES // (params.population * params.dim))
    )
    trial_count = generation_count * params.population
    coordinate_count = trial_count * params.dim + LANES
    return RandomBlock(
        generation_count=generation_count,
        donor_indices=allocate_aligned(5, trial_count, dtype=np.uint32),
        crossover_uniforms=allocate_aligned(coordinate_count, dtype=np.int64),
        j_rand=allocate_aligned(trial_count, dtype=np.uint32),
        redraw_positions=allocate_aligned(coordinate_count if params.redraw else 0),
        crossover_mask=allocate_aligned(coordinate_count, dtype=np.int8),
        changed_tiles=allocate_aligned((trial_count + 1) * params.tiles + LANES, dtype=np.uint32),
        changed_tile_offsets=allocate_aligned(trial_count + 1, dtype=np.int64),
    )


@jit_inline
def fill_random_block(
    params: KernelParams, seed: int, first_generation: int, block: RandomBlock
) -> None:
    """Fill `block` with the random numbers of `seed`, from generation `first_generation` on."""
    size, dim = params.population, params.dim
    for generation_offset in range(block.generation_count):
        generation, first_trial = first_generation + generation_offset, generation_offset * size
        stream_state = counter_rng.create_stream(seed, generation, counter_rng.DONOR)
        a = block.donor_indices[0][first_trial:]
        b = block.donor_indices[1][first_trial:]
        c = block.donor_indices[2][first_trial:]
        for point in range(size):
            a[point], b[point], c[point] = counter_rng.draw_donor_indices(
                stream_state, point, size, params.distinct
            )[:3]
        d, e = block.donor_indices[3][first_trial:], block.donor_indices[4][first_trial:]
        for point in range(size if params.mutation == RAND2 else 0):
            d[point], e[point] = counter_rng.draw_donor_indices(
                stream_state, point, size, params.distinct
            )[3:]
        stream_state = counter_rng.create_stream(seed, generation, counter_rng.J_RAND)
        j_rand = block.j_rand[first_trial:]
        for point in range(size):
            j_rand[point] = counter_rng.draw_index(stream_state, point, dim)
        stream_state = counter_rng.create_stream(seed, generation, counter_rng.CROSSOVER)
        uniforms = block.crossover_uniforms[first_trial * dim :]
        for index in range(size * dim):
            uniforms[index] = counter_rng.draw_integer(stream_state, index)
        if params.redraw:
            draw_positions(
                seed, generation, block.redraw_positions[first_trial * dim :], size * dim
            )


@jit_inline
def compute_crossover_mask(params: KernelParams, cr: float, block: RandomBlock) -> None:
    """Set `block.crossover_mask` to the coordinates taken from the mutant at rate `cr`."""
    dim, mask, uniforms = params.dim, block.crossover_mask, block.crossover_uniforms
    limit = math.ceil(cr * counter_rng.RESOLUTION)
    binomial_limit = 0 if params.exponential else limit
    for coordinate in range(mask.size):
        mask[coordinate] = _MASK_SET * (uniforms[coordinate] < binomial_limit)
    for trial in range(block.j_rand.size):
        row_offset, index = trial * dim, block.j_rand[trial]
        mask[np.uint64(row_offset + index)] = _MASK_SET
        length = 1
        while params.exponential and length < dim and uniforms[row_offset + length] < limit:
            mask[row_offset + index + length - dim * (index + length >= dim)] = _MASK_SET
            length += 1


@jit_inline
def list_changed_tiles(params: KernelParams, block: RandomBlock) -> None:
    """Fill `block.changed_tiles` and its offsets from the current crossover mask."""
    changed_count, coordinate = np.uint64(0), np.uint64(0)
    for generation_offset in range(block.generation_count):
        for point in range(params.population):
            for tile in range(point * params.tiles, (point + 1) * params.tiles):
                is_changed = 0
                for _ in range(params.tile):
                    is_changed |= block.crossover_mask[coordinate]
                    coordinate += np.uint64(1)
                block.changed_tiles[changed_count] = tile
                changed_count += np.uint64(is_changed & 1)
            block.changed_tile_offsets[generation_offset * params.population + point + 1] = (
                changed_count
            )
