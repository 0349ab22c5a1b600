"""Reference PSO, L-SHADE and CMA-ES on the unit cube, with the kernels' random numbers.

Each calls `f` on one point at a time, until `f` raises or `budget` generations have run.
"""

import math

import numpy as np
from reference.de import compute_splitmix, draw_bits, draw_index, draw_uniform

from deatlas.optimizers.counter_rng import _HALF_WIDTHS


def draw_uniform_matrix(seed, purpose, row_count, dim):
    return np.reshape(
        [draw_uniform(seed, 0, purpose, counter) for counter in range(row_count * dim)],
        (row_count, dim),
    )


def draw_packed_uniforms(seed, generation, purpose, *shape):
    """Return uniform numbers of `shape`, two from each 64-bit word."""
    words = [draw_bits(seed, generation, purpose, counter) for counter in range(math.prod(shape))]
    halves = [half / 2**31 for word in words for half in (word >> 33, word % 2**31)]
    return np.reshape(halves[: math.prod(shape)], shape)


def draw_normal(*key):
    """Return a standard normal number by the ziggurat method."""

    def draw_extra_uniform(index):
        return (compute_splitmix(word, index) >> 11) / 2**53

    word = draw_bits(*key)
    while True:
        layer, signed = word % 256, word - 2**64 * (word >= 2**63)
        x = (signed >> 11) / 2**52 * _HALF_WIDTHS[layer]
        if abs(x) < _HALF_WIDTHS[layer + 1]:
            return x
        if layer == 0:
            for counter in range(0, 1000, 2):
                excess = -math.log(1 - draw_extra_uniform(counter)) / _HALF_WIDTHS[1]
                if -2 * math.log(1 - draw_extra_uniform(counter + 1)) >= excess**2:
                    return math.copysign(_HALF_WIDTHS[1] + excess, x)
        low, high = (math.exp(-(width**2) / 2) for width in _HALF_WIDTHS[layer : layer + 2])
        if low + draw_extra_uniform(0) * (high - low) < math.exp(-x * x / 2):
            return x
        word = compute_splitmix(word, 1)


def run_pso(f, dim, seed, budget, settings):
    size, w, c, max_velocity = settings.population, settings.w, settings.c, settings.max_velocity
    x = draw_uniform_matrix(seed, 0, size, dim)
    v = (2 * draw_uniform_matrix(seed, 2, size, dim) - 1) * max_velocity
    personal_bests = x.copy()
    personal_best_values = [math.inf] * size
    global_best = x[0].copy()
    global_best_value = math.inf
    for generation in range(1, budget):
        for i in range(size):
            value = f(x[i])
            if value < personal_best_values[i]:
                personal_bests[i], personal_best_values[i] = x[i], value
            if value < global_best_value:
                global_best, global_best_value = x[i].copy(), value
        r1, r2 = draw_packed_uniforms(seed, generation, 1, 2, size, dim)
        v = np.clip(
            w * v + c * r1 * (personal_bests - x) + c * r2 * (global_best - x),
            -max_velocity,
            max_velocity,
        )
        x = x + v
        v[(x < 0) | (x > 1)] *= {"clip": 0, "rebound": -0.5}[settings.bounds]
        x = np.clip(x, 0, 1)


def round_half_up(number):
    return math.floor(number + 0.5)


