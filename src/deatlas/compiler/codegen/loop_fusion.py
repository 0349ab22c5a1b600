"""Loop fusion: which instructions of a program share a loop, and which results are stored."""

from dataclasses import dataclass, field

from deatlas.compiler.ir.program import Instruction, Program

# Loading the results of these again is as cheap as storing them.
RELOADED_OPERATIONS = ("table", "parameter", "point")
_INDEXING_OPERATIONS = ("gather", "element")


@dataclass
class Stage:
    """Scalar instructions, followed by loops that do not depend on each other."""

    scalar_indices: list[int] = field(default_factory=list)
    loops: dict[int, list[int]] = field(default_factory=dict)
    """The indices of the instructions in each loop, keyed by its iteration count."""


@dataclass
class Schedule:
    """The execution order of a program, and the layout of its scratch memory."""

    stages: list[Stage]
    scratch_offsets: dict[int, int]
    """For the index of each stored instruction, the offset of its first element."""
    scratch_size: int


def _is_reduction(instruction: Instruction) -> bool:
    return instruction.operation.startswith("reduce")


def _needs_barrier(consumer: Instruction, producer: Instruction) -> bool:
    """Return whether the loop of `producer` must end before `consumer` starts."""
    is_indexed = producer.length > 0 and consumer.operation in _INDEXING_OPERATIONS
    return _is_reduction(producer) or is_indexed


def _assign_stages(instructions: list[Instruction], consumers: list[list[int]]) -> list[int]:
    """Return the stage index of each instruction. `consumers` lists the users of each."""
    stage_indices: list[int] = []
    for instruction in instructions:
        earliest_stages = (
            stage_indices[operand] + _needs_barrier(instruction, instructions[operand])
            for operand in instruction.operands
        )
        stage_indices.append(max(earliest_stages, default=0))
    # A vector that is computed as late as possible can often stay in registers.
    for index, instruction in reversed(list(enumerate(instructions))):
        if instruction.length and not _is_reduction(instruction):
            stage_indices[index] = min(
                stage_indices[consumer] - _needs_barrier(instructions[consumer], instruction)
                for consumer in consumers[index]
            )
    return stage_indices


def build_schedule(program: Program) -> Schedule:
    """Group the instructions of `program` into stages and loops, and allocate scratch memory."""
    instructions = program.instructions
    consumers: list[list[int]] = [[] for _ in instructions]
    for index, instruction in enumerate(instructions):
        for operand in instruction.operands:
            consumers[operand].append(index)
    stage_indices = _assign_stages(instructions, consumers)

    schedule = Schedule([Stage() for _ in range(max(stage_indices) + 1)], {}, 0)
    for index, instruction in enumerate(instructions):
        stage, iteration_count = schedule.stages[stage_indices[index]], instruction.length
        if _is_reduction(instruction):
            iteration_count = instructions[instruction.operands[0]].length
        if iteration_count:
            stage.loops.setdefault(iteration_count, []).append(index)
        else:
            stage.scalar_indices.append(index)
        users = consumers[index]
        is_indexed = any(instructions[user].operation in _INDEXING_OPERATIONS for user in users)
        is_used_later = any(stage_indices[user] > stage_indices[index] for user in users)
        is_reloaded = instruction.operation in RELOADED_OPERATIONS
        if is_indexed or (instruction.length and is_used_later and not is_reloaded):
            schedule.scratch_offsets[index] = schedule.scratch_size
            schedule.scratch_size += instruction.length or 1
    return schedule
