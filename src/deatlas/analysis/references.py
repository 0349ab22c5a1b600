"""What taxonomies are checked against: landscape features and MMD, which need no optimiser."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd

from deatlas.analysis.clustering import build_upgma_tree, cluster_rows, cut_tree
from deatlas.analysis.mmd import compute_mmd_distances
from deatlas.analysis.partition_agreement import split_at_quantiles
from deatlas.analysis.taxonomy_settings import TaxonomySettings


@dataclass(frozen=True, eq=False)
class MmdSamples:
    """The values of functions on one shared sample of the unit cube."""

    functions: Sequence[str]
    points: np.ndarray
    values: np.ndarray
    """`[function, point]`."""


@dataclass(frozen=True, eq=False)
class References:
    features: dict[str, pd.DataFrame]
    """Means over D with a row per function, by source: "ela", "pflacco", both or neither."""
    mmd_samples: MmdSamples | None = None

    def select_functions(self, selection: np.ndarray) -> References:
        """Return the features and MMD samples of the functions in the mask `selection`."""
        features = {source: table[selection] for source, table in self.features.items()}
        if (samples := self.mmd_samples) is None:
            return References(features)
        functions = list(compress(samples.functions, selection))
        return References(
            features, MmdSamples(functions, samples.points, samples.values[selection])
        )

    @cached_property
    def mmd(self) -> dict[str, np.ndarray]:
        """Condensed distances between the points (x, f(x)), and between the values alone."""
        if (samples := self.mmd_samples) is None:
            return {}
        joint = np.array([np.column_stack([samples.points, row]) for row in samples.values])
        return {
            "mmd": compute_mmd_distances(joint),
            "mmd_values": compute_mmd_distances(joint[..., -1:]),
        }

    @cached_property
    def trees(self) -> dict[str, np.ndarray]:
        """The UPGMA tree of each MMD variant and of each source of features, by name."""
        trees = {name: build_upgma_tree(distances) for name, distances in self.mmd.items()}
        return trees | {
            name: cluster_rows(table.to_numpy()) for name, table in self.features.items()
        }

    def build_candidates(
        self, settings: TaxonomySettings
    ) -> dict[str, tuple[list[str], np.ndarray]]:
        """Return each family of reference partitions: names, and `[partition, function]`."""
        counts = range(2, settings.max_clusters + 1)
        families = {
            name: (
                [f"K = {count}" for count in counts],
                np.array([cut_tree(tree, k) for k in counts]),
            )
            for name, tree in self.trees.items()
        }
        for source, table in self.features.items():
            names = [name for name in table.columns for _ in settings.quantiles]
            labels = split_at_quantiles(table.to_numpy(), settings.quantiles).reshape(
                len(names), -1
            )
            families["feature" if source == "ela" else f"{source}_feature"] = (names, labels)
        return families
