"""Drives ask-and-tell objects, by the conventions of pycma, cmaes and nevergrad."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from deatlas.utils.errors import DeatlasError


@runtime_checkable
class AskAndTell(Protocol):
    ask: Callable[[], object]
    tell: Callable[..., object]


def _get_shape(value: object) -> tuple[int, ...] | None:
    """Return the shape of `value` as an array of floats, or None if it is not one."""
    try:
        return np.asarray(value, float).shape
    except TypeError, ValueError:
        return None


def run_until_stopped(search: AskAndTell, f: Callable[[ArrayLike], float], dim: int) -> None:
    """Run the ask, evaluate and tell loop of `search`, until it stops or asks for no point."""
    has_stopped = getattr(search, "stop", None) or getattr(search, "should_stop", lambda: False)
    while not has_stopped():
        request = search.ask()
        shape = _get_shape(request)
        if shape and shape[0] == 0:
            return
        if shape and shape[1:] == (dim,):
            search.tell(request, [f(point) for point in request])  # type: ignore[attr-defined]
        elif shape == (dim,) and hasattr(search, "population_size"):
            points = [request, *(search.ask() for _ in range(search.population_size - 1))]
            search.tell([(point, f(np.asarray(point))) for point in points])
        elif hasattr(request, "value") and _get_shape(request.value) == (dim,):
            search.tell(request, f(request.value))
        else:
            raise DeatlasError(
                f"ask() must return a list of points of {dim} coordinates (as in pycma), one "
                "point if the object has a `population_size` (as in cmaes), or a candidate whose "
                f"`value` is a point (as in nevergrad); got {request!r:.60}"
            )
