"""The only reader of stored atlases, and of the bundled data/ directory."""

import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from deatlas.results.atlas import METHOD_NAMES, SUITE_NAMES, Atlas
from deatlas.results.run_table import get_column_name
from deatlas.results.table_io import read_settings, read_table
from deatlas.utils.errors import DeatlasError
from deatlas.utils.filesystem import DATA_DIRECTORY


def load_atlases(directory: Path) -> dict[str, Atlas]:
    """Load the atlases of the taxonomy, optimizers or custom study in `directory`, by name."""
    record = read_settings(directory)
    if "atlases" in record:
        atlases = [_load_parquet_atlas(directory, name) for name in record["atlases"]]
    else:
        atlases = [_load_csv_atlas(directory)]
    return {atlas.name: atlas for atlas in atlases}


def _load_csv_atlas(directory: Path) -> Atlas:
    """Load the one atlas of a taxonomy or of a custom sweep."""
    record = read_settings(directory)
    if "de" in record:
        suite, method, settings = "catalogue", "de", record["de"]
    else:
        suite, method, settings = "custom", record["method"], record["settings"]
    # An axis is recorded as the list of its values.
    dtypes = {
        get_column_name(name) if suite == "custom" else name: _get_dtype(values)
        for name, values in settings.items()
        if isinstance(values, list) and values
    }
    text_columns = [name for name, dtype in dtypes.items() if dtype is str]
    cells = read_table(directory / "cells.csv", text_columns)
    # A fixed setting can be a list too, such as the sizes of hidden layers. It has no column.
    dtypes = {name: dtypes[name] for name in cells if name in dtypes}
    cells = cells.fillna(dict.fromkeys(text_columns, "")).astype(dtypes)
    if (path := directory / "argmins.csv").exists():
        cells = cells.merge(read_table(path)[["function", "dim", "converged_at_start"]], "left")
    return Atlas(cells, tuple(dtypes), method, settings, suite, _load_classes(directory))


def _load_parquet_atlas(directory: Path, name: str) -> Atlas:
    """Load the atlas `name` of the study of optimisers, whose atlases share one table."""
    settings = read_settings(directory)["atlases"][name]
    del settings["seeds"]
    dtypes = {axis: _get_dtype(settings[axis]) for axis in settings["axes"]}
    cells = pd.read_parquet(directory / "cells.parquet", filters=[("atlas", "==", name)])
    cells = cells.drop(columns="atlas").dropna(axis=1, how="all")
    keys = ["function", "dim", *dtypes]
    cells = cells[[*keys, *cells.columns.drop(keys)]].astype(dtypes)
    suite, _, method = name.partition("-")
    return Atlas(cells, tuple(dtypes), method, settings, suite, _load_classes(directory, name))


def _get_dtype(axis_values: list[object]) -> type:
    """Return the type of an axis's column, in which a sequence is stored as text."""
    return type(axis_values[0]) if isinstance(axis_values[0], int | float) else str


def _load_classes(directory: Path, atlas_name: str | None = None) -> pd.DataFrame:
    """Return classes.csv with each function's family, or an empty table if there is none yet."""
    if not (path := directory / "classes.csv").exists():
        return pd.DataFrame()
    classes = read_table(path)
    if atlas_name:
        families = read_table(directory / "formulas.csv")[["function", "family"]]
        classes = classes[classes["atlas"] == atlas_name].merge(families, "left")
    return classes.set_index("function")


def get_bundled_directory(study: str) -> Path:
    """Return the directory of the full-scale tables of `study`, or for "published" the papers'."""
    return DATA_DIRECTORY / study


def list_bundled_files(study: str) -> list[Path]:
    """Return the files in data/`study`, or an empty list if it has not been published."""
    return sorted(get_bundled_directory(study).glob("[!.]*"))


def load_bundled_atlas(suite: str = "catalogue", method: str = "de") -> Atlas:
    """Return the bundled atlas of `method` on `suite`. It is cached, so do not modify it.

    Raises:
        DeatlasError: If there is none.
    """
    for argument, value, names in (("suite", suite, SUITE_NAMES), ("method", method, METHOD_NAMES)):
        if value not in list(names):
            raise DeatlasError(
                f"no atlas is bundled for {argument}={value!r}; use one of {', '.join(names)}"
            )
    return _load_cached_atlas(f"{suite}-{method}")


@cache
def _load_cached_atlas(name: str) -> Atlas:
    """Load the bundled atlas whose `name` is "SUITE-METHOD"."""
    if name == "catalogue-de":
        return _load_csv_atlas(get_bundled_directory("taxonomy"))
    return _load_parquet_atlas(get_bundled_directory("optimizers"), name)


def load_bundled_table(study: str, name: str) -> pd.DataFrame:
    """Read data/`study`/`name`.csv."""
    return read_table(get_bundled_directory(study) / f"{name}.csv")


def load_bundled_settings(study: str) -> Mapping[str, Any]:
    """Read the settings of the full-scale run of `study`."""
    return read_settings(get_bundled_directory(study))


def has_bundled_terms(de_settings: Mapping[str, object], dims: Sequence[int]) -> bool:
    """Return whether a DE sweep has the settings and dimensions of the bundled taxonomy."""
    bundled = load_bundled_settings("taxonomy")
    # These change no run.
    ignored = dict.fromkeys(("backend", "runtimes", "aocc", "aocc_lower", "aocc_upper"))
    return ({**de_settings, **ignored}, list(dims)) == (bundled["de"] | ignored, bundled["dims"])


def load_published_taxonomy() -> dict[str, Any]:
    """Read the taxonomy paper's reported numbers and catalogue from taxonomy.toml."""
    return tomllib.loads((get_bundled_directory("published") / "taxonomy.toml").read_text("utf-8"))
