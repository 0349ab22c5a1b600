"""The run table: a row for each run, with columns that describe the sweep that produced it.

The description is stored in columns, because `DataFrame.attrs` survives neither `pd.concat` nor a
CSV file. Its text columns are dictionary-encoded, so each takes one byte per row.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from deatlas.optimizers.run_columns import CURVE_COLUMNS
from deatlas.optimizers.stopping import RECORDING_SETTINGS
from deatlas.problems.registry import parse_function_name
from deatlas.results.run_scores import compute_run_scores
from deatlas.utils.coco_targets import RUNTIME_COLUMNS
from deatlas.utils.errors import DeatlasError

OUTCOME_COLUMNS = ("best", "evaluations", "evaluations_to_threshold")
DESCRIPTION_COLUMNS = ("method", "instance", "error_unit", "axes", "settings")
# The values of `error_unit`: (f - f_min) / (f_max - f_min), and f - f_min.
RELATIVE_UNIT, ABSOLUTE_UNIT = "relative", "absolute"
# An axis cannot have the name of another column of a run table or of an atlas.
_RESERVED_NAMES = {
    *DESCRIPTION_COLUMNS,
    *CURVE_COLUMNS,
    *("runs", "converged", "success", "mean_best", "wilson_low", "wilson_high", "ert"),
    *("converged_at_start", "area", "targets", "family", "marks"),
}
# These change no run, so tables that differ in them can be combined.
_UNRECORDED_SETTINGS = ("backend", *RECORDING_SETTINGS)
_MEMORY_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


def validate_axis_names(axes: Iterable[str]) -> None:
    """Raise `DeatlasError` if one of `axes` has the name of a column of the results."""
    for axis in axes:
        if axis in _RESERVED_NAMES:
            raise DeatlasError(
                f"the setting {axis!r} cannot be an axis, because the results have a column of"
                " that name; rename the optimiser's parameter"
            )


def get_column_name(setting: str) -> str:
    """Return "out_of_bounds" for the setting `bounds`, and any other name unchanged.

    In `sweep`, `bounds` is the function's box.
    """
    return "out_of_bounds" if setting == "bounds" else setting


def append_description(
    runs: pa.Table,
    method: str,
    instances: np.ndarray,
    is_normalized: bool,
    axes: Iterable[str],
    settings: Mapping[str, object],
) -> pa.Table:
    """Return `runs` with `DESCRIPTION_COLUMNS` appended.

    Args:
        runs: Runs of one problem.
        method: The optimiser's name.
        instances: Each run's instance number, from 1.
        is_normalized: Whether the errors are divided by the function's range.
        axes: The settings that are columns of `runs`.
        settings: The optimiser's settings. Those that are not in `axes` are recorded.
    """
    axes = list(axes)
    unused = ("threshold",) if settings.get("target") is not None else ()
    fixed_settings = {
        get_column_name(name): _convert_to_scalar(value)
        for name, value in sorted(settings.items())
        if name not in (*axes, *_UNRECORDED_SETTINGS, *unused)
    }

    def repeat_text(text: str) -> pa.Array:
        return pa.DictionaryArray.from_arrays(np.zeros(len(runs), np.int8), [text])

    columns = (
        repeat_text(method),
        pa.array(instances, pa.int32()),
        repeat_text(RELATIVE_UNIT if is_normalized else ABSOLUTE_UNIT),
        repeat_text(_encode_json(list(map(get_column_name, axes)))),
        repeat_text(_encode_json(fixed_settings)),
    )
    for name, column in zip(DESCRIPTION_COLUMNS, columns, strict=True):
        runs = runs.append_column(name, column)
    return runs


def _convert_to_scalar(value: object) -> object:
    """Return a number or string unchanged, and else its text without memory addresses."""
    return value if isinstance(value, int | float | str) else _MEMORY_ADDRESS.sub("", str(value))


def _encode_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


@dataclass(frozen=True, eq=False)
class RunTable:
    """The validated runs of one method. Each row has a value on every axis, and none repeats."""

    rows: pd.DataFrame
    method: str
    axes: tuple[str, ...]
    settings: Mapping[str, object]
    """The fixed settings that all rows share."""

    @classmethod
    def from_frame(cls, runs: pd.DataFrame) -> Self:
        """Validate `runs` as `split_by_method` does, and require that they are of one method."""
        runs = _validate_columns(runs)
        if len(methods := runs["method"].unique().tolist()) > 1:
            raise DeatlasError(
                f"`runs` holds {len(methods)} methods ({', '.join(map(str, methods))}), but an"
                f" atlas has one; select it with runs[runs['method'] == {methods[0]!r}]"
            )
        return cls._from_method_rows(runs)

    @classmethod
    def split_by_method(cls, runs: pd.DataFrame) -> list[Self]:
        """Return a table for each method in `runs`, which may be several concatenated sweeps.

        A fixed setting in which the sweeps differ becomes an axis, unless it depends only on the
        dimension, as a budget of 1000 D does.

        Raises:
            DeatlasError: If a column or a value is missing, if a run occurs twice, or if the runs
                of one problem differ in a way that no axis can express.
        """
        groups = _validate_columns(runs).groupby("method", sort=False)
        return [cls._from_method_rows(rows) for _, rows in groups]

    def compute_scores(self) -> pd.DataFrame:
        """Return each run's `area`, `targets` and `aocc`, as far as they are recorded.

        Tables of 0.2.0 have no budget, so no `area`.
        """
        if "budget" in self.axes:
            return compute_run_scores(self.rows, self.rows["budget"].to_numpy())
        codes, texts = pd.factorize(self.rows["settings"])
        budgets = np.array([json.loads(text).get("budget") for text in texts], float)
        return compute_run_scores(self.rows, budgets[codes])

    @classmethod
    def _from_method_rows(cls, rows: pd.DataFrame) -> Self:
        """Validate one method's `rows`, making an axis of each fixed setting that varies."""
        recorded_axes = (_decode_json("axes", text, list) for text in rows["axes"].unique())
        axes = list(dict.fromkeys(axis for names in recorded_axes for axis in names))
        _require_columns(rows, axes)
        codes, texts = pd.factorize(rows["settings"])
        sweep_settings = [_decode_json("settings", text, dict) for text in texts]
        shared_settings, columns = {}, {}
        for name in dict.fromkeys(name for settings in sweep_settings for name in settings):
            values = pd.Series([settings.get(name) for settings in sweep_settings], dtype=object)
            if name not in axes and values.nunique(dropna=False) == 1:
                shared_settings[name] = values[0]
                continue
            column = pd.Series(values.to_numpy()[codes], rows.index, dtype=object)
            if name in axes:
                column = column.where(column.notna(), rows[name].to_numpy(object))
            elif not _is_implied_axis(rows, name, column):
                continue
            columns[name] = column.infer_objects()
        axes += [name for name in columns if name not in axes]
        validate_axis_names(axes)
        rows = rows.assign(**columns)
        _require_values(rows, axes)
        _require_unique_runs(rows, axes)
        return cls(rows, str(rows["method"].iloc[0]), tuple(axes), shared_settings)


