"""The hyperparameters of L-SHADE."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Annotated, ClassVar

from pydantic import Field

from deatlas.optimizers.base import KernelAxes
from deatlas.optimizers.kernel_optimizer import (
    Fraction,
    KernelRun,
    ScaledPopulationOptimizer,
    list_multiples,
)
from deatlas.utils.validation import Integer, Rounded


class LShade(ScaledPopulationOptimizer):
    """L-SHADE with its paper's defaults. `population_factor` multiplies D, by default by 18."""

    kernel_axes: ClassVar[KernelAxes] = {
        "population_factor": (2, 4, 6, 10, 18, 30),
        "p": list_multiples(0.05, 10),
    }

    p: Fraction = 0.11
    """Each trial moves towards a point of this best fraction of the population."""
    memory: Annotated[Integer, Field(ge=1, le=10_000)] = 6
    """How many means of successful F and cr are kept."""
    archive: Annotated[Rounded, Field(ge=0, le=10)] = 2.6
    """The maximum of replaced parents that are kept as donors, as a multiple of the population."""

    @classmethod
    def get_tuning_axes(cls, dim: int) -> Mapping[str, Sequence[Hashable]]:
        return {"population_factor": (18, 2, 4, 6, 10, 30), "p": (0.11, 0.05, 0.2, 0.35, 0.5)}

    def get_batch_size(self, dim: int) -> int:
        return self.population or max(4, round((self.population_factor or 18) * dim))

    def launch_kernel(self, run: KernelRun) -> None:
        """Validate the population size, and run the L-SHADE kernel on `run.evaluator`."""
        from deatlas.optimizers.modular_de import kernel

        size = self._validate_population(run.dim)
        params = kernel.LShadeParams(
            run.dim, run.seed, run.budget, size, self.p, self.memory, self.archive
        )
        kernel.search(run.evaluator, params)
