"""The hyperparameters of L-SRTDE, and of its variants with an autoencoder."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from deatlas.optimizers.base import Optimizer
from deatlas.utils.validation import Integer, Number, Settings

# A trial needs distinct donors.
MIN_POPULATION = 4
MAX_POPULATION = 20_000

Population = Annotated[Integer, Field(ge=MIN_POPULATION, le=MAX_POPULATION)]
Fraction = Annotated[Number, Field(gt=0, le=1)]
Epochs = Annotated[Integer, Field(ge=0, le=100_000)]
LatentDim = Annotated[Integer, Field(ge=1, le=1000)]
CycleBudget = Annotated[Integer, Field(ge=200, le=10**9)]


class LSrtde(Optimizer):
    """Success-rate-based DE with a shrinking population (Stanovov and Semenkin, CEC 2024)."""

    entry_point = "deatlas.optimizers.lsrtde.search:run_lsrtde"

    population: Population | None = None
    """The first population's size; by default 20 for each coordinate."""
    sample: Population | None = None
    """Start from the best points of a Latin hypercube of this size, not from uniform points."""
    shrink: bool = True
    """Reduce the population linearly to 4 over the budget."""

    @classmethod
    def get_tuning_axes(cls, dim: int) -> Mapping[str, Sequence[Hashable]]:
        default_population = cls.model_fields["population"].default or 20 * dim
        # AEDE takes its first population from a sample of 500.
        alternatives = (min(500, max(8, size * dim)) for size in (2, 4, 6, 10, 20, 40))
        return {"population": list(dict.fromkeys([default_population, *alternatives]))}

    @model_validator(mode="after")
    def _validate_sample(self) -> Self:
        if self.sample is not None and self.sample < (self.population or 0):
            raise ValueError(
                f"sample must be at least population={self.population}, got {self.sample}"
            )
        return self


class AedeHyperparameters(Settings):
    """The settings that the AEDE paper leaves unspecified, and its epoch counts."""

    cycle_budget: CycleBudget = 2000
    """Evaluations from one merge to the next."""
    share: Literal["min", "max", "none"] = "min"
    """The latent share of a cycle: the min or max of 1/10 and (1 - spent share) / 4, or none."""
    migrant_fraction: Fraction = 0.25
    """The most latent points offered at a merge, as a fraction of the population."""
    latent_start_fraction: Fraction = 0.25
    """The largest first latent population, as a fraction of the cycle's latent evaluations."""
    latent_end_fraction: Fraction = 0.25
    """The last latent population as a fraction of the first, if populations shrink."""
    latent_margin: Annotated[Number, Field(ge=0, le=100)] = 0.1
    """How far the latent box reaches past the codes, as a fraction of their range."""
    first_epochs: Epochs = 200
    """Full-batch Adam steps in the first cycle."""
    epochs: Epochs = 100
    """Full-batch Adam steps in each later cycle."""
    learning_rate: Fraction = 1e-3
    """Adam's step size."""


class Aede(LSrtde, AedeHyperparameters):
    """L-SRTDE beside a second search in an autoencoder's codes (Sopov and Sopov, 2026)."""

    entry_point = "deatlas.optimizers.lsrtde.aede:run_aede"

    population: Population | None = 200
    sample: Population | None = 500
    latent_dim: LatentDim | None = None
    """Coordinates of a code; by default 5 up to D = 20 and 10 above, and at most D / 2."""
    reducer: Literal["autoencoder", "pca"] = "autoencoder"
    """What makes the codes; principal components are a linear control."""
