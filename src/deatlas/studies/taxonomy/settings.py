"""The settings of the taxonomy study."""

from typing import Annotated

from pydantic import Field

from deatlas.analysis.taxonomy_settings import TaxonomySettings
from deatlas.utils.validation import Integer, Settings


class SamplingSettings(Settings):
    points_per_dim: Annotated[Integer, Field(ge=25, le=5000)] = 50
    """Landscape features use this many points per dimension, and at most 5,000."""
    mmd_dim: Annotated[Integer, Field(ge=1, le=64)] = 4
    """The dimension at which MMD compares functions."""
    mmd_points: Annotated[Integer, Field(ge=10, le=10_000)] = 2000
    """Points per function for MMD."""
    sample_seed: Annotated[Integer, Field(ge=0, lt=2**32)] = 0
    """The seed of the points for landscape features and MMD."""


class AnalysisSettings(TaxonomySettings, SamplingSettings):
    """The section `analysis` of the configuration."""
