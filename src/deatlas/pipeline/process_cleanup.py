"""Ensures that no job outlives an interrupted or killed workflow."""

import signal
import threading
import time
from contextlib import suppress
from types import FrameType

import psutil

_POLL_INTERVAL_SECONDS = 0.1


def _kill_children() -> None:
    """Kill all descendants of this process."""
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.kill()


def kill_jobs_on_interrupt() -> None:
    """Install a SIGINT handler in Snakemake's process that kills all its descendants.

    Snakemake would otherwise wait for a job that started too late to receive the signal.
    """

    def kill_children_repeatedly() -> None:
        while True:
            time.sleep(_POLL_INTERVAL_SECONDS)
            _kill_children()

    def handle_interrupt(signal_number: int, frame: FrameType | None) -> None:
        """Start a thread that keeps killing descendants, and raise `KeyboardInterrupt`."""
        threading.Thread(target=kill_children_repeatedly, daemon=True).start()
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, handle_interrupt)


def exit_with_workflow() -> None:
    """Kill this process and its descendants when Snakemake exits; reset SIGINT to default.

    A killed Snakemake cannot stop its jobs, which would go on writing during the next run.
    """

    def kill_after_exit(workflow: psutil.Process) -> None:
        """Wait until `workflow` exits, then kill this process and its descendants."""
        with suppress(psutil.NoSuchProcess):
            while workflow.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_POLL_INTERVAL_SECONDS)
        _kill_children()
        psutil.Process().kill()

    # Snakemake may have started the job through a shell.
    parents = psutil.Process().parents()
    workflow = next((parent for parent in parents if parent.name() != "bash"), parents[-1])
    # Compiled code would delay a KeyboardInterrupt, and all finished work is on disk already.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=kill_after_exit, args=(workflow,), daemon=True).start()
