"""The sequence of phases that tunes one algorithm, and the `Tuning` that reports on it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import xarray as xr

from deatlas.tuning import formatting, phases, validation
from deatlas.tuning.racing import Race, RunHistory, Selection, compute_repeat_count
from deatlas.tuning.result import Estimate, Tuning
from deatlas.tuning.scipy_target import ScipyTarget, search_minimum
from deatlas.tuning.session import Session
from deatlas.tuning.target_algorithm import TargetAlgorithm
from deatlas.utils import progress
from deatlas.utils.errors import DeatlasError

# Each phase with the held-out runs that the tuned and the default call have at its end.
_HELD_OUT_RUN_COUNTS = ((phases.VALIDATION, 128, 48), (phases.EXTENDED_VALIDATION, 512, 192))
# An ablation may use this many times the tuned call's mean evaluations.
_ABLATION_CUTOFF_FACTOR = 10


@dataclass
class Measurement:
    """The runs of one algorithm, which are judged once the target values can no longer change."""

    algorithm: TargetAlgorithm
    tuned: RunHistory
    default: RunHistory
    configuration_count: int = 0
    """The number of configurations that the race has run."""
    search_timed_out: bool = False
    early_stopping: validation.EarlyStoppingComparison | None = None
    importance: dict[str, float] = field(default_factory=dict)
    maps: list[xr.Dataset] = field(default_factory=list)


def run_in_session[Result](
    session: Session,
    algorithms: Sequence[TargetAlgorithm],
    time_limit: float,
    operation: Callable[[], Result],
) -> Result:
    """Compile `algorithms`, then search for the minimum and call `operation` within `time_limit`.

    Raises `DeatlasError` for a noisy objective without a target.
    """
    name = session.problems[0].name
    if not session.user_targets and any(objective.is_noisy for objective in session.objectives):
        raise DeatlasError(
            f"{name} is noisy, so it has no minimum to measure success from; set `target` to the"
            " value that counts as solved"
        )
    with progress.track_phase("Compiling the optimiser"):
        for algorithm in dict.fromkeys([ScipyTarget(session, None), *algorithms]):
            algorithm.compile_kernel()
    with progress.track_phase(f"Tuning {name}", time_limit), session.start(time_limit):
        with session.enter_phase(phases.MINIMUM_SEARCH):
            search_minimum(session)
        return operation()


def measure_algorithm(
    algorithm: TargetAlgorithm, reliability: float, includes_details: bool
) -> Measurement:
    """Race the configurations of `algorithm`, and measure the best beside the default call.

    With `includes_details`, also measure the importance of each setting, and the maps.
    """
    session, race = algorithm.session, Race(algorithm, reliability)
    best_candidate, search_timed_out = _run_race(race)
    best = race.select_best()
    call = best.build_call(algorithm) if best else algorithm.default_call
    tuned, default = RunHistory(call), RunHistory(algorithm.default_call)
    configuration_count = sum(history.run_count > 0 for history in race.histories.values())
    measurement = Measurement(algorithm, tuned, default, configuration_count, search_timed_out)
    if best:
        with session.enter_phase(phases.EARLY_STOPPING_COMPARISON):
            measurement.early_stopping = validation.compare_early_stopping(algorithm, call)
    for phase, tuned_run_count, default_run_count in _HELD_OUT_RUN_COUNTS:
        with session.enter_phase(phase):
            validation.run_held_out_seeds(
                algorithm.validation_algorithm,
                [(tuned, tuned_run_count if best else 0), (default, default_run_count)],
            )
    if not includes_details:
        return measurement
    if best and validation.is_clearly_better(tuned, default, session.target_values):
        with session.enter_phase(phases.IMPORTANCE):
            cutoff = _ABLATION_CUTOFF_FACTOR * int(best.mean_evaluations)
            measurement.importance = validation.measure_importance(algorithm, call, tuned, cutoff)
    if best_candidate:
        with session.enter_phase(phases.MAPS):
            measurement.maps = validation.measure_maps(algorithm, best_candidate)
    return measurement


def _run_race(race: Race) -> tuple[Selection | None, bool]:
    """Run all phases of `race`. Return its best candidate, and whether the search timed out."""
    session, search_timed_out = race.session, True
    with session.enter_phase(phases.RACE):
        with session.enter_phase(phases.SEARCH):
            race.search_candidates()
            search_timed_out = False
        with session.enter_phase(phases.DECISION):
            race.decide_incumbent()
        with session.enter_phase(phases.REPEAT_FALLBACK):
            race.measure_repeatable_calls()
        # The maps show where DE alone does well, whether or not a polished call then wins.
        best_candidate = race.select_best()
        with session.enter_phase(phases.FOLLOW_UP):
            race.race_follow_ups()
        with session.enter_phase(phases.FOLLOW_UP_DECISION):
            race.decide_follow_ups()
    return best_candidate, search_timed_out


def build_result(measurement: Measurement, reliability: float) -> Tuning:
    """Return a `Tuning` that recommends the tuned call if clearly better, else the default.

    Success is judged by the current target values.
    """
    algorithm, session = measurement.algorithm, measurement.algorithm.session
    target_values, problem = session.target_values, session.problems[0]
    improves = validation.is_clearly_better(measurement.tuned, measurement.default, target_values)
    history = measurement.tuned if improves else measurement.default
    recommended = validation.estimate_performance(history, target_values)
    default = validation.estimate_performance(measurement.default, target_values)
    repeat_count = _count_required_repeats(recommended, reliability)
    gain = None
    if improves:
        gain = formatting.describe_gain(algorithm, recommended, default, measurement.early_stopping)
    return Tuning(
        function=problem.name,
        method=algorithm.method,
        verdict=formatting.format_verdict(algorithm, recommended, gain, repeat_count, reliability),
        settings=dict(history.configuration.settings),
        call=formatting.format_call(algorithm, history.configuration.settings),
        advised=recommended,
        default=default,
        improves=improves,
        repeats=repeat_count,
        x=problem.objective_function.to_box_coordinates(session.best_points[0]),
        fun=problem.spec.sign * float(session.best_values[0]),
        marks=(problem.spec.sign * target_values).tolist(),
        solved_means=formatting.describe_success_criterion(session),
        certain=session.is_certain,
        importance=measurement.importance if improves else {},
        notes=formatting.collect_notes(
            algorithm, measurement.configuration_count, measurement.search_timed_out
        ),
        maps=measurement.maps,
    )


def _count_required_repeats(estimate: Estimate, reliability: float) -> int:
    """Return the number of calls whose best result has `reliability`, or 0 if none succeeded."""
    if not estimate.success > 0:
        return 0
    if estimate.success_interval[1] >= reliability and estimate.success >= 2 * reliability - 1:
        return 1
    return math.ceil(compute_repeat_count(estimate.success, reliability))


def rank_methods(results: list[Tuning]) -> Tuning:
    """Return the result of the best measured method, with all measured methods as its `ranking`."""
    unmeasured_methods = [
        result.method for result in results if result.advised.runs < validation.MIN_RUN_COUNT
    ]
    ranking = sorted(
        (result for result in results if result.method not in unmeasured_methods),
        key=lambda result: result.evaluations * result.repeats if result.repeats else math.inf,
    )
    best = (ranking or results)[0]
    verdict = f"{best.verdict} {formatting.describe_ranking(ranking, unmeasured_methods)}"
    return replace(best, verdict=verdict, ranking=ranking)
