"""L-SRTDE: V. Stanovov and E. Semenkin, IEEE CEC 2024. docs/aede.md describes each step.

A trial depends on the successes of earlier trials, so a generation cannot be evaluated as a batch.
Its random numbers do not depend on them and are generated in advance, which leaves one short
compiled call between two evaluations.
"""

import math
from collections.abc import Callable

import numpy as np

from deatlas.compiler.jit_cache import jit, jit_inline
from deatlas.optimizers.lsrtde.optimizers import MIN_POPULATION, LSrtde
from deatlas.optimizers.objective import Objective

_POPULATION_PER_DIM = 20
_MEMORY_SIZE = 5
_RANK_PRESSURE = 3.0
_F_STD, _CR_STD = 0.02, 0.05

# The first axis of `points` and `values`: the most recent successes, the best points, and this
# generation's trials.
_FRONT, _BEST, _TRIALS = range(3)
# The columns of `trial_params`, which has a row per trial. A failed trial has a negative
# improvement.
_TARGET, _ELITE, _RANKED, _RANDOM, _F, _CR, _IMPROVEMENT = range(7)


def run_lsrtde(objective: Objective, settings: LSrtde, rng: np.random.Generator) -> None:
    """Minimise `objective` with L-SRTDE until its budget is exhausted."""
    search = initialize_search(objective, settings, rng)
    while objective.remaining_budget:
        search.run_generation(objective.evaluate_in_box, objective.evaluations, objective.budget)


def initialize_search(
    objective: Objective, settings: LSrtde, rng: np.random.Generator
) -> SearchState:
    """Evaluate the initial sample, and return a search that starts from its best points."""
    size = settings.population or _POPULATION_PER_DIM * objective.dim
    if settings.sample is None:
        points = objective.sample_uniform(rng, size)
    else:
        # scipy.stats has a Latin hypercube too, but takes longer to import than a run takes.
        strata = rng.permuted(np.indices((settings.sample, objective.dim))[0], axis=0)
        unit_points = (strata + rng.random(strata.shape)) / settings.sample
        points = objective.lower + unit_points * (objective.upper - objective.lower)
    points, size = objective.clip(points), min(size, len(points))
    box = np.array([objective.lower, objective.upper])
    sizes = size, MIN_POPULATION if settings.shrink else size
    return SearchState(points, objective.evaluate_batch(points), box, sizes, rng)


class SearchState:
    """The populations and adaptive parameters of one L-SRTDE search.

    Args:
        points: Evaluated points, of which the best become the initial population.
        values: Their objective values.
        box: The lower bounds in row 0, and the upper bounds in row 1.
        sizes: The initial and the final population size.
        rng: The source of random numbers.
    """

    def __init__(
        self,
        points: np.ndarray,
        values: np.ndarray,
        box: np.ndarray,
        sizes: tuple[int, int],
        rng: np.random.Generator,
    ) -> None:
        self.size = sizes[0]
        best_indices = np.argsort(values, kind="stable")[: self.size]
        self._points = np.array([points[best_indices]] * 3)
        self._values = np.array([values[best_indices]] * 3)
        self._trials = list(self._points[_TRIALS])
        self._trial_params = np.empty((self.size, _IMPROVEMENT + 1))
        self._box, self._sizes, self._rng = box, sizes, rng
        self._cr_memory, self._memory_write_count = np.ones(_MEMORY_SIZE), 0
        self._success_rate = 0.5
        self._cursor = 0

    @property
    def points(self) -> np.ndarray:
        """A view of the population of best points, in ascending order of value."""
        return self._points[_BEST, : self.size]

    @property
    def values(self) -> np.ndarray:
        return self._values[_BEST, : self.size]

    def run_generation(
        self, evaluate: Callable[[np.ndarray], float], evaluation_count: int, budget: int
    ) -> int:
        """Run a generation, shrink the population, adapt cr, and return the new evaluation count.

        The generation is truncated at `budget`.
        """
        size, cursor, box = self.size, self._cursor, self._box
        trial_count = min(size, budget - evaluation_count)
        points, values, trial_params = self._points, self._values, self._trial_params[:trial_count]
        _sample_generation(
            points, values, trial_params, box, size, self._success_rate, self._cr_memory, self._rng
        )
        for trial, point in enumerate(self._trials[:trial_count]):
            cursor = _select_and_build_next(
                points, values, trial_params, box, size, cursor, trial, evaluate(point)
            )

        initial_size, final_size = self._sizes
        self.size = (
            initial_size + (final_size - initial_size) * (evaluation_count + trial_count) // budget
        )
        self._cursor = cursor % self.size
        success_count, mean_cr = _finish_generation(points, values, trial_params, size, self.size)
        self._success_rate = success_count / trial_count
        if success_count:
            memory_index = self._memory_write_count % _MEMORY_SIZE
            self._cr_memory[memory_index] = (self._cr_memory[memory_index] + mean_cr) / 2
            self._memory_write_count += 1
        return evaluation_count + trial_count

    def merge_migrants(self, points: np.ndarray, values: np.ndarray) -> int:
        """Merge `points`, sorted by `values`, into the best points, and return how many survive.

        The survivors also enter the front population, as successful trials do.
        """
        order = np.argsort(np.concatenate([self.values, values]), kind="stable")[: self.size]
        survivor_count = int((order >= self.size).sum())
        slots = (self._cursor + np.arange(survivor_count)) % self.size
        for populations, migrants in ((self._points, points), (self._values, values)):
            populations[_BEST, : self.size] = np.concatenate(
                [populations[_BEST, : self.size], migrants]
            )[order]
            populations[_FRONT, slots] = migrants[:survivor_count]
        self._cursor = (self._cursor + survivor_count) % self.size
        return survivor_count


