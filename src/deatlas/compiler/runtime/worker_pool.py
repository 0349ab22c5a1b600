"""Worker processes, each with a copy of an objective function that only Python can run.

A copy is equivalent to the original only if the function has no side effects. So a worker stops its
copy before it writes a file, prints or starts a program, and checks that its state does not change.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from io import BytesIO
from pkgutil import resolve_name
from queue import Empty, SimpleQueue
from types import ModuleType
from typing import IO, NoReturn

import cloudpickle
import numpy as np

from deatlas.compiler.frontend.function_cloning import is_user_code
from deatlas.compiler.objective_function import ObjectiveFunction, skip_activation
from deatlas.utils.errors import WorkerError

# The work that outweighs a round trip to a worker: the first if other threads keep other workers
# busy, and otherwise the second, for each worker.
_MIN_BATCH_SECONDS, _MIN_CHUNK_SECONDS = 2e-4, 1e-3
# A worker waits this many times as long as a check of its state took before the next check.
_STATE_CHECK_INTERVAL_RATIO = 30
_SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"
)
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR
# Prefixes of the names of Python's audit events.
_SIDE_EFFECT_PREFIXES = (
    *("os.exec", "os.fork", "os.link", "os.mkdir", "os.posix_spawn", "os.remove", "os.rename"),
    *("os.rmdir", "os.spawn", "os.symlink", "os.system", "os.truncate"),
    *("shutil.", "socket.", "sqlite3.connect", "subprocess."),
)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: object) -> object:
        """Pickle a ufunc of `scipy.special` by name, and anything else as cloudpickle does."""
        # SciPy's ufuncs name no module, so pickle would take the user's file that imported them.
        if isinstance(value, np.ufunc):
            name = value.__name__
            if getattr(sys.modules.get("scipy.special"), name, None) is value:
                return resolve_name, (f"scipy.special:{name}",)
        return super().reducer_override(value)


def _serialize_function(objective_function: ObjectiveFunction) -> bytes:
    """Pickle `objective_function` with the user's modules by value, in their current state."""
    registered_names = cloudpickle.list_registry_pickle_by_value()
    modules = [module for module in _list_user_modules() if module.__name__ not in registered_names]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        _Pickler(buffer := BytesIO()).dump(
            replace(objective_function, activate_imports=skip_activation)
        )
        return buffer.getvalue()
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _list_user_modules() -> list[ModuleType]:
    return [
        module
        for name, module in list(sys.modules.items())
        if is_user_code(module) and name == module.__name__ and name.split(".")[0] != "deatlas"
    ]


