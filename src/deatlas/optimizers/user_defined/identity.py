"""The identity under which the runs of a user's optimiser are stored."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from io import StringIO

import numpy as np

from deatlas.optimizers.objective import Objective, RunFinished
from deatlas.problems.user_code import UserCode
from deatlas.utils.fingerprint import compute_digest

type Runner = Callable[[Objective, int], None]

_PROBE_BOX = np.array([[-4.13, -3.29, -4.71], [4.87, 3.61, 2.43]])
_PROBE_BUDGET = 200
# Processors differ in the last digits. A run counts as stable if perturbations far above those
# digits move its points by much less than they are rounded.
_PERTURBATIONS, _STABILITY_TOLERANCE, _PROBE_DECIMALS = (1e-9, -2e-9), 1e-6, 4
_identities: dict[tuple[Runner, int], str] = {}


def compute_identity(name: str, code: Callable[..., object], search: Runner, budget: int) -> str:
    """Return `name` with a cached hash of the dependencies of `code` and of a short run's points.

    `search(objective, seed)` runs `code` under its settings.

    It covers what `UserCode` does, and the points of a run of at most `budget` evaluations. The
    files that `code` reads when it is called are recorded with its runs.
    """
    probe_budget = min(budget, _PROBE_BUDGET)
    if (search, probe_budget) not in _identities:
        dependencies = UserCode(code).compute_fingerprint()
        behavior = _compute_probe_fingerprint(search, probe_budget)
        _identities[search, probe_budget] = f"{name} {compute_digest(dependencies, behavior)}"
    return _identities[search, probe_budget]


def _compute_probe_fingerprint(search: Runner, budget: int) -> str:
    """Hash the points of a short run, or return "unstable" if tiny perturbations change them."""
    points = _record_points(search, budget, 0.0)
    for perturbation in _PERTURBATIONS:
        perturbed = _record_points(search, budget, perturbation)
        if perturbed.shape != points.shape or not np.allclose(
            perturbed, points, rtol=0, atol=_STABILITY_TOLERANCE, equal_nan=True
        ):
            return "unstable"
    return compute_digest((points.round(_PROBE_DECIMALS) + 0.0).tolist())


def _record_points(search: Runner, budget: int, perturbation: float) -> np.ndarray:
    """Return the points that `search` requests, with noise of size `perturbation` on its inputs.

    The values depend on the call's index and not on the point, so that the search never converges
    to where rounding errors decide its comparisons.
    """
    points: list[np.ndarray] = []
    rng = np.random.default_rng(0)
    lower, upper = _PROBE_BOX + perturbation * rng.random(_PROBE_BOX.shape)

    def evaluate_point(point: np.ndarray) -> float:
        points.append(point.copy())
        return rng.random() + perturbation * rng.random() - len(points) / 50

    # The real run reports any error, which may also be one of this problem's size alone.
    with (
        _seed_global_generators(),
        redirect_stdout(StringIO()),
        suppress(Exception, SystemExit, RunFinished),
    ):
        search(Objective(evaluate_point, lower, upper, budget), 0)
    return np.array(points)


@contextmanager
def _seed_global_generators() -> Iterator[None]:
    """Seed the global generators of `random` and NumPy with 0, and restore them after the block."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    random.seed(0)
    np.random.seed(0)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
