"""A two-dimensional embedding of the functions' profiles, by principal components."""

from dataclasses import dataclass

import numpy as np

from deatlas.analysis.standardization import standardize

_MIN_FUNCTION_COUNT = 3


@dataclass(frozen=True, eq=False)
class Embedding:
    coordinates: np.ndarray
    """`[function, component]`. Distances approximate those of the UPGMA tree from below."""
    explained_variance: np.ndarray
    """The fraction of the total variance in each of the two components."""


def embed_profiles(profiles: np.ndarray) -> Embedding | None:
    """Return the first two principal components of the standardised `profiles[function, cell]`.

    The result is None for fewer than three functions, or if all profiles are equal.
    """
    if len(profiles) < _MIN_FUNCTION_COUNT or not (scaled := standardize(profiles)).any():
        return None
    _, singular_values, components = np.linalg.svd(scaled, full_matrices=False)
    # A component that holds only rounding error is left at 0.
    count = np.count_nonzero(singular_values[:2] > 1e-9 * singular_values[0])
    # A component's sign is arbitrary: let it increase with the mean of the profile.
    components = components[:count] * np.copysign(1, components[:count].sum(axis=1, keepdims=True))
    coordinates = np.zeros((len(profiles), 2))
    coordinates[:, :count] = scaled @ components.T
    return Embedding(coordinates, (coordinates**2).sum(axis=0) / (scaled**2).sum())
