"""The entry point of a job's process: runs the rule's stage, and records its manifest."""

import os
import sys

from deatlas.pipeline.config import Config
from deatlas.pipeline.manifest import JobManifest, compute_file_fingerprints, get_manifest_path
from deatlas.pipeline.process_cleanup import exit_with_workflow
from deatlas.pipeline.snakemake_internals import ScriptContext
from deatlas.pipeline.stages import JobKey, Stage, StudyStage
from deatlas.utils.errors import exit_on_error
from deatlas.utils.validation import validate


def run_job(stage: Stage, context: ScriptContext) -> None:
    """Run `stage` on the paths in `context`, and save the job's manifest.

    Also redirects this process's output to the job's log, creates the output directories, and makes
    the process exit when Snakemake does.
    """
    with context.log_path.open("w") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    exit_with_workflow()
    job = JobKey(context.rule_name, context.wildcards)
    with exit_on_error():
        config = validate(Config, context.config)
        # The outputs are about to change, so an earlier manifest must not verify them.
        get_manifest_path(job.name).unlink(missing_ok=True)
        description = stage.describe_job(config, job)
        for path in context.output_paths:
            (path.parent if path.suffix else path).mkdir(parents=True, exist_ok=True)
        other_paths = stage.run_job(config, job, context.named_paths)
        has_settings = any(path.name == "settings.json" for path in context.output_paths)
        JobManifest(
            description=description,
            file_fingerprints=compute_file_fingerprints([*context.output_paths, *other_paths]),
            marker_path=context.marker_path,
            max_evaluation_count=(
                config.studies[job.study_name].max_evaluation_count if has_settings else 0
            ),
            stage_reference=stage.reference if isinstance(stage, StudyStage) else "",
        ).save(job.name)
