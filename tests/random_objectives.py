"""Random objective functions, and a comparison of each compiled backend with Python.

For a long search: uv run python tests/random_objectives.py MINUTES [FIRST_SEED]

Branch conditions use only arithmetic that must match Python bit for bit, so that `<` cannot pass
for `<=`. Functions that may round differently, such as `exp`, come last.
"""

import math
import random
import sys
import time
import warnings
from collections import Counter
from contextlib import suppress
from itertools import count

import numpy as np

from deatlas.compiler.codegen.native_abi import FALLBACK_NAN_BITS, PADDING
from deatlas.compiler.codegen.numba_backend import compile_with_numba
from deatlas.compiler.codegen.simd_emitter import compile_simd
from deatlas.compiler.ir.program import UntraceableError
from deatlas.compiler.objective_function import ObjectiveFunction

DATA = {
    "T": np.array([-1.0, 0.0, 0.5]),
    "KNOTS": np.array([-1.5, -0.5, 0.0, 1.0]),
    "HEIGHTS": np.array([2.0, -1.0, 0.5, 3.0]),
    "M": np.array([[1.0, -2.0, 0.0], [0.5, 0.0, 4.0], [-1.0, 1.0, 2.0]]),
    "COUNTS": np.array([2, 0, -3]),
}
# For each nonterminal: its leaves, and its productions with other nonterminals in braces.
# f is a number, i an integer, b a boolean, v a vector of three, m a mask, and r is rounded.
GRAMMAR = {
    "f": (
        "x[0]; x[1]; x[2]; x[0]; x[-1]; a; c; 0.0; 1; 0.5; -1.5; 2; 0; 1e200; math.inf; math.nan",
        "({f} + {f}); ({f} - {f}); ({f} * {f}); ({f} / {f}); ({f} % {f}); ({f} // {f}); (-{f});"
        "abs({f}); float({f}); np.float64({f}); np.sqrt({f}); math.sqrt({f}); np.floor({f});"
        "np.ceil({f}); np.rint({f}); np.trunc({f}); np.sign({f}); min({f}, {f}); max({f}, {f});"
        "max({f}, {f}, {f}); np.minimum({f}, {f}); np.fmax({f}, {f}); ({f} if {b} else {f});"
        "{i}; {b}; ({b} * {f}); np.sum({v}); {v}.prod(); np.max({v}); {v}.min(); np.mean({v});"
        "sum({v}); max({v}); {v}[1]; np.median({v}); np.nansum({v}); np.clip({f}, -1, {f});"
        "math.copysign(2, {f} + 0.25); math.fmod({f}, {f}); np.where({b}, {f}, {f})[()];"
        "HEIGHTS[{i}]; sorted([{f}, {f}, {f}])[1]; np.nan_to_num({f}); np.round({f}, 1);"
        "({f} or {f}); ({f} and {f}); np.heaviside({f}, 0.5); helper({f}); np.float32({f});"
        "(~{b} * {f});"
        "np.var({v}, ddof=1); np.ptp({v}); np.sum({v}, where={m}); np.sum({v}, dtype=int)",
    ),
    "i": (
        "0; 1; -2; 3; n; int(x[1]); 2**62",
        "int({f}); round({f}); math.floor({f}); math.ceil({f}); np.int64({f}); ({i} + {i});"
        "({i} * {i}); ({i} // {i}); ({i} % {i}); ({i} ** 2); (2 ** ({i} % 5 - 1)); (-{i});"
        "({b} + {b}); ({b} - {i}); np.sum({m}); np.count_nonzero({v}); ({i} & {i});"
        "({v}.astype(int) @ COUNTS); np.argmax({v})",
    ),
    "b": (
        "True; (x[0] > 0); (x[1] <= 0.5); (x[2] == 1)",
        "({f} < {f}); ({f} <= {f}); ({f} > {f}); ({f} >= {f}); ({f} == {f}); ({f} != {f});"
        "({f} < {f} <= {f}); (not {b}); ({b} and {b}); ({b} or {b}); ({b} & {b}); ({b} | {b});"
        "({b} ^ {b}); (~{b}); ({b} + {b}); ({b} * {b}); np.isfinite({f}); math.isnan({f});"
        "np.isinf({f}); bool({f}); np.any({m}); all({m}); {m}.all(); isinstance({f}, float);"
        "({b} is True); ({f} in (0, 1))",
    ),
    "v": (
        "x; x; w; T; x[::-1]; np.zeros(3); COUNTS",
        "({v} + {v}); ({v} * {f}); ({f} - {v}); ({v} / {v}); ({v} % {f}); ({v} // {v}); (-{v});"
        "({v} ** 2); np.abs({v}); np.sqrt({v}); np.floor({v}); np.maximum({v}, {f}); ({m} * {v});"
        "np.where({m}, {v}, {f}); np.array([{f}, {f}, {f}]); np.array({v}, dtype=int);"
        "np.asarray({v}, dtype=float); {v}.astype(bool); np.cumsum({v}); np.sort({v});"
        "np.roll({v}, 1); {v}[[2, 0, 0]]; np.diff(np.append({v}, {f})); (M * {v}).sum(axis=0);"
        "np.outer({v}, {v}).max(axis=1); np.clip({v}, -1, 1); np.full(3, {f}); ({m} + {m});"
        "np.zeros_like({v}); np.concatenate([{v}[1:], {v}[:1]]); np.minimum.accumulate({v});"
        "np.polyval({v}, T); np.cumprod({v}); np.tril(M + {v}).sum(1); np.nan_to_num({v}, nan=2)",
    ),
    "m": (
        "(x > 0); (w <= T); (T < 0.5)",
        "({v} < {f}); ({v} >= {v}); ({v} == {v}); (~{m}); ({m} & {m}); ({m} | {m});"
        "np.isfinite({v}); np.isnan({v}); np.logical_xor({v}, {m})",
    ),
    "r": (
        "a; c; w[0]",
        "{f}; {f}; {f}; np.exp({f}); math.exp({f}); np.log({f}); math.log({f}); np.log1p({f});"
        "np.expm1({f}); np.log10({f}); math.log2({f}); np.sin({f}); math.cos({f}); np.tanh({f});"
        "math.sinh({f}); np.cosh({f}); np.arctan({f}); np.arctan2({f}, {f}); math.acos({f});"
        "np.hypot({f}, {f}); ({f} ** {f}); np.power({f}, {f}); math.pow({f}, {f}); ({f} ** 0.5);"
        "({f} ** -3); ({f} ** {i}); np.log(1 + np.sqrt({f})); np.tanh(np.log({f}));"
        "np.exp(-np.sqrt({f})); np.isfinite(np.log({f})); np.interp({f}, KNOTS, HEIGHTS);"
        "np.interp({f}, T, {v}); np.interp(0.25, np.sort({v}), T); np.linalg.norm({v});"
        "np.linalg.norm({v}, 1); np.sum(np.abs({v}) ** 1.5); np.sum(np.exp({v})); (M @ {v})[1];"
        "np.logaddexp({f}, {f}); math.fsum({v}); np.std({v}); math.log({f}, {f})",
    ),
}
STATEMENTS = (
    "a = {f}; c = {f}; n = {i}; a += {f}; w = {v} * 1.0; w = {v}; w[1] = {f}; w += {v};"
    "w[{m}] = {f}; w[1:] = w[:-1]; x[0] = {f}; x *= 0.5; w = x[::-1];"
    "if {b}: return {r}; if {b}: a = {f}; if {b}: raise ValueError('no');"
    "for k in range(3): a = a + w[k] * {f}; assert {b}; while abs(a) < 2 and a != 0: a = 2 * a"
)
HANDLERS = ("Exception", "ValueError", "ZeroDivisionError", "(OverflowError, IndexError)")


