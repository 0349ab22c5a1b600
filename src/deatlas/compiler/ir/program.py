"""The tape that records a traced objective function, and the program extracted from it.

An instruction produces one float64, or a vector of them that is compiled to a loop. The tape has no
notion of Python types. It holds only operations that are bit-reproducible on every machine, and
calls to the C maths library.
"""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from deatlas.compiler.ir.range_analysis import Range, infer_range

# Above these limits, tracing and compiling would take seconds, or loop buffers too much memory.
_MAX_INSTRUCTIONS, _MAX_WORK, MAX_ELEMENTS = 12_000, 150_000, 2**22
_ELEMENTS_PER_WORK = 500


class UntraceableError(BaseException):
    """The traced code performs an operation that a tape cannot represent.

    It derives from `BaseException`, so that no library catches it as one of its own errors.
    """

    def __init__(self, reason: str, location: str | None = None) -> None:
        """`reason` is a noun phrase that names the operation. `location` is `file:line`."""
        super().__init__(reason, location)
        self.reason, self.location = reason, location

    def __str__(self) -> str:
        return f"{self.reason} at {self.location}" if self.location else self.reason


class WorkLimitError(UntraceableError):
    """Tracing exceeded its step limit, in one pass through the code or summed over all branches."""


class UnresolvedBranchError(BaseException):
    """The traced code branches on a condition that `Tape.path_conditions` does not contain."""

    def __init__(self, condition: Node) -> None:
        self.condition = condition


class Instruction(NamedTuple):
    """One operation in static single assignment form. Its values enter `Program.fingerprint`."""

    operation: str
    operands: tuple[int, ...] = ()
    """Indices of earlier instructions."""
    literal: str | int | None = None
    length: int = 0
    """The element count of a vector, or 0 for a scalar."""


@dataclass(frozen=True, eq=False)
class Program:
    """Branch-free code that evaluates an objective at `arity` coordinates of the unit cube."""

    instructions: list[Instruction]
    tables: dict[str, np.ndarray]
    """Constant data and gather indices, keyed by the digest in their instruction's `literal`."""
    arity: int
    result: int
    """The index of the instruction that holds the objective value."""
    fallback_index: int | None
    """The index of the instruction that flags a fallback to the interpreter, if there is one.

    It is nonzero at the points where Python might raise or compute a different value.
    """
    is_finite: bool
    """Whether the result is finite at every point, with no interpreter fallback."""
    parameters: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """Numbers read at run time, so that changing them needs no recompilation."""
    elementary_calls: dict[int, Instruction] = field(default_factory=dict)
    """Maps the last instruction of `sin`, `cos`, `exp` or `log` to an equivalent single one."""

    @property
    def code(self) -> tuple[object, ...]:
        """A hashable key that identifies the program apart from its `parameters`."""
        return tuple(self.instructions), self.arity, self.result, self.fallback_index

    @property
    def fingerprint(self) -> object:
        """The unhashed tuple of `code` and `parameters`, which `compute_digest` hashes."""
        return *self.code, *self.parameters.tolist()


