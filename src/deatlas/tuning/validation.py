"""The measurements that follow the race: held-out runs, ablations and maps."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import xarray as xr

from deatlas.tuning.racing import RunHistory, Selection, create_plane_candidates, extend_histories
from deatlas.tuning.result import Estimate, bootstrap_means
from deatlas.tuning.session import DeadlineError
from deatlas.tuning.target_algorithm import CompleteCall, TargetAlgorithm

# The race uses the seeds from 0. The held-out seeds start at this multiple of the data set count.
HELD_OUT_SEED_OFFSET = 10**5
# A call with fewer held-out runs counts as not measured.
MIN_RUN_COUNT = 4
_MIN_CLEAR_COST_RATIO = 1.1


def run_held_out_seeds(
    algorithm: TargetAlgorithm, run_counts: Sequence[tuple[RunHistory, int]]
) -> None:
    """Extend each history in `run_counts` to that many runs, on seeds that the race never used.

    All histories advance together, so that each has some runs after a timeout.
    """
    session = algorithm.session
    first_seed = len(session.problems) * HELD_OUT_SEED_OFFSET
    max_run_count = max(count for _, count in run_counts)
    run_count = algorithm.first_batch_size if session.is_compiled else 1
    while run_count < 2 * max_run_count:
        steps = [(history, min(run_count, count)) for history, count in run_counts]
        for batch in [steps] if session.is_compiled else [[step] for step in steps]:
            extend_histories(algorithm, batch, first_seed)
        run_count *= 2


def extract_outcomes(
    history: RunHistory, target_values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each run's evaluations and success, for a `history` with one stopping rule."""
    return history.evaluations.ravel(), history.compute_success_mask(target_values).ravel()


def estimate_performance(history: RunHistory, target_values: np.ndarray) -> Estimate:
    """Return the success rate and mean evaluations of a `history` with one stopping rule."""
    return Estimate.from_runs(*extract_outcomes(history, target_values))


def is_clearly_better(tuned: RunHistory, baseline: RunHistory, target_values: np.ndarray) -> bool:
    """Return whether `tuned` is more reliable, or cheaper for a success and not less reliable."""
    tuned_estimate = estimate_performance(tuned, target_values)
    if min(tuned.run_count, baseline.run_count) < 2 or not tuned_estimate.success:
        return False
    tuned_low, tuned_high = tuned_estimate.success_interval
    baseline_low, baseline_high = estimate_performance(baseline, target_values).success_interval
    if tuned_low > baseline_high:
        return True
    if tuned_high < min(0.9, baseline_low) or tuned.run_count < MIN_RUN_COUNT:
        return False

    def compute_cost_quantile(history: RunHistory, probability: float) -> float:
        """Return a bootstrap quantile of the evaluations per success of `history`."""
        evaluations, is_solved = extract_outcomes(history, target_values)
        costs = bootstrap_means(evaluations) / np.maximum(bootstrap_means(is_solved), 1e-9)
        return float(np.quantile(costs, probability))

    # Opposite tails of the two bootstrap distributions give a cautious bound.
    max_tuned_cost = compute_cost_quantile(tuned, 0.95)
    return compute_cost_quantile(baseline, 0.05) > _MIN_CLEAR_COST_RATIO * max_tuned_cost


class EarlyStoppingComparison(NamedTuple):
    """The tuned and the default call, each stopped once it has solved the problem."""

    tuned: Estimate
    default: Estimate
    improves: bool


def compare_early_stopping(
    algorithm: TargetAlgorithm, call: CompleteCall
) -> EarlyStoppingComparison | None:
    """Measure `call` and the default call on held-out seeds, both stopped at the target.

    This separates the gain of the settings from that of a smaller budget.

    Returns None if the calls of `algorithm` stop by themselves.
    """
    if (variant := algorithm.create_early_stopping_variant()) is None:
        return None
    tuned, default = RunHistory(call), RunHistory(algorithm.default_call)
    with suppress(DeadlineError):
        run_held_out_seeds(variant, [(tuned, 64), (default, 64)])
    target_values = algorithm.session.target_values
    return EarlyStoppingComparison(
        estimate_performance(tuned, target_values),
        estimate_performance(default, target_values),
        is_clearly_better(tuned, default, target_values),
    )


def measure_importance(
    algorithm: TargetAlgorithm, call: CompleteCall, history: RunHistory, cutoff: int
) -> dict[str, float]:
    """Run ablations, and return each setting's factor on evaluations per success if reset.

    `history` has the held-out runs of `call`, and `cutoff` is passed to `create_ablations`. The
    largest factor comes first.
    """
    ablations = {
        name: RunHistory(ablation)
        for name, ablation in algorithm.create_ablations(call, cutoff).items()
    }
    if ablations:
        with suppress(DeadlineError):
            run_held_out_seeds(algorithm, [(ablation, 32) for ablation in ablations.values()])
    target_values = algorithm.session.target_values
    tuned_cost = estimate_performance(history, target_values).evaluations_per_success
    factors = {
        name: estimate_performance(ablation, target_values).evaluations_per_success / tuned_cost
        for name, ablation in ablations.items()
        if ablation.run_count >= 8
    }
    return dict(sorted(factors.items(), key=lambda item: -item[1]))


def measure_maps(algorithm: TargetAlgorithm, selection: Selection) -> list[xr.Dataset]:
    """Run each pair of axes through `selection`, and return maps of success and evaluations.

    All cells have the same number of runs: as many as time allows, up to 16.
    """
    center, cutoff = selection.history.configuration, selection.history.cutoff
    planes = [
        [RunHistory(algorithm.build_call(cell, cutoff, selection.rule_index)) for cell in plane]
        for plane in create_plane_candidates(algorithm, center)
    ]
    histories = [history for plane in planes for history in plane]
    with suppress(DeadlineError):
        for run_count in (2, 4, 8, 16):
            extend_histories(algorithm, [(history, run_count) for history in histories])
    if not (run_count := min(history.run_count for history in histories)):
        return []
    datasets, target_values = [], algorithm.session.target_values
    for pair, plane in zip(algorithm.axis_pairs, planes, strict=True):
        outcomes = np.array(
            [np.array(extract_outcomes(cell, target_values))[:, :run_count] for cell in plane]
        )
        evaluations, success = outcomes.mean(axis=2).T.reshape(2, *map(len, pair.values()))
        scores = {"success": (list(pair), success), "evaluations": (list(pair), evaluations)}
        center_indices = [values.index(center.settings[name]) for name, values in pair.items()]
        labels = {name: _create_axis_labels(values) for name, values in pair.items()}
        datasets.append(xr.Dataset(scores, labels, {"advised": center_indices, "runs": run_count}))
    return datasets


def _create_axis_labels(values: Sequence[Hashable]) -> list[Hashable]:
    """Return `values`, as text if they mix numbers and ranges as SciPy's `mutation` does."""
    return list(values) if len(set(map(type, values))) == 1 else list(map(str, values))
