"""SciPy's `differential_evolution` as a target algorithm: our kernel, then SciPy's polish."""

import math
import sys
import warnings
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import accumulate, pairwise, product, starmap

import numpy as np
from scipy.optimize import Bounds, minimize

from deatlas.compiler.codegen.callbacks import reraise_callback_errors
from deatlas.compiler.codegen.native_abi import PADDING
from deatlas.compiler.codegen.simd_intrinsics import LANES
from deatlas.optimizers.de import scipy_kernel as kernel
from deatlas.optimizers.de.params import MUTATIONS
from deatlas.tuning.session import RELATIVE_TOLERANCE, DeadlineError, Session
from deatlas.tuning.target_algorithm import (
    Candidate,
    CompleteCall,
    Configuration,
    RunRequest,
    RunResults,
    Settings,
    TargetAlgorithm,
    drop_unfinished_runs,
    round_up_to_two_digits,
)
from deatlas.utils.aligned_arrays import allocate_aligned
from deatlas.utils.errors import DeatlasError
from deatlas.utils.time_slicing import generate_slice_sizes
from deatlas.utils.validation import Settings as ValidatedSettings

STRATEGIES = tuple(
    mutation + crossover
    for crossover in ("bin", "exp")
    for mutation in ("best1", "currenttobest1", "randtobest1", "best2", "rand1", "rand2")
)
# The stopping rules of a candidate, as multiples of the tolerances in `assumptions`.
_TOLERANCE_FACTORS = np.array([30, 10, 3, 1, 0.3, 0.1, 0.03, 0.01, 1e-3, 1e-4, 1e-5])
_SLICE_SECONDS = 0.05
# A slower objective gets only one vector of runs at a time.
_MAX_WIDE_EVALUATION_SECONDS = 1e-7
_DEFAULT_DITHER = (0.5, 1.0)
# A lower `tol` is within the rounding error of the mean, and might never be met.
_MIN_TOL = 4 * sys.float_info.epsilon
# An all-infinite first population that is less probable than this reserves no part of a budget.
_NEGLIGIBLE_PROBABILITY = 1e-9


class _ScipyKeywords(ValidatedSettings):
    """The keywords of `differential_evolution` that are tuned, with SciPy's defaults."""

    strategy: str = "best1bin"
    popsize: int = 15
    mutation: float | tuple[float, float] = _DEFAULT_DITHER
    recombination: float = 0.7
    tol: float = 0.01
    atol: float = 0
    maxiter: int = 1000
    polish: bool = True


class _CutoffError(Exception):
    """A polish has exceeded the cutoff, so its call cannot be the cheapest."""


def _create_candidate(
    strategy: str, popsize: int, mutation: Hashable, recombination: float
) -> Candidate:
    return Candidate(
        {
            "strategy": strategy,
            "popsize": popsize,
            "mutation": mutation,
            "recombination": recombination,
        }
    )


