"""Validates the arguments of `build_taxonomy`, and converts them to the arrays of the analysis.

A function that takes `notes` appends a sentence for each part of the analysis that it rules out.
"""

from collections.abc import Sequence
from numbers import Real

import numpy as np
import pandas as pd

from deatlas.analysis.argmin_axes import PAPER_AXES, PAPER_GRID, ArgminAxes
from deatlas.analysis.cluster_tendency import MIN_CLASS_SIZE
from deatlas.analysis.feature_tables import impute_averages
from deatlas.analysis.references import MmdSamples, References
from deatlas.analysis.standardization import standardize
from deatlas.analysis.taxonomies import Runs
from deatlas.analysis.taxonomy_checks import count_flat_maps
from deatlas.api.features import MMD_POINT_COUNT, sample_for_mmd
from deatlas.problems.resolver import FunctionSelection, resolve_functions
from deatlas.reporting.taxonomy.summary import SCORE_TITLES
from deatlas.reporting.taxonomy.tables import format_names
from deatlas.results.run_arrays import RunLayout
from deatlas.results.run_table import ABSOLUTE_UNIT, RELATIVE_UNIT, RunTable
from deatlas.utils.errors import DeatlasError

# The success rate is uninformative if fewer runs than this fraction converge, or fail.
_MIN_OUTCOME_FRACTION = 0.02
# MMD takes 2,000 cosines for each point of each function.
_MAX_TOTAL_MMD_POINTS, _MIN_MMD_POINT_COUNT = 300_000, 200


def select_score(table: RunTable, score: str | None, notes: list[str]) -> tuple[str, pd.Series]:
    """Return the score's name and its value for each run, and append caveats to `notes`.

    Without `score`, it is `success`, or `aocc` if nearly all or nearly no runs converged. Raises
    `DeatlasError` if the runs do not support the score.
    """
    if score not in (None, *SCORE_TITLES):
        raise DeatlasError(f"`score` must be one of {', '.join(SCORE_TITLES)}, got {score!r:.60}")
    rows = table.rows
    converged = rows["evaluations_to_threshold"] > 0
    if score in (None, "success") and not (
        _MIN_OUTCOME_FRACTION <= converged.mean() <= 1 - _MIN_OUTCOME_FRACTION
    ):
        finding = f"{converged.sum():,} of the {len(rows):,} runs converged, so the success rate"
        if score == "success":
            notes.append(f"{finding} says little, and the classes rest on few runs.")
        elif "aocc" in rows and (rows["error_unit"] == ABSOLUTE_UNIT).all():
            score = "aocc"
            notes.append(f"{finding} says nothing. The score is AOCC instead.")
        else:
            raise DeatlasError(
                f"{finding} cannot tell the functions apart; sweep with another `threshold` or"
                " `budget`, or with a `target`, which allows score='aocc'"
            )
    if rows["error_unit"].nunique() > 1:
        notes.append(
            "Some functions have relative errors and others absolute ones, so the classes may"
            " reflect that difference."
        )
    if score in (None, "success"):
        return "success", converged
    # The other scores are computed from 51 columns.
    scores = rows if score == "aocc" else table.compute_scores()
    if score not in scores or scores[score].isna().any():
        raise DeatlasError(
            f"score={score!r} needs runtimes, which some or all of `runs` lack; sweep with a"
            " `target` or with runtimes=True"
        )
    return str(score), scores[score]


def _is_ordered(values: Sequence[object]) -> bool:
    """Return whether an axis with `values` has a low and a high half."""
    return len(values) == 2 or all(isinstance(value, Real) for value in values)


def select_map_axes(layout: RunLayout, axes: str | Sequence[str] | None) -> list[str]:
    """Return the up to two axes of the maps: `axes`, or the ordered ones with the most values."""
    values = layout.axis_values
    if axes is None:
        ranked = sorted(
            values, key=lambda name: (not _is_ordered(values[name]), -len(values[name]))
        )
        return [name for name in values if name in ranked[:2]]
    names = list(dict.fromkeys(axes)) if isinstance(axes, list | tuple) else [axes]
    if not 1 <= len(names) <= 2 or any(name not in list(values) for name in names):
        raise DeatlasError(
            f"`axes` must name one or two of the swept settings ({', '.join(values) or 'none'}),"
            f" got {axes!r:.60}"
        )
    return list(map(str, names))


