"""numba's compiler passes, which rewrite or reject users' code where its meaning would differ."""

import operator
from collections.abc import Iterator
from types import ModuleType

import numpy as np
from numba import types

from deatlas.compiler.codegen import numba_substitutes as substitutes
from deatlas.compiler.codegen.numba_lowering import (
    CheckedLower,
    describe_operation,
    format_location,
    get_operator,
    iterate_assignments,
)
from deatlas.compiler.ir.program import UntraceableError
from deatlas.compiler.numba_internals import (
    CompilerBase,
    DefaultPassBuilder,
    FunctionPass,
    InlineClosureLikes,
    NativeLowering,
    NopythonTypeInference,
    StateDict,
    get_definition,
    guard,
    numba_ir,
    rebuild_definitions,
    register_pass,
)

_BOOLEAN_ARITHMETIC = (operator.add, operator.sub, operator.mul, operator.neg, operator.invert)
# NumPy leaves the order of their results open, and numba chooses another.
_UNORDERED_FUNCTIONS = (np.partition, np.argpartition)
_REJECTED_TYPES = {
    types.Set: "a set, which numba orders otherwise",
    types.DictType: "a dict, whose items numba converts to one type",
    types.RecursiveCall: "a recursive call, whose depth numba does not limit",
}


@register_pass(mutates_CFG=False, analysis_only=False)
class _InsertSubstitutes(FunctionPass):
    """Replaces what no global name shows: methods, operators, and `int` where it is called."""

    _name = "deatlas_insert_substitutes"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: StateDict) -> bool:
        """Substitute `int` and `argsort`, copy in-place operands, and reject generators."""
        function_ir = state.func_ir
        if function_ir.is_generator:
            raise UntraceableError("a generator", format_location(function_ir.loc))
        for block in function_ir.blocks.values():
            for statement in list(block.find_insts(numba_ir.Assign)):
                operation = getattr(statement.value, "op", "")
                if operation == "call":
                    _substitute_callee(function_ir, block, statement)
                elif operation == "inplace_binop":
                    _copy_right_operand(function_ir, block, statement)
        rebuild_definitions(function_ir)
        return True


def _insert_before(block: numba_ir.Block, statement: numba_ir.Assign, value: object) -> object:
    """Assign `value` to a new variable just before `statement`, and return that variable."""
    variable = block.scope.make_temp(statement.loc)
    index = next(index for index, other in enumerate(block.body) if other is statement)
    block.body.insert(index, numba_ir.Assign(value, variable, statement.loc))
    return variable


def _get_global(function_ir: numba_ir.FunctionIR, variable: numba_ir.Var) -> object:
    """Return the global or enclosed object that `variable` holds, or None."""
    definition = guard(get_definition, function_ir, variable)
    return definition.value if isinstance(definition, numba_ir.Global | numba_ir.FreeVar) else None


def _substitute_callee(
    function_ir: numba_ir.FunctionIR, block: numba_ir.Block, statement: numba_ir.Assign
) -> None:
    """Redirect `statement` to the checked substitute, if it calls `int` or `argsort`."""
    call = statement.value
    callee = guard(get_definition, function_ir, call.func)
    attribute = callee.attr if getattr(callee, "op", "") == "getattr" else ""
    # Where it is not called, `int` must stay, to serve as a dtype.
    if _get_global(function_ir, call.func) is np.int64 or attribute in ("int64", "int_"):
        name, substitute = "int", substitutes.build_integer_conversion(int)
    elif attribute == "argsort" and not isinstance(
        _get_global(function_ir, callee.value), ModuleType
    ):
        name, substitute = attribute, substitutes.argsort_values
        call.args = [callee.value, *call.args]
    else:
        return
    call.func = _insert_before(block, statement, numba_ir.Global(name, substitute, statement.loc))


def _copy_right_operand(
    function_ir: numba_ir.FunctionIR, block: numba_ir.Block, statement: numba_ir.Assign
) -> None:
    """Make the augmented assignment `statement` copy its right operand first.

    NumPy does so if the operands overlap, as in `a[1:] += a[:-1]`, and numba never does.
    """
    expression, location = statement.value, statement.loc
    definition = guard(get_definition, function_ir, expression.rhs)
    is_temporary = expression.rhs.is_temp and get_operator(definition)
    if not (is_temporary or isinstance(definition, numba_ir.Const)):
        copy = numba_ir.Global("copy", substitutes.copy_if_array, location)
        callee = _insert_before(block, statement, copy)
        call = numba_ir.Expr.call(callee, [expression.rhs], (), location)
        expression.rhs = _insert_before(block, statement, call)


@register_pass(mutates_CFG=False, analysis_only=True)
class _RejectDifferentSemantics(FunctionPass):
    """Rejects types and operations that mean something else in numba than in NumPy or Python."""

    _name = "deatlas_reject_different_semantics"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: StateDict) -> bool:
        """Raise `UntraceableError` at the first statement that `_iterate_rejections` rejects."""
        booleans = _find_possible_booleans(state)
        for block in state.func_ir.blocks.values():
            for statement in block.body:
                for reason in _iterate_rejections(state, statement, booleans):
                    raise UntraceableError(reason, format_location(statement.loc))
        return False


