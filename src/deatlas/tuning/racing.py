"""The search for the cheapest reliable call.

All configurations run on the same seeds. Each gets more seeds only while it may still be both
reliable and cheaper than the incumbent, so a poor one costs a few short runs.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import batched, chain, product
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

from deatlas.tuning import phases
from deatlas.tuning.target_algorithm import (
    NO_CUTOFF,
    Candidate,
    CompleteCall,
    Configuration,
    RunRequest,
    TargetAlgorithm,
)

_RANDOM_CANDIDATE_COUNT, _NEIGHBOR_COUNT, _MAX_REFINEMENT_COUNT = 120, 60, 4
# The cutoff is this many times the incumbent's mean evaluations.
_CUTOFF_FACTOR = 3
_INITIAL_CUTOFF_PER_DIM, _MAX_CUTOFF_PER_DIM = 300, 60_000
# Significance levels. Hundreds of configurations are tested, so the winner must show its
# reliability clearly. An incumbent that only guides the search need not.
_PROVISIONAL_LEVEL, _ACCEPT_LEVEL, _REJECT_LEVEL = 0.2, 0.02, 0.05
# A challenger gets more runs only while its cost is below this fraction of the incumbent's.
_MAX_COST_RATIO, _MAX_FOLLOW_UP_COST_RATIO = 0.96, 0.75
_RUNS_PER_ROUND, _FOLLOW_UP_RUNS_PER_ROUND = 256, 32


@dataclass
class RunHistory:
    """The runs of one configuration, as arrays indexed by `[seed, stopping rule]`."""

    configuration: Configuration
    cutoff: int = NO_CUTOFF
    evaluations: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    best_values: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    rule_count: int | None = None
    """The number of leading stopping rules that are still of interest, if not all."""

    @property
    def run_count(self) -> int:
        return len(self.best_values)

    def compute_success_mask(self, target_values: np.ndarray) -> np.ndarray:
        """Return whether each result reaches the target value of its seed's data set."""
        return self.best_values <= np.resize(target_values, self.run_count)[:, None]


class Selection(NamedTuple):
    """A configuration together with one of its stopping rules."""

    mean_evaluations: float
    history: RunHistory
    rule_index: int

    def build_call(self, algorithm: TargetAlgorithm) -> CompleteCall:
        """Return the call of `algorithm` that this selection stands for."""
        configuration = self.history.configuration
        if isinstance(configuration, Candidate):
            return algorithm.build_call(configuration, self.history.cutoff, self.rule_index)
        return CompleteCall(configuration.settings)


class _Statistics(NamedTuple):
    """A summary of `history`, with an element for each stopping rule."""

    history: RunHistory
    mean_evaluations: np.ndarray
    failure_counts: np.ndarray


def extend_histories(
    algorithm: TargetAlgorithm, run_counts: Sequence[tuple[RunHistory, int]], first_seed: int = 0
) -> None:
    """Run each history in `run_counts` until it has that many runs, from `first_seed` onwards.

    Raises `DeadlineError` after a timeout, once the finished runs have been added.
    """
    pending = [(history, count) for history, count in run_counts if history.run_count < count]
    requests = [
        RunRequest(
            history.configuration,
            range(first_seed + history.run_count, first_seed + count),
            history.cutoff,
            history.rule_count,
        )
        for history, count in pending
    ]
    all_results = algorithm.run_requests(requests) if requests else []
    for (history, _), results in zip(pending, all_results, strict=True):
        if history.run_count:
            rules = np.s_[:, : history.rule_count]
            history.evaluations = np.vstack(
                [history.evaluations[rules], results.evaluations[rules]]
            )
            history.best_values = np.vstack(
                [history.best_values[rules], results.best_values[rules]]
            )
        else:
            history.evaluations, history.best_values = results
    algorithm.session.check_deadline()


