"""The BBOB functions that rank DE's settings most nearly as a user's problem does."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from deatlas.analysis.nearest_neighbors import SIMILARITY_GRID, compute_similarity
from deatlas.problems.bbob.suite import BBOB, TITLES
from deatlas.problems.registry import parse_function_number
from deatlas.tuning import phases
from deatlas.tuning.de_target import DeTarget
from deatlas.tuning.measured_defaults import load_bbob_scores, select_best_settings
from deatlas.tuning.session import Session
from deatlas.tuning.target_algorithm import Candidate, RunRequest, RunResults

_MAX_NEIGHBOR_COUNT, _SEED_COUNT = 3, 4
# The first is that of the bundled atlas.
_BUDGETS_PER_DIM = (10_000, 3000, 1000, 300)


class Neighbor(NamedTuple):
    """A BBOB function that is similar to the user's."""

    function: str
    """Its name, as `sweep` takes it."""
    title: str
    dim: int
    correlation: float
    settings: dict[str, float]
    """The settings with which DE is fastest on it, by the score `area`."""


def find_neighbors(session: Session) -> list[Neighbor]:
    """Return the BBOB functions most similar to the session's problem, in descending order.

    The list is empty if the objective is too slow, or if all cells perform alike.
    """
    cells = list(product(*SIMILARITY_GRID.values()))
    if (scores := _measure_scores(session, cells)) is None:
        return []
    areas = load_bbob_scores("de", "area")
    dim = min(areas.index.unique("dim"), key=lambda dim: abs(math.log(dim / session.dim)))
    maps = areas.loc[dim]
    correlations = pd.Series(compute_similarity(scores, maps[cells].to_numpy()), maps.index)
    neighbors = []
    for name, correlation in correlations[correlations > 0].nlargest(_MAX_NEIGHBOR_COUNT).items():
        number, settings = parse_function_number(name), select_best_settings(maps.loc[name])
        neighbors.append(
            Neighbor(BBOB.format_reference(number), TITLES[number], dim, correlation, settings)
        )
    return neighbors


def _measure_scores(session: Session, cells: list[tuple[float, ...]]) -> np.ndarray | None:
    """Run DE in `cells` and return their negated mean ranks, or None if time is too short."""
    algorithm = DeTarget(session, None, stops_at_target=True)
    # The estimate is rough, so the plan fills only half of the phase.
    seconds = phases.SIMILARITY_PROBE.compute_time_limit(session.remaining_seconds) / 2
    evaluation_seconds = (
        session.estimate_evaluation_seconds() + algorithm.overhead_seconds * session.dim
    )
    max_budget = seconds * session.thread_count / (evaluation_seconds * len(cells) * _SEED_COUNT)
    budgets = (session.dim * budget_per_dim for budget_per_dim in _BUDGETS_PER_DIM)
    if not (budget := next((budget for budget in budgets if budget <= max_budget), None)):
        return None
    candidates = (Candidate(dict(zip(SIMILARITY_GRID, cell, strict=True))) for cell in cells)
    requests = [RunRequest(candidate, range(_SEED_COUNT), budget) for candidate in candidates]
    all_results = []
    with session.enter_phase(phases.SIMILARITY_PROBE):
        all_results = algorithm.run_requests(requests)
    if not all_results or any(len(results.best_values) < _SEED_COUNT for results in all_results):
        return None
    return _compute_rank_scores(all_results, np.resize(session.target_values, _SEED_COUNT))


def _compute_rank_scores(all_results: list[RunResults], target_values: np.ndarray) -> np.ndarray:
    """Return each cell's negated mean rank over the seeds, which no scaling of the values changes.

    Successful runs are ranked by their evaluations, ahead of the others, which go by their value.
    """
    best_values = np.array([results.best_values[:, 0] for results in all_results])
    evaluations = np.array([results.evaluations[:, 0] for results in all_results])
    keys = np.where(best_values <= target_values, -1 / evaluations, best_values - target_values)
    return -pd.DataFrame(keys).rank().mean(axis=1).to_numpy()
