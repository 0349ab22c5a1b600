"""Estimates the minimum or maximum of an objective function by several independent searches.

Each search samples the box, evolves its best points and polishes the best of those. The agreement
among the searches measures the reliability of the result. Stored scales depend on every random
number and floating-point operation here.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from deatlas.compiler.runtime.compiled_objective import CompiledObjective
from deatlas.utils import progress
from deatlas.utils.errors import DeatlasError

Tile = tuple[float, ...]
# The value of `sign`, by which a search multiplies the function before it minimises.
MINIMUM, MAXIMUM = 1, -1
# The maximum only sets the scale, so it needs less accuracy.
_SEARCH_COUNTS = {MINIMUM: 3, MAXIMUM: 1}
_BUDGET_GROWTH_PER_LEVEL = 5
_MAX_CHEAP_INSTRUCTION_COST = 1e5
# The limit on points times arity for one stage of a search at level 0.
_COORDINATE_BUDGET = 2**20


class Extremum(NamedTuple):
    value: float
    position: np.ndarray
    """In the unit cube."""
    final_values: np.ndarray
    """The result of each search, best first."""
    spread: float
    """The difference between `value` and the worst result of the independent searches."""
    agreement_count: int
    """The number of searches that ended at `position`."""
    is_symmetric: bool
    """Whether `position` is the origin or on the diagonal, as test functions' extrema often are."""


class _SearchBudget(NamedTuple):
    """The size of each stage of one search. It never depends on a clock, for reproducibility."""

    sample_size: int
    population_size: int
    generation_count: int
    gradient_count: int
    polish_round_count: int
    steps_per_round: int
    corner_count: int


class _StopDescentError(Exception):
    """The descent has exhausted its budget, or met a value that is not finite."""


def _is_expensive(objective: CompiledObjective) -> bool:
    """Return whether `objective` runs in Python, or is a SIMD program of high instruction cost."""
    return not objective.is_compiled or (
        objective.is_vectorized and objective.instruction_cost > _MAX_CHEAP_INSTRUCTION_COST
    )


def list_budget_levels(objective: CompiledObjective) -> range:
    """Return the valid values of `level`. Each has five times the budget of the one before."""
    if objective.objective_function.arity > 256:
        return range(2)
    return range(3 if _is_expensive(objective) else 4)