def compute_repeat_count(success_rate: np.ndarray | float, reliability: float) -> np.ndarray:
    """Return the unrounded number of calls for at least one success with `reliability`.

    The result is at least 1, and infinite where `success_rate` is 0.
    """
    with np.errstate(divide="ignore"):
        log_failure_rate = np.log1p(-np.minimum(success_rate, reliability))
        return np.maximum(1, math.log1p(-reliability) / log_failure_rate)


class _FailureLimits(NamedTuple):
    max_accepted: int
    """Up to this many failures show reliability. It is -1 if the runs are too few for that."""
    min_rejected: int
    """From this many failures on, further runs are unlikely to show it."""


@cache
def _compute_failure_limits(run_count: int, reliability: float, level: float) -> _FailureLimits:
    """Return the critical values of binomial tests of `reliability` on `run_count` runs."""
    failure_counts, max_failure_rate = np.arange(run_count + 1), 1 - reliability
    max_accepted = int(np.sum(bdtr(failure_counts, run_count, max_failure_rate) < level)) - 1
    if run_count >= 25 / max_failure_rate:
        return _FailureLimits(max_accepted, max_accepted + 1)
    probabilities = bdtr(failure_counts, run_count, 0.6 * max_failure_rate)
    return _FailureLimits(max_accepted, int(np.sum(probabilities < 1 - _REJECT_LEVEL)) + 1)


def create_plane_candidates(
    algorithm: TargetAlgorithm, center: Configuration
) -> list[list[Candidate]]:
    """Return, for each pair of axes, all candidates that differ from `center` only on those."""
    return [
        [
            Candidate({**center.settings, **dict(zip(pair, values, strict=True))})
            for values in product(*pair.values())
        ]
        for pair in algorithm.axis_pairs
    ]