class ScipyTarget(TargetAlgorithm):
    """A compiled model of SciPy's DE, which differs from it only in its random numbers."""

    method = "scipy"
    default_candidate = _create_candidate("best1bin", 15, _DEFAULT_DITHER, 0.7)
    initial_candidates = (
        _create_candidate("best1bin", 6, _DEFAULT_DITHER, 0.9),
        _create_candidate("randtobest1bin", 6, _DEFAULT_DITHER, 0.95),
        _create_candidate("best1bin", 10, 0.7, 1.0),
        _create_candidate("rand1bin", 4, 0.6, 0.95),
        default_candidate,
        _create_candidate("rand1bin", 3, 0.5, 0.1),
        # Fits have narrow valleys, which only a high recombination can follow.
        *starmap(_create_candidate, product(STRATEGIES[:5], (4, 10), (0.6, 0.8), (0.9, 1.0))),
    )

    def __init__(self, session: Session, budget: int | None, nan_is_worst: bool = False) -> None:
        """Build the search space, with the `popsize` values that fit one generation in `budget`.

        With `nan_is_worst`, neither NaN nor an overflow stalls a run as it does in SciPy. Raises
        `DeatlasError` if no `popsize` fits.
        """
        super().__init__(session, budget)
        self._nan_is_worst = nan_is_worst
        self.free_dim = int(np.count_nonzero(session.problems[0].objective_function.width))
        """The number of coordinates that equal bounds do not fix."""
        self._infinite_fraction = max(
            np.isinf(sample).sum() / (sample.size or 1) for sample in session.samples
        )
        # SciPy never has fewer than five points, and rand2 needs six.
        self._popsizes = [
            popsize
            for popsize in (1, 2, 3, 4, 6, 8, 10, 15, 25, 40)
            if popsize * self.free_dim > 5 and self._compute_max_generations(popsize) >= 1
        ]
        if not self._popsizes:
            raise DeatlasError(
                f"budget={budget} is too small for one generation in {self.free_dim} coordinates;"
                " increase it"
            )
        self.axes = {
            "mutation": (0.3, 0.4, 0.5, 0.6, (0.4, 0.9), 0.7, _DEFAULT_DITHER, 0.8, 0.9, 1.0),
            "recombination": (0.0, 0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 1.0),
            "strategy": STRATEGIES,
            "popsize": self._popsizes,
        }

    def _compute_population_size(self, popsize: int) -> int:
        """Return SciPy's population size: `popsize` per free coordinate, and at least 5."""
        return max(5, popsize * self.free_dim)

    def _compute_max_generations(self, popsize: int) -> int:
        """Return the largest `maxiter` at which a call stays within the budget.

        Before each generation, SciPy evaluates the population again if all of it is infinite.
        """
        if self.budget is None:
            return sys.maxsize
        size = self._compute_population_size(popsize)
        may_reevaluate = self._infinite_fraction**size > _NEGLIGIBLE_PROBABILITY
        return (self.budget // size - 1) // (2 if may_reevaluate else 1)

    def _compute_maxiter(self, settings: Settings, cutoff: int) -> int:
        """Return the `maxiter` at which `settings` use about `cutoff` evaluations."""
        popsize = _ScipyKeywords.model_validate(settings).popsize
        generation_count = round_up_to_two_digits(cutoff / self._compute_population_size(popsize))
        return max(1, min(generation_count, self._compute_max_generations(popsize)))

    @cached_property
    def mean_may_overflow(self) -> bool:
        """Whether finite values can sum to infinity, which stops SciPy at any `tol` above 0."""
        limit = sys.float_info.max / self._compute_population_size(self._popsizes[-1])
        return any(
            (np.abs(sample[np.isfinite(sample)]) > limit).any() for sample in self.session.samples
        )

    @property
    def assumptions(self) -> tuple[float, float]:
        """The `tol` and `atol` at which the population's spread equals the required tolerance."""
        tols, atols = [RELATIVE_TOLERANCE], []
        for index, target_value in enumerate(self.session.target_values):
            minimum = self.session.estimate_minimum(index)
            margin = target_value - minimum
            if self.mean_may_overflow and margin <= 0:
                margin = RELATIVE_TOLERANCE * abs(minimum)
            if margin > (0 if self.mean_may_overflow else 2 * RELATIVE_TOLERANCE * abs(minimum)):
                atols.append(margin)
            elif margin > 0:
                tols.append(margin / abs(minimum))
        tol = 0.0 if self.mean_may_overflow else _round_to_power_of_ten(min(tols))
        return tol, _round_to_power_of_ten(min(atols)) if atols else 0.0

    # Calls

    @property
    def default_call(self) -> CompleteCall:
        """SciPy's defaults; with a budget, no polish and `maxiter` and `popsize` limited to it."""
        if self.budget is None:
            return CompleteCall({})
        defaults, max_popsize = _ScipyKeywords(), self._popsizes[-1]
        generation_count = self._compute_max_generations(min(defaults.popsize, max_popsize))
        popsize = {"popsize": max_popsize} if max_popsize < defaults.popsize else {}
        return CompleteCall(
            {**popsize, "maxiter": min(generation_count, defaults.maxiter), "polish": False}
        )

    def _order_settings(self, settings: Settings) -> dict[str, Hashable]:
        """Return the axis values of `settings` in the order in which a call shows them."""
        return {name: settings[name] for name in self.default_candidate.settings}

    def build_call(self, candidate: Candidate, cutoff: int, rule_index: int) -> CompleteCall:
        factor = _TOLERANCE_FACTORS[rule_index]
        tol, atol = (float(f"{tolerance * factor:.1g}") for tolerance in self.assumptions)
        return CompleteCall(
            self._order_settings(candidate.settings)
            | {"tol": tol}
            | ({"atol": atol} if atol else {})
            | {"maxiter": self._compute_maxiter(candidate.settings, cutoff), "polish": False}
        )

    def create_ablations(self, call: CompleteCall, cutoff: int) -> dict[str, CompleteCall]:
        """Return `call` with each changed setting, or its stopping rule, reset to the default.

        Without a polish, each ablation's `maxiter` allows about `cutoff` evaluations.
        """
        ablations, defaults = super().create_ablations(call, cutoff), _ScipyKeywords()
        if call.settings.get("polish", True):
            default_rule = {"tol": defaults.tol, "maxiter": defaults.maxiter}
            return ablations | {"tol and maxiter": CompleteCall({**call.settings, **default_rule})}
        default_tolerances = {"tol": defaults.tol, "atol": defaults.atol}
        ablations["tol"] = CompleteCall({**call.settings, **default_tolerances})
        return {
            name: CompleteCall(
                {**ablation.settings, "maxiter": self._compute_maxiter(ablation.settings, cutoff)}
            )
            for name, ablation in ablations.items()
        }

    def create_follow_up_calls(self, incumbent: Configuration) -> list[CompleteCall]:
        """Return calls that stop early and rely on the polish, which observes no budget."""
        if self.budget:
            return []
        base_settings = [
            incumbent.settings,
            {**incumbent.settings, "popsize": self._popsizes[0]},
            _create_candidate("best1bin", 4, _DEFAULT_DITHER, 0.9).settings,
        ]
        base_tol, base_atol = self.assumptions
        atol = {"atol": 100 * base_atol} if base_atol else {}
        tols = [float(f"{factor * base_tol:.1g}") for factor in (3e3, 1e3, 300, 100, 10)]
        stopping_rules = [{"tol": tol, **atol} for tol in tols]
        stopping_rules += [
            {"tol": tols[-1], **atol, "maxiter": maxiter} for maxiter in (1, 3, 10, 30, 100)
        ]
        return [
            CompleteCall(self._order_settings(settings) | rule)
            for settings, rule in product(base_settings, stopping_rules)
        ]

    # Running

    def compile_kernel(self) -> None:
        self._evolve_rows(self._create_runs([]), 0, np.zeros(0, int))

    def run_requests(self, requests: Sequence[RunRequest]) -> list[RunResults]:
        """Run `requests` in parallel, polish those that ask for it, and record the results."""
        runs, session = self._create_runs(requests), self.session
        seeds = runs.states["seed"]
        dataset_indices = seeds % len(session.problems)
        batches = []
        for index in np.unique(dataset_indices).tolist():
            rows = np.flatnonzero(dataset_indices == index)
            # A vector costs the same with idle lanes, so a few runs are not split among threads.
            _, lane_count = self._select_entry_point(index)
            batch_count = min(session.thread_count, -(-len(rows) // lane_count))
            batches += [(index, rows[offset::batch_count]) for offset in range(batch_count)]
        session.run_in_parallel(lambda batch: self._evolve_rows(runs, *batch), batches)
        for index, rows in batches:
            session.record_results(
                index, seeds[rows], runs.best_so_far[rows], runs.best_point[rows]
            )
        all_results = []
        for request, row_slice in zip(requests, _compute_row_slices(requests), strict=True):
            is_complete = isinstance(request.configuration, CompleteCall)
            rules = slice(-1, None) if is_complete else slice(request.rule_count)
            results = drop_unfinished_runs(
                runs.evaluations[row_slice, rules], runs.best[row_slice, rules]
            )
            if is_complete and _ScipyKeywords.model_validate(request.configuration.settings).polish:
                results = self._polish_results(request, results, runs.best_point[row_slice])
            session.call_count += len(results.best_values)
            all_results.append(results)
        return all_results

    def _create_runs(self, requests: Sequence[RunRequest]) -> kernel.RunArrays:
        """Return the kernel's arrays, with a row for each seed of each of `requests`."""
        run_count = sum(len(request.seeds) for request in requests)
        states = np.zeros(run_count, kernel.RUN_STATE_DTYPE)
        tol, atol = (
            np.tile(tolerance * _TOLERANCE_FACTORS, (run_count, 1))
            for tolerance in self.assumptions
        )
        for request, rows in zip(requests, _compute_row_slices(requests), strict=True):
            settings = request.configuration.settings
            if isinstance(request.configuration, CompleteCall):
                keywords = _ScipyKeywords.model_validate(settings)
                tol[rows], atol[rows] = keywords.tol, keywords.atol
            else:
                maxiter = self._compute_maxiter(settings, request.cutoff)
                keywords = _ScipyKeywords.model_validate({**settings, "maxiter": maxiter})
                if request.rule_count:  # the remaining rules are then met at once
                    atol[rows, request.rule_count :] = sys.float_info.max
            F = keywords.mutation
            F_low, F_high = F if isinstance(F, tuple) else (F, F)
            for name, value in {
                "seed": request.seeds,
                "mutation": MUTATIONS[keywords.strategy[:-3]],
                "exponential": keywords.strategy.endswith("exp"),
                "size": self._compute_population_size(keywords.popsize),
                "maxiter": keywords.maxiter,
                "F_low": F_low,
                "F_high": F_high,
                "cr": keywords.recombination,
            }.items():
                states[name][rows] = value
        results = np.zeros(tol.shape, np.int64), np.zeros(tol.shape)
        best_so_far = np.full(run_count, math.inf), np.zeros((run_count, self.session.dim))
        return kernel.RunArrays(states, tol, atol, *results, *best_so_far)

    def _select_entry_point(self, dataset_index: int) -> tuple[int, int]:
        """Return the address of that data set's objective, and the number of concurrent runs.

        With fewer runs, a long one delays the others less, and the first ones finish sooner.
        """
        objective = self.session.objectives[dataset_index]
        seconds = self.session.estimate_evaluation_seconds(dataset_index)
        if not objective.is_vectorized:
            return objective.address, int(np.clip(5e-4 / seconds, 1, LANES))
        if seconds > _MAX_WIDE_EVALUATION_SECONDS:
            return objective.narrow_address, LANES
        return objective.address, PADDING

    def _evolve_rows(
        self, all_runs: kernel.RunArrays, dataset_index: int, rows: np.ndarray
    ) -> None:
        """Advance `rows` of `all_runs` in place, until they finish or the deadline passes."""
        runs, session = kernel.RunArrays._make(array[rows] for array in all_runs), self.session
        address, lane_count = self._select_entry_point(dataset_index)
        population_size, dim = runs.states["size"].max(initial=0), session.dim
        lanes = kernel.LaneBuffers(
            evaluator_address=address,
            nan_is_worst=self._nan_is_worst,
            active_runs=np.zeros(lane_count, np.int64),
            run_counts=np.zeros(2, np.int64),
            points=np.zeros((lane_count, population_size * dim)),
            values=np.zeros((lane_count, population_size)),
            trials=allocate_aligned((lane_count + PADDING) * dim),
            trial_values=allocate_aligned(lane_count + PADDING),
        )
        status, recorded_count = kernel.PAUSED, 0
        step_counts = generate_slice_sizes(_SLICE_SECONDS, clock=session.clock.get_time)
        try:
            while status == kernel.PAUSED:
                session.check_deadline()
                with reraise_callback_errors():
                    status = kernel.advance_runs(runs, lanes, next(step_counts))
                # The kernel counts whole generations, and `member` is the progress within one.
                evaluation_count = int(
                    np.sum(runs.states["evaluation_count"] + runs.states["member"])
                )
                session.record_evaluations(dataset_index, evaluation_count - recorded_count)
                recorded_count = evaluation_count
        finally:
            for destination, source in zip(all_runs, runs, strict=True):
                destination[rows] = source
        if status == kernel.OBJECTIVE_RAISED:
            raise MemoryError  # any other failure has been raised already

    def _polish_results(
        self, request: RunRequest, results: RunResults, unit_points: np.ndarray
    ) -> RunResults:
        """Return `results` after L-BFGS-B from each of `unit_points`, truncated at a timeout."""
        evaluations, best_values = results.evaluations.copy(), results.best_values.copy()
        row = 0
        with suppress(DeadlineError):
            while row < len(best_values):
                evaluation_count, value = self._polish_point(
                    request.seeds[row], unit_points[row], request.cutoff - evaluations[row, 0]
                )
                evaluations[row] += evaluation_count
                if value < best_values[row, 0]:
                    best_values[row] = value
                row += 1
        return RunResults(evaluations[:row], best_values[:row])

    def _polish_point(self, seed: int, unit_point: np.ndarray, cutoff: int) -> tuple[int, float]:
        """Run L-BFGS-B, record any new best in the session, and return (evaluations, value).

        The value is infinite if L-BFGS-B fails or exceeds `cutoff` evaluations.
        """
        session, evaluation_count = self.session, 0
        dataset_index = seed % len(session.problems)
        function = session.problems[dataset_index].objective_function

        def evaluate_point(point: np.ndarray) -> float:
            """Count and evaluate `point`, or raise at the deadline or after `cutoff` calls."""
            nonlocal evaluation_count
            session.check_deadline()
            if (evaluation_count := evaluation_count + 1) > cutoff:
                raise _CutoffError
            session.clock.record_evaluations(1, is_compiled=False)
            return function.evaluate(point)

        start, bounds = (
            function.to_box_coordinates(unit_point),
            Bounds(function.lower, function.upper),
        )
        with (
            suppress(_CutoffError),
            function.evaluation_context(),
            warnings.catch_warnings(action="ignore"),
        ):
            result = minimize(evaluate_point, start, method="L-BFGS-B", bounds=bounds)
            if result.success and result.fun < session.best_values[dataset_index]:
                session.record_results(
                    dataset_index,
                    np.array([seed]),
                    np.array([result.fun]),
                    function.to_unit_cube(result.x)[None],
                )
            return evaluation_count, result.fun if result.success else math.inf
        return evaluation_count, math.inf


def _compute_row_slices(requests: Sequence[RunRequest]) -> list[slice]:
    """Return the rows of each request in an array that has the seeds of all `requests` in order."""
    offsets = accumulate((len(request.seeds) for request in requests), initial=0)
    return list(starmap(slice, pairwise(offsets)))


def _round_to_power_of_ten(number: float) -> float:
    return 10.0 ** round(math.log10(number))


def search_minimum(session: Session) -> None:
    """Update the session's best values by ever longer DE runs, until several seeds agree.

    It makes at most three attempts, and raises `DeadlineError` at the deadline.
    """
    algorithm = ScipyTarget(session, None, nan_is_worst=True)
    thorough_candidates = [
        _create_candidate("best1bin", 10, _DEFAULT_DITHER, 0.9),
        _create_candidate("randtobest1bin", 10, _DEFAULT_DITHER, 0.95),
        _create_candidate("rand1bin", 8, (0.4, 0.9), 0.95),
        _create_candidate("rand1bin", max(3, 20 // algorithm.free_dim), 0.5, 0.1),
    ]
    dataset_indices = range(len(session.problems))
    seed_count = len(dataset_indices) * (16 if session.objectives[0].is_vectorized else 2)
    for attempt, maxiter in enumerate((300, 1500, 7500)):
        tolerance = min(map(session.compute_relative_tolerance, dataset_indices))
        rule = {"tol": max(1e-5 * tolerance, _MIN_TOL), "maxiter": maxiter, "polish": False}
        # Every search has its own seed, so that agreement is evidence.
        first_seeds = range((4 * attempt + 1) * seed_count * 10**6, 10**18, seed_count)
        algorithm.run_requests(
            [
                RunRequest(
                    CompleteCall({**candidate.settings, **rule}),
                    range(first_seed, first_seed + seed_count),
                )
                for candidate, first_seed in zip(thorough_candidates, first_seeds, strict=False)
            ]
        )
        session.check_deadline()
        if all(starmap(session.is_reached_repeatedly, enumerate(session.target_values))):
            return
