"""Atlases as xarray datasets: that of a run table, and the bundled ones."""

import pandas as pd
import xarray as xr

from deatlas.results.atlas import Atlas
from deatlas.results.loader import load_bundled_atlas


def grid(runs: pd.DataFrame) -> xr.Dataset:
    """Aggregate runs over their seeds into a dataset of success rates and ERTs by cell.

    Args:
        runs: What `sweep` returned, or several such tables of one method, concatenated. A fixed
            setting in which they differ becomes an axis.

    Returns:
        Over `dim` and each axis of the sweep, and over `function` if there are several: `runs`,
        `converged`, `success` (their ratio) with its 95% interval `wilson_low` to `wilson_high`,
        `mean_best`, and `ert`, the evaluations expected until a run converges if failed ones are
        restarted. Runs with runtimes also give the means `aocc`, `area` and `targets`.

    Raises:
        DeatlasError: If `runs` lacks a column or a value, repeats a run, or has several methods.
    """
    dataset = Atlas.from_runs(runs).to_dataset()
    if dataset.sizes["function"] > 1:
        return dataset
    return dataset.squeeze("function").assign_attrs(function=str(runs["function"].iloc[0]))


def atlas(suite: str = "catalogue", method: str = "de") -> xr.Dataset:
    """Load one of the atlases that are bundled with deatlas.

    Args:
        suite: "catalogue" or "bbob".
        method: "de", "pso", "l-shade" or "cma-es".

    Returns:
        The variables of `grid` over function, dim and the method's swept settings, with each
        function's `class`, `family` and `marks` as coordinates. On BBOB it also has `targets`, the
        fraction of COCO's 51 that runs reach, and `area`, the mean of that over log evaluations.

    Raises:
        DeatlasError: If `suite` or `method` is not one of those listed.
    """
    bundled = load_bundled_atlas(suite, method)
    attributes = {"settings": bundled.settings, "seeds": int(bundled.cells["runs"].max())}
    return bundled.to_dataset().assign_attrs(attributes).copy(deep=True)
