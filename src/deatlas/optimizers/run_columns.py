"""The outcome of a run, and the columns that hold the outcomes of many."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from deatlas.optimizers.stopping import StoppingCriteria
from deatlas.utils.coco_targets import RUNTIME_COLUMNS, TARGETS

Columns = Mapping[str, np.ndarray | list[object]]

# 1, 2, 5, 10, 20, 50 and so on: the evaluation counts at which a run's error is recorded.
FIXED_BUDGETS = np.array([digit * 10**power for power in range(10) for digit in (1, 2, 5)])
BUDGET_COLUMNS = [f"error_at_{budget}" for budget in FIXED_BUDGETS]
# The error at each runtime of `RUNTIME_COLUMNS`; infinite where the target was missed.
RUNTIME_ERROR_COLUMNS = [name.replace("to_", "reached_") for name in RUNTIME_COLUMNS]
CURVE_SUMMARY_COLUMNS = ["aocc", "evaluations_to_best"]
# The columns that runs with runtimes lack if deatlas 0.2.0 stored them.
CURVE_COLUMNS = frozenset(
    ["hitting_time", *CURVE_SUMMARY_COLUMNS, *BUDGET_COLUMNS, *RUNTIME_ERROR_COLUMNS]
)

# A run's convergence curve, in constant space. `score` is the AOCC's term for the current `error`,
# and `score_sum` adds the terms before `evaluations_to_best`. Counts are of the filled elements.
CURVE = np.dtype(
    [(name, float) for name in ("tolerance", "aocc_lower", "aocc_upper", "log_upper", "log_range")]
    + [(name, float) for name in ("error", "score", "score_sum")]
    + [(name, np.int64) for name in ("evaluations_to_best", "hitting_time")]
    + [(name, np.int64) for name in ("budget_count", "target_count")]
    + [
        ("budget_errors", float, len(FIXED_BUDGETS)),
        ("runtime_errors", float, len(TARGETS)),
        ("runtimes", np.int64, len(TARGETS)),
    ]
)


class RunOutcome(NamedTuple):
    best: float
    """The minimum error."""
    evaluations: int
    evaluations_to_threshold: int
    """0 if the run did not converge."""
    curve: bytes
    """A `CURVE` record."""


def create_curves(run_count: int, stopping: StoppingCriteria) -> np.ndarray:
    """Return the `CURVE` records of `run_count` runs that have not started."""
    curves, (lower, upper) = np.zeros(run_count, CURVE), stopping.aocc_bounds
    curves["tolerance"], curves["aocc_lower"], curves["aocc_upper"] = (
        stopping.tolerance,
        lower,
        upper,
    )
    curves["log_upper"], curves["log_range"] = math.log(upper), math.log(upper) - math.log(lower)
    curves["error"] = curves["runtime_errors"] = math.inf
    return curves


def list_budget_columns(budget: int) -> list[str]:
    """Return the names of the fixed-budget columns of a run of `budget` evaluations."""
    return BUDGET_COLUMNS[: np.searchsorted(FIXED_BUDGETS, budget, side="right")]


def build_curve_columns(curves: np.ndarray, stopping: StoppingCriteria) -> dict[str, np.ndarray]:
    """Return the runtime, hitting time, AOCC and fixed-budget columns of finished `curves`.

    A run that stopped early keeps its last error.
    """

    def split_columns(names: list[str], values: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(names, np.ascontiguousarray(values[:, : len(names)].T), strict=True))

    columns = split_columns(RUNTIME_COLUMNS, curves["runtimes"].astype(np.int32))
    columns["hitting_time"] = curves["hitting_time"].astype(np.int32)
    if stopping.aocc is False:
        return columns
    final_term_count = stopping.budget + 1 - curves["evaluations_to_best"]
    is_filled = np.arange(len(FIXED_BUDGETS)) < curves["budget_count"][:, None]
    budget_errors = np.where(is_filled, curves["budget_errors"], curves["error"][:, None])
    return columns | {
        "aocc": (curves["score_sum"] + curves["score"] * final_term_count) / stopping.budget,
        "evaluations_to_best": curves["evaluations_to_best"].astype(np.int32),
        **split_columns(list_budget_columns(stopping.budget), budget_errors),
        **split_columns(RUNTIME_ERROR_COLUMNS, curves["runtime_errors"]),
    }


def build_outcome_columns(
    outcomes: Sequence[RunOutcome], stopping: StoppingCriteria
) -> dict[str, np.ndarray]:
    """Return the columns of `outcomes`, with their curves' only if `stopping` records runtimes."""
    *scalars, records = zip(*outcomes, strict=True)
    columns = dict(zip(RunOutcome._fields[:-1], map(np.array, scalars), strict=True))
    if stopping.records_runtimes:
        columns |= build_curve_columns(np.frombuffer(b"".join(records), CURVE), stopping)
    return columns
