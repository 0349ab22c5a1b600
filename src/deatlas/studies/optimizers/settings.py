"""The settings of the target `optimizers`."""

from typing import Annotated, Literal

from pydantic import Field

from deatlas.optimizers.de.optimizer import STUDY_DIMS
from deatlas.problems.bounds import Dim
from deatlas.problems.options import FunctionEntry, FunctionEntryOrName
from deatlas.utils.validation import Budget, Integer, Number, OneOrMore, Settings

Method = Literal["de", "pso", "l-shade", "cma-es"]
Grids = dict[Method, dict[str, OneOrMore[Number]]]

_PBEST_FRACTIONS = (0.05, 0.11, 0.2, 0.35, 0.5)


class BbobSettings(Settings):
    functions: OneOrMore[FunctionEntryOrName] = (FunctionEntry(name="bbob"),)
    """bbob for all 24, or some as bbob:10."""
    dims: OneOrMore[Dim] = (5, 10, 20)
    """Dimensions."""
    budget_per_dim: Budget = 10_000
    """Evaluations of one run, for each coordinate."""
    grids: Grids = Field(
        default={
            "de": {"population": (16, 64)},
            "pso": {"population": (16, 64)},
            "l-shade": {"p": _PBEST_FRACTIONS},
            "cma-es": {},
        }
    )
    """Axes that replace or add to those that `deatlas sweep` tries."""


class CatalogueSettings(Settings):
    functions: OneOrMore[FunctionEntryOrName] = (FunctionEntry(name="all"),)
    """As at the top level."""
    dims: OneOrMore[Dim] = STUDY_DIMS
    """Dimensions."""
    budget: Budget = 100_000
    """Evaluations of one run."""
    grids: Grids = Field(
        default={
            "pso": {"c": (0.5, 1.0, 1.5, 2.0, 2.5), "population": (64,)},
            "l-shade": {"population_factor": (2, 6, 18), "p": _PBEST_FRACTIONS},
            "cma-es": {"population_factor": (1, 4, 16), "step": (0.02, 0.05, 0.2, 0.5)},
        }
    )
    """As for BBOB. DE comes from the shipped atlas if that has these terms, unless it is named."""


class OptimizersSettings(Settings):
    methods: OneOrMore[Method] = ("de", "pso", "l-shade", "cma-es")
    """The optimisers to compare."""
    bbob: BbobSettings = Field(default_factory=BbobSettings)
    """BBOB, solved to 1e-8. Seed s runs instance s + 1."""
    catalogue: CatalogueSettings = Field(default_factory=CatalogueSettings)
    """The paper's functions, solved to 1% of their range."""
    resamples: Annotated[Integer, Field(ge=20, le=10_000)] = 1000
    """Bootstrap resamples of the functions, and draws of each null."""
