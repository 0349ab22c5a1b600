"""A clock that counts evaluations, so that a tuning does not depend on the machine's load."""

import threading
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

import deatlas
from deatlas.tuning.clock import Clock, active_clock
from deatlas.utils.progress import override_variable


@dataclass
class EvaluationClock(Clock):
    """Advances by a fixed time for each evaluation in Python, and another for each compiled one."""

    python_seconds: float = 2e-4
    compiled_seconds: float = 4e-7
    elapsed_seconds: float = 0.0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def get_time(self) -> float:
        return self.elapsed_seconds

    def record_evaluations(self, evaluation_count: int, is_compiled: bool) -> None:
        with self._lock:
            self.elapsed_seconds += evaluation_count * self.estimate_evaluation_seconds(
                0, is_compiled
            )

    def estimate_evaluation_seconds(self, measured_seconds: float, is_compiled: bool) -> float:
        return self.compiled_seconds if is_compiled else self.python_seconds


def use_evaluation_clock(clock: EvaluationClock | None = None) -> AbstractContextManager[None]:
    """Return a context in which tunings run on `clock`, by default a new `EvaluationClock`."""
    return override_variable(active_clock, clock or EvaluationClock())


def tune_reproducibly(*arguments, clock=None, time_limit=6, **options) -> deatlas.Tuning:
    """Call `deatlas.tune` on an evaluation clock and one core, which is deterministic."""
    with use_evaluation_clock(clock):
        return deatlas.tune(*arguments, time_limit=time_limit, cores=1, progress=False, **options)
