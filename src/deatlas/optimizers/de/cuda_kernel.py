"""Differential evolution on a GPU: a thread block for each run, and a few threads for each point.

It uses the CPU kernel's programs, random numbers and summation order, so its results are
bit-identical. A launch advances every run by some generations, and leaves its state in device
memory.
"""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
from numba import cuda
from numba.cuda import types

from deatlas.optimizers import counter_rng
from deatlas.optimizers.de.params import BEST1, CURRENT_TO_BEST1, KernelParams, select_donor_indices
from deatlas.problems.tile_aggregation import Scale, normalize_tiles

if TYPE_CHECKING:
    from numba.cuda.cudadrv.devicearray import DeviceNDArray

# Integer arithmetic on the device is faster at 32 bits. To the type checker, these are all `int`.
int32, int64, uint32 = cast(tuple[type[int], ...], (np.int32, np.int64, np.uint32))
# The integer slots of a point. Slots 0 to 4 are its donors, and ROW_OFFSET locates its coordinates.
J_RAND, CROSSOVER_LENGTH, ROW_OFFSET = range(5, 8)
SLOTS_PER_POINT = 9  # odd, so that adjacent points fall in different memory banks


class Layout(NamedTuple):
    """The layout of a run's float buffer: rows for points and trials, partial sums, and values."""

    lanes: int
    """The threads that share a point: a power of two that divides its tile count."""
    stride: int
    partial_sum_count: int
    sums_offset: int
    values_offset: int
    size: int


class DeviceRuns(NamedTuple):
    """Device arrays, each with a row for each run."""

    seed: DeviceNDArray
    F: DeviceNDArray
    cr: DeviceNDArray
    best: DeviceNDArray
    evaluations: DeviceNDArray
    to_threshold: DeviceNDArray
    floats: DeviceNDArray
    slots: DeviceNDArray


class GenerationParams(NamedTuple):
    """The parameters of one generation of one run."""

    seed: int
    generation: int
    F: float
    crossover_limit: int
    """A coordinate comes from the mutant if its random integer is below this."""
    crossover_stream: int
    position_stream: int


RunBuffers = tuple[np.ndarray, np.ndarray]


def compute_layout(params: KernelParams, max_lanes: int) -> Layout:
    """Return the buffer layout for `params`, with at most `max_lanes` threads for each point."""
    lanes = math.gcd(params.tiles, max_lanes)
    stride, partial_sum_count = params.dim | 1, params.tiles // lanes
    sums_offset = 2 * params.population * stride
    values_offset = sums_offset + params.population * partial_sum_count
    return Layout(
        lanes,
        stride,
        partial_sum_count,
        sums_offset,
        values_offset,
        values_offset + params.population,
    )


@cuda.jit(device=True)
def _locate_slot(point: int, slot: int) -> int:
    """Return the index of `slot` of `point`. It is unsigned, to skip numba's wraparound check."""
    return uint32(point * SLOTS_PER_POINT + slot)


@cuda.jit(device=True)
def _locate_trial_row(population: int, layout: Layout, slots: np.ndarray, point: int) -> int:
    """Return the offset of the trial of `point`. Accepting a trial swaps the point's two rows."""
    return (2 * point + population) * layout.stride - slots[_locate_slot(point, ROW_OFFSET)]


@cuda.jit(device=True)
def _sum_partial_sums(layout: Layout, floats: np.ndarray, offset: int) -> float:
    """Return the total of the partial sums at `offset` of `floats`, which it overwrites.

    The order of addition is the CPU's; see `problems.tile_aggregation`.
    """
    remaining_count = layout.partial_sum_count
    while remaining_count % 2 == 0:
        remaining_count //= 2
        for index in range(remaining_count):
            pair = offset + 2 * index
            floats[uint32(offset + index)] = floats[uint32(pair)] + floats[uint32(pair + 1)]
    total = floats[uint32(offset)]
    for index in range(1, remaining_count):
        total += floats[uint32(offset + index)]
    return total


@cuda.jit(device=True)
def _find_best_index(population: int, layout: Layout, floats: np.ndarray) -> int:
    best_index, best_value = 0, math.inf
    for point in range(population):
        if floats[uint32(layout.values_offset + point)] < best_value:
            best_index, best_value = point, floats[uint32(layout.values_offset + point)]
    return best_index