class Tape:
    """Records instructions with their value ranges, and eliminates common subexpressions."""

    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self.ranges: list[Range] = []
        self.tables: dict[str, np.ndarray] = {}
        self.element_factories: dict[int, Callable[[int], Node]] = {}
        """For some vectors, a function that computes one element more cheaply than a load."""
        self.elementary_calls: dict[int, Instruction] = {}
        self.path_conditions: dict[int, bool] = {}
        """The truth value that the current tracing pass assumes for each branch condition."""
        self._instruction_indices: dict[Instruction, int] = {}
        self._work = 0.0
        # The constant 0 is instruction 0, so that NumPy's zero padding of references denotes 0.0.
        self.fallback_condition = self.create_constant(0.0)
        """The condition under which the current pass must fall back to the interpreter."""

    def count_work(self, element_count: int = 0) -> None:
        """Count one tracing step on `element_count` elements, and raise if a limit is exceeded."""
        self._work += 1 + element_count / _ELEMENTS_PER_WORK
        if element_count > MAX_ELEMENTS:
            raise UntraceableError(
                f"an array of {element_count:,} elements (limit {MAX_ELEMENTS:,})"
            )
        if self._work > _MAX_WORK:
            raise WorkLimitError(f"more than {_MAX_WORK:,} steps of tracing")

    def record(self, instruction: Instruction, value_range: Range) -> Node:
        """Return the node of `instruction`, appending it with `value_range` unless it exists."""
        self.count_work()
        index = self._instruction_indices.setdefault(instruction, len(self.instructions))
        if index == len(self.instructions):
            if index > _MAX_INSTRUCTIONS:
                raise UntraceableError(f"more than {_MAX_INSTRUCTIONS:,} operations")
            self.instructions.append(instruction)
            self.ranges.append(value_range)
        return Node(self, index)

    def create_constant(self, value: Operand) -> Node:
        """Return a constant node for the number `value`, or `value` itself if it is a node."""
        if isinstance(value, Node):
            return value
        number = float(value)
        return self.record(Instruction("constant", (), number.hex()), Range.from_number(number))

    def store_table(self, values: np.ndarray) -> str:
        """Store a flat copy of the data or indices `values` in `tables`, and return its key."""
        self.count_work(values.size)
        values = np.array(values, order="C").ravel()
        key = hashlib.sha256(values.dtype.char.encode() + values.tobytes()).hexdigest()[:24]
        self.tables.setdefault(key, values)
        return key

    def create_table(self, values: np.ndarray) -> Node:
        """Return a constant vector of `values`, or a scalar constant if all are bitwise equal."""
        values = np.asarray(values, float).ravel()
        bit_patterns = np.ascontiguousarray(values).view(np.int64)
        if (bit_patterns == bit_patterns[0]).all():
            return self.create_constant(values[0])
        instruction = Instruction("table", (), self.store_table(values), values.size)
        return self.record(instruction, Range.from_array(values))

    def resolve_branch(self, condition: Node) -> bool:
        """Return the truth value of `condition` in the current pass.

        Raises:
            UnresolvedBranchError: If neither its range nor `path_conditions` determines it.
        """
        if (truth := condition.range.constant_truth) is not None:
            return truth
        if condition.index not in self.path_conditions:
            raise UnresolvedBranchError(condition)
        return self.path_conditions[condition.index]

    def add_fallback(self, condition: Node) -> None:
        """Extend `fallback_condition` to the points where any element of `condition` is 1."""
        if condition.range.constant_truth is not False:
            self.fallback_condition = where(
                reduce_rows("maximum", condition), 1.0, self.fallback_condition
            )

    def build_program(self, arity: int, result: Node, fallback_condition: Node) -> Program:
        """Return the program that computes `result` and `fallback_condition`, without dead code."""
        has_fallback = fallback_condition.range.constant_truth is not False
        live_indices = {result.index, fallback_condition.index} if has_fallback else {result.index}
        for index in range(max(live_indices), -1, -1):
            if index in live_indices:
                live_indices.update(self.instructions[index].operands)
        new_indices = {index: new_index for new_index, index in enumerate(sorted(live_indices))}
        instructions = [
            instruction._replace(
                operands=tuple(new_indices[operand] for operand in instruction.operands)
            )
            for instruction in (self.instructions[index] for index in new_indices)
        ]
        table_keys = {instruction.literal for instruction in instructions}
        return Program(
            instructions=instructions,
            tables={key: values for key, values in self.tables.items() if key in table_keys},
            arity=arity,
            result=new_indices[result.index],
            fallback_index=new_indices[fallback_condition.index] if has_fallback else None,
            is_finite=not (has_fallback or result.range.nan)
            and math.isfinite(result.range.high - result.range.low),
            elementary_calls={
                new_indices[index]: instruction._replace(
                    operands=(new_indices[instruction.operands[0]],)
                )
                for index, instruction in self.elementary_calls.items()
                if index in new_indices and instruction.operands[0] in new_indices
            },
        )


