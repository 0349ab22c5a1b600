"""The AEDE paper's Tables 2 to 5, as printed."""

from functools import cache

import pandas as pd

from deatlas.results.loader import load_bundled_table
from deatlas.studies.aede.design import PROBLEMS, ProblemId


@cache
def _load_entries() -> pd.DataFrame:
    """Read the paper's table entries from data/published/aede_tables.csv, filling blanks."""
    entries = load_bundled_table("published", "aede_tables").astype({"function": int})
    return entries.fillna({"latent_dim": 0, "sign": "", "flag": "", "note": ""})


def find_entry(table_number: int, problem: ProblemId, **columns: object) -> pd.Series:
    """Return the one entry of the paper's table `table_number` for `problem` and `columns`.

    Its fields include `value`, `sign`, `flag` and `note`.
    """
    columns |= {"suite": problem.suite.name, "function": problem.number, "dim": problem.dim}
    entries = _load_entries()
    matches = (entries[list(columns)] == list(columns.values())).all(axis=1)
    return entries[matches & (entries.table == table_number)].squeeze(axis=0)


def list_signs(base: str) -> list[str]:
    """List the published test signs of `base` against its autoencoder version, by problem."""
    return [find_entry(5, problem, algorithm=base).sign for problem in PROBLEMS]
