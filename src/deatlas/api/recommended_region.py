"""The region of (F, cr) in which the atlas's DE solves a problem, which `classify` recommends."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from deatlas.compiler.runtime.compiled_objective import compile_objective
from deatlas.problems.problem import Problem
from deatlas.tuning import formatting, phases, validation
from deatlas.tuning.de_target import DeTarget
from deatlas.tuning.measurement import run_in_session
from deatlas.tuning.racing import RunHistory, extend_histories
from deatlas.tuning.session import Session
from deatlas.tuning.target_algorithm import Candidate
from deatlas.utils.errors import retry_on_mismatch

# The textbook setting, which the recommendation is compared with.
_BASELINE_F, _BASELINE_CR = 0.5, 0.9
_TIME_LIMIT_SECONDS = 30
_SCREENING_RUN_COUNT, _HELD_OUT_RUN_COUNT = 8, 64
_MAX_VALIDATED_CELL_COUNT = 12
_COLUMNS = ["F", "cr", "success", "evaluations", "mean_best"]


class Recommendation(NamedTuple):
    region: pd.DataFrame
    """The recommended cells, best first, as measured on held-out seeds."""
    baseline: pd.DataFrame
    """The same columns for the textbook setting."""
    dim: int
    solved_means: str
    notes: list[str]


def recommend_region(
    problem: Problem, grid: Mapping[str, Sequence[float]], budget: int, core_count: int
) -> Recommendation:
    """Run DE on `grid`, and return the cells that solve `problem` most reliably and cheaply.

    The region is empty for a noisy objective, which has no minimum to measure success from.
    """
    if compile_objective(problem.objective_function).is_noisy:
        note = "For advice on a noisy function, give `deatlas tune` a target."
        empty_table = _build_table([], np.zeros(1))
        return Recommendation(empty_table, empty_table, problem.dim, "", [note])

    def run_session() -> Recommendation:
        session = Session([problem], [], core_count)
        algorithm = DeTarget(session, budget, stops_at_target=True)
        return run_in_session(
            session,
            [algorithm],
            _TIME_LIMIT_SECONDS,
            lambda: _validate_cells(algorithm, _screen_cells(algorithm, grid)),
        )

    return retry_on_mismatch(run_session)


def _screen_cells(algorithm: DeTarget, grid: Mapping[str, Sequence[float]]) -> list[RunHistory]:
    """Run each cell of `grid` a few times, and return the best cells' histories, at most 12."""
    session = algorithm.session
    # From the baseline outwards, in case time runs out.
    cells = sorted(
        product(grid["F"], grid["cr"]),
        key=lambda cell: abs(cell[0] - _BASELINE_F) + abs(cell[1] - _BASELINE_CR),
    )
    histories: list[RunHistory] = []
    with session.enter_phase(phases.REGION_SCREENING):
        assumptions = None
        while assumptions != algorithm.assumptions:  # a run has lowered the target value
            assumptions = algorithm.assumptions
            histories = [RunHistory(Candidate({"F": F, "cr": cr})) for F, cr in cells]
            for run_count in (1, 2):
                extend_histories(algorithm, [(history, run_count) for history in histories])
            survivors = _select_best_cells(
                histories, session.target_values, min_success_ratio=0.3, max_cost_ratio=4
            )
            extend_histories(algorithm, [(history, _SCREENING_RUN_COUNT) for history in survivors])
    return _select_best_cells(
        histories, session.target_values, min_success_ratio=0.85, max_cost_ratio=1.5
    )[:_MAX_VALIDATED_CELL_COUNT]


def _validate_cells(algorithm: DeTarget, screened: list[RunHistory]) -> Recommendation:
    """Run the baseline and `screened` on held-out seeds, and return the best, with notes."""
    session, baseline = algorithm.session, Candidate({"F": _BASELINE_F, "cr": _BASELINE_CR})
    candidates = dict.fromkeys([baseline, *(history.configuration for history in screened)])
    histories = list(map(RunHistory, candidates))
    with session.enter_phase(phases.REGION_VALIDATION):
        validation.run_held_out_seeds(
            algorithm, [(history, _HELD_OUT_RUN_COUNT) for history in histories]
        )
    target_values = session.target_values
    best = _select_best_cells(histories, target_values, min_success_ratio=0.9, max_cost_ratio=1.5)
    region = _build_table(best, target_values)
    notes = [] if session.is_certain else [formatting.UNCERTAIN_MINIMUM_NOTE]
    if min((history.run_count for history in best), default=0) < _HELD_OUT_RUN_COUNT // 2:
        notes.append(
            f"The recommendation rests on few runs, since it had only {_TIME_LIMIT_SECONDS} s."
        )
    elif not region["success"].any():
        notes.append("No run solved it, so the recommendation goes by the mean best value.")
    return Recommendation(
        region,
        _build_table(histories[:1], target_values),
        session.dim,
        formatting.describe_success_criterion(session),
        notes,
    )


def _build_table(histories: Sequence[RunHistory], target_values: np.ndarray) -> pd.DataFrame:
    """Tabulate F, cr, success rate, ERT and mean best value for each history with runs."""
    rows = []
    for history in histories:
        if history.run_count:
            settings = history.configuration.settings
            estimate = validation.estimate_performance(history, target_values)
            scores = estimate.success, estimate.evaluations_per_success, history.best_values.mean()
            rows.append((settings["F"], settings["cr"], *scores))
    return pd.DataFrame(rows, columns=_COLUMNS, dtype=float)


def _select_best_cells(
    histories: Sequence[RunHistory],
    target_values: np.ndarray,
    min_success_ratio: float,
    max_cost_ratio: float,
) -> list[RunHistory]:
    """Return the most reliable and cheapest of `histories`, in ascending order of cost.

    They have at least `min_success_ratio` of the best success rate, and at most `max_cost_ratio`
    times the lowest cost among those. If none solves the problem, the mean best value decides.
    """
    histories = [history for history in histories if history.run_count]
    table = _build_table(histories, target_values)
    if table["success"].any():
        costs = table["evaluations"][table["success"] >= min_success_ratio * table["success"].max()]
        rows = costs[costs <= max_cost_ratio * costs.min()].sort_values(kind="stable").index
    else:
        rows = table["mean_best"].nsmallest(_MAX_VALIDATED_CELL_COUNT // 2).index
    return [histories[row] for row in rows]
