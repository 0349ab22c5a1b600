"""The network against a float64 NumPy version, its finite differences, and Adam's formulas."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from deatlas.optimizers.neural import network
from deatlas.optimizers.neural.network import ELU, LEAKY_RELU, LINEAR, RELU

ACTIVATIONS = {
    LINEAR: lambda x: x,
    RELU: lambda x: np.maximum(x, 0),
    LEAKY_RELU: lambda x: np.where(x > 0, x, 0.01 * x),
    ELU: lambda x: np.where(x > 0, x, np.expm1(np.minimum(x, 0))),
}
CASES = [
    ((5, 50, 1), (LEAKY_RELU, LINEAR), 150),
    ((3, 9, 6, 3), (RELU, RELU, LINEAR), 33),
    ((7, 8, 5, 2, 5, 8, 7), (ELU, ELU, LINEAR, ELU, ELU, LINEAR), 17),
    ((1, 1), (ELU,), 1),
]


def compute_reference_outputs(sizes, activations, weights, inputs):
    for size, activation in zip(sizes[1:], activations, strict=True):
        layer, weights = np.split(weights, [size * (len(inputs) + 1)])
        layer = layer.reshape(size, -1)
        inputs = ACTIVATIONS[activation](layer[:, :-1] @ inputs + layer[:, -1:])
    return inputs


def create_filled_network(sizes, activations, count):
    """Return a network whose padding columns hold stale data, with its inputs and targets."""
    rng = np.random.default_rng(0)
    net = network.create_network(sizes, activations, count + 40)
    network.initialize_weights(net, rng)
    for batch in (network.get_activations(net, 0), network.get_gradients(net, -1)):
        batch[:] = rng.normal(0, 2, batch.shape)
    targets = rng.normal(size=(sizes[-1], count)).astype(np.float32)
    return net, network.get_activations(net, 0)[:, :count].astype(float), targets


@pytest.mark.parametrize(("sizes", "activations", "count"), CASES)
def test_outputs_and_gradients_match_numpy_and_finite_differences(sizes, activations, count):
    net, inputs, targets = create_filled_network(sizes, activations, count)
    weights = net.weights.astype(float)

    def compute_loss(weights, inputs):
        outputs = compute_reference_outputs(sizes, activations, weights, inputs.reshape(-1, count))
        return np.mean((outputs - targets) ** 2)

    network.run_forward(net, count)
    expected = compute_reference_outputs(sizes, activations, weights, inputs)
    np.testing.assert_allclose(network.get_activations(net, -1)[:, :count], expected, atol=2e-6)

    network.set_mse_gradients(net, targets, count)
    network.run_backward(net, count)
    differences = approx_fprime(weights, lambda perturbed: compute_loss(perturbed, inputs))
    np.testing.assert_allclose(net.gradient, differences, atol=2e-6)

    network.set_mse_gradients(net, targets, count)
    network.run_backward_to_inputs(net, count)
    differences = approx_fprime(inputs.ravel(), lambda perturbed: compute_loss(weights, perturbed))
    np.testing.assert_allclose(
        network.get_gradients(net, 0)[:, :count].ravel(), differences, atol=2e-7
    )


def test_elu_is_accurate_to_float32_over_its_range():
    inputs = np.float32(-np.geomspace(1e-20, 1e20, 4000))
    net = network.create_network((1, 1), (ELU,), len(inputs))
    net.weights[:] = 1, 0
    network.get_activations(net, 0)[0, : len(inputs)] = inputs
    network.run_forward(net, len(inputs))
    np.testing.assert_allclose(
        network.get_activations(net, 1)[0, : len(inputs)], np.expm1(inputs), 5e-7
    )


def test_adam_follows_its_formulas_and_restarts():
    rng = np.random.default_rng(1)
    net = network.create_network((3, 4), (LINEAR,), 1)
    for _ in range(2):
        network.initialize_weights(net, rng)
        expected, first, second = net.weights.astype(float), 0, 0
        for step in range(1, 30):
            net.gradient[:] = gradient = rng.normal(0, 1e-3, len(expected))
            network.apply_adam_step(net, 0.01, 1.5e-4)
            first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient**2
            root = np.sqrt(second / (1 - 0.999**step))
            expected -= 0.01 * first / (1 - 0.9**step) / (root + 1.5e-4)
        np.testing.assert_allclose(net.weights, expected, atol=1e-6)


def test_fitting_learns_a_smooth_function():
    net, inputs, _ = create_filled_network((2, 50, 1), (LEAKY_RELU, LINEAR), 150)
    targets = np.float32([np.hypot(*inputs)])
    network.fit(net, targets, 150, 1000, 5e-3)
    assert (
        np.mean((network.get_activations(net, -1)[:, :150] - targets) ** 2) < 0.01 * targets.var()
    )


def test_a_batch_beyond_the_capacity_is_rejected():
    with pytest.raises(ValueError, match="capacity"):
        network.run_forward(network.create_network((2, 2), (LINEAR,), 32), 33)
