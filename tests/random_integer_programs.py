"""Random programs of integers and loops, which the numba backend must compute as Python does.

For a long search: uv run python tests/random_integer_programs.py MINUTES [FIRST_SEED]

Each program ends with its integers modulo a prime, so that a single wrong bit changes its value.
"""

import math
import random
import sys
import time
import warnings
from collections import Counter
from itertools import count

import numpy as np

from deatlas.compiler.codegen.native_abi import FALLBACK_NAN_BITS
from deatlas.compiler.codegen.numba_backend import compile_with_numba
from deatlas.compiler.ir.program import UntraceableError
from deatlas.compiler.objective_function import ObjectiveFunction

POINT_COUNT = 160
# For each nonterminal: its leaves, and its productions with other nonterminals in braces.
# i is an integer, s a small one, g a large one, b a boolean and u an integer or a float.
GRAMMAR = {
    "i": (
        "a; b; c; a; b; c; k; 1; 2; 3; -1; 7; items[0]; items[-1]",
        "({i} + {i}); ({i} - {i}); ({i} * {i}); ({i} * {g}); ({g} + {i}); ({i} - {g}); (-{i});"
        "({i} // {i}); ({i} % {i}); ({i} % {g}); ({g} // {i}); ({i} ** {s}); ({i} << {s});"
        "({i} >> {s}); (1 << {i} % 70); ({i} & {i}); ({i} | {i}); ({i} ^ {g}); (~{i}); abs({i});"
        "min({i}, {i}); max({i}, {i}, {g}); divmod({i}, {i})[0]; divmod({g}, {i})[1]; sum(items);"
        "max(items); len(items); int({i}); int({i} / {i}); int({u}); round({u}); math.floor({u});"
        "math.ceil({i} / 3); math.gcd({i}, {i}); ({i} if {b} else {i}); ({i} or {i}); ({b} * {i});"
        "scale({i}); scale({i}, {i}); items[{s}]; TABLE[{s}]; sorted(items)[1]; len(range({s}));"
        "sum([{i} * j for j in range({s})]); int(counts[{s} % 3]); int(counts.sum()); {s}; {s};"
        "int(np.argsort(counts)[0]); int(counts.argsort(kind='stable')[2]); ({i}, {i})[{s} % 2];"
        "((-1) ** abs({i})); int((counts * {s})[1]); int((counts // {s})[0]); len(range({i}, {g}))",
    ),
    "s": (
        "0; 1; 2; 3; 5; k; int(x[2] * 4); int(x[2] * 40)",
        "({i} % 5); ({i} % 9 - 2); ({i} % 67)",
    ),
    "g": (
        "2**31; 10**9 + 7; 2**53; 2**53 + 1; 2**62; 2**63 - 1; -(2**63); 6364136223846793005",
        "(2**62 + {s}); (2**53 - {s}); (-(2**63) + abs({s})); (2**63 - 1 - abs({s}))",
    ),
    "b": (
        "(x[0] > 0); (x[1] < 0.5); (a < b); (k == 1)",
        "({i} < {i}); ({i} == {i}); ({i} >= {g}); ({u} <= {i}); ({i} == {u}); (not {i});"
        "({b} and {b}); ({b} or {b}); ({i} in items); ({u} in items); ({i} in range({s}, {i}))",
    ),
    "u": (
        "mixed; mixed; x[0]; 0.5; 2.0**53",
        "({i} if {b} else {u}); ({u} + {i}); ({u} * {i}); ({u} - {g}); ({u} // {i}); ({u} % {i});"
        "max({u}, {i}); float({i}); ({i} / {i}); scale({u}); abs({u}); ({u} * {u}); {i}",
    ),
}
STATEMENTS = (
    "a = {i}; b = {i}; c = {i}; a += {i}; b -= {i}; c *= {i}; a *= k + 2; b //= {i}; c %= {g};"
    "a **= {s}; b <<= {s}; c >>= {s}; a ^= {i}; a, b = b, a + b; a, b, c = b, c, a; b, a = a, {i};"
    "a = (a * {g} + {i}) % {g}; mixed = {u}; mixed *= {i}; mixed += {i}; items.append({i});"
    "items[{s}] = {i}; items[0] *= {i}; counts[{s} % 3] = {i}; counts[1:] += counts[:-1];"
    "counts *= {s}; counts += counts[::-1]; late = {i}; c += items.pop(); items.sort();"
    "a, b = divmod({i}, {i}); if {b}: return {i} % 1009"
)
LOOPS = (
    "for k in range({s}):; for k in range({s}, {s}):; for k in range(9, {s}, -2):;"
    "for k in range(int(abs(x[0]) * 18)):; for k, c in enumerate(items[:3]):; for k in TABLE:;"
    "for k in range({i}, {g}, 2**61):; while {b} and len(steps) < 40:"
)
PROLOGUE = """\
def scale(value, factor=3):
    return value * factor
def f(x):
    a, b, c, k = int(x[0] * 9), round(x[1] * 3000), 2, 1
    mixed = 3 if x[1] > -1 else 0.25
    items, counts, steps = [a, 5, b], np.array([a, 1, -2]), [0]
"""


