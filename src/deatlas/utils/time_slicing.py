"""Sizing of kernel calls by time, since Python can neither interrupt nor observe machine code."""

import sys
import time
from collections.abc import Callable, Iterator

# Long computations return to Python this often, to report progress and to handle Ctrl-C.
POLL_INTERVAL_SECONDS = 0.2


def generate_slice_sizes(
    target_seconds: float = POLL_INTERVAL_SECONDS,
    initial_size: int = 1,
    max_growth: int = 16,
    max_size: int = sys.maxsize,
    clock: Callable[[], float] = time.perf_counter,
) -> Iterator[int]:
    """Yield step counts without end, each scaled so that its steps take `target_seconds`.

    The time from one `next` call to the following one counts as the duration of a slice.

    Args:
        target_seconds: The desired duration of a slice.
        initial_size: The first step count.
        max_growth: The largest ratio of a step count to the previous one. The duration of a short
            slice is an unreliable estimate.
        max_size: The largest step count.
        clock: Returns the current time in seconds.
    """
    size = initial_size
    while True:
        start_time = clock()
        yield size
        elapsed_seconds = max(clock() - start_time, target_seconds / max_growth)
        size = max(1, min(max_size, int(size * (target_seconds / elapsed_seconds))))