def _compute_budget(objective: CompiledObjective, level: int) -> _SearchBudget:
    """Return the size of each search stage at `level`, from the objective's cost and arity."""
    arity, factor = objective.objective_function.arity, _BUDGET_GROWTH_PER_LEVEL**level
    if _is_expensive(objective):
        sample_size = 256
        population_size, generation_count = min(12 + 3 * arity, 48), min(25 + 5 * arity, 100)
        round_count, steps_per_round, corner_count = 15, 8, 10
    else:
        sample_size = 2**16 if objective.is_vectorized else 2**13
        population_size, generation_count = 64, 100
        round_count, steps_per_round, corner_count = 60 * max(1, arity // 8), 32, 100
    population_size *= 1 + level
    max_point_count = _COORDINATE_BUDGET * factor // arity
    gradient_count = max(8, min(40 * factor, 128 * _COORDINATE_BUDGET * factor // arity**2))
    sample_size = min(sample_size * factor, 4 * _COORDINATE_BUDGET // arity, max_point_count)
    return _SearchBudget(
        sample_size=max(population_size, sample_size),
        population_size=population_size,
        generation_count=min(generation_count * factor, max_point_count // population_size),
        gradient_count=gradient_count if arity > 4 else 0,
        polish_round_count=min(round_count * (1 + level), max_point_count // steps_per_round),
        steps_per_round=steps_per_round,
        corner_count=corner_count,
    )


def count_max_evaluations(objective: CompiledObjective, sign: int, level: int = 0) -> int:
    """Return the number of evaluations that `search_extremum` needs at most."""
    budget, search_count = _compute_budget(objective, level), _SEARCH_COUNTS[sign]
    global_count = budget.sample_size + budget.population_size * budget.generation_count
    local_count = (
        budget.gradient_count * (objective.objective_function.arity + 1)
        + budget.polish_round_count * budget.steps_per_round
    )
    return search_count * global_count + (search_count + 1) * local_count + 3 * budget.corner_count


def search_extremum(
    objective: CompiledObjective, sign: int, level: int = 0, hints: Sequence[Tile] = ()
) -> Extremum:
    """Search for the finite minimum or maximum of `objective`, and validate it in Python.

    Args:
        objective: The function of one tile.
        sign: `MINIMUM` or `MAXIMUM`.
        level: One of `list_budget_levels`. It is also the random seed.
        hints: Additional start points in the unit cube.

    Raises:
        DeatlasError: If no value was finite.
        MismatchError: If the user's code contradicts the result.
    """
    function, budget = objective.objective_function, _compute_budget(objective, level)
    searcher = _Searcher(objective, sign, budget, np.random.default_rng(level))
    origin = np.clip(function.to_unit_cube(np.zeros(function.arity)), 0, 1)
    title = f"Searching for the {'minimum' if sign > 0 else 'maximum'} of {function.name}"
    with progress.track_phase(title, count_max_evaluations(objective, sign, level)):
        special_points = np.vstack([*hints, origin, searcher.sample_diagonal_and_corners()])
        best_special_point = searcher.select_best(special_points, 1)[0]
        samples = (
            searcher.rng.random((budget.sample_size, function.arity))
            for _ in range(_SEARCH_COUNTS[sign])
        )
        populations, population_scores = zip(
            *(searcher.select_best(sample, budget.population_size) for sample in samples),
            strict=True,
        )
        evolved_points = searcher.evolve(np.array(populations), np.array(population_scores))
        starts = np.vstack([best_special_point, evolved_points])
        positions, scores = searcher.polish(np.array([searcher.descend(start) for start in starts]))
    if np.isinf(scores).all():
        raise DeatlasError(f"{function.name} is NaN or infinite at every sampled point")
    position = positions[scores.argmin()]
    objective.validate(position[None], sign * scores.min(keepdims=True))
    is_on_diagonal = function.arity > 2 and np.ptp(position) < 1e-3
    is_origin = np.abs(position - origin).max() < 1e-6
    return Extremum(
        value=sign * float(scores.min()),
        position=position,
        final_values=sign * np.sort(scores),
        spread=float(scores[1:].max() - scores.min()),
        agreement_count=int((np.abs(positions - position).max(axis=1) < 1e-3).sum()),
        is_symmetric=bool((is_on_diagonal or is_origin) and not np.isin(position, (0, 1)).all()),
    )


class _Searcher:
    """The stages of a search. Arrays of points have a leading axis for the independent searches."""

    def __init__(
        self,
        objective: CompiledObjective,
        sign: int,
        budget: _SearchBudget,
        rng: np.random.Generator,
    ) -> None:
        self.objective, self.sign, self.budget, self.rng = objective, sign, budget, rng
        self.arity = objective.objective_function.arity

    def compute_scores(self, points: np.ndarray) -> np.ndarray:
        """Evaluate `points`, and return `sign` times their values, with infinity if not finite."""
        rows = points.reshape(-1, self.arity)
        values = self.objective.evaluate(rows, progress.progress_callback.get())
        scores = self.sign * values.reshape(points.shape[:-1])
        return np.where(np.isfinite(scores), scores, np.inf)

    def select_best(self, points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Evaluate `points`, and return the `count` best with their scores, in stable order."""
        scores = self.compute_scores(points)
        candidates = np.flatnonzero(scores <= np.partition(scores, count - 1)[count - 1])
        indices = candidates[np.argsort(scores[candidates], kind="stable")[:count]]
        return points[indices], scores[indices]

    def sample_diagonal_and_corners(self) -> np.ndarray:
        """Return equidistant points on the diagonal of the unit cube, then random corners."""
        count = self.budget.corner_count
        corners = self.rng.random((count, self.arity)).round()
        diagonal = np.linspace(0, 1, 2 * count + 1)[:, None] * np.ones(self.arity)
        return np.vstack([diagonal, corners])

    def evolve(self, points: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Run JADE (Zhang and Sanderson, 2009) without an archive, in place, on each population.

        Returns:
            The best point of each population.
        """
        rng, (search_count, size) = self.rng, scores.shape
        rows = np.arange(search_count)[:, None]
        mean_F, mean_cr = np.full((2, search_count, 1), 0.5)
        for _ in range(self.budget.generation_count):
            if np.ptp(points, axis=1).max() < 1e-9:
                break
            F = np.clip(mean_F + 0.1 * rng.standard_cauchy(scores.shape), 0.05, 1)
            cr = np.clip(rng.normal(mean_cr, 0.1, scores.shape), 0, 1)
            p_best = np.argsort(scores)[rows, rng.integers(size // 5, size=scores.shape)]
            first, second = rng.integers(size, size=(2, *scores.shape))
            steps = points[rows, p_best] - points + points[rows, first] - points[rows, second]
            is_crossed = rng.random(points.shape, np.float32) < cr[..., None]
            is_crossed[rows, np.arange(size), rng.integers(self.arity, size=scores.shape)] = True
            trials = points + F[..., None] * is_crossed * steps
            # Move halfway to a violated bound, since clipping would collapse the population on it.
            trials = np.where(
                trials < 0, points / 2, np.where(trials > 1, (points + 1) / 2, trials)
            )
            trial_scores = self.compute_scores(trials)
            is_better, is_accepted = trial_scores < scores, trial_scores <= scores
            points[is_accepted] = trials[is_accepted]
            scores[is_accepted] = trial_scores[is_accepted]
            for mean, sampled, weights in ((mean_F, F, is_better * F), (mean_cr, cr, is_better)):
                total_weight = np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)
                mean += 0.1 * (weights * (sampled - mean)).sum(axis=1, keepdims=True) / total_weight
        return points[rows[:, 0], scores.argmin(axis=1)]

    def descend(self, start: np.ndarray) -> np.ndarray:
        """Return the best point of L-BFGS-B from `start`, for smooth minima of many coordinates."""
        if not self.budget.gradient_count:
            return start
        from scipy.optimize import minimize

        history: list[tuple[float, np.ndarray]] = []

        def compute_score_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
            point = np.clip(point, 0, 1)
            score, steps = float(self.compute_scores(point)), np.where(point < 0.5, 1e-8, -1e-8)
            history.append((score, point))
            gradient = np.empty(self.arity)
            batch_count = 1 + 16 * self.arity**2 // _COORDINATE_BUDGET
            for axes in np.array_split(np.arange(self.arity), batch_count):
                perturbed = np.tile(point, (len(axes), 1))
                perturbed[np.arange(len(axes)), axes] += steps[axes]
                gradient[axes] = (self.compute_scores(perturbed) - score) / steps[axes]
            if len(history) >= self.budget.gradient_count or not np.isfinite(gradient).all():
                raise _StopDescentError
            return score, gradient

        with suppress(_StopDescentError), np.errstate(invalid="ignore", over="ignore"):
            minimize(
                compute_score_and_gradient,
                start,
                jac=True,
                method="L-BFGS-B",
                bounds=[(0, 1)] * self.arity,
                options={"ftol": 1e-14, "gtol": 0},
            )
        return min(history, key=lambda pair: pair[0])[1]

    def polish(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Improve `points` in place by random steps, and return them with their scores.

        The steps have every size, half of them are along one axis, and they need no smoothness.
        """
        rng, step_count = self.rng, self.budget.steps_per_round
        scores, rows = self.compute_scores(points), np.arange(len(points))
        for _ in range(self.budget.polish_round_count):
            sizes = 10 ** -(9 * rng.random((len(points), step_count, 1)) ** 2)
            steps = sizes * (rng.random((len(points), step_count, self.arity)) - 0.5)
            axes = rng.integers(self.arity, size=(step_count // 2, 1))
            steps[:, ::2] *= np.arange(self.arity) == axes
            trials = np.clip(points[:, None] + steps, 0, 1)
            trial_scores = self.compute_scores(trials)
            best_indices = trial_scores.argmin(axis=1)
            is_better = trial_scores[rows, best_indices] < scores
            points[is_better] = trials[rows, best_indices][is_better]
            scores[is_better] = trial_scores[rows, best_indices][is_better]
        return points, scores
