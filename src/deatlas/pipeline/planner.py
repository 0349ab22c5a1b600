"""What the rule files call while Snakemake plans, starts and ends a run."""

import shutil
from collections.abc import Callable, Mapping, MutableMapping
from functools import partial
from pathlib import Path

from deatlas.optimizers.de.optimizer import DifferentialEvolution
from deatlas.pipeline.config import Config, drop_unspecified_defaults
from deatlas.pipeline.earlier_results import back_up_longer_run, has_catalogue_runs
from deatlas.pipeline.process_cleanup import kill_jobs_on_interrupt
from deatlas.pipeline.progress import start_progress_reports
from deatlas.pipeline.snakemake_internals import WorkflowAdapter
from deatlas.pipeline.stages import JobKey, SiteStage, Stage
from deatlas.pipeline.staleness import find_newest_marker, update_marker
from deatlas.pipeline.targets import find_requested_studies, reject_unused_settings
from deatlas.studies.directories import RESULTS_DIRECTORY
from deatlas.utils.errors import exit_on_error
from deatlas.utils.validation import validate

SITE_INDEX = RESULTS_DIRECTORY / "index.html"
_SWEEP_DIRECTORY = RESULTS_DIRECTORY / "sweeps"
_SWEEP_MEMORY_MB = 1000
# A user's code may be slower than estimated, so each retry requests this multiple of the time.
_RETRY_TIME_FACTOR = 4
# profiles/default/config.yaml limits this resource.
_GPU_RESOURCE = "gpu_jobs"


class Planner:
    """The validated configuration of one Snakemake process, and the values that depend on it."""

    def __init__(self, workflow: WorkflowAdapter, settings: MutableMapping[str, object]) -> None:
        """Validate `settings`, Snakemake's `config`, and update it in place for the jobs."""
        self._workflow = workflow
        self._markers: dict[str, tuple[str, bool]] = {}
        self.superseded_paths: dict[str, list[str]] = {}
        """By study name: outputs of its other configurations, which this one's would contradict."""
        # Decided here, so that all jobs of a run agree.
        if settings.get("sweep_catalogue") is False and has_catalogue_runs():
            settings["sweep_catalogue"] = True
        with exit_on_error():
            specified = drop_unspecified_defaults(settings, workflow.overridden_keys)
            settings.clear()
            settings.update(specified)
            self.config = validate(Config, settings)

    def complete_rules(self) -> None:
        """Give each rule with a stage its message, log, benchmark and staleness marker.

        These depend on the rule's name, which a directive of a base rule cannot refer to.
        """
        for rule in self._workflow.iterate_rules():
            if isinstance(stage := rule.params.get("stage"), Stage):
                stem = "/".join([rule.name, *(f"{{{name}}}" for name in rule.wildcard_names)])
                log_stem = RESULTS_DIRECTORY / "logs" / stem
                rule.set_log_paths(f"{log_stem}.log", f"{log_stem}.tsv")
                wildcards = (f"{{wildcards.{name}}}" for name in rule.wildcard_names)
                rule.set_message(": ".join([rule.docstring.removesuffix("."), *wildcards]))
                rule.add_marker_input(partial(self._find_marker, stage, rule.name))

    def _find_marker(
        self, stage: Stage, rule_name: str, wildcards: Mapping[str, str]
    ) -> tuple[str, bool]:
        """Return the job's `(marker path, is_stale)`; the main process writes and caches it."""
        job = JobKey(rule_name, wildcards)
        if not self._workflow.is_main_process:
            return find_newest_marker(job), True
        if job.name not in self._markers:
            with exit_on_error():
                self._markers[job.name] = update_marker(stage, self.config, job)
        return self._markers[job.name]

    def get_shard_list_pattern(self, study_name: str) -> str:
        """Return the output of the study's sweep rule: a file that lists a job's shards."""
        return f"{_SWEEP_DIRECTORY}/{study_name}/{{job}}.txt"

    def require_sweeps(self, study_name: str) -> Callable[[object], list[str]]:
        """Return an input function that rejects unused settings and lists the sweeps' outputs.

        Snakemake calls it only for a study that a target needs, so no other study is planned.
        """

        def list_shard_lists(wildcards: object) -> list[str]:
            with exit_on_error():
                if self._workflow.is_main_process:
                    requested_studies = find_requested_studies(self._workflow.targets)
                    reject_unused_settings(self.config, requested_studies)
                pattern = self.get_shard_list_pattern(study_name)
                return [pattern.format(job=name) for name in self.config.studies[study_name].jobs]

        return list_shard_lists

    def get_sweep_resources(self, study_name: str) -> dict[str, object]:
        """Return the memory, time limit and GPU `resources` of the study's sweep rule."""
        study = self.config.studies[study_name]

        def get_time_limit(wildcards: Mapping[str, str], attempt: int) -> int:
            """Return the job's minutes, multiplied by `_RETRY_TIME_FACTOR` for each retry."""
            minutes = study.jobs[wildcards["job"]].time_limit_minutes
            return minutes * _RETRY_TIME_FACTOR ** (attempt - 1)

        # As text, SLURM's name for one card is not added up over a group of jobs, which shares it.
        gpu_resources = {"gres": "gpu:1", _GPU_RESOURCE: 1} if study.uses_gpu else {}
        return {"mem_mb": _SWEEP_MEMORY_MB, "runtime": get_time_limit, **gpu_resources}

    def list_site_inputs(self, wildcards: object) -> list[Path]:
        """Return the output that the site depends on, for each requested study.

        Other studies are omitted, since Snakemake would rerun any that is stale.
        """
        study_names = find_requested_studies(self._workflow.targets)
        return [self.config.studies[name].site_dependency for name in study_names]

    def handle_start(self, log: Callable[[str], None]) -> None:
        """Set up SIGINT handling, check the GPU, back up longer runs and report progress.

        A study whose tables will be replaced also loses its `superseded_paths`.
        """
        if self._workflow.runs_locally:
            kill_jobs_on_interrupt()
            if self._workflow.is_resource_requested(_GPU_RESOURCE):
                with exit_on_error():
                    DifferentialEvolution(backend="cuda").validate_backend()
        outputs = self._workflow.list_outputs(pending_only=True)
        for study in self.config.studies.values():
            is_replaced = RESULTS_DIRECTORY / study.name / "settings.json" in outputs
            if is_replaced and (backup := back_up_longer_run(study)):
                log(f"The earlier run is kept in {backup}")
            for path in map(Path, self.superseded_paths.get(study.name, []) if is_replaced else []):
                if path.is_dir():
                    shutil.rmtree(path)
                path.unlink(missing_ok=True)
        start_progress_reports([p for p in outputs if p.is_relative_to(_SWEEP_DIRECTORY)], log)

    def handle_success(self, log: Callable[[str], None]) -> None:
        """Log where the reports are, and update the site if its rule was not requested."""
        outputs = self._workflow.list_outputs()
        for path in outputs:
            if path.name == "report.html":
                log(f"The report is in {path}")
        if SITE_INDEX not in outputs:
            if not any(study.site_dependency in outputs for study in self.config.studies.values()):
                return
            # A target that is a file bypasses the rule, and would leave the site outdated.
            paths = {"site_directory": RESULTS_DIRECTORY}
            SiteStage(RESULTS_DIRECTORY).run_job(self.config, JobKey("site"), paths)
        log(f"The atlas and all reports start at {SITE_INDEX}")
