"""Estimates of a sweep's CPU time, for sizing jobs. They depend only on the settings, so that every
node of a cluster derives the same jobs."""

from numpy.polynomial.polynomial import polyval

from deatlas.engine.task import Task
from deatlas.optimizers.base import Optimizer
from deatlas.optimizers.cmaes.optimizer import CmaEs
from deatlas.optimizers.de.optimizer import DifferentialEvolution
from deatlas.optimizers.kernel_optimizer import KernelOptimizer
from deatlas.optimizers.lsrtde.optimizers import Aede, LSrtde
from deatlas.optimizers.neural.optimizers import ApWgnn, Egl
from deatlas.optimizers.portfolio.optimizer import Auto
from deatlas.problems.problem import Problem

# Nanoseconds per evaluation, as the coefficients of a polynomial in D, rounded from timings on one
# core. The first class that matches applies. CMA-ES updates and decomposes a D x D matrix.
_OPTIMIZER_NANOSECONDS: dict[type[Optimizer], tuple[float, ...]] = {
    DifferentialEvolution: (20, 2),
    CmaEs: (200, 10, 1, 0.006),
    Auto: (200, 10, 0.5),
    KernelOptimizer: (50, 5),
    Aede: (20_000, 500),
    LSrtde: (5_000, 150),
    ApWgnn: (100_000, 7_000),
    Egl: (500_000, 5_000),
    Optimizer: (100_000, 2_000),
}
_COMPILED_NANOSECONDS, _ROTATED_NANOSECONDS = (0, 2), (30, 10, 0.25)
_UNTRACED_NANOSECONDS = (5_000, 500)
# Compiling a problem and writing its shard. An untraced function may be far slower than estimated,
# so its value is high enough to give each of its tasks a job when there are few.
_SETUP_SECONDS, _UNTRACED_SETUP_SECONDS = 0.3, 10


def _is_untraced(problem: Problem) -> bool:
    """Return whether `problem` is a user's function that cannot be traced to a program."""
    # Every job partitions the whole study, and must not trace all bundled functions for that.
    return not problem.spec.is_bundled and problem.objective_function.program is None


def _select_problem_coefficients(problem: Problem) -> tuple[float, ...]:
    """Return the coefficients, in powers of D, of the nanoseconds that one evaluation takes."""
    if problem.varies_by_seed:
        return _ROTATED_NANOSECONDS
    return _UNTRACED_NANOSECONDS if _is_untraced(problem) else _COMPILED_NANOSECONDS


def estimate_setup_seconds(task: Task) -> float:
    """Return the CPU time that a job spends on `task` regardless of the number of seeds."""
    return _UNTRACED_SETUP_SECONDS if _is_untraced(task.problem) else _SETUP_SECONDS


def estimate_seconds_per_seed(task: Task) -> float:
    """Return the CPU time of one seed of `task` if every run uses its whole budget."""
    optimizer_coefficients = next(
        coefficients
        for optimizer_class, coefficients in _OPTIMIZER_NANOSECONDS.items()
        if isinstance(task.optimizer, optimizer_class)
    )
    polynomials = optimizer_coefficients, _select_problem_coefficients(task.problem)
    nanoseconds = sum(polyval(task.problem.dim, coefficients) for coefficients in polynomials)
    return float(nanoseconds) * task.evaluations_per_seed / 1e9
