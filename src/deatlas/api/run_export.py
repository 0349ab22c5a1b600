"""Writing the commands' tables. A sweep's runs are streamed while they are computed."""

import gzip
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from deatlas.api.sweeps import SweepCollection
from deatlas.problems.normalization import BelowMinimumError
from deatlas.results.table_io import escape_csv_formulas
from deatlas.utils.errors import DeatlasError
from deatlas.utils.filesystem import PartialFile, check_writable, is_stream, stage_output_file
from deatlas.utils.progress import log_note

_SUFFIXES = (".csv", ".csv.gz", ".parquet")


def validate_table_path(path: Path) -> str | None:
    """Return the suffix that selects the format of `path`, or raise if it cannot be written."""
    suffix = next(filter(path.name.lower().endswith, _SUFFIXES), None)
    if suffix is None and not (is_stream(path) or path.is_dir()):
        raise DeatlasError(f"cannot write {path}: its name should end in {' or '.join(_SUFFIXES)}")
    check_writable(path)
    return suffix


def write_table(table: pa.Table, path: Path) -> None:
    """Write `table` to `path` through a temporary file, in the format of its suffix."""
    suffix = validate_table_path(path)
    with stage_output_file(path) as temporary_path:
        _write_tables(iter([table]), temporary_path, suffix)


def write_runs(
    sweep: SweepCollection, path: Path, collected_tables: list[pa.Table] | None = None
) -> int:
    """Run `sweep`, write its runs to `path`, and return their count.

    The runs go to a temporary file, which replaces `path` at the end. They are also appended to
    `collected_tables`, if that is given.
    """
    suffix = validate_table_path(path)
    partial_file, run_count = PartialFile(path), 0

    def track_written_runs(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
        """Yield `tables`, and after each one count its rows and add it to `collected_tables`."""
        nonlocal run_count
        for runs in tables:
            yield runs
            run_count += len(runs)
            if collected_tables is not None:
                collected_tables.append(runs)

    def write_from_start(tables: Iterator[pa.Table]) -> None:
        """Reset the count and `collected_tables`, and overwrite the temporary file."""
        nonlocal run_count
        run_count = 0
        if collected_tables:
            collected_tables.clear()
        _write_tables(track_written_runs(tables), partial_file.path, suffix)

    try:
        sweep.stream_tables(write_from_start)
        partial_file.publish()
    except BaseException as error:
        # Of several functions, only those that are complete and valid have been written.
        is_invalid = isinstance(error, BelowMinimumError) and len(sweep.sweeps) == 1
        if not run_count or is_invalid or isinstance(error, BrokenPipeError):
            partial_file.path.unlink(missing_ok=True)
        else:
            log_note(f"The {run_count:,} finished runs are in {partial_file.path}.")
        raise
    return run_count


def _write_tables(tables: Iterator[pa.Table], path: Path, suffix: str | None) -> None:
    with path.open("wb") as file:
        if suffix == ".parquet":
            _write_parquet(tables, file)
        else:
            _write_csv(tables, file, compressed=suffix == ".csv.gz")


def _write_csv(tables: Iterator[pa.Table], file: BinaryIO, compressed: bool) -> None:
    """Write `tables` as one CSV with spreadsheet formulas escaped, in gzip if `compressed`."""
    with ExitStack() as stack:
        target = stack.enter_context(gzip.GzipFile("", "wb", 6, file)) if compressed else file
        for index, runs in enumerate(tables):
            frame = escape_csv_formulas(runs.to_pandas())
            target.write(frame.to_csv(index=False, header=index == 0).encode())


def _write_parquet(tables: Iterator[pa.Table], file: BinaryIO) -> None:
    first_table = next(tables)
    with pq.ParquetWriter(file, first_table.schema, compression="zstd") as writer:
        writer.write_table(first_table)
        for runs in tables:
            writer.write_table(runs)
