"""The stages of the target `custom`: the run table of `deatlas.sweep`, its plots and its export."""

import re
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import pandas as pd
import pyarrow as pa
import xarray as xr

from deatlas.api.atlases import grid
from deatlas.api.plots import plot
from deatlas.api.runtimes import plot_runtimes, to_iohprofiler
from deatlas.api.sweeps import build_public_table
from deatlas.engine.store import Store
from deatlas.engine.task import Task
from deatlas.reporting.function_descriptions import describe_functions
from deatlas.results.atlas import Atlas
from deatlas.results.table_io import write_settings, write_tables
from deatlas.utils.coco_targets import RUNTIME_COLUMNS

_MAX_COLUMNS, _MAX_ROWS = 10, 12


def write_run_tables(
    tasks: Sequence[Task],
    seed_count: int,
    method: str,
    store_directory: Path,
    table_directory: Path,
) -> None:
    """Write runs.parquet, cells.csv, formulas.csv and settings.json."""
    tables = [
        build_public_table(method, task.grid, part, cell, runs)
        for task in tasks
        for cell, part in task.parts
        for runs, _ in Store(store_directory).read_runs(part, range(seed_count))
    ]
    runs = pa.concat_tables(tables, promote_options="default").to_pandas()
    runs.to_parquet(table_directory / "runs.parquet", compression="zstd")
    descriptions = describe_functions(task.problem for task in tasks)
    write_tables(table_directory, {"cells": Atlas.from_runs(runs).cells, "formulas": descriptions})
    write_settings(
        table_directory, {"method": method, "seeds": seed_count, "settings": tasks[0].grid.settings}
    )


def draw_figures(runs_path: Path, figure_directory: Path) -> None:
    """Draw the runtime distributions and each function's maps for the run table at `runs_path`."""
    runs = pd.read_parquet(runs_path)
    if _has_runtimes(runs):
        # A function that is not normalised has other targets than the rest.
        groups = runs.groupby("error_unit")
        for unit, unit_runs in groups:
            suffix = f"-{unit}" if len(groups) > 1 else ""
            plot_runtimes(unit_runs, figure_directory / f"runtimes{suffix}.png")
    for name, function_runs in runs.groupby("function"):
        pages, stem = _paginate_maps(grid(function_runs)), re.sub(r"[^\w-]", "_", str(name))
        for number, page in enumerate(pages, 1):
            suffix = f"-{number:0{len(str(len(pages)))}}" if len(pages) > 1 else ""
            plot(page, figure_directory / f"{stem}-maps{suffix}.png")


def _paginate_maps(atlas: xr.Dataset) -> list[xr.Dataset]:
    """Split `atlas` along the axes that `plot` lays out as panels, so that each page is legible."""
    varying_axes = [
        name for name in atlas["success"].dims if name != "dim" and atlas.sizes[name] > 1
    ]
    # The first two settings span each map. Then come the columns, and then the rows.
    panel_axes = [name for name in (*varying_axes[2:], "dim") if atlas.sizes[name] > 1]
    slices, panel_capacity = {}, _MAX_COLUMNS
    for index, name in enumerate(panel_axes):
        size = min(atlas.sizes[name], panel_capacity)
        slices[name] = [slice(start, start + size) for start in range(0, atlas.sizes[name], size)]
        panel_capacity = panel_capacity // size if index else _MAX_ROWS
    return [atlas.isel(dict(zip(slices, page, strict=True))) for page in product(*slices.values())]


def _has_runtimes(runs: pd.DataFrame) -> bool:
    return bool(runs.columns.isin(RUNTIME_COLUMNS).any())


def export_runtimes(runs_path: Path, export_directory: Path) -> None:
    """Write the run table at `runs_path` in the format of IOHprofiler, if it has runtimes."""
    runs = pd.read_parquet(runs_path)
    if _has_runtimes(runs):
        to_iohprofiler(runs, export_directory)
    else:
        print("Nothing is exported, since these runs have no runtimes to COCO's targets.")
