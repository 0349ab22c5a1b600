"""Small dense networks in float32, with backpropagation and Adam (Kingma and Ba, ICLR 2015).

A batch has a row per unit and a column per sample. All functions except `create_network` and
`initialize_weights` can be called from compiled code. One training step on `count` samples:

    get_activations(net, 0)[:, :count] = inputs
    run_forward(net, count)
    get_gradients(net, -1)[:, :count] = the loss's gradient at get_activations(net, -1)[:, :count]
    run_backward(net, count)
    apply_adam_step(net, rate, eps)
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deatlas.compiler.jit_cache import jit, jit_inline
from deatlas.optimizers.neural.matrix_products import (
    COLUMN_BLOCK_SIZE,
    LANES,
    multiply_by_transpose,
    multiply_matrices,
)
from deatlas.utils.aligned_arrays import allocate_aligned

LINEAR, RELU, LEAKY_RELU, ELU = range(4)
ADAM_EPS = 1e-8

_BETA1, _BETA2 = 0.9, 0.999
_ZERO, _ONE, _TWO = map(np.float32, (0, 1, 2))
# The slope for negative inputs of each activation function except ELU.
_NEGATIVE_SLOPES = (_ONE, _ZERO, np.float32(0.01))
_EXPM1_SERIES = tuple(np.float32(1 / math.factorial(power)) for power in range(7, 0, -1))
# The columns of `Network.layers`.
_SIZE, _ACTIVATION_FUNCTION, _FIRST_ROW, _FIRST_WEIGHT = range(4)


class Network(NamedTuple):
    """The parameters and work buffers of a multilayer perceptron."""

    layers: np.ndarray
    """A row per layer. Layer 0 is the input."""
    weights: np.ndarray
    """All parameters, flat; `get_layer_matrix` returns those of one layer."""
    gradient: np.ndarray
    moments: np.ndarray
    """Adam's first and second moment estimates."""
    adam_step_count: np.ndarray
    """One element: the number of steps since Adam was restarted."""
    activations: np.ndarray
    """The activations of every layer, each followed by a row of ones that multiplies the biases."""
    activation_gradients: np.ndarray
    """The gradient of the loss with respect to `activations`."""


