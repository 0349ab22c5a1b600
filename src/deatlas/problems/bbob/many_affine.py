"""MA-BBOB: many-affine combinations of BBOB (Vermetten, Ye, Bäck and Doerr, 2023).

Function K is `ioh.problem.ManyAffine(K, D)`. With g_i the clipped error of instance K of BBOB's
function i, shifted so that all share one minimiser, and weights w_i that sum to 1:

    f = 10 ^ (10 sum(w_i (log10 g_i + 8) / s_i) - 8)

That is a product of one power of each g_i. A factor's code depends only on i and D, not on K.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import ClassVar, NamedTuple

import numpy as np

from deatlas.compiler.product import Factor, Product
from deatlas.problems.bbob.instances import generate_uniform
from deatlas.problems.bbob.suite import (
    BBOB,
    CompiledProblem,
    add_offset_parameter,
    collect_parameters,
)
from deatlas.problems.problem import FunctionSpec, Problem, Suite

# The s_i of BBOB's functions 1 to 24.
_SCALE_FACTORS = (
    *(11.0, 17.5, 12.3, 12.6, 11.5, 15.3, 12.1, 15.3, 15.2, 17.4, 13.4, 20.4),
    *(12.9, 10.4, 12.3, 10.3, 9.8, 10.6, 10.0, 14.7, 10.7, 10.8, 9.0, 12.1),
)
_WEIGHT_THRESHOLD = 0.85
_MIN_ERROR, _MAX_ERROR = 1e-12, 1e20
_DIMS = range(2, 41)
_CITATION = "Vermetten, Ye, Bäck and Doerr (2023), many-affine combinations of BBOB functions"


class Component(NamedTuple):
    """The factor exp(`exponent` log g + `log_coefficient`), for the error g of a BBOB function."""

    function_number: int
    exponent: float
    log_coefficient: float


def list_components(number: int) -> list[Component]:
    """Return the components of function `number` whose weight is not 0."""
    weights = generate_uniform(len(_SCALE_FACTORS), 2000 + number)
    largest = np.argsort(weights)[-2:]
    weights[largest] = np.maximum(weights[largest], _WEIGHT_THRESHOLD)
    weights[weights < _WEIGHT_THRESHOLD] = 0
    components = []
    for index, weight in enumerate((weights / math.fsum(weights)).tolist()):
        if weight:
            exponent = 10 * weight / _SCALE_FACTORS[index]
            components.append(Component(index + 1, exponent, (exponent - weight) * math.log(1e8)))
    return components


def _compute_minimizer(number: int, dim: int) -> np.ndarray:
    return 8 * generate_uniform(dim, 1000 + number) - 4


@cache
def _create_factor_code(function_number: int) -> Callable[..., float]:
    """Return the code of `coefficient * error**exponent` for one BBOB function.

    All products share a program by sharing this object. The shift is traced too, so range
    analysis allows for a shifted point outside BBOB's box.
    """
    function = add_offset_parameter(function_number)

    def evaluate_factor(
        x: np.ndarray,
        minimizer: np.ndarray,
        x_opt: np.ndarray,
        exponent: float,
        log_coefficient: float,
        f_opt: float,
        *parameters: np.ndarray,
    ) -> float:
        # As in ioh, the error is rounded by adding and subtracting `f_opt`.
        error = function(x - minimizer + x_opt, f_opt, *parameters) - f_opt
        return np.exp(exponent * np.log(np.clip(error, _MIN_ERROR, _MAX_ERROR)) + log_coefficient)

    return evaluate_factor


@lru_cache(maxsize=16)
def _build_factors(number: int, dim: int) -> tuple[Factor, ...]:
    from deatlas.problems.bbob.compiled_instances import CompiledInstance

    minimizer, factors = _compute_minimizer(number, dim), []
    for function_number, *coefficients in list_components(number):
        instance = CompiledInstance(function_number, dim, number)
        parameters = minimizer, instance.x_opt, *map(np.array, coefficients)
        code = _create_factor_code(function_number)
        factors.append(Factor(code, (*parameters, *collect_parameters(instance))))
    return tuple(factors)


@dataclass(frozen=True)
class _Combination(Product):
    number: int
    dim: int

    def build_factors(self) -> tuple[Factor, ...]:
        return _build_factors(self.number, self.dim)


@dataclass(frozen=True)
class ManyAffineBbob(Suite):
    """The number K selects the weights, the minimiser and BBOB's instances, whatever the seed."""

    name: str = "mabbob"
    # Some larger K give a seed that is a multiple of the generator's modulus, and so only zeros.
    function_count: int = 10**7
    half_width: float = BBOB.half_width
    is_generated = True
    family = "MA-BBOB"
    problem_class: ClassVar[type[Problem]] = CompiledProblem

    def list_dims(self, number: int) -> range:
        return _DIMS

    def build_instance_spec(self, number: int, dim: int, instance: int) -> FunctionSpec:
        f_min = math.prod(
            math.exp(component.exponent * math.log(_MIN_ERROR) + component.log_coefficient)
            for component in list_components(number)
        )
        minimizers = (tuple(_compute_minimizer(number, dim).tolist()),)
        spec = self._build_spec(number, dim, 1, _Combination(number, dim), f_min, (), minimizers)
        return replace(spec, source=_CITATION)


MA_BBOB = ManyAffineBbob()
