"""The estimates behind the six questions. Each interval resamples the functions.

Each `estimate_*` function yields rows of estimates.csv: `scope`, `name`, `value`, `low`, `high`,
and optionally `p` and `detail`. docs/open-questions.md states how the answers follow from them.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from deatlas.analysis import cluster_tendency, descriptors, stability_bounds
from deatlas.analysis.bootstrap import compute_intervals, draw_function_indices
from deatlas.analysis.hypothesis_tests import SIGNIFICANCE_LEVEL, apply_holm_correction
from deatlas.analysis.nearest_neighbors import SIMILARITY_GRID, compute_similarity
from deatlas.analysis.partition_agreement import (
    compute_ari,
    compute_ari_matrix,
    compute_p_value,
    draw_permutations,
    split_at_quantiles,
)
from deatlas.analysis.settings_effects import compute_main_effects, select_cells_leave_one_out
from deatlas.analysis.taxonomies import split_profiles
from deatlas.analysis.taxonomy_checks import compute_chance_stability
from deatlas.analysis.taxonomy_settings import TaxonomySettings
from deatlas.reporting.function_descriptions import get_bbob_group
from deatlas.results.atlas import Atlas
from deatlas.studies.optimizers.atlas_scores import compute_argmin_classes, get_finest_scores

type EstimateRows = Iterator[pd.DataFrame]

CONTRAST_LEVELS = (1, 0.3, 0.1, 0.01, 1e-4, 1e-6)
# Maps a BBOB function to its rotated version.
ROTATED_FUNCTIONS = {"bbob-f2": "bbob-f10", "bbob-f3": "bbob-f15", "bbob-f8": "bbob-f9"}
# The criteria for choosing a default cell, each with the score that it maximizes.
SELECTION_CRITERIA = {"quickest": "area", "most thorough": "targets"}
_QUANTILES = TaxonomySettings().quantiles


def _tabulate_draws(scope: str, draws: pd.DataFrame) -> pd.DataFrame:
    """Return a row in `scope` for each column of `draws`: its row 0, and a 95% interval."""
    return compute_intervals(draws).rename_axis("name").reset_index().assign(scope=scope)


def _estimate_means(scope: str, by_function: pd.DataFrame, resample_count: int) -> pd.DataFrame:
    """Bootstrap the mean of each column of `by_function`, ignoring missing values."""
    values = np.ma.masked_invalid(by_function.to_numpy(float))
    means = values[draw_function_indices(len(values), resample_count)].mean(axis=1).filled(np.nan)
    return _tabulate_draws(scope, pd.DataFrame(means, columns=by_function.columns))


def estimate_argmin_stability(atlases: Sequence[Atlas], resample_count: int) -> EstimateRows:
    """Estimate the stability of the argmin classes, by atlas and by level of contrast."""
    contrasts, stabilities, chance_stabilities = [], [], []
    for atlas in atlases:
        contrast = descriptors.compute_contrast(atlas.to_array("mean_best")).mean(axis=1)
        classes = compute_argmin_classes(atlas)
        stability = descriptors.compute_stability(classes.by_dim[:, None])
        chance = compute_chance_stability(classes)
        statistics = {"contrast": contrast, "argmin.stability": stability, "argmin.chance": chance}
        yield _estimate_means(atlas.name, pd.DataFrame(statistics), resample_count)
        indices = draw_function_indices(len(contrast), resample_count)
        contrasts.append(contrast[indices])
        stabilities.append(stability[indices])
        chance_stabilities.append(np.full(indices.shape, chance))
    contrast, stability, chance_stability = map(
        np.hstack, (contrasts, stabilities, chance_stabilities)
    )
    for max_contrast in CONTRAST_LEVELS:
        is_included = np.ma.masked_where(contrast > max_contrast + 1e-12, np.ones_like(stability))
        draws = {
            "argmin.stability": stability * is_included,
            "argmin.chance": chance_stability * is_included,
        }
        means = {name: values.mean(axis=1).filled(np.nan) for name, values in draws.items()}
        yield _tabulate_draws(
            f"contrast {max_contrast:g}", pd.DataFrame(means | {"cases": is_included.count(axis=1)})
        )


def bootstrap_profile_classes(atlas: Atlas, resample_count: int) -> tuple[np.ndarray, pd.DataFrame]:
    """Recluster resampled functions; return labels `[draw, function]` and stability estimates."""
    success_rates, labels, rows = atlas.to_array("success"), [], []
    for indices in draw_function_indices(len(success_rates), resample_count):
        classes, is_robust = split_profiles(success_rates[indices])
        labels.append(classes.labels)
        rows.append(
            {
                "profile.stability": classes.stability,
                "profile.chance": compute_chance_stability(classes),
                "robust.share": is_robust.mean(),
            }
        )
    return np.array(labels), _tabulate_draws(atlas.name, pd.DataFrame(rows))


def estimate_class_agreement(labels: Mapping[Atlas, np.ndarray]) -> EstimateRows:
    """Estimate the ARI between the profile classes `labels` of each two optimisers on a suite."""
    for suite in dict.fromkeys(atlas.suite for atlas in labels):
        pairs = combinations((atlas for atlas in labels if atlas.suite == suite), 2)
        draws = pd.DataFrame(
            {
                f"ari.{first.method}.{second.method}": list(
                    map(compute_ari, labels[first], labels[second], strict=True)
                )
                for first, second in pairs
            }
        )
        if not draws.empty:
            yield _tabulate_draws(suite, draws.assign(**{"ari.mean": draws.mean(axis=1)}))


def _compute_variance_fractions(profiles: np.ndarray) -> dict[str, float]:
    """Return the variance fractions of the first principal component and of its best split."""
    scores, component_fraction = cluster_tendency.compute_first_component(profiles)
    split_fraction = (
        np.nan
        if np.isnan(component_fraction)
        else cluster_tendency.compute_split_variances(np.sort(scores)).max()
    )
    return {"component.share": component_fraction, "cut.share": split_fraction}


def estimate_cluster_tendency(atlases: Sequence[Atlas], resample_count: int) -> EstimateRows:
    """Test whether each atlas's profiles form classes or a continuum, with Holm's correction."""
    profiles = [atlas.profiles for atlas in atlases]
    null_count = 10 * resample_count
    splits = [cluster_tendency.find_best_split(rows, null_count) for rows in profiles]
    p_values = apply_holm_correction([split[2] for split in splits])
    for atlas, rows, p in zip(atlases, profiles, p_values, strict=True):
        sizes = (
            cluster_tendency.compute_class_sizes(rows, null_count, SIGNIFICANCE_LEVEL)
            if p < SIGNIFICANCE_LEVEL
            else [len(rows)]
        )
        draws = [
            _compute_variance_fractions(rows[indices])
            for indices in draw_function_indices(len(rows), resample_count)
        ]
        table = _tabulate_draws(atlas.name, pd.DataFrame(draws, dtype=float))
        yield table.assign(p=[np.nan, p], detail=["", "/".join(map(str, sizes))])


def estimate_landscape_agreement(
    atlas: Atlas, labels: np.ndarray, features: pd.DataFrame
) -> EstimateRows:
    """Estimate the ARI of the classes `labels` with BBOB's groups and the best feature split."""
    groups = pd.factorize(np.array(list(map(get_bbob_group, atlas.functions))))[0]
    feature_splits = split_at_quantiles(
        features.loc[atlas.functions].to_numpy(), _QUANTILES
    ).reshape(-1, len(groups))
    draw_indices = draw_function_indices(len(groups), len(labels) - 1)
    permutations = draw_permutations(labels[0], len(labels) - 1, np.random.default_rng(0))
    for name, candidates in {"groups.ari": groups[None], "feature.ari": feature_splits}.items():
        scores = np.vstack(
            [
                compute_ari_matrix(draw_labels[None], candidates[:, indices])
                for draw_labels, indices in zip(labels, draw_indices, strict=True)
            ]
        )
        p = compute_p_value(
            scores[0].max(), compute_ari_matrix(permutations, candidates).max(axis=1)
        )
        best_feature = features.columns[scores[0].argmax() // len(_QUANTILES)]
        table = _tabulate_draws(atlas.name, pd.DataFrame({name: scores.max(axis=1)}))
        yield table.assign(p=p, detail=best_feature if name == "feature.ari" else "")


def estimate_rotation_effect(de_atlas: Atlas, resample_count: int) -> EstimateRows:
    """Estimate how far rotating a function shifts the centroid of DE's best tenth of cells.

    Each pair of functions at each dimension is one case.
    """
    area = de_atlas.to_array("area")
    is_top_decile = area >= np.quantile(area, 0.9, axis=2, keepdims=True)
    centroids = (
        is_top_decile
        @ de_atlas.grid[["F", "cr"]].to_numpy()
        / is_top_decile.sum(axis=2, keepdims=True)
    )
    centroid_by_function = dict(zip(de_atlas.functions, centroids, strict=True))
    pairs = [
        (original, rotated)
        for original, rotated in ROTATED_FUNCTIONS.items()
        if {original, rotated} <= set(centroid_by_function)
    ]
    for scope, selected_pairs in {"rotation": pairs, **{pair[0]: [pair] for pair in pairs}}.items():
        if selected_pairs:
            before, after = (
                np.vstack([centroid_by_function[pair[side]] for pair in selected_pairs])
                for side in (0, 1)
            )
            names = [
                f"{axis}.{side}" for side in ("plain", "rotated", "shift") for axis in ("F", "cr")
            ]
            cases = pd.DataFrame(np.hstack([before, after, after - before]), columns=names)
            yield _estimate_means(scope, cases, resample_count)


def compute_bound_distances(atlas: Atlas) -> pd.DataFrame:
    """Return the cells with their stability bound `theory` and signed distance `inside` it.

    The bound is Poli's maximum c for PSO, and Zaharie's minimum F for DE. `inside` is positive on
    the stable side, and `size` is the population size.
    """
    cells = atlas.cells
    cells = cells.assign(size=cells.get("population", atlas.settings["population"]))
    if atlas.method == "pso":
        edge = stability_bounds.compute_critical_acceleration(cells["w"])
        return cells.assign(theory=edge, inside=edge - cells["c"])
    edge = stability_bounds.compute_critical_weight(cells["cr"], cells["size"], cells["dim"])
    return cells.assign(theory=edge, inside=cells["F"] - edge)


def find_edge_cells(atlas: Atlas) -> pd.DataFrame:
    """Return the least stable cell with at least 50% success on each line along F or c.

    Stability is the distance `inside` of `compute_bound_distances`.
    """
    cells = compute_bound_distances(atlas)
    converging_cells = cells[2 * cells["converged"] >= cells["runs"]]
    line_keys = ["function", "dim", "size", "w" if atlas.method == "pso" else "cr"]
    return converging_cells.sort_values("inside", kind="stable").drop_duplicates(line_keys)


def estimate_edge_distances(atlas: Atlas, resample_count: int) -> EstimateRows:
    """Estimate how far the edge of convergence is inside Zaharie's or Poli's stability bound.

    Also estimate the fractions of converged runs and of cells that lie outside the bound.
    """
    cells, functions = compute_bound_distances(atlas), atlas.functions
    converged_counts = cells.groupby("function")["converged"].sum()
    outside_counts = (
        cells["converged"].where(cells["inside"] < 0, 0).groupby(cells["function"]).sum()
    )
    by_function = {
        "edge.inside": find_edge_cells(atlas).groupby("function")["inside"].mean(),
        "beyond.runs": outside_counts / converged_counts,
        "beyond.cells": (cells["inside"] < 0).groupby(cells["function"]).mean(),
    }
    yield _estimate_means(atlas.name, pd.DataFrame(by_function).reindex(functions), resample_count)


def estimate_main_effects(atlas: Atlas, resample_count: int) -> EstimateRows:
    """Estimate each setting's fraction of the score's variance over the grid."""
    axes = {axis: values for axis, values in atlas.axis_values.items() if len(values) > 1}
    shape, scores = list(map(len, axes.values())), get_finest_scores(atlas)
    effects = [
        compute_main_effects(cell_scores.reshape(shape))
        for function_scores in scores
        for cell_scores in function_scores
    ]
    variance_fractions = pd.DataFrame(effects, columns=list(axes))
    variance_fractions["together"] = 1 - variance_fractions.sum(axis=1, min_count=1)
    by_function = variance_fractions.groupby(
        np.arange(len(variance_fractions)) // scores.shape[1]
    ).mean()
    yield _estimate_means(atlas.name, by_function.add_prefix("effect."), resample_count)


def estimate_default_gains(
    atlas: Atlas, references: pd.DataFrame, resample_count: int
) -> EstimateRows:
    """Estimate the scores of each default setting, and its gain over the first in `references`.

    The defaults are those in `references`, and the best cell by each of `SELECTION_CRITERIA`.

    For a criterion, each function is scored at the cell that is best on the other functions.
    """
    score_names, function_indices = ["area", "targets", "success"], range(len(atlas.functions))
    method_references = references[references["method"] == atlas.method].eval(
        "success = converged / runs"
    )
    defaults = {
        name: cells.groupby("function")[score_names].mean().loc[atlas.functions]
        for name, cells in method_references.groupby("name", sort=False)
    }
    baseline, cell_labels = next(iter(defaults.values())), {}
    for criterion, score in SELECTION_CRITERIA.items():
        cell_indices = select_cells_leave_one_out(atlas.to_array(score))
        means = {
            name: atlas.to_array(name)[function_indices, :, cell_indices].mean(axis=1)
            for name in score_names
        }
        defaults[criterion] = pd.DataFrame(means, atlas.functions)
        best_cell = atlas.grid.iloc[atlas.to_array(score).sum(axis=(0, 1)).argmax()]
        cell_labels[criterion] = ", ".join(f"{axis}={value:g}" for axis, value in best_cell.items())
    for name, scores in defaults.items():
        scores_and_gains = (
            scores if scores is baseline else scores.join((scores - baseline).add_suffix(".gain"))
        )
        yield _estimate_means(f"{atlas.method}: {name}", scores_and_gains, resample_count).assign(
            detail=cell_labels.get(name)
        )


def estimate_nearest_neighbor_gain(de_atlas: Atlas, resample_count: int) -> EstimateRows:
    """Estimate the gain in `area` from the most similar function's best cell over one default."""
    area = de_atlas.to_array("area")
    is_sampled = de_atlas.grid.isin(
        {axis: SIMILARITY_GRID[axis] for axis in de_atlas.grid if axis in SIMILARITY_GRID}
    ).all(axis=1)
    if len(area) < 2 or is_sampled.sum() < 2:
        return
    default_indices, gains = select_cells_leave_one_out(area), np.empty(area.shape[:2])
    for function, dim in np.ndindex(gains.shape):
        function_area, other_areas = area[function, dim], np.delete(area[:, dim], function, axis=0)
        nearest_area = other_areas[
            compute_similarity(function_area[is_sampled], other_areas[:, is_sampled]).argmax()
        ]
        gains[function, dim] = (
            function_area[nearest_area.argmax()] - function_area[default_indices[function]]
        )
    yield _estimate_means(
        "neighbour", pd.DataFrame({"area.gain": gains.mean(axis=1)}), resample_count
    )
