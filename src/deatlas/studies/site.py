"""The site's index and its interactive atlas, from whichever studies a directory holds."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from io import BytesIO
from math import isfinite, isqrt
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image as Bitmap
from plotly.offline import get_plotlyjs

from deatlas.reporting.page import TEMPLATE_DIRECTORY, encode_data_url, render_page
from deatlas.results import marks
from deatlas.results.atlas import Atlas
from deatlas.results.loader import load_atlases
from deatlas.results.table_io import read_table
from deatlas.utils.filesystem import write_atomically

_SUITE_TITLES = {
    "catalogue": "The catalogue",
    "bbob": "BBOB",
    "taxonomy": "Your taxonomy",
    "custom": "Your custom sweep",
}
_ATLAS_FILES = {
    "taxonomy": ("cells.csv", "classes.csv"),
    "optimizers": ("cells.parquet", "classes.csv"),
    "custom": ("cells.csv",),
}
_SCORES = ("ert", "mean_best", "targets", "area")
# The functions that are selected when the atlas opens, if it has them.
_EXAMPLE_FUNCTIONS = ("rastrigin", "rosenbrock", "bbob-f2", "bbob-f10")
_AXIS_EXPLANATIONS = {
    "de": "F is the differential weight, and cr the crossover rate.",
    "pso": "w is the inertia weight, and c the pull towards a particle's own and the swarm's best.",
    "l-shade": "The first population is population_factor times D, and trials move towards the"
    " best share p of it.",
    "cma-es": "The population is population_factor times 4 + 3 ln D, and step is the first"
    " standard deviation as a share of the box.",
}
_CLASSES_NOTE = (
    "The list gives the share of all runs that converged. Clustering an optimiser's maps gives two"
    " classes: robust is the one that converges more often, and sensitive the other."
)


def write_site(
    source_directory: Path, site_directory: Path, menu_titles: Mapping[str, str]
) -> None:
    """Write index.html, atlas.html and atlas/, deleting the previous files of cells.

    Args:
        source_directory: The parent of the studies' table directories: results/ or data/.
        site_directory: The output directory, which already holds the studies' reports.
        menu_titles: The menu entry of each study that may have a report, by study name.
    """
    answers = {
        study: read_table(path).iloc[0].tolist()
        for study in menu_titles
        if (path := site_directory / study / "tables/answer.csv").exists()
    }
    atlases: dict[tuple[str, str], Atlas] = {}
    for atlas in _iterate_atlases(source_directory):
        atlases.setdefault((atlas.suite, atlas.method), atlas)
    for outdated_path in site_directory.glob("atlas/cells-*.js"):
        outdated_path.unlink()
    atlas_entries = [
        _write_cells(site_directory, atlas_index, atlas)
        for atlas_index, atlas in enumerate(atlases.values())
    ]
    descriptions = _load_function_descriptions(source_directory)
    suites = {
        suite: _build_suite_entry(
            title, [atlas for atlas in atlases.values() if atlas.suite == suite], descriptions
        )
        for suite, title in _SUITE_TITLES.items()
        if any(atlas.suite == suite for atlas in atlases.values())
    }
    notes = {
        "easy_start": marks.CONVERGED_AT_START_NOTE,
        "unreliable": marks.NEVER_CONVERGES_NOTE,
        "classes": _CLASSES_NOTE,
    }
    contents = json.dumps({"suites": suites, "atlases": atlas_entries, "marks": notes})
    write_atomically(
        site_directory / "atlas/contents.js", f"const CONTENTS = {contents};\n".encode()
    )
    write_atomically(
        site_directory / "atlas/atlas.js", (TEMPLATE_DIRECTORY / "atlas.js").read_bytes()
    )
    write_atomically(site_directory / "atlas/plotly.min.js", get_plotlyjs().encode())
    menu = {study: menu_titles[study] for study in answers}
    render_page(site_directory / "atlas.html", site_directory, menu, title="The atlas")
    pages = {f"{study}/report.html": answer for study, answer in answers.items()}
    title = "How optimisers' settings behave, function by function"
    render_page(
        site_directory / "index.html",
        site_directory,
        menu,
        title=title,
        answers=pages,
        atlases=atlas_entries,
    )


def _iterate_atlases(source_directory: Path) -> Iterator[Atlas]:
    """Yield the atlases of the finished studies under `source_directory`."""
    for study, file_names in _ATLAS_FILES.items():
        if _has_tables(source_directory / study, *file_names):
            for atlas in load_atlases(source_directory / study).values():
                # A taxonomy and a custom sweep may have the same method.
                yield replace(atlas, suite=study) if atlas.suite == "custom" else atlas


def _has_tables(directory: Path, *names: str) -> bool:
    """Return whether `directory` has settings.json, formulas.csv and the files `names`."""
    return all((directory / name).exists() for name in ("settings.json", "formulas.csv", *names))


def _write_cells(site_directory: Path, atlas_index: int, atlas: Atlas) -> dict[str, object]:
    """Write `atlas` as atlas/cells-INDEX.js, and return its metadata for contents.js."""
    cells, axes = atlas.cells.drop(columns="converged_at_start", errors="ignore"), atlas.axes
    scores = [name for name in _SCORES if name in cells]
    rounded = {
        name: _round_for_json(cells[name]) for name in [*scores, "wilson_low", "wilson_high"]
    }
    by_function = cells.assign(**rounded).groupby("function", sort=False)
    columns = {name: rows.drop(columns="function").to_dict("list") for name, rows in by_function}
    file, text = f"atlas/cells-{atlas_index}.js", json.dumps(columns, separators=(",", ":"))
    write_atomically(site_directory / file, f"CELLS[{atlas_index}] = {text};\n".encode())
    totals, functions = by_function[["converged", "runs"]].sum(), {}
    for name, success in (totals["converged"] / totals["runs"]).items():
        functions[name] = {"success": round(success, 3)}
        if name in atlas.classes.index:
            row = atlas.classes.loc[name]
            functions[name] |= {
                "class": row["class"],
                "unreliable": bool(row.get("never_converges")),
            }
    return {
        "id": atlas_index,
        "suite": atlas.suite,
        "method": atlas.method,
        "optimizer": atlas.method_title,
        "title": atlas.title,
        "terms": _describe_sweep(atlas),
        "file": file,
        "runs": int(totals["runs"].sum()),
        "dims": cells["dim"].unique().tolist(),
        "axes": axes,
        "scores": ["success", *scores],
        "functions": functions,
    }


def _round_for_json(values: pd.Series) -> np.ndarray:
    """Round `values` to five significant digits, and replace those not finite with None."""
    return np.array([float(f"{x:.5g}") if isfinite(x) else None for x in values.tolist()], object)


def _describe_sweep(atlas: Atlas) -> str:
    """Return the paragraph on the runs, budget, convergence criterion and axes of `atlas`."""

    def format_setting(name: str, specification: str) -> str:
        values = np.ravel(np.array(atlas.settings[name])).tolist()
        return " or ".join(format(value, specification) for value in values)

    criterion = f"its error is below {format_setting('threshold', 'g')} of the function's range"
    if "target" in atlas.settings:
        criterion = f"its error, f - f_min, is below {format_setting('target', 'g')}"
    fixed_population = atlas.settings.get("population") if "population" not in atlas.cells else None
    return (
        f"{atlas.method_title}: {atlas.cells['runs'].max()} runs in each cell, of at most"
        f" {format_setting('budget', ',')} evaluations"
        f"{', by dimension' if atlas.suite == 'bbob' else ''}."
        f" A run has converged once {criterion}. {_AXIS_EXPLANATIONS.get(atlas.method, '')}"
        + (f" The population is {fixed_population}." if fixed_population else "")
    )


def _load_function_descriptions(source_directory: Path) -> dict[str, dict[str, str]]:
    """Return the rows of every formulas.csv by function name, with a surface image if stored."""
    descriptions: dict[str, dict[str, str]] = {}
    for directory in (source_directory / study for study in ("custom", "optimizers", "taxonomy")):
        if _has_tables(directory):
            table = read_table(directory / "formulas.csv").set_index("function")
            descriptions |= table.astype(object).fillna("").to_dict("index")
            if (path := directory / "surfaces.parquet").exists():
                for name, shades in pd.read_parquet(path)[["function", "shades"]].to_numpy():
                    descriptions.get(name, {})["surface"] = _encode_surface(shades)
    return descriptions


def _encode_surface(shades: bytes) -> str:
    """Convert the bytes of a square greyscale image, bottom row first, to a PNG data URL."""
    image = Bitmap.frombytes("L", (isqrt(len(shades)),) * 2, shades)
    image.transpose(Bitmap.Transpose.FLIP_TOP_BOTTOM).save(png := BytesIO(), "png")
    return encode_data_url(png.getvalue())


def _build_suite_entry(
    title: str, atlases: list[Atlas], descriptions: Mapping[str, dict[str, str]]
) -> dict[str, object]:
    """Return a suite's title, function descriptions and example functions for contents.js."""
    names = list(dict.fromkeys(name for atlas in atlases for name in atlas.cells["function"]))
    start_fractions = pd.concat(
        atlas.classes.reindex(columns=["converged_at_start"]) for atlas in atlases
    )
    converged_at_start = start_fractions.index[start_fractions["converged_at_start"] > 0]
    return {
        "title": title,
        "functions": {
            name: descriptions[name] | {"easy_start": name in converged_at_start}
            for name in (sorted(names) if atlases[0].suite == "catalogue" else names)
        },
        "examples": [name for name in _EXAMPLE_FUNCTIONS if name in names] or names[:2],
    }
