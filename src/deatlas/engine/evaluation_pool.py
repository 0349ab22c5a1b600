"""Parallel evaluation: threads for machine code, and worker processes for Python code."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack
from contextvars import copy_context
from types import TracebackType
from typing import Self

from deatlas.compiler.runtime.compiled_objective import CompiledObjective
from deatlas.utils.errors import WorkerError
from deatlas.utils.thread_pool import CancellingThreadPool


class EvaluationPool:
    """A context manager that runs operations which evaluate `objectives` on `core_count` cores."""

    def __init__(self, core_count: int, objectives: Sequence[CompiledObjective] = ()) -> None:
        self.core_count, self._objectives = core_count, objectives
        self._threads, self._workers = CancellingThreadPool(core_count), ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        error_class: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            # The workers end first, which frees the threads that wait for them.
            self._workers.close()
        finally:
            self._threads.__exit__(error_class, error, traceback)

    def set_objectives(self, objectives: Sequence[CompiledObjective]) -> None:
        """Replace the objectives, as after a mismatch, and stop the previous ones' workers."""
        self._workers.close()
        self._objectives = objectives

    def start_workers(self, min_evaluation_seconds: float = 0) -> str | None:
        """Start workers for the slow uncompiled objectives. Return a failure reason, or None.

        Args:
            min_evaluation_seconds: An objective that is at least this fast gets no workers.

        Returns:
            None, or why an objective must stay in this process, such as "is noisy". The objectives
            after it get no workers either.
        """
        for objective in self._objectives:
            is_slow = objective.evaluation_seconds > min_evaluation_seconds
            if self.core_count > 1 and is_slow and not objective.supports_threads:
                try:
                    self._workers.enter_context(objective.use_workers(self.core_count))
                except WorkerError as error:
                    return str(error)
        return None

    @property
    def thread_count(self) -> int:
        """The number of operations that `map` would now run concurrently."""
        is_parallel = all(objective.supports_threads for objective in self._objectives)
        return self.core_count if is_parallel else 1

    def map[Item, Result](
        self, operation: Callable[[Item], Result], items: Iterable[Item]
    ) -> Generator[Result]:
        """Yield `operation(item)` for each of `items`, in order.

        Each call gets a copy of the caller's context variables, and runs on the caller's thread if
        `thread_count` is 1. Closing the generator cancels the calls that have not started.
        """
        context = copy_context()
        map_items = self._threads.map if self.thread_count > 1 else map
        yield from map_items(lambda item: context.copy().run(operation, item), items)
