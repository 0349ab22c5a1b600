"""A function's specification, its problem at one dimension, and the suite that it may be in."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from deatlas.compiler.objective_function import ObjectiveFunction
from deatlas.problems.bounds import MAX_DIM
from deatlas.problems.bundled import is_catalogue_code
from deatlas.problems.decorator import get_declared_options
from deatlas.problems.fingerprint import compute_function_fingerprint
from deatlas.problems.module_loader import get_import_activator
from deatlas.utils.errors import DeatlasError
from deatlas.utils.fingerprint import compute_digest


@dataclass(frozen=True, eq=False)
class FunctionSpec:
    """A function of a user, of the catalogue or of a suite, with all that is known about it."""

    prototype: ObjectiveFunction
    """The callable, with the box of one tile, or of one coordinate if `tile` is None."""
    tile: int | None
    """The number of coordinates that the callable takes, or None if it takes any number."""
    f_min: float | None = None
    """None, here and for `f_max`, means that it is estimated."""
    f_max: float | None = None
    sign: int = 1
    """-1 if the user's function is maximised. The other fields then describe its negation."""
    minimisers: tuple[tuple[float, ...], ...] = ()
    normalise: bool = True
    family: str = ""
    source: str = ""
    default_dim: int | None = None
    """The dimension that the user's bounds imply, which applies if no other is requested."""
    suite: Suite | None = None
    number: int = 0
    """The function's number in `suite`, from 1."""
    instance: int = 1
    """The number of the function's instance, from 1. Only a suite can have others."""
    _objective_functions: dict[int, ObjectiveFunction] = field(
        default_factory=dict, init=False, repr=False
    )

    @property
    def name(self) -> str:
        return self.prototype.name

    @property
    def instance_id(self) -> str:
        """The text that stands for the code of a suite's function in fingerprints, or else ""."""
        return self.suite.format_instance_id(self.number, self.instance) if self.suite else ""

    @cached_property
    def is_bundled(self) -> bool:
        """Whether the code, its data, the box and `f_min` are all a suite's or the catalogue's."""
        if self.suite:
            return True
        prototype = self.prototype
        if prototype.args or not is_catalogue_code(prototype.code):
            return False
        declared = get_declared_options(prototype.code)
        return (
            declared is not None
            and declared.bounds is not None
            and self.f_min == declared.f_min
            and np.array_equal(
                np.transpose([prototype.lower, prototype.upper]),
                np.resize(declared.bounds, (prototype.arity, 2)),
            )
        )

    def get_objective_function(self, dim: int) -> ObjectiveFunction:
        """Return the objective function of one tile at `dim`.

        Dimensions with the same tile get the same object, so that they share its machine code.
        """
        if self.suite and dim != self.tile:
            return self.create_problem(dim).objective_function
        arity = self.tile or dim
        if arity not in self._objective_functions:
            self._objective_functions[arity] = self.prototype.resize(arity)
        return self._objective_functions[arity]

    def round_dim(self, dim: int) -> int:
        """Return the dimension that is closest to `dim` among those that the function has."""
        if self.suite:
            return min(self.suite.list_dims(self.number), key=lambda valid: abs(valid - dim))
        tile = self.tile or 1
        return tile * min(max(1, (2 * dim + tile) // (2 * tile)), MAX_DIM // tile)

    def adjust_dims(self, dims: Sequence[int]) -> list[int]:
        """Return `dims` rounded to distinct multiples of the tile, unless that is 1, 2 or 4.

        Other tiles may divide none of the study's dimensions.

        The results are distinct, since the same runs twice would make a class look stable. Those
        above `MAX_DIM` are omitted.
        """
        if self.suite or self.tile is None or self.tile in (1, 2, 4):
            return list(dims)
        adjusted_dims, previous_dim = {}, 0
        for dim in sorted(dims):
            adjusted_dims[dim] = previous_dim = max(self.round_dim(dim), previous_dim + self.tile)
        return [adjusted_dims[dim] for dim in dims if adjusted_dims[dim] <= MAX_DIM]

    def describe_adjusted_dims(self, dims: Sequence[int]) -> str:
        """Return a note that lists the tile size and the result of `adjust_dims(dims)`."""
        dim_list = ", ".join(map(str, self.adjust_dims(dims)))
        return f"{self.name} has a tile of {self.tile} coordinates, so it runs at D = {dim_list}."

    def create_problem(self, dim: int) -> Problem:
        """Return the problem at `dim`, or raise `DeatlasError` if the function lacks that one."""
        if self.suite:
            return self.suite.create_problem(self.number, dim, self.instance)
        if dim % (self.tile or 1):
            raise DeatlasError(
                f"D = {dim} is not a multiple of {self.name}'s tile of {self.tile} coordinates"
            )
        return Problem(self, dim, self.normalise)


@dataclass(frozen=True, eq=False)
class Problem:
    """A function at one dimension: the mean over its tiles, which is to be minimised."""

    spec: FunctionSpec
    dim: int
    normalise: bool
    """Whether a run's error, f - f_min, is divided by the function's range."""
    varies_by_seed: bool = False
    """Whether each seed runs on an instance of its own. See `select_instance`."""
    hints: tuple[tuple[float, ...], ...] = ()
    """Extra start points of the extrema search: tiles that disproved an estimate or a backend."""

    @property
    def name(self) -> str:
        return self.spec.name

    @cached_property
    def objective_function(self) -> ObjectiveFunction:
        return self.spec.get_objective_function(self.dim)

    @property
    def bounds(self) -> np.ndarray:
        """A row (low, high) for each coordinate."""
        prototype = self.spec.prototype
        return np.resize(np.transpose([prototype.lower, prototype.upper]), (self.dim, 2))

    @property
    def fixes_coordinates(self) -> bool:
        """Whether any coordinate has equal bounds."""
        return bool(np.equal(self.spec.prototype.lower, self.spec.prototype.upper).any())

    @property
    def f_min(self) -> float | None:
        """The minimum of the user's function, if it is known."""
        spec = self.spec
        if spec.sign > 0:
            return spec.f_min
        return None if spec.f_max is None else -spec.f_max

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that the problem contributes to the result of a run."""
        spec = self.spec
        function_id = (
            (spec.instance_id, (spec.prototype.lower, spec.prototype.upper))
            if spec.suite
            else compute_function_fingerprint(self.objective_function)
        )
        return compute_digest(function_id, spec.f_min, spec.f_max, self.normalise, self.hints)

    def reload_data(self) -> Problem:
        """Return a copy without caches or hints, which sees the current data of its code.

        Machine code, extrema and fingerprints are cached for each objective function, so the copy
        gets new ones. Each public call that is given a `Problem` must begin with this.
        """
        if self.spec.is_bundled:
            return self
        return replace(self, spec=replace(self.spec), hints=())

    def replace_bounds(self, lower: ArrayLike, upper: ArrayLike) -> Problem:
        """Return the same function on another box. The problem must consist of one tile."""
        prototype = replace(self.spec.prototype, lower=_to_tuple(lower), upper=_to_tuple(upper))
        return Problem(replace(self.spec, prototype=prototype), self.dim, self.spec.normalise)

    def get_instance_number(self, seed: int) -> int:
        """Return the number, from 1, of the instance on which `seed` runs."""
        return self.spec.instance + (seed if self.varies_by_seed else 0)

    def select_instance(self, seed: int) -> Problem:
        """Return the problem on which `seed` runs, which does not vary by seed."""
        suite = self.spec.suite
        if not (suite and self.varies_by_seed):
            return self
        instance = suite.create_instance(self.spec.number, self.dim, self.get_instance_number(seed))
        return replace(instance, normalise=self.normalise)

    def add_extrema_hint(self, tile: tuple[float, ...]) -> Problem:
        """Return a copy whose extrema search also starts from `tile`, if that has its arity."""
        if len(tile) != self.objective_function.arity:
            return self
        return replace(self, hints=(*self.hints, tile))

    def _evaluate_point(self, point: np.ndarray) -> float:
        """Return the mean objective value of the tiles of `point`, evaluated in Python."""
        objective_function = self.objective_function
        if len(point) == objective_function.arity:
            return objective_function.evaluate(point)
        tiles = point.reshape(-1, objective_function.arity)
        return sum(map(objective_function.evaluate, tiles)) / len(tiles)

    def _evaluate_rows(self, rows: np.ndarray) -> np.ndarray:
        return np.array(list(map(self._evaluate_point, rows)))

    def evaluate_for_run(self, point: np.ndarray) -> float:
        """Return the objective value at `point`, with NaN for -inf, which must not win a run.

        Call this inside the objective function's `evaluation_context`.
        """
        value = self._evaluate_point(point)
        return value if value > -math.inf else math.nan

    def __call__(self, points: ArrayLike) -> float | np.ndarray:
        """Evaluate the user's function.

        Args:
            points: One point of `dim` coordinates, or an array with a point in each row.

        Returns:
            The value at the point, or an array with the value at each row.

        Raises:
            DeatlasError: If `points` has another shape, or the function fails at one of them.
        """
        rows = np.asarray(points, dtype=float)
        if rows.shape[-1:] != (self.dim,) or rows.ndim > 2:
            raise DeatlasError(f"{self.name} takes {self.dim} coordinates, got shape {rows.shape}")
        with self.objective_function.evaluation_context():
            values = self._evaluate_point(rows) if rows.ndim == 1 else self._evaluate_rows(rows)
        return self.spec.sign * values

    def __repr__(self) -> str:
        return f"Problem({self.name}, dim={self.dim})"


def create_vector_problem(
    name: str,
    code: Callable[..., object],
    lower: ArrayLike,
    upper: ArrayLike,
    args: tuple[object, ...] = (),
) -> Problem:
    """Return the problem of minimising `code(x, *args)` on a box, without inferring a signature."""
    box = _to_tuple(lower), _to_tuple(upper)
    prototype = ObjectiveFunction(name, code, True, *box, args, get_import_activator(code))
    return FunctionSpec(prototype, prototype.arity).create_problem(prototype.arity)


def _to_tuple(bound: ArrayLike) -> tuple[float, ...]:
    return tuple(np.asarray(bound).tolist())


@dataclass(frozen=True)
class Suite(ABC):
    """Numbered functions of one vector, each with a known minimum on a cube around the origin.

    A subclass implements `list_dims` and `build_instance_spec`, and is listed in `registry.SUITES`.
    """

    name: str
    """In lower case, as in the reference `bbob:10` and the function name `bbob-f10`."""
    function_count: int
    half_width: float
    """Each coordinate runs from -`half_width` to `half_width`."""
    has_instances: ClassVar[bool] = False
    """Whether each seed runs on an instance of its own, such as another shift and rotation."""
    is_generated: ClassVar[bool] = False
    """Whether any number gives a function, so that one call may cover thousands of them."""
    family: ClassVar[str] = ""
    problem_class: ClassVar[type[Problem]] = Problem

    @property
    def numbers(self) -> range:
        return range(1, self.function_count + 1)

    @abstractmethod
    def list_dims(self, number: int) -> Sequence[int]:
        """Return the dimensions at which function `number` is defined, in ascending order."""

    @abstractmethod
    def build_instance_spec(self, number: int, dim: int, instance: int) -> FunctionSpec:
        """Return an instance's specification, from `_build_spec`. The arguments are valid."""

    def format_name(self, number: int) -> str:
        """Return the name of function `number` in tables and paths, such as `bbob-f10`."""
        return f"{self.name}-f{number}"

    def format_reference(self, number: int) -> str:
        """Return the text by which users select function `number`, such as `bbob:10`."""
        return f"{self.name}:{number}"

    def format_instance_id(self, number: int, instance: int) -> str:
        """Return the text that identifies an instance's code. Stored runs depend on it."""
        return f"{self.format_name(number)}, instance {instance}"

    def create_spec(self, number: int) -> FunctionSpec:
        """Return the specification of function `number` at its smallest dimension."""
        return self.create_instance(number, self.list_dims(number)[0]).spec

    def create_problem(self, number: int, dim: int, first_instance: int = 1) -> Problem:
        """Return function `number` at `dim`, with seed 0 on the instance `first_instance`."""
        problem = self.create_instance(number, dim, first_instance)
        return replace(problem, varies_by_seed=self.has_instances)

    def create_instance(self, number: int, dim: int, instance: int = 1) -> Problem:
        """Return one instance of function `number` at `dim`, which is the same for all seeds.

        Raises:
            DeatlasError: If the suite lacks that function or dimension.
        """
        if number not in self.numbers:
            raise DeatlasError(
                f"there is no {self.format_reference(number)}: {self.name} has the functions "
                f"1 to {self.function_count}"
            )
        if dim not in (dims := self.list_dims(number)):
            valid = f"from {dims[0]} to {dims[-1]}" if isinstance(dims, range) else f"in {dims}"
            raise DeatlasError(f"{self.format_name(number)} is defined for D {valid}, got {dim}")
        return _build_instance(self, number, dim, instance)

    def _build_spec(
        self,
        number: int,
        dim: int,
        instance: int,
        code: Callable[..., object],
        f_min: float,
        parameters: tuple[np.ndarray, ...] = (),
        minimisers: tuple[tuple[float, ...], ...] = (),
    ) -> FunctionSpec:
        """Return the specification of an instance that `code(x, *parameters)` evaluates."""
        box = (-self.half_width,) * dim, (self.half_width,) * dim
        return FunctionSpec(
            ObjectiveFunction(self.format_name(number), code, True, *box, parameters=parameters),
            tile=dim,
            f_min=f_min,
            minimisers=minimisers,
            family=self.family,
            suite=self,
            number=number,
            instance=instance,
        )


@lru_cache(maxsize=256)
def _build_instance(suite: Suite, number: int, dim: int, instance: int) -> Problem:
    """Build an instance once, so that its runs share its machine code and its extrema."""
    spec = suite.build_instance_spec(number, dim, instance)
    return suite.problem_class(spec, dim, spec.normalise)
