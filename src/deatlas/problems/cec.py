"""The CEC 2017 and CEC 2022 benchmark suites, as `minionpy` computes them."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import numpy as np

from deatlas.problems.problem import FunctionSpec, Suite
from deatlas.utils.errors import DeatlasError

# Each suite's minima in the order of its functions. CEC 2017's withdrawn f2 keeps its number.
_MINIMA = {
    2017: tuple(range(100, 3001, 100)),
    2022: (300, 400, 600, 800, 900, 1800, 2000, 2200, 2300, 2400, 2600, 2700),
}
_DIMS = {2017: (10, 20, 30, 50, 100), 2022: (10, 20)}
# The organisers give no data for these functions of CEC 2017 at D = 20.
_NUMBERS_WITHOUT_DIM_20 = {*range(11, 20), 29, 30}


@dataclass(frozen=True)
class Cec(Suite):
    """The suite of one year. Its values include the bias."""

    year: int

    def list_dims(self, number: int) -> list[int]:
        lacks_dim_20 = self.year == 2017 and number in _NUMBERS_WITHOUT_DIM_20
        return [dim for dim in _DIMS[self.year] if not (lacks_dim_20 and dim == 20)]

    def get_minimum(self, number: int) -> float:
        return float(_MINIMA[self.year][number - 1])

    def build_instance_spec(self, number: int, dim: int, instance: int) -> FunctionSpec:
        _require_minionpy()
        code = _MinionFunction(self.year, number, dim).evaluate
        return self._build_spec(number, dim, instance, code, self.get_minimum(number))


CEC2017, CEC2022 = (
    Cec(f"cec{year}", len(_MINIMA[year]), half_width=100.0, year=year) for year in (2017, 2022)
)


@dataclass(frozen=True)
class _MinionFunction:
    """One function of `minionpy`, which is imported at the first evaluation."""

    year: int
    number: int
    dim: int

    def evaluate(self, point: np.ndarray) -> float:
        # Its C++ side reads a list faster than an array.
        return self._batch_function([point.tolist()])[0]

    @cached_property
    def _batch_function(self) -> Callable[[list[list[float]]], list[float]]:
        return getattr(import_minionpy(), f"CEC{self.year}Functions")(self.number, self.dim)


def _require_minionpy() -> None:
    if find_spec("minionpy"):
        return
    if sys.version_info >= (3, 15):
        raise DeatlasError(
            "the CEC problems need Python 3.14, since minionpy has no build for later versions"
        )
    raise DeatlasError("the CEC problems need minionpy, which has no build for this platform")


@cache
def import_minionpy() -> ModuleType:
    """Import and return `minionpy`, after patching matplotlib's `ft2font.__getattr__`.

    The import turns every pybind11 library's errors into RuntimeError. matplotlib could then save
    no figure, since importing from its font module needs AttributeError.
    """
    from matplotlib import ft2font

    original_getattr = vars(ft2font)["__getattr__"]

    def get_attribute(name: str) -> object:
        try:
            return original_getattr(name)
        except RuntimeError as error:
            raise AttributeError(str(error)) from None

    vars(ft2font)["__getattr__"] = get_attribute
    return import_module("minionpy")
