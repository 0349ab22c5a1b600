"""Nearest-neighbour comparison of convergence profiles with those of an atlas."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from deatlas.analysis.standardization import standardize

NEIGHBOR_COUNT = 5
# The cells of DE on which `tune` compares a function with BBOB's.
SIMILARITY_GRID = {"F": (0.3, 0.5, 0.8), "cr": (0.1, 0.5, 0.9), "population": (16, 64)}


def compute_profile_distances(atlas: np.ndarray, profiles: np.ndarray) -> np.ndarray:
    """Return RMS distances `[profile, function]`, in standard deviations of `atlas`."""
    distances = cdist(standardize(profiles, reference=atlas), standardize(atlas))
    return distances / np.sqrt(atlas.shape[1])


def predict_robust(distances: np.ndarray, robust: np.ndarray) -> np.ndarray:
    """Return whether each row of `distances` is robust, by a vote of its nearest neighbours.

    The `NEIGHBOR_COUNT` votes are weighted by 1 / distance^2.
    """
    nearest = np.argsort(distances, axis=1, kind="stable")[:, :NEIGHBOR_COUNT]
    weights = 1 / (np.take_along_axis(distances, nearest, axis=1) ** 2 + 1e-12)
    return (weights * robust[nearest]).sum(axis=1) > weights.sum(axis=1) / 2


def compute_similarity(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the rank correlation of `scores[cell]` with each of `others[function, cell]`.

    It is 0 where either is constant.
    """
    ranks = standardize(pd.DataFrame(np.column_stack([scores, others.T])).rank().to_numpy())
    return ranks[:, 0] @ ranks[:, 1:] / len(scores)
