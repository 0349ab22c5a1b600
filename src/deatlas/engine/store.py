"""Finished runs on disk, as `<function>/D<dim>-<fingerprint>/<first>-<last>-<checksum>.parquet`.

Shards never change and are never deleted, so stores merge by copying one into another. A task may
also use a directory that other code filled. A file in its own directory, `<that directory>.same` or
`.differs`, records whether recomputed runs agreed. A shard counts only while the files that the
user's code read for it have the same content.
"""

import hashlib
import json
import os
import platform
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from deatlas.engine.task import Task
from deatlas.optimizers.stopping import RECORDING_SETTINGS
from deatlas.utils.errors import DeatlasError
from deatlas.utils.filesystem import write_atomically
from deatlas.utils.fingerprint import compute_content_fingerprint, get_library_versions

FORMAT_VERSION = 3
_SHARD_NAME = re.compile(r"(\d+)-(\d+)-([0-9a-f]{12})\.parquet")
_ALL_SEEDS = range(sys.maxsize)
# Format 1 named an optimiser by its entry point in `deatlas.optimizers`.
_FORMAT_1_METHODS = {
    "aede:run": "Aede",
    "apwgnn:run": "ApWgnn",
    "baselines:genetic_algorithm": "GeneticAlgorithm",
    "baselines:ipop_cma_es": "IpopCmaEs",
    "baselines:particle_swarm": "ParticleSwarm",
    "egl:run": "Egl",
    "local_search:bfgs": "Bfgs",
    "local_search:nelder_mead": "NelderMead",
    "lsrtde:run": "LSrtde",
}


class InputFile(TypedDict):
    """A file that the user's code read. The relative path follows a project that is moved."""

    relative_path: str
    absolute_path: str
    fingerprint: str


class Provenance(TypedDict):
    """The problem behind stored runs. A fingerprint that an old format lacks is empty."""

    problem: str
    definition: str
    inputs: list[InputFile]


class Record(Provenance):
    """A shard's metadata. `problem`, `definition`, `code` and `fingerprint` are the task's."""

    format: int
    function: str
    dim: int
    method: str
    settings: dict[str, object]
    code: str
    fingerprint: str
    versions: dict[str, str]
    machine: str
    seconds: float


class Candidate(NamedTuple):
    """A directory whose runs a task may reuse, if recomputed ones agree."""

    directory: Path
    record: Record
    is_verified: bool
    """Whether its function is known to be the task's."""


class _Shard(NamedTuple):
    path: Path
    seeds: range
    """The requested seeds that it adds to the shards before it."""
    record: Record


