"""Each objective function's description and source code, for the site."""

import ast
import inspect
import textwrap
from collections.abc import Callable, Iterable

import pandas as pd

from deatlas.problems.bbob.functions import FUNCTIONS
from deatlas.problems.bbob.suite import Bbob
from deatlas.problems.problem import Problem
from deatlas.problems.registry import parse_function_number

# Keyed by the number of each group's first function.
_BBOB_GROUPS = {
    1: "separable",
    6: "moderately conditioned",
    10: "ill-conditioned",
    15: "multimodal, structured",
    20: "multimodal, weakly structured",
}
_BBOB_CITATION = "Hansen, Finck, Ros and Auger (2009), the noiseless BBOB functions"
_MAX_DEFINITIONS, _MAX_SOURCE_LENGTH = 12, 5000


def get_bbob_group(name: str) -> str:
    """Return COCO's group of the function `name`, such as "separable" for "bbob-f1"."""
    number = parse_function_number(name)
    return _BBOB_GROUPS[max(first for first in _BBOB_GROUPS if first <= number)]


def describe_functions(problems: Iterable[Problem]) -> pd.DataFrame:
    """Return a row for each function: `family`, `title`, `meaning`, `code` and `source`."""
    problems_by_name = {problem.name: problem for problem in problems}
    return pd.DataFrame(
        {"function": name, **_describe_function(problem)}
        for name, problem in problems_by_name.items()
    )


def _describe_function(problem: Problem) -> dict[str, str]:
    """Return the `family`, `title`, `meaning`, `code` and `source` texts of `problem`."""
    spec = problem.spec
    if isinstance(spec.suite, Bbob):
        title, code = FUNCTIONS[spec.number]
        meaning = (
            "A function of all D coordinates, each from -5 to 5. Each run has its own instance:"
            " the optimum x_opt and any rotations R and Q. Its error is this formula's value."
        )
        description = {"family": get_bbob_group(problem.name), "title": title, "meaning": meaning}
        return description | {"code": _extract_source(code), "source": _BBOB_CITATION}
    description = {"family": spec.family, "title": "", "meaning": _describe_domain(problem)}
    # Our wrapper around a library's problem does not describe that problem.
    is_wrapper = str(getattr(spec.prototype.code, "__module__", "")).startswith("deatlas.")
    return description | {
        "code": "" if is_wrapper else _extract_source(spec.prototype.code),
        "source": spec.source,
    }


def _describe_domain(problem: Problem) -> str:
    """Return prose on the bounds, the tiling and the value range of `problem`."""
    spec = problem.spec
    intervals = [
        f"[{low:g}, {high:g}]"
        for low, high in zip(spec.prototype.lower, spec.prototype.upper, strict=True)
    ]
    box = f"{intervals[0]} in each" if len(set(intervals)) == 1 else " by ".join(intervals)
    if spec.tile is None or spec.suite:
        text = f"A function of all D coordinates, on {box}."
    else:
        text = (
            f"Its formula takes {spec.tile} coordinates, on {box}. At dimension D the function"
            f" is its mean over D/{spec.tile} separate tiles of coordinates. Tiles do not"
            " interact, which favours changing few coordinates at a time: in DE, a low cr."
        )
    if spec.f_min is not None and spec.f_max is not None:
        text += f" Its values run from {spec.f_min:.6g} to {spec.f_max:.6g}."
    return text


def _extract_source(code: Callable[..., object]) -> str:
    """Return the definition of `code`, followed by the helpers and constants that it names."""
    callables, definitions = [code], []
    for current in callables:
        try:
            tree = ast.parse(textwrap.dedent(inspect.getsource(current))).body[0]
        except OSError, TypeError, SyntaxError:
            continue  # its source is unavailable, or is not a function definition
        if isinstance(tree, ast.FunctionDef):
            tree.decorator_list, tree.returns = [], None
            for argument in tree.args.args:
                argument.annotation = None
        definitions.append(ast.unparse(tree))
        names = (node.id for node in ast.walk(tree) if isinstance(node, ast.Name))
        for name in dict.fromkeys(names):
            value = getattr(current, "__globals__", {}).get(name)
            if (
                inspect.isfunction(value)
                and value not in callables
                and len(callables) < _MAX_DEFINITIONS
            ):
                callables.append(value)
            elif isinstance(value, int | float | tuple) and name not in ("pi", "e"):
                definitions.append(f"{name} = {value!r}")
    text = "\n\n".join(dict.fromkeys(definitions))
    return text if len(text) <= _MAX_SOURCE_LENGTH else text[:_MAX_SOURCE_LENGTH] + " …"
