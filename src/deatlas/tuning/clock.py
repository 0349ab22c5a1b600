"""The clock that ends the phases of a tuning, which tests replace with an evaluation counter."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field


class Clock:
    """Wall-clock time. A subclass may derive its time from `record_evaluations` instead."""

    def get_time(self) -> float:
        """Return the seconds since an arbitrary origin."""
        return time.monotonic()

    def record_evaluations(self, evaluation_count: int, is_compiled: bool) -> None:
        """Do nothing. A subclass advances its time by `evaluation_count` evaluations."""

    def estimate_evaluation_seconds(self, measured_seconds: float, is_compiled: bool) -> float:
        """Return this clock's time for an evaluation that takes `measured_seconds` of wall time."""
        return measured_seconds


active_clock: ContextVar[Clock] = ContextVar("active_clock", default=Clock())  # noqa: B039


@dataclass
class Stopwatch:
    """The seconds that count towards `time_limit`. It outlasts a restart after a mismatch."""

    time_limit: float
    elapsed_seconds: float = 0.0
    clock: Clock = field(default_factory=active_clock.get)

    @property
    def remaining_seconds(self) -> float:
        return self.time_limit - self.elapsed_seconds

    @contextmanager
    def measure_block(self) -> Iterator[None]:
        """Add the duration of the block to `elapsed_seconds`.

        A block that a mismatch ends is not counted, since it has compiled the objective again.
        """
        start_time = self.clock.get_time()
        yield
        self.elapsed_seconds += self.clock.get_time() - start_time
