"""Builds the `FunctionSpec` of a callable from its declared options and the caller's overrides."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from deatlas.compiler.objective_function import ObjectiveFunction
from deatlas.problems.decorator import get_declared_options
from deatlas.problems.module_loader import get_import_activator
from deatlas.problems.options import FunctionOptions
from deatlas.problems.problem import FunctionSpec
from deatlas.problems.signature_inference import infer_signature
from deatlas.utils import progress
from deatlas.utils.errors import DeatlasError
from deatlas.utils.validation import validate


@dataclass(frozen=True)
class Negated:
    """The negation of a function that is to be maximised."""

    problem: Callable[..., float]

    def __call__(self, x: np.ndarray, *args: object) -> float:
        return -self.problem(x, *args)


def is_maximized(code: object) -> bool:
    """Return whether `code` is an ioh problem that is to be maximised."""
    direction = getattr(getattr(code, "meta_data", None), "optimization_type", None)
    return getattr(direction, "name", "") == "MAX"


def build_spec(name: str, code: object, **overrides: object) -> FunctionSpec:
    """Return the specification of the callable `code`, whose signature this infers.

    Args:
        name: The function's name in tables and messages.
        code: A function, with or without the decorator, or an ioh problem.
        **overrides: Fields of `FunctionOptions`. Those that are not None replace the declared ones.

    Raises:
        DeatlasError: If `code` is not callable, or the options are invalid or do not fit it.
    """
    if not callable(code):
        raise DeatlasError(f"{name} must be callable, got {code!r:.60}")
    options, declared_pair_count = _merge_options(code, overrides)
    if options.bounds is None:
        raise DeatlasError(
            f"{name} needs bounds: give --bounds LOW HIGH, or mark it with "
            "@deatlas.function(bounds=(LOW, HIGH))"
        )
    lower, upper = zip(*options.bounds, strict=True)
    activator, pair_count = get_import_activator(code), len(lower)
    prototype = ObjectiveFunction(name, code, True, lower, upper, options.args, activator)
    with progress.track_phase(f"Trying {name}"):
        takes_vector, tile = infer_signature(
            prototype, max(pair_count, declared_pair_count), bool(options.minimisers)
        )
    if pair_count not in (1, tile):
        raise DeatlasError(f"{name} has {tile} coordinates, but {pair_count} pairs of bounds")
    if any(len(point) != tile for point in options.minimisers):
        raise DeatlasError(f"each of {name}'s minimisers must have a tile's {tile} coordinates")
    spec = FunctionSpec(
        prototype.resize(tile or 1, takes_vector),
        tile,
        f_min=options.f_min,
        f_max=options.f_max,
        minimisers=options.minimisers,
        normalise=options.normalise,
        family=options.family,
        source=options.source,
        default_dim=tile if pair_count > 1 else None,
    )
    if not is_maximized(code):
        return spec
    f_min, f_max = (None if value is None else -value for value in (spec.f_max, spec.f_min))
    prototype = replace(spec.prototype, code=Negated(code))
    return replace(spec, prototype=prototype, f_min=f_min, f_max=f_max, sign=-1)


def _merge_options(code: object, overrides: Mapping[str, object]) -> tuple[FunctionOptions, int]:
    """Return the options of `code` with `overrides` applied, and its count of declared bounds.

    Other bounds or `args` discard the declared extrema and minimisers.
    """
    declared = _read_declared_options(code)
    declared_bounds = validate(FunctionOptions, declared).bounds
    overrides = {key: value for key, value in overrides.items() if value is not None}
    requested = validate(FunctionOptions, overrides)
    if requested.bounds not in (None, declared_bounds) or requested.args:
        # The declared extrema are those of another box or of other arguments.
        declared |= {"f_min": None, "f_max": None, "minimisers": ()}
    if not requested.args:
        overrides.pop("args", None)
    return validate(FunctionOptions, declared | overrides), len(declared_bounds or ())


def _read_declared_options(code: object) -> dict[str, object]:
    """Return the decorator's options, and the bounds and the optimum of an ioh problem."""
    options: dict[str, object] = dict(get_declared_options(code) or ())
    if hasattr(bounds := getattr(code, "bounds", None), "lb"):
        options["bounds"] = bounds
    optimum = getattr(getattr(code, "optimum", None), "y", math.nan)
    if hasattr(code, "meta_data") and math.isfinite(optimum):
        options["f_max" if is_maximized(code) else "f_min"] = optimum
    return options
