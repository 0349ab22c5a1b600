"""Checks of what results/ already holds, made before a run can replace it."""

import shutil
from pathlib import Path

import pyarrow.parquet as pq

from deatlas.pipeline.manifest import iterate_manifests
from deatlas.results.loader import load_published_taxonomy
from deatlas.results.table_io import read_settings
from deatlas.studies.directories import RESULTS_DIRECTORY, STORE_DIRECTORY
from deatlas.studies.study import Study
from deatlas.utils.fingerprint import compute_file_fingerprint


def has_catalogue_runs() -> bool:
    """Return whether the store holds runs of DE on every function of the catalogue."""
    return all(
        any(map(_is_de_shard, (STORE_DIRECTORY / name).glob("*/*.parquet")))
        for name in load_published_taxonomy()["catalogue"]
    )


def _is_de_shard(path: Path) -> bool:
    """Return whether the Parquet file `path` is readable and has the columns F and cr."""
    try:
        return {"F", "cr"} <= set(pq.read_schema(path).names)
    except OSError, ValueError:
        return False  # the store quarantines a corrupt shard when it is needed


def back_up_longer_run(study: Study) -> Path | None:
    """Copy results/STUDY to results/earlier/ unless the planned run is at least as long.

    Returns the path of the copy, or None if none was made.
    """
    directory = RESULTS_DIRECTORY / study.name
    settings_path = directory / "settings.json"
    if not (settings_path.exists() and (directory / "report.html").exists()):
        return None
    if any(
        settings_path.as_posix() in manifest.file_fingerprints
        and 0 < manifest.max_evaluation_count <= study.max_evaluation_count
        for manifest in iterate_manifests(study.name)
    ):
        return None
    seed_count = read_settings(directory)["seeds"]
    name = f"{study.name}-{seed_count}-seeds-{compute_file_fingerprint(settings_path)[:6]}"
    return shutil.copytree(directory, RESULTS_DIRECTORY / "earlier" / name, dirs_exist_ok=True)