@dataclass(frozen=True)
class Store:
    root: Path

    def get_directory(self, task: Task) -> Path:
        """Return the directory to which the shards of `task` are written."""
        name = re.sub(r"\W", "_", task.problem.name)[:80]
        return self.root / name / f"D{task.problem.dim}-{task.fingerprint}"

    def write_shard(self, task: Task, seeds: range, runs: pa.Table, seconds: float) -> None:
        """Write the `runs` of consecutive `seeds`, which took `seconds`, as one shard."""
        package_versions = {"python": platform.python_version(), "deatlas": version("deatlas")}
        record = Record(
            format=FORMAT_VERSION,
            function=task.problem.name,
            dim=task.problem.dim,
            method=task.method,
            settings=task.grid.settings,
            code=task.code_fingerprint,
            fingerprint=task.fingerprint,
            versions=package_versions | get_library_versions(),
            machine=get_processor_name(),
            seconds=seconds,
            **_build_provenance(task),
        )
        buffer = pa.BufferOutputStream()
        runs = runs.replace_schema_metadata({"deatlas": json.dumps(record)})
        pq.write_table(runs, buffer, compression="zstd")
        content = buffer.getvalue().to_pybytes()
        name = f"{seeds[0]}-{seeds[-1]}-{_compute_checksum(content)}.parquet"
        write_atomically(self.get_directory(task) / name, content)

    def find_missing_seeds(self, task: Task, seeds: range) -> list[range]:
        """Return the ranges of `seeds` that no valid shard of `task` holds."""
        return _find_gaps(self._list_shards(task, seeds), seeds)

    def read_runs(self, task: Task, seeds: range) -> Iterator[tuple[pa.Table, Record]]:
        """Return the runs of `seeds` and their metadata, a shard at a time, in order of seed.

        Raises:
            DeatlasError: If any of `seeds` is missing.
        """
        return map(_read_shard, self._require_shards(task, seeds))

    def list_files(self, task: Task, seeds: range) -> list[Path]:
        """Return the files that reading `seeds` depends on: shards, checks and user inputs."""
        shards, checks = self._require_shards(task, seeds), self._read_passed_checks(task)
        provenances = [*(shard.record for shard in shards), *checks.values()]
        inputs = {
            _locate_input(file) for provenance in provenances for file in provenance["inputs"]
        }
        return [*(shard.path for shard in shards), *checks, *sorted(inputs)]

    def _read_passed_checks(self, task: Task) -> dict[Path, Provenance]:
        """Return the `.same` files of `task` whose inputs are unchanged, with their content."""
        checks = {
            path: _read_check(path) for path in sorted(self.get_directory(task).glob("*.same"))
        }
        return {path: check for path, check in checks.items() if check and _is_current(check)}

    def _list_shards(self, task: Task, seeds: range) -> list[_Shard]:
        """Return the shards for `seeds` from the task's directory and from those that it reuses."""
        task_directory = self.get_directory(task)
        reused_directories = (
            task_directory.with_name(path.stem) for path in self._read_passed_checks(task)
        )
        return list(_iterate_shards([task_directory, *reused_directories], seeds))

    def _require_shards(self, task: Task, seeds: range) -> list[_Shard]:
        """Return the shards for `seeds`, or raise `DeatlasError` if they leave a gap."""
        if _find_gaps(shards := self._list_shards(task, seeds), seeds):
            raise DeatlasError(
                f"runs of {task.problem.name} are missing from {self.root}: a shard or a file that "
                "your code reads changed while the workflow was running; repeat the command"
            )
        return shards

    def find_candidates(self, task: Task) -> list[Candidate]:
        """Return the unchecked directories of other code versions that may hold runs of `task`."""
        task_directory, candidates = self.get_directory(task), []
        for directory in sorted(task_directory.parent.glob(f"D{task.problem.dim}-*")):
            shard = next(_iterate_shards([directory], _ALL_SEEDS), None)
            if shard is None or shard.record["code"] == task.code_fingerprint:
                continue
            if (shard.record["function"], shard.record["method"]) != (
                task.problem.name,
                task.method,
            ):
                continue
            is_same_function = _match_function(task, directory, shard.record)
            if is_same_function is not False and _match_settings(task, directory, shard.record):
                candidates.append(Candidate(directory, shard.record, bool(is_same_function)))
        # If a release gave the function today's fingerprint, its other ones are of other functions.
        comparable_formats = {
            candidate.record["format"]
            for candidate in candidates
            if candidate.record["problem"] == task.problem.fingerprint
        }
        checked_names = {check.stem for check in task_directory.glob("D*")}
        return [
            candidate
            for candidate in candidates
            if candidate.directory.name not in checked_names
            and (candidate.is_verified or candidate.record["format"] not in comparable_formats)
        ]

    def iterate_seeds(self, directory: Path, start: int) -> Iterator[tuple[int, pa.Table]]:
        """Yield `(seed, runs)` for each seed in `directory`, from `start` on."""
        for shard in _iterate_shards([directory], _ALL_SEEDS[start:]):
            for seed in shard.seeds:
                yield seed, _read_shard(shard._replace(seeds=range(seed, seed + 1)))[0]

    def record_check(self, task: Task, directory: Path, is_same: bool) -> None:
        """Write a `.same` or `.differs` file for the runs in `directory`, as `is_same` selects."""
        name = f"{directory.name}.{'same' if is_same else 'differs'}"
        write_atomically(
            self.get_directory(task) / name, json.dumps(_build_provenance(task)).encode()
        )


def _build_provenance(task: Task) -> Provenance:
    """Return the fingerprints of the problem, its definition and the input files of `task`."""
    inputs = [
        InputFile(
            relative_path=os.path.relpath(path), absolute_path=str(path), fingerprint=fingerprint
        )
        for path, fingerprint in task.collect_inputs().items()
    ]
    return Provenance(
        problem=task.problem.fingerprint, definition=task.definition_fingerprint, inputs=inputs
    )


def _read_check(path: Path) -> Provenance | None:
    """Return the provenance in a `.same` file, or None for an empty one from release 0.2.0."""
    try:
        return json.loads(path.read_bytes())
    except ValueError:
        return None


def _locate_input(file: InputFile) -> Path:
    """Return the relative path of `file` if it exists, and else the absolute one."""
    path = Path(file["relative_path"])
    return path if path.is_file() else Path(file["absolute_path"])


def _is_current(provenance: Provenance) -> bool:
    """Return whether each input file of `provenance` still has its recorded content."""
    try:
        return all(
            compute_content_fingerprint(_locate_input(file)) == file["fingerprint"]
            for file in provenance["inputs"]
        )
    except OSError:
        return False


