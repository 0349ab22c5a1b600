"""A numba type for SIMD vectors, with its intrinsics. LLVM maps it onto the CPU's registers.

Loads and stores take an array and an index, which is a pair for a matrix, and check no bounds.
"""

import operator
from collections.abc import Callable
from functools import wraps

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from deatlas.compiler.codegen.llvm_emitter import (
    INT32,
    INT64,
    emit_external_call,
    emit_shuffle,
    emit_vector_broadcast,
    emit_vector_load,
)
from deatlas.compiler.numba_internals import BaseContext, Signature, cgutils

LANES = 8

type _Intrinsic = Callable[..., types.Type]


class Vector(types.Type):
    """The numba type of an LLVM vector with `lane_count` lanes of `element_type`."""

    def __init__(self, element_type: ir.Type, lane_count: int) -> None:
        self.llvm_type = ir.VectorType(element_type, lane_count)
        self.scalar_type = types.float32 if element_type == ir.FloatType() else types.float64
        super().__init__(name=f"Vector{self.llvm_type}")


register_model(Vector)(
    lambda manager, vector_type: models.PrimitiveModel(manager, vector_type, vector_type.llvm_type)
)
_FLOAT_VECTOR, _MASK_VECTOR = Vector(ir.DoubleType(), LANES), Vector(ir.IntType(1), LANES)
_INDEX_VECTOR = Vector(INT32, LANES)


def _define_intrinsic(
    infer_signature: Callable[..., Signature], emit: Callable[..., ir.Value | None]
) -> _Intrinsic:
    """Return an intrinsic typed by `infer_signature(context, *types)`.

    Its code is `emit(builder, *values)`, in which a leading array and index are replaced by the
    address of that element.
    """

    @wraps(infer_signature)
    def resolve_call(*arguments: object) -> tuple[Signature, Callable[..., ir.Value | None]]:
        return infer_signature(*arguments), generate_code

    def generate_code(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, values: list[ir.Value]
    ) -> ir.Value | None:
        if isinstance(array_type := signature.args[0], types.Array):
            array, index = context.make_array(array_type)(context, builder, values[0]), values[1]
            if isinstance(signature.args[1], types.BaseTuple):
                indices = cgutils.unpack_tuple(builder, index)
                address = cgutils.get_item_pointer(context, builder, array_type, array, indices)
            else:
                address = builder.gep(array.data, [index])
            values = [address, *values[2:]]
        return emit(builder, *values)

    return intrinsic(resolve_call)


def _get_index_type(array_type: types.Array) -> types.Type:
    return types.int64 if array_type.ndim == 1 else types.UniTuple(types.int64, array_type.ndim)


def _emit_store(builder: ir.IRBuilder, address: ir.Value, vector: ir.Value) -> None:
    alignment = 8 if vector.type.element == ir.DoubleType() else 4
    builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=alignment)


def _emit_adjacent_sums(builder: ir.IRBuilder, first: ir.Value, second: ir.Value) -> ir.Value:
    """Emit the sums of lanes 0 and 1, 2 and 3 and so on, of `first` and then `second`."""
    lanes = range(2 * first.type.count)
    even, odd = (emit_shuffle(builder, first, second, lanes[start::2]) for start in (0, 1))
    return builder.fadd(even, odd)


