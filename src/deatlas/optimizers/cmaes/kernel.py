"""CMA-ES as in Hansen's tutorial (2016), with pycma's `c_mu`, restarted whenever it stalls.

Steps are drawn through the Cholesky factor of the covariance, not its eigenvectors. That gives the
same distribution at a fraction of the cost (Krause, Arbonès and Igel, 2016).
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from deatlas.compiler.codegen.native_abi import PADDING
from deatlas.compiler.codegen.simd_intrinsics import LANES, Vector, broadcast, load, select, store
from deatlas.compiler.jit_cache import jit, jit_inline
from deatlas.optimizers import counter_rng
from deatlas.optimizers.kernel_optimizer import KernelRun
from deatlas.optimizers.populations import allocate_points, argsort_smallest, copy_elements
from deatlas.problems.tile_aggregation import call_evaluator

MAX_POPULATION = 4096
_STEPS = 1
_LANE_INDICES = np.arange(LANES, dtype=float)
_TOLERANCE, _HISTORY_LENGTH = 1e-12, 20_000


class Rates(NamedTuple):
    """The recombination weights and learning rates of CMA-ES, from Table 1 of the tutorial.

    pycma's offset of 1/4 is added in the numerator of `c_mu`.
    """

    weights: np.ndarray
    """For each rank. The worse half's are negative or 0."""
    mu_eff: float
    c_sigma: float
    d_sigma: float
    c_c: float
    c_1: float
    c_mu: float
    decay: float


class _State(NamedTuple):
    """The distribution and buffers of a run. A matrix is flat, with rows padded to `width`."""

    dim: int
    width: int
    mean: np.ndarray
    sigma_path: np.ndarray
    path: np.ndarray
    covariance: np.ndarray
    """Only its upper triangle is updated."""
    factor: np.ndarray
    """The upper triangular U of the covariance U'U."""
    z: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    """The recombination weight of each point of this generation."""
    scaled: np.ndarray
    """Scratch space."""


def compute_default_population(dim: int) -> int:
    """Return the tutorial's population size, 4 + 3 ln D."""
    return 4 + int(3 * math.log(dim))


