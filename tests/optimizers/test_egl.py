"""EGL's gradient model, value normaliser and trust region."""

from contextlib import suppress

import numpy as np
import pytest

from deatlas.engine.execution import run_grid
from deatlas.optimizers.neural import network
from deatlas.optimizers.neural.egl import TrustRegion, ValueNormalizer, train_gradient_model
from deatlas.optimizers.neural.optimizers import Egl
from deatlas.optimizers.objective import Objective, RunFinished
from deatlas.optimizers.stopping import StoppingCriteria
from deatlas.problems.bbob.suite import BBOB


def test_training_learns_a_gradient_from_differences_despite_outliers():
    rng = np.random.default_rng(0)
    net = network.create_network([2, 16, 2], [network.RELU, network.LINEAR], 128)
    network.initialize_weights(net, rng)
    z = rng.uniform(-1, 1, (400, 2))
    values = z @ [2.0, -1.0]
    values[:4] = 1000
    train_gradient_model(net, np.tanh(z), z, values, *rng.integers(400, size=(2, 1500, 128)), 3e-3)
    assert np.abs(network.get_activations(net, -1)[:, :128].T - [2, -1]).max() < 0.2


def test_the_normalizer_tracks_the_central_quantiles():
    normalizer = ValueNormalizer()
    normalizer.update(np.arange(1.0, 101))
    mapped = normalizer(np.array([10, 50, 90, 50 + 40 * np.e, 50 - 40 * np.e]))
    assert mapped == pytest.approx([-1, 0, 1, 2, -2], abs=1e-5)
    normalizer.update(np.arange(101.0, 201))
    assert normalizer(np.array([60.0])) == pytest.approx(0, abs=1e-5)
    assert 2 < normalizer(np.array([np.inf])) < np.inf


def test_a_shrunk_region_stays_in_the_box_and_contains_its_point():
    point = np.array([0.05, -0.95])
    region = TrustRegion(np.zeros(2), 1.0).shrink_around(point)
    assert [*region.center, region.half_width] == pytest.approx([0.05, -0.1, 0.9])
    assert region.to_point(region.to_z(point)) == pytest.approx(point)


def test_shrinking_handles_an_objective_that_is_always_nan():
    objective = Objective(lambda x: np.nan, [0, 0], [1, 1], 7000)
    with suppress(RunFinished):
        Egl(hidden=(4,), steps=1).search(objective, 0)
    assert (objective.evaluations, objective.best) == (7000, np.inf)


def test_reaches_the_target_on_the_five_dimensional_sphere():
    runs = run_grid(
        Egl(), BBOB.create_problem(1, 5), StoppingCriteria(budget=20_000, target=1e-3), range(2)
    )
    assert all(runs["evaluations_to_threshold"])
