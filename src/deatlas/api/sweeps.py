"""A sweep of functions in this process, on threads, with progress. No result is cached."""

import re
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import batched, chain, groupby, islice, takewhile

import numpy as np
import pandas as pd
import pyarrow as pa

from deatlas.api.convergence_columns import select_convergence_columns
from deatlas.api.scale_notes import describe_converged_starts, describe_noise, describe_scale
from deatlas.compiler.runtime.compiled_objective import CompiledObjective, compile_objective
from deatlas.engine import runner
from deatlas.engine.evaluation_pool import EvaluationPool
from deatlas.engine.execution import is_compiled, run_grid
from deatlas.engine.grid import Cell, Grid
from deatlas.engine.task import Task, build_grid
from deatlas.optimizers.de.optimizer import STUDY_DIMS, STUDY_SEED_COUNT, DifferentialEvolution
from deatlas.optimizers.registry import Method, find_method
from deatlas.optimizers.user_defined.optimizer import get_method_name
from deatlas.problems import extrema_search
from deatlas.problems.bounds import Dim
from deatlas.problems.normalization import (
    BelowMinimumError,
    compute_errors,
    compute_extrema,
    compute_minimum_and_range,
)
from deatlas.problems.problem import Problem
from deatlas.problems.resolver import (
    FunctionSelection,
    count_functions,
    resolve_problems,
    select_instances,
)
from deatlas.results.run_table import (
    OUTCOME_COLUMNS,
    append_description,
    get_column_name,
    validate_axis_names,
)
from deatlas.utils.errors import DeatlasError, MismatchError
from deatlas.utils.progress import (
    format_duration,
    is_enabled,
    log_note,
    override_variable,
    track_phase,
)
from deatlas.utils.validation import (
    CoreCount,
    OneOrMore,
    SeedCount,
    Settings,
    count_usable_cores,
    validate,
)

MAX_RUN_COUNT = 50_000_000
_MAX_CORRECTION_COUNT, _START_SEED_COUNT, _START_POINT_COUNT = 6, 16, 64
# Below this many seconds in Python, starting worker processes costs more than it saves.
_MIN_SECONDS_FOR_WORKERS = 3
# Functions that share a pool are split into at least this many batches per core in total.
_MIN_BATCHES_PER_CORE = 4

type _CellBatch = tuple[Cell, runner.Batch]


class _SweepArguments(Settings):
    dim: OneOrMore[Dim] | None
    instances: OneOrMore[SeedCount] | None
    seeds: SeedCount
    cores: CoreCount | None