@lru_cache(maxsize=64)
def compute_rates(dim: int, size: int, active: bool) -> Rates:
    """Return weights and learning rates for `size` points; `active` adds negative weights."""
    raw_weights = [
        math.log((size + 1) / 2) - math.log(rank_index + 1) for rank_index in range(size)
    ]
    positive_weights, negative_weights = raw_weights[: size // 2], raw_weights[size // 2 :]
    mu_eff, mu_eff_negative = (
        math.fsum(half) ** 2 / math.fsum(w * w for w in half)
        for half in (positive_weights, negative_weights)
    )
    c_sigma = (mu_eff + 2) / (dim + mu_eff + 5)
    c_1 = 2 / ((dim + 1.3) ** 2 + mu_eff)
    c_mu = min(1 - c_1, 2 * (mu_eff - 1.75 + 1 / mu_eff) / ((dim + 2) ** 2 + mu_eff))
    limits = 1 + c_1 / c_mu, 1 + 2 * mu_eff_negative / (mu_eff + 2), (1 - c_1 - c_mu) / (dim * c_mu)
    negative_scale = min(limits) if active else 0.0
    return Rates(
        weights=np.append(
            np.divide(positive_weights, math.fsum(positive_weights)),
            np.divide(negative_weights, -math.fsum(negative_weights)) * negative_scale,
        ),
        mu_eff=mu_eff,
        c_sigma=c_sigma,
        d_sigma=1 + 2 * max(0, math.sqrt((mu_eff - 1) / (dim + 1)) - 1) + c_sigma,
        c_c=(4 + mu_eff / dim) / (dim + 4 + 2 * mu_eff / dim),
        c_1=c_1,
        c_mu=c_mu,
        decay=1 - c_1 - c_mu * (1 - negative_scale),
    )


@jit_inline
def _combine_rows(
    coefficients: np.ndarray,
    first: int,
    stride: int,
    rows: np.ndarray,
    offset: int,
    width: int,
    count: int,
) -> Vector:
    """Return the weighted sum of `count` of `rows`, for one vector of columns from `offset`.

    The weight of a row is `coefficients[first + row * stride]`.
    """
    total = broadcast(0.0)
    for row in range(count):
        total = total + broadcast(coefficients[np.uint64(first + row * stride)]) * load(
            rows, row * width + offset
        )
    return total


@jit_inline
def _sample_points(state: _State, stream_state: int, sigma: float, points: np.ndarray) -> bool:
    """Sample a generation into `points`, clipped to the cube. Return whether any was clipped."""
    dim, width, size = state.dim, state.width, state.weights.size
    for point in range(size):
        for axis in range(dim):
            state.z[np.uint64(point * width + axis)] = counter_rng.draw_normal(
                stream_state, point * dim + axis
            )
    for point in range(size):
        for offset in range(0, dim, LANES):
            y = _combine_rows(
                state.z, point * width, 1, state.factor, offset, width, min(dim, offset + LANES)
            )
            store(state.y, point * width + offset, y)
            store(points, point * dim + offset, load(state.mean, offset) + broadcast(sigma) * y)
    has_clipped = False
    for offset in range(size * dim):
        has_clipped |= (points[offset] < 0) | (points[offset] > 1)
        points[offset] = min(1.0, max(0.0, points[offset]))
    return has_clipped


@jit_inline
def _compute_value_spread(values: np.ndarray, order: np.ndarray) -> float:
    """Return the interquartile range, or the finite values' range if that is 0 or not finite."""
    spread = values[order[3 * order.size // 4]] - values[order[order.size // 4]]
    if 0 < spread < np.inf:
        return spread
    last = order.size - 1
    while last and values[order[last]] == np.inf:
        last -= 1
    return values[order[last]] - values[order[0]]


@jit_inline
def _apply_bound_penalty(
    state: _State, sigma: float, values: np.ndarray, order: np.ndarray
) -> None:
    """Recompute `order` with a penalty for leaving the cube, scaled to the values and steps."""
    dim, width, size = state.dim, state.width, order.size
    spread = _compute_value_spread(values, order)
    weight = spread / (dim * sigma * sigma)
    penalized = state.scaled[:size]
    for point in range(size):
        total = 0.0
        for axis in range(dim):
            unclipped = state.mean[axis] + sigma * state.y[np.uint64(point * width + axis)]
            if not 0 <= unclipped <= 1:
                total += max(-unclipped, unclipped - 1) ** 2 / state.covariance[axis * width + axis]
        if spread > 0:
            # `weight` may have overflowed, and infinity times 0 is NaN.
            penalized[point] = values[point] + (weight * total if total else 0.0)
        else:  # all finite values are equal, so the excess alone ranks them
            penalized[point] = total if values[point] < np.inf else np.inf
    argsort_smallest(penalized, order)


@jit_inline
def _compute_squared_norm(vectors: np.ndarray, first: int, dim: int) -> float:
    """Return the squared norm of `vectors[first : first + dim]`."""
    total = 0.0
    for offset in range(first, first + dim):
        total += vectors[np.uint64(offset)] ** 2
    return total


@jit_inline
def _update_mean_and_paths(
    state: _State, rates: Rates, sigma: float, bias_correction: float
) -> tuple[float, bool]:
    """Update the mean and both evolution paths. Return the new sigma and a stall flag.

    The flag is the tutorial's h_sigma = 0, which suspends the input to `state.path`.
    """
    dim, width, size, coefficients = state.dim, state.width, state.weights.size, state.scaled
    for point in range(size):
        coefficients[point] = max(state.weights[point], 0.0)
    gain = broadcast(math.sqrt(rates.c_sigma * (2 - rates.c_sigma) * rates.mu_eff))
    for offset in range(0, dim, LANES):
        z = _combine_rows(coefficients, 0, 1, state.z, offset, width, size)
        store(
            state.sigma_path,
            offset,
            broadcast(1 - rates.c_sigma) * load(state.sigma_path, offset) + gain * z,
        )
    expected_norm = math.sqrt(dim) * (1 - 1 / (4 * dim) + 1 / (21 * dim * dim))
    length = math.sqrt(_compute_squared_norm(state.sigma_path, 0, dim)) / expected_norm
    is_path_stalled = length >= (1.4 + 2 / (dim + 1)) * math.sqrt(bias_correction)
    gain = broadcast(
        0.0 if is_path_stalled else math.sqrt(rates.c_c * (2 - rates.c_c) * rates.mu_eff)
    )
    for offset in range(0, dim, LANES):
        y = _combine_rows(coefficients, 0, 1, state.y, offset, width, size)
        store(state.mean, offset, load(state.mean, offset) + broadcast(sigma) * y)
        store(state.path, offset, broadcast(1 - rates.c_c) * load(state.path, offset) + gain * y)
    return sigma * math.exp(rates.c_sigma / rates.d_sigma * (length - 1)), is_path_stalled


@jit_inline
def _adapt_covariance(state: _State, rates: Rates, is_path_stalled: bool) -> None:
    """Apply the rank-one and rank-mu updates to `state.covariance`."""
    dim, width, size = state.dim, state.width, state.weights.size
    for point in range(size):
        weight = rates.c_mu * state.weights[point]
        if weight < 0:
            weight *= dim / _compute_squared_norm(state.z, point * width, dim)
        for offset in range(point * width, point * width + dim, LANES):
            store(state.scaled, offset, broadcast(weight) * load(state.y, offset))
    decay = broadcast(rates.decay + is_path_stalled * rates.c_1 * rates.c_c * (2 - rates.c_c))
    for row in range(dim):
        path_term = broadcast(rates.c_1 * state.path[row])
        for offset in range(row - row % LANES, dim, LANES):
            decayed = decay * load(state.covariance, row * width + offset) + path_term * load(
                state.path, offset
            )
            rank_mu_term = _combine_rows(state.scaled, row, width, state.y, offset, width, size)
            store(state.covariance, row * width + offset, decayed + rank_mu_term)


@jit_inline
def _factorize_covariance(state: _State) -> bool:
    """Write the Cholesky factor to `state.factor`. Return False for a singular covariance."""
    dim, width, factor = state.dim, state.width, state.factor
    for row in range(dim):
        first, diagonal = row - row % LANES, np.uint64(row * width + row)
        for offset in range(first, dim, LANES):
            inner_product = _combine_rows(factor, row, width, factor, offset, width, row)
            store(
                factor,
                row * width + offset,
                load(state.covariance, row * width + offset) - inner_product,
            )
        if not factor[diagonal] > 1e-14 * state.covariance[diagonal]:
            return False
        scale = broadcast(1 / math.sqrt(factor[diagonal]))
        for offset in range(first, dim, LANES):
            upper = broadcast(row - offset - 0.5) < load(_LANE_INDICES, 0)
            scaled = select(upper, scale * load(factor, row * width + offset), broadcast(0.0))
            store(factor, row * width + offset, scaled)
    return True


@jit_inline
def _is_step_degenerate(state: _State, sigma: float, step: float) -> bool:
    """Return whether the steps have vanished or diverged, or a coordinate can no longer move."""
    max_step, is_axis_stuck = 0.0, False
    for axis in range(state.dim):
        spread = sigma * math.sqrt(state.covariance[axis * state.width + axis])
        max_step = max(max_step, spread, sigma * abs(state.path[axis]))
        is_axis_stuck |= state.mean[axis] + 0.2 * spread == state.mean[axis]
    return is_axis_stuck or not _TOLERANCE * step < max_step < 1e4


@jit_inline
def _is_flat(bests: np.ndarray, worst: float) -> bool:
    """Return whether `bests` are equal, or they and `worst` agree to a relative tolerance."""
    low, high = bests[0], bests[0]
    for value in bests:
        low, high = min(low, value), max(high, value)
    return low == high or max(high, worst) - low <= _TOLERANCE * abs(low)


@jit_inline
def _compute_median(values: np.ndarray) -> float:
    """Return the median of `values`, which for an even count is the upper middle element."""
    order = np.empty(values.size // 2 + 1, np.int64)
    argsort_smallest(values, order)
    return values[order[-1]]


@jit_inline
def _is_stagnant(history: np.ndarray, window: int) -> bool:
    """Return whether the last 30% of `window` entries of `history` are no better than the first."""
    segment_length = 3 * window // 10
    return _compute_median(history[-segment_length:]) >= _compute_median(
        history[-window:][:segment_length]
    )


@jit
def search(
    evaluator: int,
    seed: int,
    generation: int,
    budget: int,
    mean: np.ndarray,
    step: float,
    rates: Rates,
) -> tuple[int, int]:
    """Run CMA-ES without restarts, from a `mean` whose NaN coordinates are drawn at random.

    Returns the last generation's number, and the number of evaluations, which is `budget` if
    `evaluator` has ended the run.
    """
    dim, size = mean.size, rates.weights.size
    width = -(-dim // LANES) * LANES
    matrices, rows = np.zeros((2, dim * width)), np.zeros((3, size * width))
    vectors = np.zeros((3, width))
    state = _State(
        dim,
        width,
        vectors[0],
        vectors[1],
        vectors[2],
        matrices[0],
        matrices[1],
        rows[0],
        rows[1],
        np.empty(size),
        rows[2],
    )
    for axis in range(dim):
        random_coordinate = counter_rng.draw_uniform(
            counter_rng.create_stream(seed, generation, counter_rng.POSITION), axis
        )
        state.mean[axis] = random_coordinate if np.isnan(mean[axis]) else mean[axis]
        state.covariance[axis * width + axis] = state.factor[axis * width + axis] = 1.0
    points, values, order = (
        allocate_points(size, dim),
        np.empty(size + PADDING),
        np.empty(size, np.int64),
    )
    bests, medians, history_length = np.empty(2 * _HISTORY_LENGTH), np.empty(2 * _HISTORY_LENGTH), 0
    flat_window = 10 + math.ceil(30 * dim / size)
    factorization_interval = max(1, int(1 / (10 * dim * (rates.c_1 + rates.c_mu))))
    sigma, initial_bias, iteration = step, 1.0, 0

    while iteration * size < budget:
        iteration += 1
        has_clipped = _sample_points(
            state, counter_rng.create_stream(seed, generation + iteration, _STEPS), sigma, points
        )
        if call_evaluator(evaluator, points, size, values) >= 0:
            return generation + iteration, budget
        argsort_smallest(values[:size], order)
        best, median, worst = values[order[0]], values[order[size // 2]], values[order[-1]]
        if has_clipped:
            _apply_bound_penalty(state, sigma, values, order)
        for rank_index in range(size):
            state.weights[order[rank_index]] = rates.weights[rank_index]
        initial_bias *= (1 - rates.c_sigma) ** 2 * (initial_bias > 1e-20)
        sigma, is_path_stalled = _update_mean_and_paths(state, rates, sigma, 1 - initial_bias)
        _adapt_covariance(state, rates, is_path_stalled)
        if (
            iteration % factorization_interval == 0 and not _factorize_covariance(state)
        ) or _is_step_degenerate(state, sigma, step):
            break

        if history_length == bests.size:
            history_length = _HISTORY_LENGTH
            copy_elements(bests, history_length, bests, 0, history_length)
            copy_elements(medians, history_length, medians, 0, history_length)
        bests[history_length], medians[history_length] = best, median
        history_length += 1
        if history_length >= flat_window and _is_flat(
            bests[history_length - flat_window : history_length], worst
        ):
            break
        window = min(_HISTORY_LENGTH, max(110 + flat_window, iteration // 5))
        is_check_due = iteration >= window and iteration % (window // 4) == 0
        if (
            is_check_due
            and _is_stagnant(bests[:history_length], window)
            and _is_stagnant(medians[:history_length], window)
        ):
            break
    return generation + iteration, iteration * size


def search_with_restarts(
    run: KernelRun, size: float, step: float, growth: float, active: bool
) -> None:
    """Restart `search` from random points until the budget ends, multiplying `size` by `growth`."""
    generation, remaining_budget, random_mean = 0, run.budget, np.full(run.dim, np.nan)
    while remaining_budget > 0:
        rates = compute_rates(run.dim, round(size), active)
        generation, evaluation_count = search(
            run.evaluator, run.seed, generation, remaining_budget, random_mean, step, rates
        )
        remaining_budget, size = (
            remaining_budget - evaluation_count,
            min(size * growth, MAX_POPULATION),
        )
