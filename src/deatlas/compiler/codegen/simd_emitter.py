"""Compilation of a program for the CPU, with one point in each SIMD lane."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np
from llvmlite import ir

from deatlas.compiler.codegen.llvm_emitter import (
    DOUBLE,
    INT32,
    INT64,
    TABLE_ELEMENT_TYPES,
    Emitter,
    emit_external_call,
    emit_shuffle,
    emit_vector_broadcast,
    emit_vector_load,
)
from deatlas.compiler.codegen.loop_fusion import build_schedule
from deatlas.compiler.codegen.native_abi import (
    FALLBACK_NAN_BITS,
    Closure,
    NativeFunction,
    create_function_builder,
    emit_captured_address,
)
from deatlas.compiler.ir.program import MAX_ELEMENTS, Program, UntraceableError
from deatlas.compiler.numba_internals import cgutils, get_cpu_features

# Points are transposed in square blocks of this side length.
_BLOCK_SIZE = 8
_MAX_STACK_BYTES = 2**16
_MAX_CACHED_TABLE_BYTES = 2**20
# A short table inside the code lets LLVM fold it into an unrolled loop.
_MAX_INLINE_TABLE_SIZE = 256


class SimdEmitter(Emitter):
    """Emits a program on vectors of `lane_count` float64 values."""

    def __init__(self, builder: ir.IRBuilder, program: Program, lane_count: int) -> None:
        super().__init__(
            builder, program, ir.VectorType(DOUBLE, lane_count), ir.VectorType(INT64, lane_count)
        )
        self.lane_count = lane_count
        self.referenced_arrays: list[np.ndarray] = []
        """The arrays that the code reads by address, which must outlive it."""

    def emit_exact_function(self, name: str, operands: list[ir.Value]) -> ir.Value:
        return emit_external_call(self.builder, f"llvm.{name}.v{self.lane_count}f64", operands)

    def emit_library_call(self, name: str, operands: list[ir.Value]) -> ir.Value:
        return self._emit_masked_call(name, operands[0], INT64(2**self.lane_count - 1), operands)

    def emit_patch(
        self, name: str, value: ir.Value, condition: ir.Value, operands: list[ir.Value]
    ) -> ir.Value:
        builder = self.builder
        lane_mask = builder.zext(builder.bitcast(condition, ir.IntType(self.lane_count)), INT64)
        result = cgutils.alloca_once_value(builder, value)
        with builder.if_then(builder.icmp_unsigned("!=", lane_mask, INT64(0)), likely=False):
            builder.store(self._emit_masked_call(name, value, lane_mask, operands), result)
        return builder.load(result)

    @cached_property
    def _call_buffer(self) -> ir.Value:
        """Stack memory for the result and up to two operands of `_emit_masked_call`."""
        return cgutils.alloca_once(self.builder, self.float_type, size=3, zfill=False)

    def _emit_masked_call(
        self, name: str, value: ir.Value, lane_mask: ir.Value, operands: list[ir.Value]
    ) -> ir.Value:
        """Emit `value`, with `name(*operands)` in each lane whose bit is set in `lane_mask`."""
        builder, buffer = self.builder, self._call_buffer
        for index, vector in enumerate([value, *operands]):
            builder.store(vector, builder.gep(buffer, [INT64(index)]))
        scalars = builder.bitcast(buffer, DOUBLE.as_pointer())
        builder.call(self._define_lane_loop(name, len(operands)), [scalars, lane_mask])
        return builder.load(buffer)

    def _define_lane_loop(self, name: str, operand_count: int) -> ir.Function:
        """Return the LLVM function that calls `name` on the masked lanes of `_call_buffer`."""
        module, symbol = self.builder.module, f"{name}.lanes"
        if symbol in module.globals:
            return module.globals[symbol]
        function_type = ir.FunctionType(ir.VoidType(), [DOUBLE.as_pointer(), INT64])
        function = ir.Function(module, function_type, symbol)
        function.linkage = "private"
        function.attributes.add("noinline")
        builder, (scalars, lane_mask) = ir.IRBuilder(function.append_basic_block()), function.args
        with cgutils.for_range(builder, INT64(self.lane_count)) as loop:
            result_address = builder.gep(scalars, [loop.index])
            with builder.if_then(builder.trunc(builder.lshr(lane_mask, loop.index), ir.IntType(1))):
                operands = [
                    builder.load(
                        builder.gep(result_address, [INT64(self.lane_count * (index + 1))])
                    )
                    for index in range(operand_count)
                ]
                builder.store(emit_external_call(builder, name, operands), result_address)
        builder.ret_void()
        return function

    def emit_lookup(self, table: ir.Value, index: ir.Value) -> ir.Value:
        result = self.float_type(ir.Undefined)
        for lane in map(INT32, range(self.lane_count)):
            entry = super().emit_lookup(table, self.builder.extract_element(index, lane))
            result = self.builder.insert_element(result, entry, lane)
        return result

    def emit_broadcast(self, scalar: ir.Value) -> ir.Value:
        return emit_vector_broadcast(self.builder, scalar, self.float_type)

    def emit_table(self, values: np.ndarray) -> ir.Value:
        """Emit a pointer to `values`: inlined if short, else kept in `referenced_arrays`."""
        if values.size <= _MAX_INLINE_TABLE_SIZE:
            return super().emit_table(values)
        self.referenced_arrays.append(values)
        pointer_type = TABLE_ELEMENT_TYPES[values.dtype.char].as_pointer()
        return self.builder.inttoptr(INT64(values.ctypes.data), pointer_type)

    def emit_parameter_table(self) -> ir.Value:
        """Emit a pointer to the parameters, which are the closure's first capture."""
        return self.builder.inttoptr(emit_captured_address(self.builder, 0), DOUBLE.as_pointer())

    def emit_transpose(self, source: ir.Value, destination: ir.Value) -> None:
        """Read `lane_count` consecutive points at `source`, and store a vector per coordinate."""
        builder, arity, lane_count = self.builder, self.program.arity, self.lane_count

        def emit_load(offset: ir.Value, count: int) -> ir.Value:
            address = builder.gep(source, [offset])
            return emit_vector_load(builder, address, ir.VectorType(DOUBLE, count))

        if arity <= 4:
            points = emit_load(INT64(0), lane_count * arity)
            for index in range(arity):
                lane_indices = range(index, lane_count * arity, arity)
                vector = emit_shuffle(builder, points, points, lane_indices)
                builder.store(vector, builder.gep(destination, [INT64(index)]), align=8)
            return
        loop = cgutils.for_range_slice(builder, INT64(0), INT64(arity), INT64(_BLOCK_SIZE))
        with loop as (first_coordinate, _):
            blocks = []
            for first_lane in range(0, lane_count, _BLOCK_SIZE):
                lanes = (min(first_lane + row, lane_count - 1) for row in range(_BLOCK_SIZE))
                offsets = (builder.add(first_coordinate, INT64(lane * arity)) for lane in lanes)
                rows = [emit_load(offset, _BLOCK_SIZE) for offset in offsets]
                blocks.append(_emit_block_transpose(builder, rows))
            for index, parts in enumerate(zip(*blocks, strict=True)):
                address = builder.gep(destination, [builder.add(first_coordinate, INT64(index))])
                padded = _emit_concatenation(builder, parts)
                vector = emit_shuffle(builder, padded, padded, range(lane_count))
                builder.store(vector, address, align=8)


