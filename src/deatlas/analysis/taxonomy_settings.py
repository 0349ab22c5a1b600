"""The settings of a taxonomy's statistics."""

from typing import Annotated

from pydantic import Field

from deatlas.utils.validation import Integer, Number, OneOrMore, Settings

# The tree of two functions splits them whatever they are.
MIN_FUNCTION_COUNT = 3


class TaxonomySettings(Settings):
    cut_is_high: bool = True
    """Whether an argmin that lies on a cut, such as cr* = 0.5, counts as high."""
    max_clusters: Annotated[Integer, Field(ge=2, le=20)] = 8
    """Agreement with a UPGMA tree is the largest ARI over K = 2 up to this."""
    quantiles: Annotated[OneOrMore[Annotated[Number, Field(gt=0, lt=1)]], Field(max_length=99)] = (
        tuple(step / 10 for step in range(1, 10))
    )
    """The quantiles at which a single feature may be split."""
    resamples: Annotated[Integer, Field(ge=20, le=10_000)] = 1000
    """Bootstrap resamples of the seeds."""
    permutations: Annotated[Integer, Field(ge=19, le=9999)] = 999
    """Shuffles behind each p-value."""
