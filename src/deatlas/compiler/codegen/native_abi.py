"""The one C signature that all evaluators share, so that each kernel is compiled only once.

`int64 evaluate(double *points, int64 count, double *values, int64 *closure)` takes points of the
unit cube, and returns -1, or 0 if its caller must stop. It may read and write up to `PADDING`
extra points. An evaluator's address is that of its closure: the function pointer, then its data.
"""

import ctypes
from functools import cache

import numpy as np
from llvmlite import binding, ir

from deatlas.compiler.codegen.llvm_emitter import DOUBLE, INT64
from deatlas.compiler.numba_internals import cgutils, get_cpu_features, get_cpu_name

PADDING = 32
# The bits of the NaN that marks a point for interpreter fallback: only Python can evaluate it.
FALLBACK_NAN_BITS = 0x7FF8_0000_DEA7_1A50
_EXPONENT_MASK = 0x7FF0_0000_0000_0000
# What the guard has seen in a batch, combined by bitwise or. The marker is itself not finite.
_ALL_FINITE, _HAS_FALLBACK = 0, 3
_LLVM_FUNCTION_TYPE = ir.FunctionType(
    INT64, [DOUBLE.as_pointer(), INT64, DOUBLE.as_pointer(), INT64.as_pointer()]
)
C_FUNCTION_TYPE = ctypes.CFUNCTYPE(
    ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p
)


class Closure:
    """A function pointer, followed by the address of each array or closure that it captures."""

    def __init__(
        self, function_pointer: int, *captures: np.ndarray | Closure, owner: object = None
    ) -> None:
        """Keep `captures` alive, and also `owner`, the object that holds the machine code."""
        addresses = [
            capture.address if isinstance(capture, Closure) else capture.ctypes.data
            for capture in captures
        ]
        self._words, self._references = np.array([function_pointer, *addresses]), (owner, captures)
        self.address: int = self._words.ctypes.data

    def __call__(self, unit_points: np.ndarray, point_count: int, values: np.ndarray) -> int:
        """Evaluate `point_count` points into `values`, and return the function's status."""
        function = C_FUNCTION_TYPE(int(self._words[0]))
        return function(unit_points.ctypes.data, point_count, values.ctypes.data, self.address)


def create_function_builder() -> ir.IRBuilder:
    """Return a builder for the body of `evaluate`, in a new module."""
    function = ir.Function(ir.Module(), _LLVM_FUNCTION_TYPE, "evaluate")
    return ir.IRBuilder(function.append_basic_block())


def emit_closure_call(
    builder: ir.IRBuilder, address: ir.Value, arguments: list[ir.Value]
) -> ir.Value:
    """Emit a call of the closure at `address`, with the `arguments` points, count and values."""
    closure = builder.inttoptr(address, INT64.as_pointer())
    function = builder.inttoptr(builder.load(closure), _LLVM_FUNCTION_TYPE.as_pointer())
    return builder.call(function, [*arguments, closure])


def emit_captured_address(builder: ir.IRBuilder, index: int) -> ir.Value:
    """Emit, inside `evaluate`, a load of the address of its closure's capture `index`."""
    return builder.load(builder.gep(builder.function.args[3], [INT64(1 + index)]))


class NativeFunction:
    """A module's `evaluate`, compiled for the CPU that numba compiles for."""

    def __init__(self, module: ir.Module, referenced_arrays: list[np.ndarray]) -> None:
        """Compile `module`, and keep alive the `referenced_arrays`, which it reads by address."""
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        target = binding.Target.from_triple(binding.get_process_triple())
        machine = target.create_target_machine(get_cpu_name(), get_cpu_features(), jit=True)
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        parsed_module = binding.parse_assembly(str(module))
        passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(2))
        passes.getModulePassManager().run(parsed_module, passes)
        self._engine = binding.create_mcjit_compiler(parsed_module, machine)
        self._referenced_arrays = referenced_arrays
        self._function_pointer: int = self._engine.get_function_address("evaluate")

    def create_closure(self, *captures: np.ndarray | Closure) -> Closure:
        """Return a closure of this function over `captures`."""
        return Closure(self._function_pointer, *captures, owner=self)


def add_fallback_guard(evaluator: Closure, handler: Closure, countdown: np.ndarray) -> Closure:
    """Return a closure that calls `evaluator`, and passes non-finite values to `handler`.

    A batch with `FALLBACK_NAN_BITS` is always passed. Each batch with any non-finite value
    decrements `countdown[0]`, and is passed once that is negative.
    """
    return _compile_fallback_guard().create_closure(evaluator, handler, countdown)


@cache
def _compile_fallback_guard() -> NativeFunction:
    """Compile the machine code of `add_fallback_guard`, once per process."""
    builder = create_function_builder()
    evaluator, handler, countdown = (emit_captured_address(builder, index) for index in range(3))
    arguments = _, point_count, values = list(builder.function.args[:3])
    status = emit_closure_call(builder, evaluator, arguments)
    with builder.if_then(builder.icmp_signed(">=", status, INT64(0)), likely=False):
        builder.ret(status)

    flags_address = cgutils.alloca_once_value(builder, INT64(_ALL_FINITE))
    with cgutils.for_range(builder, point_count) as loop:
        bits = builder.bitcast(builder.load(builder.gep(values, [loop.index])), INT64)
        exponent = builder.and_(bits, INT64(_EXPONENT_MASK))
        is_nonfinite = builder.icmp_unsigned("==", exponent, INT64(_EXPONENT_MASK))
        is_marker = builder.icmp_unsigned("==", bits, INT64(FALLBACK_NAN_BITS))
        flag = builder.select(is_marker, INT64(_HAS_FALLBACK), builder.zext(is_nonfinite, INT64))
        builder.store(builder.or_(builder.load(flags_address), flag), flags_address)
    flags = builder.load(flags_address)
    with builder.if_then(builder.icmp_unsigned("!=", flags, INT64(_ALL_FINITE)), likely=False):
        counter = builder.inttoptr(countdown, INT64.as_pointer())
        previous_count = builder.atomic_rmw("sub", counter, INT64(1), "monotonic")
        is_due = builder.icmp_signed("<=", previous_count, INT64(0))
        has_fallback = builder.icmp_unsigned("==", flags, INT64(_HAS_FALLBACK))
        with builder.if_then(builder.or_(is_due, has_fallback)):
            builder.ret(emit_closure_call(builder, handler, arguments))
    builder.ret(INT64(-1))
    return NativeFunction(builder.module, [])
