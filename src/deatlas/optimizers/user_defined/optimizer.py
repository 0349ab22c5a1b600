"""A user's optimiser: a function `search(f, rng, setting=default, ...)`. See docs/own-optimizer.md.

It calls `f` until the run ends, or returns an ask-and-tell object, which is then driven here.
"""

import inspect
import threading
import traceback
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Annotated, ClassVar, get_args, get_origin

import numpy as np
from numpy.typing import ArrayLike
from pydantic import create_model

from deatlas.compiler.ir.program import UntraceableError
from deatlas.optimizers.base import Optimizer
from deatlas.optimizers.kernel_optimizer import KernelRun, run_kernel
from deatlas.optimizers.objective import Objective, RunFinished
from deatlas.optimizers.stopping import StoppingCriteria
from deatlas.optimizers.user_defined.ask_and_tell import AskAndTell, run_until_stopped
from deatlas.optimizers.user_defined.identity import compute_identity
from deatlas.optimizers.user_defined.termination import enforce_termination, force_exit
from deatlas.problems.module_loader import get_import_activator
from deatlas.utils import progress
from deatlas.utils.errors import (
    CompiledOperationError,
    DeatlasError,
    ObjectiveError,
    format_failure,
)
from deatlas.utils.validation import Integer, Number, validate, validate_element_count

type SearchFunction = Callable[..., object]
type Launcher = Callable[[KernelRun, Mapping[str, object]], None]

_VALIDATION_BOX, _VALIDATION_BUDGET = (
    np.array([[-4.0, 5.0], [-3.0, 4.0], [-5.0, 2.0], [-2.0, 6.0]]),
    1000,
)
_compile_lock = threading.RLock()
_FIELD_TYPES: dict[object, object] = {bool: bool, int: Integer, float: Number, str: str}
# The arguments of `sweep` and `minimize`, and the columns of a run table.
_RESERVED_NAMES = {
    *("args", "backend", "bounds", "callback", "compile", "cores", "dim", "f", "f_max", "f_min"),
    *("function", "method", "out_of_bounds", "progress", "seed", "seeds"),
    *("best", "best_value", "evaluations", "evaluations_to_threshold"),
    *StoppingCriteria.model_fields,
}


class GuardedObjective:
    """The `f` of a user's optimiser in Python. It validates points, and enforces the run's end."""

    def __init__(self, objective: Objective) -> None:
        self._objective, self.dim, self.budget = objective, objective.dim, objective.budget
        self.lower, self.upper = objective.lower.copy(), objective.upper.copy()
        self.last_error: Exception | None = None
        self.failure_count = 0
        self._is_finished = False

    def __call__(self, point: ArrayLike) -> float:
        """Evaluate `point`, and force an optimiser that catches `RunFinished` or Ctrl-C to exit."""
        if self._is_finished:
            force_exit(RunFinished(), inspect.currentframe())
        try:
            return self._evaluate_point(point)
        except RunFinished:
            self._is_finished = True
            raise
        except BaseException as error:
            if not isinstance(error, Exception):
                force_exit(error, inspect.currentframe())
            raise

    def _evaluate_point(self, point: ArrayLike) -> float:
        """Validate the shape of `point` and evaluate it, counting and storing any error."""
        evaluation_count = self._objective.evaluations
        try:
            array = np.asarray(point, float)
            if array.shape != (self.dim,):
                raise ValueError(
                    f"f takes one point of {self.dim} coordinates, got the shape {array.shape}"
                )
            return self._objective(array)
        except Exception as error:
            if self._objective.evaluations > evaluation_count:
                force_exit(error, inspect.currentframe())  # the caller's callback has raised
            else:
                # The optimiser may catch the error, and the budget must still end its run.
                self._objective.count_failure()
                self.last_error, self.failure_count = error, self.failure_count + 1
            raise


