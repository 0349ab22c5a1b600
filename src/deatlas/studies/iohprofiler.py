"""A study's stored runs in IOHprofiler's format, with every improvement of each."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from deatlas.engine.runner import read_run_table
from deatlas.engine.store import Store
from deatlas.engine.task import Task
from deatlas.reporting.iohprofiler import Trace, write_algorithm


def export_traces(
    tasks: Mapping[str, Sequence[Task]],
    seed_count: int,
    store_directory: Path,
    export_directory: Path,
) -> None:
    """Export the stored runs in IOHprofiler's format, with a subdirectory per key of `tasks`.

    The runs must have traces.
    """
    store = Store(store_directory)
    for algorithm, algorithm_tasks in tasks.items():
        traces = (
            trace for task in algorithm_tasks for trace in _iterate_traces(task, seed_count, store)
        )
        write_algorithm(export_directory, algorithm, traces)


def _iterate_traces(task: Task, seed_count: int, store: Store) -> Iterator[Trace]:
    """Yield each stored run of `task` as its errors by evaluation count."""
    for run in read_run_table(task, range(seed_count), store).to_pylist():
        errors = [value - run["optimum"] for value in run["trace_values"]]
        yield Trace(
            function=task.problem.name,
            dim=task.problem.dim,
            instance=task.problem.get_instance_number(run["seed"]),
            errors=dict(zip(run["trace_evaluations"], errors, strict=True)),
            evaluations=run["evaluations"],
            best=run["best_value"] - run["optimum"],
            evaluations_to_best=max(run["trace_evaluations"], default=0),
            best_x=run["best_x"],
        )
