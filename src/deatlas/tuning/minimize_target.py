"""`deatlas.minimize` as a target algorithm. A call ends at its budget, or at the user's target."""

import math
from collections.abc import Hashable, Sequence
from contextlib import suppress
from copy import copy

import numpy as np

from deatlas.engine.execution import BoundedFunction, CompileMode, is_compiled, run_once
from deatlas.engine.minimize_call import (
    EVALUATIONS_PER_DIM,
    MinimizeCall,
    get_default_options,
    parse_minimize_call,
)
from deatlas.optimizers.objective import Objective
from deatlas.optimizers.registry import Method, resolve_method
from deatlas.optimizers.stopping import ValueStoppingCriteria
from deatlas.optimizers.user_defined.optimizer import get_method_name
from deatlas.tuning.measured_defaults import load_best_defaults
from deatlas.tuning.session import DeadlineError, Session
from deatlas.tuning.target_algorithm import (
    Candidate,
    CompleteCall,
    Configuration,
    RunRequest,
    RunResults,
    TargetAlgorithm,
    drop_unfinished_runs,
    round_up_to_two_digits,
)
from deatlas.utils import progress
from deatlas.utils.errors import DeatlasError, MismatchError

BUDGET_RATIO = 1.25
_MIN_BUDGET_PER_DIM = 20
# Enough evaluations to reach all of an optimiser's compiled code.
_WARM_UP_CRITERIA = ValueStoppingCriteria(budget=800)
_COMPILED_OVERHEAD_SECONDS = 3e-7


def create_budget_axis(min_budget: int, max_budget: int, ratio: float) -> list[int]:
    """Return ascending round budgets, about `ratio` apart, that span the given range."""
    step_count = max(0, math.ceil(math.log(max_budget / min_budget, ratio)))
    budgets = (round_up_to_two_digits(max_budget / ratio**step) for step in range(step_count + 1))
    return sorted({min(max_budget, budget) for budget in budgets})


def _compute_sort_key(value: Hashable) -> tuple[float, str]:
    """Return a key that orders numbers by value, and other settings by their text."""
    return (value if isinstance(value, int | float) else 0), str(value)