class UserOptimizer(Optimizer):
    """The base of the class that is derived for each user's function, with a field per setting."""

    accepts_fixed_coordinates = False
    # Only Python knows what these mean: it may give another result, or have a handler for them.
    python_retry_errors = (CompiledOperationError, ObjectiveError)

    code: ClassVar[tuple[SearchFunction]]
    """In a tuple, so that it does not become a method."""
    tuning_values: ClassVar[Mapping[str, Sequence[Hashable]]]
    """For each parameter that is annotated with values: its default, and then those."""
    compilation: ClassVar[tuple[Launcher | UntraceableError]]
    """The compiled code or the reason for its rejection, in a tuple too. Set on first use."""
    reported_notes: ClassVar[set[str]]

    @classmethod
    def get_tuning_axes(cls, dim: int) -> Mapping[str, Sequence[Hashable]]:
        return cls.tuning_values

    def search(self, objective: Objective, seed: int) -> None:
        """Run the user's function, compiled or in Python, and raise if it evaluates no point."""
        if objective.in_python:
            self._search_in_python(objective, seed)
        else:
            (launcher,) = self.compilation
            assert not isinstance(launcher, UntraceableError)
            self._search_compiled(launcher, objective, seed)
        if not objective.evaluations:
            raise DeatlasError(f"the optimiser {type(self).__name__} ended without evaluating f")

    def explain_fallback(self) -> str:
        """Compile the user's function once, and return why that failed, or "" if it succeeded."""
        optimizer_class = type(self)
        with _compile_lock:
            if "compilation" not in vars(optimizer_class):
                with progress.track_phase(f"Compiling {optimizer_class.__name__}"):
                    optimizer_class.compilation = (self._compile_launcher(),)
        (result,) = self.compilation
        return f"the compiler rejected {result}" if isinstance(result, UntraceableError) else ""

    def report_fallback(self, description: str) -> None:
        """Log `description`, once for each class."""
        note = f"{type(self).__name__} {description}."
        if note not in self.reported_notes:
            self.reported_notes.add(note)
            progress.log_note(note)

    def _compile_launcher(self) -> Launcher | UntraceableError:
        """Return the compiled and validated function, or the error that rejected it."""
        from deatlas.compiler.frontend.source_locations import locate_definition
        from deatlas.optimizers.user_defined.numba_launcher import compile_optimizer

        try:
            get_import_activator(self.code[0])()
            launcher = compile_optimizer(self.code[0], self.model_dump())
            self._validate_launcher(launcher)
        except UntraceableError as error:
            return UntraceableError(error.reason, error.location or locate_definition(self.code[0]))
        return launcher

    def _validate_launcher(self, launcher: Launcher) -> None:
        """Raise `UntraceableError` unless a short run evaluates the same points as in Python."""

        def collect_points(search: Callable[[Objective], None]) -> np.ndarray:
            points = []

            def evaluate_point(point: np.ndarray) -> float:
                points.append(point.copy())
                return float(np.sum(point**2 + np.cos(3 * point)))

            with suppress(RunFinished):
                search(
                    Objective(
                        evaluate_point,
                        _VALIDATION_BOX[:, 0],
                        _VALIDATION_BOX[:, 1],
                        _VALIDATION_BUDGET,
                    )
                )
            return np.array(points)

        try:
            actual = collect_points(lambda objective: self._search_compiled(launcher, objective, 0))
            with warnings.catch_warnings(action="ignore"):
                expected = collect_points(lambda objective: self._search_in_python(objective, 0))
        except (CompiledOperationError, DeatlasError) as error:
            raise UntraceableError(f"code that fails in a trial run ({error})") from None
        if not (len(actual) == len(expected) > 0 and np.allclose(actual, expected, 0, 1e-6)):
            raise UntraceableError("code that asks for other points than in Python")

    def compute_id(self, budget: int) -> str:
        """Return the name with a hash of the user's code, for which this makes short runs."""
        return compute_identity(type(self).__name__, self.code[0], self.search, budget)

    @property
    def modules(self) -> tuple[str, ...]:
        return (__name__,)

    def _search_compiled(self, launcher: Launcher, objective: Objective, seed: int) -> None:
        settings = self.model_dump()
        run_kernel(lambda run: launcher(run, settings), objective, 1, seed)

    def _search_in_python(self, objective: Objective, seed: int) -> None:
        """Run the user's function, and raise its own errors as a `DeatlasError` with their line."""
        f = GuardedObjective(objective)
        try:
            with suppress(RunFinished), enforce_termination():
                self._call_code(f, objective, np.random.default_rng(seed))
            if f.last_error and f.failure_count == objective.evaluations:
                raise f.last_error
        except (Exception, SystemExit) as error:
            codes = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]
            if Objective.evaluate_in_box.__code__ in codes:
                raise  # the objective failed, not the optimiser
            name = type(self).__name__
            if isinstance(error, DeatlasError):
                raise DeatlasError(f"the optimiser {name}: {error}") from error
            file = getattr(getattr(self.code[0], "__code__", None), "co_filename", "")
            raise DeatlasError(f"the optimiser {name}{format_failure(error, file)}") from error

    def _call_code(
        self, f: GuardedObjective, objective: Objective, rng: np.random.Generator
    ) -> None:
        """Call the user's function, and drive the ask-and-tell object that it may return."""
        get_import_activator(self.code[0])()
        settings = self.model_dump()
        # An object that stops by itself is restarted.
        while isinstance(search := self.code[0](f, rng, **settings), AskAndTell):
            evaluation_count = objective.evaluations
            run_until_stopped(search, f, objective.dim)
            if objective.evaluations == evaluation_count:
                return


