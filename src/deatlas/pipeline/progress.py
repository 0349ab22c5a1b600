"""Periodic reports of the time that a workflow's sweeps still need."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

from tqdm import tqdm

_INTERVAL_SECONDS = 10


def start_progress_reports(outputs: list[Path], log: Callable[[str], None]) -> None:
    """Log from a background thread how many of `outputs` are written, until all are."""
    threading.Thread(target=_report_progress, args=(outputs, log), daemon=True).start()


def _is_modified_after(path: Path, timestamp: float) -> bool:
    try:
        return path.stat().st_mtime > timestamp
    except FileNotFoundError:
        return False


def _report_progress(outputs: list[Path], log: Callable[[str], None]) -> None:
    """Log the count of written `outputs` and the remaining time, until all are written."""
    start_time, pending = time.time(), outputs
    while pending:
        time.sleep(_INTERVAL_SECONDS)
        pending = [path for path in pending if not _is_modified_after(path, start_time)]
        log(
            tqdm.format_meter(
                len(outputs) - len(pending),
                len(outputs),
                time.time() - start_time,
                bar_format="Sweeps: {n} of {total} jobs done in {elapsed}, {remaining} left",
            )
        )
