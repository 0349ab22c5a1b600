"""The paper's classifications of functions, from a sweep or from a resample of its seeds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from deatlas.analysis import descriptors
from deatlas.analysis.argmin_axes import PAPER_AXES, ArgminAxes
from deatlas.analysis.bootstrap import draw_seed_counts
from deatlas.analysis.clustering import (
    assign_nearest_centroid,
    cluster_rows,
    cut_tree,
    fit_two_means,
    match_labels,
    rank_clusters,
)
from deatlas.analysis.nearest_neighbors import compute_profile_distances, predict_robust
from deatlas.analysis.partition_agreement import compute_ari
from deatlas.analysis.standardization import standardize

# One matrix product gives the means of this many resamples, or as many as have this many cells.
_MAX_BATCH_SIZE, _MAX_BATCH_CELL_COUNT = 50, 2_500_000


@dataclass(frozen=True, eq=False)
class Maps:
    """A sweep averaged over seeds, as `[function, dim, cell]`."""

    means: np.ndarray
    """The mean of `Runs.best`."""
    success_rates: np.ndarray
    """The mean of `Runs.converged`."""


@dataclass(frozen=True, eq=False)
class ReferenceProfiles:
    """Profiles with known classes, by whose nearest-neighbour vote others are classified."""

    profiles: np.ndarray
    robust: np.ndarray
    weights: np.ndarray | None = None
    """`[cell, column of profiles]`, if the sweep's grid is another than that of `profiles`."""

    def predict_labels(self, success_rates: np.ndarray) -> np.ndarray:
        """Return 0 (robust) or 1 (sensitive) for each row of `success_rates[function, cell]`."""
        comparable = success_rates if self.weights is None else success_rates @ self.weights
        return np.where(
            predict_robust(compute_profile_distances(self.profiles, comparable), self.robust), 0, 1
        )


