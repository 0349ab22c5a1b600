"""Marker files, through which Snakemake learns that a job's manifest is outdated."""

import re
import time
from pathlib import Path

from deatlas.pipeline.config import Config
from deatlas.pipeline.manifest import load_manifest
from deatlas.pipeline.stages import JobKey, Stage
from deatlas.utils.filesystem import write_atomically

_MARKER_DIRECTORY = Path(".snakemake/stale")
_MAX_MARKER_NAME_LENGTH = 120


def update_marker(stage: Stage, config: Config, job: JobKey) -> tuple[str, bool]:
    """Write the marker file of `job` if it is stale, and return `(marker path, is_stale)`.

    A stale job gets a new marker named after the reason, which Snakemake then shows. Any other
    keeps its last marker, recreated if missing, so that Snakemake sees no change of inputs.
    """
    reason = "no finished run is on record"
    if manifest := load_manifest(job.name):
        reason = manifest.find_stale_reason(stage.describe_job(config, job))
        if not reason:
            if not Path(manifest.marker_path).exists():
                write_atomically(Path(manifest.marker_path), b"")
            return manifest.marker_path, False
    file_name = re.sub(r"[^\w .,'=-]", "", reason)[:_MAX_MARKER_NAME_LENGTH]
    marker = _MARKER_DIRECTORY / job.name / file_name
    marker.parent.mkdir(parents=True, exist_ok=True)
    # Snakemake ignores a newer input whose checksum is unchanged.
    marker.write_text(f"{time.time_ns()}\n")
    return marker.as_posix(), True


def find_newest_marker(job: JobKey) -> str:
    """Return the path of the most recently modified marker of `job`.

    The job was planned with that marker, and a cluster's node must not decide staleness again.
    """
    markers = (_MARKER_DIRECTORY / job.name).iterdir()
    return max(markers, key=lambda path: path.stat().st_mtime).as_posix()
