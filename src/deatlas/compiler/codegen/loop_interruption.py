"""Interruption of a user's compiled loop, by Ctrl-C or by the caller's progress callbacks.

Python runs no signal handler while machine code runs. A thread therefore advances a tick counter,
and each loop calls into Python whenever it sees a new value.
"""

import threading
import time
from collections.abc import Callable
from functools import cache

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from deatlas.compiler.codegen.callbacks import Callback
from deatlas.compiler.codegen.llvm_emitter import DOUBLE, INT64
from deatlas.compiler.codegen.native_abi import emit_closure_call
from deatlas.compiler.numba_internals import Signature
from deatlas.utils import progress
from deatlas.utils.time_slicing import POLL_INTERVAL_SECONDS


@cache
def _start_tick_counter() -> np.ndarray:
    """Start the thread that increments the tick counter, and return that one-element array."""
    counter = np.zeros(1, np.int64)

    def count_ticks() -> None:
        while True:
            time.sleep(POLL_INTERVAL_SECONDS)
            counter[0] += 1

    threading.Thread(target=count_ticks, name="deatlas-ticks", daemon=True).start()
    return counter


def _report_heartbeat(*_: np.ndarray) -> None:
    """Call the heartbeat and progress callbacks, either of which may raise to cancel."""
    progress.heartbeat_callback.get()()
    progress.progress_callback.get()(0)


_HEARTBEAT = Callback(_report_heartbeat, 1)


def emit_tick_count(builder: ir.IRBuilder) -> ir.Value:
    """Emit a load of the tick counter, atomic so that LLVM keeps it inside a loop."""
    address = INT64(_start_tick_counter().ctypes.data).inttoptr(INT64.as_pointer())
    return builder.load_atomic(address, "monotonic", 8, typ=INT64)


def emit_poll(builder: ir.IRBuilder) -> ir.Value:
    """Emit a call of the heartbeat callbacks, giving true if an exception is then pending."""
    unused = INT64(_HEARTBEAT.address).inttoptr(DOUBLE.as_pointer())
    status = emit_closure_call(builder, INT64(_HEARTBEAT.address), [unused, INT64(0), unused])
    return builder.icmp_signed(">=", status, INT64(0))


# `emit_poll`, for compiled code.
@intrinsic
def is_interrupted(typing_context: object) -> tuple[Signature, Callable[..., ir.Value]]:
    return types.boolean(), lambda context, builder, *_: emit_poll(builder)
