"""Theoretical bounds on the hyperparameters for which DE and PSO are stable."""

import numpy as np


def compute_critical_weight(cr: np.ndarray, population: np.ndarray, dim: np.ndarray) -> np.ndarray:
    """Return the F below which DE/rand/1/bin loses variance without selection (Zaharie, 2002)."""
    mutated = cr * (1 - 1 / dim) + 1 / dim
    return np.sqrt((1 - mutated / 2) / population)


def compute_critical_acceleration(w: np.ndarray) -> np.ndarray:
    """Return the c1 = c2 above which a stagnant particle's variance diverges (Poli, 2009)."""
    return 12 * (1 - w**2) / (7 - 5 * w)
