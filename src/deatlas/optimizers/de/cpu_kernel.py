"""Differential evolution (Storn and Price, 1997), vectorised along the coordinates of a run.

One run's population fits in the L1 cache, and a run that stops leaves no idle SIMD lane. Arrays are
flat and padded, because vector loads and stores extend past the end of a row.
"""

from typing import NamedTuple

import numpy as np

from deatlas.compiler.codegen.simd_intrinsics import (
    LANES,
    broadcast,
    load,
    load_four_lanes,
    load_indices,
    load_mask,
    pack_mask,
    select,
    store,
    subtract_offset,
)
from deatlas.compiler.jit_cache import jit, jit_inline
from deatlas.compiler.numba_internals import trailing_zeros
from deatlas.optimizers.curve_recorder import record_improvement
from deatlas.optimizers.de.params import CURRENT_TO_BEST1, RAND1, KernelParams, select_donor_indices
from deatlas.optimizers.de.random_block import (
    RandomBlock,
    compute_crossover_mask,
    fill_random_block,
    list_changed_tiles,
)
from deatlas.optimizers.de.trial_pruning import PruningState, find_unpruned_trials, quantize_tiles
from deatlas.optimizers.populations import copy_elements, draw_positions
from deatlas.problems.tile_aggregation import Scale, average_tiles, call_evaluator

FINISHED, PAUSED, OBJECTIVE_RAISED, BELOW_MINIMUM = range(4)
_PRUNING_BACKOFF_BLOCKS = 15


class CellStates(NamedTuple):
    """The state of the runs of one seed, with a row for each cell, sorted by cr."""

    F: np.ndarray
    cr: np.ndarray
    is_sparse: np.ndarray
    """Whether it is faster to evaluate only the tiles that crossover changed."""
    pruning_break_even: np.ndarray
    """Pruning is faster if less than this fraction of the trials remains unpruned."""
    pruning_backoff: np.ndarray
    """The number of blocks until pruning is tried again; negative if it is disabled."""
    unpruned_count: np.ndarray
    """The number of unpruned trials in the current block."""
    points: np.ndarray
    tile_values: np.ndarray
    values: np.ndarray
    best_index: np.ndarray
    """The index of the best point; on a tie, the lowest index."""
    evaluations: np.ndarray
    to_threshold: np.ndarray
    """The evaluations until the best value was below the threshold, or 0 if it is not yet."""
    curves: np.ndarray
    """A `CURVE` record for each run, or none if runtimes are not recorded."""


class Workspace(NamedTuple):
    """The objective function, and buffers for the trials of one generation."""

    evaluator_address: int
    is_pure: bool
    """Whether evaluating a point again would give the same value."""
    scale: Scale
    trials: np.ndarray
    tile_values: np.ndarray
    values: np.ndarray
    gather_buffer: np.ndarray
    changed_tiles: np.ndarray
    all_indices: np.ndarray
    """The indices of all points."""
    pruning: PruningState
    violating_point: np.ndarray
    """The point whose value was below the assumed minimum."""


@jit_inline
def _build_trials(
    params: KernelParams,
    block: RandomBlock,
    generation_offset: int,
    parent_indices: np.ndarray,
    run: tuple[np.ndarray, float, int],
    trials: np.ndarray,
) -> None:
    """Apply mutation and crossover to `parent_indices`, writing consecutive rows of `trials`.

    `run` holds the cell's population, its F, and the index of its best point.
    """
    first_trial = generation_offset * params.population
    is_default_strategy = params.mutation == RAND1 and not params.redraw
    # With these as constants, LLVM unrolls the short loop over a row.
    if is_default_strategy and params.dim == 16:
        _build_trial_rows((16, RAND1, False), block, first_trial, parent_indices, run, trials)
    elif is_default_strategy and params.dim == 32:
        _build_trial_rows((32, RAND1, False), block, first_trial, parent_indices, run, trials)
    elif is_default_strategy and params.dim == 64:
        _build_trial_rows((64, RAND1, False), block, first_trial, parent_indices, run, trials)
    else:
        _build_trial_rows(
            (params.dim, params.mutation, params.redraw),
            block,
            first_trial,
            parent_indices,
            run,
            trials,
        )


