"""The hyperparameters of differential evolution, and the selection of its backend."""

import sys
from collections.abc import Hashable, Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Annotated, ClassVar, Literal, Self, get_args

import numpy as np
from pydantic import Field, model_validator

from deatlas.optimizers.base import GridKernel, KernelAxes, Optimizer
from deatlas.optimizers.run_columns import Columns
from deatlas.optimizers.stopping import StoppingCriteria
from deatlas.problems.problem import Problem
from deatlas.utils.errors import DeatlasError
from deatlas.utils.validation import Integer, Rounded

STUDY_DIMS, STUDY_SEED_COUNT = (16, 32, 64), 200
_TENTHS = tuple(step / 10 for step in range(11))

MAX_POPULATION = 4096

# The number of random donors of each mutation, under SciPy's names.
DONOR_COUNTS = {"rand1": 3, "best1": 2, "currenttobest1": 2, "rand2": 5}
Strategy = Literal[
    "rand1bin",
    "rand1exp",
    "best1bin",
    "best1exp",
    "currenttobest1bin",
    "currenttobest1exp",
    "rand2bin",
    "rand2exp",
]


class DifferentialEvolution(Optimizer):
    """DE. A sweep's default grid is the taxonomy study's, and `minimize` uses the default cell.

    That cell was chosen on BBOB, and the other defaults are the study's.
    """

    entry_point = "deatlas.optimizers.de.search:run_de"
    kernel_axes: ClassVar[KernelAxes] = {"F": _TENTHS[1:], "cr": _TENTHS}

    F: Annotated[Rounded, Field(gt=0, le=2)] = 0.6
    """The differential weight."""
    cr: Annotated[Rounded, Field(ge=0, le=1)] = 0.9
    """The crossover rate."""
    population: Annotated[Integer, Field(ge=4, le=MAX_POPULATION)] = 64
    """Points in the population."""
    strategy: Strategy = "rand1bin"
    """rand1, best1, currenttobest1 or rand2, followed by the crossover: bin or exp."""
    donors: Literal["distinct", "repeat"] = "distinct"
    """Whether a trial's donors are distinct or may repeat."""
    update: Literal["generation", "in-place"] = "generation"
    """Whether winners enter after the whole generation, or in-place at once."""
    bounds: Literal["clip", "redraw"] = "clip"
    """Whether to clip or redraw a coordinate that leaves the box."""
    ties: Literal["reject", "accept"] = "reject"
    """Whether to reject or accept a trial that equals its parent's value."""
    backend: Literal["cpu", "cuda"] = "cpu"
    """Where the kernel runs: cpu or cuda."""

    @model_validator(mode="after")
    def _validate_population(self) -> Self:
        if self.population <= (donor_count := DONOR_COUNTS[self.mutation]):
            raise ValueError(
                f"{self.strategy} needs a population above {donor_count}, got {self.population}"
            )
        return self

    def validate_stopping(self, stopping: StoppingCriteria) -> None:
        """Raise for a budget below the population, or for runtimes or AOCC on a GPU."""
        if stopping.budget < self.population:
            raise DeatlasError(
                f"budget must be at least population={self.population}, got {stopping.budget}"
            )
        if (stopping.runtimes or stopping.requires_aocc) and not self.supports_runtimes:
            request = "AOCC" if stopping.requires_aocc else "runtimes=True"
            raise DeatlasError(f"{request} needs backend=cpu, got backend={self.backend}")

    def get_batch_size(self, dim: int) -> int:
        return 1 if self.update == "in-place" else self.population

    def explain_fallback(self) -> str:
        return ""

    @property
    def supports_runtimes(self) -> bool:
        return self.backend == "cpu"

    @classmethod
    def get_tuning_axes(cls, dim: int) -> Mapping[str, Sequence[Hashable]]:
        return {
            "F": tuple(dict.fromkeys((cls.model_fields["F"].default, *_TENTHS[3:]))),
            "cr": (0.9, 0.0, 0.1, 0.3, 0.5, 0.7, 0.8, 0.95, 1.0),
            "strategy": get_args(Strategy),
            "population": (64, 8, 12, 16, 24, 32, 48, 96, 128, 256),
            "out_of_bounds": ("clip", "redraw"),
        }

    @property
    def mutation(self) -> str:
        """The name of the strategy without its crossover suffix, such as "rand1"."""
        return self.strategy[:-3]

    @property
    def _driver_module(self) -> str:
        return f"deatlas.optimizers.de.{self.backend}_driver"

    @property
    def modules(self) -> tuple[str, ...]:
        return (*super().modules, self._driver_module)

    def choose_seed_count(self, coordinates_per_run: int, cell_count: int) -> int:
        """Return the seeds per call: a few tenths of a second on a CPU, or enough to fill a GPU."""
        max_coordinates, max_runs = (10**9, 2_000) if self.backend == "cpu" else (10**12, 50_000)
        return max(1, min(max_coordinates // coordinates_per_run, max_runs) // cell_count)

    def validate_backend(self) -> None:
        """Raise `DeatlasError` if this machine cannot run the selected backend."""
        if self.backend == "cpu":
            return
        if not find_spec("numba_cuda"):
            if sys.version_info >= (3, 15):
                raise DeatlasError(
                    "backend=cuda needs Python 3.14, since numba-cuda has no build for later"
                    " versions"
                )
            raise DeatlasError("backend=cuda needs the extra `cuda`: uv sync --extra cuda")
        if not import_module("numba.cuda").is_available():
            raise DeatlasError("backend=cuda needs an NVIDIA GPU and its driver, and found none")

    def get_grid_kernel(self) -> GridKernel | None:
        return self._run_grid

    def _run_grid(
        self, problem: Problem, stopping: StoppingCriteria, seeds: Sequence[int], axes: KernelAxes
    ) -> Columns:
        """Validate the backend, run its driver on each instance, and return the run columns.

        There is a row for each seed, F and cr, in that order.
        """
        self.validate_backend()
        driver = import_module(self._driver_module)
        axes = {"F": [self.F], "cr": [self.cr], **axes}
        groups = [[seed] for seed in seeds] if problem.varies_by_seed else [seeds]
        parts = [
            driver.run_sweep(
                self,
                stopping.scale_problem(problem.select_instance(group[0])),
                stopping,
                group,
                axes,
            )
            for group in groups
        ]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
