"""Compiled updates of a run's convergence curve, which every optimiser's runs pass through."""

import math

import numpy as np

from deatlas.compiler.jit_cache import jit
from deatlas.optimizers.run_columns import FIXED_BUDGETS, create_curves
from deatlas.optimizers.stopping import StoppingCriteria
from deatlas.utils.coco_targets import TARGETS


@jit(_nrt=False)
def record_improvement(curve: np.record, evaluation: int, error: float) -> None:
    """Record a new best `error` in the runtimes, fixed-budget errors and AOCC sum of `curve`.

    `error` must be below `curve.error`, and `evaluation` counts from 1.
    """
    while (
        curve.budget_count < len(FIXED_BUDGETS) and FIXED_BUDGETS[curve.budget_count] < evaluation
    ):
        curve.budget_errors[curve.budget_count] = curve.error
        curve.budget_count += 1
    while curve.target_count < len(TARGETS) and error <= TARGETS[curve.target_count]:
        curve.runtimes[curve.target_count] = evaluation
        curve.runtime_errors[curve.target_count] = error
        curve.target_count += 1
    if error < curve.tolerance and not curve.hitting_time:
        curve.hitting_time = evaluation
    curve.score_sum += curve.score * (evaluation - curve.evaluations_to_best)
    if error <= curve.aocc_lower:
        curve.score = 1.0
    elif error < curve.aocc_upper:
        curve.score = (curve.log_upper - math.log(error)) / curve.log_range
    curve.error, curve.evaluations_to_best = error, evaluation


@jit
def _record_trace(curves: np.ndarray, evaluations: np.ndarray, errors: np.ndarray) -> None:
    """Call `record_improvement` on `curves[0]` for each of `errors` that is a new best."""
    for index in range(errors.size):
        if errors[index] < curves[0].error:
            record_improvement(curves[0], evaluations[index], errors[index])


def convert_trace(evaluations: object, errors: np.ndarray, stopping: StoppingCriteria) -> bytes:
    """Return the `CURVE` record of a run that had `errors` after `evaluations`."""
    curves = create_curves(1, stopping)
    _record_trace(curves, np.array(evaluations, np.int64), np.array(errors, float))
    return curves.tobytes()