def _find_possible_booleans(state: StateDict) -> set[str]:
    """Return the variables that may hold a boolean, also where numba has widened their type."""
    names = {name for name, value in state.typemap.items() if isinstance(value, types.Boolean)}
    sources = {}
    for statement in iterate_assignments(state.func_ir):
        value = statement.value
        inputs = value.incoming_values if getattr(value, "op", "") == "phi" else [value]
        sources[statement.target.name] = {v.name for v in inputs if isinstance(v, numba_ir.Var)}
    while new_names := {name for name in sources if sources[name] & names} - names:
        names |= new_names
    return names


def _get_element_type(numba_type: types.Type) -> types.Type:
    return getattr(numba_type, "dtype", numba_type)


def _iterate_rejections(
    state: StateDict, statement: numba_ir.Inst, booleans: set[str]
) -> Iterator[str]:
    """Yield each reason for which `statement` must not be compiled."""
    variable_types = [state.typemap[variable.name] for variable in statement.list_vars()]
    for numba_type in variable_types:
        yield from (
            reason
            for type_class, reason in _REJECTED_TYPES.items()
            if isinstance(numba_type, type_class)
        )
        element = _get_element_type(numba_type)
        if isinstance(element, types.Float) and element.bitwidth < 64:
            yield f"{element}, which numba widens where NumPy does not"
        if element == types.uint64 or getattr(numba_type, "literal_type", None) == types.uint64:
            yield "an integer above int64, or a uint64"
    operation = describe_operation(state.func_ir, statement)
    if isinstance(statement, numba_ir.SetItem | numba_ir.StaticSetItem):
        container, item = (state.typemap[v.name] for v in (statement.target, statement.value))
        if _is_narrowing_store(container, item):
            yield f"the assignment of {_get_element_type(item)} to a {container}"
    expression = statement.value if isinstance(statement, numba_ir.Assign) else None
    if not isinstance(expression, numba_ir.Expr) or expression not in state.calltypes:
        return
    function = get_operator(expression)
    if function:
        operands = expression.list_vars()
        operand_types = [state.typemap[operand.name] for operand in operands]
        if function in _BOOLEAN_ARITHMETIC and all(v.name in booleans for v in operands):
            yield f"{operation} on booleans, which differs between Python and NumPy"
        if any(
            isinstance(operand_type, types.Integer) and operand_type.bitwidth < 64
            for operand_type in operand_types
        ):
            yield f"{operation} on a narrow integer, which wraps around in NumPy"
    elif expression.op == "call":
        callee = state.typemap[expression.func.name]
        function = getattr(callee, "typing_key", None)
        if any(function is candidate for candidate in _UNORDERED_FUNCTIONS):
            yield f"{operation}, whose results numba orders otherwise"
        if isinstance(owner := getattr(callee, "this", None), types.List):
            if "key" in dict(expression.kws):
                yield f"{operation} with `key`, since numba's sort is not stable"
            item_types = [state.typemap[argument.name] for argument in expression.args[-1:]]
            if function in ("list.append", "list.insert") and _is_narrowing_store(
                owner, *item_types
            ):
                yield f"{operation} with {item_types[0]} on a {owner}"
    yield from _iterate_signature_rejections(state, expression, function, operation)


def _is_narrowing_store(container: types.Type, item: types.Type) -> bool:
    """Return whether numba would narrow `item` to store it, where Python keeps it or checks it."""
    stored_type, item_type = _get_element_type(container), _get_element_type(item)
    if isinstance(container, types.List) and isinstance(stored_type, types.Boolean):
        return not isinstance(item_type, types.Boolean)
    return isinstance(stored_type, types.Integer) and isinstance(item_type, types.Float)


def _iterate_signature_rejections(
    state: StateDict, expression: numba_ir.Expr, function: object, operation: str
) -> Iterator[str]:
    """Yield the reasons to reject `expression` for the operand types of its `function`."""
    signature = state.calltypes[expression]
    if signature is None:
        return
    result, *operands = map(_get_element_type, (signature.return_type, *signature.args))
    if function is operator.pow or function is np.power:
        base, exponent = expression.args[:2] if function is np.power else expression.list_vars()
        if isinstance(_get_element_type(state.typemap[base.name]), types.Boolean):
            yield f"{operation} on booleans, which NumPy computes in 8 bits"
        is_checked = function is operator.pow and not isinstance(signature.return_type, types.Array)
        is_nonnegative = getattr(state.typemap[exponent.name], "literal_value", -1) >= 0
        if isinstance(result, types.Integer) and not (is_checked or is_nonnegative):
            yield f"{operation} on NumPy's integers, with an exponent that may be negative"
    polynomials = map(substitutes.build_polynomial, substitutes.POLYNOMIAL_RADII)
    is_ufunc = isinstance(function, np.ufunc) or any(function is item for item in polynomials)
    is_narrow = all(
        operand_type == types.boolean or getattr(operand_type, "bitwidth", 64) < 32
        for operand_type in operands
    )
    if is_ufunc and is_narrow and result != types.boolean:
        yield f"{operation} on booleans or narrow integers, which NumPy computes in few bits"


@register_pass(mutates_CFG=True, analysis_only=False)
class _CheckedLowering(NativeLowering):
    _name = "deatlas_checked_lowering"
    lowering_class = CheckedLower


class CheckedPipeline(CompilerBase):
    """numba's own pipeline, with the passes above."""

    def define_pipelines(self) -> list[object]:
        passes = DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_InsertSubstitutes, InlineClosureLikes)
        passes.add_pass_after(_RejectDifferentSemantics, NopythonTypeInference)
        passes.passes = [
            (_CheckedLowering if step is NativeLowering else step, name)
            for step, name in passes.passes
        ]
        passes.finalize()
        return [passes]
