"""The stage that computes the study's estimates from the cells, and classifies the functions."""

from pathlib import Path

import numpy as np
import pandas as pd

from deatlas.analysis import descriptors
from deatlas.analysis.feature_tables import select_study_features
from deatlas.analysis.taxonomies import split_profiles
from deatlas.reporting.estimates import ESTIMATE_COLUMNS
from deatlas.results.atlas import Atlas
from deatlas.results.table_io import write_tables
from deatlas.studies.optimizers import questions
from deatlas.studies.optimizers.atlas_scores import compute_argmin_classes
from deatlas.studies.optimizers.results import OptimizersResults


def write_summary_tables(resample_count: int, cell_directory: Path, table_directory: Path) -> None:
    """Write estimates.csv and classes.csv, from the tables in `cell_directory`."""
    results = OptimizersResults(cell_directory)
    estimates = pd.concat(_generate_estimates(results, resample_count)).reindex(
        columns=ESTIMATE_COLUMNS
    )
    classes = pd.concat(map(_classify_functions, results.ordered_atlases), ignore_index=True)
    # Convergence of the initial population depends on the function, not on the optimiser.
    initial_convergence = classes.groupby("function")["converged_at_start"].transform("max")
    classes["converged_at_start"] = initial_convergence
    write_tables(table_directory, {"estimates": estimates, "classes": classes})


def _generate_estimates(results: OptimizersResults, resample_count: int) -> questions.EstimateRows:
    """Yield the rows of estimates.csv for all six questions."""
    atlases = results.ordered_atlases
    features = select_study_features(results.load_table("features"))
    references, labels = results.load_table("references"), {}
    yield from questions.estimate_argmin_stability(atlases, resample_count)
    yield from questions.estimate_cluster_tendency(atlases, resample_count)
    for atlas in atlases:
        labels[atlas], stability = questions.bootstrap_profile_classes(atlas, resample_count)
        yield stability
        yield from questions.estimate_main_effects(atlas, resample_count)
        if atlas.method in ("de", "pso"):
            yield from questions.estimate_edge_distances(atlas, resample_count)
        if atlas.suite == "bbob":
            yield from questions.estimate_landscape_agreement(atlas, labels[atlas], features)
            yield from questions.estimate_default_gains(atlas, references, resample_count)
        if atlas.name == "bbob-de":
            yield from questions.estimate_rotation_effect(atlas, resample_count)
            yield from questions.estimate_nearest_neighbor_gain(atlas, resample_count)
    yield from questions.estimate_class_agreement(labels)


def _classify_functions(atlas: Atlas) -> pd.DataFrame:
    """Return each function's class, robust or sensitive, with its descriptors for classes.csv."""
    success_rates, mean_errors = atlas.to_array("success"), atlas.to_array("mean_best")
    return pd.DataFrame(
        {
            "atlas": atlas.name,
            "function": atlas.functions,
            "class": np.where(split_profiles(success_rates)[1], "robust", "sensitive"),
            "mean_profile": success_rates.mean(axis=(1, 2)),
            "contrast": descriptors.compute_contrast(mean_errors).mean(axis=1),
            "argmin_stable": descriptors.compute_stability(
                compute_argmin_classes(atlas).by_dim[:, None]
            ),
            "never_converges": descriptors.find_unconverged(mean_errors, atlas.tolerance),
            "converged_at_start": atlas.to_array("converged_at_start").max(axis=(1, 2)),
        }
    )
