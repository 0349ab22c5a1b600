"""L-SHADE: DE with success-history adaptation and linear population size reduction.

Tanabe and Fukunaga, 2014.
"""

from typing import NamedTuple

import numpy as np

from deatlas.compiler.codegen.native_abi import PADDING
from deatlas.compiler.codegen.simd_intrinsics import LANES, broadcast, load, select, store
from deatlas.compiler.jit_cache import jit, jit_inline
from deatlas.optimizers import counter_rng
from deatlas.optimizers.populations import (
    allocate_points,
    argsort_smallest,
    copy_elements,
    draw_initial_points,
)
from deatlas.problems.tile_aggregation import call_evaluator

FINAL_POPULATION = 4
_INDICES, _CROSSOVER, _PARAMETERS = 1, 2, 3
# Once all successes had a cr of 0, a memory slot gives cr = 0 for the rest of the run.
_TERMINAL = -1.0


class LShadeParams(NamedTuple):
    dim: int
    seed: int
    budget: int
    population: int
    p: float = 0.11
    memory: int = 6
    archive: float = 2.6


class _State(NamedTuple):
    points: np.ndarray
    """The population, and from row `LShadeParams.population` on the archive."""
    values: np.ndarray
    trials: np.ndarray
    trial_values: np.ndarray
    F: np.ndarray
    cr: np.ndarray
    F_memory: np.ndarray
    cr_memory: np.ndarray
    crossover_uniforms: np.ndarray
    order: np.ndarray


@jit_inline
def _round_half_up(number: float) -> int:
    return int(number + 0.5)


@jit_inline
def _draw_parameters(params: LShadeParams, state: _State, generation: int, size: int) -> None:
    """Fill `state.F` and `state.cr` for `size` trials, each around a random memory slot."""
    index_stream = counter_rng.create_stream(params.seed, generation, _INDICES)
    parameter_stream = counter_rng.create_stream(params.seed, generation, _PARAMETERS)
    for point in range(size):
        slot = np.uint64(counter_rng.draw_index(index_stream, 6 * point, params.memory))
        address, cr_mean = point << 20, state.cr_memory[slot]
        cr = min(1.0, max(0.0, cr_mean + 0.1 * counter_rng.draw_normal(parameter_stream, address)))
        F = 0.0
        while not F > 0:
            # The ratio of two normal numbers has Cauchy's distribution.
            numerator = counter_rng.draw_normal(parameter_stream, address + 1)
            cauchy = numerator / counter_rng.draw_normal(parameter_stream, address + 2)
            F, address = state.F_memory[slot] + 0.1 * cauchy, address + 2
        state.F[point], state.cr[point] = min(F, 1.0), 0.0 if cr_mean == _TERMINAL else cr


@jit_inline
def _build_trials(
    params: LShadeParams, state: _State, generation: int, size: int, archive_size: int
) -> None:
    """Fill `state.trials` by current-to-pbest/1/bin.

    A coordinate that leaves the cube is set halfway between its parent's and the bound.
    """
    dim, points, crossover_uniforms = params.dim, state.points, state.crossover_uniforms
    pbest_count = max(2, _round_half_up(params.p * size))
    argsort_smallest(state.values[:size], state.order[:pbest_count])
    index_stream = counter_rng.create_stream(params.seed, generation, _INDICES)
    counter_rng.fill_uniform(
        counter_rng.create_stream(params.seed, generation, _CROSSOVER),
        crossover_uniforms,
        size * dim,
    )
    for point in range(size):
        j_rand = counter_rng.draw_index(index_stream, 6 * point + 1, dim)
        crossover_uniforms[np.uint64(point * dim + j_rand)] = -1.0
    zero, half, one = broadcast(0.0), broadcast(0.5), broadcast(1.0)
    for point in range(size):
        best = state.order[
            np.uint64(counter_rng.draw_index(index_stream, 6 * point + 2, pbest_count))
        ]
        a = counter_rng.draw_index(index_stream, 6 * point + 3, size - 1)
        a += a >= point
        b = counter_rng.draw_index(index_stream, 6 * point + 4, size + archive_size - 2)
        b += b >= min(a, point)
        b += b >= max(a, point)
        b += (b >= size) * (params.population - size)
        F, cr = broadcast(state.F[point]), broadcast(state.cr[point])
        for offset in range(0, dim, LANES):
            parent = load(points, point * dim + offset)
            difference = load(points, a * dim + offset) - load(points, b * dim + offset)
            mutant = parent + F * ((load(points, best * dim + offset) - parent) + difference)
            mutant = select(mutant < zero, half * parent, mutant)
            mutant = select(one < mutant, half * (parent + one), mutant)
            is_from_mutant = load(crossover_uniforms, point * dim + offset) < cr
            store(state.trials, point * dim + offset, select(is_from_mutant, mutant, parent))


