"""The BBOB suite. All instances of a function at one dimension share their machine code."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import ClassVar

import numpy as np

from deatlas.problems.bbob.functions import FUNCTIONS
from deatlas.problems.bbob.instances import Instance
from deatlas.problems.problem import FunctionSpec, Problem, Suite

TITLES = {number: title for number, (title, _) in FUNCTIONS.items()}
_PARAMETER_NAMES = {
    number: list(inspect.signature(code).parameters)[1:] for number, (_, code) in FUNCTIONS.items()
}
_HALF_WIDTH = 5.0
_DIMS = range(2, 641)


class CompiledProblem(Problem):
    """A problem that Python evaluates in machine code, since NumPy would take 50 times as long."""

    @cached_property
    def _evaluate_in_box(self) -> Callable[[np.ndarray], np.ndarray]:
        """The compiled function of rows, which returns NaN for a row outside the box."""
        from deatlas.compiler.runtime.compiled_objective import compile_objective
        from deatlas.problems.tile_aggregation import evaluate_in_cube

        compiled_objective = compile_objective(self.objective_function)

        def evaluate_rows(rows: np.ndarray) -> np.ndarray:
            address = compiled_objective.select_address(len(rows))
            return evaluate_in_cube(address, _HALF_WIDTH, np.ascontiguousarray(rows))

        return evaluate_rows

    def _evaluate_point(self, point: np.ndarray) -> float:
        """Evaluate `point` in machine code, or in Python if that gives NaN, as outside the box."""
        value = float(self._evaluate_in_box(point[None])[0])
        return value if value == value else self.objective_function.evaluate(point)

    def _evaluate_rows(self, rows: np.ndarray) -> np.ndarray:
        """Evaluate `rows` in machine code, and in Python each row for which that gives NaN."""
        values = self._evaluate_in_box(rows)
        for row_index in np.flatnonzero(np.isnan(values)):
            values[row_index] = self.objective_function.evaluate(rows[row_index])
        return values


@dataclass(frozen=True)
class Bbob(Suite):
    """The 24 noiseless functions. An instance is a shift, rotations and an offset of the values."""

    name: str = "bbob"
    function_count: int = len(FUNCTIONS)
    half_width: float = _HALF_WIDTH
    has_instances = True
    family = "BBOB"
    problem_class: ClassVar[type[Problem]] = CompiledProblem

    def list_dims(self, number: int) -> range:
        return _DIMS

    def compute_minimizer(self, number: int, dim: int, instance: int) -> np.ndarray:
        return Instance(number, dim, instance).x_opt

    def build_instance_spec(self, number: int, dim: int, instance: int) -> FunctionSpec:
        data = Instance(number, dim, instance)
        parameters = collect_parameters(data)
        code, minimizers = add_offset_parameter(number), (tuple(data.x_opt),)
        return self._build_spec(number, dim, instance, code, data.f_opt, parameters, minimizers)


BBOB = Bbob()


def collect_parameters(instance: Instance) -> tuple[np.ndarray, ...]:
    """Return the arguments after `x` of the code that `add_offset_parameter` returns."""
    # Each parameter receives the attribute of `Instance` that has its name.
    names = _PARAMETER_NAMES[instance.function_number]
    return tuple(np.array(getattr(instance, name)) for name in ["f_opt", *names])


@cache
def add_offset_parameter(number: int) -> Callable[..., float]:
    """Return function `number` plus `f_opt`. Instances share a program by sharing this object."""
    function = FUNCTIONS[number][1]
    return lambda x, f_opt, *parameters: function(x, *parameters) + f_opt