def _match_function(task: Task, directory: Path, record: Record) -> bool | None:
    """Return whether `directory` holds runs of the task's function, or None if that is unknown."""
    # A passed check ties the directory to that task's function, also where the shards name none.
    checks = map(_read_check, directory.parent.glob(f"*/{directory.name}.same"))
    provenances = [record, *filter(None, checks)]
    for provenance in filter(_is_current, provenances):
        if provenance["problem"] == task.problem.fingerprint:
            return True
        if provenance["definition"] == task.definition_fingerprint:
            return True
    if any(provenance["definition"] for provenance in provenances):
        return False
    return True if task.problem.spec.suite else None  # a user cannot edit a suite


def _match_settings(task: Task, directory: Path, record: Record) -> bool:
    """Return whether `record` has the settings of `task`, and warn if it has obsolete ones.

    An absent setting has its default value.
    """
    fields, stored_settings = task.optimizer.get_setting_fields(), record["settings"]
    defaults = {
        name: field.get_default(call_default_factory=True) for name, field in fields.items()
    }

    def normalize_settings(settings: dict[str, object]) -> dict[str, object]:
        # The comparison of runs covers the settings that only add columns.
        values = {
            name: settings.get(name, defaults[name])
            for name in fields
            if name not in RECORDING_SETTINGS
        }
        return {
            name: value if isinstance(value, list) else [value]
            for name, value in json.loads(json.dumps(values)).items()
        }

    if normalize_settings(stored_settings) != normalize_settings(task.grid.settings):
        return False
    if unknown_names := sorted(stored_settings.keys() - fields.keys()):
        print(
            f"deatlas: {directory} is not reused, because {task.method} no longer has its "
            f"settings {', '.join(unknown_names)}",
            file=sys.stderr,
        )
    return not unknown_names


def _find_gaps(shards: list[_Shard], seeds: range) -> list[range]:
    """Return the ranges of `seeds` that the sorted `shards` do not cover."""
    gaps, start = [], seeds.start
    for shard in shards:
        gaps.append(range(start, shard.seeds.start))
        start = shard.seeds.stop
    return [gap for gap in [*gaps, range(start, seeds.stop)] if gap]


def _iterate_shards(directories: list[Path], seeds: range) -> Iterator[_Shard]:
    """Yield the current shards that add to `seeds`, in order, and quarantine corrupt ones."""
    shard_entries = sorted(
        (int(match[1]), int(match[2]) + 1, match[3], path)
        for directory in directories
        for path in directory.glob("*.parquet")
        if (match := _SHARD_NAME.fullmatch(path.name))
    )
    start = seeds.start
    for first, stop, checksum, path in shard_entries:
        if added_seeds := range(max(first, start), min(stop, seeds.stop)):
            if _compute_checksum(content := path.read_bytes()) != checksum:
                print(f"deatlas: {path} is corrupt, so it is renamed to *.damaged", file=sys.stderr)
                path.replace(path.with_suffix(".damaged"))
            elif _is_current(record := _parse_record(path, content)):
                start = added_seeds.stop
                yield _Shard(path, added_seeds, record)


def _parse_record(path: Path, content: bytes) -> Record:
    """Return a shard's metadata upgraded to the current format, or raise for a newer format."""
    record = json.loads(pq.read_schema(pa.BufferReader(content)).metadata[b"deatlas"])
    if record["format"] > FORMAT_VERSION:
        raise DeatlasError(f"{path} is in format {record['format']}: upgrade deatlas")
    if record["format"] == 1:
        settings = record["settings"]
        entry = settings.pop("method", "").removeprefix("deatlas.optimizers.")
        record["method"] = _FORMAT_1_METHODS.get(entry, entry or "DifferentialEvolution")
        # Optimisers other than DE had their settings nested, and all had `keep_path`.
        if "options" in settings:
            settings |= settings.pop("options")
            settings["target"] = settings.pop("threshold")
            if not settings["keep_path"]:
                del settings["keep_path"]
    return {"problem": "", "definition": "", "code": "", "inputs": []} | record


def _read_shard(shard: _Shard) -> tuple[pa.Table, Record]:
    """Return the runs of `shard.seeds`, and the record with `seconds` scaled to those runs.

    The columns of an older format are converted.
    """
    table, record = pq.ParquetFile(shard.path).read(use_threads=False), shard.record.copy()
    if record["format"] == 1 and "optimum" in table.column_names:
        # Optimisers other than DE had a value where the error is now.
        errors = np.maximum(np.subtract(table["best"], table["optimum"]), 0)
        table = table.rename_columns({"best": "best_value"}).append_column("best", [errors])
    start, stop = np.searchsorted(table["seed"].to_numpy(), [shard.seeds.start, shard.seeds.stop])
    runs = table.slice(start, stop - start)
    record["seconds"] *= len(runs) / len(table)
    return runs, record


def get_processor_name() -> str:
    """Return this machine's architecture and CPU model."""
    from llvmlite.binding import get_host_cpu_name

    return f"{platform.machine()} {get_host_cpu_name()}"


def _compute_checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]