def expand_symbol(rng, symbol, depth):
    leaves, productions = GRAMMAR[symbol]
    if depth == 0 or rng.random() < 0.25:
        return f"({rng.choice(leaves.split(';')).strip()})"
    return expand_template(rng, productions, depth - 1)


def expand_template(rng, alternatives, depth):
    head, *holes = rng.choice(alternatives.split(";")).strip().split("{")
    return head + "".join(expand_symbol(rng, hole[0], depth) + hole[2:] for hole in holes)


def build_block(rng, nesting, is_in_loop=False):
    lines = []
    for _ in range(rng.randint(1, 3)):
        choice = rng.random()
        if nesting and choice < 0.4:
            header = expand_template(rng, LOOPS, 1)
            body = ["steps.append(0)", *build_block(rng, nesting - 1, True)]
            lines += [header, *(f"    {line}" for line in body)]
            if rng.random() < 0.15:
                lines += ["else:", f"    c += {expand_symbol(rng, 'i', 1)}"]
        elif nesting and choice < 0.5:
            body = build_block(rng, nesting - 1, is_in_loop)
            lines += [f"if {expand_symbol(rng, 'b', 1)}:", *(f"    {line}" for line in body)]
        elif is_in_loop and choice < 0.6:
            lines.append(f"if {expand_symbol(rng, 'b', 1)}: {rng.choice(['break', 'continue'])}")
        else:
            lines.append(expand_template(rng, STATEMENTS, rng.choice([0, 1, 1, 2])))
    return lines


def build_source(seed):
    rng = random.Random(seed)
    lines = build_block(rng, 2) + build_block(rng, 1)
    terms = ["a", "b", "c", "k", "mixed", "items[0]", "items[-1]", "counts[1]", "counts[2]"]
    if any("late =" in line for line in lines):
        terms.append("late")
    lines.append(f"return {' + '.join(f'{term} % 1009' for term in terms)}")
    return PROLOGUE + "".join(f"    {line}\n" for line in lines)


def compare_with_python(source, seed=0):
    """Return the number of points that were computed without fallback, or None if rejected."""
    names = {"np": np, "math": math, "TABLE": (3, -4, 2**40, 0, 11)}
    exec(compile(source, f"program_{seed}.py", "exec"), names)
    objective_function = ObjectiveFunction("f", names["f"], True, (-2.0,) * 3, (2.0,) * 3)
    try:
        closure = compile_with_numba(objective_function)
    except UntraceableError as error:
        assert error.location, f"seed {seed}: no location for {error}\n{source}"
        return None
    unit_points, values = (
        np.random.default_rng(seed).random((POINT_COUNT, 3)),
        np.empty(POINT_COUNT),
    )
    closure(unit_points, POINT_COUNT, values)
    is_compiled = values.view(np.int64) != FALLBACK_NAN_BITS
    for point, actual in zip(
        objective_function.to_box_coordinates(unit_points)[is_compiled],
        values[is_compiled],
        strict=True,
    ):
        try:
            with objective_function.evaluation_context():
                expected = float(objective_function.call(point.copy()))
        except Exception as error:
            expected = error
        is_equal = isinstance(expected, float) and np.isclose(actual, expected, 1e-12, 0, True)
        assert is_equal, f"seed {seed}: {actual} for {expected!r} at {point.tolist()}\n{source}"
    return int(is_compiled.sum())


if __name__ == "__main__":
    warnings.simplefilter("ignore", SyntaxWarning)
    deadline, totals = time.monotonic() + 60 * float(sys.argv[1]), Counter()
    for seed in count(int(sys.argv[2]) if sys.argv[2:] else 10_000):
        if time.monotonic() > deadline:
            break
        try:
            compiled_count = compare_with_python(build_source(seed), seed)
        except AssertionError as error:
            totals["wrong programs"] += 1
            print(error, flush=True)
            continue
        totals["rejected programs" if compiled_count is None else "compiled programs"] += 1
        if compiled_count is not None:
            totals.update(compared_points=compiled_count, fallback_points=POINT_COUNT)
            totals["fallback_points"] -= compiled_count
    print(dict(totals))
    sys.exit(totals["wrong programs"] > 0)
