"""The execution of tasks: in batches of seeds with progress, and incrementally into a store."""

import json
import threading
import time
from collections import Counter
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError
from functools import cache, partial
from itertools import islice

import pyarrow as pa

from deatlas.engine.evaluation_pool import EvaluationPool
from deatlas.engine.execution import run_grid
from deatlas.engine.grid import Cell
from deatlas.engine.store import Candidate, Store
from deatlas.engine.task import Experiment, Task
from deatlas.optimizers.run_columns import CURVE_COLUMNS
from deatlas.utils import progress
from deatlas.utils.errors import retry_on_mismatch

# A shard is written at either limit, which bounds a killed job's lost work and a job's memory.
_SHARD_SECONDS = 30
_SHARD_BYTES = 2**24
# Few enough that the instances are still cached when their runs are labelled.
_MAX_INSTANCES_PER_BATCH = 16
# One seed of the default grid has more runs than this.
_MIN_RUNS_WITHOUT_DEFINITION = 100

Batch = tuple[Task, range]


def split_into_batches(task: Task, seeds: range, min_batch_count: int = 1) -> list[Batch]:
    """Split `seeds` into batches of the optimiser's preferred size, or smaller to fill cores."""
    batch_size = task.optimizer.choose_seed_count(
        task.stopping.budget * task.problem.dim, task.grid.size
    )
    batch_size = min(
        batch_size,
        -(-len(seeds) // min_batch_count),
        _MAX_INSTANCES_PER_BATCH if task.problem.varies_by_seed else batch_size,
    )
    return [(task, seeds[start : start + batch_size]) for start in range(0, len(seeds), batch_size)]


def compute_runs(task: Task, seeds: range) -> pa.Table:
    """Return the runs of `seeds` for `task`, which must be one of `Task.parts`."""
    return pa.table(
        dict(run_grid(task.optimizer, task.problem, task.stopping, seeds, task.grid.kernel_axes))
    )


def run_batches(
    seed_batches: Sequence[Batch], pool: EvaluationPool | None = None
) -> Generator[pa.Table]:
    """Yield the runs of each batch in order, computed on `pool` or else on this thread.

    Progress is reported in evaluations times dimension. Closing the generator cancels the batches
    that are still running.
    """
    cancel_event, report_progress = threading.Event(), progress.progress_callback.get()

    def run_batch(task: Task, seeds: range) -> pa.Table:
        """Compute the runs of `seeds`, with a progress callback that checks for cancellation."""
        unreported_count = float(len(seeds) * task.evaluations_per_seed)

        def count_evaluations(evaluations: float) -> None:
            """Report progress up to the batch's total, or raise `CancelledError` if cancelled."""
            nonlocal unreported_count
            if cancel_event.is_set():
                raise CancelledError
            report_progress(min(unreported_count, evaluations) * task.problem.dim)
            unreported_count -= min(unreported_count, evaluations)

        progress.progress_callback.set(count_evaluations)
        runs = compute_runs(task, seeds)
        count_evaluations(unreported_count)
        return runs

    try:
        yield from (pool or EvaluationPool(1)).map(lambda batch: run_batch(*batch), seed_batches)
    finally:
        cancel_event.set()


def compute_missing_runs(experiment: Experiment, store: Store) -> int:
    """Reuse or else compute and store the runs that `store` lacks; return the count computed."""
    run_count = 0
    for task in experiment.parts:
        _verify_earlier_runs(task, experiment.seeds, store)
        run_count += task.grid.size * sum(
            map(len, store.find_missing_seeds(task, experiment.seeds))
        )
        retry_on_mismatch(partial(_compute_and_store_gaps, task, experiment.seeds, store))
    return run_count


def _verify_earlier_runs(task: Task, seeds: range, store: Store) -> None:
    """Recompute samples of runs that other code stored, and record whether `task` may reuse them.

    One seed decides for the same function. Where an old shard cannot show that its function is
    the same, the comparison covers up to `_MIN_RUNS_WITHOUT_DEFINITION` runs.
    """

    @cache
    def recompute_seed(seed: int) -> pa.Table:
        return retry_on_mismatch(partial(compute_runs, task, range(seed, seed + 1)))

    def compare_runs(candidate: Candidate) -> bool | None:
        """Return whether sampled runs recompute equally, or None if no missing seed is stored."""
        run_count = 1 if candidate.is_verified else _MIN_RUNS_WITHOUT_DEFINITION
        for gap in store.find_missing_seeds(task, seeds):
            stored_seeds = store.iterate_seeds(candidate.directory, gap.start)
            sample = list(islice(stored_seeds, -(-run_count // task.grid.size)))
            if sample and sample[0][0] in gap:
                return all(_match_runs(task, runs, recompute_seed(seed)) for seed, runs in sample)
        return None

    candidates = store.find_candidates(task)
    for candidate in candidates:
        if candidate.is_verified and (is_same := compare_runs(candidate)) is not None:
            store.record_check(task, candidate.directory, is_same)
    outcomes = [(other, compare_runs(other)) for other in candidates if not other.is_verified]
    # If two versions of a function from one release pass, either may be the wrong one.
    passed_versions = {
        (other.record["format"], other.record["problem"] or other.record["fingerprint"])
        for other, is_same in outcomes
        if is_same
    }
    version_counts = Counter(shard_format for shard_format, _ in passed_versions)
    for candidate, is_same in outcomes:
        if is_same is not None:
            is_unique = version_counts[candidate.record["format"]] == 1
            store.record_check(task, candidate.directory, is_same and is_unique)


def _match_runs(task: Task, stored: pa.Table, recomputed: pa.Table) -> bool:
    """Return whether `stored` has the columns that `task` needs, and all shared ones are equal."""
    optional_names = frozenset() if task.stopping.requires_aocc else CURVE_COLUMNS
    missing_names = set(recomputed.column_names).difference(stored.column_names)
    names = [name for name in recomputed.column_names if name not in missing_names]
    is_equal = _serialize_runs(stored.select(names)) == _serialize_runs(recomputed.select(names))
    return is_equal and missing_names <= optional_names


def _serialize_runs(runs: pa.Table) -> str:
    return json.dumps(runs.to_pydict(), sort_keys=True)  # in which NaN equals NaN


def _compute_and_store_gaps(task: Task, seeds: range, store: Store) -> None:
    """Compute the `seeds` that `store` lacks for `task`, and write them as shards."""
    for gap in store.find_missing_seeds(task, seeds):
        first_seed, start_time, byte_count, tables = gap.start, time.monotonic(), 0, []
        seed_batches = split_into_batches(task, gap)
        for (_, batch_seeds), runs in zip(seed_batches, run_batches(seed_batches), strict=True):
            tables.append(runs)
            byte_count, seconds = byte_count + runs.nbytes, time.monotonic() - start_time
            if (
                batch_seeds.stop == gap.stop
                or seconds > _SHARD_SECONDS
                or byte_count > _SHARD_BYTES
            ):
                shard = pa.concat_tables(tables, promote_options="default")
                store.write_shard(task, range(first_seed, batch_seeds.stop), shard, seconds)
                first_seed, start_time, byte_count, tables = (
                    batch_seeds.stop,
                    time.monotonic(),
                    0,
                    [],
                )


def read_run_table(task: Task, seeds: range, store: Store) -> pa.Table:
    """Read the stored runs of `task` and `seeds` into one table, with a row for each run.

    Raises:
        DeatlasError: If `store` lacks any of them.
    """
    tables = []
    for cell, part in task.parts:
        tables += [add_label_columns(task, cell, runs) for runs, _ in store.read_runs(part, seeds)]
    return pa.concat_tables(tables, promote_options="default")


def add_label_columns(task: Task, cell: Cell, runs: pa.Table) -> pa.Table:
    """Return `runs` with `function` and `dim` in front, and the values of `cell` before `seed`."""
    for name, value in cell.items():
        label = value if isinstance(value, int | float | str) else str(value)
        runs = runs.add_column(runs.column_names.index("seed"), name, pa.repeat(label, len(runs)))
    runs = runs.add_column(0, "function", pa.repeat(task.problem.name, len(runs)))
    return runs.add_column(1, "dim", pa.repeat(task.problem.dim, len(runs)))