@jit
def _argsort_stable(values: np.ndarray) -> np.ndarray:
    return np.argsort(values, kind="mergesort")


@jit_inline
def _copy_point(source: np.ndarray, destination: np.ndarray) -> None:
    # numba's slice assignment is slower, both to compile and to run.
    for index in range(len(source)):
        destination[index] = source[index]


@jit_inline
def _build_trial(points: np.ndarray, trial_params: np.ndarray, box: np.ndarray, trial: int) -> None:
    """Apply mutation and crossover for `trial`, overwriting its row of `points[_TRIALS]`.

    The row must hold what `_sample_generation` stored.
    """
    target, elite = np.uintp(trial_params[trial, _TARGET]), np.uintp(trial_params[trial, _ELITE])
    ranked_donor = np.uintp(trial_params[trial, _RANKED])
    random_donor = np.uintp(trial_params[trial, _RANDOM])
    F, row = trial_params[trial, _F], np.uintp(trial)
    for axis in range(points.shape[2]):
        base, replacement = points[_FRONT, target, axis], points[_TRIALS, row, axis]
        mutant = base + F * (points[_BEST, elite, axis] - base)
        mutant += F * (points[_FRONT, ranked_donor, axis] - points[_BEST, random_donor, axis])
        is_in_box = (box[0, axis] <= mutant) & (mutant <= box[1, axis])
        points[_TRIALS, row, axis] = (
            base if math.isnan(replacement) else mutant if is_in_box else replacement
        )