def create_network(
    sizes: Sequence[int], activation_functions: Sequence[int], capacity: int
) -> Network:
    """Return a network with zero weights.

    Args:
        sizes: The number of units in each layer, starting with the input.
        activation_functions: `LINEAR`, `RELU`, `LEAKY_RELU` or `ELU` for each later layer.
        capacity: The maximum number of samples in a batch.
    """
    row_offsets = np.cumsum([0, *(size + 1 for size in sizes)])
    weight_offsets = np.cumsum([0, 0, *(np.add(sizes[:-1], 1) * sizes[1:])])
    layers = np.array(
        list(
            zip(
                sizes,
                [LINEAR, *activation_functions],
                row_offsets[:-1],
                weight_offsets[:-1],
                strict=True,
            )
        )
    )
    # The extra vector at the end keeps successive rows out of the same cache sets.
    shape = (row_offsets[-1], -(-capacity // COLUMN_BLOCK_SIZE) * COLUMN_BLOCK_SIZE + LANES)
    activations = allocate_aligned(*shape, dtype=np.float32)
    activations[row_offsets[1:] - 1] = 1
    return Network(
        layers,
        weights=allocate_aligned(weight_offsets[-1], dtype=np.float32),
        gradient=allocate_aligned(weight_offsets[-1], dtype=np.float32),
        moments=allocate_aligned(2, weight_offsets[-1], dtype=np.float32),
        adam_step_count=np.zeros(1, np.int64),
        activations=activations,
        activation_gradients=allocate_aligned(*shape, dtype=np.float32),
    )


def initialize_weights(net: Network, rng: np.random.Generator) -> None:
    """Sample weights and biases uniformly within 1 / sqrt(fan-in), and restart Adam."""
    for layer in range(1, len(net.layers)):
        weights = get_layer_matrix(net.layers, net.weights, layer)
        weights[:] = rng.uniform(-1, 1, weights.shape) / math.sqrt(weights.shape[1] - 1)
    restart_adam(net)


@jit
def get_layer_matrix(layers: np.ndarray, parameters: np.ndarray, layer: int) -> np.ndarray:
    """Return a view of `layer` in the flat weights or gradient: a row per unit, bias last."""
    row_count, column_count = layers[layer, _SIZE], layers[layer - 1, _SIZE] + 1
    offset = layers[layer, _FIRST_WEIGHT]
    return parameters[offset : offset + row_count * column_count].reshape(row_count, column_count)


@jit_inline
def _get_layer_rows(
    layers: np.ndarray, batch: np.ndarray, layer: int, bias_row_count: int
) -> np.ndarray:
    """Return the rows of `layer` in `batch`, including its bias row if `bias_row_count` is 1."""
    first_row = layers[layer, _FIRST_ROW]
    return batch[first_row : first_row + layers[layer, _SIZE] + bias_row_count]


@jit
def get_activations(net: Network, layer: int) -> np.ndarray:
    """Return a view of the activations of `layer`: 0 for the inputs, -1 for the outputs."""
    return _get_layer_rows(net.layers, net.activations, layer, 0)


@jit
def get_gradients(net: Network, layer: int) -> np.ndarray:
    """Return a view of the loss's gradient with respect to the activations of `layer`."""
    return _get_layer_rows(net.layers, net.activation_gradients, layer, 0)


@jit_inline
def _pad_sample_count(net: Network, sample_count: int) -> int:
    """Round `sample_count` up to a column block, or raise `ValueError` above the capacity."""
    column_count = (sample_count + COLUMN_BLOCK_SIZE - 1) // COLUMN_BLOCK_SIZE * COLUMN_BLOCK_SIZE
    if column_count > net.activations.shape[1]:
        raise ValueError("sample_count exceeds the capacity passed to create_network")
    return column_count


@jit_inline
def _compute_expm1(value: np.float32) -> np.float32:
    """Return exp(value) - 1 for `value` <= 0, vectorisably: a series, then four doublings."""
    reduced = max(value, np.float32(-18)) * np.float32(1 / 16)
    result = _EXPM1_SERIES[0]
    for term in range(1, len(_EXPM1_SERIES)):
        result = result * reduced + _EXPM1_SERIES[term]
    result *= reduced
    for _ in range(4):
        result *= result + _TWO
    return result


@jit(fastmath={"contract"})
def run_forward_range(net: Network, sample_count: int, start: int, stop: int) -> None:
    """Compute the layers after `start`, up to and including `stop`, from layer `start`."""
    layers, column_count = net.layers, _pad_sample_count(net, sample_count)
    for layer in range(start + 1, stop + 1):
        outputs = _get_layer_rows(layers, net.activations, layer, 0)
        inputs = _get_layer_rows(layers, net.activations, layer - 1, 1)
        multiply_matrices(
            get_layer_matrix(layers, net.weights, layer), inputs, outputs, column_count
        )
        activation_function = layers[layer, _ACTIVATION_FUNCTION]
        if activation_function == ELU:
            for unit in range(len(outputs)):
                for sample in range(column_count):
                    value = outputs[unit, sample]
                    outputs[unit, sample] = max(value, _ZERO) + _compute_expm1(min(value, _ZERO))
        elif activation_function != LINEAR:
            negative_slope = _NEGATIVE_SLOPES[activation_function]
            for unit in range(len(outputs)):
                for sample in range(column_count):
                    outputs[unit, sample] *= _ONE if outputs[unit, sample] > 0 else negative_slope


@jit
def run_forward(net: Network, sample_count: int) -> None:
    """Compute every layer for the first `sample_count` samples of the inputs."""
    run_forward_range(net, sample_count, 0, len(net.layers) - 1)


@jit
def _backpropagate(net: Network, sample_count: int, to_weights: bool) -> None:
    """Backpropagate the output gradients: to the weights if `to_weights`, else to the inputs."""
    layers, column_count = net.layers, _pad_sample_count(net, sample_count)
    output_gradients = _get_layer_rows(layers, net.activation_gradients, len(layers) - 1, 0)
    # Padding columns must not count as samples.
    for unit in range(len(output_gradients)):
        for sample in range(sample_count, column_count):
            output_gradients[unit, sample] = 0
    for layer in range(len(layers) - 1, 0, -1):
        gradients = _get_layer_rows(layers, net.activation_gradients, layer, 0)
        outputs = _get_layer_rows(layers, net.activations, layer, 0)
        activation_function = layers[layer, _ACTIVATION_FUNCTION]
        if activation_function == ELU:
            for unit in range(len(gradients)):
                for sample in range(column_count):
                    gradients[unit, sample] *= min(outputs[unit, sample], _ZERO) + _ONE
        elif activation_function != LINEAR:
            negative_slope = _NEGATIVE_SLOPES[activation_function]
            for unit in range(len(gradients)):
                for sample in range(column_count):
                    gradients[unit, sample] *= _ONE if outputs[unit, sample] > 0 else negative_slope
        if to_weights:
            inputs = _get_layer_rows(layers, net.activations, layer - 1, 1)
            multiply_by_transpose(
                gradients, inputs, get_layer_matrix(layers, net.gradient, layer), sample_count
            )
        if layer > 1 or not to_weights:
            input_gradients = _get_layer_rows(layers, net.activation_gradients, layer - 1, 0)
            multiply_matrices(
                get_layer_matrix(layers, net.weights, layer).T,
                gradients,
                input_gradients,
                column_count,
            )


@jit
def run_backward(net: Network, sample_count: int) -> None:
    """Compute `net.gradient`, the gradient of the weights, from the output gradients."""
    _backpropagate(net, sample_count, np.bool_(True))


@jit
def run_backward_to_inputs(net: Network, sample_count: int) -> None:
    """Compute the input gradients from the output gradients, as for a frozen network."""
    _backpropagate(net, sample_count, np.bool_(False))


@jit
def set_mse_gradients(net: Network, targets: np.ndarray, sample_count: int) -> None:
    """Set the output gradients for the mean, over units and samples, of (output - target)^2."""
    outputs = get_activations(net, len(net.layers) - 1)
    gradients = get_gradients(net, len(net.layers) - 1)
    scale = np.float32(2 / (len(outputs) * sample_count))
    for unit in range(len(outputs)):
        for sample in range(sample_count):
            gradients[unit, sample] = scale * (outputs[unit, sample] - targets[unit, sample])


@jit
def restart_adam(net: Network) -> None:
    """Reset Adam's moment estimates and step count to 0, keeping the weights."""
    net.moments.fill(0)
    net.adam_step_count[0] = 0


@jit_inline
def _update_moment(mean: np.float32, value: np.float32, decay: float) -> np.float32:
    """Return the exponential moving average `mean` updated with `value`, or 0 if it is tiny."""
    mean += np.float32(1 - decay) * (value - mean)
    # The moments of an inactive unit would decay into subnormal numbers, which are slow on some
    # CPUs.
    return mean if abs(mean) > np.float32(1e-30) else _ZERO


@jit
def apply_adam_step(net: Network, learning_rate: float, eps: float) -> None:
    """Update the weights from `net.gradient` by one step of Adam."""
    net.adam_step_count[0] += 1
    correction = math.sqrt(1 - _BETA2 ** net.adam_step_count[0])
    step_size = np.float32(learning_rate * correction / (1 - _BETA1 ** net.adam_step_count[0]))
    corrected_eps = np.float32(eps * correction)
    weights = net.weights
    gradient = net.gradient
    first_moments = net.moments[0]
    second_moments = net.moments[1]
    for index in range(len(weights)):
        derivative = gradient[index]
        first_moments[index] = mean = _update_moment(first_moments[index], derivative, _BETA1)
        second_moments[index] = square = _update_moment(
            second_moments[index], derivative * derivative, _BETA2
        )
        weights[index] -= step_size * mean / (np.sqrt(square) + corrected_eps)


@jit
def fit(
    net: Network, targets: np.ndarray, sample_count: int, step_count: int, learning_rate: float
) -> None:
    """Take `step_count` full-batch Adam steps on the mean squared error from `targets`."""
    for _ in range(step_count):
        run_forward(net, sample_count)
        set_mse_gradients(net, targets, sample_count)
        run_backward(net, sample_count)
        apply_adam_step(net, learning_rate, ADAM_EPS)
