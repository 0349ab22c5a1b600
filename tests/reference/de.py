"""Reference DE, which consumes the same random numbers as the kernel but shares no code with it."""

import math

import numpy as np

from deatlas.problems.normalization import compute_errors

POSITION, DONOR, CROSSOVER, J_RAND = range(4)


def compute_splitmix(state, counter):
    """Return output number `counter` of SplitMix64, seeded with `state`."""
    z = (state + (counter + 1) * 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def draw_bits(seed, generation, purpose, counter):
    """Return the 64 random bits at `counter` in the stream of (seed, generation, purpose)."""
    return compute_splitmix(
        compute_splitmix(compute_splitmix(0, seed), 4 * generation + purpose), counter
    )


def draw_uniform(*key):
    return (draw_bits(*key) >> 11) / 2**53


def draw_index(count, *key):
    """Return a random integer in `range(count)`, for the arguments `key` of `draw_bits`."""
    return (draw_bits(*key) >> 16) * count >> 48


def build_mutant(de, F, x, values, i, seed, generation):
    candidates = [point for point in range(len(x)) if point != i]
    r = []
    for slot in range(min(5, len(candidates))):
        index = draw_index(len(candidates), seed, generation, DONOR, 5 * i + slot)
        r.append(x[candidates.pop(index) if de.donors == "distinct" else candidates[index]])
    best = x[np.argmin(values)]
    match de.strategy[:-3]:
        case "rand1":
            return r[0] + F * (r[1] - r[2])
        case "best1":
            return best + F * (r[0] - r[1])
        case "currenttobest1":
            return x[i] + F * ((best - x[i]) + (r[0] - r[1]))
        case "rand2":
            return r[0] + F * ((r[1] - r[2]) + (r[3] - r[4]))


def list_crossover_indices(de, cr, dim, i, seed, generation):
    """Return the coordinates that trial `i` takes from its mutant."""
    j_rand = draw_index(dim, seed, generation, J_RAND, i)
    is_below_cr = [draw_uniform(seed, generation, CROSSOVER, i * dim + d) < cr for d in range(dim)]
    if de.strategy.endswith("bin"):
        return [d for d in range(dim) if is_below_cr[d] or d == j_rand]
    indices = [j_rand]
    while len(indices) < dim and is_below_cr[len(indices)]:
        indices.append((indices[-1] + 1) % dim)
    return indices


def run_de(de, problem, stopping, F, cr, seed):
    """Return the best value, the evaluation count, and the evaluations to the threshold."""
    size, dim = de.population, problem.dim
    x = np.array(
        [draw_uniform(seed, 0, POSITION, counter) for counter in range(size * dim)]
    ).reshape(size, dim)
    values = np.array(
        [value if math.isfinite(value) else math.inf for value in compute_errors(problem, x)]
    )
    evaluations, generation = size, 0
    evaluations_to_threshold = evaluations if values.min() < stopping.threshold else 0
    while evaluations < stopping.budget and not (stopping.stop and evaluations_to_threshold):
        generation += 1
        donor_points, donor_values = (
            (x, values) if de.update == "in-place" else (x.copy(), values.copy())
        )
        for i in range(min(size, stopping.budget - evaluations)):
            v = build_mutant(de, F, donor_points, donor_values, i, seed, generation)
            trial = x[i].copy()
            for d in list_crossover_indices(de, cr, dim, i, seed, generation):
                if de.bounds == "clip" or 0 <= v[d] <= 1:
                    trial[d] = min(max(v[d], 0), 1)
                else:
                    trial[d] = draw_uniform(seed, generation, POSITION, i * dim + d)
            value = compute_errors(problem, trial[None])[0]
            evaluations += 1
            is_accepted = value < values[i] or (de.ties == "accept" and value == values[i])
            if is_accepted and math.isfinite(value):
                x[i], values[i] = trial, value
        if not evaluations_to_threshold and values.min() < stopping.threshold:
            evaluations_to_threshold = evaluations
    return values.min(), evaluations, evaluations_to_threshold
