"""Explicit Gradient Learning (Sarafian, Sinay, Louzoun, Agmon and Kraus, ICML 2020).

A network learns the gradient from differences of value between nearby points. The search variable z
is unbounded, and tanh maps it into a trust region that shrinks when progress stalls.
"""

from dataclasses import dataclass

import numpy as np

from deatlas.compiler.jit_cache import jit
from deatlas.optimizers.neural import network
from deatlas.optimizers.neural.network import Network
from deatlas.optimizers.neural.optimizers import Egl
from deatlas.optimizers.objective import Objective

SAMPLES_PER_ITERATION = 64
WARM_UP_SAMPLES = 5 * SAMPLES_PER_ITERATION
REPLAY_CAPACITY = 32 * SAMPLES_PER_ITERATION
STEP_SIZE = 0.01
ADAM_EPS = 1.5e-4
# The trust region shrinks once both are exceeded: iterations in it, and iterations without
# improvement.
MIN_REGION_ITERATIONS, MAX_STALLED_ITERATIONS = 40, 10


@dataclass(frozen=True)
class TrustRegion:
    """A cube inside [-1, 1]^D, which represents the box."""

    center: np.ndarray
    half_width: float

    def to_point(self, z: np.ndarray) -> np.ndarray:
        """Map the unbounded search variable `z` into the region."""
        return self.center + self.half_width * np.tanh(z)

    def to_z(self, point: np.ndarray) -> np.ndarray:
        """Invert `to_point`, clipping `point` to just inside the region."""
        return np.arctanh(np.clip((point - self.center) / self.half_width, 1e-5 - 1, 1 - 1e-5))

    def shrink_around(self, point: np.ndarray) -> TrustRegion:
        """Return a region 10% narrower, centred as close to `point` as the box allows."""
        half_width = max(0.9 * self.half_width, np.finfo(float).eps)
        return TrustRegion(np.clip(point, half_width - 1, 1 - half_width), half_width)


