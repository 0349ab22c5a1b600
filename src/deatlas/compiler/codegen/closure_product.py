"""The product of two evaluators, as a closure over both that needs no compilation of its own."""

from functools import cache

import numpy as np

from deatlas.compiler.codegen.llvm_emitter import DOUBLE, INT64
from deatlas.compiler.codegen.native_abi import (
    PADDING,
    Closure,
    NativeFunction,
    create_function_builder,
    emit_captured_address,
    emit_closure_call,
)
from deatlas.compiler.numba_internals import cgutils

# The second evaluator writes this many values at a time to the stack.
_CHUNK_SIZE = 8 * PADDING


def multiply_closures(left: Closure, right: Closure, arity: int) -> Closure:
    """Return an evaluator of `left` times `right`, on points of `arity` coordinates.

    Neither may mark points for interpreter fallback, since a product need not keep a NaN's bits.
    """
    return _compile_multiplication().create_closure(left, right, np.array([arity], np.int64))


@cache
def _compile_multiplication() -> NativeFunction:
    """Compile the evaluator that multiplies the results of two captured closures."""
    builder = create_function_builder()
    left, right, arity_address = (emit_captured_address(builder, index) for index in range(3))
    points, point_count, values = builder.function.args[:3]
    arity = builder.load(builder.inttoptr(arity_address, INT64.as_pointer()))
    buffer = cgutils.alloca_once(builder, DOUBLE, size=_CHUNK_SIZE + PADDING, zfill=False)
    chunk_size = INT64(_CHUNK_SIZE)
    with cgutils.for_range_slice(builder, INT64(0), point_count, chunk_size) as (start, _):
        remaining_count = builder.sub(point_count, start)
        is_last = builder.icmp_signed("<", remaining_count, chunk_size)
        count = builder.select(is_last, remaining_count, chunk_size)
        chunk_points = builder.gep(points, [builder.mul(start, arity)])
        chunk_values = builder.gep(values, [start])
        for address, destination in ((left, chunk_values), (right, buffer)):
            status = emit_closure_call(builder, address, [chunk_points, count, destination])
            with builder.if_then(builder.icmp_signed(">=", status, INT64(0)), likely=False):
                builder.ret(status)
        with cgutils.for_range(builder, count) as loop:
            value = builder.gep(chunk_values, [loop.index])
            factor = builder.load(builder.gep(buffer, [loop.index]))
            builder.store(builder.fmul(builder.load(value), factor), value)
    builder.ret(INT64(-1))
    return NativeFunction(builder.module, [])
