"""The anytime scores of single runs, which an atlas averages over each cell."""

import numpy as np
import pandas as pd

from deatlas.analysis.runtime import compute_ecdf_areas
from deatlas.utils.coco_targets import RUNTIME_COLUMNS


def compute_run_scores(runs: pd.DataFrame, budgets: np.ndarray | int | None) -> pd.DataFrame:
    """Return those of `area`, `targets` and `aocc` that some of `runs` have, and NaN for the rest.

    `area` and `targets` are over the targets that all runs with runtimes and one `error_unit` have.
    `area` needs `budgets`, which has each run's budget or one for all.
    """
    names = [name for name in RUNTIME_COLUMNS if name in runs]
    scores = np.full((2, len(runs)), np.nan)
    if names:
        runtimes = runs[names].to_numpy(float)
        is_recorded = ~np.isnan(runtimes)
        units = pd.factorize(runs["error_unit"])[0] if "error_unit" in runs else np.zeros(len(runs))
        run_budgets = np.broadcast_to(np.array(budgets, float), len(runs))
        for unit in np.unique(units):
            row_mask = (units == unit) & is_recorded.any(axis=1)
            shared_runtimes = runtimes[np.ix_(row_mask, is_recorded[row_mask].all(axis=0))]
            if shared_runtimes.size:
                scores[0, row_mask] = compute_ecdf_areas(shared_runtimes, run_budgets[row_mask])
                scores[1, row_mask] = (shared_runtimes > 0).mean(axis=1)
        scores[0, np.isnan(run_budgets)] = np.nan
    columns = {"area": scores[0], "targets": scores[1], "aocc": runs.get("aocc", np.nan)}
    return pd.DataFrame(columns, runs.index).dropna(axis="columns", how="all")