@dataclass(frozen=True, eq=False)
class Runs:
    """A sweep as `[seed, function, dim, cell]`."""

    best: np.ndarray
    """The loss that an argmin minimises: in the paper, the best value."""
    converged: np.ndarray
    """The score in [0, 1] that a profile averages: in the paper, whether the run converged."""
    grid: np.ndarray
    """`[cell, axis]`: each cell's coordinates on `argmin_axes`, in row-major order."""
    threshold: np.ndarray | float
    """For each cell."""
    reference_mask: np.ndarray | None = None
    """Which functions' tree defines the two classes. By default all."""
    reference_profiles: ReferenceProfiles | None = None
    """What defines them if that mask is empty."""
    argmin_axes: ArgminAxes | None = PAPER_AXES
    """None if there is no argmin to classify."""

    def select_functions(self, selection: np.ndarray) -> Runs:
        """Return the runs of the functions that `selection`, a mask or indices, selects."""
        reference_mask = None if self.reference_mask is None else self.reference_mask[selection]
        best, converged = self.best[:, selection], self.converged[:, selection]
        return replace(self, best=best, converged=converged, reference_mask=reference_mask)

    def compute_maps(self) -> Maps:
        """Return the mean best value and success rate of each cell, over all seeds."""
        return Maps(self.best.mean(axis=0), self.converged.mean(axis=0))

    def iterate_weighted_maps(self, counts: np.ndarray) -> Iterator[Maps]:
        """Yield mean best values and success rates for each row of seed weights in `counts`."""
        seed_count, *shape = self.best.shape
        best, converged = (
            self.best.reshape(seed_count, -1),
            self.converged.reshape(seed_count, -1) * 1.0,
        )
        batch_size = min(_MAX_BATCH_SIZE, 1 + _MAX_BATCH_CELL_COUNT // best.shape[1])
        for batch in np.split(counts * 1.0, range(batch_size, len(counts), batch_size)):
            draw_counts = batch.sum(axis=1, keepdims=True)
            for means, success_rates in zip(
                batch @ best / draw_counts, batch @ converged / draw_counts, strict=True
            ):
                yield Maps(means.reshape(shape), success_rates.reshape(shape))


@dataclass(frozen=True, eq=False)
class Partition:
    labels: np.ndarray
    """Each function's class."""
    by_dim: np.ndarray
    """Its class at each D."""

    @property
    def stability(self) -> float:
        """The fraction of functions with the same class at every D; NaN for a single D."""
        return float(descriptors.compute_stability(self.by_dim))

    @property
    def sizes(self) -> list[int]:
        """The number of functions in each class, in descending order."""
        return sorted(np.unique_counts(self.labels).counts.tolist(), reverse=True)


@dataclass(frozen=True, eq=False)
class Taxonomies:
    argmins: np.ndarray
    """The best cell's coordinates, such as (F*, cr*), as `[function, dim, axis]`."""
    cut_pairs: list[Partition]
    """The argmin classes at each of `ArgminAxes.cuts`."""
    partitions: dict[str, Partition]
    """Profile classes are numbered from the highest mean profile; k-means from the lowest cr."""
    robust: np.ndarray
    never_converges: np.ndarray


def build_taxonomies(maps: Maps, runs: Runs, cut_is_high: bool) -> Taxonomies:
    """Classify the functions of `maps` in each of the paper's ways: by argmin and by profile."""
    argmins = descriptors.compute_argmins(maps.means, runs.grid)
    cut_pairs, partitions = (
        _classify_argmins(argmins, runs.argmin_axes, cut_is_high) if runs.argmin_axes else ([], {})
    )
    two_classes, three_classes = _cut_profile_trees(
        maps.success_rates, -maps.success_rates.mean(axis=(1, 2)), (2, 3)
    )
    if runs.reference_mask is None or runs.reference_mask.all():
        robust = _find_robust(two_classes, maps.success_rates)
    else:
        two_classes = _classify_by_reference(
            maps.success_rates, runs.reference_mask, runs.reference_profiles
        )
        robust = two_classes.labels == 0
    partitions |= {"profile": two_classes, "profile_3": three_classes}
    is_unconverged = descriptors.find_unconverged(maps.means, runs.threshold)
    return Taxonomies(argmins, cut_pairs, partitions, robust, is_unconverged)


def _classify_argmins(
    argmins: np.ndarray, axes: ArgminAxes, cut_is_high: bool
) -> tuple[list[Partition], dict[str, Partition]]:
    """Return the partition at each of `axes.cuts`, and the four argmin taxonomies by name."""
    # Rounded, so that the same cells in another order of D give the same point.
    mean_argmins = argmins.mean(axis=1).round(12)
    cut_pairs = [
        Partition(descriptors.compute_modes(by_dim), by_dim)
        for by_dim in descriptors.assign_quadrants(argmins, axes.cuts[:, None, None], cut_is_high)
    ]
    k_means = fit_two_means(standardize(mean_argmins), np.random.default_rng(0))
    k_means = rank_clusters(k_means, mean_argmins[:, -1])
    return cut_pairs, {
        "argmin": cut_pairs[axes.center_index],
        "best_cuts": cut_pairs[np.argmax([pair.stability for pair in cut_pairs])],
        "k_means": Partition(k_means, assign_nearest_centroid(argmins, k_means)),
        "argmin_tree": _cut_profile_trees(argmins, mean_argmins[:, -1], (2,))[0],
    }


def split_profiles(success_rates: np.ndarray) -> tuple[Partition, np.ndarray]:
    """Cluster functions into two classes by success rate; return those and the robust mask.

    `success_rates` has the shape `[function, dim, cell]`.
    """
    (classes,) = _cut_profile_trees(success_rates, -success_rates.mean(axis=(1, 2)), (2,))
    return classes, _find_robust(classes, success_rates)


def _find_robust(classes: Partition, success_rates: np.ndarray) -> np.ndarray:
    """Return a mask of the functions in the class with the higher success rate."""
    # If all profiles are alike there is one class, which is robust if most of its runs converge.
    return (classes.labels == 0) & (classes.labels.any() or success_rates.mean() >= 0.5)


def _classify_by_reference(
    success_rates: np.ndarray,
    reference_mask: np.ndarray,
    reference_profiles: ReferenceProfiles | None,
) -> Partition:
    """Cluster the reference functions in two, and label the others by nearest neighbours.

    If `reference_profiles` is set, those vote instead, and nothing is clustered.
    """
    # The pooled profile comes first, and then that of each D.
    views = np.concatenate([success_rates.mean(axis=1, keepdims=True), success_rates], axis=1)
    labels = np.empty(views.shape[:2], int)
    if reference_profiles is None:
        reference_rates = success_rates[reference_mask]
        classes, robust = split_profiles(reference_rates)
        labels[reference_mask] = np.column_stack([classes.labels, classes.by_dim])
        reference_profiles = ReferenceProfiles(reference_rates.mean(axis=1), robust)
    others = views[~reference_mask]
    labels[~reference_mask] = reference_profiles.predict_labels(np.concatenate(others)).reshape(
        others.shape[:2]
    )
    return Partition(labels[:, 0], labels[:, 1:])


def _cut_profile_trees(
    points: np.ndarray, order: np.ndarray, counts: tuple[int, ...]
) -> list[Partition]:
    """Cluster the mean over D of `points[function, dim]`, and each D, into `counts` classes."""
    pooled, dim_trees = (
        cluster_rows(points.mean(axis=1)),
        [cluster_rows(dim_points) for dim_points in points.swapaxes(0, 1)],
    )
    partitions = []
    for count in counts:
        labels = rank_clusters(cut_tree(pooled, count), order)
        by_dim = np.column_stack(
            [match_labels(cut_tree(tree, count), labels) for tree in dim_trees]
        )
        partitions.append(Partition(labels, by_dim))
    return partitions


def iterate_bootstrap_maps(runs: Runs, resample_count: int) -> Iterator[Maps]:
    """Yield the maps of bootstrap resamples of the seeds, or none if there is one seed.

    A seed is resampled as a unit, since the cells share its random numbers.
    """
    if len(runs.best) > 1:
        yield from runs.iterate_weighted_maps(draw_seed_counts(len(runs.best), resample_count))


def compute_split_half_agreement(
    runs: Runs, cut_is_high: bool, split_count: int = 100
) -> dict[str, float]:
    """Return the mean agreement of two random halves of the seeds; NaN for one seed.

    The measures are the fractions of (function, D) pairs with the same argmin cell and class, and
    the ARI of the two profile taxonomies.
    """
    names = ("halves_same_cell", "halves_same_quadrant", "halves_profile_ari")
    seed_count = len(runs.best)
    if seed_count < 2:
        return dict.fromkeys(names, np.nan)
    first = (
        np.random.default_rng(0).random((split_count, seed_count)).argsort(axis=1) < seed_count // 2
    )
    scores = []
    for halves in zip(
        runs.iterate_weighted_maps(first), runs.iterate_weighted_maps(~first), strict=True
    ):
        points = np.array([descriptors.compute_argmins(half.means, runs.grid) for half in halves])
        same_quadrant = np.nan
        if runs.argmin_axes:
            classes = descriptors.assign_quadrants(points, runs.argmin_axes.center, cut_is_high)
            same_quadrant = np.mean(classes[0] == classes[1])
        profiles = [cut_tree(cluster_rows(half.success_rates.mean(axis=1)), 2) for half in halves]
        same_cell = (points[0] == points[1]).all(axis=-1)
        scores.append([same_cell.mean(), same_quadrant, compute_ari(*profiles)])
    return dict(zip(names, np.mean(scores, axis=0).tolist(), strict=True))
