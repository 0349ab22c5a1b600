"""Calls from machine code back into Python, through which no exception can propagate."""

import ctypes
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

import numba
import numpy as np

from deatlas.compiler.codegen.native_abi import C_FUNCTION_TYPE, Closure


class _ThreadState(threading.local):
    pending_error: BaseException | None = None


_thread_state = _ThreadState()


class Callback(Closure):
    """An evaluator that calls `fill_values(unit_points, values)` on the caller's own memory."""

    def __init__(self, fill_values: Callable[[np.ndarray, np.ndarray], None], arity: int) -> None:
        self._fill_values, self._arity = fill_values, arity
        function = C_FUNCTION_TYPE(self._handle_call)
        super().__init__(ctypes.cast(function, ctypes.c_void_p).value or 0, owner=function)

    def _handle_call(
        self, points_address: int, point_count: int, values_address: int, closure_address: int
    ) -> int:
        """Call `fill_values`, storing any exception. Return 0 if one is pending, else -1."""
        try:
            shape = point_count, self._arity
            self._fill_values(
                numba.carray(ctypes.c_void_p(points_address), shape, np.float64),
                numba.carray(ctypes.c_void_p(values_address), point_count, np.float64),
            )
        except BaseException as error:
            _thread_state.pending_error = error
        return -1 if _thread_state.pending_error is None else 0


def _handle_sigint(signal_number: int, frame: FrameType | None) -> None:
    """Raise `KeyboardInterrupt`, or store it as the pending error inside `_handle_call`."""
    # A signal that came during machine code is raised on entry to `_handle_call`, before its `try`.
    if frame is None or frame.f_code is not Callback._handle_call.__code__:
        raise KeyboardInterrupt
    _thread_state.pending_error = KeyboardInterrupt()


@contextmanager
def reraise_callback_errors() -> Iterator[None]:
    """Re-raise at the block's end any exception or Ctrl-C that a `Callback` stored in it."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    sets_handler = is_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    try:
        if sets_handler:
            signal.signal(signal.SIGINT, _handle_sigint)
        yield
    finally:
        if sets_handler:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        error, _thread_state.pending_error = _thread_state.pending_error, None
        # It is the cause of any exception that the machine code itself has raised.
        if error is not None:
            raise error from error.__cause__
