"""The criteria that end a run. They are separate from an optimiser's hyperparameters."""

import math
from dataclasses import replace
from typing import Annotated, NamedTuple, Self

from pydantic import Field, model_validator

from deatlas.problems.problem import Problem
from deatlas.utils.validation import Budget, Number, Settings

# These select columns and change no run, so they cannot be axes.
RECORDING_SETTINGS = ("runtimes", "aocc")


class StoppingCriteria(Settings):
    """The criteria of a sweep, in terms of the error: the distance from the function's minimum."""

    budget: Budget = 100_000
    """Evaluations of one run, the first population included."""
    threshold: Annotated[Number, Field(gt=0)] = 0.01
    """A run has converged once its error is below this share of the function's range."""
    target: Annotated[Number, Field(gt=0)] | None = None
    """If set, errors are f - f_min, and a run has converged below this instead."""
    stop: bool = True
    """Stop a run once it has converged; false spends the whole budget."""
    runtimes: bool | None = None
    """Record the evaluations to each of COCO's targets; by default only if `target` is set."""
    aocc: bool | None = None
    """Record AOCC and the errors at fixed budgets; by default whenever runtimes are recorded."""
    aocc_lower: Annotated[Number, Field(gt=0)] | None = None
    """The error at which AOCC's term is 1; by default 1e-8."""
    aocc_upper: Annotated[Number, Field(gt=0)] | None = None
    """The error at which AOCC's term is 0; by default 100."""

    @model_validator(mode="after")
    def _validate_aocc(self) -> Self:
        lower, upper = self.aocc_bounds
        if not math.log(lower) < math.log(upper):
            raise ValueError(f"aocc_lower must be below aocc_upper, got {lower} and {upper}")
        if self.requires_aocc and False in (self.runtimes, self.aocc):
            name = "runtimes" if self.runtimes is False else "aocc"
            raise ValueError(f"{name}=False excludes aocc=True, aocc_lower and aocc_upper")
        return self

    @property
    def aocc_bounds(self) -> tuple[float, float]:
        return self.aocc_lower or 1e-8, self.aocc_upper or 1e2

    @property
    def requires_aocc(self) -> bool:
        """Whether AOCC was requested, so that stored runs without it must be recomputed."""
        return bool(self.aocc or self.aocc_lower or self.aocc_upper)

    @property
    def records_runtimes(self) -> bool:
        """The setting `runtimes`, or by default whether `target` or AOCC was requested."""
        if self.runtimes is None:
            return self.target is not None or self.requires_aocc
        return self.runtimes

    @property
    def tolerance(self) -> float:
        """The error below which a run has converged."""
        return self.threshold if self.target is None else self.target

    def scale_problem(self, problem: Problem) -> Problem:
        """Return `problem`, with normalisation disabled if `target` is set."""
        is_scaled = self.target is None or not problem.normalise
        return problem if is_scaled else replace(problem, normalise=False)


class ValueStoppingCriteria(NamedTuple):
    """The criteria of `minimize`, which does not know the function's minimum."""

    budget: int
    target_value: float = -math.inf
    """The run stops at the first value that is at most this."""