class Node:
    """A handle to the value of one instruction. Comparisons evaluate to 1 or 0."""

    __slots__ = ("index", "tape")
    # Makes NumPy scalars delegate binary operators to the reflected methods below.
    __array_ufunc__ = None

    def __init__(self, tape: Tape, index: int) -> None:
        self.tape, self.index = tape, index

    @property
    def instruction(self) -> Instruction:
        return self.tape.instructions[self.index]

    @property
    def range(self) -> Range:
        return self.tape.ranges[self.index]

    @property
    def constant_values(self) -> np.ndarray | None:
        """The elements of a constant or a table, or None if the value depends on the point."""
        instruction = self.instruction
        if instruction.operation == "constant":
            return np.array([float.fromhex(str(instruction.literal))])
        return (
            self.tape.tables[str(instruction.literal)] if instruction.operation == "table" else None
        )

    def narrow_range(self, low: float, high: float, may_be_nan: bool) -> Node:
        """Intersect the range with bounds that the caller guarantees, and return this node."""
        current_range = self.range
        self.tape.ranges[self.index] = Range(
            max(low, current_range.low),
            min(high, current_range.high),
            may_be_nan and current_range.nan,
            current_range.is_integer,
        )
        return self

    def __add__(self, other: Operand) -> Node:
        return apply_operation("add", self, other)

    def __radd__(self, other: Operand) -> Node:
        return apply_operation("add", other, self)

    def __sub__(self, other: Operand) -> Node:
        return apply_operation("subtract", self, other)

    def __rsub__(self, other: Operand) -> Node:
        return apply_operation("subtract", other, self)

    def __mul__(self, other: Operand) -> Node:
        return apply_operation("multiply", self, other)

    def __rmul__(self, other: Operand) -> Node:
        return apply_operation("multiply", other, self)

    def __truediv__(self, other: Operand) -> Node:
        return apply_operation("divide", self, other)

    def __rtruediv__(self, other: Operand) -> Node:
        return apply_operation("divide", other, self)

    def __neg__(self) -> Node:
        return apply_operation("negative", self)

    def __abs__(self) -> Node:
        return apply_operation("fabs", self)

    def __lt__(self, other: Operand) -> Node:
        return apply_operation("<", self, other)

    def __le__(self, other: Operand) -> Node:
        return apply_operation("<=", self, other)

    def __gt__(self, other: Operand) -> Node:
        return apply_operation("<", other, self)

    def __ge__(self, other: Operand) -> Node:
        return apply_operation("<=", other, self)

    def is_equal(self, other: Operand) -> Node:
        """Record `self == other`, and return its node, which evaluates to 1 or 0."""
        return apply_operation("==", self, other)

    def is_unequal(self, other: Operand) -> Node:
        """Record `self != other`, and return its node, which evaluates to 1 or 0."""
        return apply_operation("!=", self, other)

    def is_nan(self) -> Node:
        """Record a test for NaN, and return its node, which evaluates to 1 or 0."""
        return self.is_unequal(self) if self.range.nan else self.tape.create_constant(0.0)

    def is_finite(self) -> Node:
        """Record `abs(self) < inf`, and return its node, which evaluates to 1 or 0."""
        return abs(self) < math.inf

    def is_infinite(self) -> Node:
        """Record `abs(self) == inf`, and return its node, which evaluates to 1 or 0."""
        return abs(self).is_equal(math.inf)

    def __and__(self, other: Node) -> Node:
        """Record the logical and of two nodes that evaluate to 1 or 0."""
        return (
            where(other, self, 0.0)
            if other.range.constant_truth is False
            else where(self, other, 0.0)
        )

    def __or__(self, other: Node) -> Node:
        """Record the logical or of two nodes that evaluate to 1 or 0."""
        return self if other.range.constant_truth is False else where(self, 1.0, other)

    def __invert__(self) -> Node:
        """Record the logical not, which is 1 where this node is 0."""
        return self.is_equal(0.0)


Operand = Node | float


def apply_operation(operation: str, *values: Operand, literal: str | int | None = None) -> Node:
    """Record the elementwise `operation` on `values`, or a constant for a decided comparison.

    The vectors among `values` must have equal lengths.
    """
    tape = next(value.tape for value in values if isinstance(value, Node))
    indices = tuple([tape.create_constant(value).index for value in values])
    value_range = infer_range(
        operation, [tape.ranges[index] for index in indices], len(set(indices)) == 1
    )
    if operation in ("<", "<=", "==", "!=") and value_range.constant_truth is not None:
        return tape.create_constant(value_range.constant_truth)
    length = max([tape.instructions[index].length for index in indices])
    return tape.record(Instruction(operation, indices, literal, length), value_range)


def where(condition: Node, if_true: Operand, if_false: Operand) -> Node:
    """Select `if_true` where `condition` is nonzero or NaN, and `if_false` elsewhere."""
    true_node = condition.tape.create_constant(if_true)
    false_node = condition.tape.create_constant(if_false)
    if (truth := condition.range.constant_truth) is not None or true_node.index == false_node.index:
        return true_node if truth else false_node
    return apply_operation("select", condition, true_node, false_node)


def reduce_rows(operation: str, vector: Node, row_count: int = 1, cumulative: bool = False) -> Node:
    """Reduce each of the `row_count` equal segments of `vector` from left to right.

    `operation` is "add", "multiply", "minimum" or "maximum". With `cumulative`, the result holds
    every partial result.
    """
    length = vector.instruction.length
    if not length:
        return vector
    result_length = length if cumulative else row_count if row_count > 1 else 0
    name = f"{'scan' if cumulative else 'reduce'} {operation}"
    instruction = Instruction(name, (vector.index,), length // row_count, result_length)
    return vector.tape.record(
        instruction, vector.range.infer_reduction_range(operation, length // row_count)
    )


def load_from_table(values: np.ndarray, index: Node) -> Node:
    """Record a lookup of `values[index]`. An `index` out of range gives an arbitrary entry."""
    tape, values = index.tape, values.astype(float)
    if index.constant_values is not None:
        return tape.create_table(values.take(index.constant_values.astype(int), mode="clip"))
    instruction = Instruction(
        "lookup", (index.index,), tape.store_table(values), index.instruction.length
    )
    return tape.record(instruction, Range.from_array(values))
