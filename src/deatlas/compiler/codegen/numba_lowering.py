"""numba's lowering with run-time checks, which raise wherever Python could give another result."""

import dis
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import reduce
from pathlib import Path

from llvmlite import ir
from numba import types

from deatlas.compiler.codegen.llvm_emitter import DOUBLE, INT32, INT64
from deatlas.compiler.codegen.loop_interruption import emit_poll, emit_tick_count
from deatlas.compiler.ir.program import UntraceableError
from deatlas.compiler.numba_internals import (
    OPERATORS_TO_BUILTINS,
    RETCODE_NONE,
    RETCODE_OK,
    RETCODE_USEREXC,
    BaseContext,
    Lower,
    cgutils,
    compute_cfg_from_blocks,
    get_definition,
    guard,
    numba_ir,
)
from deatlas.utils.errors import CompiledOperationError

# From here on, a float cannot hold every integer.
_EXACT_FLOAT_LIMIT = 2**53
# Below this magnitude, no intermediate result of `_INTEGER_FUNCTIONS` overflows.
_SAFE_INTEGER_LIMIT = 2**62
_INTEGER_FUNCTIONS = (abs, divmod, enumerate, range, math.gcd, operator.neg, operator.floordiv)
_OVERFLOW_INTRINSICS: dict[object, Callable[..., ir.Value]] = {
    operator.add: ir.IRBuilder.sadd_with_overflow,
    operator.sub: ir.IRBuilder.ssub_with_overflow,
    operator.mul: ir.IRBuilder.smul_with_overflow,
}
_GROWING_OPERATORS = (*_OVERFLOW_INTRINSICS, operator.pow)
# NumPy raises outside these ranges of a generator's parameters, which numba does not check.
_REAL, _NONNEGATIVE, _POSITIVE = (-math.inf, math.inf), (0, 1e18), (1e-300, 1e18)
_GENERATOR_PARAMETERS: dict[str, dict[str, tuple[float, float]]] = {
    **{name: {} for name in ("integers", "permutation", "random", "shuffle", "standard_cauchy")},
    **{name: {} for name in ("standard_exponential", "standard_normal")},
    **{name: {"loc": _REAL, "scale": _NONNEGATIVE} for name in ("normal", "laplace", "logistic")},
    **{name: {"scale": _NONNEGATIVE} for name in ("exponential", "rayleigh")},
    **{name: {"df": _POSITIVE} for name in ("chisquare", "standard_t")},
    **{name: {"a": _POSITIVE} for name in ("pareto", "power", "weibull")},
    "lognormal": {"mean": _REAL, "sigma": _NONNEGATIVE},
    "uniform": {"low": (-1e300, 1e300), "high": (-1e300, 1e300)},
    "gamma": {"shape": _NONNEGATIVE, "scale": _NONNEGATIVE},
    "standard_gamma": {"shape": _NONNEGATIVE},
    # For smaller parameters, NumPy has a newer algorithm than numba.
    "beta": {"a": (0.1, 1e18), "b": (0.1, 1e18)},
    "binomial": {"n": _NONNEGATIVE, "p": (0, 1)},
    "geometric": {"p": (1e-15, 1)},
    "poisson": {"lam": _NONNEGATIVE},
}
# numba takes every status above `RETCODE_USEREXC` for an exception too, and passes it on.
_RETCODE_LOCATED = INT32(RETCODE_USEREXC.constant + 1)


def format_location(location: numba_ir.Loc) -> str:
    return f"{location.filename}:{location.line}"


def get_operator(expression: object) -> object:
    """Return the `operator` function of a unary or binary expression, and otherwise None."""
    operation = getattr(expression, "op", None)
    if operation not in ("binop", "inplace_binop", "unary"):
        return None
    return getattr(expression, "immutable_fn" if operation == "inplace_binop" else "fn")


