"""The statistics that need only a sweep, for the sweep and each bootstrap resample."""

from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd

from deatlas.analysis import descriptors
from deatlas.analysis.argmin_axes import PAPER_AXES
from deatlas.analysis.bootstrap import draw_seed_counts
from deatlas.analysis.clustering import assign_nearest_centroid, compute_centroids
from deatlas.analysis.partition_agreement import compute_ari
from deatlas.analysis.taxonomies import Maps, Runs, Taxonomies, build_taxonomies


@dataclass(frozen=True, eq=False)
class BootstrapDraws:
    """The sweep itself as draw 0, then its resamples."""

    taxonomies: list[Taxonomies]
    measures: pd.DataFrame

    def stack_labels(self, partition: str) -> np.ndarray:
        """Return the classes of the taxonomy named `partition` as `[draw, function]`."""
        return np.array([taxonomies.partitions[partition].labels for taxonomies in self.taxonomies])

    @property
    def robust(self) -> np.ndarray:
        return np.array([taxonomies.robust for taxonomies in self.taxonomies])


def run_bootstrap(runs: Runs, cut_is_high: bool, resample_count: int) -> BootstrapDraws:
    """Build the taxonomies and statistics of `runs` and of each resample of its seeds."""
    seed_count = len(runs.best)
    counts = draw_seed_counts(seed_count, resample_count if seed_count > 1 else 0)
    # Few seeds have few distinct resamples: four have 35.
    unique_counts, inverse = np.unique(counts, axis=0, return_inverse=True)
    taxonomies, rows = [], []
    for maps in chain([runs.compute_maps()], runs.iterate_weighted_maps(unique_counts)):
        taxonomies.append(build_taxonomies(maps, runs, cut_is_high))
        rows.append(compute_measures(taxonomies[-1], maps, runs))
    order = [0, *(inverse + 1)]
    return BootstrapDraws(
        [taxonomies[index] for index in order],
        pd.DataFrame([rows[index] for index in order], dtype=float),
    )


def compute_measures(taxonomies: Taxonomies, maps: Maps, runs: Runs) -> dict[str, float]:
    """Return the statistics of one draw, by their names in estimates.csv."""
    measures = _measure_paper_argmins(taxonomies) if runs.argmin_axes is PAPER_AXES else {}
    return measures | _measure_minima(maps, runs) | _measure_classes(taxonomies, maps)


def compute_support(labels: np.ndarray) -> np.ndarray:
    """Return the fraction of resamples in `labels[draw, function]` that agree with draw 0."""
    return (labels[1:] == labels[0]).mean(axis=0) if len(labels) > 1 else labels[0] * np.nan


def _measure_minima(maps: Maps, runs: Runs) -> dict[str, float]:
    has_ties = descriptors.find_minimum_cells(maps.means).sum(axis=2) > 1
    return {
        "tied_functions": has_ties.any(axis=1).sum(),
        "contrast": descriptors.compute_contrast(maps.means).mean(),
        "plateau": np.mean(maps.means < runs.threshold),
    }


def _measure_paper_argmins(taxonomies: Taxonomies) -> dict[str, float]:
    """Return the statistics that are defined only on the paper's axes, F and cr."""
    rates, points = taxonomies.argmins[..., 1], taxonomies.argmins.mean(axis=1).round(12)
    k_means = taxonomies.partitions["k_means"].labels
    first, last = compute_centroids(points, k_means)[[0, -1]]
    best_cuts = PAPER_AXES.cuts[taxonomies.cut_pairs.index(taxonomies.partitions["best_cuts"])]
    return {
        "low_cr_pairs": np.sum(rates <= 0.1),
        "high_cr_pairs": np.sum(rates >= 0.9),
        "best_cuts.F": best_cuts[0],
        "best_cuts.cr": best_cuts[1],
        "k_means.first_F": first[0],
        "k_means.first_cr": first[1],
        "k_means.last_F": last[0],
        "k_means.last_cr": last[1],
        "k_means.cr_split": compute_ari(k_means, (points[:, 1] < 0.5).astype(int)),
        "argmin.unstable": taxonomies.partitions["argmin"].stability
        <= descriptors.STABILITY_THRESHOLD,
    }


def _measure_classes(taxonomies: Taxonomies, maps: Maps) -> dict[str, float]:
    """Return class sizes, mean success rates and partition stabilities, keyed by name."""
    measures = {
        "convergence": maps.success_rates.mean(),
        "profile.stable": taxonomies.partitions["profile"].stability
        > descriptors.STABILITY_THRESHOLD,
        "sensitive_splits": len(set(taxonomies.partitions["profile_3"].labels[~taxonomies.robust]))
        > 1,
        "never.count": taxonomies.never_converges.sum(),
        "never.all_sensitive": not taxonomies.robust[taxonomies.never_converges].any(),
    }
    for name, members in (("robust", taxonomies.robust), ("sensitive", ~taxonomies.robust)):
        measures[f"{name}.size"] = members.sum()
        measures[f"{name}.mean"] = maps.success_rates[members].mean() if members.any() else np.nan
    for name, partition in taxonomies.partitions.items():
        measures[f"{name}.stability"] = partition.stability
        for rank, size in enumerate([*partition.sizes, 0, 0, 0][:4], 1):
            measures[f"{name}.size_{rank}"] = size
    for name in ("profile", "profile_3"):
        by_dim = assign_nearest_centroid(maps.success_rates, taxonomies.partitions[name].labels)
        measures[f"{name}.nearest_stability"] = descriptors.compute_stability(by_dim)
    return measures