def expand_symbol(rng, symbol, depth):
    leaves, productions = GRAMMAR[symbol]
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(leaves.split(";")).strip().join("()")
    return expand_template(rng, rng.choice(productions.split(";")).strip(), depth - 1)


def expand_template(rng, template, depth):
    head, *holes = template.split("{")
    return head + "".join(expand_symbol(rng, hole[0], depth) + hole[2:] for hole in holes)


def build_source(seed):
    rng = random.Random(seed)
    depth, templates = rng.choice([1, 1, 2, 2, 3]), STATEMENTS.split(";")
    body = [
        expand_template(rng, rng.choice(templates).strip(), depth) for _ in range(rng.randrange(4))
    ]
    body.append(f"return {expand_symbol(rng, 'r', depth + 1)}")
    if rng.random() < 0.4:
        handler = [f"except {rng.choice(HANDLERS)}:", f"    return {expand_symbol(rng, 'f', 1)}"]
        body = ["try:", *(f"    {line}" for line in body), *handler]
    lines = ["a, c, n, w = x[0], float(x[1]), 2, x + T", *body]
    helper = "def helper(t, scale=2):\n    return scale * t if t < 1 else -t\n"
    return helper + "def f(x):\n" + "".join(f"    {line}\n" for line in lines)


def evaluate_in_python(objective_function, unit_points):
    """Return the value at each point, or None where the code raises or gives no real number."""
    values = []
    with objective_function.evaluation_context():
        for point in objective_function.to_box_coordinates(unit_points):
            try:
                value = objective_function.call(point)
                values.append(None if np.iscomplexobj(value) else float(value))
            except Exception:
                values.append(None)
    return values


