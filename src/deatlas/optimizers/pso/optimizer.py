"""The hyperparameters of particle swarm optimisation."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from deatlas.optimizers.base import KernelAxes
from deatlas.optimizers.kernel_optimizer import (
    Fraction,
    KernelOptimizer,
    KernelRun,
    Population,
    list_multiples,
)
from deatlas.utils.validation import Rounded


class Pso(KernelOptimizer):
    """PSO with a global best. The defaults equal Clerc and Kennedy's constriction (2002)."""

    kernel_axes: ClassVar[KernelAxes] = {
        "w": (0.0, *list_multiples(0.1, 10)),
        "c": list_multiples(0.25, 10),
    }

    w: Annotated[Rounded, Field(ge=-1, le=2)] = 0.7298
    """The inertia weight: the fraction of its velocity that a particle keeps."""
    c: Annotated[Rounded, Field(gt=0, le=10)] = 1.49618
    """The acceleration coefficient, towards both the personal best and the global best."""
    population: Population = 40
    """Particles in the swarm."""
    max_velocity: Fraction = 0.5
    """The longest step in a coordinate, as a fraction of the box's width."""
    bounds: Literal["clip", "rebound"] = "clip"
    """At a face of the box, clip zeroes a coordinate's velocity; rebound reverses and halves it."""

    @classmethod
    def get_minimize_defaults(cls, user_settings: Mapping[str, object]) -> dict[str, object]:
        return {"out_of_bounds": "rebound"}

    @classmethod
    def get_tuning_axes(cls, dim: int) -> Mapping[str, Sequence[Hashable]]:
        return {
            "w": (0.7298, 0.2, 0.4, 0.5, 0.6, 0.8, 0.9),
            "c": (1.49618, 0.75, 1.0, 1.25, 1.75, 2.0),
            "population": (40, 8, 12, 16, 24, 64, 128, 256),
        }

    def get_batch_size(self, dim: int) -> int:
        return self.population

    def launch_kernel(self, run: KernelRun) -> None:
        from deatlas.optimizers.pso import kernel

        size = self._validate_population(run.dim)
        restitution = 0.5 if self.bounds == "rebound" else 0.0
        kernel.search(
            run.evaluator, run.dim, run.seed, size, self.w, self.c, self.max_velocity, restitution
        )
