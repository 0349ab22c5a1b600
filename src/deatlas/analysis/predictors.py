"""How well single landscape features predict the profile classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from deatlas.analysis.bootstrap import compute_intervals
from deatlas.analysis.partition_agreement import (
    compute_ari_matrix,
    compute_p_value,
    draw_permutations,
    score_leave_one_out,
    split_at_quantiles,
)
from deatlas.analysis.taxonomy_settings import TaxonomySettings


@dataclass(frozen=True, eq=False)
class BestSplits:
    """Each feature split at the quantile that suits the classes best, as `[draw, feature]`."""

    features: pd.DataFrame
    ari: np.ndarray
    quantile: np.ndarray
    above: np.ndarray
    agrees: np.ndarray
    """The fraction of functions for which being above the split means being robust."""
    high_is_robust: np.ndarray
    """By a split at the median."""

    @property
    def accuracy(self) -> np.ndarray:
        return np.maximum(self.agrees, 1 - self.agrees)

    def to_named_estimates(self) -> dict[str, np.ndarray]:
        """Return each feature's statistics by draw, under their names in estimates.csv."""
        statistics = {
            "ari": self.ari,
            "accuracy": self.accuracy,
            "larger_side": np.maximum(self.above, len(self.features) - self.above),
            "high_is_robust": self.high_is_robust,
        }
        return {
            f"{feature}.{name}": values[:, column]
            for column, feature in enumerate(self.features.columns)
            for name, values in statistics.items()
        }


def find_best_splits(
    features: pd.DataFrame, robust: np.ndarray, quantiles: Sequence[float]
) -> BestSplits:
    """Find each feature's quantile with the highest ARI, for each of `robust[draw, function]`."""
    values = features.to_numpy()
    candidates = split_at_quantiles(values, quantiles)
    scores = _score_splits(robust, candidates)
    quantile_indices = scores.argmax(axis=2)
    high = candidates[np.arange(len(candidates)), quantile_indices] == 1
    covariance = (robust - robust.mean(axis=1, keepdims=True)) @ split_at_quantiles(values, [0.5])[
        :, 0
    ].T
    return BestSplits(
        features,
        ari=scores.max(axis=2),
        quantile=np.take(quantiles, quantile_indices),
        above=high.sum(axis=2),
        agrees=(high == robust[:, None]).mean(axis=2),
        high_is_robust=covariance > 1e-9,
    )


def _score_splits(robust: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Return the ARI of each candidate split with `robust`, as `[draw, feature, quantile]`."""
    flat = compute_ari_matrix(robust.astype(int), candidates.reshape(-1, robust.shape[1]))
    return flat.reshape(len(robust), *candidates.shape[:2])


def score_predictors(
    features: pd.DataFrame, robust: np.ndarray, settings: TaxonomySettings
) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    """Return a row of scores for each of `features`, and their statistics for each draw.

    `p` is that of a feature's best quantile; `p_any` that of the best quantile of any feature.
    """
    values, quantiles = features.to_numpy(), settings.quantiles
    best = find_best_splits(features, robust, quantiles)
    orders = draw_permutations(robust[0], settings.permutations, np.random.default_rng(0))
    permuted_scores = _score_splits(orders, split_at_quantiles(values, quantiles)).max(axis=2)
    held_out_accuracy, best_held_out_accuracy = np.full(features.shape[1], np.nan), np.nan
    if len(values) > 1:
        held_out_accuracy, best_held_out_accuracy = score_leave_one_out(
            values, robust[0].astype(int), quantiles
        )

    median_scores = _score_splits(robust, split_at_quantiles(values, [0.5]))[..., 0]
    table = compute_intervals(pd.DataFrame(best.ari, columns=features.columns)).add_prefix("best_")
    median = compute_intervals(pd.DataFrame(median_scores, columns=features.columns))
    table = table.join(median.add_prefix("median_")).assign(
        quantile=best.quantile[0],
        above=best.above[0],
        below=len(values) - best.above[0],
        robust_side=np.where(best.agrees[0] >= 0.5, "high", "low"),
        accuracy=best.accuracy[0],
        left_out_accuracy=held_out_accuracy,
        left_out_accuracy_any=best_held_out_accuracy,
        p=[
            compute_p_value(score, null)
            for score, null in zip(best.ari[0], permuted_scores.T, strict=True)
        ],
        p_any=[compute_p_value(score, permuted_scores.max(axis=1)) for score in best.ari[0]],
    )
    return table.rename_axis("feature").reset_index(), best.to_named_estimates()