@jit
def _sample_generation(
    points: np.ndarray,
    values: np.ndarray,
    trial_params: np.ndarray,
    box: np.ndarray,
    size: int,
    success_rate: float,
    cr_memory: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Generate all random numbers of a generation, and build its first trial.

    A trial's row gets NaN where it inherits its target's coordinate, and elsewhere the uniform
    coordinate that replaces a mutant outside the box.
    """
    dim = points.shape[2]
    mean_F = 0.4 + 0.25 * math.tanh(5 * success_rate)
    elite_count = max(2, int(0.7 * size * math.exp(-7 * success_rate)))
    sorted_indices = _argsort_stable(values[_FRONT, :size])
    for trial in range(len(trial_params)):
        target = elite = int(rng.random() * size)
        while elite == target:
            elite = int(rng.random() * elite_count)
        ranked_donor = random_donor = elite
        while ranked_donor == elite:
            # Inverts the distribution in which rank k has the weight exp(-pressure k / size).
            relative_rank = (
                -math.log(1 + rng.random() * math.expm1(-_RANK_PRESSURE)) / _RANK_PRESSURE
            )
            ranked_donor = sorted_indices[min(int(relative_rank * size), size - 1)]
        while random_donor in (elite, ranked_donor):
            random_donor = int(rng.random() * size)
        F = -1.0
        while not 0 <= F <= 1:
            F = mean_F + _F_STD * rng.standard_normal()
        # Clipping this to [0, 1] would change no comparison below.
        cr = cr_memory[int(rng.random() * len(cr_memory))] + _CR_STD * rng.standard_normal()
        j_rand, crossover_count = int(rng.random() * dim), 0
        for axis in range(dim):
            takes_mutant = (rng.random() < cr) | (axis == j_rand)
            low, high = box[0, axis], box[1, axis]
            replacement = min(low + rng.random() * (high - low), high)
            points[_TRIALS, trial, axis] = replacement if takes_mutant else math.nan
            crossover_count += takes_mutant
        trial_params[trial, _TARGET], trial_params[trial, _ELITE] = target, elite
        trial_params[trial, _RANKED], trial_params[trial, _RANDOM] = ranked_donor, random_donor
        trial_params[trial, _F], trial_params[trial, _CR] = F, crossover_count / dim
    _build_trial(points, trial_params, box, 0)


@jit(nogil=False)
def _select_and_build_next(
    points: np.ndarray,
    values: np.ndarray,
    trial_params: np.ndarray,
    box: np.ndarray,
    size: int,
    cursor: int,
    trial: int,
    value: float,
) -> int:
    """Apply selection to `trial`, build the next trial, and return the next front index."""
    target_value = values[_FRONT, int(trial_params[trial, _TARGET])]
    values[_TRIALS, trial], trial_params[trial, _IMPROVEMENT] = value, -1
    if value <= target_value and value < math.inf:
        # An infinite improvement carries no information about the crossover rate.
        trial_params[trial, _IMPROVEMENT] = (
            target_value - value if target_value - value < math.inf else 0
        )
        _copy_point(points[_TRIALS, trial], points[_FRONT, cursor])
        values[_FRONT, cursor] = value
        cursor = (cursor + 1) % size
    if trial + 1 < len(trial_params):
        _build_trial(points, trial_params, box, trial + 1)
    return cursor


@jit_inline
def _compute_lehmer_mean(cr_values: np.ndarray, improvements: np.ndarray) -> float:
    """Return the Lehmer mean of `cr_values`, weighted by the positive `improvements`, or else 1."""
    max_improvement = square_sum = linear_sum = 0.0
    for improvement in improvements:
        max_improvement = max(max_improvement, improvement)
    for trial in range(len(improvements)):
        if improvements[trial] > 0:
            weighted_cr = improvements[trial] / max_improvement * cr_values[trial]
            linear_sum = linear_sum + weighted_cr
            square_sum = square_sum + weighted_cr * cr_values[trial]
    return square_sum / linear_sum if linear_sum else 1.0


@jit
def _finish_generation(
    points: np.ndarray, values: np.ndarray, trial_params: np.ndarray, size: int, new_size: int
) -> tuple[int, float]:
    """Merge successes into the best points and shrink to `new_size`; return their count and cr.

    The cr is the weighted Lehmer mean over the successful trials.
    """
    if new_size < size:
        is_dropped, survivor_count = np.zeros(size, np.bool_), 0
        for slot in _argsort_stable(values[_FRONT, :size])[new_size:]:
            is_dropped[slot] = True
        for slot in range(size):
            if not is_dropped[slot]:
                _copy_point(points[_FRONT, slot], points[_FRONT, survivor_count])
                values[_FRONT, survivor_count] = values[_FRONT, slot]
                survivor_count += 1

    success_count = 0
    for trial in range(len(trial_params)):
        if trial_params[trial, _IMPROVEMENT] >= 0:
            success_count += 1
        else:
            values[_TRIALS, trial] = math.inf
    # Merging from the worst end updates the best points in place. On a tie, the older point ranks
    # first.
    sorted_indices = _argsort_stable(values[_TRIALS, : len(trial_params)])
    old_index, new_index = size - 1, success_count - 1
    while new_index >= 0:
        slot = old_index + new_index + 1
        if old_index >= 0 and values[_BEST, old_index] > values[_TRIALS, sorted_indices[new_index]]:
            population, row, old_index = _BEST, old_index, old_index - 1
        else:
            population, row, new_index = _TRIALS, sorted_indices[new_index], new_index - 1
        if slot < new_size:
            _copy_point(points[population, row], points[_BEST, slot])
            values[_BEST, slot] = values[population, row]
    return success_count, _compute_lehmer_mean(trial_params[:, _CR], trial_params[:, _IMPROVEMENT])