def describe_operation(function_ir: numba_ir.FunctionIR, node: object) -> str:
    """Return a noun phrase for a statement or expression, such as "the operator `/`"."""
    node = node.value if isinstance(node, numba_ir.Assign) else node
    if function := get_operator(node):
        return f"the operator `{OPERATORS_TO_BUILTINS.get(function, function)}`"
    if isinstance(node, numba_ir.Expr) and node.op == "call":
        callee = guard(get_definition, function_ir, node.func)
        if isinstance(callee, numba_ir.Expr):
            return f"the call of `{callee.attr}`" if callee.op == "getattr" else "a call"
        return f"the call of `{getattr(callee, 'name', node.func.unversioned_name)}`"
    operation = getattr(node, "op", type(node).__name__).lower()
    phrases = {"item": "indexing", "raise": "`raise`", "arrayexpr": "array arithmetic"}
    return next((phrases[part] for part in phrases if part in operation), "a statement")


def _is_integer(numba_type: types.Type) -> bool:
    return isinstance(numba_type, types.Integer | types.Boolean)


def _unwrap_optional(numba_type: types.Type) -> types.Type:
    return numba_type.type if isinstance(numba_type, types.Optional) else numba_type


class _CheckedCasts:
    """A target context that lets `check_cast` see each implicit conversion first."""

    def __init__(self, context: BaseContext, check_cast: Callable[..., None]) -> None:
        self._context, self._check_cast = context, check_cast

    def __getattr__(self, name: str) -> object:
        return getattr(self._context, name)

    def cast(
        self, builder: ir.IRBuilder, value: ir.Value, source: types.Type, target: types.Type
    ) -> ir.Value:
        """Call `check_cast`, and then emit the cast of `value` from `source` to `target`."""
        self._check_cast(builder, value, source, target)
        return self._context.cast(builder, value, source, target)