@dataclass
class PreparedSweep:
    """The sweep of one function. Its problems change after a wrong estimate or a mismatch."""

    problems: list[Problem]
    grid: Grid
    seeds: int
    core_count: int
    method: str
    logged_notes: set[str] = field(default_factory=set)
    """The sweeps of one call share this, so that a note on a suite appears once."""
    correction_count: int = 0

    def stream_tables[Result](self, consume: Callable[[Iterator[pa.Table]], Result]) -> Result:
        """Run the sweep, and return the result of `consume` on an iterator of its tables.

        After a wrong estimate of the minimum or a mismatch, `consume` is called again.
        """
        while True:
            try:
                with closing(self._generate_tables()) as tables:
                    return consume(tables)
            except (BelowMinimumError, MismatchError) as error:
                self.apply_correction(error)

    def apply_correction(self, error: BelowMinimumError | MismatchError) -> None:
        """Log `error` and add its point as a hint for the extrema, before a restart.

        Raises `error` if the user specified `f_min`, or after `_MAX_CORRECTION_COUNT` corrections
        of the minimum.
        """
        if isinstance(error, BelowMinimumError):
            self.correction_count += 1
            is_specified = self.problems[0].spec.f_min is not None
            if is_specified or self.correction_count > _MAX_CORRECTION_COUNT:
                raise error
            log_note(f"{error.description}; starting again with that corrected.")
        else:
            log_note(f"{error.finding}; starting again on a slower backend.")
        self.problems = [problem.add_extrema_hint(error.tile) for problem in self.problems]

    def compute_run_table(self) -> pd.DataFrame:
        """Run the sweep, and return its run table."""
        return self.stream_tables(concatenate_tables)

    def describe_fallbacks(self) -> list[str]:
        """Return the notes on why a user's function is not on the fastest backend."""
        if self.problems[0].spec.suite:
            return []
        notes = (compiled.describe_fallback() for compiled in self.compiled_objectives)
        return list(dict.fromkeys(filter(None, notes)))

    @property
    def compiled_objectives(self) -> list[CompiledObjective]:
        """The distinct compiled objectives of `problems`, which dimensions may share."""
        return list(
            dict.fromkeys(
                compile_objective(problem.objective_function) for problem in self.problems
            )
        )

    @property
    def _parts(self) -> list[tuple[Cell, Task]]:
        """The `(cell, task)` of each part of the grid, for every problem."""
        return [part for problem in self.problems for part in Task(problem, self.grid).parts]

    @property
    def _problem_tolerances(self) -> list[tuple[Problem, float]]:
        """Each scaled problem, paired with each tolerance that a cell applies to it."""
        tasks = {(task.problem, task.stopping.tolerance): task for _, task in self._parts}
        return [
            (task.stopping.scale_problem(task.problem), task.stopping.tolerance)
            for task in tasks.values()
        ]

    @property
    def supports_threads(self) -> bool:
        """Whether both the optimiser and the function run in parallel without worker processes."""
        return is_compiled(self.grid.optimizer, self.problems[0]) and all(
            compiled.supports_threads for compiled in self.compiled_objectives
        )

    @property
    def column_layout(self) -> tuple[int, bool]:
        """A value that is equal for the sweeps of one call whose tables have the same columns."""
        return id(self.grid), self.problems[0].normalise

    def _generate_tables(self) -> Generator[pa.Table]:
        """Prepare the problems, run the sweep, and yield a run table for each batch of seeds."""
        has_kernel = is_compiled(self.grid.optimizer, self.problems[0])
        with EvaluationPool(self.core_count if has_kernel else 1) as pool:
            self.prepare_problems(pool)
            batches = self.split_into_batches(self.core_count)
            with _run_batches(self.problems[0].name, batches, pool) as raw_tables:
                yield from self.convert_tables(batches, raw_tables)

    def prepare_problems(self, pool: EvaluationPool) -> None:
        """Compile the problems, start workers in `pool`, search the extrema and log notes.

        This runs on the calling thread, so that Ctrl-C interrupts it.
        """
        prepared_objectives: list[CompiledObjective] = []
        while prepared_objectives != self.compiled_objectives:  # validation may replace one
            prepared_objectives = self.compiled_objectives
            for note in self.describe_fallbacks():
                self._log_note_once(note)
            pool.set_objectives(prepared_objectives)
            if is_compiled(self.grid.optimizer, self.problems[0]):
                self._start_workers(pool)
            for problem, tolerance in self._problem_tolerances:
                compute_extrema(problem, tolerance)
        self._log_scale_notes()

    def split_into_batches(self, min_batch_count: int) -> list[_CellBatch]:
        """Split the seeds of each part into at least `min_batch_count` batches, except on a GPU."""
        batch_count = 1 if self.grid.settings.get("backend") == "cuda" else min_batch_count
        return [
            (cell, batch)
            for cell, task in self._parts
            for batch in runner.split_into_batches(task, range(self.seeds), batch_count)
        ]

    def convert_tables(
        self, batches: Sequence[_CellBatch], raw_tables: Iterator[pa.Table]
    ) -> Iterator[pa.Table]:
        """Take one of `raw_tables` for each of `batches`, and yield its public table."""
        for (cell, (task, _)), runs in zip(batches, islice(raw_tables, len(batches)), strict=True):
            yield build_public_table(self.method, self.grid, task, cell, runs)

    def _log_note_once(self, note: str) -> None:
        if note not in self.logged_notes:
            self.logged_notes.add(note)
            log_note(note)

    def _start_workers(self, pool: EvaluationPool) -> None:
        """Start worker processes for objectives that run in Python, and log the expected time."""
        python_objectives = [
            compiled for compiled in self.compiled_objectives if not compiled.is_compiled
        ]
        if not python_objectives:
            return
        name, seconds = (
            self.problems[0].name,
            sum(map(self._estimate_max_seconds, python_objectives)),
        )
        with track_phase("Starting workers"):
            failure_reason = pool.start_workers() if seconds > _MIN_SECONDS_FOR_WORKERS else None
        cores = pool.thread_count
        core_description = f"{cores} cores" if cores > 1 else "one core"
        log_note(
            f"{name} cannot be compiled, so it runs in Python on {core_description}: roughly "
            f"{format_duration(seconds / cores)} if no run stops early."
            + (f" It cannot use more cores, because it {failure_reason}." if failure_reason else "")
        )

    def _estimate_max_seconds(self, compiled: CompiledObjective) -> float:
        """Return the one-core time of the sweep and extrema search if no run stops early.

        Only the evaluations of `compiled` count.
        """
        function, objective_function = self.problems[0].spec, compiled.objective_function
        tile_count = sum(
            problem.dim // objective_function.arity
            for problem in self.problems
            if problem.objective_function is objective_function
        )
        evaluations_per_seed = (
            Task(self.problems[0], self.grid).evaluations_per_seed + 2 * self.grid.size
        )
        call_count = self.seeds * evaluations_per_seed * tile_count
        for sign, known_extremum in ((1, function.f_min), (-1, function.f_max)):
            call_count += (
                extrema_search.count_max_evaluations(compiled, sign)
                if known_extremum is None
                else 0
            )
        return call_count * compiled.evaluation_seconds

    def _detect_converged_starts(self, problem: Problem) -> np.ndarray:
        """Return whether each of a few seeds starts converged. This also compiles the kernel."""
        optimizer, stopping = self.grid.optimizer, self.grid.stopping
        seeds = range(min(self.seeds, _START_SEED_COUNT))
        if isinstance(optimizer, DifferentialEvolution):
            initial_stopping = stopping.model_copy(update={"budget": optimizer.population})
            runs = run_grid(optimizer, problem, initial_stopping, seeds)
            return np.array(runs["evaluations_to_threshold"]) > 0
        if is_compiled(optimizer, problem):
            short_stopping = stopping.model_copy(update={"budget": _START_POINT_COUNT})
            run_grid(optimizer, problem, short_stopping, seeds[:1])
        points = np.random.default_rng(0).random((len(seeds) * _START_POINT_COUNT, problem.dim))
        errors = compute_errors(
            stopping.scale_problem(problem.select_instance(0)), points, stopping.tolerance
        )
        return (errors.reshape(len(seeds), -1) < stopping.tolerance).any(axis=1)

    def _log_scale_notes(self) -> None:
        """Compile the optimiser, and log notes on error scale, noise and converged starts."""
        if any(compiled.is_noisy for compiled in self.compiled_objectives):
            log_note(describe_noise(self.problems[0].name))
        stopping = self.grid.stopping
        with track_phase("Compiling the optimiser"):
            converged_fraction = float(
                np.mean([self._detect_converged_starts(problem) for problem in self.problems])
            )
        if converged_fraction > 0.5:
            note = describe_converged_starts(converged_fraction, stopping)
            self._log_note_once(f"{self.problems[0].name}: {note}")
        for problem, tolerance in self._problem_tolerances:
            self._log_note_once(describe_scale(problem, tolerance))


