"""AP-WGNN's selection against a reference implementation, and its generator's gradient."""

import numpy as np
import pytest

from deatlas.engine.execution import run_grid
from deatlas.optimizers.neural import network
from deatlas.optimizers.neural.apwgnn import Proposer, compute_z_scores, select_survivors
from deatlas.optimizers.neural.optimizers import ApWgnn
from deatlas.optimizers.stopping import StoppingCriteria
from deatlas.studies.apwgnn.problems import IOH_BBOB


def select_reference_survivors(values, clusters, count, fill):
    members = [
        sorted(np.flatnonzero(clusters == cluster), key=values.__getitem__)
        for cluster in np.unique(clusters)
    ]
    members.sort(key=lambda indices: values[indices].mean())
    if len(members) > count:
        members.sort(key=lambda indices: indices[0] != values.argmin())
        return [indices[0] for indices in members[:count]]
    quota = count // len(members)
    others = [index for indices in members for index in indices[quota:]]
    if fill == "value":
        others.sort(key=values.__getitem__)
    return ([index for indices in members for index in indices[:quota]] + others)[:count]


@pytest.mark.parametrize("fill", ["clusters", "value"])
def test_selection_matches_the_reference(fill):
    rng = np.random.default_rng(0)
    for _ in range(200):
        values, count = rng.normal(size=40), rng.integers(2, 40)
        clusters = rng.integers(rng.integers(1, 60), size=40)
        survivors = select_survivors(values, clusters, count, fill)
        assert sorted(survivors) == sorted(
            select_reference_survivors(values, clusters, count, fill)
        )
        assert len(set(survivors)) == count
        assert values.argmin() in survivors


def test_z_scores_handle_extreme_values():
    expected = np.array([-1, -1, 1, 1])
    for values in ([1, 1, 3, 3], [-1e308, -np.inf, 1e308, np.inf], [0, 0, 1e-320, 1e-320]):
        assert compute_z_scores(np.array(values, dtype=float)) == pytest.approx(expected)
    assert not compute_z_scores(np.array([0.1, 0.1, 0.1, np.inf])).any()


def test_a_collapsed_archive_yields_distinct_nearby_proposals():
    proposer = Proposer(np.full(2, 10.0), ApWgnn(archive=20), np.random.default_rng(0))
    proposed = proposer.propose(np.full((20, 2), 3.0), np.zeros(20))
    assert proposed == pytest.approx(3, abs=1e-10)
    assert np.ptp(proposed) > 0


def compute_outputs(net, weights, inputs):
    for layer in range(1, len(net.layers)):
        weight_indices = network.get_layer_matrix(
            net.layers, np.arange(len(weights), dtype=np.float32), layer
        )
        layer_weights = weights[weight_indices.astype(int)]
        linear = layer_weights[:, :-1] @ inputs + layer_weights[:, -1:]
        inputs = np.maximum(linear, 0.01 * linear)
    return linear


@pytest.mark.parametrize("loss", ["mean", "squared"])
def test_the_generator_follows_the_gradient_of_its_loss(loss):
    settings = ApWgnn(
        archive=12, width=6, generator_steps=1, generator_loss=loss, restart_generator=False
    )
    rng, rng_copy = np.random.default_rng(0), np.random.default_rng()
    points, values = rng.normal(size=(12, 2)), rng.normal(size=12)
    proposer = Proposer(np.ones(2), settings, rng)
    initial_weights = proposer.generator.weights.astype(float)
    rng_copy.bit_generator.state = rng.bit_generator.state
    noise = rng_copy.standard_normal((4, settings.batch))
    proposer.propose(points, values)

    def compute_loss(weights):
        generated = compute_outputs(proposer.generator, weights, noise)
        predictions = compute_outputs(proposer.world_model, proposer.world_model.weights, generated)
        return np.mean(
            (predictions - compute_z_scores(values).min()) ** 2
            if loss == "squared"
            else predictions
        )

    perturbations = 1e-6 * np.eye(len(initial_weights))
    expected = [
        (compute_loss(initial_weights + delta) - compute_loss(initial_weights - delta)) / 2e-6
        for delta in perturbations
    ]
    assert proposer.generator.gradient == pytest.approx(expected, abs=1e-5)


def test_reaches_the_target_on_the_two_dimensional_sphere_and_stops():
    # The last digits come slowly and differ between CPUs; benchmarks/apwgnn.py goes to 1e-8.
    runs = run_grid(
        ApWgnn(),
        IOH_BBOB.create_problem(1, 2),
        StoppingCriteria(budget=50_000, target=1e-5),
        range(15),
    )
    assert max(runs["best"]) < 1e-5
    assert runs["evaluations_to_threshold"] == runs["evaluations"]