@jit_inline
def _update_memory(state: _State, size: int, slot: int) -> bool:
    """Store the Lehmer means of the successful F and cr in `slot`, weighted by improvement.

    Returns false, and changes nothing, if no trial succeeded.
    """
    F_sum = F_squares = cr_sum = cr_squares = 0.0
    for point in range(size):
        improvement = state.values[point] - state.trial_values[point]
        # Replacing a parent whose value is infinite gives no usable weight.
        improvement = improvement if (improvement > 0) & (improvement < 1e300) else 0.0
        F, cr = state.F[point], state.cr[point]
        F_sum, F_squares = F_sum + improvement * F, F_squares + improvement * F * F
        cr_sum, cr_squares = cr_sum + improvement * cr, cr_squares + improvement * cr * cr
    if F_sum == 0:
        return False
    is_terminal = state.cr_memory[slot] == _TERMINAL or cr_sum == 0
    state.F_memory[slot] = F_squares / F_sum
    state.cr_memory[slot] = _TERMINAL if is_terminal else cr_squares / cr_sum
    return True


@jit_inline
def _select_survivors(
    params: LShadeParams, state: _State, generation: int, size: int, archive_size: int
) -> int:
    """Replace parents by trials that are no worse, archive them, and return the archive size.

    A strictly worse parent enters the archive, at a random index if that is full.
    """
    dim, points, archive_capacity = params.dim, state.points, _round_half_up(params.archive * size)
    index_stream = counter_rng.create_stream(params.seed, generation, _INDICES)
    for point in range(size):
        value = state.trial_values[point]
        if value <= state.values[point]:
            if value < state.values[point] and archive_capacity:
                archive_index = (
                    archive_size
                    if archive_size < archive_capacity
                    else counter_rng.draw_index(index_stream, 6 * point + 5, archive_capacity)
                )
                copy_elements(
                    points, point * dim, points, (params.population + archive_index) * dim, dim
                )
                archive_size = min(archive_capacity, archive_size + 1)
            state.values[point] = value
            copy_elements(state.trials, point * dim, points, point * dim, dim)
    return archive_size


@jit_inline
def _remove_worst(state: _State, size: int, dim: int) -> None:
    """Overwrite the worst of the first `size` points with the last of them."""
    worst, worst_value = 0, state.values[0]
    for point in range(size):
        if state.values[point] >= worst_value:
            worst, worst_value = point, state.values[point]
    state.values[worst] = state.values[size - 1]
    copy_elements(state.points, (size - 1) * dim, state.points, worst * dim, dim)


@jit
def search(evaluator: int, params: LShadeParams) -> np.ndarray:
    """Run L-SHADE on the unit cube, and return the best point unless `evaluator` ends the run."""
    dim, size = params.dim, params.population
    state = _State(
        points=allocate_points(size + _round_half_up(params.archive * size), dim),
        values=np.zeros(size + PADDING),
        trials=draw_initial_points(params.seed, size, dim),
        trial_values=np.full(size + PADDING, np.inf),
        F=np.empty(size),
        cr=np.empty(size),
        F_memory=np.full(params.memory, 0.5),
        cr_memory=np.full(params.memory, 0.5),
        crossover_uniforms=allocate_points(size, dim),
        order=np.zeros(size, np.int64),
    )
    copy_elements(state.trials, 0, state.points, 0, size * dim)
    evaluation_count, generation, archive_size, slot = size, 0, 0, 0
    is_running = call_evaluator(evaluator, state.points, size, state.values) < 0
    while is_running and evaluation_count < params.budget:
        generation += 1
        _draw_parameters(params, state, generation, size)
        _build_trials(params, state, generation, size, archive_size)
        count = min(size, params.budget - evaluation_count)
        if call_evaluator(evaluator, state.trials, count, state.trial_values) >= 0:
            break
        state.trial_values[count:size] = np.inf
        evaluation_count += count
        if _update_memory(state, size, slot):
            slot = (slot + 1) % params.memory
        archive_size = _select_survivors(params, state, generation, size, archive_size)
        reduction = (params.population - FINAL_POPULATION) * evaluation_count / params.budget
        while size > _round_half_up(params.population - reduction):
            _remove_worst(state, size, dim)
            size -= 1
        archive_size = min(archive_size, _round_half_up(params.archive * size))
    argsort_smallest(state.values[:size], state.order[:1])
    return state.points[state.order[0] * dim :][:dim]