class Race:
    """The run histories of all configurations of one algorithm, and the steps that extend them."""

    def __init__(self, algorithm: TargetAlgorithm, reliability: float) -> None:
        self.algorithm, self.session, self.reliability = algorithm, algorithm.session, reliability
        self.histories: dict[Configuration, RunHistory] = {}
        self._max_cutoff = algorithm.budget or _MAX_CUTOFF_PER_DIM * self.session.dim
        self._assumptions, self._rng = algorithm.assumptions, np.random.default_rng(0)
        self._significance_level = _PROVISIONAL_LEVEL
        self._follow_up_calls: list[CompleteCall] = []

    # The phases, in order

    def search_candidates(self) -> None:
        """Raise the cutoff until a candidate is reliable, then race that one's neighbours."""
        cutoff = min(self._max_cutoff, _INITIAL_CUTOFF_PER_DIM * self.session.dim)
        sample = self._sample_candidates()
        while True:
            # Neighbours of the previous cutoff's best go first, since the list may be truncated.
            candidates = _deduplicate([*self._sample_near_most_reliable(), *sample])
            self.race_configurations(
                candidates[: self._count_affordable_candidates(cutoff)], cutoff
            )
            if self.find_incumbent():
                break
            neighbors = self._sample_near_most_reliable()
            self.race_configurations(neighbors[: self._count_affordable_candidates(cutoff)], cutoff)
            if self.find_incumbent() or cutoff == self._max_cutoff:
                break
            cutoff = min(self._max_cutoff, _CUTOFF_FACTOR * cutoff)
        self._refine_incumbent()

    def _refine_incumbent(self) -> None:
        """Race the neighbours of each new incumbent, while that lowers its mean evaluations."""
        for refinement_index in range(_MAX_REFINEMENT_COUNT):
            if not (previous := self.find_incumbent()):
                return
            center = previous.history.configuration
            neighbors = self._sample_neighbors(center)
            if not refinement_index:
                neighbors += chain.from_iterable(create_plane_candidates(self.algorithm, center))
            self.race_configurations(neighbors, self._compute_cutoff(previous))
            if (
                refinement_index
                and (current := self.find_incumbent())
                and current.mean_evaluations > _MAX_COST_RATIO * previous.mean_evaluations
            ):
                return

    def decide_incumbent(self) -> None:
        """Switch to the strict significance level, and race the new incumbent's neighbours."""
        provisional, self._significance_level = self.select_best(), _ACCEPT_LEVEL
        if provisional:
            self.race_configurations([], provisional.history.cutoff)
            incumbent = self.find_incumbent()
            center = incumbent or provisional
            cutoff = self._compute_cutoff(center)
            if not incumbent:
                cutoff = min(self._max_cutoff, _CUTOFF_FACTOR * cutoff)
            self.race_configurations(self._sample_neighbors(center.history.configuration), cutoff)

    def measure_repeatable_calls(self) -> None:
        """If no call is reliable, add runs of the defaults and of those cheapest to repeat."""
        if self.find_incumbent() or not (best := self.select_best()):
            return
        # A recommendation must beat the defaults under their best stopping rule, so measure those.
        if self._is_in_search_space(default := self.algorithm.default_candidate):
            with self.session.enter_phase(phases.DEFAULTS_TRIAL):
                history = self._prepare_history(default, self._compute_cutoff(best))
                extend_histories(self.algorithm, [(history, 64)])
        for selection_count, run_count in ((24, 16), (8, 64), (3, 192)):
            if not self.find_incumbent():
                selections = self._rank_by_repeated_cost()[:selection_count]
                extend_histories(
                    self.algorithm, [(selection.history, run_count) for selection in selections]
                )

    def race_follow_ups(self) -> None:
        """Add the algorithm's follow-up calls of the best configuration to the race."""
        if best := self.select_best():
            calls = self.algorithm.create_follow_up_calls(best.history.configuration)
            self._follow_up_calls = calls
            self.race_configurations(calls, self._compute_cutoff(best), _FOLLOW_UP_RUNS_PER_ROUND)

    def decide_follow_ups(self) -> None:
        """Accept or reject, one at a time, the follow-up calls that appear much cheaper."""
        while best := self.select_best():
            challengers = (
                history
                for history in self._rank_undecided()
                if history.configuration in self._follow_up_calls
                and history.run_count >= 4
                and history.evaluations.mean() < _MAX_FOLLOW_UP_COST_RATIO * best.mean_evaluations
            )
            if (history := next(challengers, None)) is None:
                return
            run_count = history.run_count + min(history.run_count, _FOLLOW_UP_RUNS_PER_ROUND)
            extend_histories(self.algorithm, [(history, run_count)])

    # Running

    def race_configurations(
        self,
        configurations: Sequence[Configuration],
        cutoff: int,
        runs_per_round: int = _RUNS_PER_ROUND,
    ) -> None:
        """Race `configurations` and all earlier ones until each is accepted or rejected.

        If the algorithm's `assumptions` change, all histories are discarded and the race restarts.
        """
        while self._assumptions != self.algorithm.assumptions or not self._run_rounds(
            configurations, cutoff, runs_per_round
        ):
            # All results are invalid. The best of the earlier configurations start again too.
            earlier = [best.history.configuration for best in self._rank_by_repeated_cost()[:20]]
            configurations = _deduplicate([*configurations, *earlier])
            self.histories, self._assumptions = {}, self.algorithm.assumptions

    def _run_rounds(
        self, configurations: Sequence[Configuration], cutoff: int, runs_per_round: int
    ) -> bool:
        """Add runs to undecided histories until none remains; False if `assumptions` change."""
        run_counts = [
            (self._prepare_history(configuration, cutoff), 1) for configuration in configurations
        ]
        if self.session.is_compiled:  # about a second, so that each decision uses recent results
            affordable_count = int(1 / self._estimate_run_seconds(cutoff / 2))
            runs_per_round = min(runs_per_round, max(32, affordable_count))
        else:
            runs_per_round = 2 * self.session.thread_count
        while True:
            # Python objectives run in batches, so that the first requests finish before a timeout.
            batch_size = len(run_counts) + 1 if self.session.is_compiled else runs_per_round
            for batch in batched(run_counts, batch_size, strict=False):
                extend_histories(self.algorithm, batch)
            if self._assumptions != self.algorithm.assumptions:
                return False
            run_counts, planned_count = [], 0
            for history in self._rank_undecided():
                if planned_count >= runs_per_round:
                    break
                added_count = min(history.run_count, runs_per_round)
                run_counts.append((history, history.run_count + added_count))
                planned_count += history.run_count
            if not run_counts:
                return True

    def _prepare_history(self, configuration: Configuration, cutoff: int) -> RunHistory:
        """Return the stored history of `configuration`, creating it if absent or truncated.

        A truncated history is replaced only if its cutoff is below 0.7 times `cutoff`.
        """
        history = self.histories.get(configuration)
        if history is None or (history.cutoff < 0.7 * cutoff and self._is_truncated(history)):
            self.histories[configuration] = RunHistory(configuration, cutoff)
        return self.histories[configuration]

    def _is_truncated(self, history: RunHistory) -> bool:
        """Return whether a run failed near its cutoff, under the strictest stopping rule."""
        has_failed = ~history.compute_success_mask(self.session.target_values)[:, -1:]
        return bool((has_failed & (history.evaluations[:, -1:] >= 0.9 * history.cutoff)).any())

    def _compute_cutoff(self, incumbent: Selection) -> int:
        """Return `_CUTOFF_FACTOR` times the mean evaluations of `incumbent`, up to a limit."""
        return min(self._max_cutoff, int(_CUTOFF_FACTOR * incumbent.mean_evaluations))

    # Ranking

    def _compute_statistics(self) -> list[_Statistics]:
        """Return each non-empty history's mean evaluations and failures per stopping rule."""
        target_values = self.session.target_values
        return [
            _Statistics(
                history,
                history.evaluations.mean(axis=0),
                (~history.compute_success_mask(target_values)).sum(axis=0),
            )
            for history in self.histories.values()
            if history.run_count
        ]

    def _find_cheapest_reliable(
        self, statistics: list[_Statistics], level: float
    ) -> Selection | None:
        """Return the cheapest selection whose reliability is significant at `level`, if any."""
        accepted = [
            Selection(mean_evaluations[rule_index], history, int(rule_index))
            for history, mean_evaluations, failure_counts in statistics
            if (
                limits := _compute_failure_limits(history.run_count, self.reliability, level)
            ).max_accepted
            >= 0
            for rule_index in np.flatnonzero(failure_counts <= limits.max_accepted)
        ]
        return min(accepted, key=lambda selection: selection.mean_evaluations, default=None)

    def find_incumbent(self) -> Selection | None:
        """Return the significantly reliable selection with the fewest evaluations, or None."""
        return self._find_cheapest_reliable(self._compute_statistics(), self._significance_level)

    def select_best(self) -> Selection | None:
        """Return the incumbent, else the provisional one, else the cheapest call to repeat."""
        statistics = self._compute_statistics()
        return (
            self._find_cheapest_reliable(statistics, self._significance_level)
            or self._find_cheapest_reliable(statistics, _PROVISIONAL_LEVEL)
            or next(iter(self._rank_by_repeated_cost()), None)
        )

    def _rank_undecided(self) -> list[RunHistory]:
        """Return the histories that may beat the incumbent, best first; set their `rule_count`."""
        statistics, level = self._compute_statistics(), self._significance_level
        incumbent = self._find_cheapest_reliable(statistics, level)
        max_cost = _MAX_COST_RATIO * incumbent.mean_evaluations if incumbent else math.inf
        scored_histories = []
        for history, mean_evaluations, failure_counts in statistics:
            limits = _compute_failure_limits(history.run_count, self.reliability, level)
            is_viable = (failure_counts < limits.min_rejected) & (mean_evaluations < max_cost)
            if is_viable.any():
                if history.run_count >= 4:
                    # Rules far stricter than the first with fewest failures would only cost time.
                    history.rule_count = min(int(failure_counts.argmin()) + 3, len(failure_counts))
                failure_rates = (failure_counts + 0.5) / (history.run_count + 1)
                scores = mean_evaluations * (2 + failure_rates / (1 - self.reliability))
                scored_histories.append((scores[is_viable].min(), history))
        return [history for _, history in sorted(scored_histories, key=lambda pair: pair[0])]

    def _rank_by_repeated_cost(self) -> list[Selection]:
        """Return each history's best selection, sorted by evaluations times squared repeats.

        Repeats are the calls required for `reliability`. A history without a success is omitted.
        """
        scored_selections = []
        for history, mean_evaluations, failure_counts in self._compute_statistics():
            success_rates = (history.run_count - failure_counts) / (history.run_count + 2)
            scores = mean_evaluations * compute_repeat_count(success_rates, self.reliability) ** 2
            if np.isfinite(scores).any():
                rule_index = int(scores.argmin())
                selection = Selection(mean_evaluations[rule_index], history, rule_index)
                scored_selections.append((scores[rule_index], selection))
        return [selection for _, selection in sorted(scored_selections, key=lambda pair: pair[0])]

    # Generating candidates

    def _estimate_run_seconds(self, evaluation_count: float) -> float:
        """Return the time of `evaluation_count` evaluations and overhead, divided among threads."""
        seconds = self.session.estimate_evaluation_seconds() + self.algorithm.overhead_seconds
        return evaluation_count * seconds / self.session.thread_count

    def _count_affordable_candidates(self, cutoff: int) -> int:
        """Return how many candidates can run once up to `cutoff` within `phases.SCREENING`.

        The count is clipped to between 4 and 10,000.
        """
        seconds = phases.SCREENING.compute_time_limit(self.session.remaining_seconds)
        return int(np.clip(seconds / self._estimate_run_seconds(cutoff), 4, 10**4))

    def _sample_candidates(self) -> list[Candidate]:
        """Return the algorithm's initial candidates, followed by uniform random ones."""
        axes = self.algorithm.axes
        random_candidates = [
            Candidate(
                {
                    name: values[int(self._rng.integers(len(values)))]
                    for name, values in axes.items()
                }
            )
            for _ in range(_RANDOM_CANDIDATE_COUNT)
        ]
        initial_candidates = filter(self._is_in_search_space, self.algorithm.initial_candidates)
        return _deduplicate([*initial_candidates, *random_candidates])

    def _is_in_search_space(self, candidate: Candidate) -> bool:
        """Return whether each value of `candidate` is on its axis, which a budget may shorten."""
        return all(value in self.algorithm.axes[name] for name, value in candidate.settings.items())

    def _sample_neighbors(self, center: Configuration) -> list[Candidate]:
        """Return random candidates that are up to two steps from `center` on each axis."""
        neighbors = []
        for _ in range(_NEIGHBOR_COUNT):
            settings = {}
            for name, values in self.algorithm.axes.items():
                step = int(self._rng.choice([-2, -1, -1, 0, 0, 0, 1, 1, 2]))
                index = values.index(center.settings[name]) + step
                settings[name] = values[min(max(index, 0), len(values) - 1)]
            neighbors.append(Candidate(settings))
        return _deduplicate(neighbors)

    def _sample_near_most_reliable(self) -> list[Candidate]:
        """Return neighbours of the three configurations that succeed most often, interleaved."""
        success_rates = [
            (
                (history.run_count - failure_counts.min()) / (history.run_count + 4),
                history.configuration,
            )
            for history, _, failure_counts in self._compute_statistics()
        ]
        neighborhoods = [
            self._sample_neighbors(configuration)[: _NEIGHBOR_COUNT // 3]
            for success_rate, configuration in sorted(success_rates, key=lambda pair: -pair[0])[:3]
            if success_rate
        ]
        return list(chain.from_iterable(zip(*neighborhoods, strict=False)))


def _deduplicate[Item](items: Iterable[Item]) -> list[Item]:
    return list(dict.fromkeys(items))
