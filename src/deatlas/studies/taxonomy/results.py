"""The compact tables of a taxonomy, which are all that figures and the report may read."""

from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from deatlas.analysis.argmin_axes import PAPER_AXES
from deatlas.analysis.feature_tables import select_study_features
from deatlas.analysis.taxonomy_settings import MIN_FUNCTION_COUNT
from deatlas.reporting.taxonomy.summary import SCORE_TITLES, TAXONOMY_NAMES, TaxonomySummary
from deatlas.results.atlas import Atlas
from deatlas.results.loader import has_bundled_terms, load_published_taxonomy
from deatlas.results.marks import append_marks, format_marks
from deatlas.studies.results import StudyResults

_TAXONOMY_NAMES = TAXONOMY_NAMES | {
    "argmin": "Argmin, cut at (0.5, 0.5)",
    "best_cuts": "Argmin, best of 16 cuts",
}
FUNCTIONS_PER_SHEET = 8


class TaxonomyResults(StudyResults):
    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        self.F, self.cr = self.settings["de"]["F"], self.settings["de"]["cr"]
        self.ticks = {"F": self.F, "cr": self.cr}
        axis_names = (
            name for name, value in self.settings["de"].items() if isinstance(value, list)
        )
        self.extra_axes = [name for name in axis_names if name not in self.ticks]
        self.tolerance = self.settings["de"].get("target", self.settings["de"]["threshold"])
        self.grid = np.array([(F, cr) for F in self.F for cr in self.cr])
        self.names = self.classes["function"].tolist()
        self.classes["marks"] = format_marks(self.classes)
        self.classes["label"] = append_marks(self.classes)
        self.labels = self.classes["label"].tolist()
        self.has_bundled_terms = has_bundled_terms(self.settings["de"], self.settings["dims"])
        self.has_tree_classes = (
            set(load_published_taxonomy()["catalogue"]) == set(self.names)
            if self.has_bundled_terms
            else len(self.names) >= MIN_FUNCTION_COUNT
        )

    @cached_property
    def atlas(self) -> Atlas:
        return self.atlases["catalogue-de"].select_functions(self.names)

    def get_score_maps(self, score: str) -> np.ndarray:
        """Return a score of the atlas as `[function, dim, (F, cr)]`.

        Over any further axes, `ert` is the minimum, and any other score the mean.
        """
        return self.atlas.to_array(score, ("F", "cr"), "min" if score in ("ert", "dim") else "mean")

    @cached_property
    def features(self) -> pd.DataFrame:
        return select_study_features(self.load_table("features"))

    @cached_property
    def predictors(self) -> pd.DataFrame:
        """The features' scores as predictors, from the best down."""
        return self.load_table("predictors").sort_values(
            "best_value", ascending=False, kind="stable"
        )

    @cached_property
    def summary(self) -> TaxonomySummary:
        """The tables as the shared figures and tables take them."""
        trees, mmd = self.load_table("trees"), self.load_table("mmd")
        cut_pairs = self.load_table("cut_pairs").sort_values(["F", "cr"])
        cut_pairs.index = [f"({F:g}, {cr:g})" for F, cr in cut_pairs[["F", "cr"]].to_numpy()]
        argmins = self.load_table("argmins")[["F", "cr"]].to_numpy(float)
        cells = self.atlas.cells.eval("success = converged / runs")
        cells = cells.merge(self.classes[["function", "class"]])
        return TaxonomySummary(
            classes=self.classes,
            class_prefix="DE-",
            score_title=SCORE_TITLES["success"],
            ticks=self.ticks,
            profiles=self.get_score_maps("success").mean(axis=1),
            axis_means={
                axis: cells.pivot_table("success", axis, "class") for axis in self.extra_axes
            },
            argmin_axes=PAPER_AXES,
            argmins=argmins.reshape(len(self.names), -1, 2),
            cut_pairs=cut_pairs,
            taxonomy_names=_TAXONOMY_NAMES,
            estimates=self.estimates,
            predictors=self.predictors,
            features=self.features,
            profile_tree=trees[trees["tree"] == "profile"].drop(columns="tree").to_numpy(float),
            has_tree_classes=self.has_tree_classes,
            mmd={key: mmd[key].to_numpy(float) for key in ("mmd", "mmd_values")},
            max_clusters=self.settings["analysis"]["max_clusters"],
        )

    @property
    def sheets(self) -> dict[str, list[int]]:
        """The functions on each sheet, in alphabetical order, by the sheet's name."""
        order = sorted(range(len(self.names)), key=lambda row: self.names[row].lower())
        starts = range(0, len(order), FUNCTIONS_PER_SHEET)
        return {
            f"functions_{number:02}": order[start : start + FUNCTIONS_PER_SHEET]
            for number, start in enumerate(starts, 1)
        }
