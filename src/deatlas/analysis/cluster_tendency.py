"""Whether profiles fall into classes at all, or lie along a continuum."""

import numpy as np

from deatlas.analysis.partition_agreement import compute_p_value

# A smaller class is not tested for classes within it.
MIN_CLASS_SIZE = 8


def compute_first_component(rows: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the rows' scores on the first principal component, and its variance fraction."""
    centered = rows - rows.mean(axis=0)
    variances, vectors = np.linalg.eigh(centered @ centered.T)
    if variances[-1] < 1e-20:
        return np.zeros(len(rows)), np.nan
    scores = vectors[:, -1] * np.sqrt(variances[-1])
    return scores * np.copysign(1, scores @ rows.sum(axis=1)), variances[-1] / variances.sum()


def compute_split_variances(sorted_scores: np.ndarray) -> np.ndarray:
    """Return the between-group fraction of the variance for each split of `sorted_scores`."""
    centered, count = (
        sorted_scores - sorted_scores.mean(axis=-1, keepdims=True),
        sorted_scores.shape[-1],
    )
    sizes = np.arange(1, count)
    between = centered.cumsum(axis=-1)[..., :-1] ** 2 * count / (sizes * (count - sizes))
    return between / (centered**2).sum(axis=-1, keepdims=True)


def find_best_split(rows: np.ndarray, simulation_count: int) -> tuple[np.ndarray, float, float]:
    """Split the first component in two: return the upper rows, variance fraction and p-value.

    The null hypothesis is a uniform continuum, for which the fraction tends to 3/4. A bell shape
    gives less.
    """
    scores, fraction = compute_first_component(rows)
    if np.isnan(fraction):
        return scores > 0, np.nan, 1.0
    sorted_scores = np.sort(scores)
    fractions = compute_split_variances(sorted_scores)
    uniform_samples = np.sort(np.random.default_rng(0).random((simulation_count, len(rows))))
    p = compute_p_value(fractions.max(), compute_split_variances(uniform_samples).max(axis=1))
    return scores > sorted_scores[fractions.argmax()], float(fractions.max()), p


def compute_class_sizes(
    rows: np.ndarray, simulation_count: int, significance_level: float
) -> list[int]:
    """Return class sizes, highest profiles first, by splitting while a continuum is rejected."""
    if len(rows) >= MIN_CLASS_SIZE:
        is_above, _, p = find_best_split(rows, simulation_count)
        if p < significance_level:
            return compute_class_sizes(
                rows[is_above], simulation_count, significance_level
            ) + compute_class_sizes(rows[~is_above], simulation_count, significance_level)
    return [len(rows)]
