"""The target `publish`: refreshes data/ and figures/ from the full-scale runs in results/."""

import json
import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from deatlas.engine.store import Store
from deatlas.pipeline.config import Config
from deatlas.pipeline.manifest import JobManifest, iterate_manifests
from deatlas.pipeline.stages import StudyStage, bind_report
from deatlas.results.loader import get_bundled_directory, list_bundled_files, load_bundled_settings
from deatlas.results.table_io import read_settings
from deatlas.studies.directories import FIGURES_DIRECTORY, RESULTS_DIRECTORY, STORE_DIRECTORY
from deatlas.studies.registry import MENU_TITLES, STUDY_CLASSES
from deatlas.studies.site import write_site
from deatlas.studies.study import ReportStudy, Study
from deatlas.utils.errors import DeatlasError
from deatlas.utils.filesystem import BUNDLE_DIRECTORY, DATA_DIRECTORY, write_atomically
from deatlas.utils.fingerprint import compute_digest

_TABLE_SUFFIXES = (".csv", ".json", ".parquet")


def publish_studies() -> Iterator[str]:
    """Copy full-scale results to data/, redraw figures/, and yield a message per study.

    Raises:
        DeatlasError: The working directory is not the installed checkout, or no study qualifies.
    """
    if not (BUNDLE_DIRECTORY.samefile(".") and Path("pyproject.toml").exists()):
        raise DeatlasError(
            "publish rewrites the project's data/, so run it at a checkout's top, with that"
            " checkout installed as editable (uv sync)"
        )
    published_count = 0
    for cls in STUDY_CLASSES:
        if not issubclass(cls, ReportStudy):
            continue
        try:
            _publish_study(_create_full_scale_plan(cls))
        except DeatlasError as reason:
            yield f"{cls.name}: left as it is, because {reason}"
        else:
            yield f"{cls.name}: refreshed data/{cls.name} and figures/{cls.name}"
            published_count += 1
    if not published_count:
        raise DeatlasError(f"{RESULTS_DIRECTORY} holds no full-scale run to publish")
    write_site(DATA_DIRECTORY, FIGURES_DIRECTORY, MENU_TITLES)


def _create_full_scale_plan(cls: type[ReportStudy]) -> ReportStudy:
    """Return the default plan with the seed count of results/; raise if that is too low."""
    directory = RESULTS_DIRECTORY / cls.name
    if not (directory / "settings.json").exists():
        raise DeatlasError("it has not been run")
    seed_count = read_settings(directory)["seeds"]
    bundled_count = load_bundled_settings(cls.name)["seeds"] if list_bundled_files(cls.name) else 0
    if seed_count < (required_count := max(cls.default_seed_count, bundled_count)):
        raise DeatlasError(f"it needs {required_count} seeds, and has {seed_count}")
    return cls(Config(seeds=seed_count, sweep_catalogue=True))


def _publish_study(study: ReportStudy) -> None:
    """Replace data/<study> with the tables in results/, and redraw figures/<study> from it."""
    # All is read before anything is replaced.
    contents = {path.name: path.read_bytes() for path in _list_verified_tables(study)}
    contents["provenance.json"] = (json.dumps(_collect_provenance(study), indent=1) + "\n").encode()
    table_directory = get_bundled_directory(study.name)
    for name, content in contents.items():
        write_atomically(table_directory / name, content)
    for path in list_bundled_files(study.name):
        if path.name not in contents:
            path.unlink()

    report_directory = FIGURES_DIRECTORY / study.name
    shutil.rmtree(report_directory, ignore_errors=True)
    for name, draw in study.report.drawing_functions.items():
        (report_directory / name).mkdir(parents=True)
        draw(table_directory, report_directory / name)
    bind_report(study)(
        table_directory=table_directory,
        figure_directory=report_directory / "figures",
        report_directory=report_directory,
    )


def _list_verified_tables(study: Study) -> list[Path]:
    """Return the study's tables in results/, or raise unless their manifests match `study`."""
    directory = RESULTS_DIRECTORY / study.name
    tables = {path.as_posix() for path in directory.iterdir() if path.suffix in _TABLE_SUFFIXES}
    verified_tables: set[str] = set()
    for manifest in iterate_manifests(study.name):
        if written_tables := tables & manifest.file_fingerprints.keys():
            if reason := _find_stale_reason(manifest, study):
                raise DeatlasError(f"it is stale, or its settings are not the defaults ({reason})")
            verified_tables |= written_tables
    if (directory / "settings.json").as_posix() not in verified_tables:
        raise DeatlasError("it is unfinished")
    return sorted(map(Path, verified_tables))


def _find_stale_reason(manifest: JobManifest, study: Study) -> str:
    """Return why `manifest` does not match `study` and the current code, or "" if it does."""
    try:
        stage = StudyStage[Study].from_reference(manifest.stage_reference)
    except ValueError, ImportError, AttributeError:
        return "its code changed"
    return manifest.find_stale_reason(stage.describe_study(study))


def _collect_provenance(study: Study) -> dict[str, object]:
    """Summarise the metadata of the study's shards: run count, CPU time and library versions."""
    seconds_by_processor: Counter[str] = Counter()
    run_count, versions, store = 0, [], Store(STORE_DIRECTORY)
    for job in study.jobs.values():
        for task in job.parts:
            if store.find_missing_seeds(task, job.seeds):
                raise DeatlasError(
                    f"runs of {task.problem.name} are missing from {STORE_DIRECTORY}"
                )
            for table, record in store.read_runs(task, job.seeds):
                run_count += len(table)
                seconds_by_processor.update({record["machine"]: record["seconds"]})
                if record["versions"] not in versions:
                    versions.append(record["versions"])
    return {
        "fingerprint": compute_digest([(job.tasks, job.seeds) for job in study.jobs.values()]),
        "runs": run_count,
        "core_hours_by_processor": {
            name: round(seconds / 3600, 2) for name, seconds in seconds_by_processor.items()
        },
        "versions": versions,
    }
