"""What the figures and tables of a taxonomy show, whether it was just built or read from files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from deatlas.analysis.argmin_axes import ArgminAxes
from deatlas.analysis.embedding import Embedding
from deatlas.analysis.taxonomy_settings import TaxonomySettings
from deatlas.reporting.estimates import EstimateTable

CLASSES = ("robust", "sensitive")
SCORE_TITLES = {
    "success": "Share of runs that converged",
    "aocc": "AOCC",
    "area": "Area under the runtime ECDF",
    "targets": "Share of targets reached",
}
TAXONOMY_NAMES = {
    "argmin": "Argmin, cut in the middle",
    "best_cuts": "Argmin, most stable cut",
    "k_means": "k-means on argmins",
    "argmin_tree": "UPGMA on argmins",
    "profile": "Profile, K = 2",
    "profile_3": "Profile, K = 3",
}
REFERENCE_NAMES = {
    "mmd": "MMD of (x, f)",
    "mmd_values": "MMD of f alone",
    "ela": "ELA tree",
    "feature": "Best ELA feature",
    "pflacco": "pflacco tree",
    "pflacco_feature": "Best pflacco feature",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class TaxonomySummary:
    classes: pd.DataFrame
    """A row per function, indexed from 0, with `function`, `label`, `class` and `mean_profile`."""
    class_prefix: str = ""
    """What precedes a class's name in a heading, as in "DE-robust"."""
    score_title: str
    max_score: float = 1
    """The upper end of the colour scale."""
    ticks: Mapping[str, Sequence[object]]
    """The values on each of the up to two axes of a map."""
    profiles: np.ndarray
    """The mean score over D and any further axes, as `[function, cell of a map]`."""
    axis_means: Mapping[str, pd.DataFrame]
    """For some axes, the mean score by the axis's value (rows) and by class (columns)."""
    argmin_axes: ArgminAxes | None
    argmins: np.ndarray
    """Coordinates on `argmin_axes`, as `[function, dim, axis]`."""
    cut_pairs: pd.DataFrame
    """The stability at each cut, indexed by the cut's label."""
    taxonomy_names: Mapping[str, str]
    estimates: EstimateTable
    predictors: pd.DataFrame
    """From the best down."""
    features: pd.DataFrame
    profile_tree: np.ndarray
    has_tree_classes: bool = True
    """Whether the classes are the cut of `profile_tree`, and not a vote of reference profiles."""
    mmd: Mapping[str, np.ndarray]
    """Condensed distances by name."""
    max_clusters: int

    @property
    def labels(self) -> list[str]:
        """The display name of each function, in the order of `classes`."""
        return self.classes["label"].tolist()

    @property
    def references(self) -> dict[str, str]:
        """The titles of the references that the profile classes were compared with."""
        return {
            key: name for key, name in REFERENCE_NAMES.items() if f"profile.{key}" in self.estimates
        }

    def select_class(self, name: str) -> pd.DataFrame:
        """Return the rows of `classes` for one class, from the highest mean profile down."""
        rows = self.classes[self.classes["class"] == name]
        return rows.sort_values("mean_profile", ascending=False, kind="stable")


@dataclass(frozen=True, eq=False, kw_only=True)
class TaxonomyReport:
    """The summary of a run table's taxonomy, with the description that its page needs."""

    summary: TaxonomySummary
    method_title: str
    score: str
    dims: np.ndarray
    """`[function, dim]`."""
    seed_count: int
    cell_count: int
    swept_settings: Mapping[str, Sequence[object]]
    fixed_settings: Mapping[str, object]
    analysis_settings: TaxonomySettings
    argmins: pd.DataFrame
    embedding: Embedding | None
    notes: Sequence[str]
