"""The exceptions that users see as messages, and their conversion to an exit status."""

import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress


class DeatlasError(ValueError):
    """An error that the user can correct. Its message names the cause."""


class ObjectiveError(DeatlasError):
    """The user's function raised, or gave no number."""


class MismatchError(DeatlasError):
    """The user's code contradicted a value at `tile`, so its evaluator has been replaced."""

    def __init__(self, finding: str, tile: tuple[float, ...]) -> None:
        super().__init__(finding)
        self.finding, self.tile = finding, tile


class WorkerError(Exception):
    """A function cannot run in a worker process. The message completes "The function ..."."""


class CompiledOperationError(Exception):
    """An operation has raised in the compiled copy of a user's code, so Python must repeat it."""

    def __init__(self, operation: str, location: str) -> None:
        super().__init__(f"{operation} at {location}")


def format_failure(error: BaseException, file: str) -> str:
    """Return ", line N, raised E: ..." for `error`, with its innermost line in `file`."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == file]
    location = f", line {lines[-1]}," if lines else ""
    return f"{location} raised {type(error).__name__}: {error}"


def retry_on_mismatch[Result](operation: Callable[[], Result]) -> Result:
    """Call `operation` until it returns without `MismatchError`.

    Each mismatch selects a slower backend, and the last one is not validated, so the loop
    terminates.
    """
    while True:
        with suppress(MismatchError):
            return operation()


@contextmanager
def exit_on_error() -> Iterator[None]:
    """End the process with a message, not a traceback, on bad input or a failing disk."""
    try:
        yield
    except BrokenPipeError:
        # A reader such as `head` has closed the pipe, which is not an error.
        sys.exit(141)
    except (DeatlasError, OSError) as error:
        sys.exit(f"deatlas: {error}")
    except KeyboardInterrupt:
        print("deatlas: interrupted", file=sys.stderr)
        sys.exit(130)
