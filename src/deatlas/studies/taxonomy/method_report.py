"""The stage that classifies the functions and writes the report, for a method other than DE."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from deatlas.analysis.references import MmdSamples
from deatlas.analysis.taxonomy_settings import TaxonomySettings
from deatlas.api.taxonomy import build_taxonomy
from deatlas.reporting.page import write_page
from deatlas.results.table_io import read_table, write_tables
from deatlas.studies.taxonomy.settings import AnalysisSettings


def write_method_report(
    analysis: AnalysisSettings,
    pflacco: bool,
    menu_titles: Mapping[str, str],
    runs_path: Path,
    landscape_directory: Path,
    classes_path: Path,
    figure_directory: Path,
    report_directory: Path,
) -> None:
    """Write the classes, figures and report that `build_taxonomy` gives for the run table."""
    features = read_table(landscape_directory / "features.csv").drop(columns="adjusted_r2")
    if pflacco:
        features = features.merge(read_table(landscape_directory / "pflacco.csv"))
    with np.load(landscape_directory / "samples.npz") as samples:
        names = features["function"].unique().tolist()
        mmd = MmdSamples(names, samples["mmd_points"], samples["mmd_values"])
    # `build_taxonomy` adapts its default number of resamples to the number of functions.
    settings = analysis.model_dump(
        include=set(TaxonomySettings.model_fields), exclude_defaults=True
    )
    taxonomy = build_taxonomy(pd.read_parquet(runs_path), features=features, mmd=mmd, **settings)
    write_tables(classes_path.parent, {classes_path.stem: taxonomy.functions.reset_index()})
    taxonomy.draw_figures(figure_directory)
    write_page(report_directory, taxonomy.build_page(figure_directory), menu_titles)
