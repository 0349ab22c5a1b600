"""Standardising the columns of a table."""

import numpy as np


def standardize(rows: np.ndarray, reference: np.ndarray | None = None) -> np.ndarray:
    """Return z-scores of `rows`, by the column statistics of `reference` (default: `rows`).

    A column that is constant in `reference` carries no information, and becomes 0.
    """
    reference = rows if reference is None else reference
    # A constant column's deviation is rounding noise rather than 0.
    is_varying = np.ptp(reference, axis=0) > 1e-12 * np.abs(reference).max(axis=0)
    return (rows - reference.mean(axis=0)) / np.where(is_varying, reference.std(axis=0), np.inf)