class WorkerPool:
    """Processes that evaluate copies of one objective function."""

    def __init__(
        self,
        objective_function: ObjectiveFunction,
        worker_count: int,
        validation_points: np.ndarray,
    ) -> None:
        """Start `worker_count` processes, and validate each copy at `validation_points`.

        Raises:
            WorkerError: If the function cannot be copied, or a copy is not equivalent to it.
        """
        try:
            with objective_function.evaluation_context():
                pickled_function = _serialize_function(objective_function)
                setup_message = pickle.dumps((sys.path, np.geterr(), pickled_function))
        except Exception:
            raise WorkerError("cannot be copied to another process") from None
        self._function, self.worker_count = objective_function, worker_count
        self._caller_thread_ids: set[int] = set()
        self._idle_processes: SimpleQueue[subprocess.Popen[bytes]] = SimpleQueue()
        self._processes = [
            subprocess.Popen(
                [sys.executable, "-P", "-B", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | _SINGLE_THREAD_ENVIRONMENT,
            )
            for _ in range(worker_count)
        ]
        try:
            for process in self._processes:
                _send_message(process, setup_message)
                _send_message(process, validation_points)
            expected = objective_function.evaluate_unit_points(validation_points)
            for process in self._processes:
                actual = _receive_values(process)
                if not np.allclose(actual, expected, rtol=1e-12, atol=0, equal_nan=True):
                    raise WorkerError("gives other values in another process")
                self._idle_processes.put(process)
        except BaseException:
            self.close()
            raise

    def evaluate(self, unit_points: np.ndarray, evaluation_seconds: float) -> np.ndarray:
        """Return each row's objective value, from idle workers, or locally for a small batch.

        Any thread may call this. `evaluation_seconds` is the expected duration for one row.

        Raises:
            WorkerError: If a copy fails or has a side effect. The pool is then closed.
        """
        batch_seconds = len(unit_points) * evaluation_seconds
        chunk_count = min(len(unit_points), int(batch_seconds / _MIN_CHUNK_SECONDS))
        if threading.current_thread() is not threading.main_thread():
            self._caller_thread_ids.add(threading.get_ident())
        is_parallel = chunk_count >= 2 or len(self._caller_thread_ids) >= 2
        if batch_seconds < _MIN_BATCH_SECONDS or not is_parallel:
            return self._function.evaluate_unit_points(unit_points)
        processes = [self._idle_processes.get()]
        with suppress(Empty):
            while len(processes) < chunk_count:
                processes.append(self._idle_processes.get_nowait())
        try:
            chunks = np.array_split(unit_points, len(processes))
            for process, chunk in zip(processes, chunks, strict=True):
                _send_message(process, chunk)
            return np.concatenate([_receive_values(process) for process in processes])
        except BaseException:
            self.close()  # so that no other caller reads the pending responses
            raise
        finally:
            for process in processes:
                self._idle_processes.put(process)

    def close(self) -> None:
        """Kill the processes and wait for them."""
        for process in self._processes:
            process.kill()
            process.wait()


def _require_pipe(stream: IO[bytes] | None) -> IO[bytes]:
    assert stream is not None
    return stream


def _send_message(process: subprocess.Popen[bytes], message: object) -> None:
    """Pickle `message` to the standard input of `process`, ignoring a closed pipe."""
    # A worker that has exited is detected when its response is read.
    with suppress(OSError):
        _require_pipe(process.stdin).write(pickle.dumps(message))
        _require_pipe(process.stdin).flush()


def _receive_values(process: subprocess.Popen[bytes]) -> np.ndarray:
    """Return the next response of `process`, or raise its failure reason as a `WorkerError`."""
    try:
        response = pickle.load(_require_pipe(process.stdout))
    except EOFError, pickle.UnpicklingError:
        response = "failed in another process"
    if isinstance(response, str):
        raise WorkerError(response)
    return response


class _Worker:
    """The main loop of a worker process, which reads points and writes their values."""

    def __init__(self) -> None:
        """Ignore Ctrl-C, duplicate the two pipes, and redirect standard output to error."""
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent kills its workers
        self._requests, self._responses = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)
        self._is_evaluating = False

    def _send_response(self, response: np.ndarray | str) -> None:
        self._responses.write(pickle.dumps(response))
        self._responses.flush()

    def _abort(self, failure_reason: str) -> NoReturn:
        """Send `failure_reason` and exit, which no `except` in the user's code can prevent."""
        self._send_response(failure_reason)
        os._exit(0)

    def write(self, text: str) -> NoReturn:
        """Abort the worker because the function prints. This object replaces `sys.stdout`."""
        self._abort("prints")

    def _check_audit_event(self, event: str, arguments: tuple[object, ...]) -> None:
        """Abort if the function is about to cause the side effect `event`."""
        if self._is_evaluating:
            flags = arguments[2] if event == "open" else 0
            opens_for_writing = isinstance(flags, int) and flags & _WRITE_FLAGS
            if opens_for_writing or event.startswith(_SIDE_EFFECT_PREFIXES):
                self._abort("writes files or calls other programs")

    def serve_requests(self) -> None:
        """Load the function, and evaluate batches until end of input or a side effect."""
        sys.path[:], error_modes, pickled_function = pickle.loads(pickle.load(self._requests))
        np.seterr(**error_modes)
        function: ObjectiveFunction = pickle.loads(pickled_function)
        initial_state, next_check_time = _serialize_function(function), 0.0
        sys.addaudithook(self._check_audit_event)
        while self._requests.peek(1):
            unit_points = pickle.load(self._requests)
            self._is_evaluating = True
            with redirect_stdout(self):  # type: ignore[type-var]
                values = function.evaluate_unit_points(unit_points)
            self._is_evaluating = False
            if (now := time.monotonic()) >= next_check_time:
                if _serialize_function(function) != initial_state:
                    self._abort("keeps state between calls")
                next_check_time = now + _STATE_CHECK_INTERVAL_RATIO * (time.monotonic() - now)
            self._send_response(values)


if __name__ == "__main__":
    # The parent gets the same error when it calls the function itself, and reports it.
    with suppress(Exception):
        _Worker().serve_requests()
    os._exit(0)