@jit_inline
def _build_trial_rows(
    specialization: tuple[int, int, bool],
    block: RandomBlock,
    first_trial: int,
    parent_indices: np.ndarray,
    run: tuple[np.ndarray, float, int],
    trials: np.ndarray,
) -> None:
    """Write the trials of `parent_indices`, with (dim, mutation, redraw) as `specialization`."""
    (dim, mutation, redraw), (points, F, best_index) = specialization, run
    zero, one = broadcast(0.0), broadcast(1.0)
    for row in range(parent_indices.size):
        point = parent_indices[row]
        trial = np.uint64(first_trial + point)
        sampled_indices = block.donor_indices[:, trial]
        donors = (
            np.int64(sampled_indices[0]),
            np.int64(sampled_indices[1]),
            np.int64(sampled_indices[2]),
            np.int64(sampled_indices[3]),
            np.int64(sampled_indices[4]),
        )
        a, b, c, d, e = select_donor_indices(mutation, point, best_index, donors)
        for offset in range(0, dim, LANES):
            difference = load(points, b * dim + offset) - load(points, c * dim + offset)
            if mutation >= CURRENT_TO_BEST1:
                difference = difference + (
                    load(points, d * dim + offset) - load(points, e * dim + offset)
                )
            mutant = load(points, a * dim + offset) + broadcast(F) * difference
            block_offset = np.int64(trial) * dim + offset
            low, high = zero, one
            if redraw:
                low = high = load(block.redraw_positions, block_offset)
            mutant = select(mutant < zero, low, mutant)
            mutant = select(one < mutant, high, mutant)
            parent = load(points, point * dim + offset)
            child = select(load_mask(block.crossover_mask, block_offset), mutant, parent)
            store(trials, row * dim + offset, child)


@jit_inline
def _evaluate_tiles(
    workspace: Workspace, tiles: np.ndarray, tile_count: int, values: np.ndarray
) -> bool:
    """Write the objective's `values` for `tile_count` `tiles`. Return False if it raised."""
    return call_evaluator(workspace.evaluator_address, tiles, tile_count, values) < 0


@jit_inline
def _evaluate_changed_tiles(
    params: KernelParams,
    block: RandomBlock,
    generation_offset: int,
    parent_indices: np.ndarray,
    parent_tile_values: np.ndarray,
    workspace: Workspace,
) -> bool:
    """Evaluate the tiles that crossover changed, and copy the others from `parent_tile_values`.

    Returns False if the objective function raised.
    """
    tile_offsets = block.changed_tile_offsets[generation_offset * params.population :]
    tiles_per_point = params.tiles
    if parent_indices.size and parent_indices[-1] == parent_indices[0] + parent_indices.size - 1:
        changed_tiles = block.changed_tiles[
            tile_offsets[parent_indices[0]] : tile_offsets[parent_indices[-1] + 1]
        ]
        first_tile = parent_indices[0] * tiles_per_point
        copy_elements(
            parent_tile_values,
            first_tile,
            workspace.tile_values,
            0,
            parent_indices.size * tiles_per_point,
        )
    else:
        changed_count, first_tile = 0, 0
        for row in range(parent_indices.size):
            point = np.uint64(parent_indices[row])
            copy_elements(
                parent_tile_values,
                parent_indices[row] * tiles_per_point,
                workspace.tile_values,
                row * tiles_per_point,
                tiles_per_point,
            )
            start, shift = tile_offsets[point], (parent_indices[row] - row) * tiles_per_point
            # A complete row is copied, since a loop of varying length would be mispredicted.
            for index in range(0, tiles_per_point, LANES):
                tile_indices = load_indices(block.changed_tiles, start + index)
                store(
                    workspace.changed_tiles,
                    changed_count + index,
                    subtract_offset(tile_indices, shift),
                )
            changed_count += tile_offsets[point + np.uint64(1)] - start
        changed_tiles = workspace.changed_tiles[:changed_count]
    for offset in range(0, params.tile, 4):
        # The last four coordinates go first, so that writes past a tile's end are overwritten.
        offset = (params.tile - 1) // 4 * 4 - offset
        for index in range(changed_tiles.size):
            source = (changed_tiles[index] - first_tile) * params.tile + offset
            store(
                workspace.gather_buffer,
                index * params.tile + offset,
                load_four_lanes(workspace.trials, source),
            )
    if not _evaluate_tiles(
        workspace, workspace.gather_buffer, changed_tiles.size, workspace.values
    ):
        return False
    for index in range(changed_tiles.size):
        workspace.tile_values[np.uint64(changed_tiles[index] - first_tile)] = workspace.values[
            index
        ]
    return True


