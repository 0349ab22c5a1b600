"""The interface between the race and the optimiser that it tunes."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import NamedTuple

import numpy as np

from deatlas.tuning.session import Session

type Settings = Mapping[str, Hashable]

NO_CUTOFF = sys.maxsize


@dataclass(frozen=True)
class Configuration:
    """A `Candidate` or a `CompleteCall`. The two are never equal, even with equal `settings`."""

    settings: Settings

    def __hash__(self) -> int:
        return hash(frozenset(self.settings.items()))


class Candidate(Configuration):
    """A value for each axis of the search space, with the stopping rule left open.

    One run shows how it would end under each of several stopping rules, from loosest to strictest.
    """


class CompleteCall(Configuration):
    """The keyword arguments of a call that the user can make, which has one stopping rule."""


class RunRequest(NamedTuple):
    """One run of `configuration` for each of `seeds`."""

    configuration: Configuration
    seeds: range
    cutoff: int = NO_CUTOFF
    """The maximum evaluations that the race will spend on one run."""
    rule_count: int | None = None
    """The number of leading stopping rules whose results are needed, if not all."""


class RunResults(NamedTuple):
    """Arrays indexed by `[seed, stopping rule]`. After a timeout they have only the first seeds."""

    evaluations: np.ndarray
    best_values: np.ndarray


class TargetAlgorithm(ABC):
    """An optimiser to be tuned: its search space, and how to run it on the session's problems."""

    method: str
    axes: Mapping[str, Sequence[Hashable]]
    """The search space: each setting with its values in order."""
    default_candidate: Candidate
    initial_candidates: Sequence[Candidate] = ()
    """These are run before the random candidates, in case time is short."""

    overhead_seconds = 1e-7
    """The approximate time that the optimiser itself adds to each evaluation."""
    is_compiled = True
    """Whether the optimiser itself runs as machine code."""
    first_batch_size = 8
    """The number of held-out seeds that each call gets before the next call gets any."""

    def __init__(self, session: Session, budget: int | None) -> None:
        self.session, self.budget = session, budget

    @property
    @abstractmethod
    def assumptions(self) -> Hashable:
        """The session state that results depend on. A change invalidates all earlier results."""

    @property
    @abstractmethod
    def default_call(self) -> CompleteCall:
        """The untuned call, which has only the user's own limits."""

    @abstractmethod
    def compile_kernel(self) -> None:
        """Compile the optimiser now, so that compilation does not count towards the time limit."""

    @abstractmethod
    def run_requests(self, requests: Sequence[RunRequest]) -> list[RunResults]:
        """Return the results of each of `requests`, as far as the deadline allows."""

    @abstractmethod
    def build_call(self, candidate: Candidate, cutoff: int, rule_index: int) -> CompleteCall:
        """Return the call that ends as `candidate` does under `cutoff` and that stopping rule."""

    @property
    def validation_algorithm(self) -> TargetAlgorithm:
        """The algorithm that measures the recommended and the default call on held-out seeds."""
        return self

    @property
    def axis_pairs(self) -> list[dict[str, Sequence[Hashable]]]:
        """The first four axes in pairs, each of which spans one map."""
        return [dict(pair) for pair in batched(self.axes.items(), 2, strict=False)][:2]

    def create_ablations(self, call: CompleteCall, cutoff: int) -> dict[str, CompleteCall]:
        """Return, for each setting that `call` changes, the call with that setting's default.

        A subclass whose ablations may converge more slowly allows them `cutoff` evaluations.
        """
        return {
            name: CompleteCall({**call.settings, name: default})
            for name, default in self.default_candidate.settings.items()
            if name != "budget" and call.settings[name] != default
        }

    def create_early_stopping_variant(self) -> TargetAlgorithm | None:
        """Return a variant that stops at the target value, or None if calls stop by themselves."""
        return None

    def create_follow_up_calls(self, incumbent: Configuration) -> list[CompleteCall]:
        """Return variations of `incumbent` that are slow to measure, and so are raced last."""
        return []


def drop_unfinished_runs(evaluations: np.ndarray, best_values: np.ndarray) -> RunResults:
    """Return the rows before the first unfinished run, which has 0 evaluations.

    Quick runs finish first, so keeping later rows would bias the results.
    """
    finished_count = np.argmin([*(evaluations[:, -1] > 0), False])
    return RunResults(evaluations[:finished_count], best_values[:finished_count])


def round_up_to_two_digits(number: float) -> int:
    """Round `number` up to an integer with at most two significant digits."""
    unit = 10 ** max(0, len(str(int(number))) - 2)
    return int(-(-number // unit) * unit)