def _emit_mask_load(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    """Emit a load of `LANES` bytes as a mask, set in each lane whose byte is negative."""
    byte_vector = ir.VectorType(ir.IntType(8), LANES)
    mask_bytes = emit_vector_load(builder, address, byte_vector, alignment=1)
    return builder.icmp_signed("<", mask_bytes, byte_vector(0))


def _emit_offset_subtraction(
    builder: ir.IRBuilder, indices: ir.Value, offset: ir.Value
) -> ir.Value:
    return builder.sub(indices, emit_vector_broadcast(builder, offset, indices.type))


def _emit_multiply_add(builder: ir.IRBuilder, *vectors: ir.Value) -> ir.Value:
    vector_type = vectors[0].type
    name = f"llvm.fmuladd.v{vector_type.count}{vector_type.element.intrinsic_name}"
    return emit_external_call(builder, name, vectors)


def build_load(vector_type: Vector) -> _Intrinsic:
    """Return the intrinsic `load(array, index)` for vectors of `vector_type`."""
    alignment = vector_type.scalar_type.bitwidth // 8
    return _define_intrinsic(
        lambda context, array, index: vector_type(array, _get_index_type(array)),
        lambda builder, address: emit_vector_load(
            builder, address, vector_type.llvm_type, alignment
        ),
    )


def build_broadcast(vector_type: Vector) -> _Intrinsic:
    """Return the intrinsic `broadcast(scalar)`, which fills every lane of a `vector_type`."""
    return _define_intrinsic(
        lambda context, scalar: vector_type(vector_type.scalar_type),
        lambda builder, scalar: emit_vector_broadcast(builder, scalar, vector_type.llvm_type),
    )


load, broadcast = build_load(_FLOAT_VECTOR), build_broadcast(_FLOAT_VECTOR)
load_four_lanes = build_load(Vector(ir.DoubleType(), 4))
store = _define_intrinsic(
    lambda context, array, index, vector: types.void(array, _get_index_type(array), vector),
    _emit_store,
)
# Loads 32-bit integers.
load_indices = _define_intrinsic(
    lambda context, array, index: _INDEX_VECTOR(array, types.int64),
    lambda builder, address: emit_vector_load(builder, address, _INDEX_VECTOR.llvm_type, 4),
)
# Subtracts one integer from each lane of a result of `load_indices`.
subtract_offset = _define_intrinsic(
    lambda context, indices, offset: indices(indices, types.uint32), _emit_offset_subtraction
)
# Loads one byte for each lane, and sets the lane if the byte's top bit is set.
load_mask = _define_intrinsic(
    lambda context, array, index: _MASK_VECTOR(array, types.int64), _emit_mask_load
)
# Selects lane by lane, or between two scalars.
select = _define_intrinsic(
    lambda context, mask, if_true, if_false: if_true(mask, if_true, if_true), ir.IRBuilder.select
)
# Returns the sums of lanes 0 and 1, 2 and 3 and so on, of the two vectors concatenated.
add_adjacent_lanes = _define_intrinsic(
    lambda context, first, second: first(first, second), _emit_adjacent_sums
)
# Returns an integer whose bit i is lane i of the mask.
pack_mask = _define_intrinsic(
    lambda context, mask: types.int64(mask),
    lambda builder, mask: builder.zext(builder.bitcast(mask, ir.IntType(LANES)), INT64),
)
extract_lane = _define_intrinsic(
    lambda context, vector, index: vector.scalar_type(vector, types.int64),
    ir.IRBuilder.extract_element,
)
# Fused where the CPU supports that.
multiply_add = _define_intrinsic(
    lambda context, left, right, addend: left(left, right, addend), _emit_multiply_add
)
# Converts an integer address to a pointer, from which `numba.carray` makes an array.
cast_to_pointer = _define_intrinsic(
    lambda context, address: types.voidptr(types.int64),
    lambda builder, address: builder.inttoptr(address, cgutils.voidptr_t),
)


def _register_operator(
    operation: Callable[..., object], result_type: Vector, opcode: str, *predicate: str
) -> None:
    """Implement `operation` on two float vectors by the builder's method `opcode`."""
    type_callable(operation)(
        lambda context: lambda left, right: result_type if left == right == _FLOAT_VECTOR else None
    )
    lower_builtin(operation, Vector, Vector)(
        lambda context, builder, signature, values: getattr(builder, opcode)(*predicate, *values)
    )


_register_operator(operator.add, _FLOAT_VECTOR, "fadd")
_register_operator(operator.sub, _FLOAT_VECTOR, "fsub")
_register_operator(operator.mul, _FLOAT_VECTOR, "fmul")
_register_operator(operator.truediv, _FLOAT_VECTOR, "fdiv")
_register_operator(operator.lt, _MASK_VECTOR, "fcmp_ordered", "<")
_register_operator(operator.le, _MASK_VECTOR, "fcmp_ordered", "<=")
