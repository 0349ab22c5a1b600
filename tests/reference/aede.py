"""Reference L-SRTDE and L-AEDE, which consume the same random numbers as the optimised code."""

import math
from fractions import Fraction
from operator import itemgetter

import numpy as np

get_value = itemgetter(0)


class ReferenceSearch:
    """The state of an L-SRTDE search, whose members are (value, point) pairs."""

    def __init__(self, members, lower, upper, last_size, rng):
        self.top = sorted(members, key=get_value)
        self.front = list(self.top)
        self.first_size, self.last_size = len(members), last_size
        self.lower, self.upper, self.rng = lower, upper, rng
        self.memory, self.memory_index, self.cursor, self.success_rate = [1.0] * 5, 0, 0, 0.5

    def sample_index(self, weights, *excluded):
        """Sample an index with probability proportional to `weights`, rejecting `excluded`."""
        cumulative_weights = np.cumsum(weights) / np.sum(weights)
        while (index := int(np.searchsorted(cumulative_weights, self.rng.random()))) in excluded:
            pass
        return index

    def insert_into_front(self, member):
        self.front[self.cursor] = member
        self.cursor = (self.cursor + 1) % len(self.front)

    def build_trial(self, ranking):
        """Return a trial point, the value of its target, and its realised crossover rate."""
        rng, size, dim = self.rng, len(self.top), len(self.lower)
        i = self.sample_index(np.ones(size))
        a = self.sample_index(
            np.ones(max(2, int(0.7 * size * math.exp(-7 * self.success_rate)))), i
        )
        b = ranking[self.sample_index(np.exp(-3 * np.arange(size) / size), ranking.index(a))]
        e = self.sample_index(np.ones(size), a, b)
        F = rng.normal(0.4 + 0.25 * math.tanh(5 * self.success_rate), 0.02)
        cr = np.clip(rng.normal(self.memory[self.sample_index(np.ones(5))], 0.05), 0, 1)
        j_rand = self.sample_index(np.ones(dim))
        crossover_uniforms, redraw_uniforms = rng.random((dim, 2)).T
        crossover_mask = (crossover_uniforms < cr) | (np.arange(dim) == j_rand)
        base = self.front[i][1]
        mutant = base + F * (self.top[a][1] - base)
        mutant = mutant + F * (self.front[b][1] - self.top[e][1])
        outside = (mutant < self.lower) | (mutant > self.upper)
        mutant[outside] = (self.lower + redraw_uniforms * (self.upper - self.lower))[outside]
        return np.where(crossover_mask, mutant, base), self.front[i][0], crossover_mask.mean()

    def run_generation(self, f, evaluation_count, budget):
        """Run one generation on `f`, truncated at `budget`, and return the new evaluation count."""
        size, successes, improvements, cr_values = len(self.top), [], [], []
        ranking = sorted(range(size), key=lambda slot: self.front[slot][0])
        trial_count = min(size, budget - evaluation_count)
        for _ in range(trial_count):
            point, target_value, cr = self.build_trial(ranking)
            if (value := f(point)) <= target_value:
                successes.append((value, point))
                improvements.append(target_value - value)
                cr_values.append(cr)
                self.insert_into_front((value, point))
        self.success_rate, evaluation_count = (
            len(successes) / trial_count,
            evaluation_count + trial_count,
        )
        if successes:
            mean = (
                np.dot(improvements, np.square(cr_values)) / np.dot(improvements, cr_values)
                if any(improvements)
                else 1
            )
            self.memory[self.memory_index] = (self.memory[self.memory_index] + mean) / 2
            self.memory_index = (self.memory_index + 1) % 5
        size = int(
            self.first_size
            + (self.last_size - self.first_size) * Fraction(evaluation_count, budget)
        )
        survivors = sorted(range(len(self.front)), key=lambda slot: self.front[slot][0])[:size]
        self.front, self.cursor = (
            [self.front[slot] for slot in sorted(survivors)],
            self.cursor % size,
        )
        self.top = sorted(self.top + successes, key=get_value)[:size]
        return evaluation_count


def search_latent_space(f, search, reducer, budget, shrink, rng):
    """Spend `budget` evaluations in latent space, and return the best decoded members."""
    size = min(len(search.top), budget // 4)
    points = np.array([point for _, point in search.top])
    mean, sd = points.mean(axis=0), np.maximum(points.std(axis=0), 1e-12)
    codes = reducer.fit((points - mean) / sd)
    width = np.maximum(np.ptp(codes, axis=0), 1e-6)

    def decode(code):
        return np.clip(reducer.decode(code) * sd + mean, search.lower, search.upper)

    latent = ReferenceSearch(
        [(f(decode(code)), code) for code in codes[:size]],
        codes.min(axis=0) - 0.1 * width,
        codes.max(axis=0) + 0.1 * width,
        max(4, size // 4) if shrink else size,
        rng,
    )
    evaluation_count = size
    while evaluation_count < budget:
        evaluation_count = latent.run_generation(
            lambda code: f(decode(code)), evaluation_count, budget
        )
    return [(value, decode(code)) for value, code in latent.top[: max(1, len(points) // 4)]]


def run_cycles(f, search, reducer, evaluation_count, budget, cycle_budget, shrink, latent_rng):
    """Run L-AEDE's cycles, and return the number of surviving migrants in each."""
    survivor_counts = []
    while evaluation_count < budget:
        cycle = min(cycle_budget, budget - evaluation_count)
        end = evaluation_count + cycle
        latent_budget = int(
            cycle * min(Fraction(1, 10), (1 - Fraction(evaluation_count, budget)) / 4)
        )
        migrants = []
        if latent_budget // 4 >= 4:
            migrants = search_latent_space(f, search, reducer, latent_budget, shrink, latent_rng)
            evaluation_count += latent_budget
        while evaluation_count < end:
            evaluation_count = search.run_generation(f, evaluation_count, budget)
        search.top = sorted(search.top + migrants, key=get_value)[: len(search.top)]
        survivors = [
            migrant for migrant in migrants if any(migrant is member for member in search.top)
        ]
        for survivor in survivors:
            search.insert_into_front(survivor)
        survivor_counts.append(len(survivors))
    return survivor_counts
