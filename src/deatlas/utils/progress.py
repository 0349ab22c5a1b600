"""Progress reporting for long work, through callbacks that can also cancel it."""

import _thread
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from tqdm import tqdm

is_enabled: ContextVar[bool] = ContextVar("is_enabled", default=False)
# Called with the amount of work just done. It may raise, to cancel the work.
progress_callback: ContextVar[Callable[[float], None]] = ContextVar(
    "progress_callback", default=lambda _: None
)
# Called by a slow evaluator several times a second. It may raise too.
heartbeat_callback: ContextVar[Callable[[], None]] = ContextVar(
    "heartbeat_callback", default=lambda: None
)


class _Bar(tqdm):
    """A tqdm bar with a thread lock, since tqdm's own lock starts a resource tracker process."""


_Bar.set_lock(threading.RLock())


@contextmanager
def override_variable[Value](variable: ContextVar[Value], value: Value) -> Iterator[None]:
    """Set a context variable to `value` inside the block."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def suspend_counting() -> AbstractContextManager[None]:
    """Return a context in which work does not advance the bar, but can still be cancelled."""
    callback = progress_callback.get()
    return override_variable(progress_callback, lambda _: callback(0))


def log_note(note: str) -> None:
    """Print `note` to standard error, above the bar, if progress is enabled."""
    if is_enabled.get():
        _Bar.write(note, file=sys.stderr)


@contextmanager
def track_phase(description: str, total: float | None = None) -> Iterator[None]:
    """Show a progress bar, or a clock if `total` is None, and resend any dropped Ctrl-C."""
    with _preserve_interrupts(), _show_bar(description, total):
        yield


@contextmanager
def _preserve_interrupts() -> Iterator[None]:
    """Resend a Ctrl-C that Python drops because it arrives in one of LLVM's callbacks."""
    previous_hook, timers = sys.unraisablehook, []

    def resend_interrupt(unraisable: sys.UnraisableHookArgs) -> None:
        if unraisable.exc_type is KeyboardInterrupt:
            timers.append(threading.Timer(0.01, _thread.interrupt_main))
            timers[-1].start()
        else:
            previous_hook(unraisable)

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    sys.unraisablehook = resend_interrupt
    try:
        yield
    finally:
        sys.unraisablehook = previous_hook
        # The callback's work is missing, so numba may have failed before the signal came again.
        if timers:
            timers[-1].cancel()
            raise KeyboardInterrupt from None


@contextmanager
def _show_bar(description: str, total: float | None) -> Iterator[None]:
    """Inside the block, route `progress_callback` to a bar that a thread refreshes, if enabled."""
    if not is_enabled.get():
        with override_variable(progress_callback, lambda _: None):
            yield
        return
    bar_format = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}, at most {remaining} left"
    bar = _Bar(
        total=total,
        desc=description,
        bar_format=bar_format if total else "{desc}: {elapsed}",
        mininterval=0.2 if sys.stderr.isatty() else 2,
        miniters=0,
        smoothing=0,
        delay=1,
        leave=False,
    )
    finished = threading.Event()

    def advance(amount: float) -> None:
        with bar.get_lock():
            bar.update(min(amount, total - bar.n) if total else 0)

    def refresh_periodically() -> None:
        while not finished.wait(0.5):
            advance(0)

    refresh_thread = threading.Thread(target=refresh_periodically, daemon=True)
    refresh_thread.start()
    try:
        with override_variable(progress_callback, advance):
            yield
    finally:
        finished.set()
        refresh_thread.join()
        bar.close()


def format_duration(seconds: float) -> str:
    """Return `seconds` in the largest unit of which there are at least two."""
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{int(seconds) + 1} s"
