"""The hyperparameters of AP-WGNN and EGL. docs/apwgnn.md gives the sources of their defaults."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Annotated, Literal

from pydantic import Field

from deatlas.optimizers.base import Optimizer
from deatlas.utils.validation import Integer, Number, Settings

LayerWidth = Annotated[Integer, Field(ge=1, le=1024)]
StepCount = Annotated[Integer, Field(ge=1, le=10_000)]
LearningRate = Annotated[Number, Field(gt=0, le=1)]


class ApWgnnHyperparameters(Settings):
    """AP-WGNN's hyperparameters."""

    archive: Annotated[Integer, Field(ge=2, le=2000)] = 75
    """Points in the archive, K."""
    batch: Annotated[Integer, Field(ge=1, le=1000)] = 30
    """New points in an iteration, m, and the generator's batch."""
    noise_per_dim: Annotated[Integer, Field(ge=1, le=16)] = 2
    """The generator's inputs for each coordinate."""
    width: LayerWidth = 50
    """Units in each hidden layer of both networks."""
    depth: Annotated[Integer, Field(ge=1, le=8)] = 1
    """Hidden layers of both networks."""
    world_rate: LearningRate = 5e-3
    """Adam's rate for the world model."""
    generator_rate: LearningRate = 1e-4
    """Adam's rate for the generator."""
    world_steps: StepCount = 75
    """The world model's training steps in an iteration, Nw."""
    generator_steps: StepCount = 75
    """The generator's training steps in an iteration, Ng."""
    generator_loss: Literal["mean", "squared"] = "mean"
    """The mean rating of the generated points, or its squared distance from the best value."""
    restart_generator: bool = False
    """Draw the generator's weights anew in every iteration."""
    clustering: bool = True
    """Select by clusters; false keeps just the best points."""
    fill: Literal["clusters", "value"] = "value"
    """Fill the places that the clusters' quotas leave by rank of clusters, or by value alone."""
    spread_floor: Annotated[Number, Field(gt=0, le=1)] = 1e-13
    """The least standard deviation of a coordinate, as a share of the box's width."""


class ApWgnn(Optimizer, ApWgnnHyperparameters):
    entry_point = "deatlas.optimizers.neural.apwgnn:run_apwgnn"

    keep_path: bool = False
    """Record `path`: the coordinates of each point that improved, one after another."""

    @classmethod
    def get_tuning_axes(cls, dim: int) -> Mapping[str, Sequence[Hashable]]:
        return {"archive": (75, 20, 40, 150), "batch": (30, 10, 60)}


class EglHyperparameters(Settings):
    """EGL's hyperparameters. The defaults scale down its authors' network and training."""

    hidden: Annotated[tuple[LayerWidth, ...], Field(min_length=1, max_length=8)] = (64, 64)
    """Units in each hidden layer."""
    steps: StepCount = 60
    """Training steps in an iteration."""
    batch: Annotated[Integer, Field(ge=1, le=4096)] = 256
    """Pairs of points in a training step."""
    rate: LearningRate = 1e-3
    """Adam's rate."""


class Egl(Optimizer, EglHyperparameters):
    entry_point = "deatlas.optimizers.neural.egl:run_egl"

    @classmethod
    def get_tuning_axes(cls, dim: int) -> Mapping[str, Sequence[Hashable]]:
        return {"steps": (60, 15, 30), "rate": (1e-3, 3e-3, 1e-2)}