@jit_inline
def _apply_selection(
    params: KernelParams,
    parent_indices: np.ndarray,
    cells: CellStates,
    cell: int,
    workspace: Workspace,
) -> None:
    """Replace each parent whose trial wins, updating its values, `best_index` and pruning copy."""
    values, points, tile_values = cells.values[cell], cells.points[cell], cells.tile_values[cell]
    best_index = cells.best_index[cell]
    trial_count = parent_indices.size
    tiles_per_point = params.tiles
    is_pruning = _is_pruning(cells, cell)
    best_value, parent_values, start = values[best_index], values, parent_indices[0]
    if is_pruning:
        parent_values, start = workspace.gather_buffer, 0
        for row in range(trial_count):
            parent_values[row] = values[np.uint64(parent_indices[row])]
    for first in range(0, trial_count, 64):
        accepted_mask = 0
        for offset in range(first, min(first + 64, trial_count), LANES):
            trial_vector = load(workspace.values, offset)
            parent_vector = load(parent_values, start + offset)
            accepted_mask |= pack_mask(
                trial_vector <= parent_vector
                if params.accept_ties
                else trial_vector < parent_vector
            ) << (offset - first)
        if trial_count - first < 64:
            accepted_mask &= (1 << (trial_count - first)) - 1
        while accepted_mask:
            trial = first + trailing_zeros(accepted_mask)
            accepted_mask &= accepted_mask - 1
            point, value = parent_indices[np.uint64(trial)], workspace.values[np.uint64(trial)]
            values[np.uint64(point)] = value
            copy_elements(
                workspace.trials, trial * params.dim, points, point * params.dim, params.dim
            )
            if cells.is_sparse[cell] or workspace.pruning.bounds.size:
                copy_elements(
                    workspace.tile_values,
                    trial * tiles_per_point,
                    tile_values,
                    point * tiles_per_point,
                    tiles_per_point,
                )
            if is_pruning:
                tile_range = range(point * tiles_per_point, (point + 1) * tiles_per_point)
                quantize_tiles(
                    workspace.pruning, points, tile_values, tile_range, workspace.scale.f_min
                )
            best_index = select(
                (value < best_value) | ((value == best_value) & (point < best_index)),
                point,
                best_index,
            )
            best_value = min(best_value, value)
    cells.best_index[cell] = best_index


@jit_inline
def _record_improvements(
    cells: CellStates,
    cell: int,
    parent_indices: np.ndarray,
    values: np.ndarray,
    evaluation_offset: int,
) -> None:
    """Record each trial of `parent_indices` that improves on all earlier ones, in the cell's curve.

    Their generation started after `evaluation_offset` evaluations, and `values` are their values.
    """
    curve = cells.curves[cell]
    if cells.values[cell, cells.best_index[cell]] < curve.error:
        for row in range(parent_indices.size):
            if values[row] < curve.error:
                record_improvement(curve, evaluation_offset + parent_indices[row] + 1, values[row])


@jit_inline
def _is_pruning(cells: CellStates, cell: int) -> bool:
    return cells.pruning_backoff[cell] == 0


@jit_inline
def _run_generation(
    params: KernelParams,
    block: RandomBlock,
    generation_offset: int,
    cells: CellStates,
    cell: int,
    workspace: Workspace,
) -> bool:
    """Run one generation of `cell` within its budget. Return False if the objective raised."""
    trial_count = min(params.population, params.budget - cells.evaluations[cell])
    candidate_indices = workspace.all_indices[:trial_count]
    if _is_pruning(cells, cell):
        unpruned_count = find_unpruned_trials(
            params, block, generation_offset, trial_count, cells.F[cell], workspace.pruning
        )
        candidate_indices = workspace.pruning.unpruned_indices[:unpruned_count]
        cells.unpruned_count[cell] += unpruned_count
    batch_size = 1 if params.in_place else trial_count
    for first in range(0, candidate_indices.size, batch_size):
        parent_indices = candidate_indices[first : first + batch_size]
        run = cells.points[cell], cells.F[cell], cells.best_index[cell]
        _build_trials(params, block, generation_offset, parent_indices, run, workspace.trials)
        if cells.is_sparse[cell]:
            succeeded = _evaluate_changed_tiles(
                params, block, generation_offset, parent_indices, cells.tile_values[cell], workspace
            )
        else:
            succeeded = _evaluate_tiles(
                workspace,
                workspace.trials,
                parent_indices.size * params.tiles,
                workspace.tile_values,
            )
        if not succeeded:
            return False
        average_tiles(
            workspace.tile_values,
            parent_indices.size,
            params.tiles,
            workspace.scale,
            workspace.values,
        )
        _apply_selection(params, parent_indices, cells, cell, workspace)
        if len(cells.curves):
            _record_improvements(
                cells, cell, parent_indices, workspace.values, cells.evaluations[cell]
            )
    cells.evaluations[cell] += trial_count
    return True