def run_lshade(f, dim, seed, budget, settings):
    initial_size = settings.population
    x = list(draw_uniform_matrix(seed, 0, initial_size, dim))
    values, archive, evaluation_count = [f(point) for point in x], [], initial_size
    memory, slot = [(0.5, 0.5)] * settings.memory, 0
    for generation in range(1, budget):
        size = len(x)
        elite = np.argsort(values, kind="stable")[: max(2, round_half_up(settings.p * size))]
        crossover_uniforms, trials = draw_packed_uniforms(seed, generation, 2, size, dim), []
        for i in range(size):

            def sample_from(options, purpose, key=(seed, generation, 1), i=i):
                return options[draw_index(len(options), *key, 6 * i + purpose)]

            normals = (
                draw_normal(seed, generation, 3, (i << 20) + counter) for counter in range(1000)
            )
            mean_F, mean_cr = sample_from(memory, 0)
            cr, F = np.clip((mean_cr or 0) + 0.1 * next(normals), 0, 1), 0
            cr = 0 if mean_cr is None else cr
            while F <= 0:
                F = min(1, mean_F + 0.1 * (next(normals) / next(normals)))
            a = sample_from([j for j in range(size) if j != i], 3)
            b = sample_from([point for j, point in enumerate(x + archive) if j not in (i, a)], 4)
            mutant = x[i] + F * ((x[sample_from(elite, 2)] - x[i]) + (x[a] - b))
            mutant = np.where(mutant < 0, x[i] / 2, np.where(mutant > 1, (x[i] + 1) / 2, mutant))
            crossover_mask = crossover_uniforms[i] < cr
            crossover_mask[sample_from(range(dim), 1)] = True
            trials.append((np.where(crossover_mask, mutant, x[i]), F, cr))

        sums, archive_capacity = np.zeros(4), round_half_up(settings.archive * size)
        for i, (trial, F, cr) in enumerate(trials):
            value, evaluation_count = f(trial), evaluation_count + 1
            if value < values[i] and math.isfinite(improvement := values[i] - value):
                sums += (
                    improvement * F,
                    improvement * F * F,
                    improvement * cr,
                    improvement * cr * cr,
                )
            if value < values[i] and len(archive) < archive_capacity:
                archive.append(x[i])
            elif value < values[i] and archive_capacity:
                archive[draw_index(archive_capacity, seed, generation, 1, 6 * i + 5)] = x[i]
            if value <= values[i]:
                x[i], values[i] = trial, value
        if sums[0]:
            is_terminal = memory[slot][1] is None or not sums[2]
            memory[slot] = sums[1] / sums[0], None if is_terminal else sums[3] / sums[2]
            slot = (slot + 1) % settings.memory
        while len(x) > round_half_up(initial_size - (initial_size - 4) * evaluation_count / budget):
            worst = np.argsort(values, kind="stable")[-1]
            x[worst], values[worst] = x[-1], values[-1]
            del x[-1], values[-1]
        del archive[round_half_up(settings.archive * len(x)) :]


def run_cmaes(f, n, seed, budget, settings):
    """Run CMA-ES without restarts, in the tutorial's symbols, with pycma's offset 1/4 in `cmu`."""
    size, sigma = settings.population, settings.step
    w, mu = math.log((size + 1) / 2) - np.log(np.arange(1, size + 1)), size // 2
    mu_eff, mu_eff_negative = (part.sum() ** 2 / (part**2).sum() for part in (w[:mu], w[mu:]))
    cs, cc = (mu_eff + 2) / (n + mu_eff + 5), (4 + mu_eff / n) / (n + 4 + 2 * mu_eff / n)
    ds = 1 + 2 * max(0, math.sqrt((mu_eff - 1) / (n + 1)) - 1) + cs
    c1 = 2 / ((n + 1.3) ** 2 + mu_eff)
    cmu = min(1 - c1, 2 * (0.25 + mu_eff + 1 / mu_eff - 2) / ((n + 2) ** 2 + mu_eff))
    alpha = min(1 + c1 / cmu, 1 + 2 * mu_eff_negative / (mu_eff + 2), (1 - c1 - cmu) / (n * cmu))
    w = np.where(w > 0, w / w[:mu].sum(), settings.active * alpha * w / -w[mu:].sum())
    chi = math.sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n * n))
    m, ps, pc, C = draw_uniform_matrix(seed, 0, 1, n)[0], np.zeros(n), np.zeros(n), np.eye(n)
    for g in range(1, budget):
        A = np.linalg.cholesky(C)
        y = (
            np.reshape([draw_normal(seed, g, 1, counter) for counter in range(size * n)], (size, n))
            @ A.T
        )
        x = m + sigma * y
        values = np.array([f(point) for point in np.clip(x, 0, 1)])
        low, high = np.sort(values)[[size // 4, 3 * size // 4]]
        finite = values[np.isfinite(values)]
        spread = high - low if low < high < math.inf else np.ptp(finite) if finite.size else 0
        excess = np.mean((x - np.clip(x, 0, 1)) ** 2 / (sigma**2 * np.diag(C)), axis=1)
        # Among equal values, every positive weight gives the same order.
        y = y[np.argsort(values + (spread or 1) * excess, kind="stable")]
        mean_step = w[:mu] @ y[:mu]
        m = m + sigma * mean_step
        ps = (1 - cs) * ps + math.sqrt(cs * (2 - cs) * mu_eff) * np.linalg.solve(A, mean_step)
        sigma *= math.exp(cs / ds * (np.linalg.norm(ps) / chi - 1))
        h = np.linalg.norm(ps) / math.sqrt(1 - (1 - cs) ** (2 * g)) < (1.4 + 2 / (n + 1)) * chi
        pc = (1 - cc) * pc + h * math.sqrt(cc * (2 - cc) * mu_eff) * mean_step
        adjusted_weights = np.where(w > 0, w, w * n / (np.linalg.solve(A, y.T) ** 2).sum(axis=0))
        C *= 1 + c1 * (not h) * cc * (2 - cc) - c1 - cmu * w.sum()
        C += c1 * np.outer(pc, pc) + cmu * (adjusted_weights * y.T) @ y
