# /// script
# requires-python = "==3.11.*"
# dependencies = ["pflacco==1.2.2", "joblib>=1.3"]
# ///
"""pflacco's features of the samples in samples.npz, as CSV. It runs without deatlas."""

import argparse
import hashlib
import sys
import time
from functools import cache, partial
from multiprocessing import Pool
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import joblib
import numpy as np
import pandas as pd
from pflacco import classical_ela_features as ela
from pflacco.misc_features import calculate_fitness_distance_correlation
from scipy.spatial.distance import pdist
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

DEFAULT_SENSITIVITIES = np.insert(10 ** np.linspace(-5, 15, 1000), 0, 0)


def cache_geometry(points: np.ndarray) -> np.ndarray:
    """Patch pflacco to reuse the distances and neighbours of `points`, and return `pdist`.

    The features stay as they are, which a test checks against `--stock`.
    """
    distances = pdist(points)

    @cache
    def find_neighbors(count: int) -> Any:
        tree = NearestNeighbors(n_neighbors=count, algorithm="kd_tree")
        return tree.fit(points).kneighbors(points)

    def create_neighbor_search(n_neighbors: int, algorithm: str = "auto") -> Any:
        # pflacco asks for a k-d tree only when it searches the whole sample.
        if algorithm != "kd_tree":
            return NearestNeighbors(n_neighbors=n_neighbors)
        fitted = SimpleNamespace(kneighbors=lambda _: find_neighbors(n_neighbors))
        return SimpleNamespace(fit=lambda _: fitted)

    ela.NearestNeighbors = create_neighbor_search
    ela.pdist = lambda rows, metric: distances if len(rows) == len(points) else pdist(rows, metric)
    # Dispersion takes only means and medians, for which each pair need not count twice.
    ela.squareform = lambda condensed: condensed
    ela.sum = np.sum
    median_distance = np.median(distances)

    def compute_median(values: np.ndarray) -> float:
        are_distances = len(values) == len(distances) > len(DEFAULT_SENSITIVITIES)
        return median_distance if are_distances else np.median(values)

    overrides = {
        "median": compute_median,
        # Information content asks for a million signs of single numbers, at which NumPy is slow.
        "sign": lambda x: 1 if x > 0 else -1 if x < 0 else x,
    }
    ela.np = SimpleNamespace(**vars(np) | overrides)
    return distances


def compute_features(points: np.ndarray, values: np.ndarray, max_slope: float) -> dict[str, float]:
    """Return six of pflacco's feature sets. One that fails is omitted, with a message."""
    # Every slope is level from the first sensitivity above the steepest.
    needed = np.searchsorted(DEFAULT_SENSITIVITIES, max_slope, side="right") + 1
    feature_sets = {
        "ela_distr": partial(ela.calculate_ela_distribution, ela_distr_skewness_type=1),
        "nbc": partial(ela.calculate_nbc, dist_tie_breaker="first"),
        "disp": ela.calculate_dispersion,
        "ic": partial(
            ela.calculate_information_content,
            ic_nn_start=int(values.argmin()),
            ic_epsilon=DEFAULT_SENSITIVITIES[:needed],
        ),
        "pca": ela.calculate_pca,
        "fitness_distance": calculate_fitness_distance_correlation,
    }
    features = {}
    for name, calculate in feature_sets.items():
        # pflacco's PCA draws from NumPy's global generator.
        np.random.seed(0)
        started = time.process_time()
        try:
            features.update(calculate(pd.DataFrame(points), pd.Series(values)))
        except (ValueError, np.linalg.LinAlgError) as error:
            print(f"pflacco has no {name} for a sample: {error}", file=sys.stderr)
        features[f"{name}.costs_runtime"] = time.process_time() - started
    # PCA of the points alone is the same for every function.
    return {name: value for name, value in features.items() if not name.endswith("_x")}


def compute_worker_rows(options: argparse.Namespace, worker: int) -> dict[int, dict[str, float]]:
    """Return the features of the samples that are assigned to `worker`, by row index."""
    threadpool_limits(1)
    # On plateaus pflacco divides by zero, and its table shows that as a gap.
    np.seterr(all="ignore")
    version = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:16]
    compute_cached = joblib.Memory(options.cache and options.cache / version, verbose=0).cache(
        compute_features
    )
    samples, rows = np.load(options.samples), {}
    for dim in np.unique(samples["free_dims"]):
        points = samples[f"points_{dim}"]
        min_distance = None if options.stock else cache_geometry(points).min()
        indices = np.flatnonzero(samples["free_dims"] == dim)
        work = zip(indices, samples[f"values_{dim}"], strict=True)
        for row, values in list(work)[worker :: options.workers]:
            max_slope = np.ptp(values) / min_distance if min_distance and np.ptp(values) else np.inf
            rows[int(row)] = compute_cached(points, values, max_slope)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samples", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--cache", type=Path, help="a directory that caches the features")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--stock", action="store_true", help="take no shortcuts, and keep timings")
    options = parser.parse_args()
    with Pool(options.workers) as pool:
        chunks = pool.map(partial(compute_worker_rows, options), range(options.workers))
    rows = {row: features for chunk in chunks for row, features in chunk.items()}
    table = pd.DataFrame([rows[row] for row in sorted(rows)])
    if not options.stock:
        table = table.drop(columns=table.filter(like="costs_runtime").columns)
    samples = np.load(options.samples)
    table = table[sorted(table.columns)]
    table.insert(0, "function", samples["functions"])
    table.insert(1, "dim", samples["dims"])
    table.to_csv(options.output, index=False)


if __name__ == "__main__":
    main()
