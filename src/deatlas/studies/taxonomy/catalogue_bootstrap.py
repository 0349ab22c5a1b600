"""The sensitivity of the statistics to the choice of functions, which the paper omits."""

import numpy as np
import pandas as pd

from deatlas.analysis.bootstrap import draw_function_indices
from deatlas.analysis.predictors import find_best_splits
from deatlas.analysis.taxonomies import Runs, build_taxonomies
from deatlas.analysis.taxonomy_bootstrap import compute_measures
from deatlas.results.loader import load_published_taxonomy
from deatlas.studies.taxonomy.results import TaxonomyResults


def resample_catalogue(results: TaxonomyResults) -> pd.DataFrame:
    """Return a row of statistics for the catalogue, then for each resample of its functions."""
    settings, in_catalogue = (
        results.settings["analysis"],
        np.isin(results.names, load_published_taxonomy()["catalogue"]),
    )
    means, success_rates = (
        results.get_score_maps(column)[None, in_catalogue] for column in ("mean_best", "success")
    )
    catalogue, features = (
        Runs(means, success_rates, results.grid, results.tolerance),
        results.features[in_catalogue],
    )
    rows = []
    for indices in draw_function_indices(len(features), settings["resamples"]):
        runs = catalogue.select_functions(indices)
        maps = runs.compute_maps()
        taxonomies = build_taxonomies(maps, runs, settings["cut_is_high"])
        splits = find_best_splits(
            features.iloc[indices], taxonomies.robust[None], settings["quantiles"]
        )
        statistics = {name: values[0] for name, values in splits.to_named_estimates().items()}
        rows.append(compute_measures(taxonomies, maps, runs) | statistics)
    return pd.DataFrame(rows, dtype=float)
