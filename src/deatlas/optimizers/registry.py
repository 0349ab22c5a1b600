"""The lookup of optimisers: built-in ones by name, and users' by function or `file.py:name`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from deatlas.optimizers.base import Optimizer
from deatlas.optimizers.cmaes.optimizer import CmaEs
from deatlas.optimizers.de.optimizer import DifferentialEvolution
from deatlas.optimizers.lsrtde.optimizers import Aede, LSrtde
from deatlas.optimizers.modular_de.optimizer import LShade
from deatlas.optimizers.neural.optimizers import ApWgnn, Egl
from deatlas.optimizers.portfolio.optimizer import Auto
from deatlas.optimizers.pso.optimizer import Pso
from deatlas.optimizers.third_party import optimizers as third_party
from deatlas.optimizers.user_defined.optimizer import (
    SearchFunction,
    UserOptimizer,
    create_optimizer_class,
)
from deatlas.problems.module_loader import get_global_variable, load_file
from deatlas.utils.errors import DeatlasError
from deatlas.utils.validation import format_suggestion

# A name, `file.py:name` or a user's function.
type Method = str | SearchFunction


# For each name, the class and the settings that the name presets.
METHODS: dict[str, tuple[type[Optimizer], dict[str, object]]] = {
    "auto": (Auto, {}),
    "de": (DifferentialEvolution, {}),
    "pso": (Pso, {}),
    "l-shade": (LShade, {}),
    "cma-es": (CmaEs, {}),
    "l-srtde": (LSrtde, {}),
    "srtde": (LSrtde, {"shrink": False}),
    "l-aede": (Aede, {}),
    "aede": (Aede, {"shrink": False}),
    "ap-wgnn": (ApWgnn, {}),
    "egl": (Egl, {}),
    "nelder-mead": (third_party.NelderMead, {}),
    "bfgs": (third_party.Bfgs, {}),
    "pymoo-pso": (third_party.ParticleSwarm, {}),
    "pymoo-ga": (third_party.GeneticAlgorithm, {}),
    "ipop-cma-es": (third_party.IpopCmaEs, {}),
}

# Shards store these, so an id must stay the same when its class is renamed.
OPTIMIZER_IDS: dict[type[Optimizer], str] = {
    Auto: "Auto",
    DifferentialEvolution: "DifferentialEvolution",
    Pso: "Pso",
    LShade: "LShade",
    CmaEs: "CmaEs",
    LSrtde: "LSrtde",
    Aede: "Aede",
    ApWgnn: "ApWgnn",
    Egl: "Egl",
    third_party.NelderMead: "NelderMead",
    third_party.Bfgs: "Bfgs",
    third_party.ParticleSwarm: "ParticleSwarm",
    third_party.GeneticAlgorithm: "GeneticAlgorithm",
    third_party.IpopCmaEs: "IpopCmaEs",
}


def get_optimizer_id(optimizer: Optimizer, budget: int) -> str:
    """Return the id under which the runs of `optimizer` with `budget` are stored."""
    return OPTIMIZER_IDS.get(type(optimizer)) or optimizer.compute_id(budget)


def get_user_code(optimizer: Optimizer) -> SearchFunction | None:
    """Return the user's function behind `optimizer`, or None for a built-in one."""
    return optimizer.code[0] if isinstance(optimizer, UserOptimizer) else None


class ResolvedMethod(NamedTuple):
    """A method's class and presets. A user's optimiser is compiled once for each of these."""

    optimizer_class: type[Optimizer]
    preset_settings: Mapping[str, object]

    def build_settings(self, options: Mapping[str, object]) -> dict[str, object]:
        """Merge `options` over the presets, rename `out_of_bounds`, and validate `backend`."""
        settings, fields = {**self.preset_settings, **options}, self.optimizer_class.model_fields
        # In a call, `bounds` is the function's box.
        if "out_of_bounds" in settings and "bounds" in fields:
            settings["bounds"] = settings.pop("out_of_bounds")
        if "backend" not in fields and settings.pop("backend", "cpu") not in ("cpu", ["cpu"]):
            raise DeatlasError("only DE runs on a GPU: this optimiser needs backend=cpu")
        return settings


def resolve_method(method: Method, other_names: Sequence[str] = ()) -> ResolvedMethod:
    """Look up a built-in method, or derive an optimiser class from a user's function.

    Args:
        method: A name in `METHODS`, `file.py:name` or a function.
        other_names: Further names that the caller accepts, to list in the error message.

    Raises:
        DeatlasError: If `method` is unknown, or is not a valid optimiser.
    """
    if callable(method):
        return ResolvedMethod(create_optimizer_class(method), {})
    file, _, name = str(method).rpartition(":")
    if file:
        code = get_global_variable(name, file, vars(load_file(Path(file).expanduser())))
        if not callable(code):
            raise DeatlasError(f"{method} should be a function, got {code!r:.60}")
        return ResolvedMethod(create_optimizer_class(code, name), {})
    if name.lower() not in METHODS:
        names = [*other_names, *METHODS]
        raise DeatlasError(
            f"unknown method {method!r}{format_suggestion(name, names)}; there are"
            f" {', '.join(names)}, and your own as file.py:name"
        )
    return ResolvedMethod(*METHODS[name.lower()])


def find_method(
    method: Method, options: Mapping[str, object]
) -> tuple[type[Optimizer], dict[str, object]]:
    """Return the optimiser class of `method`, and its preset settings merged with `options`."""
    resolved = resolve_method(method)
    return resolved.optimizer_class, resolved.build_settings(options)
