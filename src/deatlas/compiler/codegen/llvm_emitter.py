"""Emission of a program as LLVM IR, on SIMD vectors for a CPU or on scalars for a GPU."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from llvmlite import ir

from deatlas.compiler.codegen.loop_fusion import RELOADED_OPERATIONS, build_schedule
from deatlas.compiler.frontend.element_references import OFFSET_MASK, SOURCE_SHIFT
from deatlas.compiler.ir.program import Instruction, Program
from deatlas.compiler.numba_internals import cgutils

DOUBLE, INT64, INT32 = ir.DoubleType(), ir.IntType(64), ir.IntType(32)
# Keyed by `dtype.char`.
TABLE_ELEMENT_TYPES = {"d": DOUBLE, "i": INT32}
_ARITHMETIC_OPCODES = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
_IDENTITY_ELEMENTS = {"add": 0.0, "multiply": 1.0, "minimum": math.inf, "maximum": -math.inf}


class _Iteration(NamedTuple):
    """The counters of a loop. It runs over rows of equal width, which a reduction may sum."""

    flat_index: ir.Value
    row: ir.Value
    column: ir.Value
    row_width: int


def emit_external_call(
    builder: ir.IRBuilder,
    name: str,
    operands: Sequence[ir.Value],
    result_type: ir.Type | None = None,
) -> ir.Value:
    """Emit a call of the external function `name`, declaring it on first use.

    The default `result_type` is the type of the first operand.
    """
    operand_types = [operand.type for operand in operands]
    function_type = ir.FunctionType(result_type or operand_types[0], operand_types)
    function = builder.module.globals.get(name) or ir.Function(builder.module, function_type, name)
    return builder.call(function, operands)


def emit_shuffle(
    builder: ir.IRBuilder, first: ir.Value, second: ir.Value, lane_indices: Sequence[int]
) -> ir.Value:
    """Emit the vector of the lanes `lane_indices` of the concatenated `first` and `second`."""
    mask = ir.VectorType(INT32, len(lane_indices))(list(lane_indices))
    return builder.shuffle_vector(first, second, mask)


def emit_vector_broadcast(
    builder: ir.IRBuilder, scalar: ir.Value, vector_type: ir.VectorType
) -> ir.Value:
    """Emit a vector of `vector_type` with `scalar` in every lane."""
    vector = builder.insert_element(vector_type(ir.Undefined), scalar, INT32(0))
    return emit_shuffle(builder, vector, vector, [0] * vector_type.count)


def emit_vector_load(
    builder: ir.IRBuilder, address: ir.Value, vector_type: ir.VectorType, alignment: int = 8
) -> ir.Value:
    """Emit a load of `vector_type` from `address`, a multiple of `alignment` bytes."""
    return builder.load(builder.bitcast(address, vector_type.as_pointer()), align=alignment)


class Emitter(ABC):
    """The part of code generation that all targets share.

    No fast-math flag is set, so that LLVM keeps every rounding.
    """

    def __init__(
        self, builder: ir.IRBuilder, program: Program, float_type: ir.Type, integer_type: ir.Type
    ) -> None:
        """`float_type` is the type of each value, and `integer_type` that of its bit pattern."""
        self.builder, self.program = builder, program
        self.float_type, self.integer_type = float_type, integer_type
        self.schedule = build_schedule(program)
        # Both are keyed by instruction index.
        self._scalar_values: dict[int, ir.Value] = {}
        self._table_pointers: dict[int, ir.Value] = {}

    @abstractmethod
    def emit_exact_function(self, name: str, operands: list[ir.Value]) -> ir.Value:
        """Emit one of the correctly rounded functions fma, sqrt, fabs, floor and rint."""

    @abstractmethod
    def emit_library_call(self, name: str, operands: list[ir.Value]) -> ir.Value:
        """Emit a call of the C math library's function `name`."""

    @abstractmethod
    def emit_patch(
        self, name: str, value: ir.Value, condition: ir.Value, operands: list[ir.Value]
    ) -> ir.Value:
        """Emit `value`, replaced by the library's `name(*operands)` where `condition` holds."""

    def emit_lookup(self, table: ir.Value, index: ir.Value) -> ir.Value:
        """Emit a load of `table[index]` in each lane."""
        return self.builder.load(self.builder.gep(table, [index]))

    def emit_broadcast(self, scalar: ir.Value) -> ir.Value:
        """Emit a value of `float_type` with `scalar` in every lane."""
        return scalar

    def emit_arithmetic(self, operation: str, operands: list[ir.Value]) -> ir.Value:
        """Emit an addition, subtraction, multiplication or division."""
        return getattr(self.builder, _ARITHMETIC_OPCODES[operation])(*operands)

    def emit_table(self, values: np.ndarray) -> ir.Value:
        """Emit a pointer to constant memory that holds `values`."""
        module, content = self.builder.module, cgutils.make_bytearray(values.tobytes())
        table = ir.GlobalVariable(module, content.type, module.get_unique_name("table"))
        table.initializer, table.global_constant = content, True
        table.linkage, table.align = "private", 8
        return self.builder.bitcast(table, TABLE_ELEMENT_TYPES[values.dtype.char].as_pointer())

    def emit_parameter_table(self) -> ir.Value:
        """Emit a pointer to the program's parameters."""
        return self.emit_table(self.program.parameters)

    def emit_program(self, point: ir.Value, scratch: ir.Value) -> tuple[ir.Value, ir.Value | None]:
        """Emit all instructions, and return the objective value and the fallback flag.

        Args:
            point: A pointer to a value of `float_type` for each coordinate.
            scratch: A pointer to `schedule.scratch_size` values of `float_type`.

        Returns:
            The result, and the flag for interpreter fallback, or None if it is never set.
        """
        self._point, self._scratch = point, scratch
        parameters = self.emit_parameter_table() if self.program.parameters.size else None
        for index, instruction in enumerate(self.program.instructions):
            if instruction.operation in ("table", "lookup", "gather"):
                self._table_pointers[index] = self.emit_table(self._resolve_table(instruction))
            elif instruction.operation == "parameter":
                offset = INT64(instruction.literal)
                self._table_pointers[index] = self.builder.gep(parameters, [offset])
        for stage in self.schedule.stages:
            for index in stage.scalar_indices:
                self._scalar_values[index] = self._emit_scalar(index)
                self._emit_scratch_store(index, INT64(0), self._scalar_values[index])
            for iteration_count, indices in stage.loops.items():
                self._emit_loop(iteration_count, indices)
        result, fallback_index = (
            self._scalar_values[self.program.result],
            self.program.fallback_index,
        )
        if fallback_index is None:
            return result, None
        return result, self._emit_is_nonzero(self._scalar_values[fallback_index])

    def _resolve_table(self, instruction: Instruction) -> np.ndarray:
        """Return the table of `instruction`, for a gather as offsets into the scratch memory."""
        table = self.program.tables[str(instruction.literal)]
        if instruction.operation != "gather":
            return table
        offsets = self.schedule.scratch_offsets
        starts = np.array([offsets[source] for source in instruction.operands])
        return (starts[table >> SOURCE_SHIFT] + (table & OFFSET_MASK)).astype(np.int32)

    def _emit_scratch_address(self, index: int, element_index: ir.Value) -> ir.Value:
        """Emit the address of the stored element `element_index` of instruction `index`."""
        offset = self.builder.add(element_index, INT64(self.schedule.scratch_offsets[index]))
        return self.builder.gep(self._scratch, [offset])

    def _emit_load(self, address: ir.Value) -> ir.Value:
        return self.builder.load(address, align=8)

    def _emit_scratch_store(self, index: int, element_index: ir.Value, value: ir.Value) -> None:
        """Emit a store of an element of instruction `index`, if that has scratch memory."""
        if index in self.schedule.scratch_offsets:
            self.builder.store(value, self._emit_scratch_address(index, element_index), align=8)

    def _emit_scalar(self, index: int) -> ir.Value:
        """Emit the scalar instruction `index`."""
        instruction = self.program.instructions[index]
        operands, literal = instruction.operands, instruction.literal
        if instruction.operation == "parameter":
            return self.emit_broadcast(self.builder.load(self._table_pointers[index]))
        if instruction.operation == "coordinate":
            return self._emit_load(self.builder.gep(self._point, [INT64(literal)]))
        if instruction.operation == "element":
            return self._emit_load(self._emit_scratch_address(operands[0], INT64(literal)))
        return self._emit_operation(instruction, [self._scalar_values[i] for i in operands])

    def _emit_loop(self, iteration_count: int, indices: list[int]) -> None:
        """Emit one fused loop for the vector instructions `indices`."""
        builder, instructions = self.builder, self.program.instructions
        initial_values = {
            index: self.float_type(_get_initial_value(instructions[index]))
            for index in indices
            if instructions[index].operation.startswith(("reduce", "scan"))
        }
        accumulators = {
            index: cgutils.alloca_once_value(builder, value)
            for index, value in initial_values.items()
        }
        row_widths = (int(instructions[index].literal or 0) for index in accumulators)
        row_width = min(row_widths, default=iteration_count)
        per_row_indices = [i for i in accumulators if instructions[i].literal == row_width]
        with cgutils.for_range(builder, INT64(iteration_count // row_width)) as rows:
            for index in per_row_indices:
                builder.store(initial_values[index], accumulators[index])
            with cgutils.for_range(builder, INT64(row_width)) as columns:
                flat_index = builder.add(builder.mul(rows.index, INT64(row_width)), columns.index)
                iteration = _Iteration(flat_index, rows.index, columns.index, row_width)
                self._emit_loop_body(indices, accumulators, iteration)
            for index in per_row_indices:
                if instructions[index].operation.startswith("reduce"):
                    self._emit_scratch_store(index, rows.index, builder.load(accumulators[index]))
        for index, accumulator in accumulators.items():
            if not instructions[index].length:
                self._scalar_values[index] = builder.load(accumulator)

    def _emit_loop_body(
        self, indices: list[int], accumulators: dict[int, ir.Value], iteration: _Iteration
    ) -> None:
        """Emit the element at `iteration` of each of the instructions `indices`."""
        elements: dict[int, ir.Value] = {}

        def emit_operand(index: int) -> ir.Value:
            if index in self._scalar_values:
                return self._scalar_values[index]
            return elements[index] if index in elements else self._emit_reload(index, iteration)

        for index in indices:
            instruction, element_index = self.program.instructions[index], iteration.flat_index
            if index in accumulators:
                operand = emit_operand(instruction.operands[0])
                elements[index] = self._emit_accumulation(
                    instruction, accumulators[index], operand, iteration
                )
                if instruction.operation.startswith("reduce"):
                    if instruction.literal == iteration.row_width:
                        continue  # stored at the end of the row
                    element_index = self.builder.udiv(element_index, INT64(instruction.literal))
            elif instruction.operation in (*RELOADED_OPERATIONS, "gather"):
                elements[index] = self._emit_input_element(index, iteration)
            else:
                operands = list(map(emit_operand, instruction.operands))
                elements[index] = self._emit_operation(instruction, operands)
            self._emit_scratch_store(index, element_index, elements[index])

    def _emit_reload(self, index: int, iteration: _Iteration) -> ir.Value:
        """Emit a load of an element of instruction `index`, which belongs to an earlier loop."""
        if index in self.schedule.scratch_offsets:
            return self._emit_load(self._emit_scratch_address(index, iteration.flat_index))
        return self._emit_input_element(index, iteration)

    def _emit_input_element(self, index: int, iteration: _Iteration) -> ir.Value:
        """Emit an element of instruction `index`: the point, a table, parameters or a gather."""
        builder, instruction = self.builder, self.program.instructions[index]
        if instruction.operation == "point":
            return self._emit_load(builder.gep(self._point, [iteration.flat_index]))
        entry = builder.load(builder.gep(self._table_pointers[index], [iteration.flat_index]))
        if instruction.operation != "gather":
            return self.emit_broadcast(entry)
        offset = builder.zext(entry, INT64)
        offset_table = self._resolve_table(instruction).reshape(-1, iteration.row_width)
        if strides := _find_strides(offset_table):
            start, row_stride, column_stride = map(INT64, strides)
            row_offset = builder.mul(iteration.row, row_stride)
            offset = builder.add(row_offset, builder.mul(iteration.column, column_stride))
            offset = builder.add(offset, start)
        return self._emit_load(builder.gep(self._scratch, [offset]))

    def _emit_accumulation(
        self,
        instruction: Instruction,
        accumulator: ir.Value,
        operand: ir.Value,
        iteration: _Iteration,
    ) -> ir.Value:
        """Emit the update of a reduction's or scan's `accumulator`, and return the new total."""
        builder, operation = self.builder, instruction.operation.split()[1]
        previous = builder.load(accumulator)
        operand_length = self.program.instructions[instruction.operands[0]].length
        if instruction.literal not in (iteration.row_width, operand_length):
            column = builder.urem(iteration.flat_index, INT64(instruction.literal))
            starts_row = builder.icmp_unsigned("==", column, INT64(0))
            initial_value = self.float_type(_get_initial_value(instruction))
            previous = builder.select(starts_row, initial_value, previous)
        if operation in _ARITHMETIC_OPCODES:
            result = self.emit_arithmetic(operation, [previous, operand])
        else:
            # Of 0.0 and -0.0, NumPy keeps the later.
            comparison = "<=" if operation == "minimum" else ">="
            is_extremum = builder.fcmp_ordered(comparison, operand, previous)
            is_nan = builder.fcmp_unordered("uno", operand, operand)
            result = builder.select(builder.or_(is_extremum, is_nan), operand, previous)
        builder.store(result, accumulator)
        return result

    def _emit_is_nonzero(self, value: ir.Value) -> ir.Value:
        return self.builder.fcmp_unordered("!=", value, self.float_type(0.0))

    def _emit_operation(self, instruction: Instruction, operands: list[ir.Value]) -> ir.Value:
        """Emit the elementwise operation of `instruction` on `operands`."""
        builder, operation, literal = self.builder, instruction.operation, instruction.literal
        zero, one = self.float_type(0.0), self.float_type(1.0)
        match operation:
            case "constant":
                return self.float_type(float.fromhex(str(literal)))
            case "add" | "subtract" | "multiply" | "divide":
                return self.emit_arithmetic(operation, operands)
            case "negative":
                return builder.fsub(self.float_type(-0.0), operands[0])
            case "<" | "<=" | "==":
                return builder.select(builder.fcmp_ordered(operation, *operands), one, zero)
            case "!=":
                return builder.select(builder.fcmp_unordered("!=", *operands), one, zero)
            case "select":
                return builder.select(self._emit_is_nonzero(operands[0]), *operands[1:])
            case "xor" | "and":
                combine = builder.xor if operation == "xor" else builder.and_
                patterns = [builder.bitcast(operand, self.integer_type) for operand in operands]
                return builder.bitcast(combine(*patterns), self.float_type)
            case "shift_left" | "shift_right":
                shift = builder.shl if operation == "shift_left" else builder.lshr
                pattern = builder.bitcast(operands[0], self.integer_type)
                return builder.bitcast(shift(pattern, self.integer_type(literal)), self.float_type)
            case "lookup":
                return self._emit_checked_lookup(instruction, operands[0])
            case "call":
                return self.emit_library_call(str(literal), operands)
            case "patch":
                condition = self._emit_is_nonzero(operands[1])
                return self.emit_patch(str(literal), operands[0], condition, operands[2:])
        return self.emit_exact_function(operation, operands)

    def _emit_checked_lookup(self, instruction: Instruction, float_index: ir.Value) -> ir.Value:
        """Emit the entry `float_index` of the table of `instruction`; entry 0 if out of bounds."""
        builder, zero = self.builder, self.float_type(0.0)
        size = self.program.tables[str(instruction.literal)].size
        is_in_bounds = builder.and_(
            builder.fcmp_ordered(">=", float_index, zero),
            builder.fcmp_ordered("<", float_index, self.float_type(float(size))),
        )
        index = builder.fptosi(builder.select(is_in_bounds, float_index, zero), self.integer_type)
        table = self._table_pointers[self.program.instructions.index(instruction)]
        return self.emit_lookup(table, index)


def _find_strides(offsets: np.ndarray) -> tuple[int, int, int] | None:
    """Return the start, row stride and column stride that generate the matrix `offsets`, if any."""
    row_count, column_count = offsets.shape
    start = int(offsets[0, 0])
    row_stride = int(offsets[1 % row_count, 0]) - start
    column_stride = int(offsets[0, 1 % column_count]) - start
    rows, columns = np.ogrid[:row_count, :column_count]
    is_strided = (offsets == start + row_stride * rows + column_stride * columns).all()
    return (start, row_stride, column_stride) if is_strided else None


def _get_initial_value(instruction: Instruction) -> float:
    """Return the initial value of a reduction or scan. As in NumPy, only a scan's sum can be -0."""
    operation = instruction.operation
    return -0.0 if operation == "scan add" else _IDENTITY_ELEMENTS[operation.split()[1]]
