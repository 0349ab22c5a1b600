"""An objective function: a Python callable on a box, with its traced program."""

import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import numpy as np

from deatlas.compiler.frontend.tracer import trace_function
from deatlas.compiler.ir.program import Program, UntraceableError
from deatlas.compiler.product import Factor, Product
from deatlas.utils.errors import ObjectiveError
from deatlas.utils.thread_pool import allow_interruption

# Users' code need not be thread-safe, and Python's warning filters are not.
evaluation_lock = threading.RLock()


def format_point(point: Sequence[float] | np.ndarray) -> str:
    return f"({', '.join(f'{coordinate:.15g}' for coordinate in point)})"


def compute_box_width(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Return `upper - lower`, reduced where rounding would map the unit cube beyond `upper`."""
    width = upper - lower
    return np.where(width + lower > upper, np.nextafter(width, 0), width)


def skip_activation() -> None:
    """Do nothing, since code that was not loaded from a user's file has no imports to activate."""


# Enough for the 24 factors of MA-BBOB at each of its dimensions.
@lru_cache(maxsize=1024)
def _trace_parameterized_code(
    code: Callable[..., object],
    lower: tuple[float, ...],
    upper: tuple[float, ...],
    parameter_shapes: tuple[tuple[int, ...], ...],
) -> Program | UntraceableError:
    """Return the cached trace of `code` with symbolic parameters of `parameter_shapes`."""
    lower_array = np.array(lower, float)
    width = compute_box_width(lower_array, np.array(upper, float))
    return trace_function(code, (), True, lower_array, width, parameter_shapes)


@dataclass(frozen=True, eq=False)
class ObjectiveFunction:
    """A callable of a fixed number of coordinates, which it takes separately or as one vector."""

    name: str
    code: Callable[..., object]
    takes_vector: bool
    lower: tuple[float, ...]
    upper: tuple[float, ...]
    args: tuple[object, ...] = ()
    """The arguments that `code` takes after the coordinates."""
    activate_imports: Callable[[], None] = skip_activation
    """Called before `code` runs, so that its imports find the right modules."""
    parameters: tuple[np.ndarray, ...] = ()
    """The last arguments of a suite's code. Functions that differ only in these share a program."""
    compilation_cache: dict[type, object] = field(default_factory=dict, init=False, repr=False)
    """Written by `compile_objective`. A global cache would keep the user's data alive."""

    @property
    def arity(self) -> int:
        """The number of coordinates."""
        return len(self.lower)

    @property
    def is_trusted(self) -> bool:
        """Whether this is a suite's code, which the tests have compared with other libraries."""
        return bool(self.parameters) or isinstance(self.code, Product)

    def list_factors(self) -> list[ObjectiveFunction]:
        """Return the functions that are compiled separately, and whose product is this one."""
        if not isinstance(self.code, Product):
            return [self]
        return list(map(self._replace_code, self.code.build_factors()))

    def _replace_code(self, factor: Factor) -> ObjectiveFunction:
        """Return a copy of this function with the code and parameters of `factor`."""
        return replace(self, code=factor.code, parameters=factor.parameters)

    @cached_property
    def width(self) -> np.ndarray:
        """The side length of the box along each coordinate."""
        return compute_box_width(np.array(self.lower, float), np.array(self.upper, float))

    def resize(self, arity: int, takes_vector: bool | None = None) -> ObjectiveFunction:
        """Return an untraced copy of `arity` coordinates, with the bounds repeated or truncated."""
        lower, upper = (tuple(np.resize(side, arity).tolist()) for side in (self.lower, self.upper))
        takes_vector = self.takes_vector if takes_vector is None else takes_vector
        return replace(self, takes_vector=takes_vector, lower=lower, upper=upper)

    @contextmanager
    def evaluation_context(self) -> Iterator[None]:
        """Serialise calls, activate imports, and ignore NumPy's warnings unless they are errors."""
        with evaluation_lock, warnings.catch_warnings(), allow_interruption():
            warnings.filterwarnings("ignore", category=RuntimeWarning, append=True)
            self.activate_imports()
            yield

    @cached_property
    def raises_float_errors(self) -> bool:
        """Whether the user has told NumPy to raise where compiled code gives NaN or infinity."""
        with self.evaluation_context(), warnings.catch_warnings(record=True):
            try:
                np.divide([0.0, 1.0, 1e300, 1e-300], [0.0, 0.0, 1e-300, 1e300])
            except FloatingPointError, RuntimeWarning:
                return True
        return False

    @cached_property
    def trace_result(self) -> Program | UntraceableError:
        """The traced program, or the reason why there is none."""
        if isinstance(self.code, Product):
            return self._replace_code(self.code.merge_factors()).trace_result
        if self.raises_float_errors:
            return UntraceableError("NumPy's setting to raise on floating-point errors")
        with self.evaluation_context():
            if not self.parameters:
                lower = np.array(self.lower, float)
                return trace_function(self.code, self.args, self.takes_vector, lower, self.width)
            shapes = tuple(parameter.shape for parameter in self.parameters)
            result = _trace_parameterized_code(self.code, self.lower, self.upper, shapes)
            values = np.concatenate([parameter.ravel() for parameter in self.parameters])
            return replace(result, parameters=values) if isinstance(result, Program) else result

    @property
    def program(self) -> Program | None:
        """The traced program, or None if tracing fails. The first access traces the code."""
        return self.trace_result if isinstance(self.trace_result, Program) else None

    def to_box_coordinates(self, unit_points: np.ndarray) -> np.ndarray:
        """Map `unit_points` from the unit cube to the box."""
        return unit_points * self.width + self.lower

    def to_unit_cube(self, points: np.ndarray) -> np.ndarray:
        """Map `points` from the box to the unit cube. A fixed coordinate becomes 0."""
        return (points - self.lower) / np.where(self.width, self.width, 1)

    def call(self, point: np.ndarray) -> object:
        """Call `code` at `point`, without checking its result or wrapping its errors."""
        args = *self.args, *self.parameters
        return self.code(point, *args) if self.takes_vector else self.code(*point, *args)

    def evaluate(self, point: np.ndarray) -> float:
        """Return `code` at `point` of the box as a float. Call it in `evaluation_context`.

        Raises:
            ObjectiveError: If `code` raises, or does not return one real number.
        """
        try:
            value = self.call(point.copy())  # the code may modify its argument
        except (Exception, SystemExit) as error:
            cause = f"raised {type(error).__name__}: {str(error).strip()}"
            raise self._create_error(cause, point) from error
        return value if isinstance(value, float) else self._convert_to_float(value, point)

    def evaluate_unit_points(self, unit_points: np.ndarray) -> np.ndarray:
        """Map the rows of `unit_points` to the box, and return their objective values in Python."""
        with self.evaluation_context():
            points = self.to_box_coordinates(unit_points)
            return np.array([self.evaluate(point) for point in points], float)

    def _convert_to_float(self, value: object, point: np.ndarray) -> float:
        """Convert the `value` that `code` returned at `point`, or raise `ObjectiveError`."""
        array = np.asarray(value, dtype=object)
        if array.size == 1 and np.asarray(value).dtype.kind in "biuf":
            return float(array.item())
        actual = f"{array.size} values (sum them?)" if array.size != 1 else f"{value!r:.60}"
        raise self._create_error(f"must return one real number, but returned {actual}", point)

    def _create_error(self, cause: str, point: np.ndarray) -> ObjectiveError:
        return ObjectiveError(f"{self.name} {cause} at x = {format_point(point)}")
