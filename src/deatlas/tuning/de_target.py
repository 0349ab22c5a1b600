"""Our DE as a target algorithm, raced on the sweep's kernel and validated as `minimize` runs it."""

import math
from collections.abc import Hashable, Sequence
from copy import copy
from typing import NamedTuple

import numpy as np

from deatlas.optimizers.de import cpu_driver
from deatlas.optimizers.de.optimizer import DifferentialEvolution
from deatlas.optimizers.de.params import build_kernel_params
from deatlas.problems.tile_aggregation import IDENTITY_SCALE
from deatlas.tuning.minimize_target import BUDGET_RATIO, MinimizeTarget, create_budget_axis
from deatlas.tuning.session import Session
from deatlas.tuning.target_algorithm import (
    Candidate,
    CompleteCall,
    Configuration,
    RunRequest,
    RunResults,
    TargetAlgorithm,
    drop_unfinished_runs,
)
from deatlas.utils import progress

# The default budget is far above what most problems need, and held-out runs must fit in the time.
_MAX_DEFAULT_RUN_SECONDS = 0.02
# A candidate's stopping rules are budgets from this fraction of its cutoff upwards.
_MIN_BUDGET_DIVISOR = 20


class _KernelResults(NamedTuple):
    """Arrays with a row for each seed of a request. They are NaN for an unfinished run."""

    evaluations_to_target: np.ndarray
    """0 if the run has not reached the target value."""
    best_values: np.ndarray
    unit_points: np.ndarray


class DeTarget(TargetAlgorithm):
    """DE does not adapt to its budget, so each budget is a stopping rule of one run.

    The kernel ends each run at the target value, which decides the result under every budget.
    """

    method, overhead_seconds, first_batch_size = "de", 2e-8, 1

    def __init__(self, session: Session, budget: int | None, stops_at_target: bool = False) -> None:
        """Take the search space of `MinimizeTarget` for DE, without its `budget` axis.

        With `stops_at_target`, a run counts only its evaluations up to the target value.
        """
        super().__init__(session, budget)
        self._minimize = MinimizeTarget(session, budget, self.method, _MAX_DEFAULT_RUN_SECONDS)
        self._stops_at_target = stops_at_target or self._minimize.stops_at_target
        self.axes = {
            name: values for name, values in self._minimize.axes.items() if name != "budget"
        }
        self.initial_candidates = list(map(Candidate, self._minimize.initial_options))
        self.default_candidate = self.initial_candidates[0]

    @property
    def assumptions(self) -> Hashable:
        """The target values, rounded so that a tenth of their tolerance is no change."""
        return tuple(
            f"{value:.{round(-math.log10(self.session.compute_relative_tolerance(index)))}e}"
            for index, value in enumerate(self.session.target_values)
        )

    @property
    def default_call(self) -> CompleteCall:
        return self._minimize.default_call

    @property
    def validation_algorithm(self) -> TargetAlgorithm:
        return self._minimize

    def compile_kernel(self) -> None:
        self._minimize.warm_up_optimizer()

    def create_early_stopping_variant(self) -> TargetAlgorithm | None:
        if self._stops_at_target:
            return None
        variant = copy(self)
        variant._stops_at_target = True
        return variant

    def _list_budgets(self, configuration: Configuration, cutoff: int) -> list[int]:
        """Return the budget of each stopping rule of `configuration`, in ascending order."""
        if isinstance(configuration, CompleteCall):
            return [self._minimize.parse_configuration(configuration).stopping.budget]
        max_budget = min(cutoff, self._minimize.max_budget)
        if self._stops_at_target:
            return [max_budget]
        return create_budget_axis(max_budget // _MIN_BUDGET_DIVISOR + 1, max_budget, BUDGET_RATIO)

    def build_call(self, candidate: Candidate, cutoff: int, rule_index: int) -> CompleteCall:
        budget = self._list_budgets(candidate, cutoff)[rule_index]
        return CompleteCall({**self.default_call.settings, **candidate.settings, "budget": budget})

    def run_requests(self, requests: Sequence[RunRequest]) -> list[RunResults]:
        """Run `requests` in parallel until the deadline, and record them in the session."""
        session, target_values = self.session, self.session.target_values
        dataset_count = len(target_values)
        outputs = [
            _KernelResults(
                np.full(len(request.seeds), math.nan),
                np.full(len(request.seeds), math.nan),
                np.full((len(request.seeds), session.dim), math.nan),
            )
            for request in requests
        ]
        session.run_in_parallel(
            lambda batch: self._evolve_rows(*batch, target_values),
            [
                (request, output, range(first_row, len(request.seeds), dataset_count))
                for request, output in zip(requests, outputs, strict=True)
                for first_row in range(min(dataset_count, len(request.seeds)))
            ],
        )
        seeds = np.concatenate([request.seeds for request in requests])
        _, best_values, unit_points = map(np.concatenate, zip(*outputs, strict=True))
        for index in np.unique(seeds % dataset_count).tolist():
            rows = seeds % dataset_count == index
            session.record_results(index, seeds[rows], best_values[rows], unit_points[rows])
        all_results = list(map(self._apply_budgets, requests, outputs, strict=True))
        session.call_count += sum(len(results.best_values) for results in all_results)
        return all_results

    def _evolve_rows(
        self, request: RunRequest, output: _KernelResults, rows: range, target_values: np.ndarray
    ) -> None:
        """Run DE for `rows` of `request` until the deadline, and write them to `output`.

        The seeds of `rows` must all use one data set. Evaluations are reported to the clock.
        """
        session, seeds = self.session, [request.seeds[row] for row in rows]
        session.check_deadline()
        dataset_index = seeds[0] % len(target_values)
        de = self._minimize.parse_configuration(request.configuration).optimizer
        assert isinstance(de, DifferentialEvolution)
        budget = max(de.population, self._list_budgets(request.configuration, request.cutoff)[-1])
        # The kernel's test is strict, and a value equal to the target value solves the problem.
        threshold = float(np.nextafter(target_values[dataset_index], math.inf))
        params = build_kernel_params(de, session.dim, session.dim, budget, threshold, stop=True)
        entry = cpu_driver.select_entry_point(session.objectives[dataset_index], params, 1)
        F, cr = np.array([de.F]), np.array([de.cr])
        with progress.override_variable(
            progress.progress_callback, lambda _: session.check_deadline()
        ):
            runs = cpu_driver.evolve_cells(params, entry, IDENTITY_SCALE, F, cr, seeds)
            for row, cells in zip(rows, runs, strict=True):
                output.evaluations_to_target[row] = cells.to_threshold[0]
                output.best_values[row] = cells.values[0, cells.best_index[0]]
                output.unit_points[row] = cpu_driver.gather_best_points(params, cells)[0]
                session.record_evaluations(dataset_index, int(cells.evaluations[0]))

    def _apply_budgets(self, request: RunRequest, output: _KernelResults) -> RunResults:
        """Return the results of the runs in `output` under each stopping rule of `request`."""
        budgets = np.array(self._list_budgets(request.configuration, request.cutoff))
        runtimes = output.evaluations_to_target[:, None]
        is_solved = (runtimes > 0) & (runtimes <= budgets)
        evaluations = np.where(is_solved & self._stops_at_target, runtimes, budgets)
        evaluations = np.where(np.isnan(runtimes), 0, evaluations).astype(int)
        # For a run that has failed, only the value at the last budget is known.
        has_value = is_solved | (budgets == budgets[-1])
        best_values = np.where(has_value, output.best_values[:, None], math.inf)
        return drop_unfinished_runs(evaluations, best_values)
