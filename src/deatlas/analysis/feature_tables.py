"""Reduces the rows of features.csv or pflacco.csv to a row per function."""

import numpy as np
import pandas as pd

# The paper only names these, or prints a formula that does not depend on f.
SELF_DEFINED_FEATURES = (
    *("nbc_ratio", "hoelder", "plateau_share", "information_content", "attractors", "basin_ratio"),
    *("dispersion_5", "dispersion_25", "best_mass_offset", "long_nbc_share"),
)


def format_feature_name(feature: str) -> str:
    """Return `feature`, with a star if we had to define it ourselves."""
    return f"{feature}*" if feature in SELF_DEFINED_FEATURES else feature


def average_over_dims(features: pd.DataFrame) -> pd.DataFrame:
    """Return each function's mean features, rounded so that no split separates near-ties."""
    return features.drop(columns="dim").groupby("function", sort=False).mean().round(12)


def impute_averages(features: pd.DataFrame) -> pd.DataFrame:
    """Return the mean over D of the finite values, or the other functions' median if none is.

    A feature without any finite value is dropped.
    """
    means = average_over_dims(features.replace([np.inf, -np.inf], np.nan))
    means = means.dropna(axis=1, how="all")
    return means.fillna(means.median())


def select_study_features(features: pd.DataFrame) -> pd.DataFrame:
    """Return the mean over D of the paper's 15 columns of features.csv."""
    return average_over_dims(features.drop(columns="adjusted_r2"))