def build_runs(
    table: RunTable,
    layout: RunLayout,
    score: str,
    scores: pd.Series,
    map_axes: list[str],
    notes: list[str],
) -> Runs:
    """Return the runs' losses and scores as arrays, and append caveats on argmins to `notes`.

    The argmin is the best cell by `score`, or for `success` by the mean error.
    """
    losses = layout.to_array(table.rows["best"] if score == "success" else 1 - scores)
    values = {name: layout.axis_values[name] for name in map_axes}
    ordered = {name: len(items) for name, items in values.items() if _is_ordered(items)}
    pair_count, flat_count = layout.dims.size, count_flat_maps(losses.mean(axis=0))
    failure_reason = None
    if not np.isfinite(losses).all():
        failure_reason = "some runs found no finite value, so their cells have no mean error"
        losses = np.zeros_like(losses)
    elif not ordered:
        failure_reason = "they need a swept setting with numbers, or with two values"
    elif flat_count > pair_count / 2:
        failure_reason = (
            f"all cells are tied in {flat_count:,} of {pair_count:,} (function, D) pairs"
        )
    elif flat_count:
        notes.append(
            f"All cells are tied in {flat_count:,} of {pair_count:,} (function, D) pairs. Their"
            " argmin is the first cell."
        )
    grid = layout.select_axes(list(ordered))
    if failure_reason:
        notes.append(f"Argmins are left out: {failure_reason}.")
        argmin_axes = None
    elif list(values.items()) == list(PAPER_GRID.items()):
        argmin_axes = PAPER_AXES
        grid = np.column_stack(list(map(np.take, PAPER_GRID.values(), grid.T, strict=True)))
    else:
        argmin_axes = ArgminAxes.from_sizes(ordered)
    tolerance = table.settings.get("target") or table.settings.get("threshold")
    has_tolerance = score == "success" and argmin_axes and isinstance(tolerance, Real)
    threshold = float(str(tolerance)) if has_tolerance else np.nan
    return Runs(losses, layout.to_array(scores), grid, threshold, argmin_axes=argmin_axes)


def build_references(
    table: RunTable,
    layout: RunLayout,
    features: pd.DataFrame | None,
    mmd: FunctionSelection | MmdSamples | None,
    notes: list[str],
) -> References:
    """Return the swept functions' features and MMD samples, and append omissions to `notes`.

    They are in the order of `layout`. Functions in `mmd` are evaluated to get their samples.
    """
    sources = {} if features is None else _align_features(features, layout)
    if len(layout.functions) < MIN_CLASS_SIZE:
        notes.append(
            f"The continuum test, landscape features and MMD are left out: they need"
            f" {MIN_CLASS_SIZE} functions."
        )
        return References({})
    if not sources:
        reason = "`features` was not given" if features is None else "none of them varies"
        notes.append(f"Landscape features are left out: {reason}.")
    if mmd is None:
        notes.append("MMD is left out: `mmd` was not given.")
        return References(sources)
    samples = mmd if isinstance(mmd, MmdSamples) else _sample_functions(mmd, layout)
    _require_functions("mmd", samples.functions, layout)
    values = samples.values[pd.Index(samples.functions).get_indexer(layout.functions)]
    if not (table.rows["error_unit"] == RELATIVE_UNIT).all():
        # In absolute units, MMD would only compare the functions' scales.
        maxima = np.abs(values).max(axis=1, keepdims=True)
        values = values / np.where(maxima > 0, maxima, 1)
    return References(sources, MmdSamples(layout.functions, samples.points, values))


def _sample_functions(selection: FunctionSelection, layout: RunLayout) -> MmdSamples:
    """Evaluate the swept functions, taken from `selection`, at shared points for MMD."""
    specs = {spec.name: spec for spec in resolve_functions(selection)}
    _require_functions("mmd", list(specs), layout)
    problems = [
        specs[name].create_problem(int(dim))
        for name, dim in zip(layout.functions, layout.dims[:, 0], strict=True)
    ]
    point_count = min(
        max(_MAX_TOTAL_MMD_POINTS // len(problems), _MIN_MMD_POINT_COUNT), MMD_POINT_COUNT
    )
    return MmdSamples(layout.functions, *sample_for_mmd(problems, point_count=point_count))


def _require_functions(parameter: str, names: Sequence[str], layout: RunLayout) -> None:
    """Raise a `DeatlasError` about `parameter` unless `names` has every swept function."""
    if missing_names := set(layout.functions).difference(names):
        raise DeatlasError(
            f"`{parameter}` must cover every function of `runs`, but lacks"
            f" {format_names(missing_names, 5)}"
        )


def _align_features(features: pd.DataFrame, layout: RunLayout) -> dict[str, pd.DataFrame]:
    """Return the varying features by source, as means over the swept D if `features` has them."""
    if not isinstance(features, pd.DataFrame) or not {"function", "dim"} <= set(features.columns):
        raise DeatlasError(
            "`features` must be a table with the columns function and dim, as `compute_features`"
            " returns it"
        )
    rows = features.drop(columns="adjusted_r2", errors="ignore").rename(columns=str)
    rows = rows.astype({"function": str})
    values = rows.drop(columns=["function", "dim"])
    if len(text_columns := values.select_dtypes(exclude=["number", "bool"]).columns):
        raise DeatlasError(f"the column {text_columns[0]!r} of `features` must hold numbers")
    _require_functions("features", rows["function"].tolist(), layout)
    rows = rows[rows["function"].isin(layout.functions)].astype(dict.fromkeys(values, float))
    swept = zip(np.repeat(layout.functions, layout.dims.shape[1]), layout.dims.flat, strict=True)
    swept_rows = rows[pd.MultiIndex.from_frame(rows[["function", "dim"]]).isin(list(swept))]
    if swept_rows["function"].nunique() == len(layout.functions):
        rows = swept_rows
    means = impute_averages(rows).loc[layout.functions]
    means = means.loc[:, standardize(means.to_numpy(float)).any(axis=0)]
    is_pflacco = np.array(["." in name for name in means], bool)
    sources = {"ela": means.loc[:, ~is_pflacco], "pflacco": means.loc[:, is_pflacco]}
    return {source: columns for source, columns in sources.items() if columns.size}