def sample_unit_points(objective_function, seed):
    """Return random points, a lattice that hits the constants, and both sides of some jumps."""
    rng = np.random.default_rng(seed)
    lattice = rng.integers(9, size=(48, 3)) / 8
    neighbors = np.clip(lattice[:16] + rng.integers(-1, 2, size=(16, 3)) * 2.0**-53, 0, 1)
    jump_points = []
    for endpoints in rng.random((2, 2, 3)):
        for _ in range(54):
            bisection_points = np.array([endpoints[0], endpoints.mean(axis=0), endpoints[1]])
            values = [
                9e9 if value is None else value
                for value in evaluate_in_python(objective_function, bisection_points)
            ]
            jumps = np.abs(np.diff(np.nan_to_num(values, nan=8e9, posinf=7e9, neginf=-7e9) / 4))
            endpoints = bisection_points[:2] if jumps[0] > jumps[1] else bisection_points[1:]
        jump_points.extend(endpoints)
    return np.vstack([rng.random((24, 3)), lattice, neighbors, jump_points])


def compare_with_python(seed, backend, source=None):
    """Return the outcome of compiling `source` for `backend`, and assert that no value is wrong."""
    source = source or build_source(seed)
    names = {"np": np, "math": math} | {name: table.copy() for name, table in DATA.items()}
    exec(compile(source, f"objective_{seed}.py", "exec"), names)
    objective_function = ObjectiveFunction("f", names["f"], True, (-2.0,) * 3, (2.0,) * 3)
    evaluate = None
    with suppress(UntraceableError):
        if backend == "numba":
            evaluate = wrap_closure(compile_with_numba(objective_function))
        elif objective_function.program:
            evaluate = wrap_closure(compile_simd(objective_function.program))
    assert all((names[name] == table).all() for name, table in DATA.items()), source
    if evaluate is None:
        return "rejected"
    unit_points = sample_unit_points(objective_function, seed)
    values = evaluate(unit_points)
    needs_fallback = values.view(np.int64) == FALLBACK_NAN_BITS
    if backend == "SIMD" and objective_function.program.is_finite:
        assert np.isfinite(values).all(), f"seed {seed}: a value is not finite\n{source}"
    for point, value, expected in zip(
        unit_points[~needs_fallback],
        values[~needs_fallback],
        evaluate_in_python(objective_function, unit_points[~needs_fallback]),
        strict=True,
    ):
        is_equal = expected is not None and np.isclose(
            value, expected, 1e-10, 1e-14, equal_nan=True
        )
        box_point = objective_function.to_box_coordinates(point).tolist()
        assert is_equal, f"seed {seed}, {backend}: {value} for {expected} at {box_point}\n{source}"
    return "partial fallback" if needs_fallback.any() else "compiled"


def wrap_closure(closure):
    """Return a function that pads its points and calls `closure` on them."""

    def evaluate(unit_points):
        padded_points, values = (
            np.vstack([unit_points, np.zeros((PADDING, 3))]),
            np.empty(len(unit_points) + PADDING),
        )
        closure(padded_points, len(unit_points), values)
        return values[: len(unit_points)]

    return evaluate


if __name__ == "__main__":
    warnings.simplefilter("ignore", SyntaxWarning)
    deadline, outcomes = time.monotonic() + 60 * float(sys.argv[1]), Counter()
    elapsed_seconds = {"SIMD": 0.0, "numba": 0.0}
    for seed in count(int(sys.argv[2]) if sys.argv[2:] else 10_000):
        if (start_time := time.monotonic()) > deadline:
            break
        # Each backend gets half of the time.
        backend = min(elapsed_seconds, key=elapsed_seconds.get)
        try:
            outcomes[backend, compare_with_python(seed, backend)] += 1
        except AssertionError as error:
            outcomes[backend, "wrong"] += 1
            print(error, flush=True)
        elapsed_seconds[backend] += time.monotonic() - start_time
    for (backend, outcome), function_count in sorted(outcomes.items()):
        print(f"{backend:7}{outcome:17}{function_count:7,}")
    sys.exit(any(outcome == "wrong" for _, outcome in outcomes))
