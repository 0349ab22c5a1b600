"""AP-WGNN, reimplemented from the text of Lu, Zong, Chen, Yang, Wang and Zhang (Univ. of Jinan).

A world model learns the objective function from an archive, a generator learns to produce points
with low predicted values, and selection by clusters keeps the archive diverse.
"""

import numpy as np

from deatlas.compiler.jit_cache import jit
from deatlas.optimizers.neural import network
from deatlas.optimizers.neural.affinity_propagation import AffinityPropagation
from deatlas.optimizers.neural.network import Network
from deatlas.optimizers.neural.optimizers import ApWgnn
from deatlas.optimizers.objective import Objective


def run_apwgnn(objective: Objective, settings: ApWgnn, rng: np.random.Generator) -> None:
    """Minimise `objective` with AP-WGNN, and record "archive_spread" in `objective.extras`."""
    box_widths = objective.upper - objective.lower
    if settings.keep_path:
        objective.extras["path"] = []
    archive_spreads = objective.extras["archive_spread"] = []
    points = objective.sample_uniform(rng, settings.archive)
    values = objective.evaluate_batch(points)
    proposer = Proposer(box_widths, settings, rng)
    clustering = AffinityPropagation(settings.archive + settings.batch, rng)
    while objective.remaining_budget:
        archive_spreads.append(float(np.mean(points.std(axis=0) / box_widths)))
        new_points = objective.clip(proposer.propose(points, values))
        points = np.vstack([points, new_points])
        values = np.append(values, objective.evaluate_batch(new_points))
        clusters = (
            clustering.find_exemplars(points) if settings.clustering else np.zeros(len(points))
        )
        survivors = select_survivors(values, clusters, settings.archive, settings.fill)
        points, values = points[survivors], values[survivors]


class Proposer:
    """The world model and the generator, whose weights persist between iterations."""

    def __init__(self, box_widths: np.ndarray, settings: ApWgnn, rng: np.random.Generator) -> None:
        self._settings, self._rng = settings, rng
        self._min_std = settings.spread_floor * box_widths
        dim, hidden_sizes = len(box_widths), [settings.width] * settings.depth
        activation_functions = [*[network.LEAKY_RELU] * settings.depth, network.LINEAR]
        noise_dim = settings.noise_per_dim * dim
        capacity = max(settings.archive, settings.batch)
        self.world_model = network.create_network(
            [dim, *hidden_sizes, 1], activation_functions, capacity
        )
        self.generator = network.create_network(
            [noise_dim, *hidden_sizes, dim], activation_functions, settings.batch
        )
        network.initialize_weights(self.world_model, rng)
        network.initialize_weights(self.generator, rng)

    def propose(self, points: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Train both networks on the archive's `points` and `values`, and return new points."""
        settings, sample_count = self._settings, len(points)
        mean, std = points.mean(axis=0), np.maximum(points.std(axis=0), self._min_std)
        scores = compute_z_scores(values).astype(np.float32)
        network.get_activations(self.world_model, 0)[:, :sample_count] = ((points - mean) / std).T
        network.fit(
            self.world_model, scores[None], sample_count, settings.world_steps, settings.world_rate
        )
        if settings.restart_generator:
            network.initialize_weights(self.generator, self._rng)
        samples = _train_and_sample(
            self.generator,
            self.world_model,
            settings.batch,
            settings.generator_steps,
            settings.generator_rate,
            settings.generator_loss == "squared",
            scores.min(),
            self._rng,
        )
        return samples.T * std + mean


def compute_z_scores(values: np.ndarray) -> np.ndarray:
    """Standardise `values`, clipping infinities to the finite range. Equal values give all 0."""
    finite_values = values[np.isfinite(values)]
    if len(finite_values) == 0 or (low := finite_values.min()) == (high := finite_values.max()):
        return np.zeros(len(values))
    # Scaled first, so that the squares neither overflow nor underflow.
    scaled = values.clip(low, high) / max(-low, high)
    return (scaled - scaled.mean()) / scaled.std()


def select_survivors(
    values: np.ndarray, clusters: np.ndarray, survivor_count: int, fill: str
) -> np.ndarray:
    """Return the indices of `survivor_count` points, with an equal quota of each cluster's best.

    The remaining slots are filled in order of value if `fill` is "value", otherwise in order of the
    clusters' mean values.
    """
    value_order = np.argsort(values, kind="stable")
    _, labels, sizes = np.unique(clusters[value_order], return_inverse=True, return_counts=True)
    means = np.bincount(labels, values[value_order] / sizes[labels])
    # Indices into `value_order`, grouped by cluster in ascending order of mean, best members first.
    cluster_order = np.lexsort((labels, means[labels]))
    ranked_sizes = sizes[np.argsort(means, kind="stable")]
    rank_in_cluster = np.arange(len(values)) - np.repeat(
        ranked_sizes.cumsum() - ranked_sizes, ranked_sizes
    )
    in_quota = rank_in_cluster < max(1, survivor_count // len(sizes))
    quota_members, others = cluster_order[in_quota], cluster_order[~in_quota]
    # With more clusters than slots, the best point's cluster may rank too low to get one.
    priority_order = np.concatenate(
        [[0], quota_members[quota_members > 0], np.sort(others) if fill == "value" else others]
    )
    return value_order[priority_order[:survivor_count]]


@jit
def _generate_samples(
    generator: Network, sample_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Run `generator` on `sample_count` normal noise vectors, and return a view of its outputs."""
    noise = network.get_activations(generator, 0)
    for unit in range(len(noise)):
        for sample in range(sample_count):
            noise[unit, sample] = rng.standard_normal()
    network.run_forward(generator, sample_count)
    return network.get_activations(generator, len(generator.layers) - 1)


@jit
def _copy_batch(source: np.ndarray, destination: np.ndarray, sample_count: int) -> None:
    for unit in range(len(source)):
        for sample in range(sample_count):
            destination[unit, sample] = source[unit, sample]


@jit
def _train_and_sample(
    generator: Network,
    world_model: Network,
    sample_count: int,
    step_count: int,
    learning_rate: float,
    uses_squared_loss: bool,
    best_score: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Train `generator` against the frozen `world_model`, then return `sample_count` samples."""
    output_layer = len(world_model.layers) - 1
    predictions = network.get_activations(world_model, output_layer)
    prediction_gradients = network.get_gradients(world_model, output_layer)
    for _ in range(step_count):
        _copy_batch(
            _generate_samples(generator, sample_count, rng),
            network.get_activations(world_model, 0),
            sample_count,
        )
        network.run_forward(world_model, sample_count)
        for sample in range(sample_count):
            gradient = 2 * (predictions[0, sample] - best_score) if uses_squared_loss else 1.0
            prediction_gradients[0, sample] = gradient / sample_count
        network.run_backward_to_inputs(world_model, sample_count)
        _copy_batch(
            network.get_gradients(world_model, 0),
            network.get_gradients(generator, output_layer),
            sample_count,
        )
        network.run_backward(generator, sample_count)
        network.apply_adam_step(generator, learning_rate, network.ADAM_EPS)
    return _generate_samples(generator, sample_count, rng)[:, :sample_count]
