"""Reads the study's landscape features and MMD samples, and checks ours against pflacco's."""

from pathlib import Path

import numpy as np
import pandas as pd

from deatlas.analysis.feature_tables import impute_averages, select_study_features
from deatlas.analysis.references import MmdSamples, References
from deatlas.results.table_io import read_table

# Our features whose definitions are also pflacco's.
PFLACCO_EQUIVALENTS = {
    "skewness": "ela_distr.skewness",
    "dispersion_5": "disp.ratio_mean_05",
    "dispersion_25": "disp.ratio_mean_25",
    "information_content": "ic.h_max",
}


def read_references(directory: Path, pflacco: bool) -> tuple[References, pd.DataFrame]:
    """Read the references, and tabulate our features' differences from pflacco's equivalents."""
    ela_features = read_table(directory / "features.csv")
    features = {"ela": select_study_features(ela_features)}
    differences = []
    if pflacco:
        pflacco_features = read_table(directory / "pflacco.csv").replace([np.inf, -np.inf], np.nan)
        features["pflacco"] = impute_averages(pflacco_features)
        for name, key in PFLACCO_EQUIVALENTS.items():
            absolute_differences = (ela_features[name] - pflacco_features.get(key, np.nan)).abs()
            differences.append(
                (name, key, absolute_differences.count(), absolute_differences.max())
            )
    comparison = pd.DataFrame(differences, columns=["feature", "pflacco", "samples", "difference"])
    with np.load(directory / "samples.npz") as samples:
        names = features["ela"].index.tolist()
        mmd_samples = MmdSamples(names, samples["mmd_points"], samples["mmd_values"])
    return References(features, mmd_samples), comparison
