"""The stage that adds a sweep job's missing runs to the store."""

from pathlib import Path

from deatlas.compiler.runtime.compiled_objective import compile_objective
from deatlas.engine.runner import compute_missing_runs
from deatlas.engine.store import Store
from deatlas.studies.directories import STORE_DIRECTORY
from deatlas.studies.partitioning import SweepJob
from deatlas.utils import progress
from deatlas.utils.filesystem import write_atomically


def run_sweep(job_name: str, job: SweepJob, shard_list_path: Path) -> list[Path]:
    """Compute the missing runs of `job`, and write and return the paths of all its shards.

    The shards are not the rule's outputs, since Snakemake deletes those before it reruns a job.
    """
    store = Store(STORE_DIRECTORY)
    with progress.override_variable(progress.is_enabled, True):
        computed_count = compute_missing_runs(job, store)
    if computed_count:
        problems = (task.problem for task in job.tasks if not task.problem.spec.suite)
        for objective_function in {problem.objective_function for problem in problems}:
            if note := compile_objective(objective_function).describe_fallback():
                print(note)
    print(f"{job_name}: computed {computed_count} runs for seeds {job.seeds[0]} to {job.seeds[-1]}")
    shard_paths = [path for task in job.parts for path in store.list_files(task, job.seeds)]
    write_atomically(shard_list_path, "".join(f"{path}\n" for path in shard_paths).encode())
    return shard_paths