def _emit_concatenation(builder: ir.IRBuilder, vectors: Sequence[ir.Value]) -> ir.Value:
    """Emit the concatenation of `vectors`, whose count is a power of 2."""
    if len(vectors) == 1:
        return vectors[0]
    middle = len(vectors) // 2
    first = _emit_concatenation(builder, vectors[:middle])
    second = _emit_concatenation(builder, vectors[middle:])
    return emit_shuffle(builder, first, second, range(2 * first.type.count))


def _emit_block_transpose(builder: ir.IRBuilder, rows: list[ir.Value]) -> list[ir.Value]:
    """Transpose the square block `rows`, by swapping off-diagonal blocks of side 1, 2 and 4."""
    for side in (1, 2, 4):
        upper_lanes = [i + _BLOCK_SIZE - side if i & side else i for i in range(_BLOCK_SIZE)]
        for upper_row in (row for row in range(_BLOCK_SIZE) if not row & side):
            pair = rows[upper_row], rows[upper_row + side]
            rows[upper_row] = emit_shuffle(builder, *pair, upper_lanes)
            rows[upper_row + side] = emit_shuffle(builder, *pair, [i + side for i in upper_lanes])
    return rows


def _get_register_width() -> int:
    """Return the float64 count of a vector register: 8 with AVX-512, otherwise 4.

    On ARM, those 4 values occupy two registers.
    """
    return 8 if "+avx512f" in get_cpu_features() else 4