class CheckedLower(Lower):
    """Adds the checks and the polling of loops, and frees arrays when an exception passes."""

    _disable_sroa_like_opt = True  # so that each variable has a slot, which is 0 while it is unset

    def pre_lower(self) -> None:
        """Wrap the context to check casts, and allocate the state of the run-time checks."""
        super().pre_lower()
        self._unchecked_context: BaseContext = self.context  # type: ignore[has-type]
        self.context = _CheckedCasts(self._unchecked_context, self._check_cast)
        self._loop_headers = compute_cfg_from_blocks(self.func_ir.blocks).loops().keys()
        self._last_tick = cgutils.alloca_once_value(self.builder, emit_tick_count(self.builder))
        self._possible_integers = self._find_possible_integers()
        self._is_bound = {
            instruction.argval: cgutils.alloca_once_value(self.builder, cgutils.false_bit)
            for instruction in dis.get_instructions(self.func_ir.func_id.code)
            if instruction.opname == "LOAD_FAST_CHECK"
        }
        self._statement: numba_ir.Inst | None = None
        self._statements: dict[ir.Block, numba_ir.Inst] = {}

    def _emit_check(self, *conditions: ir.Value) -> None:
        """Emit code that raises unless all `conditions` hold."""
        failed = self.builder.not_(reduce(self.builder.and_, conditions))
        with self.builder.if_then(failed, likely=False):
            self.return_exception(ArithmeticError)

    def _emit_is_below(self, value: ir.Value, limit: float) -> ir.Value:
        """Emit `abs(value) < limit` for a float64 or an int64."""
        builder = self.builder
        compare = builder.fcmp_ordered if value.type == DOUBLE else builder.icmp_signed
        return builder.and_(
            compare("<", value, value.type(limit)), compare(">", value, value.type(-limit))
        )

    def pre_block(self, block: numba_ir.Block) -> None:
        """At a loop header, emit a poll for Ctrl-C that runs if the tick counter has changed."""
        super().pre_block(block)
        if any(self.blocks[label] is block for label in self._loop_headers):
            builder = self.builder
            tick = emit_tick_count(builder)
            has_ticked = builder.icmp_signed("!=", tick, builder.load(self._last_tick))
            with builder.if_then(has_ticked, likely=False):
                builder.store(tick, self._last_tick)
                self._emit_check(builder.not_(emit_poll(builder)))

    def lower_inst(self, inst: numba_ir.Inst) -> None:
        """Lower `inst` with a check for unbound variables, and map its LLVM blocks to it."""
        self._statement, block_count = inst, len(self.function.blocks)
        first_block = self.builder.block
        self._check_variables_are_bound(inst)
        super().lower_inst(inst)
        self._statements |= dict.fromkeys([first_block, *self.function.blocks[block_count:]], inst)

    def _check_variables_are_bound(self, statement: numba_ir.Inst) -> None:
        """Emit a raise if `statement` reads an unbound local, and mark its target as bound.

        Python raises `UnboundLocalError` there, and numba would read 0.
        """
        variables, target = statement.list_vars(), None
        if isinstance(statement, numba_ir.Assign):
            value, target = statement.value, statement.target.unversioned_name
            # Such assignments only stand for a phi node.
            if getattr(value, "op", "") == "null" or (
                isinstance(value, numba_ir.Var) and value.unversioned_name == target
            ):
                return
            variables = [variable for variable in variables if variable is not statement.target]
        for name in {variable.unversioned_name for variable in variables} & self._is_bound.keys():
            self._emit_check(self.builder.load(self._is_bound[name]))
        if target in self._is_bound:
            self.builder.store(cgutils.true_bit, self._is_bound[target])

    def _check_cast(
        self, builder: ir.IRBuilder, value: ir.Value, source: types.Type, target: types.Type
    ) -> None:
        """Reject a float-to-integer cast, and emit a check that an int64-to-float one is exact."""
        if builder is not self.builder:
            return
        target = _unwrap_optional(target)
        if isinstance(source, types.Optional):
            fields = self._unchecked_context.make_helper(builder, source, value)
            with builder.if_then(cgutils.as_bool_bit(builder, fields.valid)):
                self._check_cast(builder, fields.data, source.type, target)
        elif isinstance(source, types.BaseTuple) and isinstance(target, types.BaseTuple):
            for index, pair in enumerate(zip(source, target, strict=True)):
                self._check_cast(builder, builder.extract_value(value, index), *pair)
        elif isinstance(source, types.Float) and isinstance(target, types.Integer):
            operation = describe_operation(self.func_ir, self._statement)
            raise UntraceableError(
                f"{operation} with a float where numba needs an integer", format_location(self.loc)
            )
        elif value.type == INT64 and _is_integer(source) and isinstance(target, types.Float):
            self._emit_check(self._emit_is_below(value, _EXACT_FLOAT_LIMIT))

    def _emit_load_as(self, variable: numba_ir.Var, target: types.Type) -> ir.Value:
        value, source = self.loadvar(variable.name), self.typeof(variable.name)
        return self._unchecked_context.cast(self.builder, value, source, target)

    def lower_expr(self, resty: types.Type, expr: numba_ir.Expr) -> ir.Value:
        """Lower `expr` with run-time checks for overflow and for distribution parameters."""
        function, operands = get_operator(expr), []
        if function:
            operands = [expr.value] if expr.op == "unary" else [expr.lhs, expr.rhs]
        elif expr.op == "call":
            callee, operands = self.typeof(expr.func.name), expr.args
            function = getattr(callee, "typing_key", None)
            if isinstance(getattr(callee, "this", None), types.NumPyRandomGeneratorType):
                self._check_distribution(callee.typing_key[1], expr)
        operand_types = [_unwrap_optional(self.typeof(operand.name)) for operand in operands]
        integers = [
            self._emit_load_as(operand, types.int64)
            for operand, operand_type in zip(operands, operand_types, strict=True)
            if _is_integer(operand_type)
        ]
        if any(function is candidate for candidate in _INTEGER_FUNCTIONS) and integers:
            self._emit_check(
                *(self._emit_is_below(value, _SAFE_INTEGER_LIMIT) for value in integers)
            )
        if expr.op not in ("binop", "inplace_binop"):
            return super().lower_expr(resty, expr)
        if len(integers) == 2:
            self._check_integer_operator(function, *integers)
            return super().lower_expr(resty, expr)
        result = super().lower_expr(resty, expr)
        if resty == types.float64 and function is operator.pow:
            self._emit_check(self._emit_is_below(result, math.inf))
        if resty == types.float64 and function in _GROWING_OPERATORS:
            self._check_possible_integers(operands, result)
        return result

    def _check_distribution(self, method: str, call: numba_ir.Expr) -> None:
        """Emit range checks on the parameters of `Generator.<method>`, or reject `method`."""
        if method not in _GENERATOR_PARAMETERS:
            raise UntraceableError(f"the distribution `{method}`", format_location(self.loc))
        ranges, compare = _GENERATOR_PARAMETERS[method], self.builder.fcmp_ordered
        arguments = dict(zip(ranges, call.args, strict=False)) | dict(call.kws)
        values = {
            name: self._emit_load_as(arguments[name], types.float64)
            for name in ranges
            if name in arguments
        }
        for name, value in values.items():
            low, high = map(DOUBLE, ranges[name])
            self._emit_check(compare(">=", value, low), compare("<=", value, high))
        if method == "uniform":
            self._emit_check(
                compare("<=", values.get("low", DOUBLE(0)), values.get("high", DOUBLE(1)))
            )

    def _check_integer_operator(self, function: object, left: ir.Value, right: ir.Value) -> None:
        """Emit a raise for when the operator `function` on int64 values differs from Python's."""
        builder = self.builder
        if function in _OVERFLOW_INTRINSICS:
            result = _OVERFLOW_INTRINSICS[function](builder, left, right)
            self._emit_check(builder.not_(builder.extract_value(result, 1)))
        elif function is operator.lshift or function is operator.rshift:
            self._emit_check(builder.icmp_unsigned("<", right, INT64(64)))
            if function is operator.lshift:
                restored = builder.ashr(builder.shl(left, right), right)
                self._emit_check(builder.icmp_signed("==", restored, left))
        elif function is operator.truediv:
            self._emit_check(*(self._emit_is_below(x, _EXACT_FLOAT_LIMIT) for x in (left, right)))
        elif function is operator.pow:
            # numba takes a large exponent through floats, which lose its parity.
            self._emit_check(builder.icmp_unsigned("<", right, INT64(_EXACT_FLOAT_LIMIT)))
            power = builder.module.declare_intrinsic("llvm.pow", [DOUBLE])
            estimate = builder.call(power, [builder.sitofp(x, DOUBLE) for x in (left, right)])
            self._emit_check(self._emit_is_below(estimate, _SAFE_INTEGER_LIMIT))

    def _check_possible_integers(self, operands: list[numba_ir.Var], result: ir.Value) -> None:
        """Emit a raise for when `result` is rounded, and Python may hold exact integers."""
        if not all(operand.name in self._possible_integers for operand in operands):
            return
        builder = self.builder
        is_exact = self._emit_is_below(result, _EXACT_FLOAT_LIMIT)
        with builder.if_then(builder.not_(is_exact), likely=False):
            floor = builder.module.declare_intrinsic("llvm.floor", [DOUBLE])
            conditions = []
            for value in (self._emit_load_as(operand, types.float64) for operand in operands):
                conditions.append(builder.fcmp_ordered("==", builder.call(floor, [value]), value))
                conditions.append(self._emit_is_below(value, _EXACT_FLOAT_LIMIT))
            self._emit_check(builder.not_(reduce(builder.and_, conditions)))

    def _find_possible_integers(self) -> set[str]:
        """Return the variables that may hold an `int` in Python, whatever their type in numba."""
        names = {name for name, value in self.fndesc.typemap.items() if _is_integer(value)}

        def may_be_integer(value: object) -> bool:
            if isinstance(value, numba_ir.Var):
                return value.name in names
            if not isinstance(value, numba_ir.Expr):
                return not isinstance(getattr(value, "value", None), float)
            if function := get_operator(value):
                operands = value.list_vars()
                return function is not operator.truediv and all(map(may_be_integer, operands))
            if value.op == "call":
                callee = self.typeof(value.func.name)
                is_user_function = isinstance(callee, types.Dispatcher)
                return (
                    is_user_function
                    or any(map(may_be_integer, value.args))
                    or self._has_sequence_operand(value)
                )
            if value.op in ("getitem", "static_getitem"):
                return not isinstance(self.typeof(value.value.name), types.Array)
            return value.op != "null"

        assignments = list(iterate_assignments(self.func_ir))
        while new_names := {a.target.name for a in assignments if may_be_integer(a.value)} - names:
            names |= new_names
        return names

    def _has_sequence_operand(self, call: numba_ir.Expr) -> bool:
        """Return whether `call` may give an item of a list or tuple, as `max` and `pop` do."""
        owner = getattr(self.typeof(call.func.name), "this", None)
        operand_types = [owner, *(self.typeof(operand.name) for operand in call.args)]
        return any(isinstance(item, types.List | types.BaseTuple) for item in operand_types)

    def post_lower(self) -> None:
        """Make every exceptional return record its source location and free all variables."""
        builder, exits = self.builder, defaultdict(list)
        for block in self.function.blocks:
            terminator = block.terminator
            if isinstance(terminator, ir.Ret) and terminator.return_value not in (
                RETCODE_OK,
                RETCODE_NONE,
            ):
                exits[self._locate_failure(block)].append((block, terminator.return_value))
        if exits:
            sources = []
            for failure, blocks in exits.items():
                status = self._merge_exits(blocks)
                if failure:
                    status = self._emit_located_error(status, failure)
                sources.append((builder.block, status))
            status = self._merge_exits(sources)
            for name in list(self.varmap):
                self.delvar(name)
            builder.ret(status)
        super().post_lower()

    def _locate_failure(self, block: ir.Block) -> tuple[str, str] | None:
        """Return the operation and location of the user's statement that `block` belongs to."""
        statement = self._statements.get(block)
        # Code in this directory, such as the substitutes, is not the user's.
        if statement is None or Path(statement.loc.filename).parent == Path(__file__).parent:
            return None
        return describe_operation(self.func_ir, statement), format_location(statement.loc)

    def _merge_exits(self, exits: list[tuple[ir.Block, ir.Value]]) -> ir.Value:
        """Make each block of `exits` jump to a new block, and return a phi of their statuses."""
        merged = self.builder.append_basic_block()
        self.builder.position_at_end(merged)
        status = self.builder.phi(INT32)
        for block, block_status in exits:
            status.add_incoming(block_status, block)
            if block.terminator:
                block.instructions.pop()
                block.terminator = None
            ir.IRBuilder(block).branch(merged)
        return status

    def _emit_located_error(self, status: ir.Value, failure: tuple[str, str]) -> ir.Value:
        """Replace the exception by one that names `failure`, unless a callee has done so."""
        is_unlocated = self.builder.icmp_signed("==", status, RETCODE_USEREXC)
        with self.builder.if_then(is_unlocated):
            self.set_exception(CompiledOperationError, failure)
        return self.builder.select(is_unlocated, _RETCODE_LOCATED, status)


def iterate_assignments(function_ir: numba_ir.FunctionIR) -> Iterator[numba_ir.Assign]:
    for block in function_ir.blocks.values():
        yield from block.find_insts(numba_ir.Assign)
