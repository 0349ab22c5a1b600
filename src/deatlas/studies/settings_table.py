"""A study's settings.json as its page prints it."""

from pathlib import Path

import pandas as pd

from deatlas.reporting.tables import Table
from deatlas.results.table_io import read_settings


def format_settings(table_directory: Path) -> dict[str, str]:
    """Read settings.json, and return its values as text by dotted key, without fingerprints."""
    flattened_settings = pd.json_normalize(read_settings(table_directory)).to_dict("records")[0]
    return {
        name.removeprefix("de."): ", ".join(map(str, value))
        if isinstance(value, list)
        else str(value)
        for name, value in flattened_settings.items()
        if not name.startswith("fingerprints.")
    }


def build_settings_table(table_directory: Path) -> Table:
    rows = pd.DataFrame(format_settings(table_directory).items(), columns=["Setting", "Value"])
    return Table("settings", "The settings.", rows)
