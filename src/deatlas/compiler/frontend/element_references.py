"""Element references, which locate each element of a traced array on the tape.

A reference is an int64. Its upper half is an instruction index, and its lower half an offset into
that instruction's vector. NumPy slices, concatenates and reshapes arrays of references, and only
arithmetic on the result records an instruction.
"""

import math

import numpy as np

from deatlas.compiler.ir.program import Instruction, Node, Tape, UntraceableError
from deatlas.compiler.ir.range_analysis import Range

SOURCE_SHIFT, OFFSET_MASK = 32, 2**32 - 1
# Up to this many elements are recomputed as scalars, where the tape has a factory for them.
_MAX_SCALARIZED_ELEMENTS = 16


def build_references(node: Node, shape: tuple[int, ...]) -> np.ndarray:
    """Return an array of `shape` that refers to the elements of `node`, broadcasting a scalar."""
    node.tape.count_work(math.prod(shape))
    references = np.full(shape, node.index << SOURCE_SHIFT)
    if length := node.instruction.length:
        references += np.arange(length).reshape(shape)
    return references


def resolve_element(tape: Tape, reference: int) -> Node:
    """Return the scalar node that `reference` refers to."""
    source, offset = Node(tape, reference >> SOURCE_SHIFT), reference & OFFSET_MASK
    if not source.instruction.length:
        return source
    if source.constant_values is not None:
        return tape.create_constant(source.constant_values[offset])
    if source.index in tape.element_factories:
        return tape.element_factories[source.index](offset)
    return tape.record(Instruction("element", (source.index,), offset), source.range)


def _list_source_indices(references: np.ndarray) -> list[int]:
    """Return the sorted indices of the instructions that `references` refer to."""
    return np.flatnonzero(np.bincount(references.ravel() >> SOURCE_SHIFT)).tolist()


def resolve_constants(tape: Tape, references: np.ndarray) -> np.ndarray | None:
    """Return the values of `references`, or None unless all of them are constants."""
    if (
        references.size
        and Node(tape, int(references.flat[0]) >> SOURCE_SHIFT).constant_values is None
    ):
        return None
    values = np.empty(references.shape)
    for source_index in _list_source_indices(references):
        if (constants := Node(tape, source_index).constant_values) is None:
            return None
        source_mask = references >> SOURCE_SHIFT == source_index
        values[source_mask] = constants[references[source_mask] & OFFSET_MASK]
    return values


def resolve_node(tape: Tape, references: np.ndarray) -> Node:
    """Return a vector node for `references`, or a scalar node if all refer to one element."""
    if not references.size:
        return tape.create_constant(0.0)
    if (references == references.flat[0]).all():
        return resolve_element(tape, int(references.flat[0]))
    if (values := resolve_constants(tape, references)) is not None:
        return tape.create_table(values)
    return gather_vector(tape, references)


def gather_vector(tape: Tape, references: np.ndarray) -> Node:
    """Return a vector node for two or more `references`, even if all refer to one element."""
    flat_references = references.ravel()
    if flat_references.size < 2:
        raise UntraceableError("a vector operation on fewer than 2 elements")
    first = Node(tape, int(flat_references[0]) >> SOURCE_SHIFT)
    if (
        first.instruction.length == flat_references.size
        and (flat_references == build_references(first, flat_references.shape)).all()
    ):
        return first
    if flat_references.size <= _MAX_SCALARIZED_ELEMENTS and first.index in tape.element_factories:
        flat_references = np.array(
            [
                resolve_element(tape, reference).index << SOURCE_SHIFT
                for reference in flat_references.tolist()
            ]
        )
    sources = _list_source_indices(flat_references)
    # In the table, the upper half is an index into the instruction's operands.
    table = (
        np.searchsorted(sources, flat_references >> SOURCE_SHIFT) << SOURCE_SHIFT
        | flat_references & OFFSET_MASK
    )
    instruction = Instruction(
        "gather", tuple(sources), tape.store_table(table), flat_references.size
    )
    return tape.record(instruction, Range.compute_hull([tape.ranges[source] for source in sources]))
