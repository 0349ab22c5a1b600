"""AEDE and L-AEDE: A. E. Sopov and E. A. Sopov, Siberian Aerospace Journal 27(1), 2026.

Each cycle spends a fraction of its evaluations on a new search in an autoencoder's latent space,
and the rest in the original space. The best decoded points then migrate into the population.
docs/aede.md states which details come from the paper and which are our choice.
"""

import math

import numpy as np

from deatlas.compiler.jit_cache import jit
from deatlas.optimizers.lsrtde.optimizers import MIN_POPULATION, Aede
from deatlas.optimizers.lsrtde.reducers import Autoencoder, PrincipalComponents
from deatlas.optimizers.lsrtde.search import SearchState, initialize_search
from deatlas.optimizers.objective import Objective
from deatlas.utils.errors import DeatlasError

# The statistics recorded for each cycle. The two best values are taken just before the merge.
CYCLE_STATISTICS = (
    "cycle_end",
    "latent_best",
    "original_best",
    "migrants_offered",
    "migrants_kept",
)

_MIN_STD = 1e-12
_MIN_CODE_RANGE = 1e-6


def run_aede(objective: Objective, settings: Aede, rng: np.random.Generator) -> None:
    """Minimise `objective` with AEDE, and record `CYCLE_STATISTICS` in `objective.extras`."""
    latent_dim = _resolve_latent_dim(settings, objective.dim)
    objective.extras.update({name: [] for name in CYCLE_STATISTICS})
    search = initialize_search(objective, settings, rng)
    # A separate stream, so that the original space gets the same random numbers as in plain
    # L-SRTDE.
    (latent_rng,) = rng.spawn(1)
    reducer = (
        PrincipalComponents(latent_dim)
        if settings.reducer == "pca"
        else Autoencoder(search.points.shape, latent_dim, settings, latent_rng)
    )
    while objective.remaining_budget:
        cycle_end = objective.evaluations + min(settings.cycle_budget, objective.remaining_budget)
        latent_budget = compute_latent_budget(settings, objective.evaluations, objective.budget)
        migrants, values = _search_latent_space(
            objective, search, reducer, latent_budget, settings, latent_rng
        )
        while objective.evaluations < cycle_end:
            search.run_generation(
                objective.evaluate_in_box, objective.evaluations, objective.budget
            )
        best_values = float(min(values, default=math.nan)), float(search.values[0])
        statistics = (
            objective.evaluations,
            *best_values,
            len(values),
            search.merge_migrants(migrants, values),
        )
        for name, value in zip(CYCLE_STATISTICS, statistics, strict=True):
            objective.extras[name].append(value)


def _resolve_latent_dim(settings: Aede, dim: int) -> int:
    """Return `settings.latent_dim` or its default; raise `DeatlasError` if it exceeds `dim`."""
    if settings.latent_dim is None:
        return min(5 if dim <= 20 else 10, max(1, dim // 2))
    if settings.latent_dim > dim:
        raise DeatlasError(f"latent_dim must be at most D = {dim}, got {settings.latent_dim}")
    return settings.latent_dim


def compute_latent_budget(settings: Aede, evaluation_count: int, budget: int) -> int:
    """Return the evaluations that the next cycle spends in latent space (equation 10)."""
    cycle_budget = min(settings.cycle_budget, budget - evaluation_count)
    constant_budget = cycle_budget // 10
    decreasing_budget = cycle_budget * (budget - evaluation_count) // (4 * budget)
    return {
        "min": min(constant_budget, decreasing_budget),
        "max": max(constant_budget, decreasing_budget),
        "none": 0,
    }[settings.share]


def _search_latent_space(
    objective: Objective,
    search: SearchState,
    reducer: Autoencoder | PrincipalComponents,
    budget: int,
    settings: Aede,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Fit `reducer`, search its codes for `budget` evaluations, and return migrants and values."""
    size = min(search.size, int(budget * settings.latent_start_fraction))
    if size < MIN_POPULATION:
        return search.points[:0], search.values[:0]
    mean = search.points.mean(axis=0)
    std = np.maximum(search.points.std(axis=0), _MIN_STD)
    codes = reducer.fit((search.points - mean) / std)
    transform = np.array([mean, std, objective.lower, objective.upper])
    low, high = codes.min(axis=0), codes.max(axis=0)
    margin = settings.latent_margin * np.maximum(high - low, _MIN_CODE_RANGE)

    def decode(code: np.ndarray) -> np.ndarray:
        return _unstandardize_and_clip(reducer.decode(code), transform)

    def evaluate(code: np.ndarray) -> float:
        return objective.evaluate_in_box(decode(code))

    final_size = max(MIN_POPULATION, int(size * settings.latent_end_fraction))
    latent_search = SearchState(
        codes[:size],
        np.array([evaluate(code) for code in codes[:size]]),
        np.array([low - margin, high + margin]),
        (size, final_size if settings.shrink else size),
        rng,
    )
    evaluation_count = size
    while evaluation_count < budget:
        evaluation_count = latent_search.run_generation(evaluate, evaluation_count, budget)
    migrant_count = max(1, int(search.size * settings.migrant_fraction))
    migrants = np.array([decode(code) for code in latent_search.points[:migrant_count]])
    return migrants, latent_search.values[:migrant_count]


@jit(nogil=False)
def _unstandardize_and_clip(point: np.ndarray, transform: np.ndarray) -> np.ndarray:
    """Undo the z-score of `point` and clip it to the box, in place.

    The rows of `transform` are the mean, the standard deviation, and the lower and upper bounds. It
    is compiled because four NumPy calls would take longer than the decoding.
    """
    for axis in range(len(point)):
        value = point[axis] * transform[1, axis] + transform[0, axis]
        point[axis] = (
            min(value, transform[3, axis]) if value > transform[2, axis] else transform[2, axis]
        )
    return point
