"""The effects of hyperparameters on a grid's scores, where higher scores are better."""

import numpy as np


def compute_main_effects(scores: np.ndarray) -> np.ndarray:
    """Return each axis's fraction of the variance, by exact functional ANOVA. NaN if constant."""
    if np.ptp(scores) < 1e-12:
        return np.full(scores.ndim, np.nan)
    axes = set(range(scores.ndim))
    effects = [scores.mean(axis=tuple(axes - {axis})).var() for axis in range(scores.ndim)]
    return np.array(effects) / scores.var()


def select_cells_leave_one_out(scores: np.ndarray) -> np.ndarray:
    """Return, for each function, the index of the cell that is best on all other functions.

    `scores` has the shape `[function, dim, cell]`.
    """
    function_totals = scores.sum(axis=1)
    return (function_totals.sum(axis=0) - function_totals).argmax(axis=1)