def create_optimizer_class(code: SearchFunction, name: str | None = None) -> type[UserOptimizer]:
    """Derive an optimiser class from the user's function `code`.

    Its fields are the parameters whose defaults are numbers, strings or booleans.

    Raises:
        DeatlasError: If `code` has the wrong signature, or a parameter with a reserved name.
    """
    name = name or get_method_name(code)
    try:
        signature = inspect.signature(code, eval_str=True)
        positional_arguments = signature.bind("f", "rng").arguments
    except (TypeError, ValueError, NameError) as error:
        raise DeatlasError(
            f"the optimiser {name} should take f and rng, and then settings with defaults: {error}"
        ) from None
    fields: dict[str, tuple[object, object]] = {}
    tuning_values: dict[str, list[object]] = {}
    for setting, parameter in signature.parameters.items():
        annotation, default = parameter.annotation, parameter.default
        declared_type, *metadata = (
            get_args(annotation) if get_origin(annotation) is Annotated else (annotation,)
        )
        value_type = float if declared_type is float else type(default)
        if setting in positional_arguments or value_type not in _FIELD_TYPES:
            continue
        if setting in _RESERVED_NAMES or setting.startswith("_") or hasattr(UserOptimizer, setting):
            raise DeatlasError(f"rename {setting} in the optimiser {name}: deatlas uses that name")
        fields[setting] = _FIELD_TYPES[value_type], default
        if metadata and isinstance(metadata[0], list | tuple | range | np.ndarray):
            validate_element_count(setting, metadata[0])
            tuning_values[setting] = [default, *metadata[0]]
    optimizer_class: type[UserOptimizer] = create_model(name, __base__=UserOptimizer, **fields)  # type: ignore[call-overload]
    optimizer_class.code, optimizer_class.reported_notes = (code,), set()
    optimizer_class.tuning_values = {
        setting: list(
            dict.fromkeys(getattr(validate(optimizer_class, {setting: v}), setting) for v in values)
        )
        for setting, values in tuning_values.items()
    }
    return optimizer_class


def get_method_name(method: str | SearchFunction) -> str:
    """Return the name under which `method` is reported."""
    return method if isinstance(method, str) else getattr(method, "__name__", "optimiser")
