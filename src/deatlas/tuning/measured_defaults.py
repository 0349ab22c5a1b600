"""The scores that the bundled study of optimisers has measured on BBOB."""

from functools import cache

import pandas as pd

from deatlas.results.atlas import METHOD_NAMES
from deatlas.results.loader import load_bundled_atlas


@cache
def load_bbob_scores(method: str, score: str) -> pd.DataFrame:
    """Return `score` with a row for each (dim, function) and a column for each cell.

    The table is empty if the study does not include `method`.
    """
    if method not in METHOD_NAMES:
        return pd.DataFrame()
    atlas = load_bundled_atlas("bbob", method)
    return atlas.cells.pivot(index=["dim", "function"], columns=list(atlas.axes), values=score)


def select_best_settings(scores: pd.Series) -> dict[str, float]:
    """Return the best cell's settings, for a row of `load_bbob_scores` or a mean of rows."""
    return scores.index.to_frame().iloc[[scores.argmax()]].to_dict("records")[0]


def load_best_defaults(method: str) -> list[dict[str, float]]:
    """Return the settings of `method` with the best mean `area` and `targets` on BBOB.

    The list has one entry for each score, or none if the bundled study lacks `method`.
    """
    mean_scores = (load_bbob_scores(method, score).mean() for score in ("area", "targets"))
    return [select_best_settings(scores) for scores in mean_scores if len(scores)]
