"""Maximum mean discrepancy under a Gaussian kernel, by random Fourier features."""

import numpy as np
from scipy.spatial.distance import pdist

from deatlas.analysis.standardization import standardize

FOURIER_FEATURE_COUNT = 1000
_SEED = 42
_MAX_BANDWIDTH_POINTS = 5000


def estimate_squared_bandwidth(points: np.ndarray, rng: np.random.Generator) -> float:
    """Return the median squared distance between distinct points, among at most 5,000."""
    subsample = rng.choice(points, min(len(points), _MAX_BANDWIDTH_POINTS), replace=False)
    squares = pdist(subsample, "sqeuclidean")
    squares = squares[squares > 0]
    return float(np.median(squares, overwrite_input=True)) if len(squares) else 1.0


def compute_mmd_distances(samples: np.ndarray) -> np.ndarray:
    """Return the condensed MMD matrix of `samples[distribution, point, column]`.

    Columns are standardised over all distributions together. The kernel is exp(-d^2 / 2h^2).
    """
    rng = np.random.default_rng(_SEED)
    pooled = standardize(samples.reshape(-1, samples.shape[-1]))
    frequencies = rng.normal(size=(pooled.shape[1], FOURIER_FEATURE_COUNT))
    phases = rng.uniform(0, 2 * np.pi, FOURIER_FEATURE_COUNT)
    frequencies /= np.sqrt(estimate_squared_bandwidth(pooled, rng))
    # NumPy vectorises cos in single precision, whose error is far below that of 1,000 features.
    means = [
        np.cos(sample @ frequencies + phases, dtype=np.float32).mean(axis=0, dtype=float)
        for sample in pooled.reshape(samples.shape)
    ]
    return np.sqrt(2 / FOURIER_FEATURE_COUNT) * pdist(means)