@cuda.jit(device=True)
def _copy_cooperatively(source: np.ndarray, target: np.ndarray, count: int) -> None:
    """Copy `count` elements from `source` to `target`, using all threads of the block."""
    for index in range(cuda.threadIdx.x, count, cuda.blockDim.x):
        target[uint32(index)] = source[uint32(index)]


@cuda.jit(device=True)
def _initialize_population(
    params: KernelParams, layout: Layout, seed: int, buffers: RunBuffers
) -> None:
    """Write each random point to both of its rows, with an infinite value and its row offset."""
    (floats, slots), position_stream = (
        buffers,
        counter_rng.create_stream(seed, 0, counter_rng.POSITION),
    )
    for coordinate in range(cuda.threadIdx.x, params.population * params.dim, cuda.blockDim.x):
        point, index = divmod(coordinate, params.dim)
        for row in (point, point + params.population):
            floats[row * layout.stride + index] = counter_rng.draw_uniform(
                position_stream, coordinate
            )
        if index == 0:
            floats[layout.values_offset + point] = math.inf
            slots[_locate_slot(point, ROW_OFFSET)] = point * layout.stride


def build_sweep_kernel(
    evaluate_tile: Callable[..., float],
    multiply: Callable[[float, float], float],
    shuffle_xor: Callable[[int, float, int], float],
    conventions: KernelParams,
    lanes: int,
    uses_shared_memory: bool,
) -> Callable[..., None]:
    """Return the kernel function for one objective, valid at any population, dimension and budget.

    Args:
        evaluate_tile: The device function that evaluates the tile at `(array, offset)`.
        multiply: A multiplication that the compiler does not fuse with an addition.
        shuffle_xor: CUDA's `shfl_xor_sync`.
        conventions: The settings that are compiled in as constants.
        lanes: The number of threads for each point.
        uses_shared_memory: Whether a run works in its thread block's shared memory.
    """
    tile_size, mutation, distinct = conventions.tile, conventions.mutation, conventions.distinct
    exponential, in_place = conventions.exponential, conventions.in_place
    redraw, accept_ties = conventions.redraw, conventions.accept_ties
    has_two_differences = mutation >= CURRENT_TO_BEST1
    needs_best = mutation in (BEST1, CURRENT_TO_BEST1)
    donor_count, shuffle_count = 5 if has_two_differences else 3, lanes.bit_length() - 1

    @cuda.jit(device=True)
    def sample_slots(
        params: KernelParams, generation_params: GenerationParams, slots: np.ndarray, point: int
    ) -> None:
        """Fill the slots of `point` with its donors, j_rand and exponential crossover length."""
        stream_state = counter_rng.create_stream(
            generation_params.seed, generation_params.generation, counter_rng.DONOR
        )
        donors = counter_rng.draw_donor_indices(stream_state, point, params.population, distinct)
        for slot in range(donor_count):
            slots[_locate_slot(point, slot)] = donors[slot]
        stream_state = counter_rng.create_stream(
            generation_params.seed, generation_params.generation, counter_rng.J_RAND
        )
        slots[_locate_slot(point, J_RAND)] = counter_rng.draw_index(stream_state, point, params.dim)
        if exponential:
            length, row_start = 1, point * params.dim
            while (
                length < params.dim
                and counter_rng.draw_integer(generation_params.crossover_stream, row_start + length)
                < generation_params.crossover_limit
            ):
                length += 1
            slots[_locate_slot(point, CROSSOVER_LENGTH)] = length

    @cuda.jit(device=True)
    def locate_rows(
        params: KernelParams, layout: Layout, slots: np.ndarray, point: int, best_index: int
    ) -> tuple[int, ...]:
        """Return the row offsets of `point`, of its trial, and of the mutant's points a to e."""
        sampled_indices = (
            slots[_locate_slot(point, 0)],
            slots[_locate_slot(point, 1)],
            slots[_locate_slot(point, 2)],
            slots[_locate_slot(point, 3)] if has_two_differences else int32(0),
            slots[_locate_slot(point, 4)] if has_two_differences else int32(0),
        )
        a, b, c, d, e = select_donor_indices(
            mutation, int32(point), int32(best_index), sampled_indices
        )
        return (
            slots[_locate_slot(point, ROW_OFFSET)],
            _locate_trial_row(params.population, layout, slots, point),
            slots[_locate_slot(a, ROW_OFFSET)],
            slots[_locate_slot(b, ROW_OFFSET)],
            slots[_locate_slot(c, ROW_OFFSET)],
            slots[_locate_slot(d, ROW_OFFSET)],
            slots[_locate_slot(e, ROW_OFFSET)],
        )

    @cuda.jit(device=True)
    def is_from_mutant(
        params: KernelParams,
        generation_params: GenerationParams,
        slots: np.ndarray,
        point: int,
        index: int,
    ) -> bool:
        """Return whether crossover takes coordinate `index` of `point` from the mutant."""
        j_rand_distance = int32(index - slots[_locate_slot(point, J_RAND)])
        if exponential:
            return (
                j_rand_distance + params.dim * (j_rand_distance < 0)
                < slots[_locate_slot(point, CROSSOVER_LENGTH)]
            )
        random_integer = counter_rng.draw_integer(
            generation_params.crossover_stream, point * params.dim + index
        )
        return (j_rand_distance == 0) | (random_integer < generation_params.crossover_limit)

    @cuda.jit(device=True)
    def build_tile(
        params: KernelParams,
        generation_params: GenerationParams,
        buffers: RunBuffers,
        point: int,
        rows: tuple[int, ...],
        start: int,
    ) -> None:
        """Write the tile at coordinate `start` of the trial of `point`."""
        (floats, slots), (parent, trial, a, b, c, d, e) = buffers, rows
        for offset in range(tile_size):
            index = start + offset
            difference = floats[uint32(b + index)] - floats[uint32(c + index)]
            if has_two_differences:
                difference += floats[uint32(d + index)] - floats[uint32(e + index)]
            x = floats[uint32(a + index)] + multiply(generation_params.F, difference)
            if redraw and not 0 <= x <= 1:
                x = counter_rng.draw_uniform(
                    generation_params.position_stream, point * params.dim + index
                )
            x = 0.0 if x < 0 else 1.0 if x > 1 else x
            parent_x = floats[uint32(parent + index)]
            floats[uint32(trial + index)] = (
                x if is_from_mutant(params, generation_params, slots, point, index) else parent_x
            )

    @cuda.jit(device=True)
    def evaluate_trials(
        params: KernelParams,
        scale: Scale,
        layout: Layout,
        generation_params: GenerationParams,
        buffers: RunBuffers,
        first: int,
        stop: int,
    ) -> None:
        """Build and evaluate the trials from `first` to `stop`, and store their partial sums."""
        floats, slots = buffers
        group, lane = divmod(uint32(cuda.threadIdx.x), uint32(lanes))
        best_index = _find_best_index(params.population, layout, floats) if needs_best else 0
        # Every thread runs the same number of iterations, since all must take part in a shuffle.
        base, group_count = first, int32(uint32(cuda.blockDim.x) // uint32(lanes))
        while base < stop:
            point = int32(base + int32(group))
            is_active, point = point < stop, int32(min(point, stop - 1))
            rows = locate_rows(params, layout, slots, point, best_index)
            for part in range(layout.partial_sum_count):
                start, value = int32((part * lanes + int32(lane)) * tile_size), 0.0
                if is_active:
                    if generation_params.generation:
                        build_tile(params, generation_params, buffers, point, rows, start)
                    raw_value = evaluate_tile(floats, uint32(rows[1] + start))
                    value = normalize_tiles(
                        raw_value,
                        scale.f_min,
                        scale.factor,
                        scale.floor,
                        scale.violation_threshold,
                        scale.violation_factor,
                    )
                for power in range(shuffle_count):
                    value += shuffle_xor(0xFFFFFFFF, value, 1 << power)
                if is_active and lane == 0:
                    floats[uint32(layout.sums_offset + point * layout.partial_sum_count + part)] = (
                        value
                    )
            base += group_count

    @cuda.jit(device=True)
    def apply_selection(
        params: KernelParams, layout: Layout, buffers: RunBuffers, point: int
    ) -> bool:
        """Accept a winning trial. Return whether `point` is then below the threshold."""
        (floats, slots), value_index = buffers, uint32(layout.values_offset + point)
        value = (
            _sum_partial_sums(layout, floats, layout.sums_offset + point * layout.partial_sum_count)
            / params.tiles
        )
        is_accepted = math.isfinite(value) and (
            value < floats[value_index] or (accept_ties and value == floats[value_index])
        )
        if is_accepted:
            floats[value_index] = value
            slots[_locate_slot(point, ROW_OFFSET)] = _locate_trial_row(
                params.population, layout, slots, point
            )
        return floats[value_index] < params.threshold

    @cuda.jit(device=True)
    def run_generation(
        params: KernelParams,
        scale: Scale,
        layout: Layout,
        generation_params: GenerationParams,
        buffers: RunBuffers,
        trial_count: int,
    ) -> int:
        """Run one generation on the first `trial_count` points. Return whether one converged."""
        thread, thread_count, converged = cuda.threadIdx.x, cuda.blockDim.x, 0
        point = thread
        while point < trial_count:
            sample_slots(params, generation_params, buffers[1], point)
            point += thread_count
        cuda.syncthreads()
        first, batch_size = 0, 1 if in_place and generation_params.generation else trial_count
        while first < trial_count:
            evaluate_trials(
                params, scale, layout, generation_params, buffers, first, first + batch_size
            )
            cuda.syncthreads()
            point, thread_converged = first + thread, 0
            while point < first + batch_size:
                thread_converged |= apply_selection(params, layout, buffers, point)
                point += thread_count
            converged |= cuda.syncthreads_or(int32(thread_converged))
            first += batch_size
        return converged

    def advance_runs(
        params: KernelParams, scale: Scale, layout: Layout, runs: DeviceRuns, generation_count: int
    ) -> None:
        """Advance this thread block's run by up to `generation_count` generations."""
        run, slot_count = cuda.blockIdx.x, params.population * SLOTS_PER_POINT
        evaluations, to_threshold = runs.evaluations[run], runs.to_threshold[run]
        if evaluations == params.budget or (params.stop and to_threshold):
            return
        if uses_shared_memory:
            floats = cuda.shared.array(0, types.float64)
            slots = cuda.shared.array(0, types.int32)[uint32(2 * layout.size) :]
            if evaluations:
                _copy_cooperatively(runs.floats[run], floats, layout.size)
                _copy_cooperatively(runs.slots[run], slots, slot_count)
        else:
            floats, slots = runs.floats[run], runs.slots[run]
        seed, F = runs.seed[run], runs.F[run]
        crossover_limit = int64(math.ceil(runs.cr[run] * counter_rng.RESOLUTION))
        if not evaluations:
            _initialize_population(params, layout, seed, (floats, slots))
        cuda.syncthreads()

        first_generation = evaluations // params.population
        for generation_index in range(first_generation, first_generation + generation_count):
            crossover_stream = counter_rng.create_stream(
                seed, generation_index, counter_rng.CROSSOVER
            )
            generation_params = GenerationParams(
                seed,
                generation_index,
                F,
                crossover_limit,
                crossover_stream,
                counter_rng.create_stream(seed, generation_index, counter_rng.POSITION),
            )
            trial_count = min(params.population, params.budget - evaluations)
            evaluations += trial_count
            if (
                run_generation(
                    params, scale, layout, generation_params, (floats, slots), trial_count
                )
                and not to_threshold
            ):
                to_threshold = evaluations
            if evaluations == params.budget or (params.stop and to_threshold):
                break

        if cuda.threadIdx.x == 0:
            runs.best[run] = floats[
                layout.values_offset + _find_best_index(params.population, layout, floats)
            ]
            runs.evaluations[run], runs.to_threshold[run] = evaluations, to_threshold
        if uses_shared_memory:
            _copy_cooperatively(floats, runs.floats[run], layout.size)
            _copy_cooperatively(slots, runs.slots[run], slot_count)

    return advance_runs
