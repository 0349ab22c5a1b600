"""Descriptors of mean best values `means[function, dim, cell]`, in order of F, then cr."""

import numpy as np

# The paper's thresholds: for a meaningful taxonomy, and for a moderate and a strong ARI.
STABILITY_THRESHOLD = 0.7
MODERATE_ARI = 0.3
STRONG_ARI = 0.6
# The fraction of resamples in which a function must keep its class; not from the paper.
SUPPORT_THRESHOLD = 0.95


def find_minimum_cells(means: np.ndarray) -> np.ndarray:
    """Return a mask of the cells with the minimum mean. Means equal up to rounding are tied."""
    minimum = means.min(axis=-1, keepdims=True)
    return means <= minimum + 1e-12 * np.abs(minimum)


def compute_argmins(means: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Return the (F, cr) in `grid` with the minimum mean, for each function and dimension.

    Ties go to the lowest F, then the lowest cr.
    """
    return grid[find_minimum_cells(means).argmax(axis=-1)]


def assign_quadrants(points: np.ndarray, cuts: np.ndarray, cut_is_high: bool) -> np.ndarray:
    """Return indices into `ArgminAxes.class_names` for `points`, split at `cuts`.

    Points on one axis get 0 for the low half and 1 for the high half.
    """
    is_high = points >= cuts if cut_is_high else points > cuts
    return 2 * is_high[..., :-1].sum(axis=-1) + is_high[..., -1]


def compute_modes(labels: np.ndarray) -> np.ndarray:
    """Return the mode of each row of `labels[function, dim]`. The middle D breaks ties."""
    dim_count = labels.shape[1]
    counts = (labels[:, :, None] == labels[:, None, :]).sum(axis=2)
    indices = np.argmax(counts * dim_count - np.abs(np.arange(dim_count) - dim_count // 2), axis=1)
    return labels[np.arange(len(labels)), indices]


def compute_stability(labels: np.ndarray) -> np.ndarray:
    """Return the fraction of functions with one label at every D; NaN for a single D.

    `labels` has the shape `[..., function, dim]`.
    """
    fraction = (labels == labels[..., :1]).all(axis=-1).mean(axis=-1)
    return fraction if labels.shape[-1] > 1 else fraction * np.nan


def compute_contrast(means: np.ndarray) -> np.ndarray:
    """Return the minimum of `means` divided by their mean over cells; 1 if all are equal."""
    grid_mean = means.mean(axis=-1)
    return np.divide(
        means.min(axis=-1), grid_mean, out=np.ones_like(grid_mean), where=grid_mean > 0
    )


def find_unconverged(means: np.ndarray, threshold: np.ndarray | float) -> np.ndarray:
    """Return a mask of the functions whose best cell misses `threshold` at most dimensions."""
    return (means >= threshold).all(axis=-1).mean(axis=-1) > 0.5