def _is_implied_axis(rows: pd.DataFrame, name: str, values: pd.Series) -> bool:
    """Return whether the fixed setting `name` varies within a dimension, so is an axis.

    `values` has its value for each of `rows`. Raises `DeatlasError` if only some runs of one
    problem have a value.
    """

    def varies_within(*keys: str) -> bool:
        groups = values.groupby([rows[key].to_numpy() for key in keys])
        return bool((groups.nunique(dropna=False) > 1).any())

    if values.notna().all():
        return varies_within("dim")
    if varies_within("function", "dim"):
        raise DeatlasError(
            f"some runs of one function have {name}={values.dropna().iloc[0]!r} and others have no"
            f" `{name}`; pass the sweeps separately"
        )
    return False


def _validate_columns(runs: pd.DataFrame) -> pd.DataFrame:
    """Return `runs`, migrated if from 0.2.0; raise if a column or a value is missing."""
    if not isinstance(runs, pd.DataFrame):
        raise DeatlasError(f"`runs` must be a table from `sweep`, got {type(runs).__name__}")
    keys = ["function", "dim", "seed", *OUTCOME_COLUMNS]
    _require_columns(runs, keys)
    if runs.empty:
        raise DeatlasError("`runs` has no rows")
    runs = runs.reset_index(drop=True)
    if "axes" not in runs:
        runs = migrate_legacy_table(runs)
    elif 0 < (row_count := runs["axes"].isna().sum()) < len(runs):
        raise DeatlasError(
            f"{row_count:,} of the runs have no `axes`, like those that deatlas 0.2.0 saved, and"
            " the others do; pass the two tables separately"
        )
    _require_columns(runs, DESCRIPTION_COLUMNS)
    _require_values(runs, [*keys, *DESCRIPTION_COLUMNS])
    return runs


