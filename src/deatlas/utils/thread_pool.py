"""A thread pool that Ctrl-C ends, even inside an infinite loop of the user's."""

import ctypes
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import TracebackType

_RETRY_SECONDS = 0.05
_interruptible_threads: list[threading.Thread] = []


class _Cancellation(BaseException):
    """Cancels a thread's work. It is not an `Exception`, so users' handlers rarely catch it."""


@contextmanager
def allow_interruption() -> Iterator[None]:
    """Let a pool raise an exception anywhere in this block, which runs the user's Python code.

    Other work checks for cancellation itself, and machine code could not pass the exception on.
    """
    thread = threading.current_thread()
    _interruptible_threads.append(thread)
    try:
        yield
    finally:
        _interruptible_threads.remove(thread)


class CancellingThreadPool(ThreadPoolExecutor):
    """Passes Ctrl-C on to the threads that are inside `allow_interruption`."""

    def __init__(self, thread_count: int) -> None:
        threads: list[threading.Thread] = []
        super().__init__(
            thread_count, initializer=lambda: threads.append(threading.current_thread())
        )
        self._started_threads = threads

    def __exit__(
        self,
        error_class: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        """Shut down the pool: wait for its work, or after Ctrl-C interrupt the threads."""
        try:
            # After an ordinary error the process goes on, so its work is left to end cleanly.
            self.shutdown(wait=error is None or isinstance(error, Exception))
        finally:
            self._interrupt_threads()

    def _interrupt_threads(self) -> None:
        """Cancel pending work, and raise `_Cancellation` in interruptible threads until all end."""
        self.shutdown(wait=False, cancel_futures=True)
        while running := [thread for thread in self._started_threads if thread.is_alive()]:
            running[0].join(_RETRY_SECONDS)
            for thread in set(running).intersection(_interruptible_threads):
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread.ident or 0), ctypes.py_object(_Cancellation)
                )