def _select_lane_count(program: Program, slot_count: int) -> int:
    """Return the SIMD lane count from `program`'s length, arity and `slot_count` stored vectors.

    Several registers at once hide the latency of long dependency chains, until registers run out.
    """
    if len(program.instructions) >= 1500:
        return _BLOCK_SIZE
    if not any(instruction.length for instruction in program.instructions):
        return 4 * _get_register_width() if program.arity <= 4 else _BLOCK_SIZE
    return 4 * _get_register_width() if slot_count <= 128 else 2 * _BLOCK_SIZE


@dataclass(frozen=True)
class _ProgramKey:
    """A cache key that is equal for programs that differ only in their parameters."""

    code: tuple[object, ...]
    program: Program = field(compare=False)


def compile_simd(program: Program, narrow: bool = False) -> Closure:
    """Return an evaluator of `program` with the signature that `native_abi` describes.

    With `narrow`, it processes only one register's worth of points at a time.

    Raises:
        UntraceableError: If the program's intermediate values need too much memory.
    """
    compile_program: Callable[[_ProgramKey, bool], NativeFunction]
    if program.parameters.size:
        compile_program = _compile_suite_program
    elif sum(table.nbytes for table in program.tables.values()) <= _MAX_CACHED_TABLE_BYTES:
        compile_program = _compile_user_program
    else:
        compile_program = _compile_program  # a cache would keep a copy of the user's data
    function = compile_program(_ProgramKey(program.code, program), narrow)
    return function.create_closure(program.parameters)


def _compile_program(key: _ProgramKey, narrow: bool) -> NativeFunction:
    """Compile the loop that evaluates `key.program` on a batch of points."""
    program = key.program
    padded_arity = -(-program.arity // _BLOCK_SIZE) * _BLOCK_SIZE
    scratch_size = build_schedule(program).scratch_size
    if (slot_count := padded_arity + scratch_size) > MAX_ELEMENTS:
        raise UntraceableError(f"{slot_count:,} intermediate values (limit {MAX_ELEMENTS:,})")
    lane_count = _get_register_width() if narrow else _select_lane_count(program, slot_count)
    builder = create_function_builder()
    points, point_count, values = builder.function.args[:3]
    emitter, byte_count = SimdEmitter(builder, program, lane_count), 8 * lane_count * slot_count
    vector_type, uses_heap = emitter.float_type, byte_count > _MAX_STACK_BYTES
    if uses_heap:
        arguments, pointer_type = [INT64(64), INT64(byte_count)], vector_type.as_pointer()
        coordinates = emit_external_call(builder, "aligned_alloc", arguments, pointer_type)
        with builder.if_then(cgutils.is_null(builder, coordinates), likely=False):
            builder.ret(INT64(0))
        scratch = builder.gep(coordinates, [INT64(padded_arity)])
    else:
        coordinates = cgutils.alloca_once(builder, vector_type, size=padded_arity, zfill=False)
        scratch = cgutils.alloca_once(builder, vector_type, size=scratch_size + 1, zfill=False)

    with cgutils.for_range_slice(builder, INT64(0), point_count, INT64(lane_count)) as (start, _):
        source = builder.gep(points, [builder.mul(start, INT64(program.arity))])
        emitter.emit_transpose(source, coordinates)
        result, needs_fallback = emitter.emit_program(coordinates, scratch)
        if needs_fallback is not None:
            marker = builder.bitcast(emitter.integer_type(FALLBACK_NAN_BITS), vector_type)
            result = builder.select(needs_fallback, marker, result)
        destination = builder.bitcast(builder.gep(values, [start]), vector_type.as_pointer())
        builder.store(result, destination, align=8)
    if uses_heap:
        emit_external_call(builder, "free", [coordinates], ir.VoidType())
    builder.ret(INT64(-1))
    return NativeFunction(builder.module, emitter.referenced_arrays)


_compile_user_program = lru_cache(maxsize=16)(_compile_program)
# Enough for the 24 factors of MA-BBOB at each of its dimensions, narrow and wide.
_compile_suite_program = lru_cache(maxsize=2048)(_compile_program)