def migrate_legacy_table(runs: pd.DataFrame) -> pd.DataFrame:
    """Return a table of deatlas 0.2.0 or earlier with `DESCRIPTION_COLUMNS` inferred.

    The fixed settings were not recorded, and the method only in `attrs`.
    """
    # The axes stood between `dim` and `seed`. F and cr were recognised anywhere.
    inner_columns = runs.loc[:, "dim":"seed"].columns[1:-1]
    inner_columns = inner_columns.drop(["function", "method", *OUTCOME_COLUMNS], errors="ignore")
    axes = dict.fromkeys([*(name for name in ("F", "cr") if name in runs), *inner_columns])
    # Only absolute errors had runtimes to targets above 1.
    has_runtime = runs.reindex(columns=RUNTIME_COLUMNS[:1]).notna().any(axis=1)
    other_unit = RELATIVE_UNIT if runs.columns.isin(RUNTIME_COLUMNS).any() else "unknown"
    functions = map(parse_function_name, runs["function"].astype(str))
    has_instances = [bool(function and function.suite.has_instances) for function in functions]
    return runs.assign(
        method=runs.get("method", runs.attrs.get("method", "runs")),
        instance=runs.get("instance", np.where(has_instances, runs["seed"] + 1, 1)),
        error_unit=np.where(has_runtime, ABSOLUTE_UNIT, other_unit),
        axes=_encode_json(list(axes)),
        settings="{}",
    )


def _decode_json[Value](column: str, text: object, expected_type: type[Value]) -> Value:
    """Parse `text` as JSON, and raise `DeatlasError` unless it is an `expected_type`."""
    try:
        value = json.loads(str(text))
    except ValueError:
        value = None
    if not isinstance(value, expected_type):
        raise DeatlasError(
            f"the column `{column}` must hold the JSON that `sweep` wrote, got {text!r:.60}"
        )
    return value


def _require_columns(runs: pd.DataFrame, names: Sequence[str]) -> None:
    if missing_names := [name for name in names if name not in runs]:
        raise DeatlasError(f"`runs` lacks the columns {', '.join(missing_names)}")


def _require_values(runs: pd.DataFrame, names: Sequence[str]) -> None:
    """Raise `DeatlasError` for a missing value, whose row `groupby` would drop."""
    for name in names:
        if row_count := runs[name].isna().sum():
            raise DeatlasError(
                f"{row_count:,} of the runs have no value of `{name}`; fill it in, or pass the"
                " sweeps separately"
            )


def _require_unique_runs(rows: pd.DataFrame, axes: Sequence[str]) -> None:
    """Raise `DeatlasError` if a run occurs twice, or a problem has several `error_unit`s."""
    problems = rows.groupby(["function", "dim"], sort=False)["error_unit"]
    if (unit_counts := problems.nunique()).max() > 1:
        raise DeatlasError(
            f"the runs of {unit_counts.idxmax()[0]} differ in `error_unit`; pass the sweeps"
            " separately"
        )
    keys = ["function", "dim", *axes, "instance", "seed"]
    if (is_repeated := rows.duplicated(keys)).any():
        run = ", ".join(f"{key}={rows[key][is_repeated].iloc[0]}" for key in keys)
        raise DeatlasError(
            f"`runs` holds a run twice ({run}); drop the repeated rows, or give each sweep its own"
            " name in the column `method`"
        )
