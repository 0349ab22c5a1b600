"""The record that a finished job leaves of its arguments, its code and its output files.

Snakemake misses a change to an imported module, to a user's function or to an output, and forgets
settings when `.snakemake/` is lost. A job's manifest detects all of these.
"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from deatlas.pipeline.description import HASH_PREFIX, Description
from deatlas.problems.fingerprint import collect_process_inputs
from deatlas.studies.directories import RESULTS_DIRECTORY, STORE_DIRECTORY
from deatlas.utils.filesystem import write_atomically
from deatlas.utils.fingerprint import compute_content_fingerprint

MANIFEST_DIRECTORY = RESULTS_DIRECTORY / ".receipts"
# The keys in the stored JSON files, where they differ from the fields' names.
_STORED_KEYS = {
    "description": "made_with",
    "file_fingerprints": "files",
    "marker_path": "marker",
    "max_evaluation_count": "evaluations",
}


class JobManifest(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        alias_generator=lambda name: _STORED_KEYS.get(name, name),
        validate_by_name=True,
        serialize_by_alias=True,
    )

    description: Description
    file_fingerprints: dict[str, str]
    """The content fingerprints by path."""
    marker_path: str
    """The input through which Snakemake was told to run the job."""
    max_evaluation_count: int
    """`Study.max_evaluation_count` if the job wrote settings.json, and otherwise 0."""
    stage_reference: str = ""
    """`StudyStage.reference`, from which `publish` recomputes the description."""

    def save(self, job_name: str) -> None:
        """Write the manifest, adding the files that users' functions read during this job."""
        inputs = {os.path.relpath(path): text for path, text in collect_process_inputs().items()}
        manifest = self.model_copy(update={"file_fingerprints": self.file_fingerprints | inputs})
        write_atomically(get_manifest_path(job_name), manifest.model_dump_json(indent=1).encode())

    def find_stale_reason(self, current: Description) -> str:
        """Return the first difference from `current` or from the files on disk, or "" if none."""
        for label in {**current, **self.description}:
            old, new = self.description.get(label, "unset"), current.get(label, "unset")
            if old != new:
                is_hash = any(text.startswith(HASH_PREFIX) for text in (old, new))
                return f"{label} changed" if is_hash else f"{label} changed from {old} to {new}"
        for name, fingerprint in self.file_fingerprints.items():
            path = Path(name)
            label = "a file of stored runs" if path.is_relative_to(STORE_DIRECTORY) else path.name
            if not path.is_file():
                return f"{label} is missing"
            if compute_content_fingerprint(path) != fingerprint:
                return f"{label} was altered"
        return ""


def get_manifest_path(job_name: str) -> Path:
    return MANIFEST_DIRECTORY / f"{job_name}.json"


def load_manifest(job_name: str) -> JobManifest | None:
    """Return the manifest of `job_name`, or None if it is missing or corrupt."""
    try:
        return JobManifest.model_validate_json(get_manifest_path(job_name).read_bytes())
    except FileNotFoundError, ValidationError:
        return None


def iterate_manifests(study_name: str) -> Iterator[JobManifest]:
    """Yield the valid manifests of the jobs whose rules belong to `study_name`."""
    paths = MANIFEST_DIRECTORY.glob(f"{study_name}_*.json")
    return filter(None, (load_manifest(path.stem) for path in paths))


def compute_file_fingerprints(paths: Iterable[Path]) -> dict[str, str]:
    """Return the content fingerprint of each file in `paths` or in a directory among them."""
    files = (file for path in paths for file in [path, *sorted(path.rglob("[!.]*"))])
    return {file.as_posix(): compute_content_fingerprint(file) for file in files if file.is_file()}
