"""The translation of a `minimize` call into an optimiser and its stopping criteria.

`minimize` and `tune` both use it, so `tune` measures exactly the call that it recommends.
"""

import math
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from deatlas.optimizers.base import Optimizer
from deatlas.optimizers.registry import ResolvedMethod
from deatlas.optimizers.stopping import StoppingCriteria, ValueStoppingCriteria
from deatlas.utils.errors import DeatlasError
from deatlas.utils.validation import Budget, Number, Settings, validate

EVALUATIONS_PER_DIM = 10_000
_SWEEP_ONLY_SETTINGS = {"backend", *StoppingCriteria.model_fields}


class MinimizeCall(NamedTuple):
    optimizer: Optimizer
    stopping: ValueStoppingCriteria


class _StoppingArguments(Settings):
    budget: Budget
    target: Number | None


def parse_minimize_call(
    method: ResolvedMethod, dim: int, keywords: Mapping[str, object], sign: int = 1
) -> MinimizeCall:
    """Return the optimiser and the stopping criteria that `minimize` derives from its arguments.

    Args:
        method: What `resolve_method` returned for the argument `method`.
        dim: The number of coordinates, fixed ones included.
        keywords: `budget`, `target` and the method's options. Each may be left out.
        sign: -1 for a function that is maximised, whose negation the optimiser minimises.

    Raises:
        DeatlasError: If a keyword is unknown or has an invalid value.
    """
    options = dict(keywords)
    budget, target = options.pop("budget", None), options.pop("target", None)
    if invalid_names := sorted(options.keys() & _SWEEP_ONLY_SETTINGS):
        raise DeatlasError(f"{invalid_names[0]} is a setting of sweeps; minimize stops at `target`")
    defaults = method.optimizer_class.get_minimize_defaults(options)
    optimizer = validate(method.optimizer_class, method.build_settings(defaults | options))
    budget = EVALUATIONS_PER_DIM * dim if budget is None else budget
    arguments = validate(_StoppingArguments, {"budget": budget, "target": target})
    target_value = -math.inf if arguments.target is None else sign * arguments.target
    return MinimizeCall(optimizer, ValueStoppingCriteria(arguments.budget, target_value))


def get_default_options(method: ResolvedMethod, dim: int) -> dict[str, Hashable]:
    """Return the default in `minimize` of each hyperparameter that `tune` varies."""
    defaults = method.optimizer_class.get_minimize_defaults({})
    axes = method.optimizer_class.get_tuning_axes(dim)
    return {name: defaults.get(name, values[0]) for name, values in axes.items()}
