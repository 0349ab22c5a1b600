"""Partitioning a study's tasks and seeds into sweep jobs of similar estimated duration."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from deatlas.engine.task import Experiment, Task
from deatlas.studies.costs import estimate_seconds_per_seed, estimate_setup_seconds

# A short sweep gets only this many jobs, since each takes seconds to start.
_PARALLEL_JOB_COUNT = 12
# Snakemake needs a second to plan this many jobs.
_MAX_JOB_COUNT = 1000
_MIN_JOB_SECONDS, _MAX_JOB_SECONDS = 10, 600
# In a longer job the start-up is negligible, so merging functions would only leave cores idle.
_MAX_MERGED_JOB_SECONDS = 150
_MIN_TIME_LIMIT_MINUTES = 30
# A cluster's node may be this many times slower than the estimate.
_TIME_LIMIT_FACTOR = 3

type _TaskGroups = Mapping[str, Sequence[Task]]


@dataclass(frozen=True)
class SweepJob(Experiment):
    @property
    def time_limit_minutes(self) -> int:
        """The run time to request from a cluster."""
        seconds = _estimate_seconds(self.tasks, len(self.seeds))
        return max(_MIN_TIME_LIMIT_MINUTES, math.ceil(_TIME_LIMIT_FACTOR * seconds / 60))


def partition_tasks(
    tasks: Iterable[Task], seed_count: int, split_seeds: bool = True
) -> dict[str, SweepJob]:
    """Assign each run of `tasks` to exactly one job.

    A function's tasks stay together where possible, so that it is compiled once. Short
    functions are merged. Long ones are split by seed, and also by dimension and then by
    `Task.parts` if one seed is too long.

    Args:
        tasks: The problems with their grids.
        seed_count: The number of seeds of each task, from 0.
        split_seeds: Whether the seeds of one task may go to different jobs.

    Returns:
        The jobs by `<group>.<first seed>`, which is safe in a path.
    """
    groups = _group_tasks(tasks, lambda task: re.sub(r"[^\w-]", "_", task.problem.name))
    seconds = {name: _estimate_seconds(group, seed_count) for name, group in groups.items()}
    total_seconds = sum(seconds.values())
    min_seconds = max(_MIN_JOB_SECONDS, total_seconds / _MAX_JOB_COUNT)
    job_seconds = max(min_seconds, min(total_seconds / _PARALLEL_JOB_COUNT, _MAX_JOB_SECONDS))
    merged_job_seconds = max(min_seconds, min(job_seconds, _MAX_MERGED_JOB_SECONDS))
    jobs, short_groups = {}, {}
    for function_name, function_tasks in groups.items():
        if seconds[function_name] <= merged_job_seconds:
            short_groups[function_name] = function_tasks
            continue
        for name, group in _split_function(function_name, function_tasks, job_seconds):
            block_count = math.ceil(_estimate_seconds(group, seed_count) / job_seconds)
            for seeds in _split_seeds(seed_count, block_count if split_seeds else 1):
                jobs[f"{name}.{seeds.start}"] = SweepJob(tuple(group), seeds)
    merged_count = max(1, round(sum(seconds[name] for name in short_groups) / merged_job_seconds))
    for name, group in _merge_round_robin(short_groups, merged_count):
        jobs[f"{name}.0"] = SweepJob(tuple(group), range(seed_count))
    return jobs


def _estimate_seconds(tasks: Iterable[Task], seed_count: int) -> float:
    """Return the estimated CPU time of `seed_count` seeds of all `tasks`, including setup."""
    return sum(
        estimate_setup_seconds(task) + seed_count * estimate_seconds_per_seed(task)
        for task in tasks
    )


def _group_tasks(tasks: Iterable[Task], get_name: Callable[[Task], str]) -> _TaskGroups:
    groups: dict[str, list[Task]] = {}
    for task in tasks:
        groups.setdefault(get_name(task), []).append(task)
    return groups


def _split_function(
    function_name: str, tasks: Sequence[Task], job_seconds: float
) -> Iterator[tuple[str, Sequence[Task]]]:
    """Split one function's `tasks` into named groups whose single seed fits `job_seconds`.

    A group is longer only if it is a single part, which cannot be split.
    """
    groups = _group_tasks(tasks, lambda task: f"{function_name}-D{task.problem.dim}")
    if len(groups) == 1 or _estimate_seconds(tasks, 1) <= job_seconds:
        groups = {function_name: tasks}
    for name, group in groups.items():
        parts = [part for task in group for _, part in task.parts]
        count = min(len(parts), math.ceil(_estimate_seconds(group, 1) / job_seconds))
        if count == 1:
            yield name, group
        else:
            yield from ((f"{name}-part{i + 1}", parts[i::count]) for i in range(count))


def _split_seeds(seed_count: int, max_block_count: int) -> list[range]:
    """Return at most `max_block_count` consecutive ranges that cover `range(seed_count)`."""
    block_size = math.ceil(seed_count / max_block_count)
    return [range(seed_count)[start:][:block_size] for start in range(0, seed_count, block_size)]


def _merge_round_robin(groups: _TaskGroups, count: int) -> Iterator[tuple[str, Sequence[Task]]]:
    """Merge `groups` round-robin into at most `count`, and yield each `(name, tasks)`.

    That balances them, since adjacent groups have similar costs.
    """
    for offset in range(min(count, len(groups))):
        names = list(groups)[offset::count]
        merged_name = f"{names[0]}-and-others" if len(names) > 1 else names[0]
        yield merged_name, [task for name in names for task in groups[name]]
