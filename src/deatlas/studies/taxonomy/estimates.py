"""The study's estimates: those of any taxonomy, and those that only the paper's claims need."""

from dataclasses import replace

import numpy as np
import pandas as pd

from deatlas.analysis.bootstrap import compute_intervals
from deatlas.analysis.references import References
from deatlas.analysis.taxonomies import Runs
from deatlas.analysis.taxonomy_bootstrap import BootstrapDraws
from deatlas.analysis.taxonomy_estimates import TaxonomyEstimates, compute_estimates
from deatlas.analysis.taxonomy_settings import TaxonomySettings
from deatlas.results.loader import load_published_taxonomy


def compute_study_estimates(
    runs: Runs, is_swept: np.ndarray, references: References, settings: TaxonomySettings
) -> TaxonomyEstimates:
    """Return `compute_estimates`, with rows for the functions and features that the paper names."""
    estimates, ela = (
        compute_estimates(runs, references, settings, is_swept),
        references.features["ela"],
    )
    scores = np.transpose([estimates.feature_statistics[f"{name}.ari"] for name in ela])
    by_draw = _count_named_functions(estimates.draws, ela.index) | _correlate_best_features(
        ela, scores
    )
    rows = compute_intervals(pd.DataFrame(by_draw, dtype=float)).rename_axis("name").reset_index()
    return replace(estimates, table=pd.concat([estimates.table, rows]))


def _count_named_functions(draws: BootstrapDraws, functions: pd.Index) -> dict[str, np.ndarray]:
    """Count, for each draw, the functions that behave as the paper says of them by name."""
    study = load_published_taxonomy()
    robust, sensitive = functions.isin(study["robust"]), functions.isin(study["sensitive"])
    is_unconverged = np.array([taxonomies.never_converges for taxonomies in draws.taxonomies])
    return {
        "named.in_class": np.where(draws.robust, robust, sensitive).sum(axis=1),
        "named.never": (is_unconverged & functions.isin(study["never_converges"])).sum(axis=1),
    }


def _correlate_best_features(features: pd.DataFrame, scores: np.ndarray) -> dict[str, np.ndarray]:
    """Return the median absolute rank correlation among the nine features of highest ARI."""
    magnitudes = features.corr("spearman").abs().fillna(0).to_numpy()
    best_indices = np.argsort(-scores, axis=1, kind="stable")[:, :9]
    first, second = np.triu_indices(9, 1)
    median = np.median(magnitudes[best_indices[:, first], best_indices[:, second]], axis=1)
    return {"informative.correlation": median, "informative.correlated": median >= 0.7}