@jit_inline
def _initialize_cells(
    params: KernelParams, seed: int, cells: CellStates, workspace: Workspace
) -> bool:
    """Draw and evaluate a first population for all cells. Return False if the objective raised.

    It also resets each cell's best index and evaluation counts, and starts its curve.
    """
    size, tile_count = params.population, params.population * params.tiles
    draw_positions(seed, 0, workspace.trials, size * params.dim)
    if not _evaluate_tiles(workspace, workspace.trials, tile_count, workspace.tile_values):
        return False
    average_tiles(workspace.tile_values, size, params.tiles, workspace.scale, workspace.values)
    best_index = 0
    for point in range(size):
        if np.isnan(workspace.values[point]):
            workspace.values[point] = np.inf
        if workspace.values[point] < workspace.values[best_index]:
            best_index = point
    for cell in range(cells.F.size):
        copy_elements(workspace.trials, 0, cells.points[cell], 0, size * params.dim)
        copy_elements(workspace.tile_values, 0, cells.tile_values[cell], 0, tile_count)
        copy_elements(workspace.values, 0, cells.values[cell], 0, size)
        cells.best_index[cell], cells.evaluations[cell] = best_index, size
        cells.to_threshold[cell] = size * (workspace.values[best_index] < params.threshold)
        if len(cells.curves):
            _record_improvements(cells, cell, workspace.all_indices, workspace.values, 0)
    return True


@jit_inline
def _update_pruning_backoff(cells: CellStates, cell: int, trial_count: int) -> None:
    """Count down a suspension of pruning, or start one if too many trials were unpruned.

    It also resets `unpruned_count` for the next block of `trial_count` trials.
    """
    if cells.pruning_backoff[cell] > 0:
        cells.pruning_backoff[cell] -= 1
    elif (
        _is_pruning(cells, cell)
        and cells.unpruned_count[cell] > cells.pruning_break_even[cell] * trial_count
    ):
        cells.pruning_backoff[cell] = _PRUNING_BACKOFF_BLOCKS
    cells.unpruned_count[cell] = 0


@jit_inline
def _has_collapsed(params: KernelParams, cells: CellStates, cell: int) -> bool:
    """Return whether all points of `cell` are equal, so that no trial can differ from them."""
    points = cells.points[cell]
    for index in range(params.dim, params.population * params.dim):
        if points[index] != points[index - params.dim]:
            return False
    return True


@jit_inline
def _is_running(params: KernelParams, cells: CellStates, cell: int) -> bool:
    """Return whether `cell` has budget remaining and has not stopped at the threshold."""
    has_stopped = params.stop and cells.to_threshold[cell] > 0
    return cells.evaluations[cell] < params.budget and not has_stopped


@jit(_nrt=False)
def advance_cells(
    params: KernelParams,
    seed: int,
    block_range: tuple[int, int],
    block: RandomBlock,
    cells: CellStates,
    workspace: Workspace,
) -> int:
    """Run the generation blocks in `block_range` on the unfinished cells, and return a status.

    Block 0 also initialises the cells.

    Returns:
        `FINISHED`, `PAUSED` if cells may need more blocks, `OBJECTIVE_RAISED`, or `BELOW_MINIMUM`
        with the point in `workspace.violating_point`.
    """
    if block_range[0] == 0 and not _initialize_cells(params, seed, cells, workspace):
        return OBJECTIVE_RAISED
    for block_index in range(block_range[0], block_range[1]):
        mask_cr, any_running = -1.0, False
        for cell in range(cells.F.size):
            if _is_pruning(cells, cell) and _is_running(params, cells, cell):
                points, tile_values = cells.points[cell], cells.tile_values[cell]
                tiles = range(params.population * params.tiles)
                quantize_tiles(workspace.pruning, points, tile_values, tiles, workspace.scale.f_min)
            for generation_offset in range(block.generation_count):
                if not _is_running(params, cells, cell):
                    break
                if not any_running:
                    fill_random_block(params, seed, 1 + block_index * block.generation_count, block)
                    any_running = True
                if cells.cr[cell] != mask_cr:
                    mask_cr = cells.cr[cell]
                    compute_crossover_mask(params, mask_cr, block)
                    if cells.is_sparse[cell]:
                        list_changed_tiles(params, block)
                if not _run_generation(params, block, generation_offset, cells, cell, workspace):
                    return OBJECTIVE_RAISED
                best_value = cells.values[cell, cells.best_index[cell]]
                if best_value < params.threshold and cells.to_threshold[cell] == 0:
                    cells.to_threshold[cell] = cells.evaluations[cell]
            if (
                workspace.is_pure
                and _is_running(params, cells, cell)
                and _has_collapsed(params, cells, cell)
            ):
                cells.evaluations[cell] = params.budget
            _update_pruning_backoff(cells, cell, block.generation_count * params.population)
            best_index = cells.best_index[cell]
            if cells.values[cell, best_index] < workspace.scale.floor:
                copy_elements(
                    cells.points[cell],
                    best_index * params.dim,
                    workspace.violating_point,
                    0,
                    params.dim,
                )
                return BELOW_MINIMUM
        if not any_running:
            return FINISHED
    return PAUSED
