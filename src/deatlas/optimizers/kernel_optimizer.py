"""The base classes of the optimisers whose search is a compiled kernel that makes a single run."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from deatlas.optimizers.base import GridKernel, KernelAxes, Optimizer
from deatlas.optimizers.objective import Objective
from deatlas.optimizers.run_columns import Columns, build_outcome_columns
from deatlas.optimizers.stopping import StoppingCriteria
from deatlas.problems.problem import Problem
from deatlas.utils.errors import DeatlasError
from deatlas.utils.validation import Integer, Rounded

MAX_POPULATION, MAX_COORDINATES = 20_000, 2**25

Population = Annotated[Integer, Field(ge=4, le=MAX_POPULATION)]
Fraction = Annotated[Rounded, Field(gt=0, le=1)]


def list_multiples(step: float, count: int) -> tuple[float, ...]:
    """Return `step`, 2 * `step`, ..., `count` * `step`, rounded like the values of an axis."""
    return tuple(round(step * multiple, 12) for multiple in range(1, count + 1))


class KernelRun(NamedTuple):
    """The arguments of a compiled search. Its evaluator ends it, at the latest after `budget`."""

    evaluator: int
    """The address of the function that evaluates points of the unit cube."""
    box: np.ndarray
    """A row (low, high) for each coordinate."""
    budget: int
    seed: int

    @property
    def dim(self) -> int:
        return len(self.box)


def run_kernel(
    launch: Callable[[KernelRun], None], objective: Objective, batch_size: int, seed: int
) -> None:
    """Call `launch` with an evaluator for `objective` that suits batches of `batch_size` points."""
    with objective.open_evaluator(batch_size) as address:
        launch(KernelRun(address, objective.box, objective.budget, seed % 2**63))


class KernelOptimizer(Optimizer):
    """A subclass implements `search` by defining `launch_kernel`, which imports the kernel."""

    def launch_kernel(self, run: KernelRun) -> None:
        """Call the compiled kernel, which returns when `run.evaluator` ends the run."""
        raise NotImplementedError

    def search(self, objective: Objective, seed: int) -> None:
        run_kernel(self.launch_kernel, objective, self.get_batch_size(objective.dim), seed)

    @property
    def modules(self) -> tuple[str, ...]:
        return type(self).__module__, __name__

    def explain_fallback(self) -> str:
        return ""

    def choose_seed_count(self, coordinates_per_run: int, cell_count: int) -> int:
        """Return the number of seeds that one call runs in a few tenths of a second."""
        return max(1, min(10**8 // coordinates_per_run, 2000) // cell_count)

    def get_grid_kernel(self) -> GridKernel | None:
        return self._run_grid

    def _run_grid(
        self, problem: Problem, stopping: StoppingCriteria, seeds: Sequence[int], axes: KernelAxes
    ) -> Columns:
        """Run each cell on each seed, validate the best points, and return the run columns."""
        from deatlas.optimizers.run_recorder import NativeErrorObjective

        cells = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
        optimizers = [self.model_copy(update=cell) for cell in cells]
        objective, outcomes = None, []
        for seed in seeds:
            if objective is None or problem.varies_by_seed:
                objective = NativeErrorObjective(problem.select_instance(seed), stopping)
            for optimizer in optimizers:
                optimizer.search(objective, int(seed))
                outcomes.append(objective.outcome)
            objective.validate()
        return {
            **{name: np.tile([cell[name] for cell in cells], len(seeds)) for name in axes},
            "seed": np.repeat(seeds, len(cells)),
            **build_outcome_columns(outcomes, stopping),
        }

    def _validate_population(self, dim: int, maximum: int = MAX_POPULATION) -> int:
        """Return the first population's size at `dim`, or raise `DeatlasError` if it is too big."""
        maximum = min(maximum, MAX_COORDINATES // dim)
        if (size := self.get_batch_size(dim)) > maximum:
            raise DeatlasError(
                f"at D = {dim} the population may be {maximum:,} at most, not {size:,}"
            )
        return size


class ScaledPopulationOptimizer(KernelOptimizer):
    """An optimiser whose default population grows with the dimension."""

    population: Population | None = None
    """The first population's size."""
    population_factor: Annotated[Rounded, Field(gt=0, le=1000)] | None = None
    """Gives that size instead, as a multiple of one that grows with D."""

    @model_validator(mode="after")
    def _reject_two_population_sizes(self) -> Self:
        if self.population and self.population_factor:
            raise ValueError("give population or population_factor, but not both")
        return self

    @classmethod
    def get_default_axes(cls, user_settings: Mapping[str, object]) -> KernelAxes:
        return cls._drop_overridden_factor(cls.kernel_axes, user_settings)

    @staticmethod
    def _drop_overridden_factor[Value](
        defaults: Mapping[str, Value], user_settings: Mapping[str, object]
    ) -> dict[str, Value]:
        """Return `defaults`, without `population_factor` if `user_settings` has a `population`."""
        overridden = None if user_settings.get("population") is None else "population_factor"
        return {name: value for name, value in defaults.items() if name != overridden}
