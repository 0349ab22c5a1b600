"""Reading and writing the studies' CSV tables and settings.json."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from deatlas.utils.errors import DeatlasError

# A spreadsheet evaluates a cell that starts like this, unless it is a bare sign or only numbers.
# Leading apostrophes match too, so that escaping is reversible.
_SPREADSHEET_FORMULA = re.compile(r"'*([=@\t\r].|[+-](?![\d.,;/%\[\] e+-]*$))", re.DOTALL)


def escape_csv_formulas(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with an apostrophe before any text that a spreadsheet would evaluate."""
    return _map_text(table, lambda text: f"'{text}" if _SPREADSHEET_FORMULA.match(text) else text)


def _unescape_formula(text: str) -> str:
    """Remove the leading apostrophe that `escape_csv_formulas` added, if any."""
    return text.removeprefix("'") if _SPREADSHEET_FORMULA.match(text) else text


def _map_text(table: pd.DataFrame, transform: Callable[[str], str]) -> pd.DataFrame:
    """Return a copy of `table` with `transform` applied to each string, column names included."""

    def transform_value(value: object) -> object:
        return transform(value) if isinstance(value, str) else value

    table = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        if any(transform_value(value) != value for value in table[name].dropna().unique()):
            table[name] = table[name].map(transform_value)
    return table.rename(columns=transform_value)


def write_tables(directory: Path, tables: Mapping[str, pd.DataFrame]) -> None:
    """Write each of `tables` to `directory`/NAME.csv, with ten significant digits."""
    for name, table in tables.items():
        path = directory / f"{name}.csv"
        escape_csv_formulas(table).to_csv(path, index=False, float_format="%.10g")


def read_table(path: Path, text_columns: Iterable[str] = ()) -> pd.DataFrame:
    """Read a CSV file that `write_tables` wrote, without parsing `text_columns` as numbers.

    Only an empty cell is missing, so that a function may be called `null`.
    """
    dtypes = dict.fromkeys(("function", "other", "name", "detail", *text_columns), str)
    table = pd.read_csv(path, keep_default_na=False, na_values=[""], dtype=dtypes)
    return _map_text(table, _unescape_formula)


def read_user_table(path: Path) -> pd.DataFrame:
    """Read a table that a command saved, as Parquet if `path` has that suffix, and else as CSV."""
    try:
        if path.suffix.lower() == ".parquet":
            return pd.read_parquet(path)
        return read_table(path, ["method"])
    except (ValueError, EOFError) as error:
        raise DeatlasError(f"cannot read {path}: {error}") from None


def write_settings(directory: Path, settings: Mapping[str, object]) -> None:
    (directory / "settings.json").write_text(json.dumps(settings, indent=1) + "\n")


def read_settings(directory: Path) -> dict[str, Any]:
    return json.loads((directory / "settings.json").read_text())
