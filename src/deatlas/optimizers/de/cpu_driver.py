"""Runs the CPU kernel over a grid of cells and a list of seeds, in bounded memory."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from deatlas.compiler.codegen.callbacks import reraise_callback_errors
from deatlas.compiler.codegen.native_abi import PADDING
from deatlas.compiler.codegen.simd_intrinsics import LANES
from deatlas.compiler.runtime.compiled_objective import CompiledObjective, compile_objective
from deatlas.optimizers.base import KernelAxes
from deatlas.optimizers.de.cpu_kernel import (
    BELOW_MINIMUM,
    OBJECTIVE_RAISED,
    PAUSED,
    CellStates,
    Workspace,
    advance_cells,
)
from deatlas.optimizers.de.optimizer import DifferentialEvolution
from deatlas.optimizers.de.params import (
    KernelParams,
    build_run_columns,
    build_sweep_params,
    count_completed_evaluations,
)
from deatlas.optimizers.de.random_block import (
    MAX_BLOCK_GENERATIONS,
    RandomBlock,
    allocate_random_block,
)
from deatlas.optimizers.de.trial_pruning import (
    NO_BOUNDS,
    allocate_pruning_state,
    select_pruning_bounds,
)
from deatlas.optimizers.run_columns import CURVE, build_curve_columns, create_curves
from deatlas.optimizers.stopping import StoppingCriteria
from deatlas.problems.normalization import compute_scale, create_below_minimum_error
from deatlas.problems.problem import Problem
from deatlas.problems.tile_aggregation import Scale
from deatlas.utils import progress
from deatlas.utils.aligned_arrays import allocate_aligned
from deatlas.utils.time_slicing import POLL_INTERVAL_SECONDS, generate_slice_sizes

_MAX_COORDINATES_IN_MEMORY = 2**23
# The kernel returns at least this often, so that Python can handle Ctrl-C.
_MAX_COORDINATES_PER_CALL = 2**22
# The cost of gathering a tile and scattering its value, in vector instructions.
_GATHER_COST = 40
# The cost of pruning a tile, and of all other work on a tile except evaluating it.
_PRUNING_COST, _TRIAL_COST = 20, 35
_NO_CURVES = np.zeros(0, CURVE)


class KernelObjective(NamedTuple):
    """The entry point of an objective function, with the properties that the kernel exploits."""

    address: int
    cost: float = math.inf
    """The cost of evaluating one tile, in vector instructions."""
    reuses_tiles: bool = True
    """Whether a tile that crossover did not change keeps its value. False if noisy."""
    bounds: np.ndarray = NO_BOUNDS
    """The table of lower bounds for trial pruning, or `NO_BOUNDS`."""


def run_sweep(
    settings: DifferentialEvolution,
    problem: Problem,
    stopping: StoppingCriteria,
    seeds: Sequence[int],
    axes: KernelAxes,
) -> dict[str, np.ndarray]:
    """Run DE for each seed and (F, cr), validate the best points, and return the run columns.

    Raises:
        DeatlasError: If a value is clearly below the function's assumed minimum.
        MismatchError: If the compiled objective disagrees with Python at a best point.
    """
    scale = compute_scale(problem, stopping.tolerance)
    params = build_sweep_params(settings, problem, stopping)
    compiled_objective = compile_objective(problem.objective_function)
    F, cr = (axis.ravel().astype(float) for axis in np.meshgrid(axes["F"], axes["cr"]))
    best = np.empty((len(seeds), F.size))
    evaluations, to_threshold = np.empty((2, *best.shape), np.int64)
    records_runtimes = stopping.records_runtimes
    initial_curves = create_curves(F.size * records_runtimes, stopping)
    curves = np.empty((len(seeds), initial_curves.size), CURVE)

    cells_per_batch = max(1, _MAX_COORDINATES_IN_MEMORY // (params.population * params.dim))
    for first_cell in range(0, F.size, cells_per_batch):
        batch = slice(first_cell, first_cell + cells_per_batch)
        objective = select_entry_point(compiled_objective, params, F[batch].size)
        bounds = select_pruning_bounds(
            params, compiled_objective, scale, best.size, problem.spec.is_bundled
        )
        objective = objective._replace(bounds=bounds)
        try:
            runs = evolve_cells(
                params, objective, scale, F[batch], cr[batch], seeds, initial_curves[batch]
            )
            for row, cells in enumerate(runs):
                compiled_objective.validate(
                    gather_best_points(params, cells).reshape(-1, params.tile)
                )
                best[row, batch] = cells.values[:, : params.population].min(axis=1)
                evaluations[row, batch] = cells.evaluations
                to_threshold[row, batch] = cells.to_threshold
                if records_runtimes:
                    curves[row, batch] = cells.curves
        except _BelowMinimumError as error:
            raise create_below_minimum_error(problem, error.args[0], stopping.tolerance) from None
    curve_columns = build_curve_columns(curves.ravel(), stopping) if records_runtimes else {}
    return build_run_columns(axes, seeds, best, evaluations, to_threshold, **curve_columns)


def select_entry_point(
    compiled_objective: CompiledObjective, params: KernelParams, cell_count: int
) -> KernelObjective:
    """Return the `KernelObjective` with the evaluator address that suits `cell_count` runs.

    It is the interruptible one if a block of generations takes more than three polling intervals.
    """
    block_seconds = (
        cell_count
        * MAX_BLOCK_GENERATIONS
        * params.population
        * params.tiles
        * compiled_objective.evaluation_seconds
    )
    if block_seconds > 3 * POLL_INTERVAL_SECONDS:
        address = compiled_objective.interruptible_address
    elif params.in_place:
        address = compiled_objective.select_address(params.tiles)
    else:
        address = compiled_objective.address
    return KernelObjective(
        address, compiled_objective.instruction_cost, not compiled_objective.is_noisy
    )


def gather_best_points(params: KernelParams, cells: CellStates) -> np.ndarray:
    """Return the best point of each of `cells`, one per row."""
    columns = cells.best_index[:, None] * params.dim + np.arange(params.dim)
    return np.take_along_axis(cells.points, columns, axis=1)


class _BelowMinimumError(Exception):
    """Raised with a point that has a tile clearly below the assumed minimum."""


def evolve_cells(
    params: KernelParams,
    objective: KernelObjective,
    scale: Scale,
    F: np.ndarray,
    cr: np.ndarray,
    seeds: Sequence[int],
    initial_curves: np.ndarray = _NO_CURVES,
) -> Iterator[CellStates]:
    """Run the cells (`F[i]`, `cr[i]`) to completion, and yield their states for each of `seeds`.

    `initial_curves` has a record for each cell, or none if curves are not recorded. The yielded
    arrays are overwritten by the next seed.
    """
    block = allocate_random_block(params)
    cells = _allocate_cells(params, F, cr, objective, initial_curves.size)
    coordinate_count, tile_count = cells.points.shape[1], cells.tile_values.shape[1]
    workspace = Workspace(
        evaluator_address=objective.address,
        is_pure=objective.reuses_tiles,
        scale=scale,
        trials=allocate_aligned(coordinate_count),
        tile_values=allocate_aligned(tile_count),
        values=allocate_aligned(tile_count),
        gather_buffer=allocate_aligned(coordinate_count),
        changed_tiles=allocate_aligned(tile_count, dtype=np.uint32),
        all_indices=np.arange(params.population),
        pruning=allocate_pruning_state(params, objective.bounds),
        violating_point=np.zeros(params.dim),
    )
    for seed in seeds:
        cells.curves.view(np.uint8)[:] = initial_curves.view(np.uint8)
        status = _run_seed(params, int(seed), block, cells, workspace)
        if status == OBJECTIVE_RAISED:
            raise MemoryError  # any other error has already been re-raised
        if status == BELOW_MINIMUM:
            raise _BelowMinimumError(workspace.violating_point)
        yield cells


def _run_seed(
    params: KernelParams, seed: int, block: RandomBlock, cells: CellStates, workspace: Workspace
) -> int:
    """Reset `cells`, run them on `seed` with progress reports, and return the kernel status."""
    max_block_count = max(
        1, _MAX_COORDINATES_PER_CALL // (cells.F.size * block.crossover_uniforms.size)
    )
    cells.evaluations[:] = cells.to_threshold[:] = 0
    first_block, status, reported_count = 0, PAUSED, 0
    block_counts = generate_slice_sizes(max_growth=4, max_size=max_block_count)

    def report_progress() -> None:
        """Pass the evaluations since the previous report to the progress callback."""
        nonlocal reported_count
        completed_count = count_completed_evaluations(params, cells.evaluations, cells.to_threshold)
        progress.progress_callback.get()(completed_count - reported_count)
        reported_count = completed_count

    with (
        progress.override_variable(progress.heartbeat_callback, report_progress),
        reraise_callback_errors(),
    ):
        while status == PAUSED:
            block_count = next(block_counts)
            status = advance_cells(
                params, seed, (first_block, first_block + block_count), block, cells, workspace
            )
            first_block += block_count
            if status != OBJECTIVE_RAISED:
                report_progress()
    return status


def _allocate_cells(
    params: KernelParams,
    F: np.ndarray,
    cr: np.ndarray,
    objective: KernelObjective,
    curve_count: int,
) -> CellStates:
    """Allocate the cell states, with each cell's choice of sparse evaluation and pruning."""

    def allocate_rows(length: int) -> np.ndarray:
        return allocate_aligned(F.size, -(-length // LANES) * LANES)

    if params.exponential:
        changed_fraction = (
            1 + (cr[:, None] ** np.arange(1, params.dim)).sum(axis=1) / params.tile
        ) / params.tiles
    else:
        changed_fraction = 1 - (1 - cr) ** params.tile * (1 - 1 / params.tiles)
    tile_count = params.population * params.tiles + PADDING
    # The cost of evaluating only the tiles that changed, relative to evaluating all.
    relative_sparse_cost = (
        changed_fraction * (1 + _GATHER_COST / objective.cost) + 10 / objective.cost
    )
    return CellStates(
        F=F,
        cr=cr,
        is_sparse=objective.reuses_tiles & (relative_sparse_cost < 1),
        pruning_break_even=1
        - _PRUNING_COST / (_TRIAL_COST + np.minimum(relative_sparse_cost, 1) * objective.cost),
        pruning_backoff=np.full(F.size, 0 if objective.bounds.size else -1),
        unpruned_count=np.zeros(F.size, np.int64),
        points=allocate_rows(tile_count * params.tile),
        tile_values=allocate_rows(tile_count),
        values=allocate_rows(params.population + LANES),
        best_index=np.zeros(F.size, np.int64),
        evaluations=np.zeros(F.size, np.int64),
        to_threshold=np.zeros(F.size, np.int64),
        curves=np.zeros(curve_count, CURVE),
    )