class ValueNormalizer:
    """Maps the middle 80% of recent values to [-1, 1], and compresses the rest logarithmically."""

    def __init__(self) -> None:
        self._coefficients: np.ndarray | None = None

    def update(self, values: np.ndarray) -> None:
        """Move the linear map a tenth of the way toward the one that fits `values`."""
        sorted_values = np.sort(values[np.isfinite(values)])
        if len(sorted_values):
            tail_count = max(1, round(len(sorted_values) / 10))
            low = sorted_values[tail_count - 1]
            high = sorted_values[max(0, len(sorted_values) - tail_count - 1)]
            with np.errstate(all="ignore"):
                slope = 2 / (high - low + 1e-5)
                coefficients = np.array([slope, 1 - slope * high])
                self._coefficients = (
                    coefficients
                    if self._coefficients is None
                    else self._coefficients + (coefficients - self._coefficients) / 10
                )

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Apply the linear map to `values`, compressing results beyond [-1, 1] logarithmically."""
        slope, offset = (0.0, 0.0) if self._coefficients is None else self._coefficients
        with np.errstate(all="ignore"):
            mapped = np.nan_to_num(slope * values + offset)
        return mapped.clip(-1, 1) * (1 + np.log(np.maximum(np.abs(mapped), 1)))


class _Search:
    """The network, trust region and replay buffer of one EGL run."""

    def __init__(self, objective: Objective, settings: Egl, rng: np.random.Generator) -> None:
        self.objective, self.settings, self.rng = objective, settings, rng
        dim = objective.dim
        activation_functions = [*[network.RELU] * len(settings.hidden), network.LINEAR]
        self.net = network.create_network(
            [dim, *settings.hidden, dim], activation_functions, settings.batch
        )
        network.initialize_weights(self.net, rng)
        self.initial_weights = self.net.weights.copy()
        self.box_half_widths = (objective.upper - objective.lower) / 2
        self.box_center = objective.lower + self.box_half_widths
        self.region = TrustRegion(np.zeros(dim), 1.0)
        self.z = np.zeros(dim)
        self.radius = 0.1 * np.sqrt(dim)
        self.replay_z, self.replay_values = np.empty((0, dim)), np.empty(0)
        self.normalizer = ValueNormalizer()

    def explore(self, sample_count: int) -> tuple[np.ndarray, float]:
        """Evaluate points near z, add them to the replay buffer, train, and return the best pair.

        The pair is the best sample's z and its objective value.
        """
        directions = self.rng.standard_normal((sample_count, len(self.z)))
        lengths = self.radius * self.rng.random(sample_count) / np.linalg.norm(directions, axis=1)
        lengths[0] = 0
        samples = self.z + lengths[:, None] * directions
        points = self.box_center + self.box_half_widths * self.region.to_point(samples)
        values = self.objective.evaluate_batch(points)
        self.normalizer.update(values)
        self.replay_z = np.vstack([self.replay_z, samples])[-REPLAY_CAPACITY:]
        self.replay_values = np.append(self.replay_values, values)[-REPLAY_CAPACITY:]
        shape = (self.settings.steps, self.settings.batch)
        anchors = self.rng.integers(len(self.replay_z), size=shape)
        partners = anchors // SAMPLES_PER_ITERATION * SAMPLES_PER_ITERATION + self.rng.integers(
            SAMPLES_PER_ITERATION, size=shape
        )
        normalized_values = self.normalizer(self.replay_values)
        inputs = np.tanh(self.replay_z)
        train_gradient_model(
            self.net,
            inputs,
            self.replay_z,
            normalized_values,
            anchors,
            partners,
            self.settings.rate,
        )
        return samples[values.argmin()], values.min()

    def warm_up(self) -> None:
        """Reset the network and the normaliser, and train on `WARM_UP_SAMPLES` new samples."""
        self.net.weights[:] = self.initial_weights
        network.restart_adam(self.net)
        self.normalizer = ValueNormalizer()
        self.explore(WARM_UP_SAMPLES)

    def descend_from(self, z: np.ndarray) -> None:
        """Set the search variable to one step from `z` along the negative predicted gradient."""
        network.get_activations(self.net, 0)[:, 0] = np.tanh(z)
        network.run_forward(self.net, 1)
        self.z = z - STEP_SIZE * network.get_activations(self.net, -1)[:, 0]

    def shrink_region(self) -> None:
        """Shrink the trust region and `radius`, move z to the best point, and remap `replay_z`."""
        # There is no best point while every value has been NaN.
        best_point = np.nan_to_num((self.objective.best_x - self.box_center) / self.box_half_widths)
        replay_points = self.region.to_point(self.replay_z)
        self.region = self.region.shrink_around(best_point)
        self.z, self.replay_z = self.region.to_z(best_point), self.region.to_z(replay_points)
        self.radius = max(0.97 * self.radius, 1e-4)


def run_egl(objective: Objective, settings: Egl, rng: np.random.Generator) -> None:
    """Minimise `objective` with EGL until its budget is exhausted."""
    search = _Search(objective, settings, rng)
    best_value, stalled_iterations = np.inf, 0
    while objective.remaining_budget:
        search.warm_up()
        region_iterations = 0
        while (
            region_iterations <= MIN_REGION_ITERATIONS
            or stalled_iterations <= MAX_STALLED_ITERATIONS
        ):
            z, value = search.explore(SAMPLES_PER_ITERATION)
            best_value, stalled_iterations = (
                (value, 0) if value < best_value else (best_value, stalled_iterations + 1)
            )
            search.descend_from(z)
            region_iterations += 1
        search.shrink_region()


@jit
def train_gradient_model(
    net: Network,
    inputs: np.ndarray,
    z: np.ndarray,
    values: np.ndarray,
    anchors: np.ndarray,
    partners: np.ndarray,
    learning_rate: float,
) -> None:
    """Take an Adam step on the Huber loss of predicted value differences for each batch of pairs.

    Row k of `anchors` and `partners` has the pairs of step k, as indices into `inputs`, `z` and
    `values`.
    """
    output_layer, dim, pair_count = len(net.layers) - 1, z.shape[1], anchors.shape[1]
    batch = network.get_activations(net, 0)
    predicted_gradients = network.get_activations(net, output_layer)
    loss_gradients = network.get_gradients(net, output_layer)
    for step in range(len(anchors)):
        for pair in range(pair_count):
            for axis in range(dim):
                batch[axis, pair] = inputs[anchors[step, pair], axis]
        network.run_forward(net, pair_count)
        for pair in range(pair_count):
            i, j = anchors[step, pair], partners[step, pair]
            error = values[i] - values[j]
            for axis in range(dim):
                error += (z[j, axis] - z[i, axis]) * predicted_gradients[axis, pair]
            huber_derivative = min(max(error, -1.0), 1.0) / pair_count
            for axis in range(dim):
                loss_gradients[axis, pair] = huber_derivative * (z[j, axis] - z[i, axis])
        network.run_backward(net, pair_count)
        network.apply_adam_step(net, learning_rate, ADAM_EPS)
