"""How an optimiser's hyperparameters behave on a function, and which functions behave alike."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from deatlas.api.atlases import atlas, grid
    from deatlas.api.classification import Classification, classify
    from deatlas.api.features import compute_features
    from deatlas.api.minimization import minimize
    from deatlas.api.plots import plot
    from deatlas.api.runtimes import plot_runtimes, runtime_distributions, to_iohprofiler
    from deatlas.api.sweeps import sweep
    from deatlas.api.taxonomy import Taxonomy, build_taxonomy
    from deatlas.api.tuning import tune
    from deatlas.problems.decorator import function
    from deatlas.problems.resolver import problem
    from deatlas.tuning.result import Tuning
    from deatlas.utils.errors import DeatlasError

__all__ = [
    "Classification",
    "DeatlasError",
    "Taxonomy",
    "Tuning",
    "atlas",
    "build_taxonomy",
    "classify",
    "compute_features",
    "function",
    "grid",
    "minimize",
    "plot",
    "plot_runtimes",
    "problem",
    "runtime_distributions",
    "sweep",
    "to_iohprofiler",
    "tune",
]

# Imported on first use, so that `deatlas --help` does not wait for numba.
_MODULES = {
    "Classification": "api.classification",
    "DeatlasError": "utils.errors",
    "Taxonomy": "api.taxonomy",
    "Tuning": "tuning.result",
    "atlas": "api.atlases",
    "build_taxonomy": "api.taxonomy",
    "classify": "api.classification",
    "compute_features": "api.features",
    "function": "problems.decorator",
    "grid": "api.atlases",
    "minimize": "api.minimization",
    "plot": "api.plots",
    "plot_runtimes": "api.runtimes",
    "problem": "problems.resolver",
    "runtime_distributions": "api.runtimes",
    "sweep": "api.sweeps",
    "to_iohprofiler": "api.runtimes",
    "tune": "api.tuning",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'deatlas' has no attribute {name!r}")
    return resolve_name(f"deatlas.{_MODULES[name]}:{name}")