@dataclass
class SweepCollection:
    """A validated call of `sweep`: a sweep for each function, in the order of the run table."""

    sweeps: list[PreparedSweep]

    def stream_tables[Result](self, consume: Callable[[Iterator[pa.Table]], Result]) -> Result:
        """Run the sweeps, and return the result of `consume` on their tables, of one schema.

        For a single function, `consume` may be called again, as by `PreparedSweep.stream_tables`.
        """
        if len(self.sweeps) == 1:
            return self.sweeps[0].stream_tables(consume)
        with closing(self._generate_function_tables()) as tables:
            return consume(self._unify_schemas(tables))

    def compute_run_table(self) -> pd.DataFrame:
        """Run the sweeps, and return their run table."""
        return self.stream_tables(concatenate_tables)

    def _generate_function_tables(self) -> Generator[pa.Table]:
        """Run the sweeps, and yield one complete run table for each function, in order.

        Consecutive sweeps that support threads share a pool. A correction restarts the unfinished
        ones.
        """
        pending = deque(self.sweeps)
        while pending:
            group = list(takewhile(lambda sweep: sweep.supports_threads, pending))
            if len(group) < 2:
                yield pending.popleft().stream_tables(lambda tables: pa.concat_tables(list(tables)))
                continue
            core_count, current = group[0].core_count, group[0]
            batch_count = min(core_count, -(-_MIN_BATCHES_PER_CORE * core_count // len(group)))
            try:
                with EvaluationPool(core_count) as pool:
                    for current in group:
                        current.prepare_problems(pool)
                    # All support threads, and holding them would keep each one's data in memory.
                    pool.set_objectives([])
                    batch_lists = [sweep.split_into_batches(batch_count) for sweep in group]
                    all_batches = [batch for batches in batch_lists for batch in batches]
                    with _run_batches(f"{len(group):,} functions", all_batches, pool) as raw_tables:
                        for current, batches in zip(group, batch_lists, strict=True):
                            yield pa.concat_tables(
                                list(current.convert_tables(batches, raw_tables))
                            )
                            pending.popleft()
            except (BelowMinimumError, MismatchError) as error:
                current.apply_correction(error)

    def _unify_schemas(self, tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        """Yield `tables`, one for each sweep, with nulls in the columns that only others have."""
        layouts = [sweep.column_layout for sweep in self.sweeps]
        first_tables = list(islice(tables, max(map(layouts.index, set(layouts))) + 1))
        schemas = sorted({table.schema for table in first_tables}, key=len, reverse=True)
        empty_table = pa.unify_schemas(schemas).empty_table()
        for table in chain(first_tables, tables):
            yield pa.concat_tables([empty_table, table], promote_options="default")


@contextmanager
def _run_batches(
    description: str, batches: Sequence[_CellBatch], pool: EvaluationPool
) -> Iterator[Iterator[pa.Table]]:
    """Run `batches` on `pool` under a progress bar, and provide their raw tables in order."""
    seed_batches = [batch for _, batch in batches]
    total_work = sum(
        len(seeds) * task.evaluations_per_seed * task.problem.dim for task, seeds in seed_batches
    )
    with (
        track_phase(description, total_work),
        closing(runner.run_batches(seed_batches, pool)) as tables,
    ):
        yield tables


def concatenate_tables(tables: Iterable[pa.Table]) -> pd.DataFrame:
    """Concatenate `tables` into a DataFrame."""
    # Each chunk costs over a kilobyte per column, which would dominate for many small tables.
    merged_tables = [
        pa.concat_tables(group).combine_chunks() for group in batched(tables, 32, strict=False)
    ]
    return pa.concat_tables(merged_tables).to_pandas()


def build_public_table(
    method: str, full_grid: Grid, task: Task, cell: Cell, runs: pa.Table
) -> pa.Table:
    """Convert the raw `runs` of `task`, the part of `full_grid` at `cell`, to the public table.

    That has only the columns that all optimisers share, under the names that `sweep` takes.
    """
    stopping, problem = task.stopping, task.problem
    seeds, seed_indices = np.unique(runs["seed"], return_inverse=True)
    instances = [problem.select_instance(seed) for seed in seeds.tolist()]
    scales = {
        instance: compute_minimum_and_range(stopping.scale_problem(instance), stopping.tolerance)
        for instance in set(instances)
    }
    minima, value_ranges = np.array([scales[instance] for instance in instances])[seed_indices].T
    values = problem.spec.sign * (minima + runs["best"].to_numpy() * value_ranges)
    cell_columns = {get_column_name(name): value for name, value in cell.items()}
    common_columns = runs.select([*task.grid.axes, "seed", *OUTCOME_COLUMNS])
    table = runner.add_label_columns(task, cell_columns, common_columns).append_column(
        "best_value", pa.array(values)
    )
    for name, column in select_convergence_columns(
        full_grid, task, runs, minima, value_ranges
    ).items():
        table = table.append_column(name, [column])
    instance_numbers = np.array([instance.spec.instance for instance in instances])[seed_indices]
    is_normalized = stopping.scale_problem(problem).normalise
    return append_description(
        table, method, instance_numbers, is_normalized, full_grid.axes, full_grid.settings
    )


def prepare_sweep(
    function: FunctionSelection,
    *,
    method: Method = "de",
    dim: object = None,
    instances: object = None,
    seeds: object = STUDY_SEED_COUNT,
    cores: object = None,
    **options: object,
) -> SweepCollection:
    """Validate the arguments of `sweep` and resolve its problems, without starting any run.

    Raises:
        DeatlasError: If an argument is invalid, or they make more than `MAX_RUN_COUNT` runs.
    """
    request = validate(
        _SweepArguments, {"dim": dim, "instances": instances, "seeds": seeds, "cores": cores}
    )
    overrides = {name: options.pop(name, None) for name in ("bounds", "args", "f_min", "f_max")}
    optimizer_class, settings = find_method(method, options)
    try:
        cell_count = build_grid(optimizer_class, settings, []).size
    except DeatlasError as error:
        # The optimiser's model names its own field, which in `sweep` is the function's box.
        raise DeatlasError(re.sub(r"^bounds\b", get_column_name("bounds"), str(error))) from None
    problem_count = count_functions(function) * len(request.dim or STUDY_DIMS)
    replicate_count = len(request.instances or [1]) * request.seeds
    if (runs := problem_count * cell_count * replicate_count) > MAX_RUN_COUNT:
        raise DeatlasError(
            f"that is {runs:,} runs; the limit outside the workflow is {MAX_RUN_COUNT:,}"
        )
    problems = resolve_problems(function, request.dim, STUDY_DIMS, **overrides)
    if request.instances:
        problems = select_instances(problems, request.instances)
    core_count, method_name = request.cores or count_usable_cores(), get_method_name(method)
    grids: dict[bool, Grid] = {}
    logged_notes: set[str] = set()
    sweeps = []
    for _, group in groupby(problems, lambda problem: problem.name):
        function_problems = list(group)
        # The default tolerance depends on whether the function is in a suite, and on no other.
        if (is_in_suite := function_problems[0].spec.suite is not None) not in grids:
            grids[is_in_suite] = build_grid(optimizer_class, settings, function_problems)
            validate_axis_names(grids[is_in_suite].axes)
        sweeps.append(
            PreparedSweep(
                function_problems,
                grids[is_in_suite],
                request.seeds,
                core_count,
                method_name,
                logged_notes,
            )
        )
    return SweepCollection(sweeps)


def sweep(
    function: FunctionSelection,
    *,
    method: Method = "de",
    bounds: object = None,
    args: object = (),
    f_min: float | None = None,
    f_max: float | None = None,
    dim: int | Sequence[int] | None = None,
    instances: int | Sequence[int] | None = None,
    seeds: int = STUDY_SEED_COUNT,
    cores: int | None = None,
    progress: bool = True,
    **settings: object,
) -> pd.DataFrame:
    """Run an optimiser on functions for every cell of a grid, dimension and seed.

    Args:
        function: A catalogue name, a suite's function such as `bbob:10`, `file.py:name`, a
            callable of scalars or of one vector, or what `problem` returned. Several functions are
            a suite (`bbob`), a range (`bbob:1-5`), a list, or a dict of callables by name. Each
            gets the runs that it would get alone.
        method: A name from docs/minimize.md, or your own optimiser as in docs/own-optimizer.md.
        bounds: (low, high), or such a pair for each coordinate. Equal bounds fix a coordinate.
        args: What the function takes after the point.
        f_min: The function's minimum; estimated if it is not known.
        f_max: Its maximum; estimated if it is not known.
        dim: One dimension or several. By default the function's own if it has bounds for each
            coordinate, and otherwise 16, 32 and 64.
        instances: The BBOB instances, each of which gets every seed. By default, seed s runs on
            instance s + 1.
        seeds: Seeds 0 to `seeds` - 1 are run in every cell.
        cores: By default all.
        progress: Show progress and notes on standard error.
        settings: `budget`, `stop`, `threshold` or `target`, and the method's own. DE's are those
            of the workflow, with `out_of_bounds` for its `bounds`. A list makes an axis.

    Returns:
        A row per run: function, dim, each axis, seed, best (the minimum error), evaluations,
        evaluations_to_threshold (0 for a run that did not converge), and best_value, which is
        best in the function's units. With a `target`, or `runtimes=True`, columns such as
        `to_1.0e-02` follow: the evaluations to each of COCO's targets, or 0, then `aocc`,
        `error_at_1000` and the others of docs/api.md. The last columns
        describe the sweep: method, instance, error_unit, axes and settings.

    Raises:
        DeatlasError: If an argument is invalid, the function fails, or a run finds a value below
            the given `f_min`.
    """
    settings |= {"bounds": bounds, "args": args, "f_min": f_min, "f_max": f_max}
    with override_variable(is_enabled, progress):
        return prepare_sweep(
            function,
            method=method,
            dim=dim,
            instances=instances,
            seeds=seeds,
            cores=cores,
            **settings,
        ).compute_run_table()
