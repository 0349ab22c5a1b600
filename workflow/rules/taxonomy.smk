"""Which functions behave alike under an optimiser? See docs/taxonomy.md."""

from deatlas.studies.taxonomy.plan import TaxonomyStudy
from deatlas.utils.filesystem import PACKAGE_DIRECTORY


rule taxonomy:
    input:
        "results/taxonomy/report.html",
        SITE_INDEX,


use rule stage from base as taxonomy_sweep with:
    """Run the optimiser over its grid."""
    output:
        shard_list_path=PLANNER.get_shard_list_pattern("taxonomy"),
    params:
        stage=SweepStage(),
    resources:
        **PLANNER.get_sweep_resources("taxonomy"),


use rule stage from base as taxonomy_landscapes with:
    """Sample the functions and compute their landscape features."""
    output:
        features_path="results/taxonomy/features.csv",
        surfaces_path="results/taxonomy/surfaces.parquet",
        samples_path="results/taxonomy/samples.npz",
    params:
        stage=StudyStage(TaxonomyStudy.bind_landscapes),
    # pflacco waits for it, and would otherwise run last beside an idle core.
    priority: 1
    resources:
        mem_mb=lambda wildcards: 1000 + len(STUDIES["taxonomy"].functions),
        runtime=10,


use rule stage from base as taxonomy_pflacco with:
    """Compute pflacco's features on the same samples."""
    input:
        PACKAGE_DIRECTORY / "analysis/pflacco_script.py",
        samples_path=rules.taxonomy_landscapes.output.samples_path,
    output:
        features_path="results/taxonomy/pflacco.csv",
    params:
        stage=StudyStage(TaxonomyStudy.bind_pflacco),
    # It is the longest job of a short run, so it starts first and leaves cores to the sweeps.
    threads: min(4, max(1, (WORKFLOW.core_count or 4) // 2))
    priority: 1
    resources:
        mem_mb=1000,
        runtime=30,


LANDSCAPE_FILES = [
    rules.taxonomy_landscapes.output,
    rules.taxonomy_pflacco.output if PLANNER.config.pflacco else [],
]
PAPER_TABLES = list_files(
    "results/taxonomy",
    *("settings.json", "functions.csv", "formulas.csv", "cells.csv", "classes.csv"),
    *("argmins.csv", "fastest.csv", "cut_pairs.csv", "estimates.csv", "predictors.csv"),
    *("trees.csv", "mmd.csv", "oracle.csv"),
)


include: "taxonomy_de.smk" if PLANNER.config.uses_de else "taxonomy_method.smk"
