"""The base class of all optimisers: hyperparameters and one search method."""

import pkgutil
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import ClassVar

import numpy as np
from pydantic.fields import FieldInfo

from deatlas.optimizers.objective import Objective
from deatlas.optimizers.run_columns import Columns
from deatlas.optimizers.stopping import StoppingCriteria
from deatlas.problems.problem import Problem
from deatlas.utils.validation import Settings

# The values of the hyperparameters that a grid kernel sweeps in one call.
KernelAxes = Mapping[str, Sequence[float]]
# Makes all runs of a grid in one call, in place of the loop in `engine.execution.run_grid`.
type GridKernel = Callable[[Problem, StoppingCriteria, Sequence[int], KernelAxes], Columns]


class Optimizer(Settings):
    """An algorithm with its hyperparameters as fields. `engine.execution` runs it.

    A subclass sets `entry_point` or overrides `search`; the rest is optional. Its numerical code
    is imported only when it runs, so that planning a workflow stays fast.
    """

    entry_point: ClassVar[str]
    """`module:function`, called with an `Objective`, this optimiser and a NumPy generator."""
    kernel_axes: ClassVar[KernelAxes] = {}
    """The hyperparameters that its grid kernel sweeps, with their default values in a sweep."""
    accepts_fixed_coordinates: ClassVar[bool] = True
    """Whether its compiled code can search a box that has equal bounds."""
    python_retry_errors: ClassVar[tuple[type[Exception], ...]] = ()
    """The errors of a compiled run after which the run is repeated in Python."""

    def search(self, objective: Objective, seed: int) -> None:
        """Minimise `objective`, which records the result, and raises `RunFinished` at the end."""
        pkgutil.resolve_name(self.entry_point)(objective, self, np.random.default_rng(seed))

    @classmethod
    def get_setting_fields(cls) -> dict[str, FieldInfo]:
        """Return the pydantic fields of the stopping criteria and of the hyperparameters."""
        return StoppingCriteria.model_fields | cls.model_fields

    @classmethod
    def list_valid_keys(cls) -> list[str]:
        return list(cls.get_setting_fields())

    @classmethod
    def get_default_axes(cls, user_settings: Mapping[str, object]) -> KernelAxes:
        """Return the default values of each grid axis, for a sweep with `user_settings`."""
        return cls.kernel_axes

    @classmethod
    def get_minimize_defaults(cls, user_settings: Mapping[str, object]) -> dict[str, object]:
        """Return the defaults of `minimize` that differ from those of the fields.

        They were chosen on BBOB, and solve more than the papers' on held-out functions, there and
        on real fits.
        """
        return {}

    @classmethod
    def get_tuning_axes(cls, dim: int) -> Mapping[str, Sequence[Hashable]]:
        """Return the values that `tune` tries for each option, with the field's default first."""
        return {}

    def compute_id(self, budget: int) -> str:
        """Return the id of its stored runs of `budget` evaluations, if the registry fixes none."""
        return type(self).__name__

    @property
    def modules(self) -> tuple[str, ...]:
        """The names of the modules whose source and imports make up its code fingerprint."""
        return (type(self).__module__, self.entry_point.partition(":")[0])

    @property
    def supports_runtimes(self) -> bool:
        """Whether its runs can record the evaluations to each of COCO's targets."""
        return True

    def validate_stopping(self, stopping: StoppingCriteria) -> None:
        """Raise `DeatlasError` if a sweep cannot run these hyperparameters under `stopping`."""

    def explain_fallback(self) -> str:
        """Return why `search` runs in Python, or "" if it runs in compiled code."""
        return f"{type(self).__name__} has no compiled kernel"

    def report_fallback(self, description: str) -> None:
        """Do nothing. A user's optimiser overrides this to log that it falls back to Python."""

    def get_batch_size(self, dim: int) -> int:
        """Return how many points a compiled search evaluates in its first call."""
        return 1

    def get_grid_kernel(self) -> GridKernel | None:
        """Return the function that makes all runs of a grid in one call, or None if it has none."""
        return None

    def choose_seed_count(self, coordinates_per_run: int, cell_count: int) -> int:
        """Return how many seeds one `run_grid` call should get: at most some seconds of work."""
        return 1