class MinimizeTarget(TargetAlgorithm):
    """Each run parses its keywords and executes as `minimize` does, compiled where it can be.

    Many optimisers adapt to their budget, so that is an axis of the search space.
    """

    overhead_seconds, first_batch_size = 2e-5, 1

    def __init__(
        self,
        session: Session,
        budget: int | None,
        method: Method,
        max_default_run_seconds: float = math.inf,
    ) -> None:
        """Build the search space of `method`, with budgets up to `budget`.

        A run at the maximum budget that would exceed `max_default_run_seconds` is interrupted once
        it has solved the problem, and counts with the evaluations that the call would have used.
        """
        super().__init__(session, budget)
        self.method, self._method_argument = get_method_name(method), method
        self._resolved_method = resolve_method(method)
        self._max_default_run_seconds = max_default_run_seconds
        self.stops_at_target = len(set(session.user_targets)) == 1
        self.max_budget = budget or EVALUATIONS_PER_DIM * session.dim
        defaults = get_default_options(self._resolved_method, session.dim)
        self.initial_options = [
            defaults,
            *(defaults | options for options in load_best_defaults(self.method)),
        ]
        """The method's default options, and those that were best in the bundled study."""
        budgets = create_budget_axis(
            _MIN_BUDGET_PER_DIM * session.dim, self.max_budget, BUDGET_RATIO**2
        )
        option_axes = self._resolved_method.optimizer_class.get_tuning_axes(session.dim)
        self.axes = {
            name: sorted(
                {*values, *(options[name] for options in self.initial_options)},
                key=_compute_sort_key,
            )
            for name, values in option_axes.items()
        } | {"budget": budgets}
        self.default_candidate = Candidate({**defaults, "budget": self.max_budget})
        self.initial_candidates = [
            Candidate({**options, "budget": budget})
            for budget in budgets
            for options in self.initial_options
        ]

    @property
    def assumptions(self) -> Hashable:
        return None

    @property
    def default_call(self) -> CompleteCall:
        targets = self.session.user_targets
        target = {"target": targets[0]} if len(set(targets)) == 1 else {}
        return CompleteCall({"method": self._method_argument, "budget": self.max_budget, **target})

    def build_call(self, candidate: Candidate, cutoff: int, rule_index: int) -> CompleteCall:
        return CompleteCall({**self.default_call.settings, **candidate.settings})

    def parse_configuration(self, configuration: Configuration) -> MinimizeCall:
        """Return the optimiser and stopping criteria that `minimize` uses for `configuration`."""
        keywords = dict(configuration.settings)
        if isinstance(configuration, Candidate):
            keywords = {**self.default_call.settings, **keywords}
        del keywords["method"]
        return parse_minimize_call(self._resolved_method, self.session.dim, keywords)

    def create_early_stopping_variant(self) -> TargetAlgorithm | None:
        if self.stops_at_target:
            return None
        variant = copy(self)
        variant.stops_at_target = True
        return variant

    @property
    def _compile_mode(self) -> CompileMode:
        return "if_equivalent" if self.session.is_compiled else "never"

    def compile_kernel(self) -> None:
        """Compile the optimiser by a short run, and set `is_compiled` and `overhead_seconds`."""
        optimizer = self.parse_configuration(self.default_call).optimizer
        problem = self.session.problems[0]
        self.is_compiled = is_compiled(optimizer, problem)
        if is_compiled(optimizer, problem, self._compile_mode):
            self.overhead_seconds = _COMPILED_OVERHEAD_SECONDS
            function = BoundedFunction.from_problem(problem)
            run_once(optimizer, function, _WARM_UP_CRITERIA, 0, retry_mismatch=False)
        else:
            self.warm_up_optimizer()

    def warm_up_optimizer(self) -> None:
        """Compile the optimiser's own code by a short run that does not evaluate the problem."""
        lower, upper = np.zeros(self.session.dim), np.ones(self.session.dim)
        sphere = BoundedFunction(lambda point: float(point @ point), lower, upper)
        optimizer = self.parse_configuration(self.default_call).optimizer
        run_once(optimizer, sphere, _WARM_UP_CRITERIA, 0)

    def run_requests(self, requests: Sequence[RunRequest]) -> list[RunResults]:
        return [self._run_request(request) for request in requests]

    def _run_request(self, request: RunRequest) -> RunResults:
        """Run the seeds of `request` in order. A budget above its cutoff fails without running."""
        call, shape = self.parse_configuration(request.configuration), (len(request.seeds), 1)
        evaluations, best_values = np.zeros(shape, int), np.full(shape, math.inf)
        if call.stopping.budget > request.cutoff:
            evaluations[:] = request.cutoff
        else:
            with suppress(DeadlineError):
                for row, seed in enumerate(request.seeds):
                    evaluations[row], best_values[row] = self._run_seed(call, seed)
        return drop_unfinished_runs(evaluations, best_values)

    def _run_seed(self, call: MinimizeCall, seed: int) -> tuple[int, float]:
        """Run `call` with `seed`, record it in the session, and return (evaluations, best value).

        A call whose settings the optimiser rejects returns its budget and infinity.
        """
        session, (optimizer, stopping) = self.session, call
        dataset_index = seed % len(session.problems)
        function = BoundedFunction.from_problem(session.problems[dataset_index])
        is_shortened = not self.stops_at_target and self._is_slow_default(stopping.budget)
        if self.stops_at_target or is_shortened:
            stopping = stopping._replace(target_value=session.compute_target_value(dataset_index))
        unfinished_run: Objective | None = None

        def evaluate_point(point: np.ndarray) -> float:
            """Check the deadline, report one evaluation to the clock, and evaluate `point`."""
            session.check_deadline()
            session.clock.record_evaluations(1, is_compiled=False)
            return function.evaluate(point)

        def capture_run(run: Objective) -> None:
            """Store `run`, so that its best point can be recorded after a timeout."""
            nonlocal unfinished_run
            unfinished_run = run

        session.check_deadline()
        try:
            with progress.override_variable(
                progress.progress_callback, lambda _: session.check_deadline()
            ):
                run = run_once(
                    optimizer,
                    function._replace(evaluate=evaluate_point),
                    stopping,
                    seed,
                    compile=self._compile_mode,
                    on_improvement=capture_run,
                    retry_mismatch=False,  # the whole tuning restarts
                )
        except DeadlineError:
            if unfinished_run is not None:
                self._record_run(unfinished_run, dataset_index, seed)
            raise
        except DeatlasError as error:
            # The user's code failed or contradicted its compilation, whatever the settings.
            if error.__cause__ or isinstance(error, MismatchError):
                raise
            return stopping.budget, math.inf
        self._record_run(run, dataset_index, seed)
        session.call_count += 1
        return stopping.budget if is_shortened else run.evaluations, run.best

    def _is_slow_default(self, budget: int) -> bool:
        """Return whether `budget` is the maximum, and takes over `max_default_run_seconds`."""
        seconds = budget * (self.session.estimate_evaluation_seconds() + self.overhead_seconds)
        return budget == self.max_budget and seconds > self._max_default_run_seconds

    def _record_run(self, run: Objective, dataset_index: int, seed: int) -> None:
        """Report the best point of `run`, and its compiled evaluations, to the session."""
        if not run.in_python:
            self.session.record_evaluations(dataset_index, run.evaluations)
        function = self.session.problems[dataset_index].objective_function
        unit_point = function.to_unit_cube(run.restore_fixed_coordinates(run.best_x))
        self.session.record_results(
            dataset_index, np.array([seed]), np.array([run.best]), unit_point[None]
        )
