"""Ends an optimiser that catches the exception which should end it, as a bare `except:` does."""

import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import CodeType, FrameType

# No debugger, profiler or coverage tool has reserved this one.
_TOOL_ID = 4


class _State(threading.local):
    error: BaseException | None = None
    monitored_codes: tuple[CodeType, ...] = ()


_state = _State()


def _raise_in_loop(code: CodeType, offset: int, destination: int) -> None:
    """Raise the pending error at a backward jump, unless that error is being handled."""
    # A handler of the error may still finish its cleanup.
    if destination < offset and _state.error is not None and sys.exception() is not _state.error:
        raise _state.error


@cache
def _register_monitor() -> None:
    """Register `_raise_in_loop` for the jump events of `sys.monitoring`, once per process."""
    sys.monitoring.use_tool_id(_TOOL_ID, "deatlas")
    sys.monitoring.register_callback(_TOOL_ID, sys.monitoring.events.JUMP, _raise_in_loop)


def force_exit(error: BaseException, frame: FrameType | None) -> None:
    """Raise `error` at each further loop iteration of `frame` and its callers.

    The jump that closes a loop lies outside the `try` statements in its body, so `error` gets out.
    Call it only inside `enforce_termination`.
    """
    _register_monitor()
    _state.error = _state.error or error
    for caller, _ in traceback.walk_stack(frame):
        _state.monitored_codes += (caller.f_code,)
        sys.monitoring.set_local_events(_TOOL_ID, caller.f_code, sys.monitoring.events.JUMP)


@contextmanager
def enforce_termination() -> Iterator[None]:
    """Make Ctrl-C, and any error given to `force_exit`, leave this block whatever catches it."""
    handler = signal.getsignal(signal.SIGINT)
    is_handled = callable(handler) and threading.current_thread() is threading.main_thread()

    def handle_interrupt(number: int, frame: FrameType | None) -> None:
        try:
            handler(number, frame)  # type: ignore[operator, misc]
        except BaseException as error:
            force_exit(error, frame)
            raise

    try:
        if is_handled:
            signal.signal(signal.SIGINT, handle_interrupt)
        yield
    finally:
        if is_handled:
            signal.signal(signal.SIGINT, handler)
        error, _state.error = _state.error, None
        codes, _state.monitored_codes = _state.monitored_codes, ()
        for code in codes:
            sys.monitoring.set_local_events(_TOOL_ID, code, sys.monitoring.events.NO_EVENTS)
        if error is not None:
            raise error
