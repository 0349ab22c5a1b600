"""`partition_tasks` assigns every run to one job, and sizes the jobs by their estimated time."""

from collections import Counter

import pytest

from deatlas.pipeline.config import Config
from deatlas.studies.costs import estimate_seconds_per_seed
from deatlas.studies.partitioning import partition_tasks


def estimate_seconds(job):
    return len(job.seeds) * sum(map(estimate_seconds_per_seed, job.tasks))


@pytest.mark.parametrize(
    "settings",
    [
        {"seeds": 3, "functions": ["sphere", "trid"], "budget": 100},
        {"seeds": 7, "functions": ["sphere", "trid"]},
        {"seeds": 2, "functions": "sphere", "budget": 10**8, "population": [16, 32, 64]},
    ],
)
def test_each_run_is_in_exactly_one_job(settings):
    def count_runs(tasks, seeds):
        parts = [part for task in tasks for _, part in task.parts]
        return Counter((part.fingerprint, seed) for part in parts for seed in seeds)

    study = Config(**settings).studies["taxonomy"]
    actual = sum((count_runs(job.tasks, job.seeds) for job in study.jobs.values()), Counter())
    assert actual == count_runs(study.iterate_tasks(), range(settings["seeds"]))


def test_a_short_sweep_has_twelve_balanced_jobs_and_the_full_one_has_two_for_each_function():
    tasks = list(Config().studies["taxonomy"].iterate_tasks())
    seconds = list(map(estimate_seconds, partition_tasks(tasks, 4).values()))
    assert len(seconds) == 12 and max(seconds) < 1.25 * min(seconds)
    jobs = partition_tasks(tasks, 200)
    assert len(jobs) == 134 and jobs["sphere.100"].seeds == range(100, 200)
    assert len(partition_tasks(tasks, 200, split_seeds=False)) == 67


def test_jobs_of_some_minutes_are_not_merged():
    assert len(Config().studies["robustness"].jobs) == 67


def test_an_untraced_function_gets_a_job_for_each_dimension(tmp_path):
    """Its estimate is a guess, and it may be far slower."""
    source = "def f(x):\n    return float(str(x[0])) ** 2 + x[1] ** 2\n"
    (tmp_path / "slow.py").write_text(source)
    function = {"name": f"{tmp_path}/slow.py:f", "bounds": [-1, 1]}
    custom = {"functions": [function], "dims": [2, 4, 8], "settings": {"budget": 10}}
    assert list(Config(seeds=1, custom=custom).studies["custom"].jobs) == [
        *("f-D2.0", "f-D4.0", "f-D8.0")
    ]
