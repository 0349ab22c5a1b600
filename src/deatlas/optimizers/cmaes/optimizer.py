"""The hyperparameters of CMA-ES."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Annotated, ClassVar

from pydantic import Field

from deatlas.optimizers.base import KernelAxes
from deatlas.optimizers.kernel_optimizer import KernelRun, ScaledPopulationOptimizer
from deatlas.utils.errors import DeatlasError
from deatlas.utils.validation import Rounded

# CMA-ES holds matrices of D x D numbers.
MAX_DIM = 1000


class CmaEs(ScaledPopulationOptimizer):
    """CMA-ES with restarts. `population_factor` multiplies the tutorial's 4 + 3 ln D."""

    kernel_axes: ClassVar[KernelAxes] = {
        "population_factor": (1, 2, 4, 8, 16, 32),
        "step": (0.02, 0.05, 0.1, 0.2, 0.3, 0.5),
    }

    step: Annotated[Rounded, Field(ge=1e-9, le=1)] = 0.2
    """The initial standard deviation, as a fraction of the box's width."""
    growth: Annotated[Rounded, Field(ge=1, le=10)] = 1.0
    """The factor by which the population grows at each restart; 2 gives IPOP-CMA-ES."""
    active: bool = True
    """Also shrink the covariance along the worst steps."""

    @classmethod
    def get_minimize_defaults(cls, user_settings: Mapping[str, object]) -> dict[str, object]:
        return cls._drop_overridden_factor({"population_factor": 2, "step": 0.1}, user_settings)

    @classmethod
    def get_tuning_axes(cls, dim: int) -> Mapping[str, Sequence[Hashable]]:
        return {
            "population_factor": (1, 2, 4, 8, 16),
            "step": (0.2, 0.05, 0.1, 0.3, 0.5),
            "growth": (1, 2),
        }

    def get_batch_size(self, dim: int) -> int:
        from deatlas.optimizers.cmaes.kernel import compute_default_population

        return self.population or max(
            4, round((self.population_factor or 1) * compute_default_population(dim))
        )

    def launch_kernel(self, run: KernelRun) -> None:
        from deatlas.optimizers.cmaes import kernel

        if run.dim > MAX_DIM:
            raise DeatlasError(f"CMA-ES takes at most {MAX_DIM:,} coordinates, not {run.dim:,}")
        size = self._validate_population(run.dim, kernel.MAX_POPULATION)
        kernel.search_with_restarts(run, size, self.step, self.growth, self.active)
