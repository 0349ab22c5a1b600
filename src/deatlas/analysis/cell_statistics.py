"""Statistics of one grid cell's runs: the convergence rate and the evaluations to converge."""

from statistics import NormalDist

import numpy as np

_Z = NormalDist().inv_cdf(0.975)


def compute_wilson_interval(
    converged: np.ndarray, runs: np.ndarray | int
) -> tuple[np.ndarray, np.ndarray]:
    """Return Wilson's 95% score interval for the rate `converged / runs`."""
    center = converged + _Z**2 / 2
    half_width = _Z * np.sqrt(converged * (runs - converged) / runs + _Z**2 / 4)
    low, high = (center - half_width) / (runs + _Z**2), (center + half_width) / (runs + _Z**2)
    return np.where(converged == 0, 0.0, low), np.where(converged == runs, 1.0, high)


def count_evaluations_to_success(
    evaluations_to_threshold: np.ndarray, evaluations: np.ndarray
) -> np.ndarray:
    """Return each run's evaluations until it converged, or all of them if it did not."""
    return np.where(evaluations_to_threshold > 0, evaluations_to_threshold, evaluations)
