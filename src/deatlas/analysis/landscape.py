"""The study's 15 landscape (ELA) features. docs/taxonomy.md defines each of them."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree
from scipy.special import entr
from scipy.stats import rankdata

from deatlas.analysis.sample import Sample
from deatlas.analysis.standardization import standardize

FEATURE_NAMES = (
    *("monotonicity", "skewness", "convex_r2", "fdc", "local_minima", "nbc_ratio"),
    *("information_content", "attractors", "basin_ratio", "dispersion_5", "dispersion_25"),
    *("best_mass_offset", "long_nbc_share", "hoelder", "plateau_share"),
)
_RADII = np.logspace(-4, -1, 7)
_PLATEAU_RADIUS_INDEX = 2
_STEP_COUNT = 500
STEP_EVALUATION_COUNT = _STEP_COUNT * (len(_RADII) + 1)
# The sensitivities of Munoz, Kirley and Halgamuge (2015), as pflacco has them.
_SENSITIVITIES = np.append(0, 10 ** np.linspace(-5, 15, 1000))


def compute_sample_features(
    sample: Sample, values: np.ndarray, minimizers: np.ndarray
) -> dict[str, float]:
    """Return the 13 features that need only the sample's `values`, and the adjusted R2.

    `minimizers[minimizer, coordinate]` are those of one tile.
    """
    tour = sample.build_tour(int(values.argmin()))
    slopes = np.diff(values[tour]) / sample.distances[tour[:-1], tour[1:]]
    r2, adjusted_r2 = sample.compute_quadratic_r2(values)
    tiles = sample.points.reshape(-1, minimizers.shape[1])
    squared_distances = KDTree(minimizers).query(tiles)[0] ** 2
    minimizer_distances = np.sqrt(squared_distances.reshape(sample.size, -1).sum(axis=1))
    edges = sample.compute_nearest_better_distances(values)
    if not len(edges):
        edges = sample.nearest_distances
    basins = np.bincount(sample.find_attractors(values))
    top = {
        percent: np.flatnonzero(values <= np.quantile(values, percent / 100))
        for percent in (5, 10, 25)
    }
    features = {
        "monotonicity": _compute_correlation(rankdata(values[tour]), np.arange(sample.size)),
        "skewness": np.mean(standardize(values) ** 3),
        "convex_r2": r2,
        "fdc": _compute_correlation(values, minimizer_distances),
        "local_minima": np.mean(values < values[sample.neighbors[:, :10]].min(axis=1)),
        "nbc_ratio": np.median(sample.nearest_distances) / np.median(edges),
        "information_content": compute_information_content(slopes),
        "attractors": np.count_nonzero(basins),
        "basin_ratio": basins.max() / sample.size,
        "dispersion_5": sample.compute_dispersion(top[5]),
        "dispersion_25": sample.compute_dispersion(top[25]),
        "best_mass_offset": np.sqrt(np.mean((sample.points[top[10]].mean(axis=0) - 0.5) ** 2)),
        "long_nbc_share": np.mean(edges > edges.mean() + 2 * edges.std()),
        "adjusted_r2": adjusted_r2,
    }
    return {name: float(value) for name, value in features.items()}


def compute_step_features(
    function: Callable[[np.ndarray], np.ndarray], points: np.ndarray, rng: np.random.Generator
) -> dict[str, float]:
    """Return the Hoelder exponent and plateau fraction, from random steps off 500 `points`."""
    points = points[:_STEP_COUNT]
    directions = rng.normal(size=points.shape)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    # Negating a coordinate keeps the step in the cube and keeps its length.
    directions[np.abs(points + _RADII[-1] * directions - 0.5) > 0.5] *= -1
    values = function(points)
    changes = np.abs([function(points + radius * directions) - values for radius in _RADII])
    means = changes.mean(axis=1)
    has_changed = means > 0
    slope = (
        np.polyfit(np.log(_RADII[has_changed]), np.log(means[has_changed]), 1)[0]
        if sum(has_changed) > 1
        else 0
    )
    return {
        "hoelder": float(slope),
        "plateau_share": float(np.mean(changes[_PLATEAU_RADIUS_INDEX] < 1e-9)),
    }


def compute_information_content(slopes: np.ndarray) -> float:
    """Return the maximum entropy, over all sensitivities, of sign changes in `slopes`."""
    magnitudes, signs = np.abs(slopes), np.sign(slopes).astype(np.int8)
    symbols = signs * (magnitudes >= _SENSITIVITIES[magnitudes.max() >= _SENSITIVITIES, None])
    pairs = 3 * symbols[:, :-1] + symbols[:, 1:]
    # The codes -4, 0 and 4 are those of a symbol that repeats.
    pair_counts = [np.count_nonzero(pairs == code, axis=1) for code in (-3, -2, -1, 1, 2, 3)]
    return float(entr(np.divide(pair_counts, pairs.shape[1])).sum(axis=0).max() / np.log(6))


def _compute_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Return Pearson's correlation, or 0 if either argument is constant."""
    return float(np.mean(standardize(first) * standardize(second)))
