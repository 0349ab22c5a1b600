"""The values in profiles/slurm/config.yaml that depend on the cluster or on the studies."""

import re
import subprocess

from deatlas.studies.registry import STUDY_CLASSES

_MAX_ALLOCATION_CPUS = 8
_TIMEOUT_SECONDS = 30


def _query_slurm(*command: str) -> str:
    """Run `command` and return its standard output, or "" if it cannot start or times out."""
    try:
        return subprocess.run(
            command, capture_output=True, text=True, timeout=_TIMEOUT_SECONDS
        ).stdout
    except OSError, subprocess.TimeoutExpired:
        return ""


def query_allocation_cpus() -> int:
    """Return the smallest node's CPU count from sinfo, at most `_MAX_ALLOCATION_CPUS`.

    sbatch rejects a group job that needs more CPUs than a node has.
    """
    cpu_counts = re.findall(r"\d+", _query_slurm("sinfo", "--noheader", "--exact", "--format=%c"))
    return min([_MAX_ALLOCATION_CPUS, *map(int, cpu_counts)])


def is_accounting_disabled() -> bool:
    """Return whether SLURM keeps no accounts, in which case sacct never reports a job's end."""
    pattern = r"^AccountingStorageType\s*= (accounting_storage/none|\(null\))"
    return bool(re.search(pattern, _query_slurm("scontrol", "show", "config"), re.MULTILINE))


def list_sweep_groups() -> list[str]:
    """Return the option --groups, with one group for each study's sweep rule."""
    return [f"{cls.name}_sweep={cls.name}_sweeps" for cls in STUDY_CLASSES]


def list_group_sizes(job_count: int) -> list[str]:
    """Return the option --group-components, with `job_count` sweeps in each allocation."""
    return [f"{cls.name}_sweeps={job_count}" for cls in STUDY_CLASSES]
